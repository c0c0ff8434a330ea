"""Choose the default layout and configuration, as a compiler would without measuring or learning.

A *layout* orders the axes of a program's tensors (see `ir/layouts.py`). A *configuration* says
which nodes are *fused* into the kernels that read them, and gives each kernel's *tile*, the shape
of the pieces in which it computes its result. A kernel is known by its *root*, the node that it
stores (see `ir/fusion.py`). The autotuner starts from the default, and is measured against it.

The timings in `tensor/data`, and every comparison in the book, depend on these choices. If they
change, those must be measured again.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

from surrogatelib.tensor.cost.work import count_work
from surrogatelib.tensor.ir.fusion import Configuration, legal_fusions, partition, with_kernels
from surrogatelib.tensor.ir.graph import ACCUMULATING, VIEWS, WINDOWED, Graph, Nodes, TensorProgram
from surrogatelib.tensor.ir.kernels import Kernel, neighbouring_tiles
from surrogatelib.tensor.ir.layouts import LAYOUTS, laid_out
from surrogatelib.tensor.ir.shapes import Shape
from surrogatelib.tensor.ir.twins import decisions, flipped

# A new tile must save half a percent to be worth a change.
_MAX_COST_RATIO = 0.995
# Each distinct kernel has code of its own to fetch, so repeated layers had better share theirs.
_CYCLES_PER_DISTINCT_KERNEL = 2000


def default_layout(program: TensorProgram) -> TensorProgram:
    """Rewrite a program in the layout whose default configuration has the fewest counted cycles.

    Args:
        program: The program as `import_program` gives it.
    """
    return next(iter(ranked_layouts(program).values()))


def ranked_layouts(program: TensorProgram) -> dict[str, TensorProgram]:
    """Rewrite a program in each layout that changes it. Those of the fewest cycles come first."""
    by_graph: dict[Graph, tuple[str, TensorProgram]] = {}
    for layout in LAYOUTS:
        rewritten = laid_out(program, layout)
        by_graph.setdefault(rewritten.graph, (layout, rewritten))

    def cycles(graph: Graph) -> float:
        return _program_cycles(graph, default_configuration(graph).fused)

    return dict(by_graph[graph] for graph in sorted(by_graph, key=cycles))


@lru_cache(2**7)
def default_configuration(graph: Graph) -> Configuration:
    """Choose a program's fusions and tiles by rules and by counted cycles, with no measurement.

    Rules first fuse each node that one kernel alone needs, unless a matrix product, a
    convolution or a pooling would read the node many times. From the last node to the first, each
    is then switched between fused and stored, with its twins in repeated layers, if that lowers the
    cycles of `count_work`.
    Each kernel's tile starts as the whole result, and changes one axis at a time while the cycles
    fall.

    Args:
        graph: The program's graph.
    """
    fused = _fused_by_rules(graph)
    cycles = _program_cycles(graph, fused)
    for node_id in reversed(decisions(graph)):
        changed = legal_fusions(graph, flipped(graph, fused, node_id))
        if changed == fused:
            continue
        changed_cycles = _program_cycles(graph, changed)
        if changed_cycles < cycles:
            fused = changed
            cycles = changed_cycles
    return with_default_tiles(graph, fused)


def with_default_tiles(graph: Graph, fused: frozenset[int]) -> Configuration:
    """Complete a choice of fusions, by giving each kernel the tile that the default would.

    Args:
        graph: The program's graph.
        fused: The numbers of the nodes to fuse, as `legal_fusions` gives them.
    """
    return with_kernels(graph, fused, default_kernel)


def default_kernel(nodes: Nodes) -> Kernel:
    """Give a kernel's graph its default tile, and leave its block to the rule."""
    return Kernel(nodes, default_tile(nodes))


