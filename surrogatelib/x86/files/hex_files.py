"""Read x86 basic blocks written in hex: one on each line, or in one column of a table.

`core.io.tables` splits the lines into cells, and gives a `Sheet`, whose `head` is its first rows.
From those rows, this module finds the column of blocks and any headings above it. A row that holds
no block becomes a `BadRow` in its place, so that results stay aligned with the file.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.table_rows import (
    DELIMITERS,
    UNSPLIT,
    cell_at,
    is_comment,
    is_filler,
    split_rows,
)
from surrogatelib.core.io.tables import Sheet, read_sheet
from surrogatelib.core.io.text import Line
from surrogatelib.x86.files.batch import BadRow, BlockBatch
from surrogatelib.x86.isa.decoding import decoding_error

MAX_COLUMNS = 1000  # any further columns are not examined

# Each row adds this much to a batch's size, so that a batch of tiny blocks has a bounded length
# too.
_ROW_OVERHEAD_BYTES = 8
_LINES_AT_ONCE = 64
# The warning that a line was taken as a heading shows at most this much of the line.
_SHOWN_CHARACTERS = 60
_HEADING = re.compile(r"(basic|machine|hex|code|block|x86)?[ _-]?(hex|blocks?|code|bytes|encoding)")
_NUMBER = re.compile(r"(?i)\s*([-+]?[.,]*\d[\d.,]*(e[-+]\d+)?|nan|inf|n/?a)\s*")
_HEX_DIGITS = re.compile(r"[0-9a-fA-F\s]+")
# What may surround hex digits, and is dropped: `0x`, `\x`, square brackets and quotes.
_DECORATION = re.compile(r"\b0[xX]|\\x|[\[\]']")
_BYTE_LIST = re.compile(
    r"(?i)[\s\[{]*"
    r"(0x[0-9a-f]{1,2}(\s*,\s*0x[0-9a-f]{1,2})+"  # `0x48, 0x1`
    r"|[0-9a-f]{2}([,:\t]\s*[0-9a-f]{2}){2,})"  # `48,01,c3`; but `c3,10` is a block and its cycles
    r"[\s,\]};]*"
)


class BlockColumn(NamedTuple):
    """Where a table's blocks are.

    Fields:
        column: Their column, from 0.
        last_heading_line: The last line of the titles and headings above them; 0 if there are none.
    """

    column: int
    last_heading_line: int


def read_hex(
    head: list[Line], rest: Iterable[Line], name: str, batch_bytes: int
) -> Iterator[BlockBatch]:
    """Read a file of hex in batches.

    Args:
        head: The file's first lines, each with its number.
        rest: Its other lines.
        name: What messages call the file.
        batch_bytes: About how much machine code goes in each batch.
    """
    # Bare hex is not split at all: a stray comma there makes a bad row, and not a shorter block.
    is_bare = _is_bare_hex(head)
    rest = iter(rest)
    sheet = read_sheet(
        head if is_bare else chain(head, rest),
        name,
        is_header,
        is_data=has_code,
        delimiters=UNSPLIT if is_bare else DELIMITERS,
    )
    reader = _HexReader(sheet)
    for line, cells in sheet.rows:
        reader.add_row(line, cells)
        if reader.size_bytes >= batch_bytes:
            yield reader.take_batch()
    # Only bare hex has any lines left. They need no splitting, and are read several at a time.
    while lines := list(islice(rest, _LINES_AT_ONCE)):
        reader.add_bare_lines(lines)
        if reader.size_bytes >= batch_bytes:
            yield reader.take_batch()
    if reader.size_bytes:
        yield reader.take_batch()


class _HexReader:
    """Gathers a sheet's rows into a batch. `size_bytes` is roughly the memory that they take."""

    def __init__(self, sheet: Sheet) -> None:
        self.size_bytes = 0
        self._batch = BlockBatch()
        self._sheet = sheet
        self._column, self._last_heading_line = find_blocks(sheet)
        # With no heading, a first row that is bad may have been meant as a title.
        may_have_title = sheet.head and not self._last_heading_line
        self._possible_title_line = sheet.head[0][0] if may_have_title else None

    def take_batch(self) -> BlockBatch:
        """Return the rows so far, and start a new batch."""
        batch = self._batch
        self._batch = BlockBatch()
        self.size_bytes = 0
        return batch

    def add_bare_lines(self, lines: list[Line]) -> None:
        """Add lines of one column. If all are plain hex, as is usual, Python has no loop to run."""
        numbers, texts = zip(*lines, strict=True)
        try:
            blocks = list(map(bytes.fromhex, texts))
        except ValueError:
            blocks = [b""]
        if not all(blocks):
            for line, cells in split_rows(lines, UNSPLIT):
                self.add_row(line, cells)
            return
        self._batch.blocks.extend(blocks)
        self._batch.lines.extend(numbers)
        self.size_bytes += sum(map(len, blocks)) + _ROW_OVERHEAD_BYTES * len(blocks)

    def add_row(self, line: int, cells: list[str]) -> None:
        """Add a row as a block or as a bad row, unless it is a heading, a comment or blank."""
        column = self._column
        text = cells[column] if column < len(cells) else ""
        try:
            block = bytes.fromhex(text)
        except ValueError:
            block = b""
        # A row that is commented out may still have valid hex in a later column.
        if not block or (column > 0 and is_comment(cells)):
            if line <= self._last_heading_line or _is_skipped(self._sheet, line, cells, column):
                return
            block = self._parse_decorated(line, text)
        self._batch.blocks.append(block)
        self._batch.lines.append(line)
        # A bad row keeps its text.
        self.size_bytes += (len(block) or len(text)) + _ROW_OVERHEAD_BYTES

    def _parse_decorated(self, line: int, text: str) -> bytes:
        """Parse a cell that is not plain hex. If that fails, note a bad row and return no bytes."""
        try:
            return parse_hex(text.rstrip(",; \t"))
        except ValueError as error:
            cause = str(error)
        if line == self._possible_title_line:
            cause += "; if it is a title, start the line with #"
        self._batch.bad_rows[len(self._batch.blocks)] = BadRow(line, text.strip(), cause)
        return b""


