"""`surrogatelib.compile`, on a function, a spec, a table or a `Program`.

This file only turns what a user gives into what the technique takes. The method itself is in
`techniques/compilation/compile.py`.
"""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from surrogatelib.api.programs import as_spec
from surrogatelib.api.subjects import subject_of, without_folders
from surrogatelib.core.array_metrics import metric_for
from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.machine import available_cores
from surrogatelib.core.metrics import metric_named
from surrogatelib.core.program import Inputs
from surrogatelib.core.running.runner import Runner
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.core.surrogate import Candidate, Surrogate
from surrogatelib.core.timing import Deadline
from surrogatelib.numeric.arrays.array_surrogate import ArraySurrogate, OnComponents
from surrogatelib.numeric.arrays.curve_surrogate import CurveSurrogate
from surrogatelib.numeric.models.candidates import (
    DEFAULTS,
    Estimator,
    check_storage,
    with_columns,
    wrap_regressors,
)
from surrogatelib.numeric.models.model import NumericModel
from surrogatelib.numeric.programs.base import NumericProgram
from surrogatelib.numeric.programs.past_runs import PastRuns
from surrogatelib.numeric.programs.runs import discover_columns, first_rows, running
from surrogatelib.numeric.programs.wrapping import with_axes, with_inputs
from surrogatelib.numeric.spec import Spec
from surrogatelib.techniques.compilation import compile as compilation
from surrogatelib.techniques.compilation.result import Compilation
from surrogatelib.techniques.compilation.task import check_task

_LEAST_SECONDS = 1e-9  # stands for no time at all, since the technique refuses a limit of 0
_MOST_NUMBERS_HELD = 64_000_000  # in all the runs of a sample of arrays

_log = logging.getLogger("surrogatelib")

# The technique, with the options that are the same for every kind of program already given.
Technique = Callable[..., Compilation]


def compile(
    program: Any,
    inputs: Inputs | Box | Mapping[str, Any] | None = None,
    candidates: Sequence[Candidate | Any] | None = None,
    *,
    max_error: float,
    metric: str = "mape",
    along: str | Sequence[str] | None = None,
    max_runs: int = 10_000,
    max_seconds: float = math.inf,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
) -> Compilation:
    """Surrogate compilation: find the cheapest candidate that is within `max_error` of a program.

    It trains every candidate on runs of the program, chooses among them on validation inputs, and
    tests that choice on other inputs. Where the runs come from depends on what you give:

    - Given ranges, it samples them. It doubles the sample until the bound holds with confidence,
      or the budget is spent.
    - Given inputs, it runs the program on them, and splits the runs 80/10/10.
    - Given past runs, it cross-validates them, with related rows in one fold.

    Inputs on which the program fails are left out and reported. An output may be an array: each
    candidate then learns its principal components, and all are cross-validated.

    Args:
        program: A function, a `Program`, the path of a spec file, or `numeric.PastRuns`.
        inputs: A `Box`, or the dict of ranges for a `Box`; or inputs like those that the surrogate
            will meet. By default, the program's own ranges.
        candidates: The models to try. For numbers, the default is six models of four kinds.
            Any scikit-learn regressor may be listed too.
        max_error: The bound on each output's error: 0.03 is 3%.
        metric: `mape`; `rmse` or `mae`, in the output's units; or `nrmse`, which is RMSE over the
            output's standard deviation.
        along: The axis that a function returns beside its curves, such as `t`; or a list of axes.
            To the surrogate, an axis is one more input.
        max_runs: The most runs of the program when sampling, besides a few that check its cache.
        max_seconds: When sampling, no run begins after this time.
        seed: Fixes the sample, the training and the random numbers of a Python or C function.
        workers: How many runs go at once; by default, one for each core. With 0, a function runs in
            this process, where it can be debugged but has no timeout.
        scheduler: The address of a Dask scheduler, whose workers then do the runs.
        fresh: Whether to drop the program's cached runs first.

    Returns:
        A `Compilation`. Check its `met` before you use its `surrogate`.

    Example:
        >>> import surrogatelib
        >>> from surrogatelib.numeric import Polynomial
        >>> def area(width, height):
        ...     return width * height
        >>> ranges = {"width": (1, 4), "height": (1, 5)}
        >>> result = surrogatelib.compile(area, ranges, [Polynomial(2)], max_error=0.01, workers=0)
        >>> result.met
        True
        >>> result.surrogate.predict({"width": 2, "height": 3}).round(3)
        array([6.])
    """
    spec = as_spec(program)
    metric = metric_named(metric).name
    program = with_axes(with_inputs(spec.program, inputs), along)
    has_own_candidates = candidates is not None
    if isinstance(candidates, Candidate | Estimator):
        raise UserError(
            f"`candidates` is a list of models; write [{type(candidates).__name__}(...)]"
        )
    candidates = DEFAULTS if candidates is None else wrap_regressors(candidates)
    check_task(candidates, max_error, max_runs, max_seconds, seed)
    source = Box(inputs) if isinstance(inputs, Mapping) else inputs
    technique = partial(
        compilation.compile,
        max_error=max_error,
        metric=metric,
        max_runs=max_runs,
        seed=seed,
        workers=workers or available_cores(),
    )

    identity = None
    if isinstance(program, PastRuns):
        result = _compile_past_runs(technique, program, candidates, metric, max_error)
    elif isinstance(program, NumericProgram):
        candidates, storage_warnings = check_storage(candidates, program.space)
        identity = program.identity  # first, since runs may change a function's own state
        with running(program, workers, scheduler, fresh, seed) as runner:
            result = _compile_numeric_program(
                technique,
                program,
                runner,
                source,
                candidates,
                metric=metric,
                max_error=max_error,
                max_runs=max_runs,
                max_seconds=max_seconds,
                seed=seed,
            )
        result = replace(result, warnings=[*storage_warnings, *result.warnings])
    else:
        # The default candidates can read only rows of numbers.
        has_candidates = has_own_candidates or isinstance(source, Box | np.ndarray)
        if source is None or not has_candidates:
            raise UserError("this program needs inputs, and candidates such as x86.Bag(16)")
        result = technique(program, source, candidates, max_seconds=max_seconds)
    return _with_source(result, spec, identity)


