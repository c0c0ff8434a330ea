"""Train on a corpus through the 9-input network, whose spare inputs are padded."""

import numpy as np
import torch

from surrogatelib.compnet.corpus.corpora import EXAMPLES, common_inputs
from surrogatelib.compnet.syntax import MOST_ARGUMENTS

HALF = EXAMPLES // 2


def padded_inputs(arities: torch.Tensor, padding: str) -> torch.Tensor:
    """The training rows for each function, as (functions, rows, 9).

    With "random" padding, the columns that it does not take keep their random numbers; with "zero"
    they are zeros.
    """
    rows = torch.tensor(common_inputs()[:HALF], device=arities.device)
    if padding not in ("random", "zero"):
        raise ValueError(f"there is no padding {padding!r}")
    taken = torch.tensor(np.arange(MOST_ARGUMENTS), device=arities.device) < arities[:, None]
    return rows * (taken | (padding == "random"))[:, None]
