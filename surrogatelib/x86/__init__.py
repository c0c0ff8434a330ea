"""x86 basic blocks, llvm-mca and its surrogates."""

from surrogatelib.core.exports import lazy_exports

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
