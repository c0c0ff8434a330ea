"""The kernels of a Gaussian process, and the tuning of their hyperparameters.

A kernel says how alike the outputs at two inputs are. Ours is the sum of three terms:

    k(a, b) = correlation(|m(a) - m(b)|²)  +  trend * (1 + a·b)  +  noise * [a is b]

The correlation is the squared exponential or Matérn's. The map m *warps* each feature by a
parabola, so that the process can vary faster at one end of its range. It then *shears* the features
into one another, so that a ridge need not lie along an axis. Last, it divides each by its length
scale. All of these are tuned by maximum marginal likelihood (Rasmussen and Williams, chapter 5).
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

# These limit L-BFGS-B's evaluations, and set its tolerance and its memory.
_SEARCH_LIMITS = {"maxfun": 100, "ftol": 1e-7, "maxcor": 30}
# This large loss turns the search away from a kernel matrix that cannot be factorised.
_SINGULAR_LOSS = 1e3
# This floor keeps the logarithm of the variance finite for a constant output.
_LEAST_VARIANCE = 1e-30
# A warp of 1 adds this share of a feature's square to the feature.
WARP_UNIT = 0.1

# It maps squared distances to correlations, and to their derivatives times -2.
Correlation = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def squared_exponential(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlation of a process that is smooth to every order."""
    values = np.exp(-0.5 * squares)
    return values, values


