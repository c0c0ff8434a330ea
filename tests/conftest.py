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


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file in a working folder of its own. One that starts with #! can be run."""
    monkeypatch.chdir(tmp_path)

    def run(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        if text[:2] == "#!":
            path.chmod(0o755)
        return path

    return run


@pytest.fixture
def quick_candidates(monkeypatch):
    """Have `compile` try only polynomials by default."""
    from surrogatelib.numeric import Polynomial

    monkeypatch.setattr("surrogatelib.api.DEFAULTS", (Polynomial(2), Polynomial()))
