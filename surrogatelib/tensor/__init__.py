"""Tensor programs on Halide: a learned cost model, and an autotuner that uses it."""

from surrogatelib.core.exports import lazy_exports

_HOMES = {
    "predict": ".tuning",
    "tune": ".tuning",
    "Tuning": ".tuning",
    "load_tuned": ".tuned",
    "TunedProgram": ".tuned",
    "adapt_to_host": ".adapting",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
