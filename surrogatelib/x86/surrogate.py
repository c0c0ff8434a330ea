"""What all surrogates of basic blocks have in common."""

import re
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from surrogatelib.core.neural import NeuralSurrogate
from surrogatelib.core.program import Inputs, Outputs

BLOCK_SPACE = {"kind": "x86-64 basic block"}


@dataclass(frozen=True)
class Predictions(Outputs):
    """`Outputs` in cycles per iteration. `unseen` lists, by row, mnemonics that got a fallback."""

    unseen: dict[int, list[str]] = field(default_factory=dict)


class BlockSurrogate(NeuralSurrogate):
    """A surrogate from blocks (bytes) to cycles per iteration."""

    @property
    def cpu(self) -> str | None:
        """The CPU that it was adapted to, or that llvm-mca simulated for it, if that is known."""
        named = re.search(r"-mcpu=(\S+)", self.provenance.get("program") or "")
        return self.provenance.get("cpu", named[1] if named else None)

    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.settings["vocabulary"])}

    @abstractmethod
    def explain(self, blocks: Inputs) -> Predictions:
        """Predict, and say which blocks are invalid and which hold unfamiliar instructions."""

    def predict(self, inputs: Inputs) -> np.ndarray:
        """Cycles per iteration of each block; NaN for one that does not decode."""
        return self.explain(inputs).values
