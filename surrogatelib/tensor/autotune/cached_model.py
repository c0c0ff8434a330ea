"""Cache the cost model's predictions for the autotuner's search, and choose tiles with them.

The cost model predicts the time of a *kernel*, a compiled piece of a program. A kernel is a graph
(`Nodes`) with a *tile*, the shape of the pieces in which it computes its result.
"""

from surrogatelib.tensor.autotune.default import default_tile, descend_tiles
from surrogatelib.tensor.cost.model import CostModel
from surrogatelib.tensor.ir.fusion import partition
from surrogatelib.tensor.ir.graph import Graph, Nodes
from surrogatelib.tensor.ir.kernels import Kernel
from surrogatelib.tensor.ir.shapes import Shape


class CachedCostModel:
    """A cost model that remembers its predictions, and chooses tiles by them.

    A move of a search changes only a few kernels, so nearly every prediction is asked for again.

    Args:
        model: The cost model.
    """

    def __init__(self, model: CostModel) -> None:
        self.model = model
        self._microseconds: dict[Kernel, float] = {}
        self._best_tiles: dict[Nodes, Shape] = {}

    def predict(self, kernels: list[Kernel]) -> list[float]:
        """Predict the microseconds of each kernel. Those not yet cached go in one batch."""
        new_kernels = [kernel for kernel in kernels if kernel not in self._microseconds]
        if new_kernels:
            predictions = self.model.predict(new_kernels).tolist()
            self._microseconds.update(zip(new_kernels, predictions, strict=True))
        return [self._microseconds[kernel] for kernel in kernels]

    def best_tile(self, nodes: Nodes) -> Shape:
        """Find a kernel's tile by coordinate descent on the predictions, from the default tile."""
        if nodes not in self._best_tiles:
            self._best_tiles[nodes] = descend_tiles(nodes, default_tile(nodes), self.predict)
        return self._best_tiles[nodes]

    def best_kernel(self, nodes: Nodes) -> Kernel:
        """Give a kernel's graph its `best_tile`, and leave its block to the rule."""
        return Kernel(nodes, self.best_tile(nodes))

    def program_microseconds(self, graph: Graph, fused: frozenset[int]) -> float:
        """Predict a whole program's time, as the sum over its kernels, each with its `best_tile`.

        Args:
            graph: The program's graph.
            fused: The numbers of the nodes to fuse, as `legal_fusions` gives them.
        """
        subgraphs = partition(graph, fused).values()
        return sum(self._best_microseconds(subgraph.nodes) for subgraph in subgraphs)

    def _best_microseconds(self, nodes: Nodes) -> float:
        (microseconds,) = self.predict([self.best_kernel(nodes)])
        return microseconds
