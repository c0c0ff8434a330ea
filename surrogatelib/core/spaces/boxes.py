"""The space of a numeric program's inputs, and the conversion of a user's inputs to arrays.

A `Box` has a `Range` for each named input. Inside the library, an input is a *row* of floats, one
for each range, in which a choice such as "bike" is replaced by a numeric *code*. A box samples such
rows, and makes them from tables and dicts. `Columns` adds the outputs' names, and the units.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.spaces.arrays import ArrayLayout
from surrogatelib.core.spaces.headings import place_columns, unit_of
from surrogatelib.core.spaces.ranges import Range, read_range

MOST_INPUTS = 100


class Box:
    """Named inputs, each with a range.

    A range is a `(low, high)`, a list of words, or a dict as in a spec file: `low` and `high`, with
    `scale="log"` or `type="int"` if you like; or `choices`.

    Args:
        ranges: The range of each input, by name.

    Example:
        >>> box = Box({"km": (1, 50), "vehicle": ["van", "bike"]})
        >>> box.sample(8).shape
        (8, 2)
        >>> box.rows({"km": [3, 12], "vehicle": "bike"})
        array([[ 3.,  1.],
               [12.,  1.]])
    """

    def __init__(self, ranges: Mapping[str, Any]) -> None:
        if not isinstance(ranges, Mapping) or not 1 <= len(ranges) <= MOST_INPUTS:
            raise UserError(f"need a range for each input, by name, for 1 to {MOST_INPUTS} inputs")
        self.ranges: dict[str, Range] = {
            str(name): read_range(f"input {name}", description)
            for name, description in ranges.items()
        }

    @classmethod
    def empty(cls) -> "Box":
        """The box of a program that has parameters to fit, but no inputs."""
        box = cls.__new__(cls)
        box.ranges = {}
        return box

    def __len__(self) -> int:
        return len(self.ranges)

    def __repr__(self) -> str:
        return f"Box({self.to_dict()})"

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """Each range as a dict, by name. `Box` makes the same box from the result."""
        return {name: allowed.to_dict() for name, allowed in self.ranges.items()}

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """Draw rows that fill the box evenly, from a scrambled Sobol sequence.

        Args:
            count: The number of rows.
            seed: Fixes the scrambling. With one seed, a larger sample begins with any smaller.

        Returns:
            An array of shape (count, n_inputs). A word is there as its position among the choices.
        """
        return self.from_unit(sobol(count, len(self), seed))

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """The rows at these points of the unit cube. Both have the shape (n_rows, n_inputs)."""
        pairs = zip(self.ranges.values(), unit.T, strict=True)
        return np.column_stack([allowed.from_unit(column) for allowed, column in pairs])

    def outside(self, rows: Any) -> np.ndarray:
        """Which cells of these rows are not in their range, in the shape (n_rows, n_inputs)."""
        if not self.ranges:
            return np.zeros(rows.shape, bool)
        pairs = zip(self.ranges.values(), rows.T, strict=True)
        return ~np.column_stack([allowed.contains(column) for allowed, column in pairs])

    def arguments(self, row: Sequence[float]) -> dict[str, Any]:
        """Convert one row to a program's keyword arguments, with choices in place of codes."""
        pairs = zip(self.ranges.items(), row, strict=True)
        return {name: allowed.argument(float(value)) for (name, allowed), value in pairs}

    def rows(self, inputs: Any, units: Mapping[str, str] | None = None) -> np.ndarray:
        """Convert a user's inputs to an array of numbers, of shape (n_rows, n_inputs).

        Args:
            inputs: Columns by name, in a pandas table or a dict; or else a list or array of rows.
                In a dict, a single value stands for a whole column.
            units: The unit of each input that has one. A column in another unit is refused.
        """
        try:
            if has_named_columns(inputs):
                return self._from_named_columns(inputs, units or {})
            return self._from_rows(inputs)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"expected rows of {len(self)} numbers ({', '.join(self.ranges)}); {error}"
            ) from None

    def _from_named_columns(self, table: Any, units: Mapping[str, str]) -> np.ndarray:
        keys = _column_keys(list(self.ranges), table, units)
        columns = [as_column(key, table[key]) for key in keys]
        full_columns = np.broadcast_arrays(*columns)  # a single value is repeated for every row
        return self._encode(full_columns)

    def _from_rows(self, rows: Any) -> np.ndarray:
        is_numeric = isinstance(rows, np.ndarray) and rows.dtype.kind in "fiu"
        table = rows if is_numeric else np.array(rows, object)
        if table.shape == (0,):
            return np.empty((0, len(self)))
        if table.shape[1:] != (len(self),):
            raise ValueError(f"got an array of shape {table.shape}")
        if is_numeric:
            return table.astype(float, copy=False)
        return self._encode(table.T)

    def _encode(self, columns: Iterable[np.ndarray]) -> np.ndarray:
        """Rows of numbers, from a column of numbers or choices for each input."""
        pairs = zip(self.ranges.values(), columns, strict=True)
        return np.column_stack([_as_numbers(allowed, column) for allowed, column in pairs])


