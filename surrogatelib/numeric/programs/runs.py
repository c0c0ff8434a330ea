"""Set up the runs of a numeric program for `compile`, `optimize` and the search for an extreme.

`running` opens a `Runner`, the object that sends rows of inputs to worker processes and caches the
results, and makes it report failed runs. `discover_columns` then does the first few runs, to learn
the names of the outputs and to stop early if the program is broken.
"""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from surrogatelib.core.errors import Notice, UserError
from surrogatelib.core.io.store import atomic_file
from surrogatelib.core.running.jobs import Answer
from surrogatelib.core.running.labelling import forget_labels
from surrogatelib.core.running.opening import open_runs
from surrogatelib.core.running.runner import Runner
from surrogatelib.core.spaces.arrays import ArrayLayout
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.core.spaces.ranges import is_number
from surrogatelib.core.timing import NO_DEADLINE, Deadline
from surrogatelib.numeric.programs.base import NumericProgram
from surrogatelib.numeric.tables.array_tables import without_arrays
from surrogatelib.numeric.tables.reading import read_examples
from surrogatelib.techniques.measurements import check_seed
from surrogatelib.techniques.reporting.wording import assignments

# If this many first runs all fail, the program is taken to be broken.
_MOST_FIRST_RUNS = 32
# One success is enough, so the first runs go in batches that start small and grow.
_FIRST_BATCHES = (slice(0, 1), slice(1, 8), slice(8, _MOST_FIRST_RUNS))
_RUNS_TO_SHOW_SHAPES = 4
# Only this many failures are logged as they happen. The rest are counted at the end.
_MOST_REPORTED = 5

_log = logging.getLogger("surrogatelib")


@contextmanager
def running(
    program: NumericProgram, workers: int | None, scheduler: str | None, fresh: bool, seed: int
) -> Iterator[Runner]:
    """Open a runner for the program, which reports the first few failures as they happen.

    Args:
        program: What to run.
        workers: The number of worker processes. None means one for each core, and 0 means that
            the runs are done in this process.
        scheduler: The address of a Dask scheduler, whose workers then do the runs.
        fresh: Whether to drop the program's cached runs first.
        seed: Fixes the program's random numbers.
    """
    check_seed(seed)
    if workers == 0 and not program.can_run_in_process:
        raise UserError("only a function given from Python can run with 0 workers")
    if fresh:
        forget_labels(program)
    with open_runs(program, workers, scheduler, seed) as runner:

        def report_failure() -> None:
            if len(runner.failures) <= _MOST_REPORTED:
                inputs, cause = failed_runs(runner, program)[-1]
                _log.warning("A run failed at %s: %s", assignments(inputs), cause)

        runner.on_failure = report_failure
        try:
            yield runner
        finally:
            log_file = _write_failure_log(runner, program)
    _report_totals(runner, log_file)


def _write_failure_log(runner: Runner, program: NumericProgram) -> Path | None:
    """Write each failure's whole cause into the cache, where only this user can read it."""
    if not (runner.failures and runner.cache):
        return None
    path = runner.cache.path.with_suffix(".log")
    lines = [f"{assignments(inputs)}: {cause}\n" for inputs, cause in failed_runs(runner, program)]
    with atomic_file(path) as temporary:
        temporary.touch(mode=0o600)
        temporary.write_text("".join(lines), "utf-8", "backslashreplace")
    return path


def _report_totals(runner: Runner, log_file: Path | None) -> None:
    if len(runner.failures) > _MOST_REPORTED:
        where = f", and {log_file} has what they printed" if log_file else ""
        _log.warning("%s runs failed in all; the report lists them%s.", len(runner.failures), where)
    if runner.reused:
        _log.info("%s runs came from the cache.", f"{runner.reused:,}")


