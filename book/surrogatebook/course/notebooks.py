"""Turn one chapter into a notebook that needs none of the book's tools."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from surrogatebook import myst
from surrogatebook.chapters import Chapter, tags_of
from surrogatebook.course.plain_markdown import PlainMarkdown, as_caption
from surrogatebook.exercises import Check
from surrogatelib.core.errors import UserError

_FOLDED = {"jupyter": {"source_hidden": True}}
_HIDING_TAGS = {"hide-input", "remove-input", "remove-cell"}
_CALL_FOR_PROSE = re.compile(r"\b(glue|check_prose)\(")
_PREFACE = (
    "> A notebook of the book *Programming with Surrogates*. Run its cells in order, the folded "
    "ones too. The numbers in the text are from the book's own run, so yours may differ. Under "
    "each exercise is a check, which fails until it is solved."
)


@dataclass(kw_only=True)
class NotebookMaker:
    """Walks through a chapter once, and keeps track of the exercise that it is in.

    Fields:
        chapter: The source.
        profile: Whose values the notebook's parameters get.
        markdown: The translator of this chapter's prose.
        exercise_numbers: Gives each exercise its number.
        with_solutions: True for a lecturer. A student gets blanks in the place of each solution.
    """

    chapter: Chapter
    profile: str
    markdown: PlainMarkdown
    exercise_numbers: Iterator[int]
    with_solutions: bool

    _cells: list[NotebookNode] = field(default_factory=list, init=False)
    _is_in_solution: bool = field(default=False, init=False)
    _unchecked_exercise: int | None = field(default=None, init=False)

    def make(self) -> NotebookNode:
        """The whole notebook."""
        for cell in self.chapter.notebook.cells:
            if cell.cell_type != "code":
                self._add_prose(cell.source)
            elif "check" in tags_of(cell):
                self._add_check(cell)
            else:
                self._add_code(cell)
        self._require_check()

        self._cells.insert(1, new_markdown_cell(_PREFACE))
        if self.markdown.cited_keys:
            self._cells.append(new_markdown_cell(self.markdown.references()))
        for index, cell in enumerate(self._cells):
            cell.id = str(index)  # nbformat's are random, and would make each copy differ
        kernel = self.chapter.notebook.metadata.kernelspec
        return new_notebook(cells=self._cells, metadata={"kernelspec": kernel})

    @property
    def _is_hidden(self) -> bool:
        return self._is_in_solution and not self.with_solutions

    def _add_markdown(self, text: str) -> None:
        if text and not self._is_hidden:
            self._cells.append(new_markdown_cell(text))

    def _add_prose(self, source: str) -> None:
        for part in myst.split_directives(source):
            match part:
                case myst.Directive(name="exercise"):
                    self._add_exercise(part)
                case myst.Directive(name="solution-start"):
                    self._is_in_solution = True
                    self._add_markdown("**Solution.**")
                case myst.Directive(name="solution-end"):
                    self._is_in_solution = False
                case _ if not self._is_hidden:  # what a hidden solution cites is no reference
                    self._add_markdown(self.markdown.translate_part(part))

    def _add_exercise(self, exercise: myst.Directive) -> None:
        self._require_check()
        self._unchecked_exercise = next(self.exercise_numbers)
        heading = f"### Exercise {self._unchecked_exercise}"
        if exercise.argument:
            heading += f" ({exercise.argument})"
        self._add_markdown(f"{heading}\n\n{self.markdown.translate(exercise.body)}")

    def _require_check(self) -> None:
        if self._unchecked_exercise is not None:
            raise UserError(f"{self._exercise_place()} has no cell tagged `check`")

    def _exercise_place(self) -> str:
        return f"{self.chapter.path}: exercise {self._unchecked_exercise}"

    def _add_check(self, cell: NotebookNode) -> None:
        check = Check.parse(cell.source, self._exercise_place(), cell.metadata.get("needs", ""))
        if not self.with_solutions:
            self._cells.append(new_code_cell(check.blanks, metadata={"tags": ["answer"]}))
        self._cells.append(new_code_cell(check.code, metadata={"tags": ["check"], **_FOLDED}))
        self._unchecked_exercise = None

    def _add_code(self, cell: NotebookNode) -> None:
        tags = tags_of(cell)
        if self._is_hidden or _serves_only_the_prose(cell):
            return

        source = re.sub(r"(surrogatebook\.pages import .*), glue\b", r"\1", cell.source).strip()
        metadata: dict[str, Any] = {}
        if "parameters" in tags:
            source = _with_values(source, self.chapter.parameters(self.profile, {}))
            metadata["tags"] = ["parameters"]
        elif self._is_in_solution:
            metadata["tags"] = ["solution"]
        if _HIDING_TAGS.intersection(tags):
            metadata.update(_FOLDED)
        if source:
            self._cells.append(new_code_cell(source, metadata=metadata))

        figure = cell.metadata.get("mystnb", {}).get("figure", {})
        if "caption" in figure:
            self._add_markdown(as_caption(figure["caption"]))


def _with_values(source: str, parameters: dict[str, Any]) -> str:
    """A parameters cell with these values in the place of its own. The comments stay."""
    for name, value in parameters.items():
        assignment = rf"^({name} = ).*?(  #.*)?$"
        source = re.sub(assignment, rf"\g<1>{value!r}\2", source, flags=re.MULTILINE)
    return source


def _serves_only_the_prose(cell: NotebookNode) -> bool:
    """Whether a cell gives the text its numbers, or checks the text. A notebook needs neither."""
    return "remove-cell" in tags_of(cell) and bool(_CALL_FOR_PROSE.search(cell.source))
