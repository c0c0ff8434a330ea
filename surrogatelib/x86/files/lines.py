"""Read the lines of a text file of x86 basic blocks, for the readers of blocks and of timings."""

from collections.abc import Iterator

from surrogatelib.core.io.text import Line, read_lines


def read_block_lines(file: str) -> Iterator[Line]:
    """Iterate over (line number, text) pairs. For an executable, the error says what to do."""
    advice = "`surrogatelib x86 extract` cuts one into blocks, and `x86 loops` finds its loops"
    return read_lines(file, if_elf=advice)