def failed_runs(runner: Runner, program: NumericProgram) -> list[tuple[dict[str, Any], str]]:
    """List the inputs and parameters of each failed run, with its cause, which is a `Notice`.

    These go into reports, so a parameter that is not a number is left out: it may be a password.
    """
    failures: list[tuple[dict[str, Any], str]] = []
    for job, cause in runner.failures:
        numbers = {name: value for name, value in job.parameters.items() if is_number(value)}
        failures.append((program.space.arguments(job.input) | numbers, cause))
    return failures


def discover_columns(
    runner: Runner,
    program: NumericProgram,
    rows: np.ndarray,
    deadline: Deadline = NO_DEADLINE,
    settings: Sequence[Mapping[str, Any]] = (),
) -> Columns:
    """Find the program's inputs and outputs. Only a successful run shows the outputs' names.

    Args:
        runner: The program's runner, which keeps these runs so that the caller can reuse them.
        program: The program.
        rows: The inputs to try, in order. See `first_rows` and `first_measured_rows`.
        deadline: No run begins after this.
        settings: For each row, parameters to use in place of the defaults.
    """
    if not (len(program.space) or len(rows)):
        raise UserError("this needs a range for each input; a spec lists them under [inputs]")
    good: list[Answer] = []
    for batch in _FIRST_BATCHES:
        # One run of arrays may be the odd one out, so their shapes are taken from several.
        has_arrays = any(output.shape for output in runner.layout)
        wants_more = has_arrays and not settings and len(good) < _RUNS_TO_SHOW_SHAPES
        if not runner.outputs or wants_more:
            jobs = runner.jobs(rows[batch], settings[batch] or [{}] * len(rows[batch]))
            good += [each for each in runner.answers(jobs, deadline=deadline) if not each.error]
    if any(output.shape for output in runner.layout):
        layout = ArrayLayout.of_runs([answer.outputs for answer in good], program.along)
        runner.reshape = partial(_as_one_row, layout, set())
        return Columns(program.space, layout.outputs, layout=layout)
    if runner.outputs:
        return Columns(program.space, runner.outputs)
    if not runner.failures:
        raise UserError("there are no inputs, or no time to run one")
    inputs, cause = failed_runs(runner, program)[0]
    raise UserError(
        f"all of the first {len(runner.failures)} runs failed; the first: {cause} "
        f"(at {assignments(inputs)})"
    )


def _as_one_row(layout: ArrayLayout, reported: set[str], answer: Answer) -> Answer:
    """An answer with the layout's row as its only output, or a failure if it has other shapes."""
    arrays = answer.outputs
    for name, usual in zip(layout.outputs, layout.shapes, strict=True):
        shape = arrays[name].shape
        if len(shape) != len(usual) or (shape != usual and not layout.axes):
            text = f"{name} has the shape {shape}, but {usual} in other runs"
            if not reported:
                _log.warning("A run failed: %s. If runs differ in length, set `along`.", text)
            reported.add(name)
            return Answer(error=Notice("other-outputs", text))
    if layout.axes:
        return Answer.of({"row": layout.row_of(arrays)}, answer.seconds)
    return Answer.of(
        {"row": np.concatenate([arrays[n].ravel() for n in layout.outputs])}, answer.seconds
    )


def first_rows(box: Box, seed: int) -> np.ndarray:
    """Choose rows for `discover_columns` from the input ranges in `box`.

    Any larger sample with this seed begins with the same rows, so these runs are not wasted.
    """
    return box.sample(_MOST_FIRST_RUNS, seed) if len(box) else np.empty((0, 0))


def first_measured_rows(table: Any, box: Box, seed: int) -> np.ndarray:
    """Choose rows for `discover_columns` from a table of measurements.

    A fit to the table must run these rows anyway, so these runs are not wasted.
    """
    if isinstance(table, str | os.PathLike) and not Path(table).is_file():
        # The path may be a pipe, which can be read only once, so leave it for the fit to read.
        return first_rows(box, seed)
    rows = np.asarray(read_examples(without_arrays(table), box, (), quiet=True).examples.inputs)
    # A table is often sorted, and the program may fail at one end.
    return np.random.default_rng(seed).permutation(rows)[:_MOST_FIRST_RUNS]
