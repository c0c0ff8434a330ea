"""Read blocks in hex: one a line, or in one column of a table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from surrogatelib.core.errors import UserError
from surrogatelib.core.tables import Line, find_delimiter, split_rows
from surrogatelib.x86.batch import BadRow, Batch
from surrogatelib.x86.decoding import fault

_HEADING = re.compile(r"(basic|machine|hex|code|block|x86)?[ _-]?(hex|blocks?|code|bytes|encoding)")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")
_DECORATION = re.compile(r"#.*|\b0[xX]|\\x|[\[\]']")
_BYTE_LIST = re.compile(r"\s*\[?\s*0[xX]\w\w(\s*,\s*0[xX]\w\w)+[\s,\]]*")


def parse_hex(text: str) -> bytes:
    """The bytes of `4801c3`, `48 01 C3`, `0x48, 0x01, 0xc3` or `\\x48\\x01\\xc3`.

    Raises ValueError, with the cause, for anything else.
    """
    digits = _DECORATION.sub(" ", text.replace(",", " ") if _BYTE_LIST.fullmatch(text) else text)
    try:
        block = bytes.fromhex(digits)
    except ValueError:
        odd = re.fullmatch(r"[0-9a-fA-F\s]+", digits)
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


def _is_filler(cells: Sequence[str]) -> bool:
    text = "".join(cells).strip()
    return not text or text.startswith(("#", "sep="))


def _find_column(rows: Sequence[tuple[int, list[str]]], name: str) -> tuple[int, int]:
    """Which column holds the blocks, and the last line of the titles and headings above them."""

    def blocks(column: int) -> list[bytes]:
        cells = (cells[column] for _, cells in rows if column < len(cells))
        return [block for block in map(as_block, cells) if block]

    def merit(column: int) -> tuple[bool, int]:
        # Counts and cycles can pass for hex too, but have no letters and seldom decode.
        found = [block for block in blocks(column) if not fault(block)]
        return any(not block.hex().isdigit() for block in found), len(found)

    columns = range(min(max(len(cells) for _, cells in rows), 1000))
    for line, cells in rows:
        if named := [at for at, cell in enumerate(cells) if is_heading(cell)]:
            column = max(named, key=merit)
            if merit(column)[1] or not any(merit(other)[0] for other in columns):
                return column, line
        if any(
            not fault(block)
            for block in map(as_block, cells)
            if block and not block.hex().isdigit()
        ):
            break

    column = max(columns, key=lambda at: (merit(at), len(blocks(at))))
    for other in columns:
        if other != column and merit(other)[0] and 2 * merit(other)[1] > merit(column)[1]:
            left, right = sorted([column + 1, other + 1])
            raise UserError(
                f"{name}:{rows[0][0]}: columns {left} and {right} both hold hex; "
                "add a header row that calls one of them `block`"
            )
    # A bad first row must not vanish as a title. Only a column of numbers tells them apart.
    skipped = 0
    if any(
        _NUMBER.fullmatch(c.strip())
        for _, cells in rows
        for c in cells[:column] + cells[column + 1 :]
    ):
        for line, cells in rows:
            words = " ".join(cells).split()
            if len(words) < 2 or any(as_block(c) or _NUMBER.fullmatch(c.strip()) for c in cells):
                break
            skipped = line
    return column, skipped


def read_hex(head: list[Line], rest: Iterable[Line], name: str, size: int) -> Iterator[Batch]:
    """Batches of about `size` bytes of code. `head`, the first lines, shows the file's layout."""
    sample = [line for line in head if not _is_filler([line[1]])]
    bare = [text.partition("#")[0] for _, text in sample]
    # Bare hex is not split at all: a stray comma there makes a bad row, not a shorter block.
    whole = any(map(_BYTE_LIST.fullmatch, bare)) or 2 * sum(bool(as_block(t)) for t in bare) > len(
        bare
    )
    delimiter = "\0" if whole and all("\t" not in t.strip() for t in bare) else find_delimiter(bare)
    rows = [row for row in split_rows(sample, delimiter) if not _is_filler(row[1])]
    column, skipped = _find_column(rows, name) if rows else (0, 0)

    batch, filled, first = Batch(), 0, True
    for line, cells in split_rows(chain((x for x in head if x[0] > skipped), rest), delimiter):
        text = cells[column] if column < len(cells) else ""
        try:
            block = bytes.fromhex(text)
        except ValueError:
            block = b""
        if not block:
            # Tables that were joined end to end repeat their header.
            if _is_filler(cells) or (skipped and is_heading(text)):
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
