"""Time whole programs side by side, and say which is faster only where the timings can tell.

Every program is timed as a user calls it from Python, with the copying of its arguments and its
results. The timing has several *rounds*, in each of which the programs take turns. Our programs get
new buffers for each round, since a time depends on where their pages lie. The ratio of two programs
is taken within each round, and its spread over the rounds gives a confidence interval.
"""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from surrogatelib.core.timing import Deadline
from surrogatelib.techniques.reporting.plain_data import storable
from surrogatelib.tensor.autotune.tuned_program import TunedProgram
from surrogatelib.tensor.backend.interleaving import time_interleaved

if TYPE_CHECKING:
    import pandas as pd

# The names of the programs that `tune` compares.
DEFAULT = "default"
TUNED = "tuned"
EAGER = "eager PyTorch"
ONNX_RUNTIME = "ONNX Runtime"

_MAX_ROUNDS = 7
_MIN_ROUNDS = 3
# After this long, a slow model has no more rounds than the minimum.
_MAX_SECONDS = 8
_MIN_ROUND_SECONDS = 0.06
_CONFIDENCE = 0.95
# Two programs are about as fast if their ratio is known to lie within this factor of 1.
_SAME_SPEED = 1.05
# The machine was busy if this thread had the processor for less of the time than this.
_MIN_PROCESSOR_SHARE = 0.8


class TimeRatio(NamedTuple):
    """One program's time over another's, with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        """Whether the interval says which program is the faster."""
        return self.high < 1 or self.low > 1

    @property
    def is_too_noisy(self) -> bool:
        """Whether the interval shows neither a winner nor that the two are about as fast."""
        return not self.is_clear and max(self.high, 1 / self.low) > _SAME_SPEED


@storable("tuning comparison")
@dataclass(frozen=True, kw_only=True)
class SideBySide:
    """The times of some programs that took turns on one thread.

    Fields:
        rounds: Microseconds, with a row for each round and a column for each program.
        processor_share: The share of the time for which the timing thread had the processor.
    """

    rounds: "pd.DataFrame"
    processor_share: float

    @property
    def microseconds(self) -> "pd.Series":
        """Each program's typical time, which is its geometric mean over the rounds."""
        return np.exp(np.log(self.rounds).mean())

    @property
    def was_busy(self) -> bool:
        """Whether other work kept interrupting the timing."""
        return self.processor_share < _MIN_PROCESSOR_SHARE

    def ratio(self, name: str, other: str) -> TimeRatio:
        """One program's time over another's, with Student's t interval over the rounds."""
        from scipy.stats import sem, t

        logs = np.log(self.rounds[name] / self.rounds[other])
        half_width = t.ppf((1 + _CONFIDENCE) / 2, len(logs) - 1) * sem(logs)
        return TimeRatio(*np.exp(logs.mean() + np.array([0, -half_width, half_width])).tolist())


def time_side_by_side(
    programs: Mapping[str, TunedProgram],
    arguments: Sequence[np.ndarray],
    rivals: Mapping[str, Callable[[], object]],
) -> SideBySide:
    """Time our programs on these arguments, in turns with some rivals, which take no arguments."""
    import pandas as pd

    for program in programs.values():
        program(*arguments)  # The first call compiles it.
    deadline = Deadline.after(_MAX_SECONDS)
    started = time.perf_counter()
    processor_started = time.thread_time()
    rounds: list[np.ndarray] = []
    while len(rounds) < (_MIN_ROUNDS if deadline.has_passed else _MAX_ROUNDS):
        ours = [partial(copy.copy(program), *arguments) for program in programs.values()]
        rounds.append(_time_one_round([*ours, *rivals.values()]))
    share = (time.thread_time() - processor_started) / (time.perf_counter() - started)
    return SideBySide(
        rounds=pd.DataFrame(rounds, columns=[*programs, *rivals]), processor_share=share
    )


def _time_one_round(calls: list[Callable[[], object]]) -> np.ndarray:
    """The median microseconds of each call, after a first call that lays out its buffers."""
    for call in calls:
        call()
    deadline = Deadline.after(_MIN_ROUND_SECONDS)
    passes = [time_interleaved(calls, passes=1)]
    while not deadline.has_passed:
        passes.append(time_interleaved(calls, passes=1))
    return np.median(np.vstack(passes), axis=0)
