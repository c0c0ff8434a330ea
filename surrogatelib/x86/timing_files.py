"""Read a table of blocks with their measured cycles."""

import math
import re
from dataclasses import dataclass
from itertools import islice

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.tables import (
    Row,
    cell_at,
    parse_numbers,
    read_lines,
    source_name,
    split_rows,
)
from surrogatelib.x86.batch import BadRow
from surrogatelib.x86.decoding import decode, fault
from surrogatelib.x86.hex_files import (
    HEAD_LINES,
    find_layout,
    is_filler,
    is_heading,
    is_number,
    parse_hex,
)
from surrogatelib.x86.screening import MAX_BYTES

MAX_ROWS = 1_000_000

_UNIT = re.compile(r"cyclesper(100)?it(er(ation)?s?)?")
_CYCLES = re.compile(r"cycles|throughput|timing|measured")
# For each instruction, no CPU takes much under a tenth of a cycle, and real code seldom takes ten.
_LEAST, _LEAST_PER_100 = 0.05, 10


@dataclass(frozen=True)
class TimingFile:
    """The good rows, in cycles per iteration; the bad ones; and a note of the unit taken."""

    timings: Examples
    bad: list[BadRow]
    note: str
    from_measure: bool


def read_timings(file: str) -> TimingFile:
    """Read the output of `x86 measure`, a file of BHive's, or a table like them."""
    name = source_name(file)
    lines = list(islice((line for line in read_lines(file) if line[1].strip()), MAX_ROWS + 2))
    if len(lines) > MAX_ROWS + 1:
        raise UserError(f"{name}: more than {MAX_ROWS:,} rows")
    delimiter, column, skipped = find_layout(lines[:HEAD_LINES], name)
    rows, header = _table(list(split_rows(lines, delimiter)), column, skipped, name)
    if not rows:
        raise UserError(f"{name}: holds no timings")
    cycles_column, iterations = _find_cycles(rows, header, column, name)
    texts = [(line, cell_at(cells, cycles_column)) for line, cells in rows]
    numbers = parse_numbers(texts, delimiter, name)

    blocks, values, bad, untimed = [], [], [], 0
    for (line, cells), (_, text), value in zip(rows, texts, numbers, strict=True):
        if not text and len(cells) > cycles_column:  # as `x86 measure` writes a block that failed
            untimed += 1
        elif isinstance(block := _block(cell_at(cells, column)), str):
            bad.append(BadRow(line, cell_at(cells, column), block))
        elif header and any(map(str.strip, cells[len(header) :])):
            bad.append(BadRow(line, text, "more cells than the header has; is a comma astray?"))
        elif not 0 < value < math.inf:
            bad.append(BadRow(line, text, "expected a positive number of cycles"))
        else:
            blocks.append(block)
            values.append(value)
    if not blocks:
        where = f":{bad[0].line}: {bad[0].cause}; the file" if bad else ":"
        raise UserError(f"{name}{where} holds no timings")

    per_instruction = np.median(values / np.diff(decode(blocks)[1]))
    iterations, why = _unit(iterations, per_instruction, bool(header))
    if per_instruction / iterations < _LEAST:
        raise UserError(
            f"{name}: column {cycles_column + 1} cannot hold such cycles: a typical row has "
            f"{per_instruction / iterations:.2g} for each instruction"
        )
    unit = "cycles per iteration" if iterations == 1 else "cycles per 100 iterations"
    note = f"{name}: took {len(blocks):,} timings in column {cycles_column + 1} as {unit} ({why})"
    note += f"; {untimed:,} rows have no timing" * bool(untimed)
    return TimingFile(
        Examples(blocks, np.array(values) / iterations), bad, note, "spread" in _titles(header)
    )


def _block(text: str) -> bytes | str:
    try:
        block = parse_hex(text)
    except ValueError as error:
        return str(error)
    return f"longer than {MAX_BYTES:,} bytes" if len(block) > MAX_BYTES else fault(block) or block


def _table(rows: list[Row], column: int, skipped: int, name: str) -> tuple[list[Row], list[str]]:
    """The rows of data, and the header's cells if there is one."""
    rows = [row for row in rows if not is_filler(row[1])]
    header = next((cells for line, cells in rows if line == skipped), [])
    # Tables that were joined end to end repeat their header.
    data = []
    for line, cells in rows:
        if line > skipped and not is_heading(cell_at(cells, column)):
            data.append((line, cells))
        elif line > skipped and _titles(cells) != _titles(header):
            raise UserError(f"{name}:{line}: another header; the rows below may have another unit")
    return data, header if sum(map(bool, header)) > 1 else []


def _titles(header: list[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", title.lower().replace("/", "per")) for title in header]


def _numeric_columns(rows: list[Row], blocks: int) -> list[int]:
    sample = [cells for _, cells in rows[:HEAD_LINES]]
    return [
        at
        for at in range(min(max(map(len, sample)), HEAD_LINES))
        if at != blocks and 2 * sum(is_number(cell_at(row, at)) for row in sample) >= len(sample)
    ]


def _find_cycles(
    rows: list[Row], header: list[str], blocks: int, name: str
) -> tuple[int, int | None]:
    """The column of cycles, and how many iterations they are for, if its heading says."""
    titles = _titles(header)
    exact = [at for at, title in enumerate(titles) if _UNIT.fullmatch(title)]
    likely = [at for at, title in enumerate(titles) if _CYCLES.search(title)]
    found = (exact or likely) if header else _numeric_columns(rows, blocks)
    if not found:
        raise UserError(
            f"{name}:{rows[0][0]}: no column of cycles; call it `cycles_per_iteration`, as "
            "`surrogatelib x86 measure` does"
        )
    if len(found) > 1:
        raise UserError(
            f"{name}:{rows[0][0]}: columns {found[0] + 1} and {found[1] + 1} could both hold the "
            "cycles; give a header row that calls just one of them `cycles_per_iteration`"
        )
    return found[0], (100 if "100" in titles[found[0]] else 1) if exact else None


def _unit(stated: int | None, per_instruction: float, has_header: bool) -> tuple[int, str]:
    """How many iterations the cycles are for, and the reason for thinking so."""
    by_size = 100 if per_instruction >= _LEAST_PER_100 else 1
    if stated:
        doubt = f", although a typical row has {per_instruction:.3g} for each instruction"
        return stated, "as the header says" + doubt * (stated != by_size)
    if by_size == 100 and not has_header:
        return 100, "BHive's format: no header"
    return by_size, "by their size; a heading such as `cycles_per_iteration` would settle it"