@lru_cache(2**14)
def default_tile(nodes: Nodes) -> Shape:
    """Find a kernel's tile by coordinate descent on counted cycles, from the whole result."""

    def counted_cycles(kernels: list[Kernel]) -> list[float]:
        return [_serial_cycles(kernel) for kernel in kernels]

    return descend_tiles(nodes, nodes[-1].shape, counted_cycles)


def descend_tiles(
    nodes: Nodes, tile: Shape, costs_of: Callable[[list[Kernel]], Sequence[float]]
) -> Shape:
    """Find a tile by greedy coordinate descent.

    Each round makes the change along one axis that lowers the cost most, until no change lowers it
    by half a percent.

    Args:
        nodes: The kernel's graph.
        tile: The tile to start from.
        costs_of: Gives a cost for each of a list of kernels.
    """
    while True:
        tiles = [tile, *neighbouring_tiles(nodes[-1].shape, tile)]
        costs = costs_of([Kernel(nodes, candidate) for candidate in tiles])
        best = min(range(len(tiles)), key=lambda place: costs[place])
        current_cost = costs[0]
        is_better = costs[best] < current_cost  # false for NaN, and for two costs of 0
        if not is_better or costs[best] > _MAX_COST_RATIO * current_cost:
            return tile
        tile = tiles[best]


def _fused_by_rules(graph: Graph) -> frozenset[int]:
    """Make a first choice of fusions, going from the results back to the inputs."""
    fused = set()
    roots_of: dict[int, set[int]] = {}  # for each node, the roots of the kernels that compute it
    # These kernels already have a matrix product, a convolution, a pooling or a reduction.
    accumulating_roots: set[int] = set()
    for node_id in reversed(range(len(graph.nodes))):
        consumer_roots = {
            root for consumer in graph.consumers[node_id] for root in roots_of[consumer]
        }
        if _rules_fuse(graph, node_id, consumer_roots, accumulating_roots):
            fused.add(node_id)
            roots_of[node_id] = consumer_roots
        else:
            roots_of[node_id] = {node_id}
        if graph.nodes[node_id].op in ACCUMULATING:
            accumulating_roots |= roots_of[node_id]
    return legal_fusions(graph, fused)


def _rules_fuse(
    graph: Graph, node_id: int, consumer_roots: set[int], accumulating_roots: set[int]
) -> bool:
    """Whether the rules fuse a node, given the roots of the kernels that need it."""
    if node_id not in graph.fusible:
        return False
    nodes = graph.nodes
    node = nodes[node_id]
    if any(nodes[consumer].op in WINDOWED for consumer in graph.consumers[node_id]):
        # It would be read many times, so it is stored, unless it only renames an input.
        return node.op == "reshape" and nodes[node.operands[0]].op == "input"
    has_one_kernel = len(consumer_roots) == 1
    # A matrix product, convolution or pooling (`WINDOWED`) may join only a kernel that has no other
    # such node, nor a reduction.
    if node.op in WINDOWED:
        return has_one_kernel and consumer_roots.isdisjoint(accumulating_roots)
    # A view, such as a reshape, slice or pad, does no arithmetic, so several kernels may repeat it.
    return has_one_kernel or node.op in VIEWS


def _program_cycles(graph: Graph, fused: frozenset[int]) -> float:
    kernels = [subgraph.nodes for subgraph in partition(graph, fused).values()]
    return sum(map(_kernel_cycles, kernels)) + _CYCLES_PER_DISTINCT_KERNEL * len(set(kernels))


@lru_cache(2**14)
def _kernel_cycles(nodes: Nodes) -> float:
    return _serial_cycles(default_kernel(nodes))


def _serial_cycles(kernel: Kernel) -> float:
    """Count a kernel's cycles as if computing and moving data never overlapped.

    Under the roofline's maximum, a product would seem to hide any traffic, and so to gain nothing
    from tiles or fusion. But its stages take turns, and the one that stores is all traffic.
    """
    work = count_work(kernel)
    return work.overhead + work.arithmetic + work.gathering + work.memory
