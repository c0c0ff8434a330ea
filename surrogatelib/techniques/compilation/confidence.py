"""An upper confidence limit for a surrogate's true error, from its errors on a sample.

The limit is the greater of two estimates:

- the normal approximation, which is the mean loss plus three standard errors;
- the mean loss plus what a Pareto tail, fitted to the largest losses, adds beyond the sample.

A *loss* is the error of one run: relative for MAPE, squared for RMSE. The metric turns a mean of
losses into an error.

Neither estimate can see a region that no run fell in. `blind_spot` says how large one may be.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from surrogatelib.core.metrics import Metric

# Errors are skewed, and a sample that misses their tail has a low mean and a low spread at once.
# So the upper limit is further out than the 1.6 standard errors of a normal 95%.
STANDARD_ERRORS = 3

# No bound is called met if the runs may have missed more than this share of the inputs.
LARGEST_BLIND_SPOT = 0.05
FEWEST_SURE_RUNS = round(3 / LARGEST_BLIND_SPOT)  # the rule of three: see `blind_spot`

_RAREST_SHARE = 1e-6  # the tail is followed out to the loss that this share of inputs exceeds
_FEWEST_LOSSES_FOR_A_TAIL = 20
_INTEGRATION_POINTS = 200
_PLOTTING_OFFSET = 0.35  # Hosking and Wallis put the i-th of n values at (i - 0.35) / n


def blind_spot(runs: int) -> float:
    """The share of the inputs that this many random runs may well have missed altogether.

    This is the rule of three: N runs all miss a region that holds 3 / N of the inputs with a
    probability of 5%.
    """
    return min(1.0, 3 / runs)


@dataclass(frozen=True)
class Losses:
    """A surrogate's losses on held-out runs.

    Fields:
        by_output: An array for each output, with a loss for each run.
        metric: What turns a mean of those losses into an error.
    """

    by_output: list[np.ndarray]
    metric: Metric

    @classmethod
    def of(
        cls, metric: Metric, predicted: np.ndarray, true: np.ndarray, runs: np.ndarray | None = None
    ) -> Self:
        """The losses where the metric is defined. A prediction of NaN has an infinite loss.

        Args:
            metric: How a loss is measured.
            predicted: The predictions, of shape (n_rows,) or (n_rows, n_outputs).
            true: The true outputs, of the same shape.
            runs: The number of each row's run. The rows of one run are not independent, so they
                count as their mean. By default each row is a run.
        """
        predicted = np.reshape(predicted, (len(true), -1))
        true = np.reshape(true, (len(true), -1))
        if runs is None:
            runs = np.arange(len(true))
        with np.errstate(all="ignore"):
            row_losses = np.nan_to_num(metric.losses(predicted, true), nan=np.inf, posinf=np.inf)

        by_output = []
        for losses, is_defined in zip(row_losses.T, metric.defined(true).T, strict=True):
            run_totals = np.bincount(runs[is_defined], weights=losses[is_defined])
            run_sizes = np.bincount(runs[is_defined])
            has_rows = run_sizes > 0
            by_output.append(run_totals[has_rows] / run_sizes[has_rows])
        return cls(by_output, metric)

    @property
    def error(self) -> float:
        """The error of the worst output."""
        means = [losses.mean() if len(losses) else math.inf for losses in self.by_output]
        return self._worst_error(means)

    @property
    def normal_limit(self) -> float:
        """The worst output's mean loss plus three standard errors, as an error."""
        return self._worst_error([_normal_limit(losses) for losses in self.by_output])

    @property
    def tail_limit(self) -> float:
        """The worst output's error if the tail of its losses goes on as it began."""
        means = [_mean_with_tail(losses, self.metric.power) for losses in self.by_output]
        return self._worst_error(means)

    @property
    def limit(self) -> float:
        """The upper confidence limit of the error, which is the greater of the two limits."""
        return max(self.normal_limit, self.tail_limit)

    def _worst_error(self, mean_losses: list[float]) -> float:
        return float(self.metric.root(max(mean_losses)))