def matern(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Matérn's correlation of order 5/2, which allows sharp bends."""
    distances = np.sqrt(5 * squares)
    decay = np.exp(-distances)
    linear_part = (1 + distances) * decay
    return linear_part + 5 / 3 * squares * decay, 5 / 3 * linear_part


class _Prior(NamedTuple):
    """A normal prior, and the bounds and the typical step of the search."""

    mean: float
    deviation: float
    low: float
    high: float
    unit: float = 1.0


# A feature runs from -1 to 1. So the longest length scale in effect ignores its feature, and no
# allowed warp folds the feature back on itself.
_PRIORS = {
    "log_lengths": _Prior(np.log(3), 2, np.log(0.03), np.log(3000)),
    "log_noise": _Prior(0, np.inf, np.log(1e-13), np.log(10), unit=3),
    "log_trend": _Prior(0, np.inf, -15, 10, unit=5),
    "warps": _Prior(0, 1, -4.5, 4.5),
    "shears": _Prior(0, 0.5, -9, 9, unit=0.3),
}


@dataclass(frozen=True, kw_only=True)
class Covariance:
    """A kernel with its hyperparameters. Variances are relative to that of the correlated term.

    Fields:
        correlation: `squared_exponential` or `matern`.
        log_lengths: The logarithm of each length scale, of shape (n_features,).
        log_noise: The logarithm of the variance of the noise, of shape (1,).
        log_trend: The same for the linear trend. At minus infinity there is none.
        warps: The curvature of each feature, in `WARP_UNIT`, of shape (n_features,).
        shears: How much of each feature is added to each later one: the upper triangle of a matrix.
    """

    correlation: Correlation
    log_lengths: np.ndarray
    log_noise: np.ndarray
    log_trend: np.ndarray
    warps: np.ndarray
    shears: np.ndarray

    @classmethod
    def plain(cls, correlation: Correlation, n_features: int, length: float, noise: float) -> Self:
        """A kernel with no trend, warp or shear.

        The length is multiplied by the square root of the number of features, because the typical
        distance between two points grows in that way.
        """
        return cls(
            correlation=correlation,
            log_lengths=np.full(n_features, np.log(length * n_features**0.5)),
            log_noise=np.log([noise]),
            log_trend=np.array([-np.inf]),
            warps=np.zeros(n_features),
            shears=np.zeros(n_features * (n_features - 1) // 2),
        )

    @property
    def projection(self) -> np.ndarray:
        """The matrix that shears warped points and divides them by the length scales."""
        shear = np.eye(len(self.warps))
        shear[np.triu_indices(len(shear), 1)] = self.shears
        return shear / np.exp(self.log_lengths)

    def warped(self, points: np.ndarray) -> np.ndarray:
        """The points, with each feature bent by its parabola."""
        return points + WARP_UNIT * self.warps * points**2

    def matrix(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel between each pair of points, and the correlation's derivatives times -2."""
        from scipy.spatial.distance import cdist

        mapped = self.warped(points) @ self.projection
        correlations, slopes = self.correlation(cdist(mapped, mapped, "sqeuclidean"))
        matrix = correlations + np.exp(self.log_trend) * (1 + points @ points.T)
        matrix[np.diag_indices(len(points))] += np.exp(self.log_noise)
        return matrix, slopes


def negative_log_likelihood(
    kernel: Covariance, points: np.ndarray, targets: np.ndarray
) -> tuple[float, dict[str, np.ndarray]]:
    """Compute the negative log marginal likelihood, up to a constant, and its gradient.

    The signal's variance is profiled out: it is set to its maximum-likelihood value. scikit-learn's
    own gradient builds a matrix for each hyperparameter, and is several times slower.

    Args:
        kernel: The kernel and its hyperparameters.
        points: The features of the training rows, of shape (n_points, n_features).
        targets: Their standardised outputs, of shape (n_points,).

    Returns:
        The value, and its gradient with respect to each field of the kernel, by name.
    """
    from scipy.linalg import cho_factor, cho_solve, lapack

    matrix, slopes = kernel.matrix(points)
    # The matrix is symmetric, and LAPACK need not copy it if it is stored by columns.
    cholesky, _ = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    weights = cho_solve((cholesky, True), targets, check_finite=False)
    variance = max(targets @ weights / len(targets), _LEAST_VARIANCE)
    value = len(targets) / 2 * np.log(variance) + np.log(np.diag(cholesky)).sum()

    # LAPACK inverts from the Cholesky factor, and fills in only the lower triangle.
    triangle = lapack.dpotri(cholesky, lower=True, overwrite_c=True)[0]
    inverse = np.where(np.tri(len(points), dtype=bool), triangle, triangle.T)
    # Each `by_x` is the derivative of the value with respect to x, by the chain rule.
    by_matrix = (inverse - np.outer(weights, weights / variance)) / 2
    by_squares = -by_matrix * slopes / 2
    warped = kernel.warped(points)
    mapped = warped @ kernel.projection
    by_mapped = 4 * (by_squares.sum(axis=1)[:, None] * mapped - by_squares @ mapped)
    by_warped = by_mapped @ kernel.projection.T
    by_shear_matrix = warped.T @ by_mapped / np.exp(kernel.log_lengths)
    by_trend = by_matrix.sum() + np.sum(by_matrix @ points * points)
    return value, {
        "log_lengths": -np.sum(by_mapped * mapped, axis=0),
        "log_noise": np.exp(kernel.log_noise) * np.trace(by_matrix),
        "log_trend": np.exp(kernel.log_trend) * by_trend,
        "warps": WARP_UNIT * np.sum(by_warped * points**2, axis=0),
        "shears": by_shear_matrix[np.triu_indices(points.shape[1], 1)],
    }


class TunedKernel(NamedTuple):
    """The result of `tune`.

    Attributes:
        kernel: The kernel, with its best hyperparameters.
        free: The names of the fields that were tuned.
        loss: The negative log posterior, plus Akaike's penalty of 1 for each tuned number.
    """

    kernel: Covariance
    free: tuple[str, ...]
    loss: float


def tune(
    start: Covariance, free: Collection[str], points: np.ndarray, targets: np.ndarray
) -> TunedKernel:
    """Find the maximum a posteriori values of some hyperparameters, by L-BFGS-B.

    Args:
        start: Where the search begins. The other hyperparameters keep their values from it.
        free: The names of the fields to tune.
        points: The features of the training rows, of shape (n_points, n_features).
        targets: Their standardised outputs, of shape (n_points,).
    """
    from scipy.optimize import minimize

    sizes = [len(getattr(start, name)) for name in free]
    priors = np.repeat([_PRIORS[name] for name in free], sizes, axis=0)
    means, deviations, lows, highs, _ = priors.T

    def kernel_at(vector: np.ndarray) -> Covariance:
        pieces = np.split(vector, np.cumsum(sizes)[:-1])
        return replace(start, **dict(zip(free, pieces, strict=True)))  # type: ignore[arg-type]

    def loss_per_point(vector: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            value, gradients = negative_log_likelihood(kernel_at(vector), points, targets)
        except np.linalg.LinAlgError:
            return _SINGULAR_LOSS, np.zeros_like(vector)
        z_scores = (vector - means) / deviations
        value = value + z_scores @ z_scores / 2
        gradient = np.concatenate([gradients[name] for name in free]) + z_scores / deviations
        return value / len(points), gradient / len(points)

    # The search works in these units, in which the loss curves about as much along every axis.
    units = np.concatenate([_natural_units(start, name) for name in free])
    first = np.concatenate([getattr(start, name) for name in free]).clip(lows, highs)

    def loss_in_units(vector: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = loss_per_point(vector * units)
        return loss, gradient * units

    result = minimize(
        loss_in_units,
        first / units,
        jac=True,
        method="L-BFGS-B",
        bounds=np.column_stack([lows / units, highs / units]),
        options=_SEARCH_LIMITS,
    )
    loss = result.fun * len(points) + len(first)
    return TunedKernel(kernel_at(result.x * units), tuple(free), loss)


def _natural_units(kernel: Covariance, name: str) -> np.ndarray:
    """A step in each number of one field that changes the likelihood about as much as any other."""
    if name == "shears":
        # A feature that hardly matters soon upsets one that does, if it is added to it.
        lengths = np.exp(kernel.log_lengths)
        ratios = np.minimum(lengths / lengths[:, None], 1)
        return _PRIORS[name].unit * ratios[np.triu_indices(len(lengths), 1)]
    return np.full(len(getattr(kernel, name)), _PRIORS[name].unit)
