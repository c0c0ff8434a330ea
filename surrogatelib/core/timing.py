"""Time things on one core."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SHORTEST_TURN_SECONDS = 0.03


@contextmanager
def one_core() -> Iterator[None]:
    """Keep libraries to one thread and, on Linux, this thread and its children to one core."""
    from threadpoolctl import threadpool_limits

    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    if cores:
        os.sched_setaffinity(0, {max(cores)})
    try:
        with threadpool_limits(1):
            yield
    finally:
        if cores:
            os.sched_setaffinity(0, cores)


def seconds(work: Callable[[], object]) -> float:
    """The wall time of one call."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _turn(work: Callable[[], object]) -> float:
    """The least time of one call. A quick one is repeated: its first run finds cold caches."""
    times = [seconds(work)]
    started = time.perf_counter() - times[0]
    while time.perf_counter() - started < _SHORTEST_TURN_SECONDS:
        times.append(seconds(work))
    return min(times)


def best_seconds(*works: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each call's least time on one core. They take turns, so that all meet the same noise."""
    with one_core():
        times = [[_turn(work) for work in works] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]
