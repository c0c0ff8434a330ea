"""Label inputs: run a `Program` on them, to get the outputs that a surrogate learns from.

All runs go through a `Runner`, which caches them, and `open_runner` builds the right one. A
`RowProgram` takes one input at a time, and runs in worker processes unless it is a function that
was passed from Python. Any other program takes whole batches, which run on threads.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice

import numpy as np

from surrogatelib.core.errors import Notice
from surrogatelib.core.examples import item_bytes
from surrogatelib.core.io.progress import progress
from surrogatelib.core.program import Inputs, Outputs, Program
from surrogatelib.core.running.caching.cache import drop_cache, open_cache
from surrogatelib.core.running.caching.keys import batch_key, parameters_key
from surrogatelib.core.running.jobs import Answer, Finished, FinishedStream, Job, Output
from surrogatelib.core.running.opening import open_runs
from surrogatelib.core.running.row_programs import RowProgram
from surrogatelib.core.running.runner import Advance, Runner, ignore_progress
from surrogatelib.core.running.threads import run_jobs
from surrogatelib.core.spaces.parameters import Setting
from surrogatelib.core.timing import NO_DEADLINE, Deadline

# The most inputs in one call of a batched program: for `label`, and for `run_settings`. A larger
# call has less overhead, but loses more work if it is interrupted.
_ROWS_PER_BATCH = 1000
_ROWS_PER_CACHE_ENTRY = 2000
# An `Answer` names its outputs, but a batched program returns one array with no name.
_UNNAMED = ""


def label(
    program: Program,
    inputs: Inputs,
    *,
    workers: int = 1,
    deadline: Deadline = NO_DEADLINE,
    seed: int = 0,
) -> Outputs:
    """Run a program on each input, to get the labels that a surrogate learns from.

    Answers go into the cache as they come, under the program's `identity`. So a second call costs
    nothing, and an interrupted call carries on where it stopped. Failures are not cached, since
    their cause may be temporary.

    Args:
        program: The program to run.
        inputs: A list or an array. Each input is bytes, text or a row of numbers.
        workers: How many batches go at once, for a program that takes batches.
        deadline: An input that was not begun by then fails, with the kind `not-run`.
        seed: Fixes the random numbers of a user's program. A `Runner` keeps its own seed.

    Returns:
        The labels as `values`, with NaN for each input that failed, and the causes as `errors`.

    Example:
        >>> class Length:
        ...     identity = "length, version 1"
        ...
        ...     def __call__(self, inputs, parameters=None):
        ...         print("running", inputs)
        ...         return Outputs(np.array([len(text) for text in inputs], float))
        >>> label(Length(), ["one", "three"]).values
        running ['one', 'three']
        array([3., 5.])
        >>> label(Length(), ["three", "eleven"]).values
        running ['eleven']
        array([5., 6.])
    """
    as_array = isinstance(inputs, np.ndarray)
    has_deadline = deadline != NO_DEADLINE
    with (
        open_runner(program, workers, as_array=as_array, seed=seed) as runner,
        progress("labelling", len(inputs), "inputs", may_end_early=has_deadline) as advance,
    ):
        return runner.run_sample(inputs, advance, deadline)


def label_again(
    program: Program,
    inputs: Inputs,
    number: int,
    workers: int = 1,
    deadline: Deadline = NO_DEADLINE,
) -> Outputs:
    """Run inputs that were labelled before, to see a random program's noise.

    Unlike `label`, this never takes the earlier answer. Replicates are numbered from 1, and each
    has a place of its own in the cache.
    """
    has_deadline = deadline != NO_DEADLINE
    with (
        open_runner(program, workers, as_array=isinstance(inputs, np.ndarray)) as runner,
        progress("repeating", len(inputs), "inputs", may_end_early=has_deadline) as advance,
    ):
        return runner.run_replicates(inputs, number, advance, deadline)


def remember_guarded_run(
    program: Program, row: Sequence[float], outputs: Mapping[str, float], seconds: float
) -> None:
    """Cache a run that a guard made itself, of a program with no parameters and no noise."""
    if identity := program.identity:
        with open_cache(identity) as cache:
            key = parameters_key({}) + item_bytes(row)
            cache.put({key: Answer.of(outputs, seconds)}, durable=False)
            cache.note_guarded([item_bytes(row)])


def forget_labels(program: Program) -> None:
    """Drop a program's cached labels, so that the next `label` runs it again."""
    if identity := program.identity:
        drop_cache(identity)


