"""A parallel `map` on forked processes, for work of our own that holds the interpreter's lock.

A forked process starts at once, with all that its parent has loaded. `threads.py` suits work that
waits, and `workers.py` suits a user's program, which may crash.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from surrogatelib.core.errors import UserError

# Work that ends sooner than this is not worth starting processes for.
_SECONDS_ALONE = 0.15

Item = TypeVar("Item")
Result = TypeVar("Result")

_work: Callable[[Any], Any]  # in a forked process, the function that it calls on each job


def run_forked(
    work: Callable[[Item], Result], jobs: Iterable[Item], workers: int
) -> Iterator[Result]:
    """Yield `work(job)` for each job, in order. If that takes long, several processes share it.

    The first jobs are done here, which also loads whatever the work needs before it is copied. Only
    Linux can fork safely, so elsewhere threads take the place of processes.

    Args:
        work: The function to call on each job. Its arguments and results must be plain data.
        jobs: Its arguments. Only a few are read ahead.
        workers: The number of processes.

    Example:
        >>> list(run_forked(len, ["one", "three"], workers=2))
        [3, 5]
    """
    jobs = iter(jobs)
    yield from map(work, islice(jobs, 1))  # the first may load things, so it is not timed
    started = time.monotonic()
    for job in jobs:
        if workers > 1 and time.monotonic() - started > _SECONDS_ALONE:
            yield from _run_in_pool(work, chain([job], jobs), workers)
            return
        yield work(job)


def _run_in_pool(
    work: Callable[[Item], Result], jobs: Iterable[Item], workers: int
) -> Iterator[Result]:
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    from surrogatelib.core.running.threads import map_in_order, run_jobs

    if sys.platform != "linux":
        yield from run_jobs(work, jobs, workers)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _set_up, (work,))
    try:
        yield from map_in_order(pool, _do_job, jobs, workers)
    except BrokenExecutor:
        raise UserError("a worker process was killed, perhaps for lack of memory") from None


def _set_up(work: Callable[[Any], Any]) -> None:
    """Prepare a forked process. Its parent handles Ctrl-C, and it never outlives its parent."""
    from threadpoolctl import threadpool_limits

    global _work
    _work = work
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    import multiprocessing

    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _do_job(job: Any) -> Any:
    return _work(job)
