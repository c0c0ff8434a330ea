"""Least squares on whole curves, by SciPy's trust-region reflective method, within a budget.

The Jacobian comes from forward differences, which cost one run for each parameter, and which all
run at once. An integer is rounded before each run, and at the end is moved one step at a time.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares, lsq_linear

from surrogatelib.techniques.measurements import last_digit
from surrogatelib.techniques.optimization.calibration.points import Experiment
from surrogatelib.techniques.optimization.least_squares.objective import OutOfRuns

# A difference spans this share of a parameter's size. It is long, since a simulator's own
# tolerances, or the few digits that it prints, would swamp a short one.
_SPAN = 3e-3
_LEAST_SIZE = 0.01  # of its range, for a parameter that is near 0
_STRETCH_IF_FLAT = 30
# A difference is too long if it moves the curves by more than this share of their spread, as it may
# in a very wide range. It is then shortened, up to so many times.
_LARGEST_CHANGE = 0.05
_SHORTENING = 30
_MOST_SHORTENINGS = 4
# It is too short if it moves the curves by only a few of the last digit that the program prints. It
# is then lengthened to move them by this many, but no more than a flat one, nor past this share of
# the range.
_ENOUGH_LAST_DIGITS = 30
_LONGEST_SPAN = 0.05
_LEAST_LENGTHENING = 2
_MOST_READ_NUMBERS = 500  # of each output, to find its last digit
# The search ends once a step gains less than this share of the sum of squares, or is this short.
_LEAST_GAIN = 1e-4
_SHORTEST_STEP = 1e-7


@dataclass
class Solution:
    """The best parameters of one search so far.

    Fields:
        values: The parameters, of shape (n_parameters,).
        slopes: How each point's value changes over each parameter's whole range, as last measured.
            Its shape is (n_points, n_parameters).
        progress: The runs that had been spent at each improvement, with its parameters.
        is_finished: Whether the search ended by itself, and not for lack of runs.
    """

    values: np.ndarray
    slopes: np.ndarray
    progress: list[tuple[int, np.ndarray]]
    is_finished: bool = False

    def jacobian(self, experiment: Experiment) -> np.ndarray:
        """The slopes of the residuals."""
        return self.slopes / experiment.noise[:, None]

    def expected_gain(self, experiment: Experiment) -> float:
        """How much one more step should lower the sum of squared residuals."""
        space = experiment.space
        free = space.movable & ~space.integer
        if not free.any():
            return 0.0
        [residuals] = experiment.residuals(self.values[None])
        room = [
            (limit - self.values)[free] / space.width[free] for limit in (space.low, space.high)
        ]
        step = lsq_linear(self.jacobian(experiment)[:, free], -residuals, bounds=room)
        return float(residuals @ residuals - 2 * step.cost)


def sum_of_squares(experiment: Experiment, values: np.ndarray) -> float:
    """That of the residuals with these parameters. It is infinite if a run fails."""
    return float(np.nan_to_num(np.sum(experiment.residuals(values[None]) ** 2), nan=np.inf))


def solve(experiment: Experiment, start: np.ndarray, earlier: Solution | None = None) -> Solution:
    """Search downhill from a start at which the program runs. An `earlier` search lends slopes."""
    space = experiment.space
    slopes = earlier.slopes if earlier else np.zeros((len(experiment.points), len(space)))
    solution = Solution(start, slopes.copy(), [(experiment.spent, start)])
    with suppress(OutOfRuns):
        _descend(experiment, solution, start, space.movable)
        while _step_an_integer(experiment, solution):
            pass
        solution.is_finished = True
    return solution


def solve_holding(experiment: Experiment, start: np.ndarray, held: int) -> Solution:
    """Search downhill with one parameter, and every integer, held where it starts."""
    space = experiment.space
    free = space.movable & ~space.integer
    free[held] = False
    solution = Solution(start, np.zeros((len(experiment.points), len(space))), [])
    with suppress(OutOfRuns):
        _descend(experiment, solution, start, free)
        solution.is_finished = True
    return solution


def _descend(
    experiment: Experiment, solution: Solution, start: np.ndarray, free: np.ndarray
) -> None:
    """Fit the free parameters, and put any improvement into the solution.

    SciPy sees each parameter as its distance from the start, in units of its range.
    """
    space = experiment.space
    width = space.width[free]

    def values_at(offsets: np.ndarray) -> np.ndarray:
        values = start.copy()
        values[free] += offsets * width
        return space.nearest(values)

    def residuals(offsets: np.ndarray) -> np.ndarray:
        values = values_at(offsets)
        if sum_of_squares(experiment, values) < sum_of_squares(experiment, solution.values):
            solution.values = values
            solution.progress.append((experiment.spent, values))
        return experiment.residuals(values[None])[0]

    def jacobian(offsets: np.ndarray) -> np.ndarray:
        values = values_at(offsets)
        slopes = _slopes(experiment, values, free)
        if np.array_equal(values, solution.values):
            solution.slopes[:, free] = slopes
        return slopes / experiment.noise[:, None]

    origin = np.zeros(len(width))
    if not (np.isfinite(residuals(origin)).all() and free.any()):
        return
    # SciPy would move a start off a limit, at the cost of a run, so the limits are a little wider.
    low = (space.low - start)[free] / width - _SHORTEST_STEP
    high = (space.high - start)[free] / width + _SHORTEST_STEP
    with np.errstate(all="ignore"):
        least_squares(
            residuals, origin, jacobian, (low, high), ftol=_LEAST_GAIN, xtol=_SHORTEST_STEP
        )


def _slopes(experiment: Experiment, values: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Forward differences, of shape (n_points, n_free). A failed or flat one is tried again."""
    space = experiment.space
    indices = np.flatnonzero(free)
    spans = difference_spans(experiment, values)[indices]
    slopes = _differences(experiment, values, indices, spans)
    # A curve that is far from the measurements may be far larger than they are.
    scales = experiment.points.scales(experiment.metric)
    misses = experiment.outputs(values[None])[0] - experiment.points.values
    spread = max(np.linalg.norm(scales), np.linalg.norm(misses))
    for _ in range(_MOST_SHORTENINGS):
        changes = np.linalg.norm(slopes, axis=0) * abs(spans) / space.width[indices]
        is_long = (changes > _LARGEST_CHANGE * spread) & ~space.integer[indices]
        if not 0 < is_long.sum() <= experiment.settings_left:
            break
        experiment.span_factors[indices[is_long]] /= _SHORTENING
        spans[is_long] /= _SHORTENING
        slopes[:, is_long] = _differences(experiment, values, indices[is_long], spans[is_long])

    has_failed = np.isnan(slopes).any(axis=0)
    again = has_failed | ~slopes.any(axis=0)
    if again.any() and again.sum() <= experiment.settings_left:
        spans = spans * np.where(has_failed, -1, _STRETCH_IF_FLAT)
        slopes[:, again] = _differences(experiment, values, indices[again], spans[again])
    return np.nan_to_num(slopes)


