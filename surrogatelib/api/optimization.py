"""`surrogatelib.optimize`, on a function, a spec, a table or a `Program`.

This module checks the arguments, and turns them into a `Program` and `Examples`. The algorithm is
in `surrogatelib.techniques.optimization.fit`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, overload

import numpy as np

from surrogatelib.api.calibration import add_posterior, fit_curves, match, reserve_for_posterior
from surrogatelib.api.extremes import find_extreme
from surrogatelib.api.programs import as_spec
from surrogatelib.api.subjects import subject_of, with_tables, without_folders
from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.nn.binding import ParameterModel
from surrogatelib.core.program import Program
from surrogatelib.core.running.labelling import forget_labels
from surrogatelib.core.running.runner import Runner
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.core.spaces.parameters import ParameterSpace, Setting
from surrogatelib.core.surrogate import Candidate, Surrogate
from surrogatelib.numeric.models.candidates import Mlp, with_columns
from surrogatelib.numeric.models.model import NumericModel
from surrogatelib.numeric.parameter_defaults import with_own_defaults
from surrogatelib.numeric.programs.base import NumericProgram
from surrogatelib.numeric.programs.of_surrogate import as_function
from surrogatelib.numeric.programs.past_runs import PastRuns
from surrogatelib.numeric.programs.runs import (
    discover_columns,
    failed_runs,
    first_measured_rows,
    running,
)
from surrogatelib.numeric.programs.wrapping import (
    is_plain_function,
    name_output_from_table,
    with_parameters,
)
from surrogatelib.numeric.spec import Spec
from surrogatelib.numeric.tables.array_tables import find_layout
from surrogatelib.numeric.tables.measurements import read_measurements, report_bad_rows
from surrogatelib.numeric.tables.reading import is_table
from surrogatelib.techniques.optimization import fit
from surrogatelib.techniques.optimization.budget import ProblemSize
from surrogatelib.techniques.optimization.extremes.result import Optimum
from surrogatelib.techniques.optimization.plan import FitOptions, plan_fit
from surrogatelib.techniques.optimization.result import Optimization
from surrogatelib.techniques.optimization.stage import Stage, check_model
from surrogatelib.techniques.optimization.stages.surrogate_descent import (
    DEFAULT_ROUNDS,
    SurrogateDescent,
)

_OTHER_SETTINGS_TRIED = 7


@overload
def optimize(
    program: Any,
    measurements: Any,
    space: ParameterSpace | Mapping[str, Any] | None = None,
    model: ParameterModel | None = None,
    *,
    metric: str | None = None,
    budget: int | None = None,
    rounds: int | None = None,
    search: bool | None = None,
    stages: Sequence[Stage] | None = None,
    test: Any = None,
    along: str | Sequence[str] | None = None,
    samples: int = 0,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
) -> Optimization: ...


@overload
def optimize(
    program: Any,
    *,
    space: Box | Mapping[str, Any] | None = None,
    model: Candidate | None = None,
    minimize: str | Literal[True],
    subject_to: str | Sequence[str] = (),
    budget: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
) -> Optimum: ...


@overload
def optimize(
    program: Any,
    *,
    space: Box | Mapping[str, Any] | None = None,
    model: Candidate | None = None,
    maximize: str | Literal[True],
    subject_to: str | Sequence[str] = (),
    budget: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
) -> Optimum: ...


def optimize(
    program: Any,
    measurements: Any = None,
    space: Any = None,
    model: Any = None,
    *,
    minimize: str | bool = False,
    maximize: str | bool = False,
    subject_to: str | Sequence[str] = (),
    metric: str | None = None,
    budget: int | None = None,
    rounds: int | None = None,
    search: bool | None = None,
    stages: Sequence[Stage] | None = None,
    test: Any = None,
    along: str | Sequence[str] | None = None,
    samples: int = 0,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
) -> Optimization | Optimum:
    """Fit a program's parameters to measurements, or find where an output is least or greatest.

    A fit splits the measurements, runs its stages in turn, chooses the result that validates best,
    and tests it. Every result is judged by running the real program. With up to 30 parameters, the
    default stage is `MultiStart()`, a global search that also finds outliers and leaves them
    out. With more, the stages are `SurrogateDescent(rounds=3)` and `CoordinateDescent()`.

    A program that gives arrays, or that has no inputs, is calibrated by least squares, with all its
    points. The budget then counts runs that each give a whole curve, and is by default 100 for each
    parameter and curve. `model`, `rounds`, `search`, `stages` and `test` do not apply.

    With `minimize` or `maximize`, it calls `find_extreme`. An argument that does not apply to the
    call is a `UserError`.

    Args:
        program: A function, a `Program` or the path of a spec file. A plain function's inputs
            are its other arguments that have a column, or no default. Its outputs' columns are
            named as the keys of its dict or, for one output, as the function. It may also be a
            numeric surrogate, some of whose inputs are then the parameters.
        measurements: At least 10 different inputs, with what was measured for each, as for `adapt`.
            From about 300 rows up, a tenth are validation rows, which choose among the results.
            With fewer, a quarter are, unless there are 5 or more rows for each parameter. The
            defaults stay unless the gain on the validation rows is more than twice its standard
            error or, with up to 30 parameters, halves the error.
        space: What may vary, as a dict of ranges: the parameters to fit or, for an extreme, the
            inputs. By default, those of the spec. A parameter with no `default` has the function's.
        model: The kind of surrogate. By default `numeric.Mlp()`, or for an extreme
            `numeric.GaussianProcess()`. Blocks need a model such as `x86.Bounds(table)`, even with
            `rounds=0`: it tells the search which blocks each parameter can affect.
        minimize: The name of an output to make least; or True, if there is only one output.
        maximize: The same, to make it greatest.
        subject_to: As for `find_extreme`.
        metric: `mape` or `nrmse`. The default is `nrmse` for a calibration, and otherwise `mape`.
        budget: The most times to run the program on one input, for any purpose. With up to 30
            parameters, the default is 600 runs for each parameter and each of up to 60
            measurements, or more for a large table, and the search ends early if it can. With more
            parameters, the default is 50 runs for each measurement, and the search spends them all.
            Either default is at least 50,000. An extreme takes 60 runs, and 20 for each input.
        rounds: How many surrogates to descend through before the search. The default is 3. With up
            to 30 parameters it is 0, unless you give a `model` or `search=False`; and a small
            budget then gets fewer rounds.
        search: Whether to finish with the search. By default, it does.
        stages: Each `Stage` to run, in order, in place of `model`, `rounds` and `search`. The last
            stage may spend all of the budget that is left, and any other a third of what is left.
        test: Measurements of other inputs, to report on. By default some rows are set aside, by the
            same rule as for validation. If none are, the report is on the rows that were fitted,
            and says so.
        along: As for `compile`: the name of an axis that the program returns with its curves.
        samples: How many samples of the parameters' posterior to draw, for `result.posterior`. That
            takes further runs: by default, up to 500 for each curve or row, with a calibration's.
        seed: Fixes the samples and the training.
        workers: As for `compile`. Only a function, a spec or a numeric program can run in workers.
        scheduler: As for `compile`, with the same limit.
        fresh: Whether to drop the program's cached runs first.

    Returns:
        An `Optimization`, whose `met` says whether the fit can be used. With `minimize` or
        `maximize`, an `Optimum`.

    Example:
        >>> def fare(km, rate=1.0, flag_fall=1.0):
        ...     return flag_fall + rate * km
        >>> table = {"km": range(1, 13), "fare": [4 + 2.5 * km for km in range(1, 13)]}
        >>> result = optimize(fare, table, {"rate": (1, 5), "flag_fall": (0, 9)}, workers=0)
        >>> {name: round(value, 3) for name, value in result.parameters.items()}
        {'rate': 2.5, 'flag_fall': 4.0}
    """
    if [measurements is not None, bool(minimize), bool(maximize)].count(True) != 1:
        raise UserError("give exactly one of: measurements, minimize and maximize")
    if measurements is None:
        _refuse(
            "applies only to a fit to measurements, not to `minimize` or `maximize`",
            metric=metric,
            rounds=rounds,
            search=search,
            stages=stages,
            test=test,
            along=along,
            samples=samples or None,
        )
        return find_extreme(
            program,
            space,
            model,
            minimize=minimize,
            maximize=maximize,
            subject_to=subject_to,
            budget=budget,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            fresh=fresh,
        )

    _refuse("applies only with `minimize` or `maximize`", subject_to=subject_to or None)
    if isinstance(program, Surrogate):
        space = _parameter_space(as_spec(program), space)
        program = as_function(program, parameters=space.names)
        if scheduler is None:
            workers = workers or 0  # a surrogate is too quick to gain from other processes
    spec = as_spec(program)
    if isinstance(spec.program, PastRuns):
        raise UserError("optimize must run the program, so a table of past runs is not enough")
    space = _parameter_space(spec, space)
    options = _fit_options(model, rounds, search, stages, budget)
    fit_by = partial(_fit, space=space, metric=metric or "mape", seed=seed)

    if not (isinstance(spec.program, NumericProgram) or is_plain_function(spec.program)):
        _refuse("applies only to a numeric program", along=along, samples=samples or None)
        _prepare_batch_program(spec.program, workers, scheduler, fresh)
        fitted = fit_by(spec.program, measurements, test, columns=None, options=options)
        return with_tables(fitted, measurements, test)

    numeric_program = with_parameters(spec.program, measurements, space, along)
    result: Optimization
    with running(numeric_program, workers, scheduler, fresh, seed) as runs:
        columns = _find_columns(spec, numeric_program, runs, measurements, space, seed)
        if numeric_program.along or columns.layout or not len(columns.inputs):
            _refuse(
                "does not apply to a program that gives arrays, or that has no inputs",
                model=model,
                rounds=rounds,
                search=search,
                stages=stages,
                test=test,
            )
            matched = match(runs, numeric_program, columns, measurements)
            table = matched.table
            result = fit_curves(
                matched,
                numeric_program,
                space,
                metric=metric or "nrmse",
                budget=budget,
                samples=samples,
                seed=seed,
            )
        else:
            table = read_measurements(measurements, columns)
            test_rows = None if test is None else read_measurements(test, table.columns).examples
            if samples:
                options = _sparing(
                    options, reserve_for_posterior(space, table, samples), space, table.examples
                )
            result = fit_by(runs, table.examples, test_rows, columns=columns, options=options)
            if samples:
                result = add_posterior(
                    result, runs, table, space, budget=budget, samples=samples, seed=seed
                )
    run_seconds = [answer.seconds for answer in runs.answers_by_key.values()]
    columns = replace(columns, outputs=columns.outputs or runs.outputs, units=table.columns.units)
    subject = subject_of(spec, fitted=space.names).with_columns(columns)
    result = replace(
        result,
        subject=replace(subject, are_ranges_measured=is_plain_function(spec.program)),
        columns=columns,
        run_seconds=float(np.nanmedian(run_seconds)),
        warnings=table.warnings + result.warnings,
        failed_runs=failed_runs(runs, numeric_program),
        bad_rows=without_folders(report_bad_rows(table, result.failures), measurements),
    )
    return with_tables(result, measurements, test)


def _refuse(reason: str, **arguments: object) -> None:
    """Raise an error that names the first of these arguments that was given."""
    for name, value in arguments.items():
        if value is not None:
            raise UserError(f"`{name}` {reason}")


def _sparing(
    options: FitOptions, reserve: int, space: ParameterSpace, measurements: Examples
) -> FitOptions:
    """The options for a fit that leaves so many runs of its budget to the posterior."""
    if options.budget is None:
        return options
    spared = replace(options, budget=options.budget - reserve)
    try:
        plan_fit(space, ProblemSize.of(space, measurements, None), spared)
    except UserError as error:
        raise UserError(f"the posterior takes {reserve:,} runs; besides those, {error}") from None
    return spared


def _parameter_space(spec: Spec, requested: Any) -> ParameterSpace:
    """The parameters that the user gave, or else those of the spec."""
    if requested is None and spec.parameters is not None:
        return spec.parameters
    if isinstance(requested, Mapping):
        requested = ParameterSpace.of(requested)
    if not isinstance(requested, ParameterSpace):
        raise UserError("there are no parameters to fit; a spec lists them under [parameters]")
    return with_own_defaults(requested, spec.program)


def _fit_options(
    model: ParameterModel | None,
    rounds: int | None,
    search: bool | None,
    stages: Sequence[Stage] | None,
    budget: int | None,
) -> FitOptions:
    """The user's choice of stages, once no part of it would be ignored."""
    if stages is not None:
        _refuse(
            "cannot be given with `stages`; write it there, as in "
            "[SurrogateDescent(rounds=3, model=...), CoordinateDescent()]",
            model=model,
            rounds=rounds,
            search=search,
        )
        return FitOptions(stages=stages, budget=budget)

    check_model(model)
    if model is not None and rounds is None:
        rounds = DEFAULT_ROUNDS  # even with few parameters, a model asks for rounds that train it
    searches = search is None or bool(search)
    options = FitOptions(model=model, rounds=rounds, search=searches, budget=budget)
    if rounds == 0 and isinstance(model, NumericModel):
        raise UserError("`model` does not apply with `rounds=0`, since no surrogate is trained")
    return options


