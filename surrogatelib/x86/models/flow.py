"""`Flow`, our surrogate of a basic block's cycles per iteration that is built to match hardware.

Like `Bag`, it learns costs for each *form* of instruction (an operation with its kinds of operand).
It also adjusts each instruction's costs by its *context*: its neighbours, its dependences through
memory, its length, and more. `features/context.py` computes the context, and `flow_network.py` has
the torch model. Predictions run the model's exported ONNX graph, and need no torch.

Given a CPU's table, it also starts from the bounds of a bottleneck analysis (see `bottlenecks`),
and learns by what factor each instruction's share of them is off. It then knows every instruction
in the table, and what it learns of short blocks carries over to long loops.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.nn.ragged import Ragged
from surrogatelib.core.nn.schedules import Schedule, interpolate_schedule
from surrogatelib.core.program import Inputs
from surrogatelib.core.surrogate import Retraining, Surrogate
from surrogatelib.x86.bottlenecks.analysis import LEAST_SHARE_OF_BOUND, BlockBounds, find_bounds
from surrogatelib.x86.bottlenecks.costs import CpuCosts
from surrogatelib.x86.bottlenecks.shares import bound_shares
from surrogatelib.x86.features.blocks import BlockFeatures, block_features
from surrogatelib.x86.features.context import OPTIONAL_INPUTS, instruction_context
from surrogatelib.x86.isa.control_flow import without_closing_jumps
from surrogatelib.x86.models.form_surrogate import FormSurrogate
from surrogatelib.x86.models.vocabulary import make_vocabulary

if TYPE_CHECKING:
    import torch

    from surrogatelib.x86.simulator.tables.table import Table

# With a table, a rarer form gets no embedding of its own. Its costs in the table serve it better.
_LEAST_COUNT_WITH_TABLE = 40
# Larger batches make fewer calls of the ONNX graph, but need more memory.
_INSTRUCTIONS_PER_BATCH = 1024

# These are the schedules for retraining. The keys are numbers of training examples, and schedules
# for other numbers are interpolated. Up to 10,000, the learning rates were chosen on the Haswell
# validation blocks of the BHive dataset. With many examples, fine-tuning (a warm start) and
# training from scratch share their schedule.
_MANY_ROWS_SCHEDULES = {
    10_000: Schedule(epochs=30, batch_size=128, learning_rate=0.005),
    50_000: Schedule(epochs=30, batch_size=256, learning_rate=0.005),
}
_WARM_START_SCHEDULES = {
    10: Schedule(epochs=30, batch_size=32, learning_rate=0.0005),
    100: Schedule(epochs=40, batch_size=32, learning_rate=0.005),
    1000: Schedule(epochs=30, batch_size=32, learning_rate=0.005),
    **_MANY_ROWS_SCHEDULES,
}
_FROM_SCRATCH_SCHEDULES = {
    10: Schedule(epochs=60, batch_size=32, learning_rate=0.008),
    100: Schedule(epochs=50, batch_size=32, learning_rate=0.005),
    1000: Schedule(epochs=40, batch_size=32, learning_rate=0.01),
    **_MANY_ROWS_SCHEDULES,
}


@dataclass(frozen=True)
class Flow:
    """A candidate: the accurate surrogate, which sees each instruction in its context.

    Like `Bag`, it corrects a bound that is made of learned costs. It also sees two things that
    slow a real CPU and that llvm-mca ignores: dependences through memory, and instruction lengths.

    Args:
        width: How many numbers each instruction's state has.
        epochs: Passes over the training blocks. The epoch that validates best is kept.
        without: Inputs to leave out, for an ablation study: any of "memory",
            "lengths" and "order".
        table: The CPU's table, from `load_table`, whose costs it should start from. With one, it
            knows every instruction of that CPU, and has error bars. The shipped models have one.
    """

    width: int = 32
    epochs: int = 20
    without: tuple[str, ...] = ()
    table: "Table | None" = None

    @property
    def name(self) -> str:
        """The candidate's name in reports."""
        if self.without:
            return f"flow-{self.width} without {', '.join(self.without)}"
        return f"flow-{self.width}"

    def fit(self, training: Examples, validation: Examples, seed: int) -> Surrogate:
        """Train from random weights, with a vocabulary of the training blocks' forms."""
        if not set(self.without) <= set(OPTIONAL_INPUTS):
            allowed = ", ".join(OPTIONAL_INPUTS)
            raise UserError(f"`without` takes a tuple of {allowed}; got {self.without}")
        weights = {}
        least_count = 1
        if self.table:
            from surrogatelib.x86.bottlenecks.packing import costs_of

            weights = costs_of(self.table).to_weights()
            least_count = _LEAST_COUNT_WITH_TABLE
        vocabulary, dropout_rates = make_vocabulary(training.inputs, least_count)
        untrained = FlowSurrogate(
            width=self.width, vocabulary=vocabulary, without=list(self.without), weights=weights
        )
        build = partial(untrained.build_network, dropout_rates)
        schedule = Schedule(self.epochs, batch_size=256, learning_rate=0.008, weight_decay=0.01)
        how = Retraining(self.name, seed)
        return untrained.train_network(build, training, validation, schedule, how)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FlowSurrogate(FormSurrogate):
    """A trained `Flow`.

    Fields:
        without: The inputs that it was trained without, which stay blank when it predicts.
        drops_closing_jump: Whether it reads a loop without its closing jump. That is so once it has
            been retrained, since timings are taken without that jump.
    """

    encoder = "x86-context"
    network = "flow"
    network_version = 1

    without: list[str]
    drops_closing_jump: bool = False

    def build_network(self, dropout_rates: list[float] | None = None) -> "torch.nn.Module":
        """Build the network with random weights, and any dropout rates from `make_vocabulary`."""
        from surrogatelib.x86.models.flow_network import FlowNetwork

        dropout_rates = dropout_rates or [0.0] * len(self.vocabulary_ids)
        port_loads = self.costs.packed.port_loads if self.costs else None
        return FlowNetwork(dropout_rates, self.width, port_loads)

    def retrain(self, training: Examples, validation: Examples | None, how: Retraining) -> Self:
        """Train a copy further: fine-tune these weights, or start again from random ones."""
        as_timed = replace(self, drops_closing_jump=True)
        return FormSurrogate.retrain(as_timed, training, validation, how)

    def features_of(self, blocks: Inputs) -> BlockFeatures:
        """Decode the blocks, less any closing jumps that it drops, and find their features."""
        blocks = list(blocks)
        return block_features(without_closing_jumps(blocks) if self.drops_closing_jump else blocks)

    def unknown_instructions(
        self, features: BlockFeatures, name_ids: np.ndarray
    ) -> Iterable[tuple[int, str]]:
        """Those that its table lacks or, with no table, those whose form it has not seen."""
        if self.costs is None:
            return super().unknown_instructions(features, name_ids)
        return _bounds(features, self.costs).missing_mnemonics(self.costs)

    def encode(self, inputs: Inputs) -> Ragged:
        """Encode each instruction as the ids of its 3 names (see `vocabulary`), and its context."""
        features = self.features_of(inputs)
        return self._encode_features(features, self.name_ids(features))

    def retraining_schedule(self, rows: int, from_scratch: bool) -> Schedule:
        """The schedule for `rows` training examples, from random or from the present weights."""
        schedules = _FROM_SCRATCH_SCHEDULES if from_scratch else _WARM_START_SCHEDULES
        return interpolate_schedule(rows, schedules)

    def predict_features(self, features: BlockFeatures, name_ids: np.ndarray) -> np.ndarray:
        """Run the ONNX graph on batches of blocks that have the same number of instructions.

        Such a batch needs no padding, and a block's prediction then depends on that block alone.
        """
        encoded = self._encode_features(features, name_ids)
        sizes = encoded.lengths
        is_valid = ~features.invalid
        cycles = np.zeros(len(encoded))
        for size in np.unique(sizes[is_valid]).tolist():
            rows = np.flatnonzero(is_valid & (sizes == size))
            blocks_per_batch = max(_INSTRUCTIONS_PER_BATCH // size, 1)
            for start in range(0, len(rows), blocks_per_batch):
                batch = rows[start : start + blocks_per_batch]
                cycles[batch] = self._run_graph(encoded.padded(batch))
        if self.costs and not self.drops_closing_jump:  # then it still copies the simulator
            largest_bounds = _bounds(features, self.costs).largest
            cycles = np.maximum(cycles, LEAST_SHARE_OF_BOUND * largest_bounds)
        return cycles

    def _encode_features(self, features: BlockFeatures, name_ids: np.ndarray) -> Ragged:
        columns = [name_ids[features.form_ids], instruction_context(features, self.without)]
        if self.costs:
            columns.append(_table_columns(features, self.costs))
        return Ragged(np.hstack(columns, dtype=np.float32), features.starts)


def _bounds(features: BlockFeatures, costs: CpuCosts) -> BlockBounds:
    return find_bounds(features.blocks, features.records, features.starts, costs)


def _table_columns(features: BlockFeatures, costs: CpuCosts) -> np.ndarray:
    """Each instruction's shares of the dispatch and chain bounds, and its row of ports' loads."""
    bounds = _bounds(features, costs)
    shares = bound_shares(bounds, costs)
    # A `lock` prefix is no instruction of its own here. Its share goes to the one that it precedes.
    dispatch = shares.dispatch + np.roll(shares.dispatch * bounds.is_lock, 1)
    return np.column_stack([dispatch, shares.chain, shares.port_rows])[~bounds.is_lock]
