"""A Gaussian process as a surrogate, which is also known as kriging.

This is one of the candidates that `compile` tries, and one of the corrections that `adapt` tries.
`kernels` describes its kernel. A *scaling* is a choice of whether to take logarithms of the inputs,
and of the output through its `Link`. The steps are:

1. On a few rows, tune a simple kernel for each scaling, and keep the scaling with the greatest
   marginal likelihood.
2. On those rows, try each correlation, first with warps and then with shears too. Keep the kernel
   that is best by Akaike's criterion.
3. Tune that kernel again, on more rows.
4. Solve for the weights of the posterior mean, on all the rows that the process keeps.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from surrogatelib.numeric.export.builder import FormulaBuilder, SymbolicMatrix
from surrogatelib.numeric.models.kernels import (
    WARP_UNIT,
    Correlation,
    Covariance,
    TunedKernel,
    matern,
    squared_exponential,
    tune,
)
from surrogatelib.numeric.models.model import NumericModel
from surrogatelib.numeric.models.parts import Arrays, Part
from surrogatelib.numeric.models.scaling import Link, ScaledFeatures
from surrogatelib.numeric.models.training_set import TrainingSet

# Each step takes time in proportion to the cube of its number of rows, so these limit the rows.
_ROWS_TO_CHOOSE_BY = 150
_ROWS_TO_TUNE_BY = 500
_ROWS_TO_TUNE_A_CORRECTION_BY = 200
_MOST_ROWS = 2000

# The hyperparameters that each kind of kernel tunes.
_PLAIN = ("log_lengths", "log_noise")
_WITH_TREND = (*_PLAIN, "log_trend")
_WARPED = (*_WITH_TREND, "warps")
_SHEARED = (*_WARPED, "shears")
# Warps and shears are tried only with this many rows for each number that is then tuned.
_ROWS_PER_HYPERPARAMETER = 1.1

# A search starts from a smooth guess and from a rough one. Each is a length scale and a noise.
_STARTS = ((1, 1e-4), (0.3, 1e-2))
# A search that refines an earlier result first adds this to the log noise, since more rows or
# another kernel can need more.
_LOG_NOISE_RAISE = 2

# A prediction is a sum of terms that nearly cancel. If the norm of the weights, relative to the
# output, is below this, rounding stays under a billionth, so every exported form gives one answer.
_LARGEST_WEIGHT_NORM = 5e5
# An output that comes near 0 counts as having a spread of at most this many times its size.
_LARGEST_RELATIVE_SPREAD = 3
_RETUNINGS = 2
_NOISE_STEP = 2


@dataclass(frozen=True)
class GaussianProcess(NumericModel):
    """A candidate: a Gaussian process with a length scale for each input, on up to 2,000 rows.

    It suits a continuous program with few runs. Each row that it keeps makes it slower. The kernel
    is the squared exponential or Matérn's, with a linear trend. It may warp the inputs, and turn to
    follow a ridge. All of that is chosen by maximum marginal likelihood.
    """

    @property
    def name(self) -> str:
        """The candidate's name in reports."""
        return "Gaussian process"

    def fit_parts(self, training: TrainingSet) -> list[Part]:
        """Fit a process to each output."""
        return [_fit_output(training, output) for output in training.outputs]


class GaussianProcessPart(Part):
    """The posterior mean of a plain process, as a correction has: a sum of Gaussian bumps.

    Its arrays are the `points`, of shape (n_points, n_features), the `lengths`, of shape
    (n_features,), and the `weights`, of shape (n_points,).
    """

    kind = "gaussian-process"

    @property
    def cost(self) -> float:
        """Rough nanoseconds for a row, at 4 for each point and 0.1 for each feature of a point."""
        return 4 * self.arrays["weights"].size + 0.1 * self.arrays["points"].size

    def export(self, graph: FormulaBuilder, features: SymbolicMatrix) -> SymbolicMatrix:
        """Write the posterior mean."""
        lengths = self.arrays["lengths"]
        scaled = graph.multiply(features, 1 / lengths[:, None])
        exponents = graph.squared_distances(self.arrays["points"] / lengths, scaled, factor=-0.5)
        return graph.matmul(self.arrays["weights"][None], graph.exp(exponents))

    @classmethod
    def fit_correction(
        cls, features: np.ndarray, targets: np.ndarray, training: TrainingSet
    ) -> Arrays:
        """Fit a process that is tuned only once, on few rows, since `adapt` fits many of them."""
        few = training.subsample(_ROWS_TO_TUNE_A_CORRECTION_BY)
        starts = _plain_starts(squared_exponential, features.shape[1])
        kernel = _best(tune(start, _PLAIN, features[few], targets[few]) for start in starts).kernel
        kept = training.subsample(_MOST_ROWS)
        _, weights = posterior_weights(kernel, features[kept], targets[kept])
        return {"points": features[kept], "lengths": np.exp(kernel.log_lengths), "weights": weights}


