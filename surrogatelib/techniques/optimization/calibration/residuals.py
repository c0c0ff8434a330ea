"""What a calibration's residuals show: spikes, misses that run together, and a bad fit."""

import numpy as np
from scipy.ndimage import median_filter

from surrogatelib.core.errors import Notice
from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import Metric
from surrogatelib.techniques.analysis.outliers import robust_spread
from surrogatelib.techniques.optimization.calibration.points import MeasuredPoints
from surrogatelib.techniques.optimization.goodness_of_fit import misfits

# Hampel's filter: a spike is this many robust deviations from the median of its neighbours.
_SPIKE_DEVIATIONS = 8
_WINDOW = 5
_NOISE_WINDOW = 7
_LEAST_SPIKE = 0.02  # of the curve's own spread
_FEWEST_TESTED = 10  # points of a curve, for any test of it
# Under independent noise, the correlation of n neighbours has a standard deviation of 1 / √n.
_SIGNIFICANT_DEVIATIONS = 2.5
_LARGE_MISS = 0.12  # of an output that has too few points to test


def spikes(points: MeasuredPoints, predicted: np.ndarray) -> np.ndarray:
    """A mask of the lone points that stand out, among both the measurements and the misses."""
    is_spike = np.zeros(len(points), bool)
    if len(points.axis_names) > 1:
        return is_spike
    for curve in points.curves():
        if len(curve) < _FEWEST_TESTED:
            continue
        measured = points.values[curve]
        misses = predicted[curve] - measured
        limit = np.maximum(
            _SPIKE_DEVIATIONS * _noise(misses), _LEAST_SPIKE * robust_spread(measured)
        )
        jumps = [
            abs(each - median_filter(each, _WINDOW, mode="mirror")) for each in (measured, misses)
        ]
        is_spike[curve] = np.minimum(*jumps) > limit
        # At an end, a steep curve that the program misses would pass for a spike.
        is_spike[curve[[0, -1]]] &= jumps[0][[0, -1]] > np.ptp(measured[1:-1])
    return is_spike


def _noise(misses: np.ndarray) -> np.ndarray:
    """A robust standard deviation at each point. Noise may be larger where the curve is high."""
    # The median difference of two independent normal numbers is about their deviation.
    differences = abs(np.diff(misses, prepend=misses[1]))
    nearby = median_filter(differences, _NOISE_WINDOW, mode="mirror")
    return np.maximum(nearby, np.median(differences))


def points_per_independent_miss(points: MeasuredPoints, residuals: np.ndarray) -> float:
    """How many neighbouring points carry the information of one, which is 1 for true noise.

    For a first-order autoregression with the correlation r, that is (1 + r) / (1 - r).
    """
    curves = [residuals[curve] for curve in points.curves()]
    pair_count = sum(len(curve) - 1 for curve in curves)
    total = residuals @ residuals
    if pair_count < _FEWEST_TESTED or not total:
        return 1.0
    correlation = sum(curve[1:] @ curve[:-1] for curve in curves) / total
    if correlation < _SIGNIFICANT_DEVIATIONS / np.sqrt(pair_count):
        return 1.0
    return float(min((1 + correlation) / (1 - correlation), len(points)))


def reasons_to_distrust(
    points: MeasuredPoints, predicted: np.ndarray, metric: Metric, parameter_count: int
) -> list[Notice]:
    """The tests of `goodness_of_fit`, on each output."""
    reasons = []
    for name, mask in points.of_each_output().items():
        measured = points.values[mask]
        positions = np.column_stack([points.runs[mask], points.places[mask]])
        positions = positions[:, np.ptp(positions, axis=0) > 0]
        if len(measured) >= _FEWEST_TESTED and positions.size:
            reasons += misfits(
                Examples(positions, measured),
                predicted[mask],
                metric.scaled_to(measured),
                names=[name],
                n_parameters=round(parameter_count * mask.mean()),
            )
        elif _misses_by_far(measured, predicted[mask], are_repeats=not positions.size):
            text = f"The program does not fit the measured {name}: it misses by too much."
            reasons.append(Notice("patterned-misses", text))
    return reasons


def _misses_by_far(measured: np.ndarray, predicted: np.ndarray, *, are_repeats: bool) -> bool:
    scatter = measured.std() if are_repeats else 0
    return bool(abs(predicted - measured).mean() > _LARGE_MISS * abs(measured).mean() + scatter)
