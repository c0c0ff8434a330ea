"""`surrogatelib data`"""

import argparse
from collections.abc import Callable
from pathlib import Path


def add_commands(commands: argparse._SubParsersAction) -> None:
    """Add this group to the parser."""
    group = commands.add_parser("data", help="public datasets").add_subparsers(
        required=True, metavar="COMMAND"
    )
    fetch = group.add_parser("fetch", help="download a dataset, verify it and print its folder")
    fetch.add_argument("name", choices=["bhive", "c-sources", "bert-tiny", "tpugraphs"])
    fetch.add_argument("--mirror", metavar="URL", help="a copy of the dataset's published folder")
    fetch.set_defaults(run=_fetch)


def _fetch(options: argparse.Namespace) -> int:
    from surrogatelib.compnet.corpus.sources import fetch_sources
    from surrogatelib.compnet.starts.bert_tiny import fetch_bert_tiny
    from surrogatelib.tensor.tpugraphs import fetch_tpugraphs
    from surrogatelib.x86.datasets import fetch_bhive

    fetch: dict[str, Callable[..., Path]] = {
        "bhive": fetch_bhive,
        "c-sources": fetch_sources,
        "bert-tiny": fetch_bert_tiny,
        "tpugraphs": fetch_tpugraphs,
    }
    print(fetch[options.name](*[options.mirror] * bool(options.mirror)))
    return 0
