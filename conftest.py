"""What the tests and the examples in docstrings share."""

import gc
from pathlib import Path

import pytest

# PyTorch and its like hold millions of objects, which each full collection would go through.
gc.set_threshold(50_000, 20, 20)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Give each test an empty cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("SURROGATELIB_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True)
def no_downloads(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> None:
    """Hide the datasets that the user has fetched, so that no result depends on them."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))


@pytest.fixture(autouse=True)
def folder_for_examples(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    """Run a docstring's example in a folder of its own, since it may save files."""
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
