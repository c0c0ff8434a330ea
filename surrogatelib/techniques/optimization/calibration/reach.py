"""Check that samples reach the ends of their posterior, by the real program's profile likelihood.

Parameters that trade off make a ridge in the posterior. If it is thin and curved, the samples may
cover only a short stretch of it: the chain cannot follow it, or the surrogate wrongly ends it. Runs
on the samples do not show that, since the surrogate is right wherever they are.

So this check looks where they are not. It holds one parameter well past an end of its interval, and
fits the others. If that fits as well as the best setting does, the samples are not trusted. It
tries only values within two standard errors of the fit, so it usually runs nothing.
"""

from collections.abc import Iterator

import numpy as np

from surrogatelib.core.spaces.parameters import ParameterSpace
from surrogatelib.techniques.optimization.calibration.fit import FittedCurves
from surrogatelib.techniques.optimization.calibration.points import Experiment
from surrogatelib.techniques.optimization.calibration.solver import solve_holding, sum_of_squares

# How far past an end of the 95% interval the check looks, in widths of the interval. Nearer in, a
# ridge among many parameters may fit well, and yet rightly have too little volume to be sampled.
_OVERSHOOT = 1.5
_LEAST_DROP = 2  # in the log-likelihood; a normal posterior's falls by 30, and a ridge's is level
_PLAUSIBLE_STANDARD_ERRORS = 2


def may_stop_short(
    experiment: Experiment,
    fitted: FittedCurves,
    samples: np.ndarray,
    redundancy: float = 1,
) -> bool:
    """Whether a setting beyond the samples fits about as well, or too few runs are left to tell.

    Args:
        experiment: The program and the measurements, whose `noise` has been estimated.
        fitted: The peak of the posterior, with its Laplace approximation.
        samples: Settings from the chain, of shape (n_samples, n_parameters).
        redundancy: How many points carry the information of one.
    """
    least_squares = sum_of_squares(experiment, fitted.values)
    for parameter, value in _disputed_values(experiment.space, fitted, samples):
        start = samples[np.argmin(abs(samples[:, parameter] - value))].copy()
        start[parameter] = value
        profile = solve_holding(experiment, start, parameter)
        if not profile.is_finished:
            return True
        drop = (sum_of_squares(experiment, profile.values) - least_squares) / (2 * redundancy)
        if drop < _LEAST_DROP:
            return True
    return False


def _disputed_values(
    space: ParameterSpace, fitted: FittedCurves, samples: np.ndarray
) -> Iterator[tuple[int, float]]:
    """Each parameter and value that the samples rule out, but that the standard errors do not."""
    errors = space.width * [fitted.uncertainty.standard_errors[name] for name in space.names]
    least = np.maximum(fitted.values - _PLAUSIBLE_STANDARD_ERRORS * errors, space.low)
    greatest = np.minimum(fitted.values + _PLAUSIBLE_STANDARD_ERRORS * errors, space.high)
    for parameter in np.flatnonzero(space.movable & ~space.integer).tolist():
        low, high = np.quantile(samples[:, parameter], [0.025, 0.975])
        overshoot = _OVERSHOOT * (high - low)
        for value in (low - overshoot, high + overshoot):
            if least[parameter] < value < greatest[parameter]:
                yield parameter, value
