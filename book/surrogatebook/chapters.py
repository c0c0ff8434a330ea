"""A chapter's source and its parameters."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jupytext
import yaml
from nbformat import NotebookNode

from surrogatebook import myst
from surrogatelib.core.errors import UserError, suggest

PROFILES = ("smoke", "quick", "full")

# The build runs the chapters of each schedule in turn.
SCHEDULES = (
    "parallel",  # side by side with others
    "alone",  # on an idle machine, to take timings
    "last",  # after the rest, to read what they recorded
)


@dataclass(frozen=True)
class Chapter:
    """A page with code cells.

    The cell tagged `parameters` holds the `quick` profile's values. Under `surrogatelib`, the
    front matter may give other values for `smoke` and `full`, and a `schedule`.

    Fields:
        path: The MyST file.
        notebook: That file as a notebook that has not been run.
    """

    path: Path
    notebook: NotebookNode

    @property
    def name(self) -> str:
        """The file's name without its ending."""
        return self.path.stem

    @cached_property
    def title(self) -> str:
        """The page's first heading."""
        return next(myst.headings(self.notebook.cells[0].source)).text

    @property
    def settings(self) -> dict[str, Any]:
        """The `surrogatelib` part of the front matter."""
        return self.notebook.metadata.get("surrogatelib", {})

    @property
    def schedule(self) -> str:
        """One of `SCHEDULES`."""
        return self.settings.get("schedule", "parallel")

    @property
    def teaches(self) -> bool:
        """Whether the chapter has exercises, and so is part of the course."""
        return any(directive.name == "exercise" for directive in self._directives())

    @property
    def defaults(self) -> dict[str, Any]:
        """The parameters, with their values in the parameters cell."""
        index = self._parameters_index()
        if index is None:
            return {}
        source = code_cells(self.notebook)[index].source
        try:
            return _literal_assignments(source)
        except (SyntaxError, ValueError):
            place = self._parameters_place()
            raise UserError(f"{place}: each line must be `name = literal`") from None

    def parameters(self, profile: str, overrides: Mapping[str, str]) -> dict[str, Any]:
        """The values that a run changes.

        Every name is checked, since papermill would only warn of one that the chapter lacks.

        Args:
            profile: One of `PROFILES`.
            overrides: Further values by name, as text from the command line.
        """
        defaults = self.defaults
        self._check_front_matter()
        names = list(overrides)
        for any_profile in PROFILES:
            names += self.settings.get(any_profile, {})
        for name in names:
            if name not in defaults:
                place = self._parameters_place()
                raise UserError(f"{place}: no parameter {name!r}; {suggest(name, defaults)}")

        values = dict(self.settings.get(profile, {}))
        for name, text in overrides.items():
            values[name] = _parse_like(defaults[name], text, f"{self._parameters_place()}: {name}")
        if "profile" in defaults and defaults["profile"] != profile:
            values["profile"] = profile
        return values

    def cell_places(self) -> list[str]:
        """For each code cell, its file, line and number, as messages give them."""
        cells = [directive for directive in self._directives() if directive.name == "code-cell"]
        return [
            f"{self._short_path}:{cell.line}: cell {number}"
            for number, cell in enumerate(cells, start=1)
        ]

    @property
    def _short_path(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    def _directives(self) -> list[myst.Directive]:
        return myst.directives(read_page(self.path))

    def _parameters_index(self) -> int | None:
        """Which of the code cells holds the parameters."""
        for index, cell in enumerate(code_cells(self.notebook)):
            if "parameters" in tags_of(cell):
                return index
        return None

    def _parameters_place(self) -> str:
        index = self._parameters_index()
        if index is None:
            return f"{self._short_path} (no parameters cell)"
        return f"{self.cell_places()[index]} (parameters)"

    def _check_front_matter(self) -> None:
        for key in self.settings:
            self._check_word(key, (*PROFILES, "schedule"))
        self._check_word(self.schedule, SCHEDULES)

    def _check_word(self, word: str, known: tuple[str, ...]) -> None:
        if word not in known:
            raise UserError(f"{self.path}: {word!r} in the front matter; {suggest(word, known)}")


def read_page(path: Path) -> str:
    """The text of a page of the book."""
    return path.read_text(encoding="utf-8-sig")


def read_chapters(folder: Path) -> list[Chapter]:
    """The pages in a folder that have code to run, in the order of their names."""
    chapters = []
    for path in sorted(folder.glob("*.md")):
        text = read_page(path)
        names_a_kernel = text.startswith("---") and "\nkernelspec:" in text
        if names_a_kernel:
            chapters.append(read_chapter(path))
    return chapters


def read_chapter(path: Path) -> Chapter:
    """A page, with any code that it has to run."""
    try:
        notebook = jupytext.reads(read_page(path), "md:myst")
    except Exception as error:  # jupytext has no class of its own for bad metadata
        raise UserError(f"{path}: {error}") from error
    return Chapter(path, notebook)


def teaching_chapters(root: Path) -> list[Chapter]:
    """The chapters that have exercises, in the book's order. `root` holds `_toc.yml`."""
    contents = yaml.safe_load((root / "_toc.yml").read_text(encoding="utf-8"))
    parts = contents.get("parts", [contents])
    names = [page["file"] for part in parts for page in part["chapters"]]
    chapters = read_chapters(root / "book")
    teaching = {chapter.name: chapter for chapter in chapters if chapter.teaches}
    return [teaching[name] for name in names if name in teaching]


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """A notebook's cells without its prose."""
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def tags_of(cell: NotebookNode) -> list[str]:
    """A cell's tags, of which it may have none."""
    return cell.metadata.get("tags", [])


def caption_of(cell: NotebookNode) -> str:
    """The caption of the figure that a cell draws. It is empty if the cell has none."""
    return cell.metadata.get("mystnb", {}).get("figure", {}).get("caption", "")


def _literal_assignments(source: str) -> dict[str, Any]:
    """The value of each line `name = literal`. Any other statement raises ValueError."""
    values = {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=literal):
                values[name] = ast.literal_eval(literal)
            case _:
                raise ValueError(ast.unparse(statement))
    return values


def _parse_like(default: Any, text: str, place: str) -> Any:
    """A value from the command line, which must have the type of the default."""
    if isinstance(default, str):
        return text
    try:
        value = ast.literal_eval(text)
    except (SyntaxError, ValueError):
        value = None
    is_int_for_float = type(value) is int and type(default) is float
    if type(value) is not type(default) and not is_int_for_float:
        raise UserError(f"{place} takes a value like {default!r}, not {text!r}")
    return value
