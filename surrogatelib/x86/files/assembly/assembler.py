"""Assemble text into the machine code of basic blocks, with llvm-mc, LLVM's assembler.

The text is cut into "regions", one for each block. Ambiguous text has several "readings", which are
tried in turn. The folder's `__init__.py` lists all the steps.

llvm-mc is the slowest step, and most lines of real code recur. So a region is assembled in
"pieces", and the bytes of each piece are cached. A piece is one statement where each statement can
stand alone, and otherwise the whole region. A "preamble" is what llvm-mc must read before a piece:
the constants, the macros and the syntax.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice

from surrogatelib.core.errors import Notice, UserError
from surrogatelib.core.io.text import Line
from surrogatelib.x86.files.assembly import readings
from surrogatelib.x86.files.assembly.branching import check_control_flow, trim_padding
from surrogatelib.x86.files.assembly.dialects import from_masm, is_masm, without_colours
from surrogatelib.x86.files.assembly.directives import ATT
from surrogatelib.x86.files.assembly.disassembly import from_disassembly, is_disassembly
from surrogatelib.x86.files.assembly.inline_bytes import blocks_in
from surrogatelib.x86.files.assembly.regions import read_regions
from surrogatelib.x86.files.batch import BadRow, BlockBatch, Region
from surrogatelib.x86.isa.decoding import decoding_error
from surrogatelib.x86.llvm.listings import code_of, list_pieces

# The cache is emptied when it passes this size, so that a file of any size fits in memory.
_MAX_CACHED_PIECES = 400_000
# This many of the first lines are examined, to see which tool wrote the file.
_HEAD_LINES = 500
_ESCAPE = "\x1b"  # the start of a terminal's code for a colour
_NO_INSTRUCTIONS = Notice("empty-block", "there are no instructions")

# The bytes of each piece that has been assembled so far, by its preamble and then by its text.
PieceCache = dict[str, dict[str, bytes]]


def assemble(text: str) -> bytes:
    """Assemble one block with llvm-mc.

    Args:
        text: Assembly in AT&T or Intel syntax, or a disassembler's listing. Line breaks or
            semicolons separate the instructions.

    Returns:
        The block's machine code.

    Example:
        >>> assemble("add rbx, rax; imul rax, rcx").hex()
        '4801c3480fafc1'
        >>> assemble("addq %rax, %rbx").hex()
        '4801c3'
    """
    lines = enumerate(text.split("\n"), 1)
    batch = assemble_regions(list(_regions(lines)), cache={})
    if len(batch.blocks) > 1:
        raise UserError(f"expected one block, but the text has {len(batch.blocks)} regions")
    if bad_row := batch.bad_rows.get(0):
        raise UserError(f"line {bad_row.line}: {bad_row.cause}: {bad_row.text}")
    return batch.blocks[0]


def read_assembly(lines: Iterable[Line], batch_statements: int) -> Iterator[BlockBatch]:
    """Yield the blocks of an assembly file, in batches of about `batch_statements` statements."""
    cache: PieceCache = {}
    for regions in _in_groups(_regions(lines), batch_statements):
        batch = assemble_regions(regions, cache)
        check_control_flow(batch)
        yield batch
        if sum(map(len, cache.values())) > _MAX_CACHED_PIECES:
            cache.clear()


def listings_of(regions: Sequence[Region]) -> list[str]:
    """Return llvm-mc's listing of each region: its AT&T text, with each instruction's bytes.

    The regions must be known to assemble.
    """
    region_listings = [""] * len(regions)
    for preamble, pieces_by_row in _pieces_by_preamble(regions).items():
        listings, _ = list_pieces(preamble, _distinct_pieces(pieces_by_row))
        for row, pieces in pieces_by_row.items():
            region_listings[row] = "".join(listings[piece] for piece in pieces)
    return region_listings


def as_plain_assembly(lines: Iterable[Line]) -> tuple[Iterator[Line], bool]:
    """Rewrite a tool's output as ordinary assembly. Also say whether a disassembler wrote it."""
    lines = iter(lines)
    head = list(islice(lines, _HEAD_LINES))
    if any(_ESCAPE in text for _, text in head):
        head = list(without_colours(head))
        lines = without_colours(lines)
    lines = chain(head, lines)
    is_listing = is_disassembly(head)
    if is_listing:
        lines = from_disassembly(head, lines)
    if is_masm(head):
        lines = from_masm(lines)
    return lines, is_listing


def _regions(lines: Iterable[Line]) -> Iterator[Region]:
    """Cut lines of assembly, or of a listing, into regions."""
    lines, is_listing = as_plain_assembly(lines)
    for region in read_regions(lines):
        for part in blocks_in(region):
            yield trim_padding(part) if is_listing else part


def _in_groups(regions: Iterable[Region], group_statements: int) -> Iterator[list[Region]]:
    """Gather regions into lists of about `group_statements` statements in all."""
    group = []
    statement_count = 0
    for region in regions:
        group.append(region)
        statement_count += len(region.statements) + 1  # so that an empty region counts too
        if statement_count >= group_statements:
            yield group
            group = []
            statement_count = 0
    if group:
        yield group


