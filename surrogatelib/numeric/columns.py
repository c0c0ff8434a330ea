"""Read named columns from a table as people and spreadsheets save it, a part at a time."""

import math
import re
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError, closest, suggest
from surrogatelib.core.ranges import Range, folded
from surrogatelib.core.tables import (
    DELIMITERS,
    Line,
    Row,
    parse_numbers,
    read_lines,
    source_name,
    split_rows,
)

_HEAD_LINES = 100
_CELLS_AT_ONCE = 200_000
_UNIT = re.compile(r"\s*(\([^()]*\)|\[[^\[\]]*\])$")


@dataclass(frozen=True)
class Rows:
    """Rows of a table: their `lines`, their `values`, and why each that holds a NaN is bad."""

    lines: list[int]
    values: np.ndarray
    faults: dict[int, str]


def _loose(title: str) -> str:
    return folded(re.sub(r"[\s_-]+", "", title))


def find_columns(titles: Sequence[str], name: str) -> list[int]:
    """The columns with this name: exactly; else but for case and spaces; else but for a unit."""
    for same in (
        lambda title: title == name,
        lambda title: _loose(title) == _loose(name),
        lambda title: _loose(_UNIT.sub("", title)) == _loose(name),
    ):
        if found := [at for at, title in enumerate(titles) if same(title)]:
            return found
    return []


def place_columns(titles: Sequence[str], names: Collection[str], where: str) -> list[int]:
    """The one column that each name has."""
    found = {name: find_columns(titles, name) for name in names}
    for name, places in found.items():
        if not places:
            taken = set(chain(*found.values()))
            spare = [title[:60] for at, title in enumerate(titles) if title and at not in taken]
            close = closest(name, spare)
            hint = f"did you mean the column {close!r}? Rename it" if close else "add one"
            raise UserError(f"{where}: there is no column {name!r}; {hint}")
        if len(places) > 1 or list(found.values()).count(places) > 1:
            raise UserError(f"{where}: which column is {name!r}? Give each a name of its own")
    return [places[0] for places in found.values()]


