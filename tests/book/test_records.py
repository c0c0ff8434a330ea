import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from surrogatebook import freshness
from surrogatebook.cache_history import enter_cache
from surrogatebook.records import Recorder, read_record, recorded_names
from surrogatelib.core import cached_array

MODEL = '"""A model."""\n\n\ndef rate():\n    """Its rate."""\n    return 0.1\n'
CHAPTER = """\
---
jupytext:
  text_representation: {extension: .md, format_name: myst}
kernelspec: {display_name: Python 3, language: python, name: python3}
---
Some prose.

```{code-cell} ipython3
size = 3
```
"""
FILES = {
    "surrogatelib/domain/__pycache__/model.kernel": "1",
    "book/study.md": CHAPTER,
    "surrogatelib/domain/__init__.py": "",
    "surrogatelib/domain/model.py": MODEL,
    "surrogatelib/domain/unused.py": "x = 1\n",
    "surrogatelib/domain/data/weights.csv": "1\n",
    "surrogatelib/cli/main.py": "x = 1\n",
}


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("SURROGATELIB_RESULTS", str(tmp_path / "book" / "results"))
    monkeypatch.setenv("SURROGATELIB_CACHE", str(tmp_path / "cache"))
    imported = SimpleNamespace(__file__=str(tmp_path / "surrogatelib/domain/model.py"))
    monkeypatch.setitem(sys.modules, "imported_model", imported)
    return tmp_path


def begin(checkout):
    return Recorder(checkout / "book/study.md", commands_of=["surrogatelib/cli"])


def finish(recorder):
    tables = {"sizes": pd.DataFrame({"size": [3]})}
    recorder.write("study", tables, command="run study", seed=0, dataset="None.", tools={})


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new", "is_stale"),
    [
        ("surrogatelib/domain/model.py", "0.1", "0.2", True),
        ("surrogatelib/domain/model.py", "0.1", "(0.1)  # a comment", False),
        ("surrogatelib/domain/model.py", "Its rate.", "The learning rate.", False),
        ("surrogatelib/domain/unused.py", "1", "2", False),
        ("surrogatelib/domain/data/weights.csv", "1", "2", True),
        ("surrogatelib/domain/__pycache__/model.kernel", "1", "2", False),
        ("surrogatelib/cli/main.py", "1", "2", True),
        ("book/study.md", "size = 3", "size = 4", True),
        ("book/study.md", "Some prose.", "Better prose.", False),
    ],
)
def test_a_record_is_stale_once_code_that_it_used_changes(checkout, file, old, new, is_stale):
    finish(begin(checkout))
    edit(checkout / file, old, new)
    assert freshness.changed_files("study") == ([file] if is_stale else [])


def test_an_edit_during_the_run_and_a_deleted_file_are_listed(checkout, capsys):
    recorder = begin(checkout)
    edit(checkout / "surrogatelib/domain/model.py", "0.1", "0.2")
    finish(recorder)
    (checkout / "surrogatelib/cli/main.py").unlink()
    assert freshness.main() == 1
    printed = capsys.readouterr().out
    assert "1 of 1 records are stale" in printed
    assert "changed: surrogatelib/cli/main.py, surrogatelib/domain/model.py" in printed
    assert "run study" in printed


def test_a_stale_record_may_say_why_it_is_kept_until_it_is_made_again(checkout, capsys):
    finish(begin(checkout))
    edit(checkout / "surrogatelib/domain/model.py", "0.1", "0.10 + 0")
    (checkout / "book/results/study/stale.txt").write_text("The rate\nis the same.\n")
    assert freshness.main() == 0
    assert "The rate is the same." in capsys.readouterr().out
    finish(begin(checkout))
    assert freshness.stated_reason("study") == ""


def test_a_record_without_fingerprints_is_stale(checkout):
    finish(begin(checkout))
    assert freshness.why_stale("study") == ""
    (checkout / "book/results/study/code.json").unlink()
    assert "no fingerprints" in freshness.why_stale("study")


def do_work():
    cached_array("sweeps", [1], lambda: np.zeros(1))


def test_a_record_says_whether_it_began_with_cached_work(checkout):
    recorder = begin(checkout)
    do_work()
    finish(recorder)
    assert "from an empty cache" in read_record("study").description
    finish(begin(checkout))
    assert "with cached work" in read_record("study").description


def test_the_cache_remembers_which_commits_worked_in_it(checkout):
    enter_cache("idle")
    assert enter_cache("first") == {"used": False, "commits": []}
    do_work()
    assert enter_cache("second") == {"used": True, "commits": ["first"]}
    assert enter_cache("second") == {"used": True, "commits": ["first", "second"]}


def test_work_from_outside_the_book_is_not_credited_to_a_commit(checkout):
    do_work()
    assert enter_cache("first") == {"used": True, "commits": ["unknown"]}
    assert enter_cache("second")["commits"] == ["unknown", "first"]


def test_the_books_records_come_from_committed_code():
    for name in recorded_names():
        record = read_record(name)
        assert int(record.run["commit"], 16), name
        assert "edits" not in record.cache_use, name
