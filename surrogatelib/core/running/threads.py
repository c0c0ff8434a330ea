"""A parallel `map` on threads. For code that may crash, `workers.py` has processes instead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from surrogatelib.core.errors import UserError

# More jobs are queued than there are workers, so that none idles while we await the oldest job.
_QUEUED_JOBS_PER_WORKER = 2

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_jobs(
    work: Callable[[Item], Result], jobs: Iterable[Item], workers: int
) -> Iterator[Result]:
    """A parallel `map` on threads, which keeps the order and reads only a few jobs ahead.

    Threads help when a job waits, as for a child process. They do not speed up pure Python.

    Args:
        work: The function to call on each job.
        jobs: Its arguments, which may come from an endless iterator.
        workers: The number of threads. With 1, the work is done in the calling thread.

    Yields:
        `work(job)` for each job, in order.

    Example:
        >>> list(run_jobs(len, ["one", "three"], workers=2))
        [3, 5]
    """
    if workers == 1:
        yield from map(work, jobs)
        return
    yield from map_in_order(ThreadPoolExecutor(workers), work, jobs, workers)


def map_in_order(
    pool: Executor, work: Callable[[Item], Result], jobs: Iterable[Item], workers: int
) -> Iterator[Result]:
    """Yield `work(job)` for each job, from a pool of this many workers, and then close the pool."""
    pending: deque[Future[Result]] = deque()
    try:
        unreadable = None
        jobs = iter(jobs)
        while True:
            try:
                pending.append(pool.submit(work, next(jobs)))
            except StopIteration:
                break
            except UserError as error:  # such as a bad line, which must not cost the jobs before it
                unreadable = error
                break
            if len(pending) > _QUEUED_JOBS_PER_WORKER * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        if unreadable:
            raise unreadable
    finally:
        pool.shutdown(cancel_futures=True)
