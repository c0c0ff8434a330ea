"""Do jobs on a Dask cluster. Each thread there hands them to a local worker process of its own."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from surrogatelib.core.errors import MissingToolError, UserError
from surrogatelib.core.rows import Answer, Job
from surrogatelib.core.workers import POLL_SECONDS, Worker

_SECONDS_TO_CONNECT = 10
_IDLE_SECONDS = 5

_idle: dict[Worker, tuple[str, threading.Timer]] = {}  # with the client that each serves
_lock = threading.Lock()


def _answer(payload: bytes, timeout: float, client: str, job: Job) -> Answer | UserError:
    """Runs on the cluster. Idle processes end by themselves, since the client may be killed."""
    with _lock:
        worker = next((each for each in _idle if _idle[each][0] == client), None)
        if worker:
            _idle.pop(worker)[1].cancel()
    worker = worker or Worker(payload, timeout)
    try:
        answer = _unless_cancelled(worker, job)
    except UserError as error:
        return error
    with _lock:
        timer = threading.Timer(_IDLE_SECONDS, _retire, [worker])
        timer.daemon, _idle[worker] = True, (client, timer)
        timer.start()
    return answer


def _unless_cancelled(worker: Worker, job: Job) -> Answer:
    """Dask cannot stop a thread, so this one watches for its client to lose interest."""
    from distributed import get_worker

    host = get_worker()
    task = host.state.tasks[host.get_current_task()]
    worker.start(job)
    while not (answer := worker.poll()):
        if task.state == "cancelled":
            worker.close()
            raise UserError("the run was cancelled")
        worker.connection.poll(POLL_SECONDS)
    return answer


def _retire(worker: Worker) -> None:
    with _lock:
        if _idle.pop(worker, None):
            worker.close()


@contextmanager
def open_cluster(address: str, payload: bytes, timeout: float) -> Iterator[Callable]:
    """Yield a function like `run_on`, which uses the workers of the scheduler at this address."""
    try:
        from distributed import Client
    except ImportError:
        raise MissingToolError("a scheduler needs Dask; `pip install '.[dask]'` adds it") from None
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        if not client.nthreads():
            logging.getLogger("surrogatelib").warning("Waiting for a worker to join %s.", address)
            client.wait_for_workers(1)
        yield partial(_run_on, client, partial(_answer, payload, timeout, client.id))


def _run_on(
    client: Any, work: Callable, jobs: Iterator[tuple[int, Job]]
) -> Iterator[tuple[int, Answer]]:
    """Keep one job in hand for each thread. Dask itself moves the job of a worker that is lost."""
    from concurrent.futures import CancelledError

    from distributed import KilledWorker, as_completed

    busy: dict[Any, int] = {}
    finished = as_completed(loop=client.loop)
    try:
        while True:
            threads = max(1, sum(client.nthreads().values()))
            while len(busy) < threads and (job := next(jobs, None)):
                future = client.submit(partial(work, job[1]), pure=False)
                busy[future] = job[0]
                finished.add(future)
            if not busy:
                return
            future = next(finished)
            try:
                answer = future.result()
            except KilledWorker:
                answer = Answer({}, error="several Dask workers were lost while they ran it")
            if isinstance(answer, UserError):
                raise UserError(f"on the cluster: {answer}")
            yield busy.pop(future), answer
    except (OSError, CancelledError, ImportError, RuntimeError) as error:
        raise UserError(
            f"the cluster failed ({error!r}). Its workers need this version of surrogatelib. "
            "Finished runs are kept"
        ) from None
