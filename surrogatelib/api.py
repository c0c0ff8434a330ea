"""The three techniques as a user calls them: on a function, a spec, a table or a `Program`."""

import math
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from surrogatelib.core.boxes import Box, Columns
from surrogatelib.core.errors import Notice, UserError, suggest, warn
from surrogatelib.core.executor import available_cores
from surrogatelib.core.metrics import metric_named
from surrogatelib.core.program import Inputs
from surrogatelib.core.spaces import ParameterSpace
from surrogatelib.core.surrogate import Candidate, Surrogate
from surrogatelib.numeric import fitting, tasks
from surrogatelib.numeric.function import Function
from surrogatelib.numeric.measured import is_table
from surrogatelib.numeric.models.candidates import DEFAULTS, GaussianProcess, Mlp
from surrogatelib.numeric.own_defaults import spec_with_own_defaults, with_own_defaults
from surrogatelib.numeric.past_runs import PastRuns
from surrogatelib.numeric.program import NumericProgram
from surrogatelib.numeric.spec import Spec, read_spec
from surrogatelib.techniques import adaptation, compilation, extremes, optimization
from surrogatelib.techniques.adapted import Adaptation
from surrogatelib.techniques.compiled import Compilation
from surrogatelib.techniques.optimum import Optimum


def _spec(program: Any) -> Spec:
    if isinstance(program, str | os.PathLike):
        return spec_with_own_defaults(read_spec(program))
    if not (callable(program) or isinstance(program, PastRuns | Spec)):
        raise UserError(f"expected a function, a program or a spec file; got {program!r:.60}")
    return program if isinstance(program, Spec) else Spec(program, None, {})


def compile(
    program: Any,
    inputs: Inputs | Box | Mapping[str, Any] | None = None,
    candidates: Sequence[Candidate] | None = None,
    *,
    max_error: float,
    metric: str = "mape",
    max_runs: int = 10_000,
    max_seconds: float = math.inf,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
) -> Compilation:
    """Find the cheapest of the candidates that stays within `max_error` of the program.

    Given ranges, it samples them, and doubles the sample until the bound holds with confidence or
    the budget is spent. Given rows, it labels them and splits them 80/10/10. Past runs are
    cross-validated, with related rows in one fold. Inputs on which the program fails are left out
    and reported.

    Args:
        program: A function, a `Program`, the path of a spec file, or `numeric.PastRuns`.
        inputs: A `Box` or the dict of ranges for one; or inputs like those that the surrogate will
            meet. By default, the program's own ranges.
        candidates: The models to try. For numbers, the default is six of four kinds.
        max_error: The bound on each output's error: 0.03 is 3%.
        metric: `mape`; `rmse` or `mae`, in the output's units; or `nrmse`, which is RMSE over the
            output's standard deviation.
        max_runs: The most runs of the program when sampling, besides a few that check its cache.
        max_seconds: When sampling, no run begins after this time.
        seed: Fixes the sample, the training and the random numbers of a Python or C function.
        workers: How many runs go at once; by default, one for each core. With 0, a function runs in
            this process, where it can be debugged but has no timeout.
        scheduler: The address of a Dask scheduler, whose workers then do the runs.
        fresh: Whether to drop the program's cached runs first.
    """
    spec, metric = _spec(program), metric_named(metric).name
    program, given = tasks.with_inputs(spec.program, inputs), candidates is not None
    candidates = DEFAULTS if candidates is None else list(candidates)
    compilation.check_task(candidates, max_error, max_runs, max_seconds, seed)
    source: Any = Box(inputs) if isinstance(inputs, Mapping) else inputs
    bad_rows: list[str] = []
    warnings: Sequence[Notice] = ()
    box = constants = None
    with ExitStack() as stack:
        if isinstance(program, PastRuns):
            read = program.read()
            box = read.columns.inputs
            constants = read.constants
            warnings = read.warnings
            candidates = tasks.with_columns(candidates, read.columns, metric)
            program, source, bad_rows = None, read.examples, read.bad
        elif isinstance(program, NumericProgram):
            runs = stack.enter_context(tasks.running(program, workers, scheduler, fresh, seed))
            if source is None or isinstance(source, Box):
                source, first = (
                    program.space,
                    tasks.first_rows(program.space, seed)[: int(max_runs)],
                )
            else:
                source = first = program.space.rows(source)
                box = program.space
            deadline = time.monotonic() + max_seconds
            columns = tasks.find_columns(runs, program, first, deadline)
            max_seconds = max(deadline - time.monotonic(), 1e-9)
            candidates, program = tasks.with_columns(candidates, columns, metric), runs
        elif source is None or not (given or isinstance(source, Box | np.ndarray)):
            raise UserError("this program needs inputs, and candidates such as x86.Bag(16)")
        result = compilation.compile(
            program,
            source,
            candidates,
            max_error=max_error,
            metric=metric,
            max_runs=max_runs,
            max_seconds=max_seconds,
            seed=seed,
            workers=workers or available_cores(),
            box=box,
            constants=constants,
        )
    written = {"file": spec.written} if spec.written else {}
    surrogates = {
        n: replace(each, spec=each.spec | written) for n, each in result.surrogates.items()
    }
    warnings = [*warnings, *result.warnings]
    return replace(result, surrogates=surrogates, bad_rows=bad_rows, warnings=warnings)