class WarpedProcessPart(Part):
    """The posterior mean of a process with warps, shears and a trend, and a squared exponential.

    Its arrays are the `projection`, of shape (n_features, 2 * n_features), which maps the features
    and their squares to a point; the training rows as such points, the `centres`; their `weights`;
    and the `trend`, which is a constant and then a slope for each feature.
    """

    kind = "warped-process"
    nanoseconds_per_point = 4

    @property
    def cost(self) -> float:
        """Rough nanoseconds for a row, with 0.1 for each feature of a point."""
        centres = self.arrays["centres"]
        return self.nanoseconds_per_point * len(centres) + 0.1 * centres.size

    def export(self, graph: FormulaBuilder, features: SymbolicMatrix) -> SymbolicMatrix:
        """Write the posterior mean: the trend, plus a weighted sum of correlations."""
        with_squares = graph.stack([features, graph.multiply(features, features)])
        point = graph.matmul(self.arrays["projection"], with_squares)
        weights = self.arrays["weights"]
        # Correlations are often near 1. Taking 1 from each leaves smaller terms to cancel.
        bumps = graph.matmul(weights[None], graph.subtract(self.correlations(graph, point), 1.0))
        constant = self.arrays["trend"][0] + weights.sum()
        trend = graph.add(graph.matmul(self.arrays["trend"][None, 1:], features), constant)
        return graph.add(trend, bumps)

    def correlations(self, graph: FormulaBuilder, point: SymbolicMatrix) -> SymbolicMatrix:
        """Write the correlation of a point with each centre."""
        return graph.exp(graph.squared_distances(self.arrays["centres"], point, factor=-0.5))


class MaternProcessPart(WarpedProcessPart):
    """The same with Matérn's correlation of order 5/2."""

    kind = "matern-process"
    nanoseconds_per_point = 8

    def correlations(self, graph: FormulaBuilder, point: SymbolicMatrix) -> SymbolicMatrix:
        """Write (1 + r + r² / 3) exp(-r), where r is √5 times the distance to each centre."""
        squares = graph.squared_distances(self.arrays["centres"], point, factor=5)
        squares = graph.maximum(squares, 0.0)  # rounding can make one negative
        distances = graph.sqrt(squares)
        polynomial = graph.add(graph.add(distances, 1.0), graph.multiply(squares, 1 / 3))
        return graph.multiply(polynomial, graph.exp(graph.negate(distances)))


