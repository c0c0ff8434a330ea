"""Give a surrogate error bars, by normalised conformal prediction. `core/error_bars.py` uses them.

1. Fit an `ErrorMap` to errors on rows that their model had not seen. Its bandwidths are those with
   which each error is best predicted from the others.
2. Score other held-out rows: each real error over the map's guess.

With rows to spare, the two steps have rows of their own. That is *split conformal* prediction,
whose intervals hold on average whatever the model and the map. With few rows, both use the same
cross-validated errors, and each is scored by a map that leaves out its own run. That is
*cross-conformal* prediction (Vovk, 2015), which holds only approximately.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from surrogatelib.core.error_bars import Calibration, ErrorBars, ErrorMap, kernel_weights
from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import Metric
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.core.spaces.coverage import declared_coordinates
from surrogatelib.core.timing import on_one_thread

# These bound the size of the stored surrogate, and the time of each interval.
MOST_MAPPED_ROWS = 2000
_MOST_CALIBRATION_ROWS = 5000

# The bandwidths are tuned on the largest errors, which matter most, and on a sample of the rest.
_LARGEST_TUNED_ON = 100
_OTHERS_TUNED_ON = 200
_SEARCH_LIMITS = {"maxfun": 25, "ftol": 1e-4}
_LOG_STRETCH_BOUNDS = (-4, 6)
# A normal prior puts each bandwidth near the spacing of the points, within this many e-folds.
_PRIOR_DEVIATION = 1.5

# Each error is raised by this share of the mean, so that no interval has a width of 0.
_ERROR_FLOOR = 1e-3
# A stored point is rounded to this share of a bandwidth, so it does not give a run's input exactly.
_POINT_GRID = 0.25


@dataclass(frozen=True)
class HeldOutRuns:
    """Rows with what a model that had not seen them predicted.

    Fields:
        rows: The inputs, of shape (n_rows, n_inputs).
        true: The outputs, of shape (n_rows, n_outputs).
        predicted: The predictions, of the same shape.
        runs: A number for each row, which related rows share.
    """

    rows: np.ndarray
    true: np.ndarray
    predicted: np.ndarray
    runs: np.ndarray

    @classmethod
    def of(cls, examples: Examples, predicted: np.ndarray, runs: np.ndarray | None = None) -> Self:
        """By default, only equal inputs are related."""
        rows = np.asarray(examples.inputs, float)
        if runs is None:
            _, runs = np.unique(rows, axis=0, return_inverse=True)
        shape = (len(rows), -1)
        return cls(rows, examples.labels.reshape(shape), predicted.reshape(shape), runs.ravel())

    def where(self, keep: np.ndarray) -> Self:
        """Those rows for which the mask is true."""
        return type(self)(self.rows[keep], self.true[keep], self.predicted[keep], self.runs[keep])

    def sample(self, most: int) -> Self:
        """A random sample, if there are too many."""
        if len(self.rows) <= most:
            return self
        return self.where(np.random.default_rng(0).permutation(len(self.rows)) < most)

    @property
    def errors(self) -> np.ndarray:
        """The size of each error. A prediction of NaN has an infinite one."""
        return np.nan_to_num(abs(self.predicted - self.true), nan=np.inf, posinf=np.inf)


def split_conformal(
    box: Box, metric: Metric, mapped: HeldOutRuns, scored: HeldOutRuns
) -> ErrorBars | None:
    """Map the errors of some rows, and score others. With no finite errors, there are no bars."""
    mapped = _mappable(mapped)
    if len(mapped.rows) < 2:
        return None
    error_map = _fit_map(box, metric, mapped)
    scored = scored.sample(_MOST_CALIBRATION_ROWS)
    expected = error_map(box, scored.rows, scored.predicted)
    return ErrorBars(error_map, _calibration(metric, scored, expected))


def cross_conformal(box: Box, metric: Metric, held_out: HeldOutRuns) -> ErrorBars | None:
    """Map the errors of these rows, and score each by the map of the other runs."""
    mapped = _mappable(held_out)
    if len(np.unique(mapped.runs)) < 2:
        return None
    error_map = _fit_map(box, metric, mapped)
    scored = held_out.sample(MOST_MAPPED_ROWS)
    queries = declared_coordinates(box, scored.rows) * error_map.stretch
    weights, _ = _weights_of_other_runs(queries, scored.runs, error_map.points, mapped.runs)
    averages = weights @ error_map.errors / weights.sum(axis=1, keepdims=True)
    expected = averages * np.where(error_map.is_relative, abs(scored.predicted), 1)
    return ErrorBars(error_map, _calibration(metric, scored, expected))


def _mappable(held_out: HeldOutRuns) -> HeldOutRuns:
    return held_out.where(np.isfinite(held_out.errors).all(axis=1)).sample(MOST_MAPPED_ROWS)


def _calibration(metric: Metric, scored: HeldOutRuns, expected: np.ndarray) -> Calibration:
    """`expected` is the map's guess at each error, in the outputs' units."""
    errors = scored.errors
    with np.errstate(all="ignore"):
        scores = np.where(errors == 0, 0, errors / expected)
        actual = np.where(errors == 0, 0, metric.root(metric.losses(scored.predicted, scored.true)))
    scale = np.nan if metric.scale is None else metric.scale
    calibration = Calibration(
        scores=np.nan_to_num(scores, nan=np.inf, posinf=np.inf),
        expected=expected,
        actual=np.nan_to_num(actual, nan=np.inf, posinf=np.inf),
        metric_scale=np.full(errors.shape[1], scale, float),
        run_count=np.array([len(np.unique(scored.runs))]),
    )
    return replace(calibration, expected=calibration.in_metric(expected, scored.predicted))


def _fit_map(box: Box, metric: Metric, mapped: HeldOutRuns) -> ErrorMap:
    """Under a relative metric, an output that keeps one sign has its errors mapped as shares."""
    signs = np.sign(np.vstack([mapped.true, mapped.predicted]))
    keeps_its_sign = abs(signs.mean(axis=0)) == 1
    is_relative = keeps_its_sign & (metric.scale is None)
    errors = mapped.errors / np.where(is_relative, abs(mapped.predicted), 1)
    means = errors.mean(axis=0)
    errors = errors + _ERROR_FLOOR * means

    coordinates = declared_coordinates(box, mapped.rows)
    # All the outputs share the bandwidths, and each has an equal say in them.
    pooled = np.mean(errors[:, means > 0] / means[means > 0], axis=1) if means.any() else None
    with on_one_thread():
        stretch = _tune_stretch(coordinates, pooled, mapped.runs)
    points = np.round(coordinates * stretch / _POINT_GRID) * _POINT_GRID
    return ErrorMap(stretch=stretch, points=points, errors=errors, is_relative=is_relative)


def _tune_stretch(
    coordinates: np.ndarray, errors: np.ndarray | None, runs: np.ndarray
) -> np.ndarray:
    """Maximise the leave-one-run-out likelihood of the errors, taken to be Laplace distributed.

    If the errors have no pattern, the best bandwidths are long, and every interval is as wide.
    """
    from scipy.optimize import minimize

    n_points, n_coordinates = coordinates.shape
    run_count = len(np.unique(runs))
    prior_mean = np.full(n_coordinates, np.log(run_count) / n_coordinates - 0.35)
    if errors is None or run_count < 2:
        return np.exp(prior_mean)
    tuned_on, shares = _rows_to_tune_on(errors)
    shares = shares * run_count / n_points  # the rows of one run are not independent evidence

    def loss(log_stretch: np.ndarray) -> tuple[float, np.ndarray]:
        points = coordinates * np.exp(log_stretch)
        queries = points[tuned_on]
        weights, squares = _weights_of_other_runs(queries, runs[tuned_on], points, runs)
        totals = weights.sum(axis=1)
        expected = weights @ errors / totals
        z_scores = (log_stretch - prior_mean) / _PRIOR_DEVIATION
        value = shares @ (np.log(expected) + errors[tuned_on] / expected) + z_scores @ z_scores / 2

        # Each `by_x` is the derivative of the value with respect to x, by the chain rule.
        by_expected = shares * (expected - errors[tuned_on]) / expected**2
        by_weights = (by_expected / totals)[:, None] * (errors - expected[:, None])
        by_squares = by_weights * -4 * weights / (1 + squares)
        cross_terms = np.sum(by_squares @ points * queries, axis=0)
        square_terms = by_squares.sum(axis=1) @ queries**2 + by_squares.sum(axis=0) @ points**2
        gradient = 2 * (square_terms - 2 * cross_terms) + z_scores / _PRIOR_DEVIATION
        return value / run_count, gradient / run_count

    bounds = [_LOG_STRETCH_BOUNDS] * n_coordinates
    result = minimize(loss, prior_mean, jac=True, bounds=bounds, options=_SEARCH_LIMITS)
    return np.exp(result.x)


def _rows_to_tune_on(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stratified sample: its indices, and how many rows each of them stands for."""
    largest_first = np.argsort(-errors)
    largest = largest_first[:_LARGEST_TUNED_ON]
    others = largest_first[_LARGEST_TUNED_ON:]
    sampled = np.random.default_rng(0).permutation(others)[:_OTHERS_TUNED_ON]
    shares = np.ones(len(largest) + len(sampled))
    shares[len(largest) :] = len(others) / max(len(sampled), 1)
    return np.concatenate([largest, sampled]), shares


def _weights_of_other_runs(
    queries: np.ndarray, query_runs: np.ndarray, points: np.ndarray, runs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's weights, which are 0 within a run, and the squared distances."""
    from scipy.spatial.distance import cdist

    squares = cdist(queries, points, "sqeuclidean")
    return kernel_weights(squares) * (query_runs[:, None] != runs), squares
