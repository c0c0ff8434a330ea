"""Kernels: the pieces of a program that are compiled and timed one by one.

A kernel reads tensors from memory, and writes one tensor. It computes that result one *tile*, or
rectangular piece, at a time. The tile's shape affects the speed, so the autotuner searches over it.

Most of a kernel's nodes are inlined: their formula is put wherever their value is read. A *stage*
is a node that gets loops of its own, and a scratch buffer for the part of it that one tile needs.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from surrogatelib.tensor.ir.graph import (
    ACCUMULATING,
    LEAVES,
    WINDOWED,
    Node,
    Nodes,
    compact_json,
    consumers_of,
    nodes_from_json,
)
from surrogatelib.tensor.ir.shapes import Shape, replace_axis

# These tile sizes are offered, besides the powers of two, wherever they divide an axis.
_SMALL_DIVISORS = (3, 6, 7, 12, 14, 24, 48, 96)
# A tile may also cut an axis into this many equal parts.
_EQUAL_PARTS = (1, 2, 3, 4)


class Kernel(NamedTuple):
    """A small graph that is compiled as one nest of loops.

    Fields:
        nodes: The graph. Its `input` nodes are read from memory, and its last node is its result.
        tile: The shape of the pieces in which the result is computed.
        block: The most rows, and the most vectors in a row, that a product computes at once in
            registers. If it is empty, a rule chooses (see `vectorising.py`).

    Example:
        >>> matrix = Node("input", (), (512, 512))
        >>> kernel = Kernel((matrix, matrix, Node("matmul", (0, 1), (512, 512))), tile=(64, 128))
        >>> kernel.name
        'matmul'
        >>> Kernel.parse(kernel.text) == kernel
        True
    """

    nodes: Nodes
    tile: Shape
    block: Shape = ()

    @property
    def shape(self) -> Shape:
        """The shape of its result."""
        return self.nodes[-1].shape

    @property
    def name(self) -> str:
        """Its operations in order, such as "matmul+add+maximum"."""
        return "+".join(node.op for node in self.nodes if node.operands)

    @property
    def text(self) -> str:
        """The kernel as JSON."""
        return compact_json(self if self.block else [self.nodes, self.tile])

    @classmethod
    def parse(cls, text: str) -> "Kernel":
        """Rebuild a kernel from its `text`."""
        nodes, *shapes = json.loads(text)
        return cls(nodes_from_json(nodes), *map(tuple, shapes))


def stored_nodes(nodes: Nodes) -> list[Node]:
    """The nodes of a kernel that lie in memory: its inputs in order, and last its result."""
    inputs = [node for node in nodes if node.op == "input"]
    return [*inputs, nodes[-1]]


def canonical_node(node: Node) -> Node:
    """Strip from a node what does not affect its time: a constant's value, or a slice's start."""
    if node.op == "constant":
        return node._replace(attributes=())
    if node.op == "slice":
        axis, _start, step = node.attributes
        return node._replace(attributes=(axis, step))
    return node


def needs_stage(nodes: Nodes, node_id: int, consumers: list[int]) -> bool:
    """Whether a fused node must be a stage, because inlining it would repeat its work.

    A *fused* node is any operation of a kernel but its result. A node that accumulates, such as a
    sum, needs loops for its terms. A node that a convolution, a matrix product or a pooling reads
    would be recomputed for each of the many reads.

    Args:
        nodes: A graph.
        node_id: The node in question.
        consumers: The numbers of the nodes that read it.
    """
    if nodes[node_id].op in ACCUMULATING:
        return True
    consumer_ops = [nodes[consumer].op for consumer in consumers]
    if any(op in WINDOWED for op in consumer_ops):
        return True
    return consumer_ops.count("slice") > 1  # the slices may overlap, as those of a blur do


@lru_cache(2**12)
def stages(nodes: Nodes) -> tuple[int, ...]:
    """The numbers of a kernel's stages. The last stage is always the kernel's result."""
    consumers = consumers_of(nodes)
    result_id = len(nodes) - 1
    inner_stages = [
        node_id
        for node_id in range(result_id)
        if nodes[node_id].op not in LEAVES and needs_stage(nodes, node_id, consumers[node_id])
    ]
    return (*inner_stages, result_id)


@lru_cache(2**10)
def tile_sizes(length: int) -> tuple[int, ...]:
    """The sizes that a tile may have along an axis of this length, in ascending order.

    They are the powers of two, some small divisors, and the axis cut in up to four equal parts.
    """
    sizes = {2**power for power in range(length.bit_length())}
    sizes |= {size for size in _SMALL_DIVISORS if length % size == 0}
    sizes |= {length // parts for parts in _EQUAL_PARTS if length % parts == 0}
    return tuple(sorted(sizes))


def neighbouring_tiles(shape: Shape, tile: Shape) -> Iterator[Shape]:
    """Yield each tile for a result of this shape that differs from `tile` on exactly one axis."""
    for axis, length in enumerate(shape):
        for size in tile_sizes(length):
            if size != tile[axis]:
                yield replace_axis(tile, axis, size)
