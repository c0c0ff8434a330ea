"""Run a program row by row on workers, and keep each answer the moment that it comes."""

import json
import logging
import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import item_bytes
from surrogatelib.core.executor import available_cores
from surrogatelib.core.labelling import NOT_RUN, open_labels
from surrogatelib.core.program import Inputs, Outputs
from surrogatelib.core.rows import Answer, Job, RowProgram, attempt
from surrogatelib.core.workers import Worker, run_on

MOST_WORKERS = 256

_WORTH_A_SYNC = 0.1  # seconds of a run; quicker ones survive a kill, but maybe not a power cut


@dataclass
class Runs:
    """A `Program` that never does the same run twice.

    A failure is remembered only as long as this object, since its cause may pass.
    """

    program: RowProgram
    answer: Callable[[Iterator[tuple[int, Job]]], Iterator[tuple[int, Answer]]]
    database: sqlite3.Connection
    cached_under: str | None
    outputs: tuple[str, ...] = ()  # their names, once a run has succeeded
    known: dict[bytes, Answer] = field(default_factory=dict)
    failures: list[tuple[Job, str]] = field(default_factory=list)
    reused: int = 0
    on_failure: Callable[[], Any] = int

    identity = None  # it keeps its own cache

    def __call__(self, inputs: Inputs, parameters: Mapping[str, Any] | None = None) -> Outputs:
        """Run each row with the same parameters."""
        return self.each(inputs, [parameters or {}] * len(inputs))

    def each(
        self,
        inputs: Inputs,
        parameters: Sequence[Mapping[str, Any]],
        advance: Callable[[int], Any] = int,
        deadline: float = math.inf,
    ) -> Outputs:
        """Run each row with its own parameters. None is begun after the `deadline`."""
        rows = np.asarray(inputs, float).tolist()
        jobs = [
            (row, {**self.program.parameters, **given})
            for row, given in zip(rows, parameters, strict=True)
        ]
        keys = [item_bytes(row) + repr(sorted(given.items())).encode() for row, given in jobs]
        missing = [
            at for key, at in {key: at for at, key in enumerate(keys)}.items() if self._is_new(key)
        ]
        advance(len(keys) - len(missing))
        waiting = ((at, jobs[at]) for at in missing if time.monotonic() < deadline)
        for at, answer in self.answer(waiting):
            self._keep(keys[at], jobs[at], answer)
            advance(1)
        answers = [self.known.get(key, Answer({}, error=NOT_RUN)) for key in keys]
        names = self.outputs or ("",)
        values = np.array([[each.outputs.get(name, np.nan) for name in names] for each in answers])
        return Outputs(
            values.reshape(len(keys), *[len(names)] * (len(names) > 1)),
            {at: each.error for at, each in enumerate(answers) if each.error},
            seconds=np.array([each.seconds for each in answers]),
        )

    def _is_new(self, key: bytes) -> bool:
        if key not in self.known:
            hit = self.database.execute("SELECT answer FROM runs WHERE job = ?", (key,)).fetchone()
            if hit is None:
                return True
            self.known[key] = Answer(*json.loads(hit[0]))
            self.outputs = self.outputs or tuple(self.known[key].outputs)
            self.reused += 1
        return False

    def _keep(self, key: bytes, job: Job, answer: Answer) -> None:
        self.outputs = self.outputs or tuple(answer.outputs)
        if not answer.error and answer.outputs.keys() != set(self.outputs):
            cause = f"it gave {', '.join(answer.outputs)}, but other runs {', '.join(self.outputs)}"
            answer = Answer({}, error=cause)
        self.known[key] = answer
        if answer.error:
            self.failures.append((job, answer.error))
            self.on_failure()
            return
        self.database.execute(f"PRAGMA synchronous = {int(answer.seconds > _WORTH_A_SYNC)}")
        with self.database:
            text = json.dumps([answer.outputs, answer.seconds])
            self.database.execute("INSERT OR REPLACE INTO runs VALUES (?, ?)", (key, text))


@contextmanager
def open_runs(
    program: RowProgram, workers: int | None = None, scheduler: str | None = None
) -> Iterator[Runs]:
    """Runs on this many local processes (by default one a core), or on a Dask cluster.

    With 0 workers they are in this process, where nothing guards against a crash or a hang.
    """
    workers = available_cores() if workers is None else workers
    if not (isinstance(workers, int) and 0 <= workers <= MOST_WORKERS):
        raise UserError(f"the number of workers must be from 0 to {MOST_WORKERS}; got {workers}")
    payload = _packed(program, bool(scheduler)) if workers or scheduler else None
    with ExitStack() as stack:
        if scheduler and payload:
            from surrogatelib.core.cluster import open_cluster

            answer = stack.enter_context(open_cluster(scheduler, payload, program.timeout))
        elif payload:
            pool = [Worker(payload, program.timeout) for _ in range(workers)]
            for worker in pool:
                stack.callback(worker.close)
            answer = partial(run_on, pool)
        else:
            answer = partial(_run_here, program.prepare())
        database = stack.enter_context(open_labels(identity := program.identity))
        database.execute("PRAGMA journal_mode = TRUNCATE")
        database.execute("CREATE TABLE IF NOT EXISTS runs (job BLOB PRIMARY KEY, answer TEXT)")
        yield Runs(program, answer, database, identity)


def _run_here(run: Any, jobs: Iterator[tuple[int, Job]]) -> Iterator[tuple[int, Answer]]:
    return ((number, attempt(run, job)) for number, job in jobs)


def _packed(program: RowProgram, needed: bool) -> bytes | None:
    """The program as bytes for a worker. They pass down a pipe, and are never stored."""
    import cloudpickle

    try:
        return cloudpickle.dumps(program)
    except Exception as error:
        if needed:
            raise UserError(f"the program cannot be sent to a worker: {error}") from None
        logging.getLogger("surrogatelib").warning(
            "The program cannot be sent to a worker (%s), so it runs in this process.", error
        )
        return None
