"""Read a table whose outputs are arrays, with one row for each run.

In a file, an array has a column for each number: `volts[0]`, `volts[1]` and so on. In a dict, it
may instead be one NumPy array whose first dimension is the run.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from surrogatelib.core.errors import Notice, UserError, warn
from surrogatelib.core.examples import Examples
from surrogatelib.core.spaces.arrays import MOST_NUMBERS, ArrayLayout
from surrogatelib.core.spaces.boxes import Box, has_named_columns
from surrogatelib.numeric.tables.reading import TableExamples, open_table, read_examples

_ROW_NUMBER = "(row number)"


def find_layout(source: Any, outputs: Sequence[str]) -> ArrayLayout | None:
    """The shapes of the outputs in a table, or None if none of them is an array."""
    shapes = [_shape_in(source, name) for name in outputs]
    if not any(shapes):
        return None
    layout = ArrayLayout(tuple(outputs), tuple(shapes))
    if layout.width > MOST_NUMBERS:
        raise UserError(f"a run has {layout.width:,} numbers, and the limit is {MOST_NUMBERS:,}")
    return layout


def _shape_in(source: Any, name: str) -> tuple[int, ...]:
    if _holds_arrays(source, name):
        shapes = [np.shape(array) for array in source[name]]
        return max(shapes, key=shapes.count)
    titles: Sequence[str] = ()
    if has_named_columns(source):
        titles = [str(title) for title in source]
    elif isinstance(source, str | os.PathLike) and Path(source).is_file():  # a pipe is read once
        with suppress(UserError):
            titles = open_table(source, [f"{name}[0]"]).titles
    numbered = re.compile(rf"{re.escape(name)}\[\d+\]", re.IGNORECASE)
    count = sum(1 for title in titles if numbered.match(title.strip()))
    return (count,) if count > 1 else ()


def _holds_arrays(source: Any, name: str) -> bool:
    if not (has_named_columns(source) and name in source) or np.isscalar(source[name]):
        return False
    return any(np.size(cell) > 1 for cell in source[name] if not np.isscalar(cell))


def without_arrays(source: Any) -> Any:
    """A table without the columns whose cells are whole arrays, which only a dict can have."""
    if not has_named_columns(source):
        return source
    plain = {title: source[title] for title in source if not _holds_arrays(source, title)}
    return source if len(plain) == len(list(source)) else plain


def titles_of(source: Any, names: Sequence[str]) -> Sequence[str]:
    """The titles of a table's columns. In a file, the header is the row that has these names."""
    return list(map(str, source)) if has_named_columns(source) else open_table(source, names).titles


def read_array_examples(
    source: Any,
    inputs: Box | Sequence[str] | None,
    layout: ArrayLayout,
    units: Mapping[str, str] | None = None,
) -> TableExamples:
    """Read the table as `read_examples` does, with each run's outputs as one row of labels."""
    if any(_holds_arrays(source, name) for name in layout.outputs):
        table = _read_with_whole_arrays(source, inputs, layout, units)
    else:
        found = find_layout(source, layout.outputs)
        if found and found.sizes != layout.sizes:
            raise UserError(
                f"the table's outputs have {found.sizes} numbers; expected {layout.sizes}"
            )
        table = read_examples(source, inputs, layout.column_names(), units=units)
    return replace(table, columns=replace(table.columns, outputs=layout.outputs, layout=layout))


def _read_with_whole_arrays(
    source: Any, inputs: Box | Sequence[str] | None, layout: ArrayLayout, units: Any
) -> TableExamples:
    """The table reader sees only the inputs, with a column that says which rows it kept."""
    cells = {name: list(source[name]) for name in layout.outputs if name in source}
    if len(cells) < len(layout.outputs):
        raise UserError(f"the table needs a column for each of: {', '.join(layout.outputs)}")
    others = {title: values for title, values in source.items() if title not in cells}
    row_count = max(map(len, cells.values()))
    table = read_examples(
        others | {_ROW_NUMBER: range(row_count)}, inputs, [_ROW_NUMBER], units=units
    )

    labels = np.full((len(table.examples), layout.width), np.nan)
    bad = []
    for label, row, location in zip(
        labels, table.examples.labels.astype(int), table.locations, strict=True
    ):
        for name, place, size in zip(layout.outputs, layout.places, layout.sizes, strict=True):
            try:
                label[place] = np.asarray(cells[name][row], float).reshape(size)
            except (IndexError, TypeError, ValueError):
                bad.append(Notice("bad-array", f"{location}: {name} must have {size:,} numbers"))
                break
        else:
            if not np.isfinite(label).all():
                bad.append(Notice("not-finite", f"{location}: an output is not finite"))
    is_good = np.asarray(np.isfinite(labels).all(axis=1))
    if not is_good.any():
        raise UserError(f"the table: no row is usable; the first is {bad[0]}")
    return replace(
        table,
        examples=Examples(table.examples.inputs, labels).where(is_good),
        locations=list(compress(table.locations, is_good)),
        bad=[*table.bad, *warn(bad)],
    )
