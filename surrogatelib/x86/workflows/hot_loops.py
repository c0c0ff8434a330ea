"""List a file's innermost loops with their speed and bottleneck: the command `x86 loops`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from surrogatelib.core.io.progress import progress
from surrogatelib.core.machine import available_cores
from surrogatelib.core.running.threads import run_jobs
from surrogatelib.x86.bottlenecks.analysis import find_bounds
from surrogatelib.x86.bottlenecks.naming import find_limits
from surrogatelib.x86.bottlenecks.packing import costs_of
from surrogatelib.x86.files.batch import BadRow
from surrogatelib.x86.files.elf import is_elf
from surrogatelib.x86.isa.decoding import decode
from surrogatelib.x86.loops.assembly import loops_in_assembly
from surrogatelib.x86.loops.binaries import loops_in_binary
from surrogatelib.x86.loops.graph import MAX_PATHS
from surrogatelib.x86.loops.loop import Loop
from surrogatelib.x86.predictions import Predictions
from surrogatelib.x86.simulator.builtin import Simulator
from surrogatelib.x86.simulator.loading import load_table
from surrogatelib.x86.simulator.tables.table import Table

_LOOPS_PER_JOB = 100  # a job is one thread's share of the simulation


@dataclass(frozen=True, kw_only=True)
class HotLoop:
    """An innermost loop, with its speed. The fields are the columns that `x86 loops` prints.

    Fields:
        function: The function that holds it. One with no symbol is named by its address.
        address: Where it starts: an address in hex or, in assembly, a label.
        instructions: How many instructions it has, on all of its paths together.
        cycles_per_iteration: The built-in simulator's figure for `block`, or NaN if there is none.
        bottleneck: What limits `block`, as in `Explanation`. Any caveats follow, after semicolons:
            "branches inside", "calls inside", or the instructions whose cost is a guess.
        block: Its machine code. With branches inside, that is its slowest path that makes no call.
            It is empty if there is no such path, or if there are more than 64 paths.
    """

    function: str
    address: str
    instructions: int
    cycles_per_iteration: float
    bottleneck: str
    block: bytes


@dataclass(frozen=True)
class LoopListing:
    """What `list_loops` found.

    Fields:
        loops: The `HotLoop` of each innermost loop, slowest first. Those with no figure come last.
        bad_rows: For assembly, the error of each loop that does not assemble, and so is not listed.
    """

    loops: list[HotLoop]
    bad_rows: list[BadRow]


def list_loops(
    file: str | Path, cpu: str | None = None, *, table: str | Path = "default"
) -> LoopListing:
    """Find the innermost loops of a binary or of a file of assembly, and simulate each.

    Args:
        file: An x86-64 ELF file, or assembly or a disassembler's listing. `-` is standard input.
        cpu: LLVM's name for the CPU. By default it is the table's CPU, or else Haswell.
        table: The simulator's parameters, as for `load_table`.

    Returns:
        The loops, slowest first.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("power.s").write_text("power:\\n.L1: imul rax, rsi; dec edi; jnz .L1\\nret\\n")
        >>> (loop,) = list_loops("power.s").loops
        >>> loop.function, loop.address, round(loop.cycles_per_iteration), loop.bottleneck
        ('power', '.L1', 3, 'dependence chain')
    """
    cpu_table = load_table(table, cpu)
    bad_rows: list[BadRow] = []
    if is_elf(Path(file)):
        loops = loops_in_binary(Path(file))
    else:
        loops, bad_rows = loops_in_assembly(str(file))

    blocks = _slowest_paths(loops, cpu_table)
    simulator = Simulator(cpu_table)
    predictions = _simulate(blocks, simulator)
    bounds = find_bounds(blocks, *decode(blocks), costs_of(cpu_table))
    limits = find_limits(blocks, bounds, predictions.values, simulator)
    hot_loops = []
    for row, loop in enumerate(loops):
        remarks = _caveats(loop, predictions.unseen.get(row, []))
        if row in limits:
            remarks.insert(0, limits[row].bottleneck)
        elif blocks[row]:
            remarks.append(predictions.errors[row])
        hot_loops.append(
            HotLoop(
                function=loop.function,
                address=loop.address,
                instructions=loop.instructions,
                cycles_per_iteration=float(predictions.values[row]),
                bottleneck="; ".join(remarks),
                block=blocks[row],
            )
        )
    return LoopListing(sorted(hot_loops, key=_slowest_first), bad_rows)


def _slowest_paths(loops: Sequence[Loop], table: Table) -> list[bytes]:
    """Each loop's path with the largest bound, or no bytes if it has no path."""
    paths = [path for loop in loops for path in loop.paths]
    largest_bounds = iter(find_bounds(paths, *decode(paths), costs_of(table)).largest)
    slowest = []
    for loop in loops:
        bounds = list(islice(largest_bounds, len(loop.paths)))
        slowest.append(loop.paths[np.argmax(bounds)] if bounds else b"")
    return slowest


def _simulate(blocks: list[bytes], simulator: Simulator) -> Predictions:
    """Run the built-in simulator, on all cores."""
    starts = range(0, len(blocks), _LOOPS_PER_JOB)
    jobs = (blocks[start : start + _LOOPS_PER_JOB] for start in starts)
    predictions = Predictions(np.empty(len(blocks)))
    with progress("simulating", len(blocks), "loops") as advance:
        for start, part in zip(starts, run_jobs(simulator, jobs, available_cores()), strict=True):
            predictions.replace_rows(range(start, start + len(part.values)), part)
            advance(len(part.values))
    return predictions


def _caveats(loop: Loop, unseen: list[str]) -> list[str]:
    """Say why a loop's figure is not the whole story, or why it has none."""
    caveats = []
    if loop.has_branches:
        caveats.append(f"branches inside ({_which_path(loop)})")
    if loop.has_switch:
        caveats.append("perhaps a switch inside, whose cases are left out")
    if loop.has_calls:
        caveats.append("calls inside")
    if unseen:
        caveats.append(f"the cost of {' '.join(unseen)} is a guess")
    return caveats


def _which_path(loop: Loop) -> str:
    if loop.has_too_many_paths:
        return f"over {MAX_PATHS} paths"
    without_call = " without a call" if loop.has_calls else ""
    if not loop.paths:
        return f"no path{without_call}"
    if len(loop.paths) == 1:
        return f"one path{without_call}"
    return f"slowest of {len(loop.paths)} paths{without_call}"


def _slowest_first(loop: HotLoop) -> float:
    cycles = loop.cycles_per_iteration
    return math.inf if math.isnan(cycles) else -cycles
