"""Measure the cycles per iteration of x86 basic blocks on this machine's CPU.

An iteration is one execution of a block. Neither root nor hardware performance counters are needed.
The commands `x86 measure` and `x86 adapt` get their timings here.

The method is that of BHive (Chen et al., IISWC 2019), with a clock in place of the counters:

1. Repeat. Lay many copies of a block end to end, and time them together.
2. Subtract. Time a short run of n copies and a long run of 2n copies. The cost of starting and
   stopping is in both, so the difference is the cost of n copies alone.
3. Calibrate. Time a chain of one-cycle instructions too, to turn the clock's ticks into cycles.
4. Do all that in many passes over the blocks, and take a low quantile, since noise only adds time.

`harness.py` takes the raw times of steps 1 to 3, in ticks of the CPU's time-stamp counter.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surrogatelib.core.errors import Notice, UserError
from surrogatelib.core.machine import cpu_name
from surrogatelib.core.program import Inputs, Outputs
from surrogatelib.x86.isa.control_flow import without_closing_jumps
from surrogatelib.x86.isa.decoding import check_blocks
from surrogatelib.x86.profiler.harness import (
    CLOCK_CYCLES,
    Ticks,
    build_harness,
    copies_of,
    time_once,
)
from surrogatelib.x86.profiler.screening import Runnable, screen

# This is part of `Profiler.identity`, so raising it keeps older cached timings from being reused.
_METHOD_VERSION = 1

# The harness loops through a block's copies until the short run takes about this long, up to a
# limit on the loops. That is long enough for a coarse clock, and too short for most interrupts.
_TARGET_TICKS = 80_000
_MOST_LOOPS = 60
# The quantile is not the minimum, since a disturbed clock can make one pass look too fast.
_LOW_QUANTILE = 0.1
# A small batch could finish all its passes within one burst of noise. So passes go on for at least
# this long, unless their number reaches `_MOST_PASSES_PER_REPEAT` times `Profiler.repeats`.
_SHORTEST_SECONDS = 1.0
_MOST_PASSES_PER_REPEAT = 10

_TOO_NOISY = Notice("too-noisy", "too noisy: more copies took less time")


@dataclass(frozen=True)
class Timings(Outputs):
    """`Outputs` in cycles per iteration, each with a measure of its noise.

    Fields:
        spread: `abs(even - odd) / cycles`, of shape (n_blocks,). Here `cycles` is the estimate from
            all passes over the blocks, and `even` and `odd` are those from alternate passes. So
            0.02 means that two halves of the measurement disagree by 2%.
    """

    spread: np.ndarray = field(default_factory=lambda: np.empty(0))


def estimate_cycles(passes: np.ndarray) -> np.ndarray:
    """Estimate cycles per iteration, as the long run's tenth percentile less the short run's.

    Args:
        passes: Some or all of the passes from `Profiler.passes`, of shape (n_passes, n_blocks, 2).

    Returns:
        An array of shape (n_blocks,).

    Example:
        >>> quiet, disturbed = [[5.0, 8.0]], [[9.0, 20.0]]
        >>> estimate_cycles(np.array([quiet, disturbed, quiet]))
        array([3.])
    """
    short_run, long_run = np.quantile(passes, _LOW_QUANTILE, axis=0).T
    return long_run - short_run


@dataclass(frozen=True)
class Profiler:
    """This machine's CPU, as a program from blocks (bytes) to measured cycles per iteration.

    It needs x86-64 Linux and a C compiler. A loop is timed without its closing jump. Blocks with
    any other branch, or with system calls or privileged instructions, are refused. The rest run in
    a confined child process, and a block that crashes or hangs costs only its own row.

    Fields:
        repeats: The least number of passes. A pass times every block once.
    """

    repeats: int = 20

    def __post_init__(self) -> None:
        if self.repeats < 2:
            raise UserError(f"a spread needs at least 2 repeats; got {self.repeats}")
        build_harness()

    @property
    def description(self) -> str:
        """What a report calls it."""
        return f"timings on {cpu_name()}"

    @property
    def identity(self) -> str:
        """The CPU, the method's version and the number of passes, as a key for cached timings."""
        return f"{cpu_name()}, timed by method {_METHOD_VERSION} in {self.repeats} passes"

    def __call__(self, inputs: Inputs, parameters: Mapping[str, Any] | None = None) -> Timings:
        """Measure the blocks. Nothing is cached, so each call is an independent measurement.

        Args:
            inputs: The blocks, as bytes.
            parameters: Must be empty.

        Returns:
            Cycles per iteration, of shape (n_blocks,), with the cause for each block that failed.
        """
        if parameters:
            raise UserError("a real CPU takes no parameters")
        passes, errors = self.passes(inputs)
        cycles = estimate_cycles(passes)
        for row in np.flatnonzero(cycles <= 0).tolist():
            cycles[row] = np.nan
            errors[row] = _TOO_NOISY
        even_cycles = estimate_cycles(passes[::2])
        odd_cycles = estimate_cycles(passes[1::2])
        return Timings(cycles, errors, spread=abs(even_cycles - odd_cycles) / cycles)

    def passes(self, blocks: Inputs) -> tuple[np.ndarray, dict[int, str]]:
        """Take the raw measurements.

        A pass times every block once, so that a burst of noise spoils few of any block's passes.

        Args:
            blocks: The machine code.

        Returns:
            An array of shape (n_passes, n_blocks, 2), and the cause for each block that failed.
            The last axis holds the cycles of the short run and of the long run, each divided by
            the short run's number of iterations. So their difference is cycles per iteration.
        """
        check_blocks(blocks)
        session = _MeasuringSession(blocks)
        session.choose_loops()
        passes: list[np.ndarray] = []
        earliest_end = time.monotonic() + _SHORTEST_SECONDS
        while len(passes) < self.repeats:
            passes.append(session.one_pass())
        most_passes = _MOST_PASSES_PER_REPEAT * self.repeats
        while session.running and len(passes) < most_passes:
            if time.monotonic() >= earliest_end:
                break
            passes.append(session.one_pass())
        return np.array(passes), session.errors


