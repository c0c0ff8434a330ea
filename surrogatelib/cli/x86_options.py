"""Arguments that several of the `surrogatelib x86` commands share.

A block is a basic block: a straight-line sequence of x86 instructions. Timings are the measured
cycles of such blocks, and BHive is a public dataset of them.
"""

import argparse

from surrogatelib.cli.options import add_decimal

TIMINGS_HELP = "from `x86 measure`, or in BHive's format"


def add_file_of_blocks(command: argparse.ArgumentParser) -> None:
    """Add `FILE` and its `--format`."""
    command.add_argument("file", metavar="FILE", help="hex or assembly; - reads standard input")
    add_format(command)


def add_format(command: argparse.ArgumentParser) -> None:
    """Add `--format` to a command that reads blocks."""
    command.add_argument("--format", choices=["hex", "asm"], help="of FILE (default: detected)")


def add_cpu(command: argparse.ArgumentParser, help_text: str, *, required: bool = False) -> None:
    """Add `--cpu`, which takes a name in any case."""
    command.add_argument("--cpu", type=str.lower, metavar="NAME", required=required, help=help_text)


def add_table(command: argparse.ArgumentParser) -> None:
    """Add `--table`, the parameters of the simulator."""
    command.add_argument(
        "--table",
        default="default",
        help="default, learned, llvm-mca (read from the installed one) or a file",
    )


def add_cpu_and_table(command: argparse.ArgumentParser) -> None:
    """Add `--cpu` and `--table` to a command that simulates."""
    add_cpu(command, "as llvm-mca names it (default: the table's, or haswell)")
    add_table(command)


def add_timing_flags(command: argparse.ArgumentParser) -> None:
    """Add `--cpu`, `--unit` and `--decimal` to a command that reads timings."""
    add_cpu(
        command,
        "the CPU that was timed (default: this one for `x86 measure`'s timings, else haswell)",
    )
    command.add_argument(
        "--unit",
        type=lambda word: word.lower().replace("-", "_"),
        choices=["cycles_per_iteration", "cycles_per_100_iterations"],
        help="of the timings (default: their heading's, or else the one that fits the simulator)",
    )
    add_decimal(command)
