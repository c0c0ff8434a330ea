"""Turn assembly text into blocks, with llvm-mc."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain

from surrogatelib.core.errors import UserError
from surrogatelib.core.processes import run_tool
from surrogatelib.core.tables import Line
from surrogatelib.x86.batch import BadRow, Batch
from surrogatelib.x86.llvm import TRIPLE, find_llvm
from surrogatelib.x86.regions import ATT, INTEL, Region, read_regions

_SEPARATOR = "\t.byte\t0\n"  # regions hold no data directives, so only we can have written this
_ERROR = re.compile(r"^<(\w+)>:(\d+):\d+: (error: |note: (?=while in macro))(.*)", re.MULTILINE)
_ENCODING = re.compile(r"# encoding: \[(.*)\]")
# A capital letter stands for a byte of a symbol's address, which does not affect timing.
_DIGITS = str.maketrans(dict.fromkeys("ABCDEF", "00") | {",": None})

Failure = tuple[int, str]  # a line within a piece, from 0, and the cause


def _bytes(encoding: str) -> bytes:
    digits = encoding.replace("0x", "")
    return bytes.fromhex(digits.replace(",", "") if digits.islower() else digits.translate(_DIGITS))


def encodings(listing: str) -> list[bytes]:
    """The bytes of each instruction in a listing."""
    return [_bytes(found) for found in _ENCODING.findall(listing)]


def _list_pieces(preamble: str, pieces: Sequence[str]) -> tuple[dict[str, str], dict[str, Failure]]:
    """llvm-mc's listing of each piece of text, and the failure of each that does not assemble."""
    source = f"\n{_SEPARATOR}".join([preamble, *pieces, ""])
    result = run_tool([find_llvm().mc, "--show-encoding", f"-triple={TRIPLE}"], source)
    listings = result.stdout.split(_SEPARATOR)[1:-1]
    errors = _ERROR.findall(result.stderr)
    if len(listings) != len(pieces):  # an open quote or `.rept` has run on into later pieces
        if len(pieces) == 1:
            return {}, {pieces[0]: (0, errors[0][3] if errors else "llvm-mc could not finish it")}
        half = len(pieces) // 2
        first, second = _list_pieces(preamble, pieces[:half]), _list_pieces(preamble, pieces[half:])
        return first[0] | second[0], first[1] | second[1]
    failures: dict[str, Failure] = {}
    if errors:
        starts = list(accumulate((text.count("\n") + 2 for text in [preamble, *pieces]), initial=1))
        cause = ""
        for file, line, kind, message in errors:
            cause = message if kind.startswith("error") else cause
            at = bisect_right(starts, int(line)) - 1
            if file == "stdin" and at > 0:
                at = min(at, len(pieces))
                failures.setdefault(pieces[at - 1], (int(line) - starts[at], cause))
    return dict(zip(pieces, listings, strict=True)), failures


def _locate(region: Region, line_in_piece: int, cause: str) -> BadRow:
    ends = list(accumulate(text.count("\n") + 1 for text in region.statements))
    at = min(bisect_right(ends, line_in_piece), len(ends) - 1)
    return BadRow(region.lines[at], region.statements[at], cause)


def _attempt(regions: Sequence[Region]) -> list[tuple[bytes, str] | BadRow]:
    """Each region's bytes and listing, or its fault. Each different statement is assembled once."""
    groups = defaultdict(list)
    for row, region in enumerate(regions):
        groups[region.definitions, region.syntax].append(row)
    results: dict[int, tuple[bytes, str] | BadRow] = {}
    for (definitions, syntax), rows in groups.items():
        pieces = [
            regions[row].statements
            if regions[row].plain
            else ["\n".join([*regions[row].statements, str(syntax)])]
            for row in rows
        ]
        distinct = list(dict.fromkeys(chain.from_iterable(pieces)))
        listings, failures = _list_pieces(f"{definitions}{syntax}", distinct)
        codes = {
            piece: _bytes(",".join(_ENCODING.findall(text))) for piece, text in listings.items()
        }
        for row, parts in zip(rows, pieces, strict=True):
            if failures.keys().isdisjoint(parts):
                code = b"".join(map(codes.__getitem__, parts))
                results[row] = code, "".join(map(listings.__getitem__, parts))
            else:
                at = next(at for at, part in enumerate(parts) if part in failures)
                line, cause = failures[parts[at]]
                results[row] = _locate(regions[row], at + line, cause)
    return [results[row] for row in range(len(regions))]


def _without_comments(region: Region) -> Region:
    kept = sorted(set(range(len(region.lines))) - set(region.maybe_comments))
    statements, lines = [region.statements[at] for at in kept], [region.lines[at] for at in kept]
    return replace(region, statements=statements, lines=lines, maybe_comments=[])


def _readings(region: Region) -> Iterator[Region]:
    """The ways to read a region, the likeliest first."""
    guessed = region.syntax is None
    if guessed:
        marks = "".join(
            _without_comments(region).statements if region.maybe_comments else region.statements
        )
        region.syntax = ATT if "%" in marks or "$" in marks else INTEL
    yield region
    if region.maybe_comments and (region.syntax == INTEL or INTEL in region.statements):
        yield _without_comments(region)
    if guessed and region.syntax == INTEL:
        yield replace(region, syntax=ATT)  # `cltq` and the like have no operand to tell by


def _assemble_regions(regions: list[Region]) -> Batch:
    listings = [""] * len(regions)
    batch = Batch(
        [b""] * len(regions), [r.line for r in regions], {}, [r.name for r in regions], listings
    )
    batch.bad.update({row: region.fault for row, region in enumerate(regions) if region.fault})
    open_rows = {row: _readings(region) for row, region in enumerate(regions) if not region.fault}
    while tries := {row: way for row, ways in open_rows.items() if (way := next(ways, None))}:
        for (row, way), result in zip(tries.items(), _attempt(list(tries.values())), strict=True):
            if isinstance(result, BadRow):
                # Report the error of the reading that got furthest.
                if row not in batch.bad or result.line > batch.bad[row].line:
                    batch.bad[row] = result
                continue
            del open_rows[row]
            batch.bad.pop(row, None)
            batch.blocks[row], listings[row] = result
            if not result[0]:
                batch.bad[row] = BadRow(way.line, way.name, "there are no instructions")
    return batch


def read_assembly(lines: Iterable[Line], size: int) -> Iterator[Batch]:
    """The blocks of an assembly file, in batches of about `size` statements."""
    regions, filled = [], 0
    for region in read_regions(lines):
        regions.append(region)
        filled += len(region.lines) + 1
        if filled >= size:
            yield _assemble_regions(regions)
            regions, filled = [], 0
    if regions:
        yield _assemble_regions(regions)


def assemble(text: str) -> bytes:
    """The bytes of one block of assembly, in AT&T or Intel syntax. It needs llvm-mc."""
    batch = _assemble_regions(list(read_regions(enumerate(text.split("\n"), 1))))
    if len(batch.blocks) > 1:
        raise UserError(f"expected one block, but the text has {len(batch.blocks)} regions")
    if bad := batch.bad.get(0):
        raise UserError(f"line {bad.line}: {bad.cause}: {bad.text}")
    return batch.blocks[0]
