"""Our surrogate, built for speed: a bag of instruction forms and a small network."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from surrogatelib.core.examples import Examples
from surrogatelib.core.graphs import export_graph
from surrogatelib.core.program import Inputs
from surrogatelib.core.ragged import Ragged
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.x86.decoding import check_blocks, fault
from surrogatelib.x86.features import Features, features
from surrogatelib.x86.kernels import pool
from surrogatelib.x86.surrogate import BLOCK_SPACE, BlockSurrogate, Predictions

NAMES = 3  # of an instruction: its form, mnemonic and family
CHAIN_WIDTH = 4
PATH_SHARE = 0.05  # the path is paid once in 100 iterations, so it starts as a small term

_BLOCKS_AT_ONCE = 4096  # their records and sums then stay in the CPU's cache
_SPECIAL = ["[none]", "[any family]"]


def _name_ids(found: Features, index: dict[str, int]) -> np.ndarray:
    """A row for each form: the ids of its names, 0 for those not in the vocabulary."""
    ids = [
        (index.get(form.name, 0), index.get(form.mnemonic, 0), index.get(form.family, 1))
        for form in found.forms
    ]
    return np.array(ids, np.intp).reshape(-1, NAMES)


def encode(found: Features, vocabulary: list[str]) -> Ragged:
    """The network's input: for each instruction, the ids of its names and then its roles."""
    ids = _name_ids(found, {name: at for at, name in enumerate(vocabulary)})
    return Ragged(np.hstack([ids[found.rows], found.roles], dtype=np.float32), found.starts)


class BagSurrogate(BlockSurrogate):
    """A trained `Bag`. It needs neither torch nor LLVM.

    A form that it never trained on is costed by its mnemonic or, failing that, by its family
    (scalar or vector; loading or storing; quick or slow).
    """

    encoder = "x86-forms"
    network = "bag"

    def explain(self, blocks: Inputs) -> Predictions:
        """Predict, and name the instructions whose forms were not in the training set."""
        check_blocks(blocks)
        result = Predictions(np.empty(len(blocks)))
        for first in range(0, len(blocks), _BLOCKS_AT_ONCE):
            found = features(list(blocks[first : first + _BLOCKS_AT_ONCE]))
            ids = _name_ids(found, self._index)
            result.values[first : first + _BLOCKS_AT_ONCE] = self._cycles(found, ids)

            for row in (first + np.flatnonzero(found.invalid)).tolist():
                result.values[row], result.errors[row] = np.nan, str(fault(blocks[row]))
            unseen = np.flatnonzero((ids[:, 0] == 0)[found.rows])
            for row, form in zip(first + found.blocks_of(unseen), found.rows[unseen], strict=True):
                if row not in result.errors:
                    names = result.unseen.setdefault(int(row), [])
                    if found.forms[form].mnemonic not in names:
                        names.append(found.forms[form].mnemonic)
        return result

    def _cycles(self, found: Features, ids: np.ndarray) -> np.ndarray:
        weights, width = self.weights, self.settings["width"]
        costs = np.exp(weights["names.weight"][ids].sum(1) + weights["base"])
        pressure = costs[:, :width].copy()
        latency = costs[:, width:].reshape(-1, 2, CHAIN_WIDTH).copy()
        sums = pool(found.starts, found.rows, found.roles, pressure, latency)
        sums[:, -CHAIN_WIDTH:] *= PATH_SHARE
        bound = np.maximum(sums.max(1, keepdims=True), 1e-9)  # an empty block's is 0
        state = np.hstack([sums / bound, np.log(bound)])
        for layer in ("head.0", "head.2"):
            state = np.maximum(state @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"], 0)
        correction = state @ weights["head.4.weight"].T + weights["head.4.bias"]
        return (bound * np.exp(correction))[:, 0]


@dataclass(frozen=True)
class Bag:
    """A candidate: the fast surrogate, with `width` learned resources."""

    width: int = 32
    epochs: int = 40

    @property
    def name(self) -> str:
        """What reports call it."""
        return f"bag-{self.width}"

    def fit(self, training: Examples, validation: Examples, seed: int) -> Surrogate:
        """Train from random weights, with a vocabulary of the training blocks' forms."""
        import torch

        from surrogatelib.core.training import Schedule, train
        from surrogatelib.x86.bag_network import BagNetwork

        found = features(list(training.inputs))
        counts: Counter[str] = Counter()
        for form, count in zip(found.forms, np.bincount(found.rows).tolist(), strict=True):
            counts.update({form.name: count, form.mnemonic: count, form.family: count})
        vocabulary = _SPECIAL + sorted(counts)
        # Rare names are the ones most like the unseen, so they are hidden most often.
        families = {*_SPECIAL, *(form.family for form in found.forms)}
        forget = [0.0 if name in families else 1 / (counts[name] + 4) for name in vocabulary]

        encoded = encode(found, vocabulary)
        trained = train(
            lambda: BagNetwork(torch.tensor(forget), self.width),
            (encoded, training.labels),
            (encode(features(list(validation.inputs)), vocabulary), validation.labels),
            Schedule(self.epochs, 256, learning_rate=0.015, weight_decay=0.01),
            seed=seed,
            name=self.name,
            version=1,
        )
        example = encoded.padded(np.arange(1))
        return BagSurrogate(
            BLOCK_SPACE,
            {"width": self.width, "vocabulary": vocabulary},
            trained.weights,
            export_graph(trained.network, example, "blocks", "instructions"),
            metrics={"history": trained.history},
        )


def default_candidates(blocks: int) -> list[Bag]:
    """What `x86 compile` tries. A small dataset gets more epochs, so that it gets enough steps."""
    return [Bag(width, min(max(1_500_000 // max(blocks, 1), 30), 200)) for width in (16, 48)]
