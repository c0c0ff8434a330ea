"""Record which inputs a surrogate's training table covered, so that others can be flagged.

A surrogate's *box* is the range of each of its inputs. A sample that we draw fills the box, but a
user's table of past runs may not. It may hold one input constant, try another at only three values
(*levels*), and never visit half of the box. The measured error then says nothing about the rest.

`compile` works out a table's `Coverage`, which is saved with the surrogate. At prediction time,
`Coverage.unvouched` finds the inputs that lie outside it. It also finds those in a `FailureRegion`,
where the program gave nothing to learn from.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from surrogatelib.core.spaces.boxes import Box, as_column
from surrogatelib.core.spaces.ranges import Range

# A flag usually names the input at fault. These stand in when no single input is to blame.
FAR = "(far from every run)"
FAILS = "(where the program fails)"

# Distances are computed so many at a time, which keeps them in the CPU's cache.
_DISTANCES_AT_ONCE = 100_000
# A number equals a constant within this relative tolerance, which allows for a 32-bit copy of it.
_CONSTANT_TOLERANCE = 1e-6
# A value that is typed with fewer digits may miss its level by this share of the gap between
# levels.
_LEVEL_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Levels:
    """The few values that an input took. Each is a narrow interval, from its `low` to its `high`.

    The levels are in rising order. A level's two ends differ if the intended value was recorded
    with a little noise, as in 19.9 and 20.1.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]

    def __len__(self) -> int:
        return len(self.low)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The index of the level that is nearest to each value."""
        borders = np.add(self.high[:-1], self.low[1:]) / 2
        return np.searchsorted(borders, values)

    def snap(self, values: np.ndarray) -> np.ndarray:
        """Each value, moved to the middle of its nearest level."""
        middles = np.add(self.low, self.high) / 2
        return middles[self.nearest(values)]

    def contains(self, values: np.ndarray) -> np.ndarray:
        """Which of these values are on a level."""
        low = np.array(self.low)
        high = np.array(self.high)
        smallest_gap = np.min(low[1:] - high[:-1])
        widest_level = np.max(high - low)
        # The second term allows for a new value that is a little noisier than the recorded ones.
        slack = _LEVEL_TOLERANCE * smallest_gap + widest_level / 2
        level = self.nearest(values)
        return (low[level] - slack <= values) & (values <= high[level] + slack)


def unit_coordinates(box: Box, logs: tuple[str, ...], rows: np.ndarray) -> np.ndarray:
    """Scale rows of inputs to the unit cube, so that a distance weighs all inputs alike.

    Each range runs from 0 to 1, in logarithms for the inputs in `logs`. An input with
    choices is one-hot encoded, and divided by √2 so that two different choices are 1 apart.

    Returns:
        An array of shape (n_rows, n_coordinates).
    """
    columns = []
    for (name, allowed), values in zip(box.ranges.items(), rows.T, strict=True):
        if allowed.choices:
            columns += [(values == code) / np.sqrt(2) for code in allowed.codes]
        elif name in logs:
            ratios = np.maximum(values, allowed.low) / allowed.low
            columns.append(np.log(ratios) / np.log(allowed.high / allowed.low))
        else:
            columns.append((values - allowed.low) / (allowed.high - allowed.low))
    return np.column_stack(columns)


def declared_coordinates(box: Box, rows: np.ndarray) -> np.ndarray:
    """The `unit_coordinates`, with logarithms for the ranges that have that scale."""
    logs = tuple(name for name, allowed in box.ranges.items() if allowed.log)
    return unit_coordinates(box, logs, rows)


def squared_distance_blocks(
    points: np.ndarray, others: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """For each block of the points, its place and its squared distances to all the others."""
    other_squares = np.sum(others**2, axis=1)
    size = max(1, _DISTANCES_AT_ONCE // len(others))
    for start in range(0, len(points), size):
        block = slice(start, start + size)
        # |a - b|² = |a|² + |b|² - 2 a·b, which takes one product for all pairs.
        squares = -2 * points[block] @ others.T
        squares += other_squares
        squares += np.sum(points[block] ** 2, axis=1, keepdims=True)
        yield block, squares


def nearest_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The Euclidean distance from each point to the nearest of the others. Each is a row."""
    least = np.empty(len(points))
    for block, squares in squared_distance_blocks(points, others):
        least[block] = squares.min(axis=1)
    return np.sqrt(np.maximum(least, 0))


