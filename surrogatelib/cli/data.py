"""The command `surrogatelib data fetch`, which downloads a public dataset and prints its folder.

`bhive` has timings of x86 basic blocks, `c-sources` has C code from which to mine functions,
`bert-tiny` is a small pretrained language model, and `tpugraphs` has timings of tensor programs.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

from surrogatelib.cli.messages import DONE


def add_commands(commands: argparse._SubParsersAction) -> None:
    """Add this group to the parser."""
    group = commands.add_parser("data", help="public datasets")
    subcommands = group.add_subparsers(required=True, metavar="COMMAND")
    fetch = subcommands.add_parser(
        "fetch", help="download a dataset, verify it and print its folder"
    )
    fetch.add_argument("name", choices=["bhive", "c-sources", "bert-tiny", "tpugraphs"])
    fetch.add_argument("--mirror", metavar="URL", help="a copy of the dataset's published folder")
    fetch.set_defaults(run=_fetch)


def _fetch(options: argparse.Namespace) -> int:
    fetch = _fetcher(options.name)
    folder = fetch(options.mirror) if options.mirror else fetch()
    print(folder)
    return DONE


def _fetcher(name: str) -> Callable[..., Path]:
    """Import only this dataset's download function, since x86's dependencies may be missing."""
    if name == "bhive":
        from surrogatelib.x86.datasets import fetch_bhive

        return fetch_bhive
    if name == "c-sources":
        from surrogatelib.compnet.corpus.sources import fetch_sources

        return fetch_sources
    if name == "bert-tiny":
        from surrogatelib.compnet.bert_tiny import fetch_bert_tiny

        return fetch_bert_tiny
    from surrogatelib.tensor.cost.tpugraphs import fetch_tpugraphs

    return fetch_tpugraphs