class _MeasuringSession:
    """The state of one measurement. A block that fails is left out of later passes.

    Each dict is keyed by row, which is a block's index. `running` holds the blocks that have not
    failed, and `loops` says how often a timed run loops through each block's copies.
    """

    def __init__(self, blocks: Inputs) -> None:
        self.block_count = len(blocks)
        self.running: dict[int, Runnable] = {}
        self.errors: dict[int, str] = {}
        for row, screened in enumerate(map(screen, without_closing_jumps(list(blocks)))):
            if isinstance(screened, Runnable):
                self.running[row] = screened
            else:
                self.errors[row] = screened
        self.loops = dict.fromkeys(self.running, 1)

    def choose_loops(self) -> None:
        """Time one loop through each block's copies, to see how many loops fill the target time."""
        for row, ticks in self._time_all().items():
            loops = _TARGET_TICKS // max(ticks.short_run, 1) + 1
            self.loops[row] = min(loops, _MOST_LOOPS)

    def one_pass(self) -> np.ndarray:
        """Time each block once. The result has shape (n_blocks, 2), with NaN for a failure."""
        cycles = np.full((self.block_count, 2), np.nan)
        for row, ticks in self._time_all().items():
            iterations = self.loops[row] * copies_of(self.running[row])
            # CLOCK_CYCLES / ticks.clock is cycles per tick, so this gives cycles per iteration.
            scale = CLOCK_CYCLES / (ticks.clock * iterations)
            cycles[row] = [ticks.short_run * scale, ticks.long_run * scale]
        return cycles

    def _time_all(self) -> dict[int, Ticks]:
        """Run the harness on the remaining blocks, and move any that fail to `errors`."""
        rows = list(self.running)
        results = time_once(list(self.running.values()), [self.loops[row] for row in rows])
        ticks_by_row = {}
        for row, result in zip(rows, results, strict=True):
            if isinstance(result, Ticks):
                ticks_by_row[row] = result
            else:
                self.errors[row] = result
                del self.running[row]
        return ticks_by_row
