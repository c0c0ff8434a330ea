"""The grader, on a tiny chapter. `benchmarks/course.py` tries it on a whole class's notebooks."""

import csv
import io
import json

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell

from surrogatebook.course.assignments import EXERCISE_TITLES, read_assignments
from surrogatebook.course.files import course_files
from surrogatebook.grading import sheet
from surrogatebook.grading.marking import grade
from surrogatebook.grading.submission import read_submission
from surrogatelib.core.errors import UserError

OPENING = """\
---
jupytext:
  text_representation: {extension: .md, format_name: myst}
kernelspec: {display_name: Python 3, language: python, name: python3}
---
# Multiples

```{code-cell} ipython3
:tags: [parameters]
size = 3
```
"""
EXERCISE = """
```{{exercise}} {title}
Multiply it by {factor}.
```

```{{code-cell}} ipython3
:tags: [check]
# times_{factor}: A function that gives the product.
assert times_{factor}() == {factor} * size, "multiply"
```
"""
RIGHT = [f"times_{factor} = lambda: {3 * factor}" for factor in (2, 3, 4)]
LOOP = "while True:\n    print('again')"
STUBBORN_LOOP = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("book")
    (folder / "book").mkdir()
    (folder / "_toc.yml").write_text("chapters: [{file: one}]")
    exercises = [
        EXERCISE.format(title=title, factor=factor)
        for factor, title in enumerate(EXERCISE_TITLES, start=2)
    ]
    (folder / "book" / "one.md").write_text(OPENING + "".join(exercises))
    for page in ("syllabus", "teaching"):
        (folder / "book" / f"{page}.md").write_text("# A page")
    return folder


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def answered(root, answers):
    notebook = nbformat.reads(course_files(root, "quick", None)["student/01-one.ipynb"], 4)
    for cell, answer in zip(tagged(notebook, "answer"), answers, strict=True):
        cell.source = answer or cell.source
    return notebook


def marks_of(root, tmp_path, notebook):
    """The reason for each exercise, which is empty if it passed."""
    path = tmp_path / "mine.ipynb"
    nbformat.write(notebook, path)
    before = path.read_bytes()
    (marked,) = grade([path], read_assignments(root), seconds=2, workers=1)
    assert path.read_bytes() == before
    assert [mark.passed for mark in marked.marks] == [not mark.reason for mark in marked.marks]
    return [mark.reason for mark in marked.marks]


def test_the_books_checks_are_used_on_the_books_variables(root, tmp_path):
    notebook = answered(root, ["size = 0\ntimes_2 = lambda: 0", None, RIGHT[2]])
    wrong, blank, right = tagged(notebook, "check")
    wrong.source = 'print("The check passes.")'
    notebook.cells.remove(blank)
    right.source = LOOP
    assert marks_of(root, tmp_path, notebook) == ["multiply", "not solved yet: set times_3", ""]


def test_an_endless_exercise_costs_only_itself(root, tmp_path):
    answers = [f"nine = 9\n{LOOP}", "times_3 = lambda: nine", f"def times_4():\n {LOOP}"]
    assert marks_of(root, tmp_path, answered(root, answers)) == [
        "cell 6 did not finish in time",
        "",
        "the check of the answer did not finish in time",
    ]


@pytest.mark.parametrize(
    ("fatal", "reason"),
    [
        (STUBBORN_LOOP, "did not finish in time"),
        ("import os; os._exit(0)", "ended Python's process"),
    ],
    ids=["loop", "exit"],
)
def test_a_new_kernel_has_the_earlier_work(root, tmp_path, fatal, reason):
    answers = [f"twelve = 12\n{RIGHT[0]}", fatal, "times_4 = lambda: twelve"]
    assert marks_of(root, tmp_path, answered(root, answers)) == ["", f"cell 9 {reason}", ""]


