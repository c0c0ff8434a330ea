"""A sparse polynomial as a surrogate."""

import itertools
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from surrogatelib.core.errors import UserError
from surrogatelib.numeric.models.model import Model, Task
from surrogatelib.numeric.models.parts import Part
from surrogatelib.numeric.models.scaling import Features, Link

_MOST_DEGREE = 16
_MOST_OFFERED, _OFFERED_A_ROW, _OFFERED_AT_FIRST = 3500, 12, 300  # terms to choose among
_MOST_TERMS = 400
_ROWS_TO_CHOOSE_BY = 1500
_MOST_ROWS = 50_000


def _factors(highest_powers: Sequence[int], degree: int) -> np.ndarray:
    """Every term up to this degree, as a column of places in the table of `_basis`."""
    features, terms = len(highest_powers), []
    for total in range(degree + 1):
        for picked in itertools.combinations_with_replacement(range(features), total):
            powers = {at: picked.count(at) for at in picked}
            if all(power <= highest_powers[at] for at, power in powers.items()):
                terms.append([1 + (power - 1) * features + at for at, power in powers.items()])
    return np.array(list(itertools.zip_longest(*terms, fillvalue=0)), np.int64)


def _highest_powers(features: np.ndarray) -> list[int]:
    """For each feature, the highest power that its values can tell from the lower ones.

    On three levels a cubic equals some parabola, but between them it does not.
    """
    return [max(1, len(np.unique(column)) - 1) for column in features.T]


def _basis(features: np.ndarray, factors: np.ndarray, degree: int) -> np.ndarray:
    """Each term's value on each row: a product of Legendre polynomials."""
    legendre = np.polynomial.legendre.legvander(features, degree)[:, :, 1:]
    table = np.vstack([np.ones(len(features)), legendre.T.reshape(-1, len(features))])
    return math.prod(table[places] for places in factors).T  # type: ignore[union-attr]


def choose_terms(basis: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns to keep, and by how much a fit to them misses each row that it leaves out.

    Orthogonal matching pursuit puts the columns in order. One QR factorisation then gives the
    leave-one-out error of every length of that list. It is raised by the factor of Chapelle, Vapnik
    and Bengio (2002), since with many terms for few rows it is too hopeful.
    """
    from sklearn.linear_model import orthogonal_mp

    rows, rest = len(basis), basis[:, 1:] - basis[:, 1:].mean(0)
    norms = np.linalg.norm(rest, axis=0)
    varied = np.flatnonzero(norms > 1e-9)
    order = np.zeros(1, int)
    if len(varied) and targets.std() > 1e-12:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # it says when it can stop early
            path = orthogonal_mp(
                rest[:, varied] / norms[varied],
                targets - targets.mean(),
                n_nonzero_coefs=min(len(varied), _MOST_TERMS, max(1, rows // 2)),
                return_path=True,
            )
        used = path.reshape(len(varied), -1) != 0
        picked = np.flatnonzero(used.any(1))
        if len(picked):
            order = np.append(0, 1 + varied[picked[np.argsort(used[picked].argmax(1))]])
    q, r = np.linalg.qr(basis[:, order] / np.sqrt(np.mean(basis[:, order] ** 2, 0)))
    sound = np.logical_and.accumulate(abs(np.diag(r)) > 1e-7).sum()
    q, r, counts = q[:, :sound], r[:sound, :sound], np.arange(1, sound + 1)
    residuals = targets[:, None] - np.cumsum(q * (targets @ q), 1)
    trace = np.cumsum((solve_triangular(r, np.eye(sound)) ** 2).sum(0))
    misses = residuals / np.maximum(1 - np.cumsum(q**2, 1), 1e-9)
    misses *= np.sqrt(rows / np.maximum(rows - counts, 1) * (1 + trace))
    best = int(np.argmin(np.mean(misses**2, 0) + 1e-24 * counts))
    return order[: best + 1], misses[:, best]


def fit_linear(features: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    """The arrays of a ridge regression on the features; with no features, of the constant 0."""
    from sklearn.linear_model import RidgeCV

    coefficients = np.zeros(1)
    if features.shape[1]:
        fitted = RidgeCV(np.logspace(-6, 3, 19)).fit(features, targets)
        coefficients = np.append(fitted.intercept_, fitted.coef_)
    factors = np.arange(len(coefficients))[None]
    return {"degree": np.array([1]), "factors": factors, "coefficients": coefficients}


@dataclass(frozen=True)
class Polynomial(Model):
    """A candidate: a polynomial of at most this `degree`, with only the terms that help.

    It suits a smooth program, above all one near a product of powers, and is fast.
    """

    degree: int | None = None

    @property
    def name(self) -> str:
        """What reports call it."""
        return "Polynomial" + f"-{self.degree}" * (self.degree is not None)

    def _parts(self, task: Task) -> list[Part]:
        if self.degree is not None and self.degree < 1:
            raise UserError(f"a polynomial needs a degree of 1 or more; got {self.degree}")
        return [self._part(task, output) for output in range(task.labels.shape[1])]

    def _part(self, task: Task, output: int) -> Part:
        some, labels = task.some(_ROWS_TO_CHOOSE_BY), task.labels[:, output]

        def tried(features: Features, link: Link, degree: int) -> tuple:
            values = features(task.rows[some])
            factors = _factors(_highest_powers(values), degree)
            basis = _basis(values, factors, degree)
            kept, misses = choose_terms(basis, link.targets(1, labels[some]))
            return task.error(output, link, some, misses), features, link, degree, factors[:, kept]

        options = task.options(output)
        count = options[0][0](task.rows[:1]).shape[1]
        offered = min(_MOST_OFFERED, max(_OFFERED_A_ROW * len(some), _OFFERED_AT_FIRST))
        first, last = (self._highest(count, most) for most in (_OFFERED_AT_FIRST, offered))
        # The view is chosen at a modest degree, and then the degree for that view.
        results = [tried(*option, min(first, 6)) for option in options]
        _, features, link, *_ = min(results, key=lambda result: result[0])
        ladder = {*np.geomspace(1, last, 8).round().astype(int).tolist()} - {min(first, 6)}
        results += [tried(features, link, degree) for degree in sorted(ladder)]
        _, features, link, degree, factors = min(results, key=lambda result: result[0])

        factors = factors[: max(1, factors.any(1).sum())]
        degree, rows = max(1, math.ceil(factors.max() / count)), task.some(_MOST_ROWS)
        basis = _basis(features(task.rows[rows]), factors, degree)
        coefficients = np.linalg.lstsq(basis, link.targets(1, labels[rows]), rcond=None)[0]
        arrays = {"degree": np.array([degree]), "factors": factors, "coefficients": coefficients}
        return Part("polynomial", features.logs, (output,), (link,), arrays)

    def _highest(self, features: int, most_terms: int) -> int:
        degrees = range(1, min(self.degree or _MOST_DEGREE, _MOST_DEGREE) + 1)
        return max([1, *(d for d in degrees if math.comb(features + d, d) <= most_terms)])