@dataclass(frozen=True)
class LossesAgainstMean(Losses):
    """A surrogate's losses against the means of repeated runs, which are themselves noisy.

    Its `error` includes that noise, and so overstates the error against the true mean. Its limits
    do not: a squared miss, less the variance of the mean that was missed, is an unbiased estimate
    of the squared error. They bound a root mean square, which is never below a mean absolute error.

    Fields:
        debiased: Those estimates, scaled as the metric scales, for each output and then each input.
    """

    debiased: list[np.ndarray]

    @classmethod
    def of_repeats(cls, metric: Metric, predicted: np.ndarray, repeats: list[np.ndarray]) -> Self:
        """`repeats` has, for each input, the outputs of two or more runs."""
        shape = (len(repeats), -1)
        means = np.reshape([runs.mean(axis=0) for runs in repeats], shape)
        variances = np.reshape([runs.var(axis=0, ddof=1) / len(runs) for runs in repeats], shape)
        predicted = np.reshape(predicted, shape)
        debiased = metric.mean_squares((predicted - means) ** 2 - variances, predicted)
        debiased = np.nan_to_num(debiased, nan=np.inf, posinf=np.inf)
        return cls(Losses.of(metric, predicted, means).by_output, metric, list(debiased.T))

    @property
    def normal_limit(self) -> float:
        """The worst output's mean estimate, if that is above 0, plus three standard errors."""
        limits = [_normal_limit(squares) - min(squares.mean(), 0) for squares in self.debiased]
        return math.sqrt(max(limits))

    @property
    def tail_limit(self) -> float:
        """Nothing, since the largest misses are the noise's and say little of the surrogate."""
        return 0.0

    @property
    def lower_limit(self) -> float:
        """An error that some output very likely has: its estimate, less two standard errors."""
        with np.errstate(all="ignore"):
            limits = [
                squares.mean() - 2 * squares.std(ddof=1) / math.sqrt(len(squares))
                for squares in self.debiased
            ]
        return math.sqrt(np.nan_to_num(limits, nan=np.inf, posinf=np.inf).max(initial=0))


def _normal_limit(losses: np.ndarray) -> float:
    if len(losses) < 2 or not np.isfinite(losses).all():
        return math.inf
    with np.errstate(over="ignore"):
        standard_error = losses.std(ddof=1) / math.sqrt(len(losses))
    return float(losses.mean() + STANDARD_ERRORS * standard_error)


def _mean_with_tail(losses: np.ndarray, power: int) -> float:
    """The mean loss, plus what inputs rarer than any in the sample would add.

    Beyond the largest of the N losses, the tail is taken to be Pareto's: for u under 1, the loss
    that one input in N / u exceeds is `largest * u ** -index`. Its integral over u, divided by N,
    is what the sample has not seen.

    Args:
        power: The power of an error that a loss is: 2 for RMSE.
    """
    count = len(losses)
    if not count or not np.isfinite(losses).all():
        return math.inf
    sample_reaches_rarest = count * _RAREST_SHARE >= 1
    if count < _FEWEST_LOSSES_FOR_A_TAIL or sample_reaches_rarest:
        return float(losses.mean())

    index = power * tail_index(losses ** (1 / power))
    # The midpoint rule, on a logarithmic grid of u.
    edges = np.geomspace(count * _RAREST_SHARE, 1, _INTEGRATION_POINTS)
    midpoints = np.sqrt(edges[1:] * edges[:-1])
    unseen_loss = losses.max() * np.sum(midpoints**-index * np.diff(edges))
    return float(losses.mean() + unseen_loss / count)


def tail_index(errors: np.ndarray) -> float:
    """Estimate how heavy the upper tail of these errors is, from 0 to 1.

    It is 0 for an exponential tail or a lighter one, and near 1 if the errors blow up as 1/x does
    near 0. It is the shape of a generalised Pareto distribution, fitted to the largest errors by
    probability-weighted moments (Hosking and Wallis, 1987).
    """
    ordered = np.sort(errors)
    # The tail is as long as in Pareto smoothed importance sampling (Vehtari et al.).
    tail_size = min(len(ordered) // 5, int(3 * math.sqrt(len(ordered))))
    threshold = ordered[-tail_size - 1]
    excesses = ordered[-tail_size:] - threshold
    if not excesses.any():
        return 0.0
    ranks = np.arange(1, tail_size + 1)
    survival = 1 - (ranks - _PLOTTING_OFFSET) / tail_size
    mean = excesses.mean()
    weighted_mean = np.mean(excesses * survival)
    shape = 2 - mean / (mean - 2 * weighted_mean)
    return float(np.clip(shape, 0, 1))
