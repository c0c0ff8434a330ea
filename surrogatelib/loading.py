"""Open a stored surrogate of any domain."""

from collections.abc import Sequence
from pathlib import Path

from surrogatelib.core.surrogate import Surrogate, read_surrogate, stored_encoder


def _kinds(encoder: str) -> Sequence[type[Surrogate]]:
    """Only the encoder's own domain is imported: imports are slow, and x86 may not be installed."""
    if encoder.startswith("x86-"):
        from surrogatelib.x86.models import KINDS

        return KINDS
    if encoder.startswith("kernel-"):
        from surrogatelib.tensor.model import CostModel

        return [CostModel]
    from surrogatelib.numeric.models.surrogate import NumericSurrogate

    return [NumericSurrogate]


def load(folder: str | Path) -> Surrogate:
    """Open the surrogate that `Surrogate.save` wrote to `folder`. It runs no stored code."""
    return read_surrogate(Path(folder), _kinds(stored_encoder(Path(folder))))
