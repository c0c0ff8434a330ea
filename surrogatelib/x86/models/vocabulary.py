"""The vocabulary of `Bag` and `Flow`, in which each instruction has three names.

From the most exact to the most general, they are its *form* ("add_r64_rm64 memory"), its *mnemonic*
("add") and its *family* ("scalar load 1"). A family says only whether the instruction is scalar or
vector, whether it loads or stores, and its rough latency. `isa.forms` defines all three.

An instruction's embedding is the sum of its names' embeddings. So a form that was never trained on
still gets a cost from its mnemonic or, failing that, from its family. Training teaches this
fallback by dropout: it sometimes hides the more exact names.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from surrogatelib.core.program import Inputs
from surrogatelib.x86.features.blocks import block_features
from surrogatelib.x86.isa.forms import Form

NAME_COLUMNS = 3

# Every vocabulary starts with these two.
_SPECIAL_NAMES = ["[none]", "[any family]"]
NO_NAME = 0  # an unknown or hidden name, and padding. Its embedding is 0
_ANY_FAMILY = 1  # an unknown family. Only padding has `NO_NAME` for its family

# A name that occurs n times is hidden with probability 1 / (n + 4). The 4 is a rough choice, which
# leaves even a name that occurs once visible most of the time.
_DROPOUT_PSEUDO_COUNT = 4


def make_vocabulary(blocks: Inputs, least_count: int = 1) -> tuple[list[str], list[float]]:
    """Gather the names that occur at least `least_count` times in the training blocks.

    Returns:
        The vocabulary, and for each of its names the chance that training hides it. Rare names are
        the most like unseen ones, so they are hidden most often. A family is never hidden.
    """
    features = block_features(list(blocks))
    form_counts = np.bincount(features.form_ids).tolist()
    counts: Counter[str] = Counter()
    for form, count in zip(features.forms, form_counts, strict=True):
        counts.update({form.name: count, form.mnemonic: count, form.family: count})
    vocabulary = _SPECIAL_NAMES + sorted(name for name in counts if counts[name] >= least_count)

    never_hidden = set(_SPECIAL_NAMES) | {form.family for form in features.forms}
    dropout_rates = [
        0.0 if name in never_hidden else 1 / (counts[name] + _DROPOUT_PSEUDO_COUNT)
        for name in vocabulary
    ]
    return vocabulary, dropout_rates


def look_up_names(forms: list[Form], vocabulary_ids: Mapping[str, int]) -> np.ndarray:
    """The ids of each form's own name, mnemonic and family, in an array of shape (n_forms, 3)."""
    name_ids = [
        (
            vocabulary_ids.get(form.name, NO_NAME),
            vocabulary_ids.get(form.mnemonic, NO_NAME),
            vocabulary_ids.get(form.family, _ANY_FAMILY),
        )
        for form in forms
    ]
    return np.array(name_ids, np.intp).reshape(-1, NAME_COLUMNS)
