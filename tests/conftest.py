import csv
import io
import sys
from types import SimpleNamespace

import pytest

from surrogatelib.cli import main
from surrogatelib.x86.datasets import load_blocks
from surrogatelib.x86.mca import LlvmMca


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("SURROGATELIB_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def bundled():
    return load_blocks("bundled").blocks


@pytest.fixture(scope="session")
def mca():
    return LlvmMca("haswell")


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command line in this process."""

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(
            status=status, out=out, err=err, rows=list(csv.DictReader(io.StringIO(out)))
        )

    return run
