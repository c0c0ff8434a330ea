"""Learned stand-ins for programs."""

from surrogatelib.core.exports import lazy_exports

__version__ = "0.1.0"

_HOMES = {
    "compile": ".api",
    "Compilation": ".techniques.compiled",
    "adapt": ".api",
    "Adaptation": ".techniques.adapted",
    "optimize": ".api",
    "Optimization": ".techniques.optimized",
    "Optimum": ".techniques.optimum",
    "load": ".loading",
    "Surrogate": ".core.surrogate",
    "Retraining": ".core.surrogate",
    "Candidate": ".core.surrogate",
    "Program": ".core.program",
    "Outputs": ".core.program",
    "Examples": ".core.examples",
    "Box": ".core.boxes",
    "TableFile": ".core.tables",
    "ParameterSpace": ".core.spaces",
    "UserError": ".core.errors",
    "Notice": ".core.errors",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