def adapt(
    surrogate: Surrogate,
    measurements: Any,
    *,
    program: Any = None,
    test: Any = None,
    remember: Inputs | None = None,
    drift_penalty: float = 0.0,
    from_scratch: bool = True,
    seed: int = 0,
) -> Adaptation:
    """Bring a surrogate closer to measurements, and compare it with the alternatives.

    A network is trained further. A numeric surrogate of any kind can instead get a correction. The
    validation rows come out of the measurements, and unless they show that it helps, the surrogate
    is left as it was. The metric is the one that it was compiled for. For a numeric surrogate, a
    few wild measurements are left out and named.

    Args:
        surrogate: Where to start. It is not changed.
        measurements: At least 10 different inputs, with what was measured for each: `Examples` or,
            for a numeric surrogate, a CSV file, pandas table or dict with its columns.
        program: The program that the surrogate copies, to report beside it.
        test: Measurements of other inputs, to report on. By default a tenth are set aside; if
            those would be under 30, each row is predicted by a run that left it out.
        remember: Inputs, with no measurements, on which the original should not be forgotten.
            Drift is reported on a tenth of them; by default, on the test inputs.
        drift_penalty: The weight in the loss of the drift on the rest of `remember`, beside 1 for
            the error against the measurements.
        from_scratch: Whether the report has the same model fitted to the measurements alone.
        seed: Fixes the folds, the order of batches and any random weights.
    """
    if not isinstance(surrogate, Surrogate):
        raise UserError("expected a surrogate: a result's `.surrogate`, or one from `load`")
    run = partial(
        adaptation.adapt, drift_penalty=drift_penalty, from_scratch=from_scratch, seed=seed
    )
    if not (columns := surrogate.columns):
        return run(surrogate, measurements, program=program, test=test, remember=remember)
    if program is not None:
        program = _spec(program).program
        program = Function(program, columns.inputs) if tasks.is_plain(program) else program
    read = fitting.measured(measurements, columns)
    columns = replace(columns, units=read.columns.units)
    if columns.units:
        space = surrogate.input_space | {"units": dict(columns.units)}
        surrogate = replace(surrogate, input_space=space)
    result = run(
        surrogate,
        read.examples,
        program=program,
        test=test if test is None else fitting.measured(test, columns).examples,
        remember=remember if remember is None else columns.rows(remember),
    )
    uncovered = warn(fitting.uncovered(read) if result.improved else [])
    return replace(
        result,
        warnings=read.warnings + result.warnings + uncovered,
        bad_rows=fitting.bad_rows(read, result.failures),
    )


