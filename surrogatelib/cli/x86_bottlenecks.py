"""`surrogatelib x86 loops` and `explain`: the commands that say what limits some code.

`loops` lists the innermost loops of a binary or of assembly, each with its cycles and bottleneck.
`explain` shows each instruction's share of a block's bottleneck. Both use the built-in simulator.
The exit status is 2 if any loop or block could not be read.
"""

import argparse
import math
from dataclasses import fields

from surrogatelib.cli.messages import BAD_ROWS, DONE, print_rows, print_text, say
from surrogatelib.cli.x86_options import add_cpu_and_table, add_file_of_blocks


def add_commands(group: argparse._SubParsersAction) -> None:
    """Add these commands to the group `x86`."""
    _add_loops(group)
    _add_explain(group)


def _add_loops(group: argparse._SubParsersAction) -> None:
    command = group.add_parser("loops", help="list a file's innermost loops, slowest first")
    command.add_argument(
        "file", metavar="FILE", help="an ELF binary, or assembly; - reads standard input"
    )
    add_cpu_and_table(command)
    command.set_defaults(run=_loops)


def _loops(options: argparse.Namespace) -> int:
    from surrogatelib.core.io.text import source_name
    from surrogatelib.x86 import HotLoop, list_loops

    name = source_name(options.file)
    listing = list_loops(options.file, options.cpu, table=options.table)
    rows: list[list[object]] = [[column.name for column in fields(HotLoop)]]
    for loop in listing.loops:
        cycles = "" if math.isnan(loop.cycles_per_iteration) else f"{loop.cycles_per_iteration:.3f}"
        code = loop.block.hex()
        rows.append([loop.function, loop.address, loop.instructions, cycles, loop.bottleneck, code])
    print_rows(rows)
    for bad_row in listing.bad_rows:
        say(bad_row.message(name))
    if not listing.loops and not listing.bad_rows:
        say(f"{name}: holds no loops")
    return BAD_ROWS if listing.bad_rows else DONE


def _add_explain(group: argparse._SubParsersAction) -> None:
    command = group.add_parser("explain", help="say what limits each block")
    add_file_of_blocks(command)
    add_cpu_and_table(command)
    command.set_defaults(run=_explain)


def _explain(options: argparse.Namespace) -> int:
    from surrogatelib.cli.rows import report_problems
    from surrogatelib.core.io.text import source_name
    from surrogatelib.x86 import explain_file

    name = source_name(options.file)
    status = 0
    for explained in explain_file(
        options.file, options.cpu, table=options.table, file_format=options.format
    ):
        status = max(status, report_problems(name, explained.answers))
        batch = explained.answers.batch
        for row, explanation in explained.explanations.items():
            region = batch.regions[row].name if batch.regions else ""
            heading = f"{name}:{batch.lines[row]} {region}".rstrip()
            print_text(f"{heading}\n{explanation}\n\n")
    return status
