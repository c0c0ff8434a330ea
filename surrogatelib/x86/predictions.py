"""The result that a surrogate or the built-in simulator returns for a list of x86 basic blocks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from surrogatelib.core.program import Outputs
from surrogatelib.x86.isa.decoding import EMPTY


@dataclass(frozen=True)
class Predictions(Outputs):
    """Predicted cycles per iteration, with a record of the instructions whose cost was a guess.

    An instruction's cost is a guess if it is

    - one that the model or the table does not know, or that the CPU lacks;
    - a string instruction with `rep`, whose number of repetitions is not known;
    - a jump, return or trap that keeps the block from being a basic block; or
    - any other jump, call or return, if the model was adapted to real timings, which include none.
      A loop's closing jump is an exception, since loops are timed without it.

    Fields:
        values: Cycles per iteration, of shape (n_blocks,). NaN for a block that failed.
        errors: Why each such block failed, by its row, which is its index in the list of blocks.
        unseen: The mnemonics whose cost is a guess, by the row of their block.
        interval: If one was asked for, its low and high ends, of shape (n_blocks, 2).
        is_simulated: If a guard gave the values, whether each is the built-in simulator's.
    """

    unseen: dict[int, list[str]] = field(default_factory=dict)
    interval: np.ndarray | None = None
    is_simulated: np.ndarray | None = None

    def replace_rows(self, rows: Sequence[int], other: "Predictions") -> None:
        """Overwrite these rows with all that `other` holds, which has one row for each."""
        self.values[rows] = other.values
        if self.interval is not None and other.interval is not None:
            self.interval[rows] = other.interval
        if self.is_simulated is not None and other.is_simulated is not None:
            self.is_simulated[rows] = other.is_simulated
        for index, row in enumerate(rows):
            self.errors.pop(row, None)
            self.unseen.pop(row, None)
            if index in other.errors:
                self.errors[row] = other.errors[index]
            elif index in other.unseen:
                self.unseen[row] = other.unseen[index]

    def fail(self, row: int, cause: str | None) -> None:
        """Mark a row as having no answer. With no cause, its block is taken to be empty."""
        self.values[row] = np.nan
        self.errors[row] = cause or EMPTY

    def flag(self, row: int, mnemonics: Iterable[str]) -> None:
        """Add these mnemonics to a row's `unseen`, each once, unless the row's block failed."""
        if row in self.errors:
            return
        already_flagged = self.unseen.get(row, [])
        distinct = list(dict.fromkeys([*already_flagged, *mnemonics]))
        if distinct:
            self.unseen[row] = distinct
