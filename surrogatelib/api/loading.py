"""Open a stored surrogate of any domain."""

from importlib import import_module
from pathlib import Path

from surrogatelib.core.io.surrogate_folders import opening, read_header
from surrogatelib.core.surrogate import Surrogate

# Importing a domain's models registers its kinds. Only the one that is needed is imported, since
# imports are slow and x86 may not be installed. An encoder's first word tells its domain.
_DOMAINS = {
    "columns": "surrogatelib.numeric.arrays.curve_surrogate",
    "x86": "surrogatelib.x86.models.kinds",
    "kernel": "surrogatelib.tensor.cost.model",
}


def load(folder: str | Path) -> Surrogate:
    """Open the surrogate that `Surrogate.save` wrote. No code from the folder is run.

    A kind of your own is found if the module that defines it has been imported.

    Args:
        folder: The folder that holds `surrogate.json`.
    """
    folder = Path(folder)
    header = read_header(folder)
    with opening(folder):
        import_domain(header["encoder"])
    return Surrogate.load(folder)


def import_domain(encoder: str) -> None:
    """Register the kinds of surrogate that have this encoder, if they are the library's own."""
    first_word = encoder.split("-")[0]
    if first_word in _DOMAINS:
        import_module(_DOMAINS[first_word])