def _fit_output(training: TrainingSet, output: int) -> Part:
    """Fit a process to one output, by the steps at the top of this module."""
    labels = training.labels[:, output]
    few = training.subsample(_ROWS_TO_CHOOSE_BY)
    features, link, simple = _choose_scaling(training, output, few)

    def points_and_targets(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return features(training.rows[indices]), link.targets(labels[indices])

    tuned = _choose_kernel(simple, *points_and_targets(few))
    more = training.subsample(_ROWS_TO_TUNE_BY)
    if len(more) > len(few):
        tuned = _refined(tuned.kernel, tuned.free, *points_and_targets(more))

    points, targets = points_and_targets(training.subsample(_MOST_ROWS))
    spread = _relative_spread(link, labels)
    kernel, weights = posterior_weights(tuned.kernel, points, targets, spread)
    for _ in range(_RETUNINGS):
        if kernel.log_noise <= tuned.kernel.log_noise:
            break
        # The noise had to be raised, and other length scales suit that much.
        free = [name for name in tuned.free if name != "log_noise"]
        tuned = tune(kernel, free, *points_and_targets(more))
        less_noise = replace(tuned.kernel, log_noise=kernel.log_noise - _LOG_NOISE_RAISE)
        kernel, weights = posterior_weights(less_noise, points, targets, spread)

    projection = kernel.projection.T
    arrays = {
        "projection": np.hstack([projection, projection * WARP_UNIT * kernel.warps]),
        "centres": kernel.warped(points) @ kernel.projection,
        "weights": weights,
        "trend": np.exp(kernel.log_trend) * np.append(weights.sum(), weights @ points),
    }
    kind = MaternProcessPart if kernel.correlation is matern else WarpedProcessPart
    return kind(logs=features.logs, outputs=(output,), links=(link,), arrays=arrays)


def _relative_spread(link: Link, labels: np.ndarray) -> float:
    """The share by which the output changes, at most, when its target changes by 1."""
    with np.errstate(divide="ignore"):
        shares = link.derivative(labels) / abs(labels)
    return min(shares.max(), _LARGEST_RELATIVE_SPREAD)


def _choose_scaling(
    training: TrainingSet, output: int, indices: np.ndarray
) -> tuple[ScaledFeatures, Link, TunedKernel]:
    """Step 1. Only the winner is searched again from the second start."""
    rows = training.rows[indices]
    labels = training.labels[indices, output]
    n_features = training.features(rows[:1]).shape[1]
    first_start, *other_starts = [
        replace(start, log_trend=np.zeros(1)) for start in _plain_starts(matern, n_features)
    ]
    attempts = []
    for features, link in training.scalings(output):
        tuned = tune(first_start, _WITH_TREND, features(rows), link.targets(labels))
        # With the log Jacobian of the link, this is the likelihood of the original labels, so that
        # different links can be compared.
        loss = tuned.loss + np.log(link.derivative(labels)).sum()
        attempts.append((loss, features, link, tuned))
    _, features, link, tuned = min(attempts, key=lambda attempt: attempt[0])
    others = [
        tune(start, _WITH_TREND, features(rows), link.targets(labels)) for start in other_starts
    ]
    return features, link, _best([tuned, *others])


def _choose_kernel(simple: TunedKernel, points: np.ndarray, targets: np.ndarray) -> TunedKernel:
    """Step 2. Each richer kernel starts from the one before it."""
    # The squared exponential falls off more slowly at first, so it needs shorter length scales.
    smooth_start = replace(
        simple.kernel,
        correlation=squared_exponential,
        log_lengths=simple.kernel.log_lengths - np.log(2),
    )
    attempts = [simple, _refined(smooth_start, simple.free, points, targets)]
    for tuned in tuple(attempts):
        for free in (_WARPED, _SHEARED):
            count = sum(len(getattr(tuned.kernel, name)) for name in free)
            if _ROWS_PER_HYPERPARAMETER * count <= len(points):
                tuned = _refined(tuned.kernel, free, points, targets)
                attempts.append(tuned)
    return _best(attempts)


def _plain_starts(correlation: Correlation, n_features: int) -> list[Covariance]:
    return [Covariance.plain(correlation, n_features, length, noise) for length, noise in _STARTS]


def _refined(
    kernel: Covariance, free: tuple[str, ...], points: np.ndarray, targets: np.ndarray
) -> TunedKernel:
    start = replace(kernel, log_noise=kernel.log_noise + _LOG_NOISE_RAISE)
    return tune(start, free, points, targets)


def _best(attempts: Iterable[TunedKernel]) -> TunedKernel:
    return min(attempts, key=lambda tuned: tuned.loss)


def posterior_weights(
    kernel: Covariance, points: np.ndarray, targets: np.ndarray, relative_spread: float = 1.0
) -> tuple[Covariance, np.ndarray]:
    """Solve for the weight of each point in the posterior mean.

    The kernel matrix can be singular, or give huge weights. More noise cures both.

    Returns:
        The kernel with as much noise as that took, and the weights.
    """
    from scipy.linalg import cho_factor, cho_solve

    matrix, _ = kernel.matrix(points)
    while True:
        with suppress(np.linalg.LinAlgError):
            weights = cho_solve(cho_factor(matrix, check_finite=False), targets)
            if relative_spread * np.linalg.norm(weights) <= _LARGEST_WEIGHT_NORM:
                return kernel, weights
        matrix[np.diag_indices(len(points))] += (_NOISE_STEP - 1) * np.exp(kernel.log_noise)
        kernel = replace(kernel, log_noise=kernel.log_noise + np.log(_NOISE_STEP))
