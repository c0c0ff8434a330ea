"""The outputs of a program that gives curves or fields, laid out as one flat row for each run.

A row holds every number of the first output, then of the second, and so on. If the program returns
its own *axes*, such as the times of a curve, these may differ from run to run. Each axis is then
scaled to run from 0 to 1, and the outputs are interpolated at fixed fractions of it, the *knots*.
The row ends with the start and the end of each axis. So runs of any length give rows of one length,
in which like features line up.
"""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

MOST_NUMBERS = 1_000_000  # in the outputs of one run

# If the runs take different steps, an axis gets this many knots for each step of the longest run,
# so that interpolating twice loses little. But it gets no more than the limit, which axes share.
_KNOTS_PER_STEP = 4
_MOST_EXTRA_KNOTS = 2000
_SAME_FRACTION = 1e-9
# A position may pass an end by these shares of the whole axis, and of the step at that end.
_END_SLACK = 1e-6
_END_STEP_SLACK = 0.01

RunOutputs = Mapping[str, np.ndarray]  # of one run, by name, with any axes

# An axis has a log scale if its middle point is within this share of its start.
LOG_AXIS_SHARE = 0.1


@dataclass(frozen=True)
class Axis:
    """An axis that a program returns. Its `knots` rise from 0 to 1."""

    name: str
    knots: tuple[float, ...]

    @cached_property
    def fractions(self) -> np.ndarray:
        """The knots as an array."""
        return np.array(self.knots)


