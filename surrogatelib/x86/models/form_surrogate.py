"""`FormSurrogate`, the base class of the trained `Bag` and `Flow` surrogates.

Both learn costs for each *form* of instruction, which is an operation with its kinds of operand,
and add those costs up over a basic block. This class decodes the blocks in batches, looks up their
forms, and reports invalid blocks and unfamiliar instructions. A subclass does the arithmetic.
"""

from abc import abstractmethod
from collections.abc import Iterable

import numpy as np

from surrogatelib.core.program import Inputs
from surrogatelib.x86.features.blocks import BlockFeatures, block_features
from surrogatelib.x86.isa.decoding import check_blocks, decoding_error
from surrogatelib.x86.isa.guessed_costs import guessed_mnemonics
from surrogatelib.x86.models.surrogate import BlockSurrogate
from surrogatelib.x86.models.vocabulary import NO_NAME, look_up_names
from surrogatelib.x86.predictions import Predictions

# A form learns this many alternative latencies. Each is summed separately along a chain of
# dependences, and so gives a separate bound on the block's time.
CHAIN_WIDTH = 4
# The critical path only delays the first of llvm-mca's 100 iterations. This rough factor makes its
# sums start small, and training can then rescale them.
PATH_SHARE = 0.05

# Batches of this size keep the decoded instructions and their sums in the CPU's cache.
_BLOCKS_PER_BATCH = 4096


class FormSurrogate(BlockSurrogate):
    """A surrogate that knows an instruction by the three names of its form; see `vocabulary`.

    It needs neither torch nor LLVM to predict.
    """

    free_axes = ("blocks", "instructions")

    @abstractmethod
    def predict_features(self, features: BlockFeatures, name_ids: np.ndarray) -> np.ndarray:
        """Predict from decoded blocks.

        Args:
            features: The decoded blocks.
            name_ids: The ids of each form's three names, from `name_ids(features)`.

        Returns:
            Cycles per iteration, of shape (n_blocks,). The value for an invalid block is ignored.
        """

    def features_of(self, blocks: Inputs) -> BlockFeatures:
        """Decode the blocks, and find their features."""
        return block_features(list(blocks))

    def unknown_instructions(
        self, features: BlockFeatures, name_ids: np.ndarray
    ) -> Iterable[tuple[int, str]]:
        """The block's index and the mnemonic of each instruction whose form it has not seen."""
        is_unseen_form = name_ids[:, 0] == NO_NAME  # column 0 is the form's own name
        unseen = np.flatnonzero(is_unseen_form[features.form_ids])
        mnemonics = [features.forms[form].mnemonic for form in features.form_ids[unseen]]
        return zip(features.blocks_of(unseen).tolist(), mnemonics, strict=True)

    def name_ids(self, features: BlockFeatures) -> np.ndarray:
        """The ids in the vocabulary of each form's three names, of shape (n_forms, 3)."""
        return look_up_names(features.forms, self.vocabulary_ids)

    def explain(self, blocks: Inputs) -> Predictions:
        """Predict, and name the instructions whose cost is a guess."""
        check_blocks(blocks)
        predictions = Predictions(np.empty(len(blocks)))
        for first_row in range(0, len(blocks), _BLOCKS_PER_BATCH):
            rows = slice(first_row, first_row + _BLOCKS_PER_BATCH)
            features = self.features_of(blocks[rows])
            name_ids = self.name_ids(features)
            predictions.values[rows] = self.predict_features(features, name_ids)

            for row in (first_row + np.flatnonzero(features.invalid)).tolist():
                predictions.fail(row, decoding_error(blocks[row]))
            self._flag_guesses(predictions, first_row, features, name_ids)
        return predictions

    def _flag_guesses(
        self,
        predictions: Predictions,
        first_row: int,
        features: BlockFeatures,
        name_ids: np.ndarray,
    ) -> None:
        """Flag the instructions that it does not know, and those whose cost no model can know.

        `features` covers one batch, whose first block has the index `first_row` in `predictions`.
        """
        for block, mnemonic in self.unknown_instructions(features, name_ids):
            predictions.flag(first_row + block, [mnemonic])

        guessed = guessed_mnemonics(
            features.blocks,
            features.records,
            features.starts,
            cpu=self.cpu,
            from_timings=self.is_adapted,
        )
        for block, mnemonics in guessed.items():
            predictions.flag(first_row + block, mnemonics)
