"""Turn a page of the book into a notebook that needs none of the book's tools."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from surrogatebook import myst
from surrogatebook.chapters import Chapter, caption_of, tags_of
from surrogatebook.course.assignments import Assignment, Exercise
from surrogatebook.course.plain_markdown import PlainMarkdown, as_caption

_KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}
_FOLDED = {"jupyter": {"source_hidden": True}}
_HIDING_TAGS = {"hide-input", "remove-input", "remove-cell"}
_CALL_FOR_PROSE = re.compile(r"\b(glue|check_prose)\(")
_PREFACE = (
    "> A notebook of the book *Programming with Surrogates*. Run its cells in order, the folded "
    "ones too. The numbers in the text are from the book's own run, so yours may differ. Under "
    "each exercise is a check, which says whether it is solved."
)
_PAGE_PREFACE = "> A page of the book *Programming with Surrogates*. Run it to see its tables."
_CLOCK = """\
# A slow cell will show how long it has taken so far.
from surrogatebook.course.clock import show_clock

show_clock()"""


@dataclass(kw_only=True)
class NotebookMaker:
    """Walks through a teaching chapter once, and keeps track of the exercise that it is in.

    Fields:
        assignment: The chapter and its exercises.
        profile: Whose values the notebook's parameters get.
        markdown: The translator of this chapter's prose.
        with_solutions: True for a lecturer. A student gets blanks in the place of each solution.
    """

    assignment: Assignment
    profile: str
    markdown: PlainMarkdown
    with_solutions: bool

    _cells: list[NotebookNode] = field(default_factory=list, init=False)
    _exercises: Iterator[Exercise] = field(init=False)
    _exercise: Exercise = field(init=False)
    _is_in_solution: bool = field(default=False, init=False)

    def make(self) -> NotebookNode:
        """The whole notebook."""
        self._exercises = iter(self.assignment.exercises)
        for cell in self.assignment.chapter.notebook.cells:
            if cell.cell_type != "code":
                self._add_prose(cell.source)
            elif "check" in tags_of(cell):
                self._add_check()
            else:
                self._add_code(cell)
        self._cells.insert(1, new_markdown_cell(_PREFACE))
        notebook = _finished(self._cells, self.markdown)
        notebook.metadata["surrogatelib"] = {"chapter": self.assignment.name}  # for the grader
        return notebook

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
                    self._exercise = next(self._exercises)
                    text = self.markdown.translate(self._exercise.text)
                    self._add_markdown(f"### {self._exercise.heading}\n\n{text}")
                case myst.Directive(name="solution-start"):
                    self._is_in_solution = True
                    self._add_markdown("**Solution.**")
                case myst.Directive(name="solution-end"):
                    self._is_in_solution = False
                case _ if not self._is_hidden:  # what a hidden solution cites is no reference
                    self._add_markdown(self.markdown.translate_part(part))

    def _add_check(self) -> None:
        check = self._exercise.check
        if not self.with_solutions:
            metadata = {"tags": ["answer"], "exercise": self._exercise.title}
            self._cells.append(new_code_cell(check.blanks, metadata=metadata))
        self._cells.append(new_code_cell(check.code, metadata={"tags": ["check"], **_FOLDED}))

    def _add_code(self, cell: NotebookNode) -> None:
        if self._is_hidden or _serves_only_the_prose(cell):
            return
        tags = tags_of(cell)
        source = _without_glue(cell.source)
        metadata: dict[str, Any] = {}
        if "parameters" in tags:
            source = with_values(source, self.assignment.chapter.parameters(self.profile, {}))
            metadata["tags"] = ["parameters"]
        elif self._is_in_solution:
            metadata["tags"] = ["solution"]
        if _HIDING_TAGS.intersection(tags):
            metadata.update(_FOLDED)
        if source:
            self._cells.append(new_code_cell(source, metadata=metadata))
        if "parameters" in tags:
            self._cells.append(new_code_cell(_CLOCK, metadata=_FOLDED))
        if caption := caption_of(cell):
            self._add_markdown(as_caption(caption))


def page_notebook(page: Chapter, markdown: PlainMarkdown) -> NotebookNode:
    """A page that is no teaching chapter, such as the scorecard, with any code folded."""
    cells = []
    for cell in page.notebook.cells:
        if cell.cell_type != "code":
            cells.append(new_markdown_cell(markdown.translate(cell.source)))
            continue
        cells.append(new_code_cell(_without_glue(cell.source), metadata=_FOLDED))
        if caption := caption_of(cell):
            cells.append(new_markdown_cell(as_caption(caption)))
    cells = [cell for cell in cells if cell.source]
    if any(cell.cell_type == "code" for cell in cells):
        cells.insert(0, new_markdown_cell(_PAGE_PREFACE))
    return _finished(cells, markdown)


def with_values(source: str, parameters: dict[str, Any]) -> str:
    """A parameters cell with these values in the place of its own. The comments stay."""
    for name, value in parameters.items():
        assignment = rf"^({name} = ).*?(  #.*)?$"
        source = re.sub(assignment, rf"\g<1>{value!r}\2", source, flags=re.MULTILINE)
    return source


def _finished(cells: list[NotebookNode], markdown: PlainMarkdown) -> NotebookNode:
    """A notebook of these cells, and of the references that they cite."""
    if markdown.cited_keys:
        cells = [*cells, new_markdown_cell(markdown.references())]
    for index, cell in enumerate(cells):
        cell.id = str(index)  # nbformat's are random, and would make each copy differ
    return new_notebook(cells=cells, metadata={"kernelspec": _KERNEL})


def _serves_only_the_prose(cell: NotebookNode) -> bool:
    """Whether a cell gives the text its numbers, or checks the text. A notebook needs neither."""
    return "remove-cell" in tags_of(cell) and bool(_CALL_FOR_PROSE.search(cell.source))


def _without_glue(source: str) -> str:
    """A cell without its use of `glue`, since a notebook's prose already has its numbers."""
    lines = source.splitlines()
    for statement in reversed(ast.parse(source).body):
        if ast.unparse(statement).startswith("glue("):
            del lines[statement.lineno - 1 : statement.end_lineno]
    without_calls = "\n".join(lines)
    return re.sub(r"(surrogatebook\.pages import .*), glue\b", r"\1", without_calls).strip()
