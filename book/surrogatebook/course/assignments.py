"""Each teaching chapter's exercises, numbered through the whole book as on its pages."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from surrogatebook import myst
from surrogatebook.chapters import Chapter, code_cells, tags_of, teaching_chapters
from surrogatebook.exercises import Check
from surrogatelib.core.errors import UserError

EXERCISE_TITLES = ("Quick check", "Investigation", "Open experiment")


@dataclass(frozen=True)
class Exercise:
    """An exercise's number, its title (one of `EXERCISE_TITLES`), its MyST text and its check."""

    number: int
    title: str
    text: str
    check: Check

    @property
    def heading(self) -> str:
        """What the page, the notebook and the slide call it."""
        return f"Exercise {self.number} ({self.title})"


@dataclass(frozen=True)
class Assignment:
    """A teaching chapter, its number in the course, and its exercises."""

    chapter: Chapter
    number: int
    exercises: list[Exercise]

    @property
    def name(self) -> str:
        """The chapter's name."""
        return self.chapter.name

    @property
    def title(self) -> str:
        """The chapter's title."""
        return self.chapter.title

    @property
    def file_stem(self) -> str:
        """The name of its notebooks and its slides, which a folder lists in the book's order."""
        return f"{self.number:02}-{self.name}"

    @property
    def sources(self) -> set[str]:
        """The code of each of the chapter's cells."""
        return {cell.source.strip() for cell in code_cells(self.chapter.notebook)}


def read_assignments(root: Path) -> list[Assignment]:
    """The teaching chapters of the book at `root`, in order."""
    exercise_numbers = itertools.count(1)
    return [
        Assignment(chapter, number, list(_exercises_of(chapter, exercise_numbers)))
        for number, chapter in enumerate(teaching_chapters(root), start=1)
    ]


def _exercises_of(chapter: Chapter, numbers: Iterator[int]) -> Iterator[Exercise]:
    """Pair each exercise with the first check that follows it."""
    waiting: myst.Directive | None = None
    number = 0

    def require_no_waiting_exercise() -> None:
        if waiting:
            raise UserError(f"{chapter.path}: exercise {number} has no cell tagged `check`")

    for cell in chapter.notebook.cells:
        if cell.cell_type != "code":
            for directive in myst.directives(cell.source):
                if directive.name == "exercise":
                    require_no_waiting_exercise()
                    waiting, number = directive, next(numbers)
        elif "check" in tags_of(cell):
            place = f"{chapter.path}: exercise {number}"
            if not waiting:
                raise UserError(f"{place} is followed by a check too many")
            check = Check.parse(cell.source, place, cell.metadata.get("needs", ""))
            yield Exercise(number, waiting.argument, waiting.body, check)
            waiting = None
    require_no_waiting_exercise()
