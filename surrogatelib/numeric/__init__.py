"""Programs from numbers to numbers, and their surrogates."""

from surrogatelib.core.exports import lazy_exports

_HOMES = {
    "Function": ".function",
    "Command": ".command",
    "CFunction": ".c_function",
    "PastRuns": ".past_runs",
    "Polynomial": ".models.polynomial",
    "GaussianProcess": ".models.gaussian_process",
    "BoostedTrees": ".models.trees",
    "Mlp": ".models.mlp",
    "NumericSurrogate": ".models.surrogate",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
