"""`surrogatelib data`"""

import argparse


def add_commands(commands: argparse._SubParsersAction) -> None:
    """Add this group to the parser."""
    group = commands.add_parser("data", help="public datasets").add_subparsers(
        required=True, metavar="COMMAND"
    )
    fetch = group.add_parser("fetch", help="download a dataset, verify it and print its folder")
    fetch.add_argument("name", choices=["bhive"])
    fetch.add_argument("--mirror", metavar="URL", help="a copy of the dataset's published folder")
    fetch.set_defaults(run=_fetch)


def _fetch(options: argparse.Namespace) -> int:
    from surrogatelib.x86.datasets import BHIVE_URL, fetch_bhive

    print(fetch_bhive(options.mirror or BHIVE_URL))
    return 0
