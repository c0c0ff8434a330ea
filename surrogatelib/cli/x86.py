"""`surrogatelib x86`, with its commands `predict`, `extract` and `compile`.

They work on basic blocks, which are straight-line sequences of x86 instructions. llvm-mca is LLVM's
simulator of the cycles that a block takes, and the surrogates imitate it. The group's other
commands are in `x86_bottlenecks`, `x86_hardware` and `x86_tables`.

The exit status is 0 for success, 1 if the error bound was not met, and 2 if any input was bad.
"""

import argparse
import sys
from pathlib import Path

from surrogatelib.cli import x86_bottlenecks, x86_hardware, x86_tables
from surrogatelib.cli.messages import BAD_ROWS, DONE, NOT_MET, print_table, say
from surrogatelib.cli.x86_options import add_cpu, add_file_of_blocks, add_format
from surrogatelib.core.errors import UserError


def add_commands(commands: argparse._SubParsersAction) -> None:
    """Add this group to the parser."""
    parser = commands.add_parser("x86", help="basic blocks, llvm-mca and its surrogates")
    group = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_predict(group)
    x86_bottlenecks.add_commands(group)
    _add_extract(group)
    _add_compile(group)
    x86_hardware.add_commands(group)
    x86_tables.add_commands(group)


def _add_predict(group: argparse._SubParsersAction) -> None:
    command = group.add_parser("predict", help="predict blocks' cycles with a surrogate")
    add_file_of_blocks(command)
    add_cpu(command, "haswell (default), skylake, ivybridge; unless adapted, znver3 and znver4")
    command.add_argument(
        "--model", default="compiled", help="compiled (default), adapted, pretrained or a folder"
    )
    command.add_argument(
        "--interval", type=float, metavar="LEVEL", help="add an interval, such as 0.9, to each row"
    )
    command.add_argument(
        "--tolerance",
        type=float,
        metavar="ERROR",
        help="simulate the blocks whose relative error may be over this, such as 0.05",
    )
    command.set_defaults(run=_predict)


def _predict(options: argparse.Namespace) -> int:
    from surrogatelib.cli.rows import print_answers
    from surrogatelib.core.machine import available_cores
    from surrogatelib.x86 import predict_file

    answers = predict_file(
        options.file,
        options.model,
        options.cpu,
        file_format=options.format,
        interval=options.interval,
        tolerance=options.tolerance,
        workers=available_cores(),
    )
    # The column "unseen" lists the instructions of each block whose cost is only a guess.
    return print_answers(options.file, answers, "unseen")


def _add_extract(group: argparse._SubParsersAction) -> None:
    command = group.add_parser("extract", help="cut ELF binaries into basic blocks")
    command.add_argument("binaries", metavar="BINARY", nargs="+")
    command.set_defaults(run=_extract)


def _extract(options: argparse.Namespace) -> int:
    """Print each distinct block of the binaries in hex. A bad file does not stop the others."""
    from surrogatelib.core.io.progress import progress
    from surrogatelib.x86 import extract_blocks

    printed: set[bytes] = set()
    status = 0
    print("block")
    with progress("extracting", len(options.binaries), "files") as advance:
        for binary in options.binaries:
            try:
                blocks = extract_blocks(binary)
            except UserError as error:
                say(f"surrogatelib: {error}")
                status = 2
            else:
                if not blocks:
                    say(f"surrogatelib: {binary}: holds no basic blocks")
                new_blocks = [block for block in blocks if block not in printed]
                sys.stdout.writelines(f"{block.hex()}\n" for block in new_blocks)
                printed.update(new_blocks)
            advance(1)
    return status


def _add_compile(group: argparse._SubParsersAction) -> None:
    command = group.add_parser("compile", help="make a surrogate of llvm-mca for a CPU")
    command.add_argument(
        "file", metavar="FILE", nargs="?", help="blocks (default: the bundled ones)"
    )
    add_format(command)
    add_cpu(command, "as llvm-mca names it", required=True)
    command.add_argument(
        "--max-error", type=float, default=0.03, help="MAPE as a fraction (default: 0.03)"
    )
    command.add_argument("-o", dest="output", metavar="DIR", type=Path, required=True)
    command.set_defaults(run=_compile)


def _compile(options: argparse.Namespace) -> int:
    from surrogatelib.x86 import compile_for_cpu

    compiled = compile_for_cpu(
        options.cpu,
        options.file,
        max_error=options.max_error,
        file_format=options.format,
        output=options.output,
    )
    result = compiled.result
    is_chosen = result.candidates.index == result.chosen
    print_table(result.candidates.assign(chosen=is_chosen))
    say(f"{result} It is saved in {options.output}.")
    if compiled.bad_rows:
        return BAD_ROWS
    return DONE if result.met else NOT_MET