def assemble_regions(regions: list[Region], cache: PieceCache) -> BlockBatch:
    """Assemble each region by the first of its readings that llvm-mc accepts.

    Each round tries one reading of every region that is left, since starting llvm-mc is slow.
    """
    batch = BlockBatch(
        blocks=[b""] * len(regions), lines=[region.line for region in regions], regions=regions
    )
    syntax_was_guessed = [region.syntax is None for region in regions]
    to_try: dict[int, Region] = {}
    for row, region in enumerate(regions):
        region.syntax = region.syntax or readings.guess_syntax(region)
        if region.error:
            batch.bad_rows[row] = region.error
        else:
            to_try[row] = readings.first_reading(region)

    # For each row that has failed at least once, the readings that are still to be tried.
    untried: dict[int, Iterator[Region]] = {}
    while to_try:
        results = _run_assembler(list(to_try.values()), cache)
        to_try_next = {}
        for (row, reading), result in zip(to_try.items(), results, strict=True):
            if not isinstance(result, BadRow):
                _record_code(batch, row, reading, result)
                continue
            # Report the error of the reading that got furthest.
            if row not in batch.bad_rows or result.line > batch.bad_rows[row].line:
                batch.bad_rows[row] = result
            if row not in untried:
                untried[row] = readings.other_readings(reading, syntax_was_guessed[row])
            if next_reading := next(untried[row], None):
                to_try_next[row] = next_reading
        to_try = to_try_next
    return batch


def _record_code(batch: BlockBatch, row: int, reading: Region, code: bytes) -> None:
    """Store a reading's machine code in the batch, or a bad row if the code is empty or invalid."""
    assert batch.regions is not None
    if not code:
        batch.bad_rows[row] = BadRow(reading.line, reading.name, _NO_INSTRUCTIONS)
        return
    error = decoding_error(code) if reading.has_bytes else None
    if error:
        batch.bad_rows[row] = _bad_bytes(reading, error)
        return
    batch.blocks[row] = code
    batch.regions[row] = reading
    batch.bad_rows.pop(row, None)  # an earlier reading may have failed
    if warning := readings.semicolon_warning(reading):
        batch.warnings[row] = warning


def _bad_bytes(region: Region, error: Notice) -> BadRow:
    """The failure of a region whose `.byte` directives are no instructions."""
    text = f"bytes among instructions must be machine code, but in this block: {error}"
    cause = Notice(error.kind, text)
    for position, statement in enumerate(region.statements):
        if statement.startswith(".byte"):
            return region.bad_row(position, cause)
    return region.bad_row(0, cause)


def _run_assembler(regions: Sequence[Region], cache: PieceCache) -> list[bytes | BadRow]:
    """Return each region's bytes or its first error. Only pieces not yet cached go to llvm-mc."""
    results: list[bytes | BadRow] = [b""] * len(regions)
    for preamble, pieces_by_row in _pieces_by_preamble(regions).items():
        codes = cache.setdefault(preamble, {})
        new_pieces = [piece for piece in _distinct_pieces(pieces_by_row) if piece not in codes]
        listings, errors = list_pieces(preamble, new_pieces)
        for piece, listing in listings.items():
            if piece not in errors:
                codes[piece] = code_of(listing)
        for row, pieces in pieces_by_row.items():
            # Nearly every region assembles, so look for the piece at fault only after a miss.
            try:
                results[row] = b"".join(map(codes.__getitem__, pieces))
            except KeyError as missing:
                (bad_piece,) = missing.args
                error = errors[bad_piece]
                line_in_region = pieces.index(bad_piece) + error.line
                results[row] = _does_not_assemble(regions[row], line_in_region, error.cause)
    return results


def _does_not_assemble(region: Region, line_in_region: int, cause: str) -> BadRow:
    """Build the bad row for an error at this line of a region's text, counted from 0.

    Lines are not the same as statements, since a macro is one statement of several lines.
    """
    line_counts = (statement.count("\n") + 1 for statement in region.statements)
    position = bisect_right(list(accumulate(line_counts)), line_in_region)
    last_position = len(region.statements) - 1
    return region.bad_row(min(position, last_position), Notice("does-not-assemble", cause))


def _pieces_by_preamble(regions: Sequence[Region]) -> dict[str, dict[int, list[str]]]:
    """The pieces of each region, by the region's preamble and then by its row."""
    groups: dict[str, dict[int, list[str]]] = defaultdict(dict)
    for row, region in enumerate(regions):
        syntax = region.syntax or ATT
        if region.is_plain:
            pieces = region.statements
        else:
            # The region may change the syntax, so restore that for the next piece.
            whole_text = "\n".join([*region.statements, syntax])
            pieces = [whole_text]
        groups[region.definitions + syntax][row] = pieces
    return groups


def _distinct_pieces(pieces_by_row: dict[int, list[str]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(pieces_by_row.values())))