def _is_bare_hex(head: list[Line]) -> bool:
    """Whether most of these lines are only a block, whose bytes may have commas between them."""
    texts = [_without_comment(text) for _, text in head if not is_filler([text])]
    bare_count = 0
    for text in texts:
        is_byte_list = _BYTE_LIST.fullmatch(text)
        if is_byte_list and "0x" in text.lower():
            return True  # no table looks like that
        if is_byte_list or ("\t" not in text.strip() and as_block(text)):
            bare_count += 1
    return 2 * bare_count > len(texts)


def _is_skipped(sheet: Sheet, line: int, cells: list[str], column: int) -> bool:
    """Whether a row is blank, a comment, or the header again, as in tables joined end to end."""
    if cells == [""]:  # written as `""`: an empty cell in a table of one column
        return False
    if is_filler(cells):
        return True
    if not sheet.titles or not is_header(cells):
        return False
    if is_heading(cell_at(cells, column)):
        return True
    _, header_cells = sheet.header
    # The same headings in another order mean that the blocks have moved to another column.
    if set(cells) >= set(header_cells):
        raise UserError(f"{sheet.name}:{line}: another header, with its blocks in another column")
    return False


def parse_hex(text: str) -> bytes:
    """The bytes of `4801c3`, `48 01 C3`, `0x48, 0x01, 0xc3` or `\\x48\\x01\\xc3`.

    Raises:
        ValueError: For any other text, with the cause.
    """
    text = _without_comment(text)
    if _BYTE_LIST.fullmatch(text):
        return bytes(int(number, 16) for number in re.findall(r"\w+", text))
    digits = _DECORATION.sub(" ", text)
    try:
        block = bytes.fromhex(digits)
    except ValueError:
        cause = "an odd number of hex digits" if _HEX_DIGITS.fullmatch(digits) else "not hex"
        raise ValueError(cause) from None
    if not block:
        raise ValueError("the block is empty")
    return block


def as_block(text: str) -> bytes | None:
    """Parse hex text as `parse_hex` does, but return None if it is not a block."""
    try:
        return parse_hex(text)
    except ValueError:
        return None


