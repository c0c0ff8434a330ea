"""`surrogatelib book`"""

import argparse
from pathlib import Path


def add_commands(commands: argparse._SubParsersAction) -> None:
    """Add this command to the parser."""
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


def _book(options: argparse.Namespace) -> int:
    from surrogatelib.publishing.build import build_book

    print(build_book(Path.cwd(), options.profile, options.chapters, dict(options.parameters)))
    return 0