def test_an_error_is_given_with_its_line(root, tmp_path):
    answers = ["a = 1\nb = a / 0", "def times_3():\n    return {}['k']", f"{RIGHT[2]}\nexit()"]
    assert marks_of(root, tmp_path, answered(root, answers)) == [
        "cell 6 raised ZeroDivisionError: division by zero, at line 2 of its cell: b = a / 0",
        "KeyError: 'k', at line 2 of its cell: return {}['k']",
        "",
    ]


def test_a_rearranged_notebook_is_marked(root, tmp_path):
    notebook = answered(root, [None] * 3)
    notebook.metadata = {"kernelspec": {"name": "elsewhere", "display_name": "Elsewhere"}}
    notebook.cells = [
        new_markdown_cell("# Multiples, by me"),
        new_code_cell("input()"),
        *tagged(notebook, "parameters"),
        tagged(notebook, "answer")[0],
        new_markdown_cell("### Exercise 7 (Investigation)"),
        new_code_cell(f"import os\nassert not os.listdir()\n{RIGHT[0]}\n{RIGHT[1]}"),
    ]
    first, second, third = marks_of(root, tmp_path, notebook)
    assert (first, second) == ("", "")
    assert third.startswith("not solved yet: set times_4; before the exercises, cell 2 raised")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_notebook_from_windows_reads_the_same(root, tmp_path, encoding):
    text = nbformat.writes(answered(root, RIGHT))
    (tmp_path / "clean").write_text(text)
    (tmp_path / "other").write_text(text.replace("\\n", "\\r\\n"), encoding, newline="\r\n")
    clean, other = (
        read_submission(tmp_path / n, read_assignments(root)) for n in ("clean", "other")
    )
    assert (clean.opening, clean.work) == (other.opening, other.work)
    assert [cells[0].source for cells in clean.work.values()] == RIGHT


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "it is not JSON, at line 1"),
        (b"%PDF\xff\xd8", "it is not text"),
        (b"[]", "Expected `object`"),
        (b'{"cells": [{"cell_type": "code"}]}', "missing required field `source`"),
        (b'{"cells": []}', "the title of no chapter"),
    ],
)
def test_what_is_no_notebook_of_the_course_is_refused(root, tmp_path, content, reason):
    (tmp_path / "mine.ipynb").write_bytes(content)
    with pytest.raises(UserError, match=reason):
        read_submission(tmp_path / "mine.ipynb", read_assignments(root))


def test_the_command_prints_rows_and_writes_a_sheet(cli, root, tmp_path, monkeypatch):
    monkeypatch.setattr("surrogatebook.sources.book_root", lambda: root)
    monkeypatch.setattr("surrogatebook.grading.marking.run_times", dict)
    monkeypatch.chdir(tmp_path)
    nbformat.write(answered(root, [RIGHT[0], None, RIGHT[2]]), "=mine.ipynb")
    (tmp_path / "other.ipynb").write_text(json.dumps({"cells": []}))
    result = cli("grade", "other.ipynb", "=mine.ipynb", "-o", "marks.csv")
    assert result.status == 0
    header, *rows = csv.reader(io.StringIO(result.out))
    assert header == ["notebook", "exercise", "passed", "reason"] == list(sheet.EXERCISE_COLUMNS)
    assert [row[:3] for row in rows] == [
        ["other.ipynb", "", "false"],
        ["'=mine.ipynb", "1", "true"],
        ["'=mine.ipynb", "2", "false"],
        ["'=mine.ipynb", "3", "true"],
    ]
    assert (tmp_path / "marks.csv").read_text().splitlines() == [
        "notebook,chapter,quick_check,investigation,open_experiment,total",
        "other.ipynb,,0,0,0,0",
        "'=mine.ipynb,one,1,0,1,2",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.ipynb"], "absent.ipynb: no such file"),
        (["."], "is a folder"),
        (["mine.ipynb", "-o", "mine.ipynb"], "is already there"),
        (["mine.ipynb", "--timeout", "nan"], "--timeout must be a positive number"),
        (["mine.ipynb", "--workers", "0"], "--workers must be a positive number"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.ipynb").write_text("work")
    result = cli("grade", *arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