def optimize(
    program: Any,
    measurements: Any = None,
    space: ParameterSpace | Box | Mapping[str, Any] | None = None,
    model: Any = None,
    *,
    minimize: str | bool = False,
    maximize: str | bool = False,
    metric: str = "mape",
    budget: int | None = None,
    rounds: int | None = None,
    search: bool = True,
    test: Any = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
) -> Any:
    """Fit a program's parameters to measurements, or find where an output is least or greatest.

    Up to 30 parameters are fitted by a global search, which leaves out and names a few wild
    measurements. For more, each round samples parameters, trains a surrogate of the program on
    them, descends through it and rounds; a search finishes. Every result is judged by running the
    program. It returns an `Optimization`, whose `met` says whether the fit can be used; with
    `minimize` or `maximize`, an `Optimum`.

    Args:
        program: A function, a `Program` or the path of a spec file. A plain function's inputs
            are its other arguments that have a column, or no default. Its outputs' columns are
            named as the keys of its dict or, for one output, as the function.
        measurements: At least 10 different inputs, with what was measured for each, as for `adapt`.
            From about 300 up, a tenth are kept to choose among the results. With fewer, a quarter
            are, unless there are 5 or more for each parameter. The defaults stay unless the gain
            on those rows is more than twice its standard error or, with up to 30 parameters,
            halves the error.
        space: What may vary, as a dict of ranges: the parameters to fit or, for an extreme, the
            inputs. By default, those of the spec. A parameter with no `default` has the function's.
        model: The kind of surrogate. By default `numeric.Mlp()`, or for an extreme
            `numeric.GaussianProcess()`. Blocks need one such as `x86.Bounds(table)`.
        minimize: The name of an output to make least; or True, if there is only one.
        maximize: The same, to make it greatest.
        metric: `mape` or `nrmse`.
        budget: The most times to run the program on one input, for any purpose. A fit of up to 30
            parameters ends when it is exact, or restarts find nothing better; the default allows
            600 runs for each parameter and each of up to 60 measurements, or more for a large
            table. A fit of more parameters spends the whole budget, by default 50 runs for each
            measurement. Either default is at least 50,000. An extreme takes 60, and 20 for each
            input.
        rounds: How many surrogates to descend through; fewer, if the budget is small. The default
            is 0 for a search of up to 30 parameters, and otherwise 3.
        search: Whether to finish with the search.
        test: Measurements of other inputs, to report on. By default some are set aside by the
            same rule. If none are, the report is on the rows that were fitted, and says so.
        seed: Fixes the samples and the training.
        workers: As for `compile`, and so are `scheduler` and `fresh`.
    """
    spec, place = _spec(program), (workers, scheduler, fresh, seed)
    if isinstance(spec.program, PastRuns):
        raise UserError("optimize must run the program, so a table of past runs is not enough")
    if sum(map(bool, (measurements is not None, minimize, maximize))) != 1:
        raise UserError("give exactly one of: measurements, minimize and maximize")
    if minimize or maximize:
        program = tasks.with_inputs(spec.program, space)
        return _extreme(program, minimize or maximize, bool(maximize), model, budget, seed, place)
    space = ParameterSpace.of(space) if isinstance(space, Mapping) else space or spec.parameters
    if not isinstance(space, ParameterSpace):
        raise UserError("there are no parameters to fit; a spec lists them under [parameters]")
    if space is not spec.parameters:
        space = with_own_defaults(space, spec.program)
    fit = partial(
        optimization.optimize, metric=metric, budget=budget, rounds=rounds, search=search, seed=seed
    )
    program, kind = spec.program, Mlp() if model is None else model
    if not (isinstance(program, NumericProgram) or tasks.is_plain(program)):
        return fit(program, measurements, space, kind, test=test)
    program = fitting.to_fit(program, measurements, space)
    with tasks.running(program, *place) as runs:
        columns = Columns(program.space, tuple(program.outputs))
        if not columns.outputs and is_table(measurements):
            first = tasks.first_measured(measurements, program.space, seed)
            columns = tasks.find_columns(runs, program, first)
            if tasks.is_plain(spec.program):
                columns = fitting.as_in_table(columns, measurements)
        read = fitting.measured(measurements, columns)
        test = test if test is None else fitting.measured(test, read.columns).examples
        (kind,) = tasks.with_columns([kind], columns, metric)
        result = fit(runs, read.examples, space, kind, test=test)
    return replace(
        result,
        _columns=replace(columns, outputs=columns.outputs or runs.outputs),
        _run_seconds=float(np.nanmedian([answer.seconds for answer in runs.known.values()])),
        warnings=read.warnings + result.warnings,
        failed_runs=tasks.failed_runs(runs, program),
        bad_rows=fitting.bad_rows(read, result.failures),
    )


def _extreme(
    program: Any,
    goal: str | bool,
    greatest: bool,
    model: Any,
    budget: int | None,
    seed: int,
    place: tuple[int | None, str | None, bool, int],
) -> Optimum:
    if not isinstance(program, NumericProgram):
        raise UserError("only a numeric program can be minimised or maximised")
    extremes.check_search(budget, seed)
    with tasks.running(program, *place) as runs:
        names = tasks.find_columns(runs, program, tasks.first_rows(program.space, seed)).outputs
        name = names[0] if goal is True and len(names) == 1 else str(goal)
        if name not in names:
            raise UserError(f"there is no output {name!r}; {suggest(name, names)}")
        columns = Columns(program.space, (name,))
        return extremes.find_extreme(
            runs,
            program.space,
            tasks.with_columns([model or GaussianProcess()], columns, "rmse")[0],
            output=names.index(name),
            name=name,
            greatest=greatest,
            budget=budget,
            seed=seed,
        )
