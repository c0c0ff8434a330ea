"""`surrogatelib x86 measure` and `adapt`: the commands that use timings from a real CPU.

`measure` times basic blocks (straight-line x86 code) on this machine. `adapt` fine-tunes a
surrogate of the simulator llvm-mca on such timings, so that it predicts the real CPU. The exit
status is 2 if any row of the input was bad.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from surrogatelib.cli.messages import BAD_ROWS, DONE, print_table, say
from surrogatelib.cli.x86_options import TIMINGS_HELP, add_file_of_blocks, add_timing_flags

if TYPE_CHECKING:
    import pandas as pd


def add_commands(group: argparse._SubParsersAction) -> None:
    """Add these commands to the group `x86`."""
    _add_measure(group)
    _add_adapt(group)


def _add_measure(group: argparse._SubParsersAction) -> None:
    command = group.add_parser("measure", help="time blocks on this machine's CPU")
    add_file_of_blocks(command)
    command.set_defaults(run=_measure)


def _measure(options: argparse.Namespace) -> int:
    from surrogatelib.cli.rows import print_answers
    from surrogatelib.x86 import measure_file

    answers = measure_file(options.file, file_format=options.format)
    # The column "spread" shows the noise: the relative difference between two halves of the
    # timings.
    return print_answers(options.file, answers, "spread", with_reasons=True)


def _add_adapt(group: argparse._SubParsersAction) -> None:
    command = group.add_parser("adapt", help="adapt a surrogate of llvm-mca to real timings")
    source = command.add_mutually_exclusive_group(required=True)
    source.add_argument("file", metavar="TIMINGS.csv", nargs="?", help=TIMINGS_HELP)
    source.add_argument("--host", action="store_true", help="measure this machine's CPU first")
    add_timing_flags(command)
    command.add_argument(
        "--model",
        default="pretrained",
        help="where to start: pretrained (default), adapted or a folder",
    )
    command.add_argument(
        "--drift-penalty",
        type=float,
        default=0.0,
        metavar="WEIGHT",
        help="how firmly to keep the start's answers on the bundled blocks (default: 0)",
    )
    command.add_argument("-o", dest="output", metavar="DIR", type=Path, required=True)
    command.set_defaults(run=_adapt)


def _adapt(options: argparse.Namespace) -> int:
    from surrogatelib.x86 import adapt_to_host, adapt_to_timings

    if options.host:
        adapted = adapt_to_host(
            options.cpu,
            model=options.model,
            drift_penalty=options.drift_penalty,
            output=options.output,
        )
    else:
        adapted = adapt_to_timings(
            options.file,
            options.cpu,
            model=options.model,
            drift_penalty=options.drift_penalty,
            unit=options.unit,
            decimal=options.decimal,
            output=options.output,
        )
    errors = adapted.result.errors
    verdict = str(adapted.result)
    if adapted.loop_errors is not None:
        errors = errors.join(adapted.loop_errors.drop(columns="loops"))
        verdict += f" {_loop_verdict(adapted.loop_errors)}"
    print_table(errors)
    if adapted.llvm_mca:
        verdict += f" The program is {adapted.llvm_mca.identity}."
    say(verdict)
    say(f"The surrogate is saved in {options.output}.")
    return BAD_ROWS if adapted.bad_rows else DONE


def _loop_verdict(loop_errors: "pd.DataFrame") -> str:
    medians = loop_errors.loop_median
    sentence = (
        f"Those rows are short blocks. On {loop_errors.loops.iloc[0]:,} held-out loops, the median "
        f"error is {medians['after']:.1%}"
    )
    if "program" in medians:
        sentence += f"; the program has {medians['program']:.1%}"
    return f"{sentence}."
