"""The commands `surrogatelib c compile` and `surrogatelib c mine`.

`compile` turns the source text of a numeric C function into a tiny neural network, and fine-tunes
that on examples of the function. It also tries without the text, and keeps what validates best.
`mine` collects such functions from folders of C code into a corpus, on which the text-to-network
model can be trained. `surrogatelib.compnet` does the work.
"""

import argparse
import re
from pathlib import Path

from surrogatelib.cli.messages import DONE, print_rows, print_table, say
from surrogatelib.core.errors import UserError


def add_commands(commands: argparse._SubParsersAction) -> None:
    """Add the group `c` to the parser."""
    group = commands.add_parser("c", help="surrogates from the text of C functions")
    subcommands = group.add_subparsers(required=True, metavar="COMMAND")
    _add_compile(subcommands)
    _add_mine(subcommands)


def _add_compile(subcommands: argparse._SubParsersAction) -> None:
    parser = subcommands.add_parser("compile", help="turn a function's text into a tiny network")
    parser.add_argument("file", metavar="FILE.c", type=Path)
    parser.add_argument("--function", metavar="NAME", required=True)
    parser.add_argument(
        "--examples", type=int, default=1024, metavar="N", help="to fine-tune on (default: 1024)"
    )
    parser.add_argument(
        "--range",
        nargs=3,
        action="append",
        default=[],
        metavar=("ARG", "LOW", "HIGH"),
        help="an argument's range (default: -1 to 1)",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("-o", dest="output", metavar="DIR", type=Path, required=True)
    # Otherwise argparse takes -1e-3 for a flag. It has no public way to change that.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    parser.set_defaults(run=_compile)


def _add_mine(subcommands: argparse._SubParsersAction) -> None:
    parser = subcommands.add_parser(
        "mine", help="make a corpus of the numeric functions in folders of C"
    )
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("-o", dest="output", metavar="CORPUS", type=Path, required=True)
    parser.set_defaults(run=_mine)


def _parse_ranges(triples: list[list[str]]) -> dict[str, tuple[float, float]]:
    """Read each argument's low and high ends, from the three words after each `--range`."""
    ranges = {}
    for name, low, high in triples:
        if name in ranges:
            raise UserError(f"--range {name} is given twice")
        try:
            ranges[name] = (float(low), float(high))
        except ValueError:
            raise UserError(f"--range {name}: expected two numbers; got {low} {high}") from None
    return ranges


def _compile(options: argparse.Namespace) -> int:
    from surrogatelib.core.io.surrogate_folders import C_SOURCE, check_destination

    check_destination(options.output)
    ranges = _parse_ranges(options.range)

    # This loads torch, which is slow, so it comes after the quick checks.
    from surrogatelib.compnet.compiler import compile_function

    result = compile_function(
        options.file, options.function, examples=options.examples, ranges=ranges, seed=options.seed
    )
    result.save(options.output)
    print_table(result.errors)
    say(result.verdict)
    say(f"The surrogate is saved in {options.output}, and as C in {options.output / C_SOURCE}.")
    return DONE


def _mine(options: argparse.Namespace) -> int:
    from surrogatelib.compnet.corpus.corpora import check_destination
    from surrogatelib.compnet.corpus.mining import mine

    check_destination(options.output)
    corpus = mine(*options.folders)
    # The funnel counts the files or functions that are left after each step of filtering.
    print_rows([("step", "left"), *corpus.funnel.items()])
    if not len(corpus):
        say("No function passed every step, so nothing is saved.")
        return 1
    corpus.save(options.output)
    say(f"The corpus of {len(corpus):,} functions is saved in {options.output}.")
    return DONE
