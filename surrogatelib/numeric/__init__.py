"""Programs from numbers to numbers, and their surrogates."""

from surrogatelib.numeric.function import Function
from surrogatelib.numeric.mlp import Mlp

__all__ = ["Function", "Mlp"]