def _compile_past_runs(
    technique: Technique,
    past_runs: PastRuns,
    candidates: Sequence[Candidate],
    metric: str,
    max_error: float,
) -> Compilation:
    """Compile from a table, and add to the result what reading the table brought up."""
    table = past_runs.read()
    candidates, storage_warnings = check_storage(candidates, table.columns.inputs)
    result = technique(
        None,
        table.examples,
        _knowing_columns(candidates, table.columns, metric, max_error),
        metric=metric_for(metric, table.columns),
        box=table.columns.inputs,
        constants=table.constants,
    )
    warnings = [*table.warnings, *storage_warnings, *result.warnings]
    return replace(result, bad_rows=without_folders(table.bad, past_runs.table), warnings=warnings)


def _compile_numeric_program(
    technique: Technique,
    program: NumericProgram,
    runner: Runner,
    source: Inputs | Box | None,
    candidates: Sequence[Candidate],
    *,
    metric: str,
    max_error: float,
    max_runs: int,
    max_seconds: float,
    seed: int,
) -> Compilation:
    """Compile a function, a command or a C function, which `runner` runs.

    The candidates must know the program's outputs, and only a run can show those. So the program is
    first run on the rows with which the compilation will begin anyway.
    """
    inputs: Box | np.ndarray
    if source is None or isinstance(source, Box):
        inputs = program.space
        trial_rows = first_rows(program.space, seed)[: int(max_runs)]
    else:
        inputs = program.space.rows(source)
        trial_rows = inputs
    deadline = Deadline.after(max_seconds)
    columns = discover_columns(runner, program, trial_rows, deadline)
    affordable_runs = _MOST_NUMBERS_HELD // columns.width
    if columns.layout and isinstance(inputs, np.ndarray) and len(inputs) > affordable_runs:
        raise UserError(
            f"with {columns.width:,} numbers a run, the limit is {affordable_runs:,} runs"
        )
    if columns.layout and max_runs > affordable_runs:
        _log.info("A run has %s numbers, so it stops at %s runs.", columns.width, affordable_runs)
    return technique(
        runner,
        inputs,
        _knowing_columns(candidates, columns, metric, max_error),
        metric=metric_for(metric, columns),
        max_runs=min(max_runs, affordable_runs) if columns.layout else max_runs,
        box=program.space,
        max_seconds=max(deadline.seconds_left, _LEAST_SECONDS),
    )


def _knowing_columns(
    candidates: Sequence[Candidate], columns: Columns, metric: str, max_error: float
) -> list[Candidate]:
    """The candidates, set up so that each one's surrogate knows the program's columns."""
    if columns.layout:
        models = [model for model in candidates if isinstance(model, NumericModel)]
        if len(models) < len(candidates):
            raise UserError("for arrays, each candidate must be a numeric model or a regressor")
        return [OnComponents(model, columns, metric, max_error) for model in models]
    return [
        candidate if isinstance(candidate, NumericModel) else _ColumnsAdded(candidate, columns)
        for candidate in with_columns(candidates, columns, metric)
    ]


@dataclass(frozen=True)
class _ColumnsAdded:
    """A user's own candidate, whose surrogate is given the program's columns if it has none.

    With columns, a surrogate can be adapted to a table, and used on the command line.
    """

    candidate: Candidate
    columns: Columns

    @property
    def name(self) -> str:
        return self.candidate.name

    def fit(self, training: Examples, validation: Examples | None, seed: int) -> Surrogate:
        surrogate = self.candidate.fit(training, validation, seed)
        if isinstance(surrogate, Surrogate) and surrogate.columns is None:
            return replace(surrogate, columns=self.columns)
        return surrogate


def _with_source(result: Compilation, spec: Spec, identity: str | None) -> Compilation:
    """The result, with each surrogate recording its spec file and a numeric program's identity.

    A surrogate of curves was judged on whole runs. Here it gets its axes as inputs.
    """
    subject = subject_of(spec)
    surrogates = {}
    for name, surrogate in result.surrogates.items():
        if isinstance(surrogate, ArraySurrogate) and surrogate.layout.axes:
            surrogate = CurveSurrogate.of(surrogate, result.test.labels)
        made_by = replace(
            surrogate.provenance,
            program=identity or surrogate.provenance.program,
            program_name=subject.program,
            spec_name=spec.name or None,
        )
        goal = replace(surrogate.goal, file=spec.written or None)
        surrogates[name] = replace(surrogate, goal=goal, provenance=made_by)
    chosen = surrogates[result.chosen]
    subject = subject.with_inputs_of(chosen)
    return replace(result, subject=subject, surrogate=chosen, surrogates=surrogates)
