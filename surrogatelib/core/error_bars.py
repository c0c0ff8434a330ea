"""A surrogate's error bars: how wrong it expects to be at each input, and how true that has proved.

They are normalised conformal prediction (Papadopoulos et al., 2008; Lei et al., 2018), which has
two halves. An `ErrorMap` guesses the size of the error at an input, from errors that were seen
nearby. A `Calibration` holds what happened on other rows: the real error over that guess is a row's
*score*, and a quantile of the scores is the factor that makes the guess an interval.

`techniques/analysis/intervals.py` fits both. This module only uses and stores them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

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
        run_count: How many independent runs the rows come from, as an array of one number.
    """

    scores: np.ndarray
    expected: np.ndarray
    actual: np.ndarray
    metric_scale: np.ndarray
    run_count: np.ndarray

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
        rank = self.rank(level)
        return np.partition(self.scores, rank - 1, axis=0)[rank - 1]

    def rank(self, level: float) -> int:
        """The rank of that quantile, or an error if there are too few rows to have one."""
        if not (is_number(level) and 0 < level < 1):
            raise UserError(f"an interval's level is between 0 and 1, such as 0.9; got {level}")
        rank = math.ceil(round((len(self) + 1) * level, 9))
        if rank > len(self):
            raise UserError(
                f"a {100 * level:g}% interval needs {math.ceil(round(level / (1 - level), 4)):,} "
                f"rows to calibrate on, and this surrogate had {len(self):,}. Ask for "
                f"{math.floor(1000 * self.highest_level) / 1000} or less, or give it more runs"
            )
        return max(rank, 1)

    def in_metric(self, errors: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Errors in the outputs' units, as the metric counts them."""
        scale = np.where(np.isnan(self.metric_scale), abs(predicted), self.metric_scale)
        with np.errstate(all="ignore"):
            return np.where(errors == 0, 0, errors / scale)


@dataclass(frozen=True, kw_only=True)
class PointSpread:
    """For arrays: how the expected error of a whole run is shared out among its numbers.

    Fields:
        profile: Each number's typical error, over the run's expected error, of shape (n_numbers,).
        point_scores: Real errors over those guesses, for a sample of the numbers of the calibration
            rows. It has a column for each output.
        output_scale: What the metric divides each output's error by, or NaN if it is relative.
    """

    profile: np.ndarray
    point_scores: np.ndarray
    output_scale: np.ndarray


@dataclass(frozen=True)
class ErrorBars:
    """All that a surrogate needs for its intervals, and for a guard.

    With a `spread`, the map and the calibration are of each run's errors in the metric.
    """

    error_map: ErrorMap
    calibration: Calibration
    spread: PointSpread | None = None

    def half_widths(self, expected: np.ndarray, level: float, sizes: Sequence[int]) -> np.ndarray:
        """How far the intervals reach to each side, from the errors that the map expects.

        Args:
            expected: Those errors, of shape (n_rows, n_outputs).
            level: The share of numbers that should be inside.
            sizes: How many numbers each output has.
        """
        if self.spread is None:
            return self.calibration.factors(level) * expected
        share = self.calibration.rank(level) / len(self.calibration)
        factors = np.quantile(self.spread.point_scores, share, axis=0, method="higher")
        return np.repeat(factors * expected, sizes, axis=1) * self.spread.profile

    @property
    def metric_scale(self) -> np.ndarray:
        """What the surrogate's metric divides each output's error by; NaN if it is relative."""
        return self.spread.output_scale if self.spread else self.calibration.metric_scale

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Every field of its parts, by name."""
        arrays = vars(self.error_map) | vars(self.calibration)
        return arrays | vars(self.spread) if self.spread else arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `to_arrays`."""

        def read(kind: type) -> Any:
            return kind(**{field.name: arrays[field.name] for field in fields(kind)})

        spread = read(PointSpread) if "profile" in arrays else None
        return cls(read(ErrorMap), read(Calibration), spread)