@contextmanager
def open_runner(
    program: Program, workers: int = 1, *, as_array: bool = False, seed: int = 0
) -> Iterator[Runner]:
    """Open a `Runner`, which runs this program and caches its outputs.

    Args:
        program: The program. If it is a `Runner` already, it is used as it is.
        workers: How many batches go at once, for a program that takes batches.
        as_array: Whether such a program gets each batch as an array, and not as a list.
        seed: Fixes the random numbers of a user's program.
    """
    if isinstance(program, Runner):
        yield program
    elif isinstance(program, RowProgram):
        # 0 means no worker processes, and None means one for each core.
        processes = 0 if program.can_run_in_process else None
        with open_runs(program, processes, seed=seed) as runner:
            yield runner
    else:
        identity = program.identity
        with ExitStack() as stack:
            cache = stack.enter_context(open_cache(identity)) if identity else None
            execute = partial(_run_in_batches, program, workers, as_array)
            runner = _BatchRunner(execute, cache, program=program)
            stack.callback(runner.flush)
            yield runner


@dataclass(kw_only=True)
class _BatchRunner(Runner):
    """The runner of a program that takes many inputs in one call, and any kind of input."""

    program: Program

    def job_inputs(self, inputs: Inputs) -> Inputs:
        """The inputs as they are, since they need not be numbers."""
        return inputs

    def run_settings(
        self, batches: Sequence[tuple[Inputs, Setting]], advance: Advance = ignore_progress
    ) -> list[np.ndarray]:
        """Run each batch of inputs with its own setting (a value for each parameter).

        An optimizer makes millions of quick evaluations. So this makes no job for each row: many
        rows together are one entry of the cache, whose answer is an array.
        """
        results = []
        for inputs, setting in batches:
            parts = []
            for start in range(0, len(inputs), _ROWS_PER_CACHE_ENTRY):
                values = self._run_as_one(inputs[start : start + _ROWS_PER_CACHE_ENTRY], setting)
                parts.append(values)
                advance(len(values))
            results.append(np.concatenate(parts))
        return results

    def _run_as_one(self, inputs: Inputs, setting: Setting) -> np.ndarray:
        """Run these inputs in one call, and cache all their outputs as one entry."""
        if not self.cache:
            return _values_or_nan(self.program(inputs, setting))
        key = batch_key(inputs, setting)
        if cached := self.cache.get([key]):
            return cached[key].outputs[_UNNAMED]
        outputs = self.program(inputs, setting)
        values = _values_or_nan(outputs)
        # If every row failed, the cause may be temporary, so nothing is cached.
        if len(outputs.errors) < len(inputs):
            self.save_later(key, Answer.of({_UNNAMED: values}))
        self.flush_if_due()
        return values


def _values_or_nan(outputs: Outputs) -> np.ndarray:
    """A program's values, with NaN in each row that failed."""
    values = np.array(outputs.values, "<f8")
    values[list(outputs.errors)] = np.nan
    return values


def _run_in_batches(
    program: Program, workers: int, as_array: bool, jobs: Iterator[Job]
) -> FinishedStream:
    """Do jobs in batches, on threads. This is the `Executor` of a program that takes batches."""

    def run(batch: list[Job]) -> Finished:
        items = [job.input for job in batch]
        inputs = np.array(items) if as_array else items
        parameters = batch[0].parameters
        outputs = program(inputs, parameters) if parameters else program(inputs)
        return list(zip(batch, _split_into_answers(outputs, len(batch)), strict=True))

    yield from run_jobs(run, _batches(jobs), workers)


def _batches(jobs: Iterator[Job]) -> Iterator[list[Job]]:
    """Group consecutive jobs into batches. The jobs of one batch share one dict of parameters."""
    for _, with_same_parameters in groupby(jobs, lambda job: id(job.parameters)):
        while batch := list(islice(with_same_parameters, _ROWS_PER_BATCH)):
            yield batch


def _split_into_answers(outputs: Outputs, count: int) -> list[Answer]:
    """Split a batch's outputs into an answer for each of its `count` rows."""
    values = np.asarray(outputs.values, "<f8")
    layout = (Output(_UNNAMED, values.shape[1:]),)
    rows = np.ascontiguousarray(values).reshape(count, -1)
    times = [math.nan] * count if outputs.seconds is None else outputs.seconds
    answers = [
        Answer(layout, row.tobytes(), float(seconds))
        for row, seconds in zip(rows, times, strict=True)
    ]
    is_finite = np.isfinite(rows).all(axis=1)
    for index in np.flatnonzero(~is_finite).tolist():
        answers[index] = Answer(error=Notice("not-finite", "the output is not finite"))
    for index, cause in outputs.errors.items():
        notice = cause if isinstance(cause, Notice) else Notice("failed", cause)
        answers[index] = Answer(error=notice)
    return answers
