"""Compile the text of a C function to a surrogate's weights, and mine corpora of such functions."""

from surrogatelib.core.exports import lazy_exports

_HOMES = {
    "compile_function": ".compiling",
    "TextCompilation": ".compiling",
    "mine": ".corpus.mining",
    "Corpus": ".corpus.corpora",
    "load_corpus": ".corpus.corpora",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
