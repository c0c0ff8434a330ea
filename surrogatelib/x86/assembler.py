"""Turn assembly text into blocks."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, filterfalse

from surrogatelib.core.errors import UserError
from surrogatelib.core.tables import Line
from surrogatelib.x86.batch import BadRow, Batch
from surrogatelib.x86.listings import code_of, list_pieces
from surrogatelib.x86.regions import ATT, INTEL, Region, read_regions

_MAX_REMEMBERED = 400_000

# The bytes of each piece of text assembled so far, by the preamble that it came after. Most lines
# of real code recur, and llvm-mc is the slowest step.
Known = dict[str, dict[str, bytes]]


def _locate(region: Region, line_in_piece: int, cause: str) -> BadRow:
    ends = list(accumulate(text.count("\n") + 1 for text in region.statements))
    at = min(bisect_right(ends, line_in_piece), len(ends) - 1)
    return BadRow(region.lines[at], region.statements[at], cause)


def _by_preamble(regions: Sequence[Region]) -> dict[str, dict[int, list[str]]]:
    """Each region's pieces by its row, grouped by what llvm-mc must read before them."""
    groups: dict[str, dict[int, list[str]]] = defaultdict(dict)
    for row, region in enumerate(regions):
        syntax = region.syntax or ATT
        pieces = region.statements if region.plain else ["\n".join([*region.statements, syntax])]
        groups[region.definitions + syntax][row] = pieces
    return groups


def listings_of(regions: Sequence[Region]) -> list[str]:
    """Regions that are known to assemble, in LLVM's own AT&T syntax, with their encodings."""
    result = [""] * len(regions)
    for preamble, rows in _by_preamble(regions).items():
        listings, _ = list_pieces(preamble, list(dict.fromkeys(chain(*rows.values()))))
        for row, pieces in rows.items():
            result[row] = "".join(listings[piece] for piece in pieces)
    return result


def _attempt(regions: Sequence[Region], known: Known) -> list[bytes | BadRow]:
    """Each region's bytes, or its fault."""
    results: list[bytes | BadRow] = [b""] * len(regions)
    for preamble, rows in _by_preamble(regions).items():
        codes = known.setdefault(preamble, {})
        new = dict.fromkeys(filterfalse(codes.__contains__, chain(*rows.values())))
        listings, failures = list_pieces(preamble, list(new))
        codes |= {piece: code_of(text) for piece, text in listings.items() if piece not in failures}
        for row, pieces in rows.items():
            try:
                results[row] = b"".join(map(codes.__getitem__, pieces))
            except KeyError as error:
                line, cause = failures[error.args[0]]
                results[row] = _locate(regions[row], pieces.index(error.args[0]) + line, cause)
    return results


def _without_comments(region: Region) -> Region:
    kept = sorted(set(range(len(region.lines))) - set(region.maybe_comments))
    statements, lines = [region.statements[at] for at in kept], [region.lines[at] for at in kept]
    return replace(region, statements=statements, lines=lines, maybe_comments=[])


def _guess_syntax(region: Region) -> str:
    text = "".join((_without_comments(region) if region.maybe_comments else region).statements)
    return ATT if "%" in text or "$" in text else INTEL


def _other_readings(region: Region, guessed: bool) -> Iterator[Region]:
    """Further ways to read a region that did not assemble, the likeliest first."""
    if region.maybe_comments and (region.syntax == INTEL or INTEL in region.statements):
        yield _without_comments(region)
    if guessed and "%" not in "".join(region.statements):
        # `cltq` has no operand to tell by, and `jmp $+2` is Intel.
        yield replace(region, syntax=ATT if region.syntax == INTEL else INTEL)


def _assemble_regions(regions: list[Region], known: Known) -> Batch:
    batch = Batch([b""] * len(regions), [region.line for region in regions], {}, regions)
    guessed = [region.syntax is None for region in regions]
    tries = {}
    for row, region in enumerate(regions):
        region.syntax = region.syntax or _guess_syntax(region)
        if region.fault:
            batch.bad[row] = region.fault
        else:
            tries[row] = region

    others: dict[int, Iterator[Region]] = {}
    while tries:
        results, again = _attempt(list(tries.values()), known), {}
        for (row, way), result in zip(tries.items(), results, strict=True):
            if isinstance(result, BadRow):
                # Report the error of the reading that got furthest.
                if row not in batch.bad or result.line > batch.bad[row].line:
                    batch.bad[row] = result
                if other := next(others.setdefault(row, _other_readings(way, guessed[row])), None):
                    again[row] = other
            elif result:
                batch.blocks[row], regions[row] = result, way
                batch.bad.pop(row, None)
            else:
                batch.bad[row] = BadRow(way.line, way.name, "there are no instructions")
        tries = again
    return batch


def read_assembly(lines: Iterable[Line], size: int) -> Iterator[Batch]:
    """The blocks of an assembly file, in batches of about `size` statements."""
    known: Known = {}
    regions, filled = [], 0
    for region in read_regions(lines):
        regions.append(region)
        filled += len(region.lines) + 1
        if filled >= size:
            yield _assemble_regions(regions, known)
            regions, filled = [], 0
            if sum(map(len, known.values())) > _MAX_REMEMBERED:
                known.clear()
    if regions:
        yield _assemble_regions(regions, known)


def assemble(text: str) -> bytes:
    """The bytes of one block of assembly, in AT&T or Intel syntax. It needs llvm-mc."""
    batch = _assemble_regions(list(read_regions(enumerate(text.split("\n"), 1))), {})
    if len(batch.blocks) > 1:
        raise UserError(f"expected one block, but the text has {len(batch.blocks)} regions")
    if bad := batch.bad.get(0):
        raise UserError(f"line {bad.line}: {bad.cause}: {bad.text}")
    return batch.blocks[0]
