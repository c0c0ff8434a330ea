"""`Bag`, a fast surrogate of a basic block's cycles per iteration, which needs no table.

It treats a block as a bag (a multiset) of instruction *forms*. A form is an operation with its
kinds of operand, such as "add of a register and memory".

1. Each form has learned costs: some latencies, and a *pressure* on each of `width` resources. A
   resource is like an execution port, but is learned; a pressure is the cycles spent on it.
2. The pressures are summed over the block. The latencies are summed along two chains of
   dependences: the loop-carried *loop*, and the critical *path* (see `features.chains`).
3. The largest sum is a *bound* on the block's time, as in a bottleneck analysis.
4. A small MLP sees all the sums, and corrects the bound by a factor.

`bag_network.py` is this model in torch, for training. Predictions use the copy here, in NumPy and
Numba, which finds each form's costs once and needs no padding.
"""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numba import njit

from surrogatelib.core.examples import Examples
from surrogatelib.core.nn.ragged import Ragged
from surrogatelib.core.nn.schedules import Schedule, interpolate_schedule
from surrogatelib.core.program import Inputs
from surrogatelib.core.surrogate import Retraining, Surrogate
from surrogatelib.x86.features.blocks import BlockFeatures, block_features
from surrogatelib.x86.features.chains import ROLE_COUNT
from surrogatelib.x86.models.form_surrogate import CHAIN_WIDTH, PATH_SHARE, FormSurrogate
from surrogatelib.x86.models.vocabulary import make_vocabulary

if TYPE_CHECKING:
    import torch

# The keys are numbers of training examples. Schedules for other numbers are interpolated.
_RETRAINING_SCHEDULES = {
    10: Schedule(epochs=30, batch_size=32, learning_rate=0.003),
    1000: Schedule(epochs=30, batch_size=32, learning_rate=0.01),
    50_000: Schedule(epochs=30, batch_size=256, learning_rate=0.015),
}
_LEAST_BOUND_CYCLES = 1e-9  # an empty block's bound is 0, which has no logarithm


@dataclass(frozen=True)
class Bag:
    """A candidate: a fast surrogate that learns every cost itself, as a bag of instruction forms.

    It learns each form's pressure on some resources, and its latency on a chain of dependences. The
    largest total over a block bounds the block's time, and a small MLP corrects that bound.

    Args:
        width: The number of learned resources.
        epochs: Passes over the training blocks. The epoch that validates best is kept.
    """

    width: int = 32
    epochs: int = 40

    @property
    def name(self) -> str:
        """The candidate's name in reports."""
        return f"bag-{self.width}"

    def fit(self, training: Examples, validation: Examples, seed: int) -> Surrogate:
        """Train from random weights, with a vocabulary of the training blocks' forms."""
        vocabulary, dropout_rates = make_vocabulary(training.inputs)
        untrained = BagSurrogate(width=self.width, vocabulary=vocabulary)
        build = partial(untrained.build_network, dropout_rates)
        schedule = Schedule(self.epochs, batch_size=256, learning_rate=0.015, weight_decay=0.01)
        how = Retraining(self.name, seed)
        return untrained.train_network(build, training, validation, schedule, how)


class BagSurrogate(FormSurrogate):
    """A trained `Bag`."""

    encoder = "x86-forms"
    network = "bag"
    network_version = 1

    def build_network(self, dropout_rates: list[float] | None = None) -> "torch.nn.Module":
        """Build the network with random weights, and any dropout rates from `make_vocabulary`."""
        from surrogatelib.x86.models.bag_network import BagNetwork

        return BagNetwork(dropout_rates or [0.0] * len(self.vocabulary_ids), self.width)

    def encode(self, inputs: Inputs) -> Ragged:
        """Encode each instruction as the ids of its 3 names, and then its 4 roles on the chains.

        `vocabulary` explains the names, and `features.chains` the roles.
        """
        features = block_features(list(inputs))
        name_ids = self.name_ids(features)[features.form_ids]
        return Ragged(np.hstack([name_ids, features.roles], dtype=np.float32), features.starts)

    def retraining_schedule(self, rows: int, from_scratch: bool) -> Schedule:
        """The schedule for `rows` training examples, which is the same from any initial weights."""
        return interpolate_schedule(rows, _RETRAINING_SCHEDULES)

    def predict_features(self, features: BlockFeatures, name_ids: np.ndarray) -> np.ndarray:
        """Compute what `BagNetwork.forward` does, but in NumPy, from the stored weights."""
        # A form's log costs are the sum of its three names' embeddings, plus a shared offset.
        log_costs = self.weights["names.weight"][name_ids].sum(1) + self.weights["base"]
        costs = np.exp(log_costs)
        # The copies are contiguous, which the compiled loop needs in order to be fast.
        pressure = costs[:, : self.width].copy()
        latency = costs[:, self.width :].reshape(-1, 2, CHAIN_WIDTH).copy()

        sums = _sum_costs(features.starts, features.form_ids, features.roles, pressure, latency)
        sums[:, -CHAIN_WIDTH:] *= PATH_SHARE  # these columns are the path's
        bound = np.maximum(sums.max(1, keepdims=True), _LEAST_BOUND_CYCLES)

        # The linear layers are numbers 0, 2 and 4 of `BagNetwork.head`, with a ReLU between each.
        hidden = np.hstack([sums / bound, np.log(bound)])
        hidden = np.maximum(self._linear("head.0", hidden), 0)
        hidden = np.maximum(self._linear("head.2", hidden), 0)
        log_correction = self._linear("head.4", hidden)
        return (bound * np.exp(log_correction))[:, 0]

    def _linear(self, layer: str, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.weights[f"{layer}.weight"].T + self.weights[f"{layer}.bias"]


@njit(cache=True, fastmath=True)
def _sum_costs(
    starts: np.ndarray,
    form_ids: np.ndarray,
    roles: np.ndarray,
    pressure: np.ndarray,
    latency: np.ndarray,
) -> np.ndarray:
    """Add up the costs of each block's instructions.

    Args:
        starts: Block b has the instructions from `starts[b]` up to `starts[b + 1]`.
        form_ids: The index of each instruction's form in `pressure` and `latency`.
        roles: Each instruction's share in each role, of shape (n_instructions, 4).
        pressure: Each form's cycles on each resource, of shape (n_forms, width).
        latency: Each form's latencies, of shape (n_forms, 2, chain_width). Index 0 of the middle
            axis has the full latencies. Index 1 has those that count when the next instruction on
            the chain can do its load in the meantime.

    Returns:
        An array of shape (n_blocks, width + 2 * chain_width): the summed pressures, the latencies
        along the loop, and the latencies along the path.
    """
    width = pressure.shape[1]
    chain_width = latency.shape[2]
    sums = np.zeros((len(starts) - 1, width + 2 * chain_width), np.float32)
    for block in range(len(starts) - 1):
        for instruction in range(starts[block], starts[block + 1]):
            form = form_ids[instruction]
            for column in range(width):
                sums[block, column] += pressure[form, column]
            for role in range(ROLE_COUNT):
                share = roles[instruction, role]
                if share:
                    # The four roles are loop, overlapped loop, path and overlapped path.
                    chain, overlapped = divmod(role, 2)
                    first_column = width + chain * chain_width
                    for column in range(chain_width):
                        cycles = share * latency[form, overlapped, column]
                        sums[block, first_column + column] += cycles
    return sums
