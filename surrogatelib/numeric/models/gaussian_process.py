"""A Gaussian process as a surrogate."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from surrogatelib.numeric.models.model import Model, Task
from surrogatelib.numeric.models.parts import Part

_ROWS_TO_CHOOSE_BY, _ROWS_TO_TUNE_BY, MOST_ROWS = 150, 500, 2000
_LENGTHS, _NOISE = np.log([0.03, 3000]), np.log([1e-13, 10])
_USUAL_LENGTH, _DOUBT = np.log(3), 2.0  # a weak prior on each length's logarithm


def _inverse(points: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple]:
    scaled = points / np.exp(logs[:-1])
    kernel = np.exp(-0.5 * cdist(scaled, scaled, "sqeuclidean"))
    factor = cho_factor(kernel + np.exp(logs[-1]) * np.eye(len(points)), True, check_finite=False)
    lower = np.tril(lapack.dpotri(factor[0], lower=True)[0])
    return kernel, lower + np.tril(lower, -1).T, factor


def surprise(logs: np.ndarray, points: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """Minus the log likelihood at the best amplitude, less a constant; and its gradient.

    `logs` has the logarithms of each length and then of the noise. scikit-learn's own gradient
    builds a matrix for each length, and is several times slower.
    """
    kernel, inverse, factor = _inverse(points, logs)
    weights = cho_solve(factor, targets, check_finite=False)
    variance = max(targets @ weights / len(targets), 1e-30)
    slopes = inverse - np.outer(weights, weights / variance)
    pulls, scaled = slopes * kernel, points / np.exp(logs[:-1])
    by_length = pulls.sum(1) @ scaled**2 - ((pulls @ scaled) * scaled).sum(0)
    value = len(targets) / 2 * np.log(variance) + np.log(np.diag(factor[0])).sum()
    return value, np.append(by_length, np.exp(logs[-1]) * np.trace(slopes) / 2)


def tune(points: np.ndarray, targets: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """The likeliest logarithms of the lengths and the noise."""
    count = points.shape[1]

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            value, gradient = surprise(logs, points, targets)
        except LinAlgError:
            return 1e3, np.zeros_like(logs)
        odd = np.append(logs[:-1] - _USUAL_LENGTH, 0) / _DOUBT
        return (value + odd @ odd / 2) / len(points), (gradient + odd / _DOUBT) / len(points)

    starts = [
        np.log([*[length * count**0.5] * count, noise])
        for length, noise in ((1, 1e-4), (0.3, 1e-2))
    ]
    bounds, limits = [*[_LENGTHS] * count, _NOISE], {"maxfun": 60, "ftol": 1e-5, "maxls": 8}
    results = [
        minimize(objective, each, jac=True, method="L-BFGS-B", bounds=bounds, options=limits)
        for each in (starts if start is None else [start + np.append(np.zeros(count), 2)])
    ]
    return min(results, key=lambda result: result.fun).x


def fit_process(points: np.ndarray, targets: np.ndarray, logs: np.ndarray) -> dict[str, np.ndarray]:
    """The arrays of the process with these lengths and this noise."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF

    lengths, noise = np.exp(logs[:-1]), np.exp(logs[-1])
    while True:
        try:
            process = GaussianProcessRegressor(RBF(lengths), alpha=noise, optimizer=None)
            weights = process.fit(points, targets).alpha_
        except LinAlgError:  # more rows than it was tuned on can need more noise
            noise *= 10
        else:
            return {"points": points, "lengths": lengths, "weights": weights}


@dataclass(frozen=True)
class GaussianProcess(Model):
    """A candidate: a Gaussian process with a length for each input, on up to 2,000 rows.

    It suits a smooth program with few runs. Each row that it keeps makes it slower.
    """

    @property
    def name(self) -> str:
        """What reports call it."""
        return "Gaussian process"

    def _parts(self, task: Task) -> list[Part]:
        return [self._part(task, output) for output in range(task.labels.shape[1])]

    def _part(self, task: Task, output: int) -> Part:
        few, labels, results = task.some(_ROWS_TO_CHOOSE_BY), task.labels[:, output], []
        for features, link in task.options(output):
            points, targets = features(task.rows[few]), link.targets(1, labels[few])
            logs = tune(points, targets)
            # The slopes make likelihoods through different links comparable.
            value = surprise(logs, points, targets)[0] + np.log(link.slope(labels[few])).sum()
            results.append((value, features, link, logs))
        _, features, link, logs = min(results, key=lambda result: result[0])
        kept, more = task.some(MOST_ROWS), task.some(_ROWS_TO_TUNE_BY)
        if len(more) > len(few):
            logs = tune(features(task.rows[more]), link.targets(1, labels[more]), logs)
        arrays = fit_process(features(task.rows[kept]), link.targets(1, labels[kept]), logs)
        return Part("gaussian-process", features.logs, (output,), (link,), arrays)