@dataclass
class Table:
    """An open table: the `titles` of its columns, and the `rows` below them."""

    name: str
    where: str
    titles: list[str]
    rows: Iterator[Row]
    delimiter: str = ""
    _evidence: list[Line] = field(default_factory=list)  # a cell that showed the decimal mark

    @classmethod
    def of_file(cls, file: str, names: Collection[str]) -> "Table":
        """The table whose header is the file's first row that has all these names."""
        name, lines = source_name(file), (line for line in read_lines(file) if line[1].strip())
        if not (head := list(islice(lines, _HEAD_LINES))):
            raise UserError(f"{name}: is empty; it needs a header with {', '.join(names)}")
        delimiter, (line, header) = _find_header(head, names)
        titles, where = [cell.strip() for cell in header], f"{name}:{line}"
        titles[0] = titles[0].lstrip("# ")
        place_columns(titles, names, where)
        below = split_rows(chain((each for each in head if each[0] >= line), lines), delimiter)
        rows = (row for row in islice(below, 1, None) if _is_data(row[1], header))
        return cls(name, where, titles, rows, delimiter)

    @classmethod
    def of_columns(cls, columns: Any, names: Collection[str]) -> "Table":
        """A pandas table or a dict of columns."""
        titles = list(map(str, columns.keys()))
        place_columns(titles, names, "the table")
        texts = [
            [_text(cell) for cell in np.ravel(values).tolist()] for _, values in columns.items()
        ]
        if len(set(map(len, texts))) > 1:
            raise UserError("the table's columns differ in length")
        return cls("the table", "the table", titles, enumerate(map(list, zip(*texts, strict=True))))

    def place(self, line: int) -> str:
        """What messages call a row."""
        return f"{self.name}:{line}" if self.delimiter else f"row {line} of the table"

    def read(self, ranges: Mapping[str, Range]) -> Iterator[Rows]:
        """The columns with these names, in parts of bounded size."""
        size = max(1, _CELLS_AT_ONCE // len(self.titles))
        while rows := list(islice(self.rows, size)):
            yield self.parse(rows, ranges)

    def parse(self, rows: Sequence[Row], ranges: Mapping[str, Range]) -> Rows:
        """The numbers in these rows. A choice is its code."""
        lines, width = [line for line, _ in rows], len(self.titles)
        texts = {
            name: [cells[at] if at < len(cells) else "" for _, cells in rows]
            for name, at in zip(ranges, place_columns(self.titles, ranges, self.where), strict=True)
        }
        words = {name for name, each in ranges.items() if each.has_words}
        found = self._numbers({n: t for n, t in texts.items() if n not in words}, lines)
        for name in words:
            codes = {text: ranges[name].code(text) for text in set(texts[name])}
            found[name] = np.array([codes[text] for text in texts[name]])
        faults = {}
        for name, each in reversed(list(ranges.items())):
            bad = ~each.holds(found[name]) if each.choices else ~np.isfinite(found[name])
            for row in np.flatnonzero(bad).tolist():
                faults[row] = _fault(name, texts[name][row].strip()[:60], each)
        usual = statistics.mode(len(cells) for _, cells in rows)  # each may end in a delimiter
        for row, (_, cells) in enumerate(rows):
            if len(cells) > width and (len(cells) > usual or any(map(str.strip, cells[width:]))):
                faults[row] = "more cells than the header has; is a comma astray?"
        values = np.column_stack([found[name] for name in ranges])
        values[list(faults)] = np.nan
        return Rows(lines, values, dict(sorted(faults.items())))

    def _numbers(self, texts: dict[str, list[str]], lines: list[int]) -> dict[str, np.ndarray]:
        """The whole table has one decimal mark, so all its columns and parts help to settle it."""
        cells = list(chain(*texts.values()))
        joined = "\n".join(cells)
        commas = "," in joined or any("," in cell for _, cell in self._evidence)
        numbers = None
        if not commas and "_" not in joined:
            numbers = _floats(cells)
        elif self.delimiter == ";" and "." not in joined and "_" not in joined:
            numbers = _floats([cell.replace(",", ".") for cell in cells])
        if numbers is None:
            placed = zip(lines * len(texts), (c.replace("−", "-") for c in cells), strict=True)
            numbers = parse_numbers([*placed, *self._evidence], self.delimiter, self.name)
            numbers = numbers[: len(cells)]
        if not self._evidence:
            telling = re.search(
                r"^ *(-?\d+[.,](\d{1,2}|\d{4,})|-?0[.,]\d+) *$", joined, re.MULTILINE
            )
            self._evidence = [(lines[0], telling[0])] if telling else []
        return dict(zip(texts, np.reshape(numbers, (len(texts), len(lines))), strict=True))


def _find_header(head: list[Line], names: Collection[str]) -> tuple[str, Row]:
    """The delimiter and the first row with all the names; failing that, the row most like it."""

    def titles(option: tuple[str, Row]) -> list[str]:
        return [cell.strip().lstrip("# ") for cell in option[1][1]]

    def found(option: tuple[str, Row]) -> int:
        cells = titles(option)
        return sum(bool(find_columns(cells, name)) for name in names)

    def likeness(option: tuple[str, Row]) -> tuple[int, int]:
        return found(option), sum(bool(closest(name, titles(option)[:200])) for name in names)

    # With one column, a comma can only be part of a number; a tab comes first to allow that.
    marks = sorted(DELIMITERS, key=lambda mark: mark != "\t")
    options = [(mark, row) for mark in marks for row in split_rows(head, mark)]
    options.sort(key=lambda option: option[1][0])
    if not (whole := [each for each in options if found(each) == len(names)]):
        return max(options, key=likeness)
    # A title above the header may be one of the names, but it has no other cells.
    return next((each for each in whole if sum(map(bool, titles(each))) > 1), whole[0])


def _is_data(cells: list[str], header: list[str]) -> bool:
    is_comment = cells[0].startswith("# ") and not any(cells[1:])
    return cells != header and any(map(str.strip, cells)) and not is_comment


def _text(cell: Any) -> str:
    is_missing = not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>", "NaT")
    return "" if is_missing else str(cell)


def _floats(cells: list[str]) -> list[float] | None:
    try:
        return [float(cell) if cell else math.nan for cell in cells]
    except ValueError:
        return None


def _fault(name: str, text: str, allowed: Range) -> str:
    if not text:
        return f"{name} is empty"
    if allowed.choices:
        return f"{name} cannot be {text!r}; {suggest(text, map(str, allowed.choices))}"
    return f"{name} must be a number; got {text!r}"
