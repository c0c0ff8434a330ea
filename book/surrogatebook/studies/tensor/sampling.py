"""Choose the kernels for `collecting.py` to time, by random fusions and random tiles.

A *kernel* is a piece of a program's graph that is compiled as one function. *Fusing* a node merges
it into the kernels that read it, so different fusions cut one program into different kernels. A
*tile* is the shape of the pieces in which a kernel computes its result, and a *sweep* is one kernel
with many tiles. The *default* fusions and tiles are those of `default_configuration`.
"""

import random
from collections.abc import Iterator

from surrogatelib.tensor.autotune.default import default_configuration, default_tile
from surrogatelib.tensor.cost.work import count_work
from surrogatelib.tensor.ir.fusion import legal_fusions, partition
from surrogatelib.tensor.ir.graph import Graph, Nodes
from surrogatelib.tensor.ir.kernels import Kernel, canonical_node, neighbouring_tiles, tile_sizes
from surrogatelib.tensor.ir.shapes import Shape

# This is about 10 ms. A slower kernel would take longer to time than to compile.
_MAX_CYCLES = 3e7
# Each program is cut up in this many random ways. More would find more distinct kernels.
_RANDOM_FUSIONS = 400
_TILES_PER_SWEEP = 16
# With the default tile, its neighbours make up half of a sweep.
_NEIGHBOURS_PER_SWEEP = 7
# More tiles are drawn than a sweep needs, since some are repeats and some are too slow.
_RANDOM_TILES = 32


def random_fusion(graph: Graph, rng: random.Random) -> frozenset[int]:
    """Choose random nodes to fuse, and return those that the compiler can fuse.

    The probability of fusing a node is itself random, so that both small and large kernels occur.
    """
    chance = rng.uniform(0.3, 1)
    wanted = {node_id for node_id in graph.fusible if rng.random() < chance}
    return legal_fusions(graph, wanted)


def random_tile(shape: Shape, rng: random.Random) -> Shape:
    """Draw one of the allowed tiles for a result of this shape, uniformly."""
    return tuple(rng.choice(tile_sizes(length)) for length in shape)


def is_measurable(kernel: Kernel) -> bool:
    """Whether a kernel is quick enough to be worth timing."""
    return count_work(kernel).cycles < _MAX_CYCLES


def canonical_form(nodes: Nodes) -> Nodes:
    """Strip from a kernel's graph the values of its constants, and the starts of its slices.

    Those are taken not to affect its time, so two kernels with one canonical form are duplicates.
    """
    return tuple(canonical_node(node) for node in nodes)


def distinct_kernels(graph: Graph, rng: random.Random) -> list[Nodes]:
    """List a program's distinct kernels: the default's first, and then random ones, shuffled."""
    by_canonical_form: dict[Nodes, Nodes] = {}

    def add_kernels(fused: frozenset[int]) -> None:
        for subgraph in partition(graph, fused).values():
            by_canonical_form.setdefault(canonical_form(subgraph.nodes), subgraph.nodes)

    add_kernels(default_configuration(graph).fused)
    default_count = len(by_canonical_form)
    for _ in range(_RANDOM_FUSIONS):
        add_kernels(random_fusion(graph, rng))
    kernels = list(by_canonical_form.values())
    others = kernels[default_count:]
    return kernels[:default_count] + rng.sample(others, len(others))


def tile_sweeps(graphs: list[Nodes], rng: random.Random) -> Iterator[list[Kernel]]:
    """For each kernel's graph that has enough measurable tiles, yield a sweep of sixteen.

    A sweep has the default tile first, then seven that differ from it on one axis, and then random
    tiles. Most random tiles are plainly bad, so the near ones keep the task as hard as it is for an
    autotuner.
    """
    for nodes in graphs:
        shape = nodes[-1].shape
        default = default_tile(nodes)
        neighbours = list(neighbouring_tiles(shape, default))
        tiles = [default]
        tiles += rng.sample(neighbours, min(len(neighbours), _NEIGHBOURS_PER_SWEEP))
        tiles += [random_tile(shape, rng) for _ in range(_RANDOM_TILES)]
        kernels = [Kernel(nodes, tile) for tile in dict.fromkeys(tiles)]
        sweep = [kernel for kernel in kernels if is_measurable(kernel)]
        if len(sweep) >= _TILES_PER_SWEEP:
            yield sweep[:_TILES_PER_SWEEP]