@dataclass(frozen=True)
class ArrayLayout:
    """Where each output is in a run's row.

    Fields:
        outputs: The outputs' names.
        shapes: The shape of each. That of a single number is `()`.
        axes: The axes, if the program returns any. Every array then has a number for each knot.
    """

    outputs: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]
    axes: tuple[Axis, ...] = ()

    @classmethod
    def of_runs(cls, runs: Sequence[RunOutputs], along: Sequence[str] = ()) -> Self:
        """The layout that suits some first runs. With no axes, it has their commonest shapes."""
        outputs = tuple(name for name in runs[0] if name not in along)
        if not along:
            counts = Counter(tuple(np.shape(run[name]) for name in outputs) for run in runs)
            [(shapes, _)] = counts.most_common(1)
            return cls(outputs, shapes)
        axes = tuple(Axis(name, _knots([run[name] for run in runs], len(along))) for name in along)
        grid = tuple(len(axis.knots) for axis in axes)
        return cls(outputs, tuple(grid if np.ndim(runs[0][name]) else () for name in outputs), axes)

    @cached_property
    def places(self) -> list[slice]:
        """For each output, its part of a row."""
        ends = list(itertools.accumulate(map(math.prod, self.shapes), initial=0))
        return [slice(start, end) for start, end in itertools.pairwise(ends)]

    @property
    def sizes(self) -> list[int]:
        """How many numbers each output has."""
        return [math.prod(shape) for shape in self.shapes]

    @property
    def width(self) -> int:
        """The length of a row."""
        return self.places[-1].stop + 2 * len(self.axes)

    def column_names(self) -> list[str]:
        """A name for each number, such as `volts[0]`. An array's last index varies first."""
        names = []
        for name, shape in zip(self.outputs, self.shapes, strict=True):
            names += [f"{name}[{index}]" for index in range(math.prod(shape))] if shape else [name]
        return names

    def shaped(self, table: np.ndarray) -> dict[str, np.ndarray]:
        """Each output of some rows, by name, with the shape (n_rows, *shape)."""
        pieces = zip(self.outputs, self.places, self.shapes, strict=True)
        return {name: table[:, place].reshape(-1, *shape) for name, place, shape in pieces}

    def ends(self, table: np.ndarray) -> np.ndarray:
        """The start and the end of each axis in some rows, of shape (n_rows, n_axes, 2)."""
        return table[:, self.places[-1].stop :].reshape(len(table), len(self.axes), 2)

    def axis_values(self, row: np.ndarray) -> list[np.ndarray]:
        """For one row, the value of each axis at its knots."""
        [ends] = self.ends(row[None])
        pairs = zip(self.axes, ends, strict=True)
        return [start + axis.fractions * (end - start) for axis, (start, end) in pairs]

    def row_of(self, run: RunOutputs) -> np.ndarray:
        """The row of a run that has axes."""
        own_axes = [np.asarray(run[axis.name], float) for axis in self.axes]
        ends = [(values[0], values[-1]) for values in own_axes]
        knots = [
            start + axis.fractions * (end - start)
            for axis, (start, end) in zip(self.axes, ends, strict=True)
        ]
        pieces = [
            _on_grid(own_axes, np.asarray(run[name], float), knots) if shape else run[name]
            for name, shape in zip(self.outputs, self.shapes, strict=True)
        ]
        return np.concatenate([*map(np.ravel, pieces), np.ravel(ends)])

    def aligned(self, predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
        """Predicted rows, read off at the true rows' axes, so that the two can be compared."""
        if not self.axes:
            return predicted
        aligned = np.array(predicted, float)
        for row, true_row in zip(aligned, true, strict=True):
            own_axes = self.axis_values(row)
            true_axes = self.axis_values(true_row)
            for place, shape in zip(self.places, self.shapes, strict=True):
                if shape:
                    row[place] = _on_grid(own_axes, row[place].reshape(shape), true_axes).ravel()
        return aligned

    def to_dict(self) -> dict[str, Any]:
        """The plain data from which `from_dict` makes this again."""
        return {
            "shapes": dict(zip(self.outputs, map(list, self.shapes), strict=True)),
            "knots": {axis.name: list(axis.knots) for axis in self.axes},
        }

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        axes = tuple(Axis(name, tuple(knots)) for name, knots in fields["knots"].items())
        return cls(tuple(fields["shapes"]), tuple(map(tuple, fields["shapes"].values())), axes)


def _knots(axes_of_runs: Sequence[np.ndarray], axis_count: int) -> tuple[float, ...]:
    """Knots that lie close together where the runs take short steps."""
    fractions = [(values - values[0]) / (values[-1] - values[0]) for values in axes_of_runs]
    first = fractions[0]
    if all(
        len(other) == len(first) and np.allclose(other, first, rtol=0, atol=_SAME_FRACTION)
        for other in fractions
    ):
        return tuple(np.unique(first).tolist())
    longest = max(map(len, fractions))
    count = max(longest, min(_KNOTS_PER_STEP * longest, int(_MOST_EXTRA_KNOTS ** (1 / axis_count))))
    steps = np.linspace(0, 1, count)
    typical = np.mean([np.interp(steps, np.linspace(0, 1, len(f)), f) for f in fractions], axis=0)
    return tuple(np.unique(typical).tolist())


def locate(axis: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each position, the step of a rising axis that it is in, and its share of the way along.

    A position beyond either end counts as that end.
    """
    step = np.searchsorted(axis[1:-1], positions, side="right")
    length = axis[step + 1] - axis[step]
    share = (positions - axis[step]) / np.where(length > 0, length, 1)
    return step, share.clip(0, 1)


def is_past_an_end(axis: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Which positions are beyond a rising axis, by more than typing fewer digits explains."""
    steps = np.array([axis[1] - axis[0], axis[-1] - axis[-2]])
    before, after = np.minimum(_END_SLACK * (axis[-1] - axis[0]), _END_STEP_SLACK * steps)
    return (positions < axis[0] - before) | (positions > axis[-1] + after)


def corners(axes: Sequence[np.ndarray], points: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Multilinear interpolation: for each corner of a cell, its flat index and its weight.

    Args:
        axes: The rising values of each axis of a grid.
        points: Where to interpolate, of shape (n_points, n_axes).
    """
    located = [locate(axis, column) for axis, column in zip(axes, points.T, strict=True)]
    found = []
    for sides in itertools.product((0, 1), repeat=len(axes)):
        index = np.zeros(len(points), int)
        weight = np.ones(len(points))
        for axis, (step, share), side in zip(axes, located, sides, strict=True):
            index = index * len(axis) + step + side
            weight = weight * (share if side else 1 - share)
        found.append((index, weight))
    return found


def at_points(axes: Sequence[np.ndarray], values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """An array on a grid, interpolated at points of shape (n_points, n_axes)."""
    flat = values.ravel()
    return np.sum([weight * flat[index] for index, weight in corners(axes, points)], axis=0)


def _on_grid(
    axes: Sequence[np.ndarray], values: np.ndarray, new_axes: Sequence[np.ndarray]
) -> np.ndarray:
    """An array on one grid, interpolated on another, one axis at a time."""
    for axis, new_axis in zip(axes, new_axes, strict=True):
        step, share = locate(axis, new_axis)
        # The axis that is done goes to the back, so after the last all are in order again.
        values = np.moveaxis(values, 0, -1)
        values = values[..., step] * (1 - share) + values[..., step + 1] * share
    return values


def is_log_spaced(places: np.ndarray) -> bool:
    """Whether these places on an axis are positive, and crowd at its start as on a log scale."""
    low, middle, high = np.quantile(places, [0, 0.5, 1])
    return bool(low > 0 and middle - low < LOG_AXIS_SHARE * (high - low))
