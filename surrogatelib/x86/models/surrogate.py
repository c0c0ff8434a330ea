"""`BlockSurrogate`, the base class of the networks that predict how long an x86 basic block takes.

A block is straight-line machine code, and its time is the cycles per iteration when it runs in a
loop. `NeuralSurrogate` provides training and export. A subclass (see `bottleneck`, `bag`, `flow`
and `bert`) adds the network, the encoding of blocks, and `explain`.
"""

import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.nn.schedules import Schedule
from surrogatelib.core.nn.surrogate import NeuralSurrogate
from surrogatelib.core.program import Inputs
from surrogatelib.core.surrogate import Retraining
from surrogatelib.x86.bottlenecks import costs
from surrogatelib.x86.bottlenecks.costs import CpuCosts
from surrogatelib.x86.models import error_bars
from surrogatelib.x86.models.error_bars import BlockErrorBars
from surrogatelib.x86.predictions import Predictions

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BlockSurrogate(NeuralSurrogate):
    """A surrogate from blocks (bytes) to cycles per iteration.

    Fields:
        width: The size of its network, which is the `width` of its candidate.
        vocabulary: The names that it has an embedding for. They name kinds of instruction or, for
            `Bert`, words of assembly text. A `Bottleneck` has none.
    """

    input_kind = "x86-64 basic block"

    width: int
    vocabulary: list[str]

    @property
    def cpu(self) -> str | None:
        """The CPU that it was adapted to, or that llvm-mca simulated for it, if that is known."""
        if self.provenance.cpu:
            return self.provenance.cpu
        mca_option = re.search(r"-mcpu=(\S+)", self.provenance.program or "")
        return mca_option[1] if mca_option else None

    @property
    def is_adapted(self) -> bool:
        """Whether it was fine-tuned on timings of hardware.

        Timed blocks hold no jump, call or return, so an adapted model can only guess their cost.
        """
        return self.provenance.technique == "adaptation"

    @cached_property
    def costs(self) -> CpuCosts | None:
        """The CPU's costs, from which it finds a block's bounds, if it was made with a table."""
        has_costs = any(name.startswith(costs.WEIGHTS_PREFIX) for name in self.weights)
        return CpuCosts.from_weights(self.weights) if has_costs else None

    @property
    def size(self) -> int:
        """The number of the network's weights, without the CPU's costs and the error bars."""
        others = (costs.WEIGHTS_PREFIX, error_bars.WEIGHTS_PREFIX)
        return sum(
            array.size for name, array in self.weights.items() if not name.startswith(others)
        )

    @cached_property
    def vocabulary_ids(self) -> dict[str, int]:
        """The index of each name in the `vocabulary`."""
        return {name: index for index, name in enumerate(self.vocabulary)}

    @abstractmethod
    def explain(self, blocks: Inputs) -> Predictions:
        """Predict, and say which blocks are invalid and which hold unfamiliar instructions.

        Args:
            blocks: The blocks, each as bytes.

        Returns:
            The `values` that `predict` gives. By each block's index, `errors` says why it is
            invalid, and `unseen` lists its mnemonics whose cost is a guess.
        """

    def predict(self, inputs: Inputs) -> np.ndarray:
        """Predict how long each block takes.

        Args:
            inputs: The blocks, each as bytes.

        Returns:
            Cycles per iteration, of shape (n_blocks,). NaN for a block that does not decode.
        """
        return self.explain(inputs).values

    def predict_interval(self, inputs: Any, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """For each block, an interval that should hold its true cycles per iteration.

        They are conformal intervals. On average they hold the share `level` of new blocks that are
        like the validation blocks. For an adapted surrogate they are for a measurement.

        Args:
            inputs: The blocks, each as bytes.
            level: The share of blocks that should be inside, such as 0.9.

        Returns:
            The low ends and the high ends, each of shape (n_blocks,).

        Example:
            >>> from surrogatelib.x86 import load_model
            >>> imul = bytes.fromhex("480fafc1")  # llvm-mca gives it 3.03 cycles
            >>> low, high = load_model().predict_interval([imul], 0.99)
            >>> bool(2.9 < low[0] < 3.03 < high[0] < 3.2)
            True
        """
        bars = self.block_error_bars
        predicted = self.predict(inputs)
        low, high = bars.intervals(predicted, bars.expected_errors(inputs, predicted), level).T
        return low, high

    @cached_property
    def block_error_bars(self) -> BlockErrorBars:
        """What intervals and the guard need, or else an error that says how to get it."""
        if self.costs is None or not BlockErrorBars.are_in(self.weights):
            raise UserError(
                "this surrogate has no error bars, which intervals and a guard need. The shipped "
                "models have them. `x86 compile` makes them with llvm-mca 22 or later, and `x86 "
                "adapt` makes them from a shipped model and 500 timings or more"
            )
        return BlockErrorBars(self.weights, self.costs)

    def train_network(
        self,
        build: Callable[[], "torch.nn.Module"],
        training: Examples,
        validation: Examples | None,
        schedule: Schedule,
        how: Retraining,
    ) -> Self:
        """Train the network and then, if there are costs and validation blocks, the error bars."""
        trained = super().train_network(build, training, validation, schedule, how)
        weights = error_bars.without_error_bars(trained.weights)
        if self.costs and validation:
            from surrogatelib.x86.models.error_bar_fitting import fit_error_bars

            weights |= fit_error_bars(trained.predict, self.costs, training, validation, how)
        return replace(trained, weights=weights)
