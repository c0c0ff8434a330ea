"""Read text files and tables as people and spreadsheets save them, a line at a time."""

import codecs
import csv
import io
import math
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from surrogatelib.core.errors import UserError

MAX_LINE_CHARACTERS = 1_000_000
DELIMITERS = ",;\t|"

_MAX_LINES_IN_A_CELL = 1000
_NOT_TEXT = {
    b"\x7fELF": "is an ELF binary; `surrogatelib x86 extract` cuts one into blocks",
    b"PK\x03\x04": "is a workbook or a zip archive; save it as CSV",
    b"\xd0\xcf\x11\xe0": "is a workbook; save it as CSV",
    b"\x1f\x8b": "is compressed; unpack it first",
}

_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

Line = tuple[int, str]
Row = tuple[int, list[str]]  # the number of its first line, and its cells


def source_name(file: str) -> str:
    """What messages call a file."""
    return "<stdin>" if file == "-" else file


def _encoding(start: bytes, name: str) -> str:
    for signature, cause in _NOT_TEXT.items():
        if start.startswith(signature):
            raise UserError(f"{name}: {cause}")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start.count(0) > len(start) // 100 + 1:
        raise UserError(f"{name}: is not a text file (UTF-8, or UTF-16 with a byte-order mark)")
    return "utf-8-sig"


def read_lines(file: str) -> Iterator[Line]:
    """Each line with its number. `-` is standard input."""

    name = source_name(file)
    if file == "-" and sys.stdin is None:
        raise UserError("standard input is closed")
    try:
        with ExitStack() as stack:
            raw = sys.stdin.buffer if file == "-" else stack.enter_context(Path(file).open("rb"))
            binary = io.BufferedReader(raw)  # type: ignore[type-var]
            text = io.TextIOWrapper(binary, _encoding(binary.peek(1024)[:1024], name), "replace")
            number, rest = 1, ""
            while chunk := text.read(MAX_LINE_CHARACTERS):
                *lines, rest = (rest + chunk).replace("\xa0", " ").replace("\ufeff", "").split("\n")
                if len(lines[0] if lines else rest) > MAX_LINE_CHARACTERS:
                    raise UserError(
                        f"{name}:{number}: line longer than {MAX_LINE_CHARACTERS:,} characters"
                    )
                yield from enumerate(lines, number)
                number += len(lines)
            if rest := rest.rstrip("\x1a"):  # DOS's end-of-file mark
                yield number, rest
    except OSError as error:
        raise UserError(f"{name}: {error.strerror}") from error


def find_delimiter(lines: Sequence[str]) -> str:
    """The delimiter that most of these lines hold outside quotes; a comma if none does.

    A comma loses ties, because beside another delimiter it is a decimal comma.
    """
    bare = ["".join(line.split('"')[::2]) for line in lines]
    counts = {mark: sum(mark in line for line in bare) for mark in reversed(DELIMITERS)}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ","


def split_rows(lines: Iterable[Line], delimiter: str) -> Iterator[Row]:
    """Each row's first line number and cells.

    A quoted cell may run over several lines. A quote that is never properly closed is taken as
    plain text, where the csv module would let it swallow the rows that follow.
    """
    source = iter(lines)
    waiting: deque[Line] = deque()

    def texts(first: str) -> Iterator[str]:
        yield first + "\n"
        for at in range(_MAX_LINES_IN_A_CELL):
            if at == len(waiting):
                if (line := next(source, None)) is None:
                    return
                waiting.append(line)
            yield waiting[at][1] + "\n"

    while line := (waiting.popleft() if waiting else next(source, None)):
        number, text = line
        if '"' not in text:
            yield number, text.split(delimiter)
            continue
        first = text if text.count('"') % 2 else text.rstrip()
        reader = csv.reader(texts(first), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            # A lone `""` is how a table of one column writes an empty cell: it is no blank line.
            cells = [text] if text == '""' else next(reader)
        except csv.Error:
            cells = text.split(delimiter)
        else:
            for _ in range(reader.line_num - 1):
                waiting.popleft()
        yield number, cells


def cell_at(cells: Sequence[str], column: int) -> str:
    """A cell without the spaces around it; empty if the row ends before it."""
    return cells[column].strip() if column < len(cells) else ""


def parse_numbers(cells: Sequence[Line], delimiter: str, name: str) -> list[float]:
    """The numbers in one column's cells, each given with its line; NaN where there is none.

    `1,234` can be read in two ways. The column's decimal mark is the one that makes numbers of more
    of its cells. If that does not settle it, a file with semicolons has decimal commas, and any
    other is an error.
    """
    texts = [re.sub(r"(?<=\d)[ '\u202f](?=\d{3}(?!\d))", "", cell.strip()) for _, cell in cells]

    def read(mark: str, other: str) -> list[float]:
        bare = (
            text.replace(other, "" if _GROUPED[mark].fullmatch(text) else "?") for text in texts
        )
        pointed = (text.replace(mark, ".") for text in bare)
        return [float(text) if _PLAIN.fullmatch(text) else math.nan for text in pointed]

    point, comma = read(".", ","), read(",", ".")
    lead = sum(map(math.isnan, point)) - sum(map(math.isnan, comma))
    if lead == 0:
        doubtful = [
            at for at, text in enumerate(texts) if "," in text and not math.isnan(point[at])
        ]
        if doubtful and delimiter != ";":
            line, cell = cells[doubtful[0]]
            raise UserError(
                f"{name}:{line}: the comma in {cell.strip()!r} could mark thousands or decimals; "
                "write the numbers with a decimal point and no other mark"
            )
        return comma if doubtful else point
    return comma if lead > 0 else point