@dataclass(frozen=True)
class Geometry:
    """A map from rows of inputs to points, whose Euclidean distances say how unlike the rows are.

    Fields:
        logs: The inputs that are compared by their ratio.
        grid: The inputs that are first moved to their nearest level. Whether a value between levels
            is acceptable is a separate test, by `Coverage.levels`.
        stretch: A whitening matrix, which magnifies any direction in which the table hardly varies,
            as where two inputs move together.
    """

    logs: tuple[str, ...]
    grid: Mapping[str, Levels]
    stretch: np.ndarray

    def points(self, box: Box, rows: np.ndarray) -> np.ndarray:
        """Map rows of shape (n_rows, n_inputs) to points of shape (n_rows, n_coordinates)."""
        snapped = np.array(rows, float)
        for column, name in enumerate(box.ranges):
            if name in self.grid:
                snapped[:, column] = self.grid[name].snap(snapped[:, column])
        return unit_coordinates(box, self.logs, snapped) @ self.stretch


@dataclass(frozen=True)
class Neighbourhood:
    """A table's area of applicability: the inputs within `radius` of one of its rows.

    Fields:
        geometry: Maps rows to the points between which distances are taken.
        points: Rows of the table, as such points.
        radius: The greatest distance to the nearest of those points.
    """

    geometry: Geometry
    points: np.ndarray
    radius: float

    def contains(self, box: Box, rows: np.ndarray) -> np.ndarray:
        """Which of these rows are near enough to the table."""
        return nearest_distances(self.geometry.points(box, rows), self.points) <= self.radius

    def to_dict(self) -> dict[str, Any]:
        """The plain data from which `from_dict` makes this again."""
        return {
            "logs": list(self.geometry.logs),
            "grid": _levels_to_dict(self.geometry.grid),
            "stretch": self.geometry.stretch.tolist(),
            "points": self.points.tolist(),
            "radius": self.radius,
        }

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        geometry = Geometry(
            logs=tuple(fields["logs"]),
            grid=_levels_from_dict(fields["grid"]),
            stretch=np.array(fields["stretch"]),
        )
        return cls(geometry, np.array(fields["points"]), fields["radius"])


@dataclass(frozen=True, kw_only=True)
class FailureRegion:
    """Where a program fails: the positive side of a support vector machine with a Gaussian kernel.

    Fields:
        points: The support vectors, in `declared_coordinates`.
        weights: Their weights, which are positive for runs that failed.
        offset: The constant of the decision function.
        gamma: The kernel is exp(-gamma d²), at a distance d.
        caught: The share of failures that it flagged, by cross-validation.
        false_alarms: The share of successes that it flagged.
    """

    points: np.ndarray
    weights: np.ndarray
    offset: float
    gamma: float
    caught: float
    false_alarms: float

    def scores(self, box: Box, rows: np.ndarray) -> np.ndarray:
        """The decision function. It is above 0 in the region, and below -1 well clear of it."""
        scores = np.empty(len(rows))
        for block, squares in squared_distance_blocks(declared_coordinates(box, rows), self.points):
            scores[block] = np.exp(-self.gamma * squares) @ self.weights + self.offset
        return scores

    def to_dict(self) -> dict[str, Any]:
        """The plain data from which `from_dict` makes this again."""
        return vars(self) | {"points": self.points.tolist(), "weights": self.weights.tolist()}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        arrays = {name: np.array(fields[name], float) for name in ("points", "weights")}
        return cls(**{**fields, **arrays})


