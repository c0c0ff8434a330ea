"""Make the small changes by which the autotuner goes from one configuration to another.

A *configuration* says which nodes of a program are *fused* into the kernels that read them. It
gives each kernel's *tile*, the shape of the pieces in which it computes its result, and its
*block*, the part of a product that it keeps in registers. A kernel is known by its *root*, the node
that it stores (see `ir/fusion.py`). To *flip* a node is to fuse it if it was stored, or to store it
if it was fused. Each change is made in all of a program's repeated layers at once (`ir/twins.py`).
"""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from surrogatelib.tensor.autotune.cached_model import CachedCostModel
from surrogatelib.tensor.autotune.default import default_kernel
from surrogatelib.tensor.backend.hardware import HardwareEvaluator
from surrogatelib.tensor.ir.fusion import Configuration, kernels_of, legal_fusions, with_kernels
from surrogatelib.tensor.ir.graph import Graph, Nodes
from surrogatelib.tensor.ir.kernels import Kernel, neighbouring_tiles
from surrogatelib.tensor.ir.packing import other_blocks
from surrogatelib.tensor.ir.twins import decisions, flipped, twins

_CHANCE_OF_A_SECOND_FLIP = 0.4


class Change(NamedTuple):
    """The difference between two configurations, which can be made to a third as well.

    Fields:
        flips: The nodes that are fused in only one of the two.
        dropped: The kernels that it removes. One that several layers share is listed for each.
        added: The kernels that it puts in their place.
    """

    flips: frozenset[int]
    dropped: list[Kernel]
    added: list[Kernel]

    @classmethod
    def between(cls, graph: Graph, old: Configuration, new: Configuration) -> "Change":
        """Find the change that turns `old` into `new`."""
        old_kernels = Counter(kernels_of(graph, old).values())
        new_kernels = Counter(kernels_of(graph, new).values())
        dropped = list((old_kernels - new_kernels).elements())
        added = list((new_kernels - old_kernels).elements())
        return cls(old.fused ^ new.fused, dropped, added)

    def applied_to(self, graph: Graph, configuration: Configuration) -> Configuration | None:
        """Make the change, or return None if a kernel that it would remove is already gone."""
        kernels = list(kernels_of(graph, configuration).values())
        if not set(self.dropped) <= set(kernels):
            return None
        fused = legal_fusions(graph, configuration.fused ^ self.flips)
        return with_other_fusions(graph, fused, kernels + self.added, default_kernel)


def flip_random_fusion(graph: Graph, fused: frozenset[int], rng: random.Random) -> frozenset[int]:
    """Flip one random node, and sometimes a neighbour too, and return the legal fusions.

    Flipping two neighbours at once can move the boundary between two kernels.
    """
    node_id = rng.choice(decisions(graph))
    adjacent = (*graph.nodes[node_id].operands, *graph.consumers[node_id])
    neighbours = [neighbour for neighbour in adjacent if neighbour in graph.fusible]
    wanted = flipped(graph, fused, node_id)
    if neighbours and rng.random() < _CHANCE_OF_A_SECOND_FLIP:
        wanted = flipped(graph, wanted, rng.choice(neighbours))
    return legal_fusions(graph, wanted)


def with_other_fusions(
    graph: Graph,
    fused: frozenset[int],
    old_kernels: Iterable[Kernel],
    choose_kernel: Callable[[Nodes], Kernel],
) -> Configuration:
    """Make a configuration with these fusions, in which each unchanged kernel stays as it was.

    Args:
        graph: The program's graph.
        fused: The new fusions.
        old_kernels: The kernels of the configuration before the change. Of two with the same graph,
            the later is taken.
        choose_kernel: Gives a new kernel's graph its tile and its block.
    """
    kept = {kernel.nodes: kernel for kernel in old_kernels}
    return with_kernels(graph, fused, lambda nodes: kept.get(nodes) or choose_kernel(nodes))


def with_other_kernel(
    configuration: Configuration, kernels: dict[int, Kernel], new: Kernel
) -> Configuration:
    """Put `new` in place of each of a configuration's `kernels` that has the same graph."""
    replaced = {root: new if old.nodes == new.nodes else old for root, old in kernels.items()}
    return Configuration.of_kernels(configuration.fused, replaced)


def neighbouring_kernels(kernel: Kernel) -> list[Kernel]:
    """List the kernels that differ from this one in their block, or in one axis of their tile."""
    tiles = neighbouring_tiles(kernel.shape, kernel.tile)
    retiled = [kernel._replace(tile=tile) for tile in tiles]
    return retiled + [kernel._replace(block=block) for block in other_blocks(kernel)]


def neighbouring_configurations(
    centre: Configuration,
    donors: list[Configuration],
    model: CachedCostModel,
    hardware: HardwareEvaluator,
) -> Iterator[Configuration]:
    """Yield every configuration that is one small change away from `centre`.

    A change gives one kernel another tile or block, or flips one node, or copies the fusions of one
    kernel from a donor (a crossover, as in a genetic algorithm).

    Args:
        centre: The configuration to change.
        donors: Other good configurations of the same program.
        model: Chooses the tile of a kernel that has never been timed.
        hardware: Has the program's graph, and the times so far.
    """
    graph = hardware.graph
    fastest = _fastest_timed_kernels(hardware)

    def best_known(nodes: Nodes) -> Kernel:
        return fastest.get(nodes) or model.best_kernel(nodes)

    kernels = kernels_of(graph, centre)
    for kernel in dict.fromkeys(kernels.values()):
        nodes = kernel.nodes
        alternatives = [default_kernel(nodes), model.best_kernel(nodes), best_known(nodes)]
        for alternative in dict.fromkeys(alternatives + neighbouring_kernels(kernel)):
            yield with_other_kernel(centre, kernels, alternative)

    flips = [flipped(graph, centre.fused, node_id) for node_id in decisions(graph)]
    crossovers = [
        _crossover(graph, centre.fused, donor.fused, root)
        for donor in donors
        for root in donor.tiles
    ]
    # Different changes may come to the same fusions. `dict.fromkeys` drops the repeats.
    distinct_wishes = dict.fromkeys(flips + crossovers)
    for fused in dict.fromkeys(legal_fusions(graph, wanted) for wanted in distinct_wishes):
        yield with_other_fusions(graph, fused, kernels.values(), best_known)


def _fastest_timed_kernels(hardware: HardwareEvaluator) -> dict[Nodes, Kernel]:
    """For each kernel's graph that has been timed, its fastest tile and block so far."""
    slowest_first = sorted(hardware.samples, key=hardware.kernel_microseconds, reverse=True)
    return {kernel.nodes: kernel for kernel in slowest_first}  # a later entry wins


def _crossover(
    graph: Graph, fused: frozenset[int], donor_fused: frozenset[int], root: int
) -> frozenset[int]:
    """Copy into `fused` the donor's decisions for the donor's kernel that stores `root`.

    Those are the decisions for the root, for the kernel's fused nodes, for the nodes it reads, and
    for the twins of all these.
    """
    inherited = {root}
    pending = [root]
    while pending:
        new_operands = set(graph.nodes[pending.pop()].operands) - inherited
        inherited |= new_operands
        pending += new_operands & donor_fused
    inherited = inherited.union(*(twins(graph).get(node_id, ()) for node_id in inherited))
    return (fused - inherited) | (donor_fused & inherited)
