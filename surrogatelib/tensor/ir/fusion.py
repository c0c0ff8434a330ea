"""Operator fusion: cut a program's graph into kernels.

A *kernel* is a piece of the graph that is compiled as one function (see `kernels.py`). Its *tile*
is the shape of the pieces in which it computes its result. Its *stages* are the nodes that have
loops of their own.

A node is either *stored* or *fused*. A stored node is written to memory, and is the *root* of a
kernel. A fused node is computed inside every kernel that needs it, so it saves a trip to memory
but may repeat work. A `Configuration` holds that choice for every node, with each kernel's tile
and its block of registers.
"""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from surrogatelib.tensor.ir.graph import LEAVES, Graph, Node, Nodes
from surrogatelib.tensor.ir.images import result_order
from surrogatelib.tensor.ir.kernels import Kernel, needs_stage
from surrogatelib.tensor.ir.shapes import Shape, reshape_groups

# The limits on the size of one kernel.
MAX_OPERATIONS = 24
MAX_STAGES = 4


class Source(NamedTuple):
    """Where an input of a kernel lies: in a stored node's buffer, from some element on."""

    node_id: int
    offset: int = 0


class Subgraph(NamedTuple):
    """The part of a program that one kernel computes.

    Fields:
        nodes: The kernel's graph, numbered from 0.
        sources: For each of its `input` nodes in turn, where to read it.
    """

    nodes: Nodes
    sources: tuple[Source, ...]


