"""The kinds of candidate, and those that are tried by default."""

from surrogatelib.numeric.models.gaussian_process import GaussianProcess
from surrogatelib.numeric.models.mlp import Mlp
from surrogatelib.numeric.models.model import Model
from surrogatelib.numeric.models.polynomial import Polynomial
from surrogatelib.numeric.models.trees import BoostedTrees

CLASSES = {each.__name__: each for each in (Polynomial, GaussianProcess, BoostedTrees, Mlp)}
DEFAULTS: tuple[Model, ...] = (
    Polynomial(2),
    Polynomial(),
    GaussianProcess(),
    BoostedTrees(),
    Mlp(16),
    Mlp(64),
)
