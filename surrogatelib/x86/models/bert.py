"""`Bert`, the surrogate of Renda et al., which predicts a basic block's cycles from its text.

A block of machine code is disassembled to Intel syntax and split into tokens, which a small BERT (a
Transformer encoder) reads. `bert_network` has the torch model. Predictions run its exported graph
in ONNX Runtime, one block at a time.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.examples import Examples
from surrogatelib.core.nn.ragged import Ragged
from surrogatelib.core.nn.schedules import Schedule, interpolate_schedule
from surrogatelib.core.program import Inputs
from surrogatelib.core.surrogate import Retraining, Surrogate
from surrogatelib.x86.isa.decoding import check_blocks, decode, decoding_error, intel_text
from surrogatelib.x86.isa.guessed_costs import guessed_mnemonics
from surrogatelib.x86.models.surrogate import BlockSurrogate
from surrogatelib.x86.predictions import Predictions

if TYPE_CHECKING:
    import torch

MAX_TOKENS = 512

# Every vocabulary starts with these three.
_SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]"]
_UNKNOWN_ID = 1
_START_ID = 2
# How often a token must occur in the training blocks to get an embedding of its own.
_LEAST_WORD_COUNT = 2
_LEAST_NUMBER_COUNT = 200
# A token is a word, a number, one of `[ + * -`, or a line break. Commas, "ptr" and "]" are dropped:
# they follow from the other tokens, and would add a third to the training time.
_TOKEN = re.compile(r"(?!ptr\b)\b\w+|[\[+*\-\n]")

# These are the schedules for retraining. The keys are numbers of training examples, and schedules
# for other numbers are interpolated. The learning rates come from trials at width 32, on the
# Haswell validation blocks of the BHive dataset. With many examples, fine-tuning (a warm start) and
# training from scratch share their schedule.
_MANY_ROWS_SCHEDULES = {
    10_000: Schedule(epochs=30, batch_size=64, learning_rate=0.0028),
    50_000: Schedule(epochs=24, batch_size=64, learning_rate=0.0028),
}
_WARM_START_SCHEDULES = {
    10: Schedule(epochs=20, batch_size=32, learning_rate=0.0002),
    100: Schedule(epochs=20, batch_size=32, learning_rate=0.001),
    1000: Schedule(epochs=30, batch_size=32, learning_rate=0.0015),
    **_MANY_ROWS_SCHEDULES,
}
_FROM_SCRATCH_SCHEDULES = {
    10: Schedule(epochs=60, batch_size=32, learning_rate=0.001),
    100: Schedule(epochs=40, batch_size=32, learning_rate=0.001),
    1000: Schedule(epochs=40, batch_size=32, learning_rate=0.0015),
    **_MANY_ROWS_SCHEDULES,
}


@dataclass(frozen=True)
class Bert:
    """A candidate: the surrogate of Renda et al., a BERT that reads a block's Intel-syntax text.

    It is a Transformer encoder with 2 layers and 2 attention heads, and its tokens are whole words.

    Args:
        width: The size of an embedding.
        epochs: Passes over the training blocks. The epoch that validates best is kept.
    """

    width: int = 64
    epochs: int = 30

    @property
    def name(self) -> str:
        """The candidate's name in reports."""
        return f"BERT-{self.width}"

    def fit(self, training: Examples, validation: Examples, seed: int) -> Surrogate:
        """Train from random weights, with a vocabulary of the training blocks' words."""
        untrained = BertSurrogate(width=self.width, vocabulary=_common_tokens(training.inputs))
        learning_rate = 0.016 / self.width**0.5  # narrower layers take a higher rate
        schedule = Schedule(
            self.epochs, batch_size=64, learning_rate=learning_rate, weight_decay=0.01
        )
        how = Retraining(self.name, seed)
        return untrained.train_network(untrained.build_network, training, validation, schedule, how)