def _without_comment(text: str) -> str:
    """The text before any `#`. Text that starts with one, as a spreadsheet's `#N/A` does, stays."""
    return text.partition("#")[0] or text


def is_heading(cell: str) -> bool:
    """Whether this is a usual name for a column of blocks."""
    return bool(_HEADING.fullmatch(cell.strip().lower()))


def is_number(cell: str) -> bool:
    """Whether this looks like a number, in any locale, or like a missing number."""
    return bool(_NUMBER.fullmatch(cell))


def _is_code(cell: str) -> bool:
    """Whether a cell is hex that decodes, and has a letter. Without one, it could be a number."""
    block = as_block(cell)
    return block is not None and not block.hex().isdigit() and not decoding_error(block)


def has_code(cells: list[str]) -> bool:
    """Whether any of these cells is machine code in hex, and could not be a decimal number."""
    return any(map(_is_code, cells[:MAX_COLUMNS]))


def is_header(cells: list[str]) -> bool:
    """Whether this row names a column of blocks."""
    return any(map(is_heading, cells)) and not is_comment(cells) and not has_code(cells)


def find_blocks(sheet: Sheet) -> BlockColumn:
    """Find the column of blocks, by its heading or else by what the first rows hold."""
    header_line, _ = sheet.header
    columns = _first_cells_by_column(sheet)
    if not columns:
        return BlockColumn(0, header_line)
    code_counts = [sum(map(_is_code, cells)) for cells in columns]

    titles = sheet.titles[: len(columns)]
    named = [column for column, title in enumerate(titles) if is_heading(title)]
    if named:
        column = max(named, key=lambda column: code_counts[column])
        # A heading is believed, unless its column has other text and another column has code.
        is_empty = not "".join(columns[column]).strip()
        if code_counts[column] > 0 or is_empty or not any(code_counts):
            return BlockColumn(column, header_line)

    column = _column_with_most_code(sheet, columns, code_counts)
    # A first row of words may be a heading or a bad row, and a bad row must not vanish. So it is
    # taken as a heading only if another column holds numbers, which a row of data would have too.
    other_cells = chain.from_iterable(columns[:column] + columns[column + 1 :])
    if any(map(is_number, other_cells)):
        return BlockColumn(column, _last_line_of_words(sheet))
    return BlockColumn(column, header_line)


def _first_cells_by_column(sheet: Sheet) -> list[Sequence[str]]:
    """Transpose the sheet's first rows into columns, padding short rows with empty cells."""
    rows = [cells for _, cells in sheet.head]
    return list(islice(zip_longest(*rows, fillvalue=""), MAX_COLUMNS))


def _column_with_most_code(
    sheet: Sheet, columns: list[Sequence[str]], code_counts: list[int]
) -> int:
    """Choose the column with the most cells of machine code.

    It is an error if another column has over half as many. If no column has any, a column that is
    not mostly numbers is preferred.
    """
    most_code = max(code_counts)
    rivals = [column for column, count in enumerate(code_counts) if 2 * count > most_code]
    if len(rivals) > 1:
        first_line, _ = sheet.head[0]
        raise UserError(
            f"{sheet.name}:{first_line}: columns {rivals[0] + 1} and {rivals[1] + 1} both hold "
            "hex; add a header row that calls one of them `block`"
        )
    return max(
        range(len(columns)),
        key=lambda column: (code_counts[column], not _is_mostly_numbers(columns[column])),
    )


def _is_mostly_numbers(cells: Sequence[str]) -> bool:
    numbers = [cell for cell in cells if not cell.strip() or is_number(cell)]
    return 2 * len(numbers) >= len(cells)


def _last_line_of_words(sheet: Sheet) -> int:
    """Find the last of the leading lines that hold only words, and warn that each is a heading."""
    last_line, _ = sheet.header
    for line, cells in sheet.head:
        words = " ".join(cells).split()
        is_data = any(_HEX_DIGITS.fullmatch(cell.strip()) or is_number(cell) for cell in cells)
        if is_data or len(words) < 2:
            break
        shown = " ".join(words)[:_SHOWN_CHARACTERS]
        logging.getLogger("surrogatelib").warning(
            "%s:%d: taken as a heading (%r)", sheet.name, line, shown
        )
        last_line = line
    return last_line