def lengthen_coarse_differences(experiment: Experiment, solution: Solution) -> None:
    """Measure again any slopes that the program's few printed digits blur, if runs are left.

    A search gets by with blurred slopes, but an interval would take the blur for information.
    """
    space = experiment.space
    shares = abs(difference_spans(experiment, solution.values)) / space.width
    # Each point counts as much as it does in the fit, and only if the parameter moves it.
    changes = solution.jacobian(experiment) * shares
    digits = _last_digits(experiment, solution.values) / experiment.noise
    blurs = np.sqrt(digits**2 @ (changes != 0))
    with np.errstate(all="ignore"):
        wanted = _ENOUGH_LAST_DIGITS * blurs / np.linalg.norm(changes, axis=0)
    factors = np.minimum(wanted, np.minimum(_STRETCH_IF_FLAT, _LONGEST_SPAN / shares))
    coarse = np.flatnonzero((factors > _LEAST_LENGTHENING) & ~space.integer)
    if not 0 < len(coarse) <= experiment.settings_left:
        return
    experiment.span_factors[coarse] *= factors[coarse]
    spans = difference_spans(experiment, solution.values)[coarse]
    slopes = _differences(experiment, solution.values, coarse, spans)
    solution.slopes[:, coarse] = np.where(np.isnan(slopes), solution.slopes[:, coarse], slopes)


def _last_digits(experiment: Experiment, values: np.ndarray) -> np.ndarray:
    """For each point, what the last digit that the program prints of its output is worth."""
    [outputs] = experiment.outputs(values[None])
    digits = np.empty(len(outputs))
    for mask in experiment.points.of_each_output().values():
        stride = 1 + mask.sum() // _MOST_READ_NUMBERS
        digits[mask] = np.median(last_digit(outputs[mask][::stride]))
    return digits


def difference_spans(experiment: Experiment, values: np.ndarray) -> np.ndarray:
    """The length of each parameter's difference. It points towards the middle of the range."""
    space = experiment.space
    is_log = np.isin(space.names, list(space.logs))
    sizes = np.where(is_log, 1, np.maximum(abs(values), _LEAST_SIZE * space.width))
    spans = _SPAN * np.minimum(sizes, space.width)
    spans = np.where(space.integer, np.ceil(spans), spans)
    spans *= experiment.span_factors
    return np.where(values > (space.low + space.high) / 2, -spans, spans)


def _differences(
    experiment: Experiment, values: np.ndarray, indices: np.ndarray, spans: np.ndarray
) -> np.ndarray:
    space = experiment.space
    moved = space.nearest(values + np.eye(len(space))[indices] * spans[:, None])
    shares = (moved - values).sum(axis=1) / space.width[indices]
    changes = experiment.outputs(moved) - experiment.outputs(values[None])
    return changes.T / np.where(shares == 0, np.nan, shares)


def _step_an_integer(experiment: Experiment, solution: Solution) -> bool:
    """Try each integer and its two neighbours, and refit the rest. Return whether that helped."""
    space = experiment.space
    before = solution.values
    for index in np.flatnonzero(space.integer & space.movable):
        for step in (0, -1, 1):
            start = solution.values.copy()
            start[index] += step
            _descend(experiment, solution, space.nearest(start), space.movable & ~space.integer)
    return not np.array_equal(before[space.integer], solution.values[space.integer])
