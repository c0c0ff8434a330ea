"""Read named columns from a table as numbers, a chunk of rows at a time.

`core.io.tables` finds a file's header and splits its lines into cells. `ColumnReader` picks the
wanted columns, parses their cells, and records why each bad row is bad, so that one bad row does
not stop the rest. `reading` uses it for training data, and `prediction` for files of inputs.

A `Row` here is a pair of a line number and a list of cells. A title is a column's heading, a place
is a column's index, and a fault is the reason why a row is bad.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from surrogatelib.core.errors import Notice, UserError, closest, warn
from surrogatelib.core.io.numerals import NumberReader
from surrogatelib.core.io.table_rows import (
    DELIMITERS,
    SPACES,
    UNSPLIT,
    Row,
    is_blank,
    is_comment,
    titles_of,
)
from surrogatelib.core.io.tables import Sheet, TableFile, read_sheet
from surrogatelib.core.io.text import read_lines, source_name
from surrogatelib.core.spaces.headings import find_columns, place_columns, unit_of
from surrogatelib.core.spaces.ranges import Range, fold_case
from surrogatelib.numeric.tables.cells import (
    bad_cells,
    cell_texts,
    choice_codes,
    numbers_or_default,
    words_or_default,
)

# A chunk has about this many cells, which bounds the memory used for a file of any length.
_CELLS_AT_ONCE = 200_000
# When no header is found, only this many cells of each row are searched for misspelt names.
_MOST_HEADINGS_COMPARED = 200

# This maps the name of each optional column to the value that an empty cell gets.
Defaults = Mapping[str, float | str]


@dataclass(frozen=True, kw_only=True)
class ParsedRows:
    """Rows of a table, as numbers.

    Fields:
        lines: The line of each row in its file, or its position in a table that is in memory.
        values: The numbers, of shape (n_rows, n_columns). A bad row and an empty row are all NaN.
        faults: Why each bad row is bad, by its position here. An empty row is not bad.
        optional: The optional columns that the table has, as numbers or words. An empty cell has
            the column's default.
    """

    lines: list[int]
    values: np.ndarray
    faults: dict[int, Notice]
    optional: dict[str, np.ndarray]


@dataclass
class ColumnReader:
    """An open table, from which columns are read by name. Its rows can be read once.

    Fields:
        sheet: The table's header and its rows of cells.
        names: The columns that it must have.
        units: The unit that each column is expected in, if known. None accepts any heading.
        decimal: The decimal mark, if the user has given it.
    """

    sheet: Sheet
    names: Collection[str]
    units: Mapping[str, str] | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        self.places(self.names)  # refuses a table that lacks a column, or has it in another unit

    @classmethod
    def of_file(
        cls, file: str | os.PathLike, names: Collection[str], units: Mapping[str, str] | None = None
    ) -> Self:
        """Open a path or a `TableFile`. Its header is the row that has all the names."""
        path = os.fspath(file)
        sheet = read_sheet(
            read_lines(path),
            source_name(path),
            lambda cells: _has_columns(titles_of(cells), names),
            delimiters=DELIMITERS + SPACES + UNSPLIT,
        )
        if not sheet.titles:
            raise _no_header_error(sheet, names)
        decimal = file.decimal if isinstance(file, TableFile) else None
        return cls(sheet, names, units, decimal)

    @classmethod
    def of_columns(
        cls, columns: Any, names: Collection[str], units: Mapping[str, str] | None = None
    ) -> Self:
        """Open a pandas table or a dict of columns. A lone value stands for a whole column."""
        texts = [cell_texts(title, values) for title, values in columns.items()]
        n_rows = max(map(len, texts), default=0)
        for column, (title, values) in zip(texts, columns.items(), strict=True):
            if np.isscalar(values):
                column *= n_rows  # this repeats the cell in place, so `texts` changes too
            if len(column) != n_rows:
                raise UserError(
                    f"the table's columns differ in length: {title!r} has {len(column):,} values, "
                    f"and another {n_rows:,}"
                )
        # A table in memory has no delimiter and no lines of text, so those fields are empty.
        sheet = Sheet(
            name="the table",
            delimiter="",
            header=(0, []),
            titles=[str(title) for title, _ in columns.items()],
            above=[],
            head=[],
            rows=enumerate(map(list, zip(*texts, strict=True))),
        )
        return cls(sheet, names, units)

    @property
    def name(self) -> str:
        """The table's name in messages."""
        return self.sheet.name

    @property
    def titles(self) -> list[str]:
        """The heading of each column."""
        return self.sheet.titles

    @property
    def _is_file(self) -> bool:
        return bool(self.sheet.delimiter)

    @property
    def header_location(self) -> str:
        """The header's file and line, or the table's name, for messages."""
        line, _ = self.sheet.header
        return self.location(line) if self._is_file else self.name

    def location(self, line: int) -> str:
        """Describe a row's location for a message, such as `runs.csv:12`."""
        return f"{self.name}:{line}" if self._is_file else f"row {line} of the table"

    def places(self, names: Collection[str], optional: Collection[str] = ()) -> dict[str, int]:
        """Find the column index for each name, and for each optional name that has a column."""
        return place_columns(self.titles, names, self.header_location, self.units, optional)

    def units_of(self, names: Collection[str]) -> dict[str, str]:
        """Find the unit of each of these columns whose heading adds one to the name."""
        units = {}
        for name, place in self.places(names).items():
            title = self.titles[place]
            unit = unit_of(title)
            if unit and title != name:
                units[name] = unit
        return units

    def warn_of_unknown_units(self) -> list[Notice]:
        """Warn of each heading that has a unit, where no expected unit is known to check it by."""
        if self.units is None:
            return []
        places = self.places(self.names)
        unchecked = []
        for name, unit in self.units_of(self.names).items():
            is_in_name = fold_case(name).endswith(f"_{fold_case(unit)}")  # as in `length_mm`
            if name not in self.units and not is_in_name:
                unchecked.append(repr(self.titles[places[name]]))
        if not unchecked:
            return []
        text = (
            f"The unit of {', '.join(unchecked)} cannot be checked, since none is on record. "
            "The numbers are used as they are."
        )
        return warn([Notice("unchecked-unit", text)])

    def rows(self, keep_empty: bool = False) -> Iterator[Row]:
        """Yield the rows of data, without comments or repeats of the header.

        Args:
            keep_empty: Whether a row of empty cells, such as `,,`, keeps its place between others.
                It is yielded with no cells. Those at the end of the table are dropped.
        """
        _, header = self.sheet.header
        # Empty rows are held back until a row of data follows, so that trailing ones are dropped.
        waiting_empty_rows = 0
        first_blank_line = None
        has_warned = False
        for row in self.sheet.rows:
            line, cells = row
            if is_blank(cells):
                # A line such as `,,` or `""` has empty cells, unlike a line with nothing on it.
                if keep_empty and (len(cells) > 1 or cells == [""]):
                    waiting_empty_rows += 1
                elif keep_empty and len(self.titles) == 1:
                    first_blank_line = first_blank_line or line
                continue
            # The test for "#" comes first only because it is quick.
            if cells == header or ("#" in cells[0] and self._is_comment(cells)):
                continue
            if waiting_empty_rows:
                for empty_line in range(line - waiting_empty_rows, line):
                    yield empty_line, []
                waiting_empty_rows = 0
            if first_blank_line and not has_warned:
                self._warn_of_blank_line(first_blank_line)
                has_warned = True
            yield row

    def _warn_of_blank_line(self, line: int) -> None:
        """Warn that a blank line was skipped. In a table of one column, it may be an empty cell."""
        text = f'{self.location(line)}: blank lines get no answer; to keep a row\'s place, write ""'
        warn([Notice("blank-line", text)])

    def _is_comment(self, cells: list[str]) -> bool:
        """Whether a row is a comment. A row such as `#12,0.5` that fills the columns is data."""
        if not (self._is_file and is_comment(cells)):
            return False
        is_sentence = cells[0].lstrip().startswith("# ") or cells[0].strip() == "#"
        is_alone = len(self.titles) > 1 and is_blank(cells[1:])
        return is_sentence or is_alone or len(cells) != len(self.titles)

    def read(
        self, ranges: Mapping[str, Range], optional: Defaults | None = None, answer_width: int = 1
    ) -> Iterator[ParsedRows]:
        """Parse all the rows, in chunks of bounded size. Empty rows keep their places.

        The chunks are smaller if each row is to get an answer of many numbers, `answer_width`.
        """
        rows = self.rows(keep_empty=True)
        chunk_size = max(1, _CELLS_AT_ONCE // max(len(self.titles), answer_width))
        while chunk := list(islice(rows, chunk_size)):
            yield self.parse(chunk, ranges, optional)

    def parse(
        self, rows: Sequence[Row], ranges: Mapping[str, Range], optional: Defaults | None = None
    ) -> ParsedRows:
        """Turn rows of cells into numbers. A categorical value becomes the number that encodes it.

        Args:
            rows: Some of the table's `rows`.
            ranges: The columns to read, by name, with the choices that each allows.
            optional: The default of each further column that the table need not have.
        """
        defaults = optional or {}
        lines = [line for line, _ in rows]
        texts = {
            name: [cells[place] if place < len(cells) else "" for _, cells in rows]
            for name, place in self.places(ranges, defaults).items()
        }
        # The extras are the optional columns that this table does have.
        extras = [name for name in texts if name not in ranges]
        numeric_names = [name for name, limits in ranges.items() if not limits.has_words]
        numeric_extras = [name for name in extras if not isinstance(defaults[name], str)]
        columns = self._numbers(
            {name: texts[name] for name in numeric_names + numeric_extras}, lines
        )
        for name, limits in ranges.items():
            if limits.has_words:
                columns[name] = choice_codes(texts[name], limits)
        for name in extras:
            if name in numeric_extras:
                columns[name] = numbers_or_default(texts[name], columns[name], defaults[name])
            else:
                columns[name] = words_or_default(texts[name], defaults[name])

        checked = dict(ranges) | dict.fromkeys(numeric_extras, Range())
        faults = self._faults(rows, texts, columns, checked)
        values = np.column_stack([columns[name] for name in ranges])
        values[list(faults)] = np.nan
        return ParsedRows(
            lines=lines,
            values=values,
            faults={row: faults[row] for row in sorted(faults) if not _is_empty(rows[row])},
            optional={name: columns[name] for name in extras},
        )

    @cached_property
    def _number_reader(self) -> NumberReader:
        return self.sheet.number_reader(self.decimal)

    def _numbers(self, texts: dict[str, list[str]], lines: list[int]) -> dict[str, np.ndarray]:
        """Parse columns of numerals, all together since each helps to show the decimal mark."""
        # The columns are laid end to end, so a cell's index modulo the number of rows is its row.
        cells = list(chain.from_iterable(texts.values()))
        numbers = self._number_reader.read(
            cells, lambda index: self.location(lines[index % len(lines)])
        )
        return dict(zip(texts, np.reshape(numbers, (len(texts), len(lines))), strict=True))

    def _faults(
        self,
        rows: Sequence[Row],
        texts: Mapping[str, list[str]],
        columns: Mapping[str, np.ndarray],
        ranges: Mapping[str, Range],
    ) -> dict[int, Notice]:
        """Find one fault for each bad row: a wrong number of cells, or else its first bad cell."""
        faults: dict[int, Notice] = {}
        for name in reversed(list(ranges)):  # so that an earlier column's fault replaces a later
            faults |= bad_cells(name, texts[name], columns[name], ranges[name])
        width = len(self.titles)
        for row, (_, cells) in enumerate(rows):
            if len(cells) != width:
                cause = self.sheet.width_problem(cells)
                if cause:
                    faults[row] = Notice("misplaced-cells", cause)
        self._refuse_another_header(rows[row] for row in faults)
        return faults

    def _refuse_another_header(self, bad_rows: Iterable[Row]) -> None:
        """Raise if a bad row is a second, different header, below which rows would be misread."""
        if not (self._is_file and self.names):
            return
        for line, cells in bad_rows:
            titles = titles_of(cells, self.sheet.delimiter)
            if _has_columns(titles, self.names) and _folded(titles) != _folded(self.titles):
                raise UserError(
                    f"{self.location(line)}: another header, unlike the first; give the tables the "
                    "same columns, or a file each"
                )


def _is_empty(row: Row) -> bool:
    _, cells = row
    return not cells


def _folded(titles: list[str]) -> list[str]:
    return [fold_case(title) for title in titles if title]


def _has_columns(titles: list[str], names: Collection[str]) -> bool:
    return all(find_columns(titles, name) for name in names)


def _no_header_error(sheet: Sheet, names: Collection[str]) -> UserError:
    """Make the error for a table with no header, from the row that is most like one."""
    if not sheet.head:
        return UserError(f"{sheet.name}: is empty; it needs a header with {', '.join(names)}")

    def likeness(row: Row) -> tuple[int, int]:
        _, cells = row
        titles = titles_of(cells, sheet.delimiter)[:_MOST_HEADINGS_COMPARED]
        matched = [name for name in names if find_columns(titles, name)]
        nearly_matched = [name for name in names if closest(name, titles)]
        return len(matched), len(nearly_matched)

    rows_with_words = [
        (line, cells) for line, cells in sheet.head if any(cell[:1].isalpha() for cell in cells)
    ]
    line, cells = max(rows_with_words or sheet.head[:1], key=likeness)
    # If a column is missing, `place_columns` has the best message for that.
    try:
        place_columns(titles_of(cells, sheet.delimiter), names, f"{sheet.name}:{line}")
    except UserError as error:
        return error
    return UserError(
        f"{sheet.name}:{line}: the header and its rows have different numbers of cells; put commas "
        "between the columns"
    )
