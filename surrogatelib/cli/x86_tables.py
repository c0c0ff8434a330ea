"""`surrogatelib x86 simulate`, `table` and `optimize`: the commands for the simulator's parameters.

The simulator predicts the cycles of a basic block (straight-line x86 code) from a table of
parameters, such as each instruction's latency. `simulate` runs it, `table` prints a table, and
`optimize` fits a table to real timings. The engine is either LLVM's llvm-mca or our built-in copy
of its pipeline. The exit status is 2 if any row of the input was bad or failed.
"""

import argparse
from pathlib import Path

from surrogatelib.cli.messages import BAD_ROWS, DONE, print_table, print_text, say
from surrogatelib.cli.x86_options import (
    TIMINGS_HELP,
    add_cpu_and_table,
    add_file_of_blocks,
    add_table,
    add_timing_flags,
)


def add_commands(group: argparse._SubParsersAction) -> None:
    """Add these commands to the group `x86`."""
    _add_simulate(group)
    _add_table(group)
    _add_optimize(group)


def _add_simulate(group: argparse._SubParsersAction) -> None:
    command = group.add_parser("simulate", help="simulate blocks, with llvm-mca or without it")
    add_file_of_blocks(command)
    command.add_argument("--engine", choices=["llvm-mca", "builtin"], default="llvm-mca")
    add_cpu_and_table(command)
    command.set_defaults(run=_simulate)


def _simulate(options: argparse.Namespace) -> int:
    from surrogatelib.cli.rows import print_answers
    from surrogatelib.x86 import simulate_file

    answers = simulate_file(
        options.file,
        options.cpu,
        engine=options.engine,
        table=options.table,
        file_format=options.format,
    )
    # The built-in engine notes the instructions whose cost is a guess, and llvm-mca its own
    # version.
    note_column = "unseen" if options.engine == "builtin" else "simulator"
    return print_answers(options.file, answers, note_column)


def _add_table(group: argparse._SubParsersAction) -> None:
    command = group.add_parser("table", help="print a table of the simulator's parameters")
    add_cpu_and_table(command)
    command.set_defaults(run=_table)


def _table(options: argparse.Namespace) -> int:
    from surrogatelib.x86 import load_table
    from surrogatelib.x86.simulator.tables.writing import table_text

    print_text(table_text(load_table(options.table, options.cpu)))
    return DONE


def _add_optimize(group: argparse._SubParsersAction) -> None:
    command = group.add_parser("optimize", help="fit the simulator's table to real timings")
    command.add_argument("file", metavar="TIMINGS.csv", help=TIMINGS_HELP)
    add_timing_flags(command)
    add_table(command)
    command.add_argument(
        "--only",
        type=str.lower,
        metavar="KINDS",
        help="what to fit: llvm-mca, for what that can take, or a list such as latency,micro_ops",
    )
    command.add_argument(
        "--budget",
        type=int,
        metavar="N",
        help="simulations (default: 50 a timing, at least 500,000)",
    )
    command.add_argument("-o", dest="output", metavar="TABLE", type=Path, required=True)
    command.set_defaults(run=_optimize)


def _optimize(options: argparse.Namespace) -> int:
    from surrogatelib.x86 import fit_table

    fit = fit_table(
        options.file,
        options.cpu,
        table=options.table,
        only=options.only,
        budget=options.budget,
        unit=options.unit,
        decimal=options.decimal,
        output=options.output,
    )
    print_table(fit.result.errors)
    say(f"{fit.result} The table is saved in {options.output}.")
    return BAD_ROWS if fit.bad_rows or fit.result.failures else DONE