class BertSurrogate(BlockSurrogate):
    """A trained `Bert`. It reads a block's first 512 tokens, which are about 90 instructions."""

    encoder = "x86-intel-words"
    network = "bert"
    network_version = 1
    free_axes = ("blocks", "tokens")

    def build_network(self) -> "torch.nn.Module":
        """Build the network with random weights."""
        from surrogatelib.x86.models.bert_network import BertNetwork

        return BertNetwork(len(self.vocabulary_ids), self.width, MAX_TOKENS)

    def encode(self, inputs: Inputs) -> Ragged:
        """Encode each block as the ids of its tokens."""
        ids = [self._token_ids(intel_text(block)) for block in inputs]
        lengths = np.array([len(block_ids) for block_ids in ids])
        return Ragged.from_lengths(np.concatenate(ids), lengths)

    def retraining_schedule(self, rows: int, from_scratch: bool) -> Schedule:
        """The schedule for `rows` training examples, from random or from the present weights."""
        schedules = _FROM_SCRATCH_SCHEDULES if from_scratch else _WARM_START_SCHEDULES
        return interpolate_schedule(rows, schedules)

    def predict_text(self, text: str) -> float:
        """Predict from text, as the paper's deployed surrogate does.

        Args:
            text: One block in Intel syntax, as `intel_text` writes it.

        Returns:
            Cycles per iteration.
        """
        batch = np.array([self._token_ids(text)], np.int64)
        return float(self._run_graph(batch)[0])

    def explain(self, blocks: Inputs) -> Predictions:
        """Predict, and name the mnemonics whose cost is a guess, such as any past token 512."""
        check_blocks(blocks)
        blocks = list(blocks)
        predictions = Predictions(np.full(len(blocks), np.nan))
        for row, block in enumerate(blocks):
            if cause := decoding_error(block):
                predictions.errors[row] = cause
                continue
            text = intel_text(block)
            predictions.values[row] = self.predict_text(text)
            mnemonics = [line.partition(" ")[0] for line in text.split("\n")]
            unknown = sorted(set(mnemonics) - self.vocabulary_ids.keys())
            unread = mnemonics[_instructions_read(text) :]
            predictions.flag(row, unknown + unread)

        records, starts = decode(blocks)
        guessed = guessed_mnemonics(
            blocks, records, starts, cpu=self.cpu, from_timings=self.is_adapted
        )
        for row, mnemonics in guessed.items():
            predictions.flag(row, mnemonics)
        return predictions

    def _token_ids(self, text: str) -> list[int]:
        """The id of the start token, `[CLS]`, and then the ids of as many tokens as fit."""
        id_of_token = self.vocabulary_ids
        ids = [id_of_token.get(token, _UNKNOWN_ID) for token in tokens(text)[: MAX_TOKENS - 1]]
        return [_START_ID, *ids]


def tokens(text: str) -> list[str]:
    """The words, numbers and signs of Intel-syntax text, with a line break between instructions."""
    return _TOKEN.findall(text)


def _common_tokens(blocks: Inputs) -> list[str]:
    """Build the vocabulary from the tokens that are frequent enough in these training blocks."""
    counts = Counter(token for block in blocks for token in tokens(intel_text(block)))
    common = []
    for token, count in counts.items():
        least_count = _LEAST_NUMBER_COUNT if token.isdigit() else _LEAST_WORD_COUNT
        if count >= least_count:
            common.append(token)
    return _SPECIAL_TOKENS + sorted(common)


def _instructions_read(text: str) -> int:
    """How many of a block's instructions end within the tokens that BERT reads."""
    if len(text) < MAX_TOKENS:  # a token has a character at least, so all of them fit
        return text.count("\n") + 1
    # An instruction is read in full if its line break is, at the latest, the first token cut off.
    # BERT reads `MAX_TOKENS - 1` tokens of text, since `[CLS]` takes one position.
    return tokens(f"{text}\n")[:MAX_TOKENS].count("\n")
