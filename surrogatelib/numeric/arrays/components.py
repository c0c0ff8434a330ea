"""Predict arrays by predicting the few scores that weigh their principal components (`bases`)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from surrogatelib.core.examples import Examples
from surrogatelib.core.io.surrogate_folders import Header, StoredSurrogate
from surrogatelib.core.spaces.arrays import ArrayLayout
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.numeric.arrays.bases import ArrayBasis
from surrogatelib.numeric.export.builder import FormulaBuilder, SymbolicMatrix
from surrogatelib.numeric.models.surrogate import NumericSurrogate

# It fits a model of plain numbers, given their columns and the examples.
FitScores = Callable[[Columns, Examples], NumericSurrogate]


@dataclass(frozen=True)
class ComponentModel:
    """A model of the scores, and a basis for each part of a run's row.

    Fields:
        of_scores: It predicts the scores of all the bases, side by side.
        bases: One for each output, and then one for each start and end of an axis.
    """

    of_scores: NumericSurrogate
    bases: tuple[ArrayBasis, ...]

    @classmethod
    def fit(
        cls, box: Box, examples: Examples, bases: Sequence[ArrayBasis], fit_scores: FitScores
    ) -> Self:
        """Fit a model to the scores that these bases give the examples."""
        ends = np.cumsum([len(basis.mean) for basis in bases])[:-1]
        pieces = np.split(examples.labels, ends, axis=1)
        scores = np.hstack(
            [basis.scores(piece) for basis, piece in zip(bases, pieces, strict=True)]
        )
        if not scores.shape[1]:  # nothing varies, but a model needs an output
            scores = np.zeros((len(examples), 1))
        names = tuple(f"score {number}" for number in range(scores.shape[1]))
        return cls(fit_scores(Columns(box, names), Examples(examples.inputs, scores)), tuple(bases))

    @property
    def size(self) -> int:
        """The number of weights."""
        return self.of_scores.size + sum(b.mean.size + b.patterns.size for b in self.bases)

    @property
    def operations(self) -> float | None:
        """Rough nanoseconds for a row, at 0.1 for each weight of a basis."""
        if self.of_scores.operations is None:
            return None
        return self.of_scores.operations + 0.1 * (self.size - self.of_scores.size)

    def _score_places(self) -> list[slice]:
        ends = np.cumsum([0, *(len(basis.patterns) for basis in self.bases)]).tolist()
        return [slice(start, end) for start, end in pairwise(ends)]

    def scores(self, rows: np.ndarray) -> list[np.ndarray]:
        """For each basis, its predicted scores. They are NaN for an input that is not valid."""
        scores = self.of_scores.predict(rows).reshape(
            len(rows), len(self.of_scores.columns.outputs)
        )
        return [scores[:, place] for place in self._score_places()]

    def predict(self, rows: np.ndarray) -> list[np.ndarray]:
        """For each basis, its part of each row."""
        with np.errstate(over="ignore"):
            return [b.arrays(s) for b, s in zip(self.bases, self.scores(rows), strict=True)]

    def describe_scores(
        self, graph: FormulaBuilder, inputs: SymbolicMatrix
    ) -> list[SymbolicMatrix]:
        """Write `scores`. Each basis gets a first row of ones, to weigh its mean by."""
        scores = self.of_scores.describe(graph, inputs)
        ones = graph.ones(scores)
        return [
            graph.stack([ones, graph.take_rows(scores, np.arange(place.start, place.stop))])
            if place.stop > place.start
            else ones
            for place in self._score_places()
        ]

    def describe(self, graph: FormulaBuilder, inputs: SymbolicMatrix) -> list[SymbolicMatrix]:
        """Write `predict`."""
        pieces = []
        for basis, scores in zip(self.bases, self.describe_scores(graph, inputs), strict=True):
            values = graph.matmul(np.vstack([basis.mean, basis.patterns]).T, scores)
            pieces.append(basis.describe_finish(graph, values, scores))
        return pieces

    def written(self, prefix: str) -> tuple[Header, dict[str, np.ndarray]]:
        """The model as a header and arrays, whose names begin with the prefix."""
        inner = self.of_scores.stored()
        arrays = {f"{prefix}/scores/{name}": array for name, array in inner.weights.items()}
        for number, basis in enumerate(self.bases):
            arrays[f"{prefix}/mean/{number}"] = basis.mean
            arrays[f"{prefix}/patterns/{number}"] = basis.patterns
        logarithmic = [basis.is_logarithmic for basis in self.bases]
        floors = [basis.floor for basis in self.bases]
        return {"scores": inner.header, "logarithmic": logarithmic, "floors": floors}, arrays

    @classmethod
    def read(cls, header: Header, stored: StoredSurrogate, prefix: str) -> Self:
        """The inverse of `written`."""
        start = f"{prefix}/scores/"
        weights = {
            name.removeprefix(start): array
            for name, array in stored.weights.items()
            if name.startswith(start)
        }
        inner = NumericSurrogate.unexported(
            StoredSurrogate(header["scores"], weights, None, stored.folder)
        )
        bases = [
            ArrayBasis(
                stored.weights[f"{prefix}/mean/{number}"],
                stored.weights[f"{prefix}/patterns/{number}"],
                is_logarithmic,
                header["floors"][number],
            )
            for number, is_logarithmic in enumerate(header["logarithmic"])
        ]
        return cls(inner.with_parts(inner.parts), tuple(bases))


def parts_of_a_row(layout: ArrayLayout) -> list[slice]:
    """The place of each output, and then of each start and end of an axis."""
    ends = range(layout.places[-1].stop, layout.width)
    return [*layout.places, *(slice(place, place + 1) for place in ends)]
