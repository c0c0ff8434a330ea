"""`Bottleneck`, our fast surrogate of llvm-mca, which has the physics of the CPU built in.

1. A bottleneck analysis finds a block's three lower bounds from the CPU's table: on dispatch, on
   the ports and on the chains of dependences (see `bottlenecks/__init__.py`).
2. A small MLP sees how those compare, and learns how much longer than the largest the block takes.

Both of the MLP's terms are positive, so no answer is under a bound. No cost of an instruction is
learned, so the surrogate knows every instruction in the table. `mlp_network.py` has the model in
torch, for training. Predictions use the copy here, in NumPy.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from surrogatelib.core.examples import Examples
from surrogatelib.core.nn.ragged import Ragged
from surrogatelib.core.nn.schedules import Schedule, interpolate_schedule
from surrogatelib.core.program import Inputs
from surrogatelib.core.surrogate import Retraining, Surrogate
from surrogatelib.x86.bottlenecks.analysis import (
    LEAST_SHARE_OF_BOUND,
    BlockBounds,
    find_bounds,
    start_up_cycles,
)
from surrogatelib.x86.bottlenecks.costs import CpuCosts
from surrogatelib.x86.bottlenecks.features import feature_count, largest_bound, relative_features
from surrogatelib.x86.isa.decoding import check_blocks, decode, decoding_error, invalid_rows
from surrogatelib.x86.isa.decoding_cache import DecodingCache
from surrogatelib.x86.isa.guessed_costs import guessed_mnemonics
from surrogatelib.x86.models.mlp import run_mlp
from surrogatelib.x86.models.surrogate import BlockSurrogate
from surrogatelib.x86.predictions import Predictions

if TYPE_CHECKING:
    import torch

    from surrogatelib.x86.simulator.tables.table import Table

# The keys are numbers of training examples. Schedules for other numbers are interpolated.
_RETRAINING_SCHEDULES = {
    10: Schedule(epochs=30, batch_size=32, learning_rate=0.002),
    1000: Schedule(epochs=40, batch_size=32, learning_rate=0.005),
    50_000: Schedule(epochs=30, batch_size=256, learning_rate=0.01),
}
# A batch has at most this many blocks, and an epoch has at least this many batches.
_LARGEST_BATCH = 512
_FEWEST_BATCHES = 16
# Batches of this size keep the decoded instructions and their features in the CPU's cache.
_BLOCKS_PER_BATCH = 2048


@dataclass(frozen=True)
class Bottleneck:
    """A candidate: the fast surrogate of llvm-mca, a bottleneck analysis with a learned excess.

    It finds the block's bounds on dispatch, on the ports and on its chains of dependences, and a
    small MLP adds what they miss. It never answers more than 1% under any of them.

    Args:
        table: The CPU's table, from `load_table`. The surrogate keeps what it needs of it.
        width: The units in the MLP's first hidden layer.
        epochs: Passes over the training blocks. The epoch that validates best is kept.
    """

    table: "Table"
    width: int = 48
    epochs: int = 30

    @property
    def name(self) -> str:
        """The candidate's name in reports."""
        return f"bottleneck-{self.width}"

    def fit(self, training: Examples, validation: Examples, seed: int) -> Surrogate:
        """Train the MLP from random weights, and then the error bars."""
        from surrogatelib.x86.bottlenecks.packing import costs_of

        weights = costs_of(self.table).to_weights()
        untrained = BottleneckSurrogate(width=self.width, vocabulary=[], weights=weights)
        batch_size = min(len(training) // _FEWEST_BATCHES + 1, _LARGEST_BATCH)
        schedule = Schedule(self.epochs, batch_size, learning_rate=0.01, weight_decay=0.01)
        how = Retraining(self.name, seed)
        return untrained.train_network(untrained.build_network, training, validation, schedule, how)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BottleneckSurrogate(BlockSurrogate):
    """A trained `Bottleneck`.

    Fields:
        is_bounded: Whether it keeps to the bounds. Once it has been retrained it need not, since
            they are the simulator's, and a real CPU may beat them.
    """

    encoder = "x86-bounds"
    network = "bottleneck"
    network_version = 2
    free_axes = ("blocks",)

    is_bounded: bool = True

    @property
    def _costs(self) -> CpuCosts:
        assert self.costs is not None
        return self.costs

    @cached_property
    def _decoding_cache(self) -> DecodingCache:
        return DecodingCache()

    def build_network(self) -> "torch.nn.Module":
        """Build the network with random weights."""
        from surrogatelib.x86.models.mlp_network import BottleneckNetwork

        features = feature_count(self._costs.port_set_count)
        return BottleneckNetwork(features, self.width, self.is_bounded)

    def retrain(self, training: Examples, validation: Examples | None, how: Retraining) -> Self:
        """Train a copy further: fine-tune these weights, or start again from random ones."""
        return BlockSurrogate.retrain(replace(self, is_bounded=False), training, validation, how)

    def encode(self, inputs: Inputs) -> Ragged:
        """Encode each block as its largest bound, its start-up time, and its features."""
        blocks = list(inputs)
        bounds = find_bounds(blocks, *decode(blocks), self._costs)
        columns = np.vstack(
            [largest_bound(bounds), start_up_cycles(bounds), relative_features(bounds)]
        )
        return Ragged.from_sequences(columns.T)

    def retraining_schedule(self, rows: int, from_scratch: bool) -> Schedule:
        """The schedule for `rows` training examples, which is the same from any initial weights."""
        return interpolate_schedule(rows, _RETRAINING_SCHEDULES)

    def explain(self, blocks: Inputs) -> Predictions:
        """Predict, and name the instructions whose cost is a guess."""
        check_blocks(blocks)
        predictions = Predictions(np.empty(len(blocks)))
        for first_row in range(0, len(blocks), _BLOCKS_PER_BATCH):
            rows = slice(first_row, first_row + _BLOCKS_PER_BATCH)
            batch = list(blocks[rows])
            records, starts = self._decoding_cache.decode(batch)
            bounds = find_bounds(batch, records, starts, self._costs)
            predictions.values[rows] = self._cycles(bounds)

            for row in invalid_rows(records, starts):
                predictions.fail(first_row + row, decoding_error(batch[row]))
            for row, mnemonic in bounds.missing_mnemonics(self._costs):
                predictions.flag(first_row + row, [mnemonic])
            guessed = guessed_mnemonics(
                batch, records, starts, cpu=self.cpu, from_timings=self.is_adapted
            )
            for row, mnemonics in guessed.items():
                predictions.flag(first_row + row, mnemonics)
        return predictions

    def _cycles(self, bounds: BlockBounds) -> np.ndarray:
        """Compute what `BottleneckNetwork.forward` does, but in NumPy, from the stored weights."""
        outputs = run_mlp(self.weights, "head", relative_features(bounds))
        delay_share, start_up_share = _softplus(outputs[:2])
        steady = largest_bound(bounds) * (LEAST_SHARE_OF_BOUND + delay_share)
        cycles = steady + start_up_cycles(bounds) * start_up_share
        return cycles if self.is_bounded else cycles * np.exp(outputs[2])


def _softplus(values: np.ndarray) -> np.ndarray:
    """`log(1 + exp(values))`, without overflow. NumPy's `logaddexp` takes ten times as long."""
    return np.maximum(values, 0) + np.log(1 + np.exp(-abs(values)))
