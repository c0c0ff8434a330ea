"""Run a program over many inputs: in batches, and never twice on the same one."""

import math
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import item_bytes, take
from surrogatelib.core.executor import run_jobs
from surrogatelib.core.program import Inputs, Outputs, Program
from surrogatelib.core.progress import progress
from surrogatelib.core.rows import RowProgram
from surrogatelib.core.store import cache_folder, cache_key

NOT_RUN = "the time was up"

_STEP_VERSION = 1
_BATCH_SIZE = 1000


def _path(identity: str) -> Path:
    return cache_folder("labels") / f"{cache_key(identity, _STEP_VERSION)}.sqlite"


def forget_labels(program: Program | RowProgram) -> None:
    """Drop a program's cached labels, so that the next `label` runs it again."""
    if program.identity:
        _path(program.identity).unlink(missing_ok=True)


@contextmanager
def open_labels(identity: str | None) -> Iterator[sqlite3.Connection]:
    """The cache of one program's outputs, with the table `labels`. None gives one in memory."""
    path = _path(identity) if identity else ":memory:"
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS labels (input BLOB PRIMARY KEY, output BLOB)"
            )
            yield database
    except sqlite3.Error as error:
        raise UserError(f"{path}: {error}; this is a cache, so you may delete it") from error


def stored_label(database: sqlite3.Connection, key: bytes) -> np.ndarray | None:
    """The outputs that are cached under this key, if any are."""
    hit = database.execute("SELECT output FROM labels WHERE input = ?", (key,)).fetchone()
    return np.frombuffer(hit[0], "<f8") if hit else None


def store_labels(database: sqlite3.Connection, labels: Mapping[bytes, np.ndarray]) -> None:
    """Cache these outputs, all or none."""
    rows = [(key, np.asarray(value, "<f8").tobytes()) for key, value in labels.items()]
    with database:
        database.executemany("INSERT OR REPLACE INTO labels VALUES (?, ?)", rows)


def label(
    program: Program, inputs: Inputs, *, workers: int = 1, deadline: float = math.inf
) -> Outputs:
    """The program's output for each input.

    Each batch goes into the cache as it ends, so an interrupted run carries on where it stopped.
    Failures are not cached: their cause may have passed.

    A program that keeps its own cache and workers, as `Runs` does, is left to it. Only such a one
    heeds the `deadline`, a time of the monotonic clock: later rows fail with `NOT_RUN`.
    """
    if each := getattr(program, "each", None):
        with progress("labelling", len(inputs), "runs") as advance:
            return each(inputs, [{}] * len(inputs), advance, deadline)
    keys = [item_bytes(item) for item in inputs]
    found: dict[bytes, np.ndarray] = {}
    failed: dict[bytes, str] = {}
    with open_labels(program.identity) as database:
        missing = []
        for key, row in {key: row for row, key in enumerate(keys)}.items():
            if (hit := stored_label(database, key)) is not None:
                found[key] = hit
            else:
                missing.append(row)
        batches = [
            np.array(missing[at : at + _BATCH_SIZE]) for at in range(0, len(missing), _BATCH_SIZE)
        ]
        answers = run_jobs(lambda rows: program(take(inputs, rows)), batches, workers)
        with progress("labelling", len(found) + len(missing), "inputs", len(found)) as advance:
            for rows, outputs in zip(batches, answers, strict=True):
                values = np.asarray(outputs.values, "<f8").reshape(len(rows), -1)
                fresh = {}
                for at, row in enumerate(rows):
                    if at not in outputs.errors and np.isfinite(values[at]).all():
                        fresh[keys[row]] = values[at]
                    else:
                        failed[keys[row]] = outputs.errors.get(at, "the output is not finite")
                store_labels(database, fresh)
                found |= fresh
                advance(len(rows))
    blank = np.full_like(next(iter(found.values()), np.zeros(1)), np.nan)
    table = np.array([found.get(key, blank) for key in keys]).reshape(len(keys), len(blank))
    errors = {row: failed[key] for row, key in enumerate(keys) if key in failed}
    return Outputs(table[:, 0] if len(blank) == 1 else table, errors)
