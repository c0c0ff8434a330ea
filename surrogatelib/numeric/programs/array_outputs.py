"""Check the arrays that one run gave, and read them from a file that a command wrote.

A bad array raises a `RunError`, and so costs only its own run.
"""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.text import read_lines
from surrogatelib.core.running.jobs import RunError
from surrogatelib.core.spaces.arrays import MOST_NUMBERS
from surrogatelib.core.spaces.ranges import Range
from surrogatelib.numeric.tables.columns import ColumnReader

NUMPY_SUFFIXES = (".npy", ".npz")
TABLE_SUFFIXES = (".csv", ".tsv")


def as_output(name: str, value: Any, *, is_along: bool = False) -> float | np.ndarray:
    """One output as a number or an array. With no axes, an array of one number is that number."""
    if isinstance(value, float):
        return value
    try:
        array = np.asarray(value)
    except ValueError:
        raise RunError("bad-array", f"{name} is ragged: its rows differ in length") from None
    if array.dtype.kind == "c":
        raise RunError("bad-array", f"{name} is complex; give its size and its phase apart")
    if not array.size:
        raise RunError("bad-array", f"{name} is an empty array")
    if array.ndim == 0 or (array.size == 1 and not is_along):
        return float(array.item())
    try:
        return np.ma.filled(np.ma.asarray(value, float), np.nan)
    except (TypeError, ValueError):
        raise RunError("bad-array", f"{name} is ragged, or holds what is no number") from None


def checked_run(outputs: dict[str, Any], along: Sequence[str]) -> dict[str, Any]:
    """A run's outputs, with each axis rising. Refuse too many, or any that do not fit the axes."""
    count = sum(np.size(value) for name, value in outputs.items() if name not in along)
    if count > MOST_NUMBERS:
        raise RunError("bad-array", f"it gave {count:,} numbers, and the limit is {MOST_NUMBERS:,}")
    if not along:
        return outputs
    arrays = [name for name, value in outputs.items() if name not in along and np.ndim(value)]
    if not arrays:
        raise RunError("bad-array", f"it gave no array along {', '.join(along)}")
    for name in along:
        _check_axis(name, outputs[name])
    grid = tuple(len(outputs[name]) for name in along)
    for name in arrays:
        if outputs[name].shape != grid:
            raise RunError(
                "bad-array",
                f"{name} has the shape {outputs[name].shape}, but its axes make {grid}",
            )
    rising = dict(outputs)
    for number, axis in enumerate(along):
        if outputs[axis][0] > outputs[axis][-1]:
            rising[axis] = outputs[axis][::-1]
            rising |= {name: np.flip(rising[name], number) for name in arrays}
    return rising


def _check_axis(name: str, values: Any) -> None:
    if np.ndim(values) != 1 or len(values) < 2:
        raise RunError("bad-array", f"the axis {name} must be a list of two numbers or more")
    if not np.isfinite(values).all():
        raise RunError("not-finite", f"the axis {name} is not finite")
    steps = np.diff(values)
    if not steps.any() or (steps.min() < 0 < steps.max()):
        raise RunError("bad-array", f"the axis {name} must rise all the way, or fall")


def on_a_grid(points: Mapping[str, np.ndarray], along: Sequence[str]) -> dict[str, np.ndarray]:
    """A run from columns with a row for each point, in any order. Repeated points are averaged."""
    axes = {}
    steps = []
    for name in along:
        axes[name], step = np.unique(points[name], return_inverse=True)
        steps.append(step)
    shape = tuple(map(len, axes.values()))
    cells = (
        np.ravel_multi_index(steps, shape) if np.prod(shape, dtype=float) <= len(steps[0]) else None
    )
    counts = None if cells is None else np.bincount(cells, minlength=np.prod(shape))
    if cells is None or counts is None or not counts.all():
        raise RunError("bad-array", f"its points do not fill a grid of {' and '.join(along)}")
    return axes | {
        name: (np.bincount(cells, values) / counts).reshape(shape)
        for name, values in points.items()
        if name not in along
    }


def read_numpy_file(path: Path, outputs: Sequence[str], along: Sequence[str]) -> dict[str, Any]:
    """Read a `.npz` by name. A `.npy` is the only output, or has a column for each name."""
    names = [*along, *outputs]
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return _name_columns(loaded, outputs, along)
        with loaded:
            missing = [name for name in names if name not in loaded]
            if missing:
                raise RunError("no-output", f"{path.name} has no array {missing[0]!r}")
            return {name: as_output(name, loaded[name], is_along=bool(along)) for name in names}
    except (ValueError, EOFError, OSError) as error:
        raise RunError(
            "no-output", f"{path.name} is no NumPy file of numbers", f": {error}"
        ) from None


def read_table(path: Path, outputs: Sequence[str], along: Sequence[str]) -> dict[str, Any]:
    """Read a table whose header has each name or, with no header, whose columns are in order."""
    names = [*along, *outputs]
    try:
        table = ColumnReader.of_file(path, names)
    except UserError as error:
        return _name_columns(_bare_table(path, names, error), outputs, along)
    try:
        parsed = table.parse(list(table.rows()), dict.fromkeys(names, Range()))
    except UserError as error:
        raise RunError("no-output", "its table cannot be read", f": {error}") from None
    for row, fault in parsed.faults.items():
        raise RunError("bad-array", f"line {parsed.lines[row]} of its table is bad", f": {fault}")
    return _name_columns(parsed.values[:, 0] if len(names) == 1 else parsed.values, outputs, along)


def _bare_table(path: Path, names: Sequence[str], why_no_header: UserError) -> np.ndarray:
    try:
        lines = [text.replace(", ", " ") for _, text in read_lines(str(path))]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of an empty file, which the caller reports
            return np.loadtxt(lines, delimiter="," if "," in "".join(lines[:50]) else None)
    except (UserError, ValueError):
        cause = f"expected a table with the columns {', '.join(names)}"
        raise RunError("no-output", cause, f"; {why_no_header}") from None


def _name_columns(
    table: np.ndarray, outputs: Sequence[str], along: Sequence[str]
) -> dict[str, Any]:
    names = [*along, *outputs]
    if len(names) == 1 or not table.size:
        return {outputs[0]: as_output(outputs[0], table)}
    if table.shape[-1:] != (len(names),):
        raise RunError(
            "no-output",
            f"it gave an array of shape {table.shape}; expected a column for each of "
            f"{', '.join(names)}",
        )
    columns = {
        name: as_output(name, table[..., place], is_along=bool(along))
        for place, name in enumerate(names)
    }
    if len(along) > 1:
        return on_a_grid({name: np.ravel(values) for name, values in columns.items()}, along)
    return columns
