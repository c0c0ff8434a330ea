"""The *zoo*: 96 small PyTorch models, on whose kernels the cost model is trained and tested.

There are twelve families (`zoo_families.py`), each at eight sets of shapes. A program is a few
layers of a real kind of model. Its weights are random, since only its running time matters. Its
name, such as "attention-3", is the seed of its shapes and its weights.
"""

import random

import torch
from torch import Tensor, nn

from surrogatebook.studies.tensor.zoo_families import FAMILIES
from surrogatelib.core.errors import UserError

# Each family has this many programs.
VARIANTS = 8
NAMES = tuple(f"{family}-{number}" for family in FAMILIES for number in range(1, VARIANTS + 1))


def make(name: str) -> tuple[nn.Module, tuple[Tensor, ...]]:
    """Build the program with one of the `NAMES`.

    Returns:
        The module in evaluation mode, and random arguments to call it with.
    """
    if name not in NAMES:
        families = ", ".join(FAMILIES)
        raise UserError(f"no program is called {name!r}; try FAMILY-1, with one of {families}")
    family = name.partition("-")[0]
    rng = random.Random(name)
    # PyTorch's global generator draws the weights. `fork_rng` restores its state afterwards.
    with torch.random.fork_rng():
        torch.manual_seed(rng.getrandbits(31))
        module, shapes = FAMILIES[family](rng)
        randomise_batch_statistics(module)
        arguments = tuple(torch.randn(shape) for shape in shapes)
    return module.eval(), arguments


def export(name: str) -> torch.export.ExportedProgram:
    """Build the program with one of the `NAMES`, and trace it with `torch.export`."""
    module, arguments = make(name)
    return torch.export.export(module, arguments)


def randomise_batch_statistics(module: nn.Module) -> None:
    """Give each batch normalisation random running statistics, as if it had been trained.

    An untrained one has the mean 0 and the variance 1, and so changes almost nothing.
    """
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.running_mean = torch.randn(layer.num_features) * 0.1
            layer.running_var = torch.rand(layer.num_features) + 0.5
