"""Marks as tables: a row for each exercise, and a sheet with a row for each notebook."""

from collections.abc import Sequence
from pathlib import Path

from surrogatebook.course.assignments import EXERCISE_TITLES
from surrogatebook.grading.marking import MarkedNotebook
from surrogatelib.core.errors import UserError
from surrogatelib.core.io.formulas import csv_text
from surrogatelib.core.io.store import atomic_file, check_writable

EXERCISE_COLUMNS = ("notebook", "exercise", "passed", "reason")
_SHEET_COLUMNS = (
    "notebook",
    "chapter",
    *(title.lower().replace(" ", "_") for title in EXERCISE_TITLES),
    "total",
)


def exercise_rows(notebook: MarkedNotebook) -> list[tuple[object, ...]]:
    """A notebook's rows under `EXERCISE_COLUMNS`. One that was refused has a single row."""
    if notebook.refusal:
        return [(notebook.path, "", "false", notebook.refusal)]
    return [
        (notebook.path, mark.exercise.number, str(mark.passed).lower(), mark.reason)
        for mark in notebook.marks
    ]


def check_sheet_place(path: Path) -> None:
    """Raise unless a sheet can go here. A file that is there may hold someone's marks."""
    if path.exists():
        raise UserError(f"{path}: is already there; remove it, or choose another name")
    check_writable(path)


def write_sheet(path: Path, notebooks: Sequence[MarkedNotebook]) -> None:
    """Write 1 for each exercise that passed and 0 for each other, with their totals."""
    rows: list[Sequence[object]] = [_SHEET_COLUMNS]
    for notebook in notebooks:
        passed = {mark.exercise.title for mark in notebook.marks if mark.passed}
        points = [int(title in passed) for title in EXERCISE_TITLES]
        rows.append([notebook.path, notebook.chapter, *points, sum(points)])
    with atomic_file(path) as temporary:
        temporary.write_text(csv_text(rows), encoding="utf-8", errors="surrogateescape")