def has_named_columns(inputs: Any) -> bool:
    """Whether the inputs are a mapping or a pandas table. Like `dict()`, this tests for `keys`."""
    return hasattr(inputs, "keys")


def _column_keys(names: list[str], table: Any, units: Mapping[str, str]) -> list[Any]:
    """The key of each name's column in a pandas table or a dict."""
    if all(name in table for name in names):
        return names
    keys = list(table.keys())
    titles = [str(key) for key in keys]
    column_of_name = place_columns(titles, names, "the table", units)
    return [keys[column] for column in column_of_name.values()]


def as_column(name: Any, values: Any) -> np.ndarray:
    """One column of a pandas table or a dict, as an array with one axis."""
    column = np.atleast_1d(values)
    if column.shape[1:] == (1,):
        return column[:, 0]
    if column.ndim > 1:
        raise UserError(
            f"the column {name!r} has the shape {column.shape}, but must have one value for each "
            "row; flatten a grid with ravel(), or give each of its columns a name"
        )
    return column


def _as_numbers(allowed: Range, column: np.ndarray) -> np.ndarray:
    """A column as numbers, with the code of each choice, and NaN for a word that is no choice."""
    if not allowed.choices:
        return np.array(column, float)
    cells = column.tolist()
    codes = {cell: allowed.code(cell) for cell in set(cells)}
    return np.array([codes[cell] for cell in cells], float)


def sobol(count: int, dimensions: int, seed: int) -> np.ndarray:
    """Evenly spread points of the unit cube, from a scrambled Sobol sequence.

    Returns:
        An array of shape (count, dimensions). With one seed, a longer one begins with any shorter.
    """
    from scipy.stats import qmc

    exponent = (count - 1).bit_length()  # SciPy draws a power of two at a time
    return qmc.Sobol(dimensions, seed=seed).random_base2(exponent)[:count]


@dataclass(frozen=True)
class Columns:
    """What the columns of a table of numbers are: the inputs' ranges, and the outputs' names.

    Fields:
        inputs: The inputs, as a `Box`.
        outputs: The names of the outputs.
        units: The unit of each column that has one, by name. A unit in a name, as in `length (mm)`,
            is found without being given. Others come from the headings of a table.
        layout: If any output is an array, where each is in a row of outputs.

    Example:
        >>> Columns(Box({"length (mm)": (1, 9)}), ("mass (g)", "price")).units
        {'length (mm)': 'mm', 'mass (g)': 'g'}
    """

    inputs: Box
    outputs: tuple[str, ...]
    units: Mapping[str, str] = field(default_factory=dict, hash=False)
    layout: ArrayLayout | None = None

    def __post_init__(self) -> None:
        names = [*self.inputs.ranges, *self.outputs]
        units_in_names = {name: unit_of(name) for name in names if unit_of(name)}
        object.__setattr__(self, "units", units_in_names | dict(self.units))  # the class is frozen

    @property
    def width(self) -> int:
        """How many numbers the outputs of one run have."""
        return self.layout.width if self.layout else len(self.outputs)

    def by_name(self, table: np.ndarray) -> dict[str, np.ndarray]:
        """Each output of a table of shape (n_rows, width), in the shape (n_rows, *shape)."""
        if self.layout:
            return self.layout.shaped(table)
        return dict(zip(self.outputs, table.T, strict=True))

    def rows(self, inputs: Any) -> np.ndarray:
        """Convert a table, a dict of columns or a list of rows to the shape (n_rows, n_inputs).

        A column whose heading gives another unit than `units` is refused.
        """
        return self.inputs.rows(inputs, self.units)

    @classmethod
    def unnamed(cls, rows: Any, labels: np.ndarray) -> "Columns":
        """Columns `x1`, `x2`, ... that span these rows, and outputs `y1`, `y2`, ..."""
        try:
            table = np.asarray(rows, float)
            lows = np.min(table, axis=0)
            highs = np.max(table, axis=0)
            # A range cannot be empty, so a constant column gets some width.
            widened = lows + np.maximum(abs(lows), 1)
            ranges = zip(lows, np.where(highs > lows, highs, widened), strict=True)
        except (TypeError, ValueError):
            raise UserError("this candidate takes rows of numbers") from None
        inputs = Box({f"x{number}": ends for number, ends in enumerate(ranges, 1)})
        output_count = labels[:1].size  # the size of one row, whether labels have one axis or two
        outputs = tuple(f"y{number}" for number in range(1, output_count + 1))
        return cls(inputs, outputs)


def point_rows(
    box: Box, layout: ArrayLayout, inputs: np.ndarray, fractions: np.ndarray
) -> tuple[Box, np.ndarray]:
    """Rows for points of runs, with their box: the inputs, then a share of each axis's knots."""
    shares = [
        np.interp(column, axis.fractions, np.linspace(0, 1, len(axis.knots)))
        for axis, column in zip(layout.axes, fractions.T, strict=True)
    ]
    with_axes = Box(box.ranges | {axis.name: Range(0, 1) for axis in layout.axes})
    return with_axes, np.column_stack([inputs, *shares])
