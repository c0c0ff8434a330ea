"""Open a stored surrogate of any domain."""

from collections.abc import Iterator
from pathlib import Path

from surrogatelib.core.surrogate import Surrogate, read_surrogate


def _kinds() -> Iterator[type[Surrogate]]:
    """Imports are slow, so a domain is imported only if the surrogate is of none before it."""
    from surrogatelib.numeric.models.surrogate import NumericSurrogate

    yield NumericSurrogate

    from surrogatelib.x86.models import KINDS

    yield from KINDS

    from surrogatelib.tensor.model import CostModel

    yield CostModel


def load(folder: str | Path) -> Surrogate:
    """Open the surrogate that `Surrogate.save` wrote to `folder`. It runs no stored code."""
    return read_surrogate(Path(folder), _kinds())
