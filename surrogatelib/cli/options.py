"""Flags that several commands share."""

import argparse


def add_decimal(command: argparse.ArgumentParser) -> None:
    """Add `--decimal` to a command that reads numbers from a table."""
    command.add_argument(
        "--decimal",
        type=lambda word: {".": "point", ",": "comma"}.get(word, word.lower()),
        choices=["point", "comma"],
        help="the table's decimal mark, where a number such as 1.200 could be read in two ways",
    )
