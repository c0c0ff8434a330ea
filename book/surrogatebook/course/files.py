"""The files of the course, and how they are written without replacing anyone's work."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import nbformat

from surrogatebook.chapters import Chapter, read_chapter
from surrogatebook.course.assignments import Assignment, read_assignments
from surrogatebook.course.citations import read_bibliography
from surrogatebook.course.destinations import read_destinations
from surrogatebook.course.notebooks import NotebookMaker, page_notebook
from surrogatebook.course.plain_markdown import PlainMarkdown
from surrogatebook.course.slides import deck
from surrogatebook.recorded_build import BuildOutput, recorded_output
from surrogatelib.core.errors import UserError
from surrogatelib.core.io.store import atomic_file, check_writable

READERS = ("student", "lecturer")
# The pages whose prose makes each reader's README.
_README_PAGES = {"student": ["syllabus"], "lecturer": ["teaching", "syllabus"]}


def write_course(root: Path, folder: Path, profile: str) -> None:
    """Write the notebooks, the syllabi and the slides of the book at `root` into `folder`."""
    write_files(folder, course_files(root, profile, recorded_output()))


def course_files(root: Path, profile: str, output: BuildOutput | None) -> dict[str, str]:
    """Make the whole course.

    Args:
        root: The folder that holds `_toc.yml` and `book/`.
        profile: Whose values the notebooks' parameters get.
        output: The numbers and figures of a build. With None, they are left out.

    Returns:
        The text of each file, by its path in the course.
    """
    assignments = read_assignments(root)
    if not assignments:
        return {}
    pages = _Pages(root, output)
    files = {}
    for reader in READERS:
        for name, text in _ReadersFolder(pages, assignments).files(reader, profile).items():
            files[f"{reader}/{name}"] = text
    for assignment in assignments:
        markdown = pages.markdown(assignment.name, link_to=lambda _page: None)
        figures = output.figures.get(assignment.name, {}) if output else {}
        files[f"slides/{assignment.file_stem}.html"] = deck(assignment, markdown, figures)
    return files


class _Pages:
    """The book's pages by name, with what it takes to translate them. Each is read once."""

    def __init__(self, root: Path, output: BuildOutput | None) -> None:
        self._book = root / "book"
        self._output = output
        self._bibliography = read_bibliography(root)
        self._destinations = read_destinations(self._book)
        self._sources: dict[str, Chapter] = {}

    def source(self, page: str) -> Chapter:
        if page not in self._sources:
            self._sources[page] = read_chapter(self._book / f"{page}.md")
        return self._sources[page]

    def markdown(self, page: str, link_to: Callable[[str], str | None]) -> PlainMarkdown:
        return PlainMarkdown(
            path=self._book / f"{page}.md",
            values=self._output.values.get(page, {}) if self._output else None,
            link_to=link_to,
            destinations=self._destinations,
            bibliography=self._bibliography,
        )


@dataclass
class _ReadersFolder:
    """A reader's notebooks and README, and in `pages/` every other page that a link leads to."""

    pages: _Pages
    assignments: list[Assignment]
    _linked_pages: list[str] = field(default_factory=list, init=False)

    def files(self, reader: str, profile: str) -> dict[str, str]:
        files = {}
        for assignment in self.assignments:
            maker = NotebookMaker(
                assignment=assignment,
                profile=profile,
                markdown=self._markdown(assignment.name),
                with_solutions=reader == "lecturer",
            )
            files[self._file_of(assignment.name)] = nbformat.writes(maker.make()) + "\n"
        files["README.md"] = "\n\n".join(map(self._prose, _README_PAGES[reader])) + "\n"
        for page in self._linked_pages:  # the list grows, as these pages link to others
            notebook = page_notebook(self.pages.source(page), self._markdown(page, to_top="../"))
            files[self._file_of(page)] = nbformat.writes(notebook) + "\n"
        return files

    def _file_of(self, page: str) -> str:
        for assignment in self.assignments:
            if assignment.name == page:
                return f"{assignment.file_stem}.ipynb"
        if page not in self._linked_pages:
            self._linked_pages.append(page)
        return f"pages/{page}.ipynb"

    def _markdown(self, page: str, to_top: str = "") -> PlainMarkdown:
        return self.pages.markdown(page, link_to=lambda other: to_top + self._file_of(other))

    def _prose(self, page: str) -> str:
        cells = self.pages.source(page).notebook.cells
        prose = "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        return self._markdown(page).translate(prose)


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    """Write every file, or none if one is already there with other contents."""
    for name, text in files.items():
        _check_place(folder / name, text)
    for name, text in files.items():
        with atomic_file(folder / name) as temporary:
            temporary.write_bytes(text.encode())


def _check_place(path: Path, text: str) -> None:
    nearest_parent = next(parent for parent in path.absolute().parents if parent.exists())
    if not nearest_parent.is_dir():
        raise UserError(f"{nearest_parent}: is a file, where the course needs a folder")
    is_unchanged = path.is_file() and path.read_bytes() == text.encode()
    if os.path.lexists(path) and not is_unchanged:
        raise UserError(
            f"{path}: differs from the course's, and may hold someone's work; "
            "remove it, or choose another folder"
        )
    check_writable(path)
