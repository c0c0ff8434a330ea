"""The paper's surrogate: BERT on Intel-syntax text, run by ONNX Runtime one block at a time."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from surrogatelib.core.examples import Examples
from surrogatelib.core.graphs import export_graph
from surrogatelib.core.program import Inputs
from surrogatelib.core.ragged import Ragged
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.x86.decoding import check_blocks, fault, intel_text
from surrogatelib.x86.surrogate import BLOCK_SPACE, BlockSurrogate, Predictions

MAX_TOKENS = 512
_SPECIAL = ["[PAD]", "[UNK]", "[CLS]"]
_UNKNOWN, _START = 1, 2
_RAREST_WORD = 2
_RAREST_NUMBER = 200
# Commas, "ptr" and "]" follow from the other tokens, and would add a third to the training time.
_TOKEN = re.compile(r"(?!ptr\b)\b\w+|[\[+*\-\n]")


def tokens(text: str) -> list[str]:
    """The words, numbers and signs of Intel-syntax text, with a line break between instructions."""
    return _TOKEN.findall(text)


def _ids(words: list[str], index: dict[str, int]) -> list[int]:
    return [_START, *[index.get(word, _UNKNOWN) for word in words[: MAX_TOKENS - 1]]]


class BertSurrogate(BlockSurrogate):
    """A trained `Bert`. It reads a block's first 512 tokens, about 90 instructions."""

    encoder = "x86-intel-words"
    network = "bert"

    def predict_text(self, text: str) -> float:
        """Cycles per iteration of one block in Intel syntax, as `intel_text` writes it."""
        return float(self._run_graph(np.array([_ids(tokens(text), self._index)], np.int64))[0])

    def explain(self, blocks: Inputs) -> Predictions:
        """Predict, and name the mnemonics that are not in the vocabulary."""
        check_blocks(blocks)
        result = Predictions(np.full(len(blocks), np.nan))
        for row, block in enumerate(blocks):
            if cause := fault(block):
                result.errors[row] = cause
                continue
            text = intel_text(block)
            result.values[row] = self.predict_text(text)
            if unseen := {line.partition(" ")[0] for line in text.split("\n")} - self._index.keys():
                result.unseen[row] = sorted(unseen)
        return result


@dataclass(frozen=True)
class Bert:
    """A candidate: BERT with 2 layers and 2 attention heads, of this embedding width."""

    width: int = 64
    epochs: int = 30

    @property
    def name(self) -> str:
        """What reports call it."""
        return f"BERT-{self.width}"

    def fit(self, training: Examples, validation: Examples, seed: int) -> Surrogate:
        """Train from random weights, with a vocabulary of the training blocks' words."""
        from surrogatelib.core.training import Schedule, train
        from surrogatelib.x86.bert_network import BertNetwork

        words = [[tokens(intel_text(b)) for b in part.inputs] for part in (training, validation)]
        counts = Counter(word for block in words[0] for word in block)
        vocabulary = _SPECIAL + sorted(
            word
            for word, count in counts.items()
            if count >= (_RAREST_NUMBER if word.isdigit() else _RAREST_WORD)
        )
        index = {word: at for at, word in enumerate(vocabulary)}

        def encode(blocks: list[list[str]]) -> Ragged:
            ids = [_ids(block, index) for block in blocks]
            return Ragged.of_lengths(np.concatenate(ids), np.array([len(row) for row in ids]))

        trained = train(
            lambda: BertNetwork(len(vocabulary), self.width, MAX_TOKENS),
            (encode(words[0]), training.labels),
            (encode(words[1]), validation.labels),
            # Narrower layers take a higher rate.
            Schedule(self.epochs, 64, learning_rate=0.016 / self.width**0.5, weight_decay=0.01),
            seed=seed,
            name=self.name,
            version=1,
        )
        return BertSurrogate(
            BLOCK_SPACE,
            {"width": self.width, "vocabulary": vocabulary},
            trained.weights,
            export_graph(trained.network, np.full((1, 8), _START), "blocks", "tokens"),
            metrics={"history": trained.history},
        )
