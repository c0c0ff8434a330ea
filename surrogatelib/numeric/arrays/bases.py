"""Reduce arrays to their principal components.

The runs of a simulator are usually close to a mean array plus a weighted sum of a few patterns. The
weights are the *scores*, and any model of plain numbers can predict them. This is also known as
proper orthogonal decomposition, or as the basis approach of Higdon et al. (2008).

A peak that moves from run to run needs many patterns, and its height multiplies all their scores.
Such arrays are first *levelled*: each is divided by its own size, which becomes one more score, and
a logarithm then flattens the peak.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from surrogatelib.numeric.export.builder import FormulaBuilder, SymbolicMatrix

MOST_COMPONENTS = 48  # of one output; each needs a model of its own
_RUNS_PER_COMPONENT = 3  # later ones could not be learned from the runs
_ALWAYS_ALLOWED = 10
# A variance below this share of the largest, or of the mean square, is only rounding.
_ROUNDING_VARIANCE = 1e-14
_ROUNDING_SQUARE = 1e-26

_FEWEST_COMPONENTS_TO_LEVEL = 12
_LEVELLING_OFFSET = 0.1  # of an array's size; it is added before the logarithm
_LEAST_SIZE = 1e-4  # of the largest array's, for all to be levelled


@dataclass(frozen=True)
class ArrayBasis:
    """One output as `mean + scores @ patterns`, or as a simple function of that.

    Fields:
        mean: Its shape is (n_numbers,).
        patterns: Orthonormal rows, of shape (n_components, n_numbers). A constant output has none.
        is_logarithmic: Whether those describe the output's logarithm.
        floor: For levelled arrays, what their sizes are measured from. The first score is then the
            logarithm of the size, and its pattern is all 0.
    """

    mean: np.ndarray
    patterns: np.ndarray
    is_logarithmic: bool = False
    floor: float | None = None

    @classmethod
    def of(cls, arrays: np.ndarray, allowed_rms: float, is_logarithmic: bool = False) -> Self:
        """The fewest components that leave so small a root mean square error, within limits.

        There are far fewer runs than numbers, so the components come from the runs' Gram matrix.
        This is Sirovich's method of snapshots, whose time grows in step with the numbers.

        Args:
            arrays: A row for each run, of shape (n_runs, n_numbers).
            allowed_rms: The error to leave, in the logarithm if that is used.
            is_logarithmic: Whether to take logarithms first.
        """
        if arrays.shape[1] == 1:  # a single number is its own score, so a model may take its log
            is_constant = not np.ptp(arrays)
            return cls(arrays[0] * is_constant, np.ones((0 if is_constant else 1, 1)))
        values = np.log(arrays) if is_logarithmic else arrays
        mean = values.mean(axis=0)
        centred = values - mean
        variances, vectors = np.linalg.eigh(centred @ centred.T / centred.size)
        variances = variances[::-1]
        left_before = np.cumsum(variances[::-1])[::-1]  # if this and all later ones were dropped
        rounding = max(_ROUNDING_VARIANCE * variances[0], _ROUNDING_SQUARE * np.mean(mean**2))
        is_needed = (left_before > allowed_rms**2) & (variances > rounding)
        is_needed[0] = variances[0] > rounding
        learnable = max(len(arrays) // _RUNS_PER_COMPONENT, _ALWAYS_ALLOWED)
        count = min(int(is_needed.sum()), MOST_COMPONENTS, learnable, max(1, len(arrays) - 2))
        patterns = vectors[:, ::-1][:, :count].T @ centred
        patterns /= np.linalg.norm(patterns, axis=1, keepdims=True)
        return cls(mean, patterns, is_logarithmic)

    @classmethod
    def plain_or_levelled(cls, arrays: np.ndarray, allowed_rms: float) -> Self:
        """If the arrays need many components, level them, provided that as many then fit better."""
        plain = cls.of(arrays, allowed_rms)
        if len(plain.patterns) < _FEWEST_COMPONENTS_TO_LEVEL:
            return plain
        floor = float(arrays.min())
        shapes, sizes = _levelled(arrays, floor)
        if sizes.min() <= _LEAST_SIZE * sizes.max():
            return plain
        of_shapes = cls.of(shapes, 0)
        patterns = np.vstack([np.zeros_like(plain.mean), of_shapes.patterns[: len(plain.patterns)]])
        levelled = replace(of_shapes, patterns=patterns, is_logarithmic=True, floor=floor)
        return min(plain, levelled, key=lambda basis: basis._miss(arrays))

    def _miss(self, arrays: np.ndarray) -> float:
        rebuilt = self.arrays(self.scores(arrays))
        rebuilt -= arrays
        return float(np.linalg.norm(rebuilt))

    def scores(self, arrays: np.ndarray) -> np.ndarray:
        """The scores of the arrays that it was made from, of shape (n_runs, n_components)."""
        if self.floor is None:
            values = np.log(arrays) if self.is_logarithmic else arrays
            return (values - self.mean) @ self.patterns.T
        shapes, sizes = _levelled(arrays, self.floor)
        shapes -= self.mean
        return np.column_stack([np.log(sizes), shapes @ self.patterns[1:].T])

    def arrays(self, scores: np.ndarray, numbers: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The inverse of `scores`, for all of each array's numbers or only some."""
        sums = scores @ self.patterns[:, numbers]
        sums += self.mean[numbers]
        return self._finish(sums, scores[:, :1])

    def at(self, scores: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """For each row of scores, just one number of its array."""
        sums = np.einsum("ij,ji->i", scores, self.patterns[:, numbers]) + self.mean[numbers]
        return self._finish(sums[:, None], scores[:, :1])[:, 0]

    def _finish(self, sums: np.ndarray, first_scores: np.ndarray) -> np.ndarray:
        """Undo any logarithm and levelling, in place, since the arrays may be large."""
        if self.is_logarithmic:
            np.exp(sums, out=sums)
        if self.floor is not None:
            sums -= _LEVELLING_OFFSET
            sums *= np.exp(first_scores)
            sums += self.floor
        return sums

    def describe_finish(
        self, graph: FormulaBuilder, sums: SymbolicMatrix, scores: SymbolicMatrix
    ) -> SymbolicMatrix:
        """Write `_finish`. The scores have a row of ones before the first."""
        values = graph.exp(sums) if self.is_logarithmic else sums
        if self.floor is None:
            return values
        sizes = graph.exp(graph.take_rows(scores, np.array([1])))
        return graph.add(
            graph.multiply(graph.subtract(values, _LEVELLING_OFFSET), sizes), self.floor
        )


def _levelled(arrays: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Each array's flattened shape, and its size, which is a root mean square."""
    shapes = arrays - floor
    sizes = np.linalg.norm(shapes, axis=1) / np.sqrt(arrays.shape[1])
    shapes /= np.where(sizes > 0, sizes, 1)[:, None]
    shapes += _LEVELLING_OFFSET
    return np.log(shapes, out=shapes), sizes