@dataclass(frozen=True)
class Coverage:
    """Any limits, besides its ranges, on where a surrogate's measured error holds.

    Fields:
        constants: The value of each input that never varied.
        levels: The inputs for which nothing is known between their levels.
        neighbourhood: Where the rows were, if they left part of the box empty.
        failures: Where the program failed, if that was a region.
    """

    constants: Mapping[str, float | str] = field(default_factory=dict)
    levels: Mapping[str, Levels] = field(default_factory=dict)
    neighbourhood: Neighbourhood | None = None
    failures: FailureRegion | None = None

    def to_dict(self) -> dict[str, Any]:
        """The fields that a stored surrogate's `input_space` has for this."""
        fields: dict[str, Any] = {}
        if self.constants:
            fields["constants"] = dict(self.constants)
        if self.levels:
            fields["levels"] = _levels_to_dict(self.levels)
        if self.neighbourhood:
            fields["neighbourhood"] = self.neighbourhood.to_dict()
        if self.failures:
            fields["failures"] = self.failures.to_dict()
        return fields

    @classmethod
    def from_dict(cls, input_space: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        neighbourhood = input_space.get("neighbourhood")
        failures = input_space.get("failures")
        return cls(
            constants=input_space.get("constants", {}),
            levels=_levels_from_dict(input_space.get("levels", {})),
            neighbourhood=Neighbourhood.from_dict(neighbourhood) if neighbourhood else None,
            failures=FailureRegion.from_dict(failures) if failures else None,
        )

    def unvouched(self, box: Box, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Find the rows for which the surrogate's measured error may not hold, and the causes.

        Returns:
            For each input's name, a mask of the rows in which it is out of range or between levels.
            Of the other rows, `FAR` marks those outside the neighbourhood, and `FAILS` those in
            the failure region.
        """
        outside = dict(zip(box.ranges, box.outside(rows).T, strict=True))
        for name, values in zip(box.ranges, rows.T, strict=True):
            if name in self.levels:
                # This replaces the test of the range, since a level at one of its ends may be
                # typed with fewer digits, and so fall just outside.
                outside[name] = ~self.levels[name].contains(values)
        is_in_box = ~np.any(list(outside.values()), axis=0)
        if self.neighbourhood:
            outside[FAR] = np.zeros(len(rows), bool)
            outside[FAR][is_in_box] = ~self.neighbourhood.contains(box, rows[is_in_box])
        if self.failures:
            outside[FAILS] = np.zeros(len(rows), bool)
            outside[FAILS][is_in_box] = self.failures.scores(box, rows[is_in_box]) > 0
        return outside

    def moved_constants(self, columns: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """For each input that was constant in training, mark the rows that give it another value.

        Args:
            columns: The new rows' columns, by name. A constant with no column is left out.
        """
        return {
            name: ~_equals(as_column(name, columns[name]), value)
            for name, value in self.constants.items()
            if name in columns
        }


def _equals(column: np.ndarray, value: float | str) -> np.ndarray:
    """Which cells have this value. A word may differ in case, and a number by rounding."""
    if isinstance(value, str) or column.dtype.kind not in "fiu":
        only_choice = Range(choices=(value,))
        codes = [only_choice.code(cell) for cell in column.tolist()]
        return np.isfinite(codes)
    return np.isclose(column, value, rtol=_CONSTANT_TOLERANCE, atol=0)


def _levels_to_dict(by_input: Mapping[str, Levels]) -> dict[str, Any]:
    return {
        name: {"low": list(levels.low), "high": list(levels.high)}
        for name, levels in by_input.items()
    }


def _levels_from_dict(fields: Mapping[str, Any]) -> dict[str, Levels]:
    return {name: Levels(tuple(ends["low"]), tuple(ends["high"])) for name, ends in fields.items()}
