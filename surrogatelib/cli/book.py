"""The commands `surrogatelib book`, `surrogatelib course` and `surrogatelib grade`.

`book` runs the chapters and builds the book's web pages. `course` writes the chapters as notebooks
and slides, and `grade` marks students' notebooks. The package `surrogatebook` does the work.

A profile sets the size of the experiments: `smoke` is for tests, `quick` is for a class, and `full`
comes nearest to the papers' protocols.
"""

import argparse
import importlib.util
import math
from contextlib import closing
from pathlib import Path

from surrogatelib.cli.messages import DONE, print_rows, print_text
from surrogatelib.core.errors import MissingToolError, UserError


def add_commands(commands: argparse._SubParsersAction) -> None:
    """Add these commands to the parser."""
    book = commands.add_parser("book", help="run the chapters and build the book in _build/html")
    book.add_argument(
        "chapters", nargs="*", metavar="CHAPTER", help="run only these (default: all)"
    )
    book.add_argument("--profile", choices=["smoke", "quick", "full"], default="quick")
    book.add_argument(
        "-p",
        dest="parameters",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a chapter's parameter",
    )
    book.set_defaults(run=_book)

    course = commands.add_parser("course", help="write notebooks and slides to teach from")
    course.add_argument(
        "-o", dest="folder", type=Path, required=True, metavar="DIR", help="where to write them"
    )
    course.add_argument("--profile", choices=["smoke", "quick"], default="quick")
    course.set_defaults(run=_course)

    grade = commands.add_parser(
        "grade",
        help="run students' notebooks, and mark them by the book's checks",
        description="This runs the notebooks' code, with your rights. Mark in a container.",
    )
    grade.add_argument("notebooks", nargs="+", type=Path, metavar="NOTEBOOK")
    grade.add_argument(
        "-o", dest="sheet", type=Path, metavar="MARKS.csv", help="also write a sheet of marks"
    )
    grade.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="the time limit of each exercise (default: by the chapter, 40 or more)",
    )
    grade.add_argument(
        "--workers", type=int, metavar="N", help="notebooks at once (default: one a core)"
    )
    grade.set_defaults(run=_grade)


def _require(extra: str, *modules: str) -> None:
    """Raise unless these modules are installed. `extra` is the pip extra that provides them."""
    for module in modules:
        if not importlib.util.find_spec(module):
            raise MissingToolError(
                f"{module} is missing; `make env` or `pip install '.[{extra}]'` adds it"
            )


def _course(options: argparse.Namespace) -> int:
    _require("course", "jupytext", "pybtex", "latex2mathml")
    from surrogatebook.course.files import write_course
    from surrogatebook.sources import book_root

    folder = options.folder
    write_course(book_root(), folder, options.profile)
    print_text(
        f"Students' notebooks:  {folder / 'student'}\n"
        f"Students' syllabus:   {folder / 'student' / 'README.md'}\n"
        f"With the solutions:   {folder / 'lecturer'}\n"
        f"Notes for a lecturer: {folder / 'lecturer' / 'README.md'}\n"
        f"Slides:               {folder / 'slides'}\n"
    )
    return DONE


def _grade(options: argparse.Namespace) -> int:
    _require("course", "jupytext", "nbclient", "ipykernel")
    from surrogatebook.course.assignments import read_assignments
    from surrogatebook.grading import sheet
    from surrogatebook.grading.marking import grade
    from surrogatebook.sources import book_root
    from surrogatelib.core.io.progress import progress
    from surrogatelib.core.machine import available_cores

    for flag, value in (("--timeout", options.timeout), ("--workers", options.workers)):
        if value is not None and not 0 < value < math.inf:
            raise UserError(f"{flag} must be a positive number, not {value:g}")
    for path in options.notebooks:
        if not path.exists():
            raise UserError(f"{path}: no such file")
        if path.is_dir():
            raise UserError(f"{path}: is a folder; name its notebooks, as in {path / '*.ipynb'}")
    if options.sheet:
        sheet.check_sheet_place(options.sheet)

    assignments = read_assignments(book_root())
    workers = options.workers or available_cores()
    print_rows([sheet.EXERCISE_COLUMNS])
    marked = []
    with (
        progress("grading", len(options.notebooks), "notebooks") as advance,
        closing(grade(options.notebooks, assignments, options.timeout, workers)) as notebooks,
    ):
        for notebook in notebooks:
            marked.append(notebook)
            if options.sheet:  # each time, so that an interrupted run keeps its marks
                sheet.write_sheet(options.sheet, marked)
            print_rows(sheet.exercise_rows(notebook))
            advance(1)
    return DONE


def _book(options: argparse.Namespace) -> int:
    _require("book", "jupytext", "papermill", "jupyter_book")
    from surrogatebook.build import build_book

    overrides = dict(options.parameters)
    first_page = build_book(Path.cwd(), options.profile, options.chapters, overrides)
    print(first_page)
    return DONE
