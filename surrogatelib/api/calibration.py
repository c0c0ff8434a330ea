"""The part of `surrogatelib.optimize` that fits whole curves, and that draws a posterior."""

from dataclasses import replace
from typing import Any

import numpy as np

from surrogatelib.core.errors import Notice, UserError, warn
from surrogatelib.core.io.progress import progress
from surrogatelib.core.metrics import Metric
from surrogatelib.core.running.runner import Runner, ignore_progress
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.core.spaces.parameters import ParameterSpace, Setting
from surrogatelib.numeric.programs.base import NumericProgram
from surrogatelib.numeric.programs.experiments import (
    MatchedRuns,
    match_curves,
    match_one_run,
    match_rows,
)
from surrogatelib.numeric.programs.pointwise import CurvePoints
from surrogatelib.numeric.tables.measurements import read_measurements
from surrogatelib.numeric.tables.reading import TableExamples
from surrogatelib.techniques.optimization.calibration.fit import calibrate, fitting_budget
from surrogatelib.techniques.optimization.calibration.points import Experiment
from surrogatelib.techniques.optimization.calibration.posterior import (
    DEFAULT_SETTINGS,
    draw_posterior,
    least_settings,
)
from surrogatelib.techniques.optimization.calibration.result import CurveFit
from surrogatelib.techniques.optimization.problem import fitting_metric
from surrogatelib.techniques.optimization.result import Optimization

_NO_POSTERIOR = Notice("posterior-unsure", "The fit cannot be used, so no posterior was drawn.")


def match(
    runner: Runner, program: NumericProgram, columns: Columns, measurements: Any
) -> MatchedRuns:
    """Read the measurements of a program that gives arrays, or that has no inputs."""
    if program.along:
        return match_curves(runner, replace(program, outputs=columns.outputs), measurements)
    if len(program.space):
        return match_rows(runner, read_measurements(measurements, columns))
    return match_one_run(runner, columns, measurements)


def fit_curves(
    matched: MatchedRuns,
    program: NumericProgram,
    space: ParameterSpace,
    *,
    metric: str,
    budget: int | None,
    samples: int,
    seed: int,
) -> CurveFit:
    """Calibrate, and then draw so many samples of the posterior with the rest of the budget."""
    points = matched.points
    error_metric = _checked_metric(metric, points.values)
    reserve = least_settings(space, samples) * points.run_count if samples else 0
    for_the_fit = fitting_budget(space, points, budget)
    if samples:
        budget = DEFAULT_SETTINGS * points.run_count if budget is None else int(budget)
        least = reserve + fitting_budget(space, points, None) // 10
        if budget < least:
            raise UserError(f"with a posterior, this needs {least:,} runs or more; got {budget}")
        for_the_fit = min(for_the_fit, budget - max(reserve, (budget - least) // 2))

    most_runs = budget if samples else for_the_fit
    with progress("calibrating", most_runs, "runs", may_end_early=True) as advance:
        experiment = Experiment(matched, points, space, error_metric, for_the_fit, advance)
        fitted = calibrate(experiment, seed)
        result = CurveFit.of(experiment, fitted)
        if samples and result.met:
            assert budget is not None
            advance.show_stage("drawing the posterior")
            experiment.budget = budget
            posterior = draw_posterior(
                experiment, fitted, count=samples, redundancy=fitted.redundancy, seed=seed
            )
            result = result.with_posterior(posterior)
        elif samples:
            result = replace(result, warnings=result.warnings + warn([_NO_POSTERIOR]))
    if program.along:
        notices = _beyond_the_curves(matched, program, Setting(space, fitted.values))
        result = replace(result, warnings=result.warnings + warn(notices))
    return result


def _checked_metric(name: str, measured: np.ndarray) -> Metric:
    metric = fitting_metric(name)
    if metric.scale is None and not measured.all():
        raise UserError("a measurement is 0, so its relative error has no meaning; use nrmse")
    return metric


def _beyond_the_curves(
    matched: MatchedRuns, program: NumericProgram, fitted: Setting
) -> list[Notice]:
    """A warning if some measurements lie past an end of the fitted curve."""
    rows = np.asarray(matched.table.examples.inputs, float)
    curves = CurvePoints(rows, program.along, matched.points.output_names)
    errors = curves.read(matched.answers([fitted], ignore_progress)).errors
    if not errors:
        return []
    text = (
        f"{len(errors):,} measured rows lie past an end of the fitted curve, and are compared "
        f"with its value at that end. For the first, {errors[min(errors)]}."
    )
    return [Notice("out-of-range", text)]


def add_posterior(
    result: Optimization,
    runner: Runner,
    table: TableExamples,
    space: ParameterSpace,
    *,
    budget: int | None,
    samples: int,
    seed: int,
) -> Optimization:
    """Draw the posterior of a fit to rows of plain numbers. Each setting runs every kept row."""
    if not result.met:
        return replace(result, warnings=result.warnings + warn([_NO_POSTERIOR]))
    is_kept = ~np.isin(np.arange(len(table.examples)), list(result.failures))
    outputs = table.columns.outputs or runner.outputs
    kept = replace(
        table,
        examples=table.examples.where(is_kept),
        columns=Columns(Box(table.columns.inputs.ranges), outputs),
    )
    matched = match_rows(runner, kept)
    runs_per_setting = matched.points.run_count
    runs_left = DEFAULT_SETTINGS * runs_per_setting
    if budget is not None:
        runs_left = int(budget) - result.evaluations
    with progress("drawing the posterior", runs_left, "runs", may_end_early=True) as advance:
        metric = _checked_metric(result.metric.name, matched.points.values)
        experiment = Experiment(matched, matched.points, space, metric, runs_left, advance)
        # The fit minimized its metric on some of the rows. The posterior's peak is that of the
        # squares of all of them, which is near.
        near = replace(space, default=space.array_of(result.parameters))
        experiment.space = near
        experiment.budget = runs_left - least_settings(space, samples) * runs_per_setting
        fitted = calibrate(experiment, seed)
        experiment.budget = runs_left
        posterior = draw_posterior(experiment, fitted, count=samples, seed=seed)
    return result.with_posterior(replace(posterior, runs=experiment.spent))


def reserve_for_posterior(space: ParameterSpace, table: TableExamples, samples: int) -> int:
    """The runs that `add_posterior` needs at least."""
    return (least_settings(space, samples) + 10 * len(space)) * len(table.examples)
