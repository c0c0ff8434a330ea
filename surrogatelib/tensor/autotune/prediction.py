"""Predict the time of each kernel of a PyTorch program, without running it.

A *kernel* is a piece of the program that is compiled as one function. Its *tile* is the shape of
the pieces in which it computes its result. The *default configuration* (`default.py`) chooses the
layout, the kernels and their tiles by rules.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from surrogatelib.core.errors import warn
from surrogatelib.tensor.autotune.default import default_configuration, default_layout
from surrogatelib.tensor.cost.model import CostModel, load_cost_model
from surrogatelib.tensor.ir.fusion import Configuration, kernels_of
from surrogatelib.tensor.ir.graph import Graph

if TYPE_CHECKING:
    import pandas as pd


def predict(program: Any, *, model: CostModel | str | Path | None = None) -> "pd.DataFrame":
    """Cut a program into the kernels of its default configuration, and predict the time of each.

    The times come from the learned cost model. Nothing is run, and Halide is not needed.

    Args:
        program: What `torch.export.export` returned, or the path of a `.pt2` file that you trust.
        model: A cost model or its folder; by default the shipped one.

    Returns:
        A row for each kernel in turn, with the `shape` of its result, its `tile`, and the
        `microseconds` of one call on one thread. The index names each kernel's operations.
    """
    # These load PyTorch, which is slow to start.
    from surrogatelib.tensor.frontend.arguments import argument_notices
    from surrogatelib.tensor.frontend.importing import import_program
    from surrogatelib.tensor.frontend.loading import open_exported

    cost_model = as_cost_model(model)
    exported, name = open_exported(program)
    graph = default_layout(import_program(exported, name)).graph
    warn(argument_notices(exported))
    return kernel_table(graph, default_configuration(graph), cost_model)


def as_cost_model(model: CostModel | str | Path | None) -> CostModel:
    """Return `model` if it is a cost model, or else load that folder, or the shipped model."""
    return model if isinstance(model, CostModel) else load_cost_model(model)


def kernel_table(graph: Graph, configuration: Configuration, model: CostModel) -> "pd.DataFrame":
    """Tabulate the name, shape, tile and predicted time of each kernel of a configuration."""
    import pandas as pd

    kernels = list(kernels_of(graph, configuration).values())
    names = [f"{number}:{kernel.name}" for number, kernel in enumerate(kernels, start=1)]
    columns = {
        "shape": [kernel.shape for kernel in kernels],
        "tile": [kernel.tile for kernel in kernels],
        "microseconds": model.predict(kernels),
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="kernel"))
