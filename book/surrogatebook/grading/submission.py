"""Read a student's notebook: find its chapter, and divide its code among the exercises."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from surrogatebook.course.assignments import Assignment, Exercise
from surrogatelib.core.errors import UserError

MAX_MEGABYTES = 100
_EXERCISE_HEADING = re.compile(r"^#+ Exercise \d+ \((.+?)\)", re.MULTILINE)


class _StoredCell(msgspec.Struct):
    """What marking needs of a cell. Its outputs are never read, since anyone can write those."""

    cell_type: str
    source: str | list[str]
    metadata: dict[str, Any] = {}

    @property
    def text(self) -> str:
        return "".join(self.source).replace("\r\n", "\n")

    def has_tag(self, tag: str) -> bool:
        tags = self.metadata.get("tags")
        return isinstance(tags, list) and tag in tags


class _StoredNotebook(msgspec.Struct):
    cells: list[_StoredCell]
    metadata: dict[str, Any] = {}


@dataclass(frozen=True)
class CodeCell:
    """A cell's code, and its place among all the notebook's cells, from 1."""

    number: int
    source: str


@dataclass(frozen=True)
class Submission:
    """A student's code, without the notebook's copies of the checks.

    Fields:
        assignment: The chapter that the notebook is of.
        opening: The cells before the first exercise.
        work: The cells under each exercise that was found, by its number, in the notebook's order.
    """

    assignment: Assignment
    opening: list[CodeCell]
    work: dict[int, list[CodeCell]]


def read_submission(path: Path, assignments: Sequence[Assignment]) -> Submission:
    """Read a notebook of one of these chapters. For any other file, a `UserError` says why not."""
    notebook = _read_notebook(path)
    assignment = _assignment_of(notebook, assignments)
    opening: list[CodeCell] = []
    work: dict[int, list[CodeCell]] = {}
    section = opening
    for number, cell in enumerate(notebook.cells, start=1):
        if exercise := _exercise_begun_by(cell, assignment):
            section = work.setdefault(exercise.number, [])
        if cell.cell_type == "code" and not cell.has_tag("check"):
            section.append(CodeCell(number, cell.text))
    return Submission(assignment, opening, work)


def _read_notebook(path: Path) -> _StoredNotebook:
    try:
        if path.stat().st_size > MAX_MEGABYTES * 1e6:
            raise UserError(f"it is over {MAX_MEGABYTES} MB; clear its outputs")
        return msgspec.convert(json.loads(path.read_bytes()), _StoredNotebook)
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise UserError(f"not a notebook: it is not JSON, at line {error.lineno}") from error
    except UnicodeDecodeError as error:
        raise UserError("not a notebook: it is not text") from error
    except (msgspec.ValidationError, RecursionError) as error:
        raise UserError(f"not a notebook: {error}") from error


def _assignment_of(notebook: _StoredNotebook, assignments: Sequence[Assignment]) -> Assignment:
    """The chapter that the metadata name. Some editors drop those, so the title serves too."""
    for assignment in assignments:
        if notebook.metadata.get("surrogatelib") == {"chapter": assignment.name}:
            return assignment
    prose = [cell.text for cell in notebook.cells if cell.cell_type == "markdown"]
    for line in "\n".join(prose).splitlines():
        for assignment in assignments:
            if line.startswith(f"# {assignment.title}"):
                return assignment
    raise UserError("not a notebook of the course: it has the title of no chapter")


def _exercise_begun_by(cell: _StoredCell, assignment: Assignment) -> Exercise | None:
    """An exercise begins at its heading or, if that was deleted, at its cell of blanks."""
    heading = _EXERCISE_HEADING.search(cell.text) if cell.cell_type == "markdown" else None
    for exercise in assignment.exercises:
        if heading and heading[1] == exercise.title:
            return exercise
        if cell.has_tag("answer") and cell.metadata.get("exercise") == exercise.title:
            return exercise
    return None
