"""A whole table of inputs and outputs, from a file or from pandas."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from surrogatelib.core.boxes import Box, Columns
from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.ranges import MOST_CHOICES, Range, folded
from surrogatelib.core.tables import cell_at
from surrogatelib.numeric.columns import Table, place_columns

MOST_ROWS = 200_000

_MOST_REPORTED = 20

_log = logging.getLogger("surrogatelib")


@dataclass(frozen=True)
class Measured:
    """The good rows of a table, where each came from, and a message for each bad one."""

    examples: Examples
    columns: Columns
    places: list[str]
    bad: list[str]


def is_table(source: Any) -> bool:
    """Whether this is a path, a pandas table or a dict of columns."""
    return isinstance(source, str | os.PathLike) or hasattr(source, "keys")


def open_table(source: Any, names: Sequence[str]) -> Table:
    """A table with these columns, of which no rows have been read yet."""
    if isinstance(source, str | os.PathLike):
        return Table.of_file(os.fspath(source), names)
    return Table.of_columns(source, names)


def read_measured(
    source: Any, inputs: Box | Sequence[str] | None, outputs: Sequence[str], quiet: bool = False
) -> Measured:
    """Read the table, and report its bad rows.

    `inputs` has their ranges, or only their names; None means every column that is no output.
    """
    ranges = inputs.ranges if isinstance(inputs, Box) else {}
    names = list(inputs.ranges if isinstance(inputs, Box) else inputs or ())
    table = open_table(source, [*names, *outputs])
    rows = list(islice(table.rows, MOST_ROWS + 1))
    if not 0 < len(rows) <= MOST_ROWS:
        raise UserError(f"{table.name}: needs from 1 to {MOST_ROWS:,} rows below its header")
    if inputs is None:
        taken = place_columns(table.titles, outputs, table.where)
        names = [title for at, title in enumerate(table.titles) if title and at not in taken]
    ranges = ranges or {name: _guess(table, rows, name) for name in names}
    read = table.parse(rows, ranges | dict.fromkeys(outputs, Range()))
    places = [table.place(line) for line in read.lines]
    bad = [f"{places[row]}: {fault}" for row, fault in read.faults.items()]
    for message in [] if quiet else bad[:_MOST_REPORTED]:
        _log.warning("%s", message)
    if len(bad) > _MOST_REPORTED and not quiet:
        _log.warning("%s: %s more bad rows", table.name, f"{len(bad) - _MOST_REPORTED:,}")
    if not (good := np.isfinite(read.values).all(1)).any():
        raise UserError(f"{table.name}: no row is usable")
    values, count = read.values[good], len(names)
    labels = values[:, count] if len(outputs) == 1 else values[:, count:]
    box = inputs if isinstance(inputs, Box) else spanning(ranges, values[:, :count])
    kept = [place for place, is_good in zip(places, good, strict=True) if is_good]
    return Measured(Examples(values[:, :count], labels), Columns(box, tuple(outputs)), kept, bad)


def _guess(table: Table, rows: list, name: str) -> Range:
    """Numbers if most of the column is, and otherwise choices."""
    at = place_columns(table.titles, [name], table.where)[0]
    texts = [text for _, cells in rows if (text := cell_at(cells, at))]
    if 2 * len(table.parse(rows, {name: Range()}).faults) <= 2 * len(rows) - len(texts):
        return Range()
    choices = {folded(text): text for text in reversed(texts)}
    if len(choices) > min(MOST_CHOICES, len(rows) // 2):
        raise UserError(
            f"{table.where}: the column {name!r} has {len(choices):,} different texts, too many "
            "for an input; remove it, or list the inputs"
        )
    return Range(choices=tuple(sorted(choices.values(), key=folded)))


def spanning(ranges: Mapping[str, Range], rows: np.ndarray) -> Box:
    """The ranges, with the ends that these rows really reach."""
    found = {}
    for (name, each), values in zip(ranges.items(), rows.T, strict=True):
        low, high = float(values.min()), float(values.max())
        if each.log and low <= 0:
            raise UserError(f"input {name}: a log scale needs values above 0; got {low:g}")
        high = high if high > low else low + each.integer + 1e-9 * max(abs(low), 1e-9)
        found[name] = each if each.choices else replace(each, low=low, high=high)
    return Box(found)
