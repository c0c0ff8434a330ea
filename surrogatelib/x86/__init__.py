"""x86 basic blocks, llvm-mca and its surrogates."""

import importlib.util

from surrogatelib.core.errors import MissingToolError
from surrogatelib.core.exports import lazy_exports


class MissingDecoderError(MissingToolError, ImportError):
    """iced-x86 is not installed. To a program that tries an import, this is an `ImportError`."""


if importlib.util.find_spec("iced_x86") is None:
    raise MissingDecoderError(
        "x86 blocks need the package iced-x86, which has no wheel for Arm. Install Rust, which "
        "builds it, and then run `pip install iced-x86==1.21.0`"
    )

_HOMES = {
    "LlvmMca": ".mca",
    "Simulator": ".simulator.builtin",
    "Table": ".simulator.table",
    "load_table": ".simulator.tables",
    "table_space": ".tuning.space",
    "Bounds": ".tuning.bounds",
    "Lstm": ".tuning.lstm",
    "TunedMca": ".tuning.stock",
    "Profiler": ".profiler",
    "Timings": ".profiler",
    "Bag": ".bag",
    "Bert": ".bert",
    "Flow": ".flow",
    "load_model": ".models",
    "BlockSurrogate": ".surrogate",
    "Predictions": ".surrogate",
    "assemble": ".assembler",
    "intel_text": ".decoding",
    "extract_blocks": ".extract",
    "load_blocks": ".datasets",
    "BlockDataset": ".datasets",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