class Configuration(NamedTuple):
    """One way to compile a program, and so one point of the autotuner's search space.

    Fields:
        fused: The numbers of the nodes that are fused into their consumers.
        tiles: The tile of each kernel, by the number of the node that the kernel stores.
        blocks: Likewise, the register block of each kernel for which no rule is to choose one.
    """

    fused: frozenset[int]
    tiles: Mapping[int, Shape]
    blocks: Mapping[int, Shape] = {}

    @classmethod
    def of_kernels(cls, fused: frozenset[int], kernels: Mapping[int, Kernel]) -> "Configuration":
        """Make the configuration that has these kernels, each by the node that it stores."""
        tiles = {root: kernel.tile for root, kernel in kernels.items()}
        blocks = {root: kernel.block for root, kernel in kernels.items() if kernel.block}
        return cls(fused, tiles, blocks)

    def kernel(self, root: int, nodes: Nodes) -> Kernel:
        """Give the graph of the kernel that stores `root` its tile and its block."""
        return Kernel(nodes, self.tiles[root], self.blocks.get(root, ()))

    def to_json(self) -> dict[str, Any]:
        """Return the configuration in a form that JSON can hold."""
        return {
            "fused": sorted(self.fused),
            "tiles": sorted(self.tiles.items()),
            "blocks": sorted(self.blocks.items()),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Configuration":
        """Rebuild a configuration from the result of `to_json`."""
        tiles = {root: tuple(tile) for root, tile in stored["tiles"]}
        blocks = {root: tuple(block) for root, block in stored.get("blocks", ())}
        return cls(frozenset(stored["fused"]), tiles, blocks)


def legal_fusions(graph: Graph, wanted: Collection[int]) -> frozenset[int]:
    """Choose those of the wanted fusions that the compiler can make.

    The choice is greedy, from the results back to the inputs. A kernel may have at most 24
    operations and 4 nests of loops. And a node that needs loops of its own, such as a sum, cannot
    be fused through concatenation, upsampling, a gather, padding of the last axis, some grouped
    convolutions, or a reshape that merges axes. Through those, equal tiles would need unequal parts
    of the node.

    Args:
        graph: The program's graph.
        wanted: The numbers of the nodes to fuse, from `graph.fusible`.

    Returns:
        The numbers of the nodes that are fused.
    """
    nodes = graph.nodes
    fused: set[int] = set()
    roots_of: dict[int, set[int]] = {}  # for each node, the roots of the kernels that compute it
    # A node is irregular if equal tiles need unequal parts of its operands. A fused node inherits
    # that from its consumers.
    irregular: set[int] = set()
    # Both lists are indexed by a kernel's root, which is itself one operation and one stage.
    operation_counts = [1] * len(nodes)
    stage_counts = [1] * len(nodes)

    for node_id in reversed(range(len(nodes))):
        # The node is stored, as its own root, unless it passes every test below.
        roots_of[node_id] = {node_id}
        if _is_irregular(nodes, nodes[node_id]):
            irregular.add(node_id)
        if node_id not in wanted:
            continue

        consumers = graph.consumers[node_id]
        roots = {root for consumer in consumers for root in roots_of[consumer]}
        new_stages = 1 if _adds_stage(graph, node_id, wanted) else 0
        feeds_irregular = not irregular.isdisjoint(consumers)
        if new_stages and feeds_irregular:
            continue
        if any(operation_counts[root] + 1 > MAX_OPERATIONS for root in roots):
            continue
        if any(stage_counts[root] + new_stages > MAX_STAGES for root in roots):
            continue

        fused.add(node_id)
        roots_of[node_id] = roots
        if feeds_irregular:
            irregular.add(node_id)
        for root in roots:
            operation_counts[root] += 1
            stage_counts[root] += new_stages
    return frozenset(fused)


def _adds_stage(graph: Graph, node_id: int, wanted: Collection[int]) -> bool:
    """Whether fusing the node would add a stage to its consumers' kernels."""
    node = graph.nodes[node_id]
    if node.op == "reshape" and node.operands[0] not in wanted:
        return False  # a reshape of a stored tensor is only another name for that buffer
    return needs_stage(graph.nodes, node_id, graph.consumers[node_id])


def _is_irregular(nodes: Nodes, node: Node) -> bool:
    """Whether tiles of one size may need regions of different sizes from the node's operands."""
    if node.op == "reshape":
        groups = reshape_groups(nodes[node.operands[0]].shape, node.shape)
        return any(len(group.source_axes) > 1 for group in groups)
    if node.op == "conv":
        output_channels = result_order(node).read(node.shape)[1]
        # Otherwise a tile may cover more or fewer groups, depending on the channel it starts at.
        return node.groups not in (1, output_channels)
    if node.op == "pad":
        # A region shrinks at a border. That is harmless, except along the axis of the vectors.
        return node.shape[-1] > nodes[node.operands[0]].shape[-1]
    return node.op in ("concat", "upsample", "gather")


def partition(graph: Graph, fused: Collection[int]) -> dict[int, Subgraph]:
    """Cut a graph into kernels. A fused node is computed again in every kernel that needs it.

    Args:
        graph: The program's graph.
        fused: The numbers of the nodes to fuse, as `legal_fusions` gives them.

    Returns:
        Each kernel's `Subgraph`, by the number of the node that the kernel stores, in an order in
        which the kernels can run.
    """
    return _partition(graph, frozenset(fused))


@lru_cache(2**9)  # A search asks again for each tile that it tries.
def _partition(graph: Graph, fused: frozenset[int]) -> dict[int, Subgraph]:
    return {
        node_id: _subgraph(graph, fused, node_id)
        for node_id, node in enumerate(graph.nodes)
        if node.op not in LEAVES and node_id not in fused
    }


def _subgraph(graph: Graph, fused: Collection[int], root: int) -> Subgraph:
    """Extract the kernel that stores `root`.

    Its nodes are numbered depth first from the root, so that equal kernels of two programs get
    equal numbers.
    """
    nodes: list[Node] = []
    sources: list[Source] = []
    new_ids: dict[int, int] = {}

    def read_from_memory(source: Source, shape: Shape) -> int:
        sources.append(source)
        nodes.append(Node("input", (), shape))
        return len(nodes) - 1

    def copy_operands(node: Node) -> tuple[int, ...]:
        if not node.has_packed_weights:
            return tuple(map(copy_into_kernel, node.operands))
        # Packed weights get an input of their own, since no other reader shares their panels.
        left, weights = node.operands
        return copy_into_kernel(left), read_from_memory(Source(weights), graph.nodes[weights].shape)

    def copy_into_kernel(node_id: int) -> int:
        """Copy the node after its operands, and return its number in the kernel."""
        if node_id in new_ids:
            return new_ids[node_id]
        node = graph.nodes[node_id]
        source = None if node_id == root else _source_of(graph, fused, node_id)
        if source is None:  # The kernel computes this node itself.
            nodes.append(node._replace(operands=copy_operands(node)))
        else:
            read_from_memory(source, node.shape)
        new_ids[node_id] = len(nodes) - 1
        return new_ids[node_id]

    copy_into_kernel(root)
    return Subgraph(tuple(nodes), tuple(sources))


def _source_of(graph: Graph, fused: Collection[int], node_id: int) -> Source | None:
    """Find where a node's elements already lie in memory, in their order, if they do anywhere.

    A reshape of a stored node only renames its buffer, and a slice along its first long axis names
    a part of it. So the steps of a recurrent network, which read such slices, share one kernel.
    """
    node = graph.nodes[node_id]
    if node_id not in fused:
        return None if node.op == "constant" else Source(node_id)
    if node.op == "reshape":
        offset = 0
    elif node.op == "slice":
        axis, start, step = node.attributes
        if step != 1 or prod(node.shape[:axis]) > 1:
            return None
        offset = start * prod(node.shape[axis + 1 :])
    else:
        return None
    source = _source_of(graph, fused, node.operands[0])
    return None if source is None else Source(source.node_id, source.offset + offset)


def with_kernels(
    graph: Graph, fused: frozenset[int], choose_kernel: Callable[[Nodes], Kernel]
) -> Configuration:
    """Make a configuration from these fusions. `choose_kernel` gives each its tile and block."""
    subgraphs = partition(graph, fused)
    kernels = {root: choose_kernel(subgraph.nodes) for root, subgraph in subgraphs.items()}
    return Configuration.of_kernels(fused, kernels)


def kernels_of(graph: Graph, configuration: Configuration) -> dict[int, Kernel]:
    """List the kernels of a program in one configuration.

    Args:
        graph: The program's graph.
        configuration: Its fusions, tiles and blocks.

    Returns:
        Each kernel, by the number of the node that it stores, in the order in which they run.
    """
    subgraphs = partition(graph, configuration.fused)
    return {
        root: configuration.kernel(root, subgraph.nodes) for root, subgraph in subgraphs.items()
    }
