"""A stretch of rows from a file of blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class BadRow:
    """A row that gave no block: the line at fault, the text there, and what is wrong with it."""

    line: int
    text: str
    cause: str


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, each with its line number. A `bad` row's block is empty.

    Assembly also gives each row its region's name, and llvm-mc's listing of it.
    """

    blocks: list[bytes] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    bad: dict[int, BadRow] = field(default_factory=dict)
    regions: list[str] | None = None
    listings: list[str] | None = None

    def parts(self, size: int) -> Iterator["Batch"]:
        """The same rows, in batches of at most `size`."""
        for start in range(0, len(self.blocks), size):
            rows = slice(start, start + size)
            yield Batch(
                self.blocks[rows],
                self.lines[rows],
                {row - start: bad for row, bad in self.bad.items() if start <= row < rows.stop},
                self.regions and self.regions[rows],
                self.listings and self.listings[rows],
            )
