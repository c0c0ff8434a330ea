"""Open a stored surrogate of any domain."""

from pathlib import Path

from surrogatelib.core.surrogate import Surrogate, read_surrogate
from surrogatelib.numeric.models.surrogate import NumericSurrogate
from surrogatelib.tensor.model import CostModel
from surrogatelib.x86.models import KINDS


def load(folder: str | Path) -> Surrogate:
    """Open the surrogate that `Surrogate.save` wrote to `folder`. It runs no stored code."""
    kinds: list[type[Surrogate]] = [NumericSurrogate, CostModel, *KINDS]
    return read_surrogate(Path(folder), kinds)
