"""Build and run `harness.c`, the C program that times each basic block once, in a sandbox.

The harness lays copies of a block end to end, and loops through them in a child process that may
make almost no system calls. It times a "short run" of n copies and a "long run" of 2n copies, in
"ticks" of the CPU's time-stamp counter. `timing.py` calls `time_once` many times, and explains how
those times become cycles per iteration.
"""

import os
import platform
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from surrogatelib.core.errors import MissingToolError, Notice, UserError
from surrogatelib.core.io.store import atomic_file, cache_folder, cache_key
from surrogatelib.core.running.processes import find_c_compiler, run_tool
from surrogatelib.x86.profiler.screening import MAX_BYTES, Runnable

# A tick is not a cycle, since the CPU's speed varies. To find their ratio, the harness also times a
# chain of this many dependent instructions, each of which takes one cycle.
CLOCK_CYCLES = 10_000

# A block is stopped if it touches more pages of memory than this, or uses more CPU time.
_MAX_PAGES = 1024
_CPU_MILLISECONDS = 300
# The C compiler gets these as `-D` options.
_MACROS = {
    "MAX_PAGES": _MAX_PAGES,
    "CPU_MILLISECONDS": _CPU_MILLISECONDS,
    "CLOCK_CYCLES": CLOCK_CYCLES,
    "CODE_BYTES": MAX_BYTES,
}

# Limits on the size of the short run. The long run is twice as large, and still fits the CPU's
# caches of instructions and of decoded instructions.
_SHORT_RUN_INSTRUCTIONS = 400
_SHORT_RUN_BYTES = 3000
_FEWEST_COPIES = 2

# The message for each failure that the harness reports, or signal that ends its child process. A
# crash is a fault in the block, and a stop is a limit of the sandbox.
_CRASHES = {
    "unmappable": "an address that is misaligned, or where no memory can be",
    "SIGILL": "this CPU lacks one of its instructions",
    "SIGFPE": "a division by zero, or one that overflowed",
    "SIGBUS": "an address where no memory can be",
}
_STOPS = {
    "pages": f"it touched more than {_MAX_PAGES:,} pages of memory",
    "SIGPROF": f"it ran for more than {_CPU_MILLISECONDS} ms",
    "SIGALRM": "it hung",
    "SIGSYS": "it made a system call",
}


class Ticks(NamedTuple):
    """One timing of one block, in ticks of the CPU's time-stamp counter.

    Fields:
        short_run: The time of all the loops through `copies_of(block)` copies of the block.
        long_run: The same, with twice as many copies.
        clock: The time of `CLOCK_CYCLES` cycles, measured just afterwards.
    """

    short_run: int
    long_run: int
    clock: int


def build_harness() -> Path:
    """Compile `harness.c`, unless the cache has it already, and return the program's path."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise UserError(
            f"blocks can be measured only on x86-64 Linux, and this is "
            f"{platform.machine()} {platform.system()}"
        )
    source = Path(__file__).with_name("harness.c")
    path = cache_folder("harness") / cache_key(source.read_bytes(), _MACROS, platform.libc_ver())
    if path.exists():
        return path
    compiler = find_c_compiler()
    # The child has no thread-local storage, which stack guards and lazy binding would use.
    options = ["-O2", "-fno-stack-protector", "-Wl,-z,now"]
    options += [f"-D{name}={value}" for name, value in _MACROS.items()]
    with atomic_file(path) as temporary:
        result = run_tool([compiler, *options, source, "-o", temporary])
        if result.returncode:
            raise MissingToolError(f"{compiler} cannot build {source}: {result.stderr.strip()}")
    return path


def copies_of(block: Runnable) -> int:
    """How many copies of the block are laid end to end in the short run."""
    copies_that_fit = min(
        _SHORT_RUN_INSTRUCTIONS // block.instructions, _SHORT_RUN_BYTES // len(block.code)
    )
    return max(_FEWEST_COPIES, copies_that_fit)


def time_once(blocks: Sequence[Runnable], loops: Sequence[int]) -> list[Ticks | Notice]:
    """Time each block, or say why it failed.

    Args:
        blocks: What to time.
        loops: For each block, how many times a timed run loops through all of the copies.
    """
    requests = []
    for block, loop_count in zip(blocks, loops, strict=True):
        words = [copies_of(block), loop_count, block.code.hex(), *block.offsets]
        requests.append(" ".join(map(str, words)) + "\n")
    # No limit on time is needed here, since the harness stops any block that runs too long.
    result = run_tool([build_harness()], "".join(requests), seconds=None)
    replies = result.stdout.splitlines()
    if result.returncode or len(replies) != len(blocks):
        raise UserError(f"the profiler stopped: {result.stderr.strip() or result.returncode}")
    return list(map(_parse_reply, replies))


def _parse_reply(reply: str) -> Ticks | Notice:
    """Parse one line of the harness's output. The top of `harness.c` lists the possible lines."""
    outcome, *words = reply.split()
    numbers = list(map(int, words))
    if outcome == "ticks":
        return Ticks._make(numbers)
    if outcome == "confine":
        cause = os.strerror(numbers[0])
        raise UserError(f"this system cannot confine a child process ({cause}), so nothing is run")
    if outcome == "signal":
        outcome = _signal_name(numbers[0])
    if outcome in _STOPS:
        return Notice("block-stopped", f"stopped: {_STOPS[outcome]}")
    return Notice("block-crashed", f"crashed: {_CRASHES.get(outcome, outcome)}")


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return "a fault"