def _prepare_batch_program(
    program: Program, workers: int | None, scheduler: str | None, fresh: bool
) -> None:
    """Apply the options for running to a `Program`, which is always called in this process."""
    _refuse(
        f"does not apply to a {type(program).__name__}, which runs in this process",
        workers=workers or None,  # 0 asks for just that
        scheduler=scheduler,
    )
    if not fresh:
        return
    if not program.identity:
        raise UserError("`fresh` does not apply to a program with no `identity`: it has no cache")
    forget_labels(program)


def _find_columns(
    spec: Spec,
    program: NumericProgram,
    runs: Runner,
    measurements: Any,
    space: ParameterSpace,
    seed: int,
) -> Columns:
    """The program's columns. Unless a table shows them all, the program is run to see."""
    named = Columns(program.space, tuple(program.outputs))
    has_inputs = bool(len(program.space))
    if program.outputs and program.along:
        return named
    if has_inputs and not program.along:
        if not is_table(measurements):
            return named
        if program.outputs and not find_layout(measurements, program.outputs):
            return named
    settings = []
    if not has_inputs:  # the defaults may fail, and then only other parameters can show the outputs
        random = np.random.default_rng(seed)
        others = [space.uniform(random) for _ in range(_OTHER_SETTINGS_TRIED)]
        settings = [Setting(space, values) for values in (space.default, *others)]
        first_rows = np.empty((len(settings), 0))
    elif is_table(measurements):
        first_rows = first_measured_rows(measurements, program.space, seed)
    else:
        first_rows = np.asarray(measurements.inputs, float)[:1, : len(program.space)]
    columns = discover_columns(runs, program, first_rows, settings=settings)
    if program.along or columns.layout or not is_table(measurements):
        return columns
    if is_plain_function(spec.program):
        return name_output_from_table(columns, measurements)
    return columns


def _fit(
    program: Program,
    measurements: Any,
    test: Any,
    *,
    columns: Columns | None,
    space: ParameterSpace,
    options: FitOptions,
    metric: str,
    seed: int,
) -> Optimization:
    """Run the fit, with each surrogate model filled in and told the program's columns."""

    def complete(model: ParameterModel | None) -> ParameterModel:
        model = Mlp() if model is None else model
        if columns is None:
            return model
        return with_columns([model], columns, metric)[0]

    stages = None
    if options.stages is not None:
        stages = [_with_model(stage, complete) for stage in options.stages]
    return fit.optimize(
        program,
        measurements,
        space,
        complete(options.model),
        metric=metric,
        budget=options.budget,
        rounds=options.rounds,
        search=options.search,
        stages=stages,
        test=test,
        seed=seed,
    )


def _with_model(stage: Stage, complete: Callable[[ParameterModel | None], ParameterModel]) -> Stage:
    if isinstance(stage, SurrogateDescent):
        return replace(stage, model=complete(stage.model))
    return stage
