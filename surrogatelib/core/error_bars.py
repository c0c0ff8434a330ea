"""A surrogate's error bars: how wrong it expects to be at each input, and how true that has proved.

They are normalised conformal prediction (Papadopoulos et al., 2008; Lei et al., 2018), which has
two halves. An `ErrorMap` guesses the size of the error at an input, from errors that were seen
nearby. A `Calibration` holds what happened on other rows: the real error over that guess is a row's
*score*, and a quantile of the scores is the factor that makes the guess an interval.

`techniques/analysis/intervals.py` fits both. This module only uses and stores them.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.core.spaces.coverage import declared_coordinates, squared_distance_blocks
from surrogatelib.core.spaces.ranges import is_number


@dataclass(frozen=True, kw_only=True)
class ErrorMap:
    """A kernel regression (Nadaraya and Watson) of the size of the error on the inputs.

    Fields:
        stretch: What each of the `declared_coordinates` is multiplied by, which is one over its
            bandwidth. It has the shape (n_coordinates,).
        points: Where errors were seen, in stretched coordinates, with a row for each.
        errors: Their sizes, of shape (n_points, n_outputs).
        is_relative: For each output, whether those are shares of the prediction.
    """

    stretch: np.ndarray
    points: np.ndarray
    errors: np.ndarray
    is_relative: np.ndarray

    def __call__(self, box: Box, rows: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """The typical error in each output's units. It has the shape (n_rows, n_outputs)."""
        queries = declared_coordinates(box, rows) * self.stretch
        averages = np.empty(predicted.shape)
        for block, squares in squared_distance_blocks(queries, self.points):
            weights = kernel_weights(squares)
            averages[block] = weights @ self.errors / weights.sum(axis=1, keepdims=True)
        return averages * np.where(self.is_relative, abs(predicted), 1)


def kernel_weights(squares: np.ndarray) -> np.ndarray:
    """The weight 1 / (1 + d²)⁴ of a point at each squared distance. It never falls to 0."""
    weights = 1 / (1 + squares)
    weights *= weights
    return weights * weights


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """The errors on rows that the surrogate had not seen, beside what its `ErrorMap` expected.

    Fields:
        scores: The real error over the expected one, of shape (n_rows, n_outputs).
        expected: The expected error in the surrogate's metric, of the same shape.
        actual: The real error in that metric, of the same shape.
        metric_scale: What the metric divides each output's error by, or NaN if it is relative.
    """

    scores: np.ndarray
    expected: np.ndarray
    actual: np.ndarray
    metric_scale: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def highest_level(self) -> float:
        """The largest share of new inputs that these rows can promise an interval for."""
        return len(self) / (len(self) + 1)

    def factors(self, level: float) -> np.ndarray:
        """For each output, the conformal quantile: the ⌈(n + 1) level⌉-th smallest of n scores.

        A new row's score is as likely to have any rank among them, so it is within that quantile
        with a probability of at least `level`.
        """
        if not (is_number(level) and 0 < level < 1):
            raise UserError(f"an interval's level is between 0 and 1, such as 0.9; got {level}")
        rank = math.ceil(round((len(self) + 1) * level, 9))
        if rank > len(self):
            raise UserError(
                f"a {100 * level:g}% interval needs {math.ceil(round(level / (1 - level), 4)):,} "
                f"rows to calibrate on, and this surrogate had {len(self):,}. Ask for "
                f"{math.floor(1000 * self.highest_level) / 1000} or less, or give it more runs"
            )
        return np.partition(self.scores, rank - 1, axis=0)[rank - 1]

    def in_metric(self, errors: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Errors in the outputs' units, as the metric counts them."""
        scale = np.where(np.isnan(self.metric_scale), abs(predicted), self.metric_scale)
        with np.errstate(all="ignore"):
            return np.where(errors == 0, 0, errors / scale)


@dataclass(frozen=True)
class ErrorBars:
    """All that a surrogate needs for its intervals, and for a guard."""

    error_map: ErrorMap
    calibration: Calibration

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Every field of both halves, by name."""
        return vars(self.error_map) | vars(self.calibration)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `to_arrays`."""
        of_map = {field.name: arrays[field.name] for field in fields(ErrorMap)}
        of_calibration = {field.name: arrays[field.name] for field in fields(Calibration)}
        return cls(ErrorMap(**of_map), Calibration(**of_calibration))
