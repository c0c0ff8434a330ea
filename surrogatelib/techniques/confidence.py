"""How large a surrogate's true error could be, given its errors on a sample."""

import math
from dataclasses import dataclass

import numpy as np

from surrogatelib.core.metrics import Metric

# Errors are skewed, and a sample that misses their tail has a low mean and a low spread at once.
# So the upper limit is further out than the 1.6 standard errors of a normal 95%.
STANDARD_ERRORS = 3
LARGEST_BLIND_SPOT = 0.05
FEWEST_SURE_RUNS = 60  # whose blind spot is that large

_RAREST = 1e-5  # the tail is followed out to the error of one input in so many
_HEAVIEST_TAIL = 1.0  # the index of a simple pole, such as 1 / (1 - x)
_FEWEST_FOR_A_TAIL = 20


def blind_spot(runs: int) -> float:
    """The share of the inputs that this many random runs may well have missed altogether.

    This is the rule of three: all N runs miss a region of 3 / N in one sample of twenty.
    """
    return min(1.0, 3 / runs)


@dataclass(frozen=True)
class Losses:
    """A surrogate's losses on held-out runs: an array for each output, with a loss for each run."""

    by_output: list[np.ndarray]
    metric: Metric

    @classmethod
    def of(
        cls, metric: Metric, predicted: np.ndarray, true: np.ndarray, runs: np.ndarray | None = None
    ) -> "Losses":
        """The losses where the metric is defined.

        Rows that have the same number in `runs` are not independent, so they count as their mean.
        """
        predicted = np.reshape(predicted, (len(true), -1))
        true = np.reshape(true, (len(true), -1))
        runs = np.arange(len(true)) if runs is None else runs
        with np.errstate(all="ignore"):
            losses = np.nan_to_num(metric.losses(predicted, true), nan=np.inf, posinf=np.inf)
        by_output = []
        for column, is_defined in zip(losses.T, metric.defined(true).T, strict=True):
            totals = np.bincount(runs[is_defined], column[is_defined])
            counts = np.bincount(runs[is_defined])
            by_output.append(totals[counts > 0] / counts[counts > 0])
        return cls(by_output, metric)

    @property
    def error(self) -> float:
        """The error of the worst output."""
        means = [losses.mean() if len(losses) else math.inf for losses in self.by_output]
        return float(self.metric.root(max(means)))

    @property
    def normal_limit(self) -> float:
        """The worst output's mean loss plus three standard errors, as an error."""
        return float(self.metric.root(max(map(_normal_limit, self.by_output))))

    @property
    def tail_limit(self) -> float:
        """The worst output's error if the tail of its losses goes on as it began."""
        means = [_mean_with_tail(losses, self.metric.power) for losses in self.by_output]
        return float(self.metric.root(max(means)))

    @property
    def limit(self) -> float:
        """The upper confidence limit of the error: the greater of those two."""
        return max(self.normal_limit, self.tail_limit)


def _normal_limit(losses: np.ndarray) -> float:
    if len(losses) < 2 or not np.isfinite(losses).all():
        return math.inf
    with np.errstate(over="ignore"):
        standard_error = losses.std(ddof=1) / math.sqrt(len(losses))
    return float(losses.mean() + STANDARD_ERRORS * standard_error)


def _mean_with_tail(losses: np.ndarray, power: int) -> float:
    """The mean loss, plus what inputs rarer than any in the sample would add.

    Beyond the largest loss the tail is taken to be Pareto's: the loss that one input in N / u
    passes is `largest * u ** -index`. Its integral is what the sample has not seen.
    """
    if not len(losses) or not np.isfinite(losses).all():
        return math.inf
    count = len(losses)
    if count < _FEWEST_FOR_A_TAIL or count * _RAREST >= 1:
        return float(losses.mean())
    index = min(tail_index(losses), power * _HEAVIEST_TAIL)
    rarities = np.geomspace(count * _RAREST, 1, 200)
    middles = np.sqrt(rarities[1:] * rarities[:-1])
    unseen = losses.max() * np.sum(middles**-index * np.diff(rarities))
    return float(losses.mean() + unseen / count)


def tail_index(values: np.ndarray) -> float:
    """Hill's estimate of how heavy the upper tail is. From 1 up, such a tail has no mean.

    It is the mean logarithm of the ratio of the √N largest values to the next.
    """
    ordered = np.sort(values)[::-1]
    count = math.isqrt(len(ordered))
    if ordered[count] <= 0:
        return 0.0  # nearly all are exact, so the few misses are a jump's and have no tail
    return float(np.mean(np.log(ordered[:count] / ordered[count])))
