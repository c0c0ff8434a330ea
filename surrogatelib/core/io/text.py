"""Read a text file of any size, a line at a time.

The file is read in pieces, so memory is bounded. Its encoding (UTF-8, UTF-16 or Windows-1252) is
detected, and Windows and old Mac line ends become newlines. A file that is not text gets an error
that says what it is, since users pass workbooks and executables by mistake.
"""

import codecs
import io
import math
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from surrogatelib.core.errors import UserError

MAX_LINE_CHARACTERS = 1_000_000

# The size of a piece must be even, since UTF-16 has units of two bytes. It must not exceed
# `MAX_LINE_CHARACTERS`, since only a line that spans pieces has its length checked.
_PIECE_BYTES = 1_000_000
# If a file is valid in several of these encodings, the earliest wins.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# This much of the start of a file is examined, to tell whether the file is text.
_SNIFFED_BYTES = 1024
_DOS_END_OF_FILE = "\x1a"
# A signature is the first bytes of a binary format. ELF is the format of Linux's executables.
_ELF_SIGNATURE = b"\x7fELF"
_OTHER_SIGNATURES = {
    b"PK\x03\x04": "is a workbook or a zip archive; save it as CSV",
    b"\xd0\xcf\x11\xe0": "is a workbook; save it as CSV",
    b"\x1f\x8b": "is compressed; unpack it first",
    b"!<arch>\n": "is a static library; unpack its object files with `ar x`",
}

# A line is its number, counted from 1, and its text without the line end.
Line = tuple[int, str]


def source_name(file: str) -> str:
    """What messages call a file."""
    return "<stdin>" if file == "-" else file


def read_lines(file: str, *, if_elf: str = "") -> Iterator[Line]:
    """Yield each line of a text file, with its number.

    Args:
        file: A path, or `-` for standard input.
        if_elf: Advice for the error to give if the file is an executable.
    """
    name = source_name(file)
    if file == "-" and sys.stdin is None:
        raise UserError("standard input is closed")
    number = 1
    unfinished = ""  # the start of a line that continues in the next piece
    try:
        with _open(file) as stream:
            for text in _decode(_pieces(stream), name, if_elf):
                *lines, unfinished = (unfinished + text).split("\n")
                # Only the first line can span pieces, and so be too long.
                first_line = lines[0] if lines else unfinished
                if len(first_line) > MAX_LINE_CHARACTERS:
                    raise UserError(
                        f"{name}:{number}: line longer than {MAX_LINE_CHARACTERS:,} characters"
                    )
                yield from enumerate(lines, number)
                number += len(lines)
    except OSError as error:
        raise UserError(f"{name}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = number + error.object.count(b"\n", 0, error.start)
        raise UserError(f"{name}:{line}: the encoding changes; save the file as UTF-8") from None
    if last_line := unfinished.rstrip(_DOS_END_OF_FILE):
        yield number, last_line


def _open(file: str) -> AbstractContextManager[BinaryIO]:
    if file == "-":
        return nullcontext(sys.stdin.buffer)
    return Path(file).open("rb")


def _pieces(stream: BinaryIO) -> Iterator[bytes]:
    """Read the stream in pieces of bounded size.

    A piece is extended until it ends on two ASCII bytes, up to twice the usual size. It then does
    not end inside a character, which would mislead the detection of its encoding.
    """
    while piece := bytearray(stream.read(_PIECE_BYTES)):
        while not piece[-2:].isascii() and len(piece) < 2 * _PIECE_BYTES:
            more = stream.read(2)
            if not more:
                break
            piece += more
        yield bytes(piece)


def _decode(pieces: Iterator[bytes], name: str, if_elf: str) -> Iterator[str]:
    """Decode the pieces, and normalise their line ends and spaces.

    ASCII reads the same in UTF-8 and Windows-1252, so the encoding is detected from the first piece
    that has any other byte.
    """
    decoder = None
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for index, piece in enumerate(pieces):
        if index == 0:
            _check_is_text(piece[:_SNIFFED_BYTES], name, if_elf)
        if decoder is None and not piece.isascii():
            decoder = codecs.getincrementaldecoder(_detect_encoding(piece, name))()
        text = decoder.decode(piece) if decoder else piece.decode("ascii")
        yield _without_invisibles(newlines.decode(text))
    remainder = decoder.decode(b"", final=True) if decoder else ""
    yield newlines.decode(remainder, final=True)


def _without_invisibles(text: str) -> str:
    """The text without byte-order marks, and with a space for each no-break space and NUL."""
    return text.replace("\ufeff", "").replace("\xa0", " ").replace("\0", " ")


def _detect_encoding(data: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # A piece of the greatest size may end inside a character, which only this decoder allows.
    if len(data) >= 2 * _PIECE_BYTES:
        with suppress(UnicodeDecodeError):
            codecs.getincrementaldecoder("utf_8")().decode(data)
            return "utf_8"
    # The library rejects an encoding whose text looks unlike prose, as a table's always might. An
    # infinite threshold turns that off.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    if not matches:
        raise UserError(f"{name}: is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def _check_is_text(start: bytes, name: str, if_elf: str) -> None:
    """Refuse a file that starts as a known binary format does, or with many NUL bytes."""
    if start.startswith(_ELF_SIGNATURE):
        advice = f"; {if_elf}" if if_elf else ""
        raise UserError(f"{name}: is an ELF binary{advice}")
    for signature, cause in _OTHER_SIGNATURES.items():
        if start.startswith(signature):
            raise UserError(f"{name}: {cause}")
    is_utf_16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A few stray NULs are tolerated, but not more than about a tenth of the bytes.
    has_many_nuls = start.count(0) > len(start) // 10 + 1
    if has_many_nuls and not is_utf_16:
        raise UserError(f"{name}: is not a text file, or is UTF-16 with no byte-order mark")
