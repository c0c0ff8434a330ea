"""Fit a program's parameters to measured curves, in few runs.

1. Minimize the sum of squared residuals, from the parameters' defaults (`solver`).
2. Leave out any spikes in the measurements, and weigh each output by its own noise. If either
   changes anything, solve again from there.
3. If the misses do not look like noise, this may be only a local minimum. Start again elsewhere,
   until two searches agree.
4. Give each parameter an interval, by the Laplace approximation of `identifiability`. It takes the
   search's last Jacobian. That costs more runs only if the program prints few digits, or if the
   effects of some parameters nearly cancel (`weak_directions`).

Every point is fitted, and none is held out: the points of one curve are too closely related to test
one another. The residuals are the check.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from surrogatelib.core.errors import Notice, UserError
from surrogatelib.core.spaces.boxes import sobol
from surrogatelib.core.spaces.parameters import ParameterSpace
from surrogatelib.core.spaces.ranges import is_number
from surrogatelib.techniques.optimization.calibration.points import Experiment, MeasuredPoints
from surrogatelib.techniques.optimization.calibration.residuals import (
    points_per_independent_miss,
    reasons_to_distrust,
    spikes,
)
from surrogatelib.techniques.optimization.calibration.solver import (
    Solution,
    difference_spans,
    lengthen_coarse_differences,
    solve,
    sum_of_squares,
)
from surrogatelib.techniques.optimization.identifiability import Identifiability
from surrogatelib.techniques.optimization.least_squares.objective import OutOfRuns
from surrogatelib.techniques.optimization.least_squares.weak_directions import (
    without_false_effects,
)

MOST_PARAMETERS = 30
_DEFAULT_SETTINGS_PER_PARAMETER = 100
# A restart begins at the best of this many random settings for each parameter.
_TRIED_PER_RESTART = 3
_SAME_FIT = 0.02  # two searches agree if their sums of squares are within this share
_EXACT_ERROR = 1e-4  # a fit this close needs no restart, whatever its misses look like
# A search that was cut short is as good as finished if its next step would gain less than this, in
# units of the noise's variance. It is then within about one standard error of the minimum.
_NEGLIGIBLE_GAIN = 1
_LIMIT_TOLERANCE = 1e-4  # of a range; the solver nears a limit without ever reaching it

_CUT_SHORT = Notice(
    "search-unsettled", "The budget ran out while the fit was still improving. Allow more runs."
)


@dataclass(frozen=True, kw_only=True)
class FittedCurves:
    """What a calibration found.

    Fields:
        values: The parameters.
        progress: The runs that had been spent at each improvement, with its parameters.
        uncertainty: How well the measurements determine them.
        misfits: Why the fit cannot be used.
        left_out: The points that were spikes.
        redundancy: How many points carry the information of one independent point.
    """

    values: np.ndarray
    progress: list[tuple[int, np.ndarray]]
    uncertainty: Identifiability
    misfits: list[Notice]
    left_out: MeasuredPoints
    redundancy: float


def fitting_budget(space: ParameterSpace, points: MeasuredPoints, budget: int | None) -> int:
    """The most runs, after a check that the problem can be solved with them."""
    count = int(space.movable.sum())
    if count > MOST_PARAMETERS:
        raise UserError(f"a fit to curves takes up to {MOST_PARAMETERS} parameters; got {count}")
    if len(points) <= count:
        raise UserError(f"{count} parameters need more measured numbers than {len(points)}")
    if budget is None:
        return _DEFAULT_SETTINGS_PER_PARAMETER * max(count, 1) * points.run_count
    least = (count + 2) * points.run_count  # for a start, its Jacobian and one step
    if not (is_number(budget) and budget >= least):
        raise UserError(f"this fit needs a budget of {least:,} runs or more; got {budget}")
    return int(budget)


def calibrate(experiment: Experiment, seed: int) -> FittedCurves:
    """Take the steps at the top of this module."""
    space = experiment.space
    starts = _RandomStarts(experiment, seed)
    start = space.default
    if math.isinf(sum_of_squares(experiment, start)):
        start = starts.first_that_runs()
    solution = solve(experiment, start)
    progress = list(solution.progress)

    is_spike = spikes(experiment.points, _predicted(experiment, solution))
    left_out = experiment.points.where(is_spike)
    if is_spike.any():
        experiment.leave_out(is_spike)
        solution.slopes = solution.slopes[~is_spike]
        solution = solve(experiment, solution.values, solution)
        progress += solution.progress

    solution = _restart_while_doubtful(experiment, solution, starts, progress)
    if len(experiment.points.of_each_output()) > 1:
        experiment.estimate_noise(solution.values)
        solution = solve(experiment, solution.values, solution)
        progress += solution.progress

    is_exact = _is_exact(experiment, solution)
    experiment.estimate_noise(solution.values)
    [residuals] = experiment.residuals(solution.values[None])
    redundancy = 1 if is_exact else points_per_independent_miss(experiment.points, residuals)
    reasons = _reasons_to_distrust(experiment, solution)
    is_settled = solution.is_finished or is_exact
    if not is_settled and solution.expected_gain(experiment) > _NEGLIGIBLE_GAIN:
        reasons = [_CUT_SHORT]
    return FittedCurves(
        values=solution.values,
        progress=progress,
        uncertainty=_uncertainty(experiment, solution, redundancy),
        misfits=reasons,
        left_out=left_out,
        redundancy=redundancy,
    )


class _RandomStarts:
    """Settings from a Sobol sequence over the ranges, to start a search from."""

    def __init__(self, experiment: Experiment, seed: int) -> None:
        self._experiment = experiment
        self._seed = seed
        self._used = 0

    def _take(self, count: int) -> np.ndarray:
        space = self._experiment.space
        self._used += count
        unit = sobol(self._used, len(space), self._seed)[-count:]
        return space.nearest(space.low + unit * space.width)

    def best_of_a_few(self) -> np.ndarray:
        settings = self._take(_TRIED_PER_RESTART * len(self._experiment.space))
        self._experiment.outputs(settings)  # so that they run side by side
        return min(settings, key=lambda values: sum_of_squares(self._experiment, values))

    def first_that_runs(self) -> np.ndarray:
        experiment = self._experiment
        spare = experiment.settings_left - len(experiment.space)
        for values in self._take(max(1, min(spare, 8 * len(experiment.space)))):
            if math.isfinite(sum_of_squares(experiment, values)):
                return values
        raise UserError("the program fails with its default parameters, and with all others tried")


def _restart_while_doubtful(
    experiment: Experiment,
    best: Solution,
    starts: _RandomStarts,
    progress: list[tuple[int, np.ndarray]],
) -> Solution:
    """Step 3. A fit that cannot be used is searched past until the budget ends."""
    with suppress(OutOfRuns):
        while best.is_finished and _is_doubtful(experiment, best):
            spent_before = experiment.spent
            other = solve(experiment, starts.best_of_a_few())
            ours, theirs = (sum_of_squares(experiment, each.values) for each in (best, other))
            if theirs < (1 - _SAME_FIT) * ours and other.slopes.any():
                best = other
                progress.append(other.progress[-1])
            agrees = math.isclose(theirs, ours, rel_tol=_SAME_FIT)
            if agrees and not _reasons_to_distrust(experiment, best):
                break
            if experiment.spent == spent_before:  # a small space of integers is used up
                break
    return best


def _predicted(experiment: Experiment, solution: Solution) -> np.ndarray:
    return experiment.outputs(solution.values[None])[0]


def _is_exact(experiment: Experiment, solution: Solution) -> bool:
    points = experiment.points
    misses = (_predicted(experiment, solution) - points.values) / points.scales(experiment.metric)
    return bool(np.sqrt(np.mean(misses**2)) < _EXACT_ERROR)


def _is_doubtful(experiment: Experiment, solution: Solution) -> bool:
    if _is_exact(experiment, solution):
        return False
    [residuals] = experiment.residuals(solution.values[None])
    run_together = points_per_independent_miss(experiment.points, residuals) > 1
    return run_together or bool(_reasons_to_distrust(experiment, solution))


def _reasons_to_distrust(experiment: Experiment, solution: Solution) -> list[Notice]:
    predicted = _predicted(experiment, solution)
    count = int(experiment.space.movable.sum())
    return reasons_to_distrust(experiment.points, predicted, experiment.metric, count)


def _uncertainty(experiment: Experiment, solution: Solution, redundancy: float) -> Identifiability:
    space = experiment.space
    lengthen_coarse_differences(experiment, solution)
    spans = abs(difference_spans(experiment, solution.values))
    jacobian = without_false_effects(
        solution.jacobian(experiment), experiment.residuals, space, solution.values, spans
    )
    distance_to_end = np.minimum(solution.values - space.low, space.high - solution.values)
    # In a very wide range, a parameter may be near an end and yet many standard errors from it.
    own_errors = 1 / np.maximum(np.linalg.norm(jacobian, axis=0), 1)
    is_at_end = distance_to_end <= np.minimum(_LIMIT_TOLERANCE, own_errors) * space.width
    return Identifiability.of_jacobian(
        space,
        solution.values,
        jacobian / math.sqrt(redundancy),
        on_limit=is_at_end & space.movable & jacobian.any(axis=0),
        degrees_of_freedom=(len(experiment.points) - space.movable.sum()) / redundancy,
    )
