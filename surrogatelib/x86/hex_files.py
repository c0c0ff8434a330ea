"""Read blocks in hex: one a line, or in one column of a table."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

from surrogatelib.core.errors import UserError
from surrogatelib.core.tables import Line, Row, find_delimiter, split_rows
from surrogatelib.x86.batch import BadRow, Batch
from surrogatelib.x86.decoding import fault

HEAD_LINES = 200  # these show a file's layout

_MAX_COLUMNS = 1000
_HEADING = re.compile(r"(basic|machine|hex|code|block|x86)?[ _-]?(hex|blocks?|code|bytes|encoding)")
_NUMBER = re.compile(r"(?i)\s*([-+]?[\d.,]*\d[\d.,]*(e[-+]\d+)?|nan|inf|n/?a)\s*")
_DIGITS = re.compile(r"[0-9a-fA-F\s]+")
_DECORATION = re.compile(r"\b0[xX]|\\x|[\[\]']")
# Two bare bytes, as in `c3,10`, are more likely a block and its cycles.
_BYTE_LIST = re.compile(
    r"(?i)[\s\[{]*(0x[0-9a-f]{1,2}(\s*,\s*0x[0-9a-f]{1,2})+|[0-9a-f]{2}([,:\t]\s*[0-9a-f]{2}){2,})"
    r"[\s,\]};]*"
)
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])|sep=")  # but `#NAME?` is a spreadsheet's error


def parse_hex(text: str) -> bytes:
    """The bytes of `4801c3`, `48 01 C3`, `0x48, 0x01, 0xc3` or `\\x48\\x01\\xc3`.

    Raises ValueError, with the cause, for anything else.
    """
    text = text.partition("#")[0] or text
    if _BYTE_LIST.fullmatch(text):
        return bytes(int(number, 16) for number in re.findall(r"\w+", text))
    digits = _DECORATION.sub(" ", text)
    try:
        block = bytes.fromhex(digits)
    except ValueError:
        odd = _DIGITS.fullmatch(digits)
        raise ValueError("an odd number of hex digits" if odd else "not hex") from None
    if not block:
        raise ValueError("the block is empty")
    return block


def as_block(text: str) -> bytes | None:
    """`parse_hex`, or None where that fails."""
    try:
        return parse_hex(text)
    except ValueError:
        return None


def is_heading(cell: str) -> bool:
    """Whether this is a usual name for a column of blocks."""
    return bool(_HEADING.fullmatch(cell.strip().lower()))


def is_number(cell: str) -> bool:
    """Whether this looks like a number, in any locale, or like a missing one."""
    return bool(_NUMBER.fullmatch(cell))


def is_filler(cells: Sequence[str]) -> bool:
    """Whether a row is blank or a comment."""
    text = "".join(cells).strip()
    return not text or bool(_COMMENT.match(text))


def _is_code(cell: str) -> bool:
    """Counts and cycles can pass for hex too, but they have no letters."""
    block = as_block(cell)
    return block is not None and not block.hex().isdigit() and not fault(block)


def _find_column(rows: Sequence[Row], name: str) -> tuple[int, int]:
    """Which column holds the blocks, and the last line of the titles and headings above them."""
    columns = list(islice(zip_longest(*(cells for _, cells in rows), fillvalue=""), _MAX_COLUMNS))
    code = [sum(map(_is_code, column)) for column in columns]
    for line, cells in rows:
        named = [at for at, cell in enumerate(cells[:_MAX_COLUMNS]) if is_heading(cell)]
        if named and any(code[at] or not any(code) for at in named):
            return max(named, key=code.__getitem__), line
        if any(map(_is_code, cells)):
            break

    if len(rivals := [at + 1 for at, count in enumerate(code) if 2 * count > max(code)]) > 1:
        raise UserError(
            f"{name}:{rows[0][0]}: columns {rivals[0]} and {rivals[1]} both hold hex; "
            "add a header row that calls one of them `block`"
        )
    numeric = [
        2 * sum(not cell.strip() or is_number(cell) for cell in column) >= len(rows)
        for column in columns
    ]
    column = max(range(len(columns)), key=lambda at: (code[at], not numeric[at]))

    # A bad first row must not vanish as a title. Only a column of numbers tells them apart.
    skipped = 0
    if any(is_number(cell) for at, each in enumerate(columns) if at != column for cell in each):
        for line, cells in rows:
            data = any(_DIGITS.fullmatch(cell.strip()) or is_number(cell) for cell in cells)
            if data or len(words := " ".join(cells).split()) < 2:
                break
            print(f"{name}:{line}: taken as a heading ({' '.join(words)[:60]!r})", file=sys.stderr)
            skipped = line
    return column, skipped


def find_layout(head: list[Line], name: str) -> tuple[str, int, int]:
    """The delimiter, the column of blocks and the last heading's line, from the first lines."""
    sample = [line for line in head if not is_filler([line[1]])]
    texts = [text.partition("#")[0] or text for _, text in sample]
    lists = [text for text in texts if _BYTE_LIST.fullmatch(text)]
    bare = sum(
        text in lists or ("\t" not in text.strip() and bool(as_block(text))) for text in texts
    )
    # Bare hex is not split at all: a stray comma there makes a bad row, not a shorter block.
    unsplit = 2 * bare > len(texts) or any("0x" in text.lower() for text in lists)
    delimiter = "\0" if unsplit else find_delimiter(texts)
    rows = [row for row in split_rows(sample, delimiter) if not is_filler(row[1])]
    return delimiter, *(_find_column(rows, name) if rows else (0, 0))


def read_hex(head: list[Line], rest: Iterable[Line], name: str, size: int) -> Iterator[Batch]:
    """Batches of about `size` bytes of code, from a file's first lines and the rest."""
    delimiter, column, skipped = find_layout(head, name)
    batch, filled, first = Batch(), 0, True
    for line, cells in split_rows(chain((x for x in head if x[0] > skipped), rest), delimiter):
        text = cells[column] if column < len(cells) else ""
        try:
            block = bytes.fromhex(text)
        except ValueError:
            block = b""
        if not block:
            # Tables that were joined end to end repeat their header.
            if is_filler(cells) or (skipped and is_heading(text)):
                continue
            try:
                block = parse_hex(text.rstrip(",; \t"))
            except ValueError as error:
                hint = "; if it is a title, start the line with #" * (first and not skipped)
                batch.bad[len(batch.blocks)] = BadRow(line, text.strip(), f"{error}{hint}")
        batch.blocks.append(block)
        batch.lines.append(line)
        filled, first = filled + (len(block) or len(text)) + 8, False
        if filled >= size:
            yield batch
            batch, filled = Batch(), 0
    if batch.blocks:
        yield batch
