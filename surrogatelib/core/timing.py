"""Time things on one core."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import numpy as np

_SHORTEST_TURN_SECONDS = 0.03
_BATCH = 1000


@cache
def _thread_pools() -> Any:
    """Finding them takes milliseconds, so it is done once, with the linear algebra loaded."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_thread() -> AbstractContextManager:
    """Keep linear algebra to one thread: small matrices are quicker so, and results repeat."""
    return _thread_pools().limit(limits=1, user_api="blas")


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


def batch_of(inputs: Any) -> Any:
    """A batch to time a surrogate on. Rows of numbers are repeated to make it a full one."""
    if isinstance(inputs, np.ndarray) and inputs.dtype.kind == "f":
        return np.resize(inputs, (_BATCH, *inputs.shape[1:]))
    return inputs[: 2 * _BATCH]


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
