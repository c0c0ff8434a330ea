"""Time: deadlines for long work, and fair measurements of quick work on one core."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import numpy as np

_SHORTEST_TURN_SECONDS = 0.03  # a quicker call is repeated until its turn has lasted this long
# The sizes of `timing_batch`, for rows of numbers and for other inputs. Both are rough choices.
_NUMERIC_BATCH_ROWS = 1000
_MOST_OTHER_BATCH_ROWS = 2000
_MOST_BATCH_NUMBERS = 2_000_000


class Clock(Protocol):
    """A source of the time, in seconds. The module `time` is the real one."""

    def monotonic(self) -> float:
        """A time that never goes back, for deadlines."""

    def perf_counter(self) -> float:
        """A time of the finest resolution, for measurements."""


_clock: Clock = time


@contextmanager
def using_clock(clock: Clock) -> Iterator[None]:
    """Have every deadline and measurement of this module read another clock, as a test may."""
    global _clock
    previous = _clock
    _clock = clock
    try:
        yield
    finally:
        _clock = previous


@dataclass(frozen=True)
class Deadline:
    """A time after which no new work should begin. `Deadline.after(seconds)` makes one.

    Fields:
        ends_at: That time, on the monotonic clock. By default it never comes.

    Example:
        >>> Deadline.after(3600).has_passed
        False
        >>> Deadline.after(3600).earlier_by(7200).seconds_left
        0.0
    """

    ends_at: float = math.inf

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        """The deadline that is this many seconds from now."""
        return cls(_clock.monotonic() + seconds)

    @property
    def has_passed(self) -> bool:
        """Whether the time is up."""
        return _clock.monotonic() >= self.ends_at

    @property
    def seconds_left(self) -> float:
        """The time until the deadline, or 0 once it has passed."""
        return max(self.ends_at - _clock.monotonic(), 0.0)

    def earlier_by(self, seconds: float) -> "Deadline":
        """A deadline that leaves this many seconds for other work."""
        return Deadline(self.ends_at - seconds)


NO_DEADLINE = Deadline()


@cache
def _thread_pools() -> Any:
    """The loaded libraries' thread pools. Finding them takes milliseconds, so it is cached."""
    import scipy.linalg  # noqa: F401  (its pool can be found only once it is loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def on_one_thread() -> AbstractContextManager:
    """Keep linear algebra to one thread, which is quicker for small matrices and reproducible."""
    return _thread_pools().limit(limits=1, user_api="blas")


@contextmanager
def on_one_core() -> Iterator[None]:
    """A `with` block in which work has one core, so that timings can be compared.

    Numerical libraries keep to one thread. On Linux, this thread and any process that it starts
    are also pinned to one core.
    """
    from threadpoolctl import threadpool_limits

    with _pinned_to_last_core(), threadpool_limits(1):
        yield


@contextmanager
def _pinned_to_last_core() -> Iterator[None]:
    if sys.platform != "linux":
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def timing_batch(inputs: Any, width: int = 1) -> Any:
    """Make a batch on which to time a surrogate's predictions.

    Rows of numbers are repeated or cut to a standard count, which is smaller if each gives a
    `width` of many numbers. Other inputs are only cut.
    """
    if isinstance(inputs, np.ndarray) and inputs.dtype.kind == "f":
        count = min(_NUMERIC_BATCH_ROWS, max(1, _MOST_BATCH_NUMBERS // width))
        return np.resize(inputs, (count, *inputs.shape[1:]))
    return inputs[:_MOST_OTHER_BATCH_ROWS]


def time_call(work: Callable[[], object]) -> float:
    """Call `work`, a function of no arguments, once. Return its wall time in seconds."""
    started = _clock.perf_counter()
    work()
    return _clock.perf_counter() - started


def best_seconds(*works: Callable[[], object], rounds: int = 3) -> list[float]:
    """Time some functions against one another on one core, by the least time of several calls.

    Noise only adds time, so the minimum is the best estimate. The functions are interleaved, so
    that a busy spell on the machine affects them all alike.

    Args:
        works: Functions of no arguments.
        rounds: How many turns each function gets. A quick function is called many times in a turn.

    Returns:
        The least wall time of one call of each function, in seconds.

    Example:
        >>> numbers = list(range(1000))
        >>> summing, sorting = best_seconds(lambda: sum(numbers), lambda: sorted(numbers))
    """
    best = [math.inf] * len(works)
    with on_one_core():
        for _ in range(rounds):
            for index, work in enumerate(works):
                best[index] = min(best[index], _time_turn(work))
    return best


def _time_turn(work: Callable[[], object]) -> float:
    """Return the least time of one call. A quick call is repeated, to warm the caches."""
    times = [time_call(work)]
    started = _clock.perf_counter() - times[0]
    while _clock.perf_counter() - started < _SHORTEST_TURN_SECONDS:
        times.append(time_call(work))
    return min(times)
