"""Tensor programs as graphs of a few operations on float32 arrays of fixed shapes.

The front end builds such a graph from a PyTorch model. `fusion.py` then cuts it into *kernels*, the
pieces that are compiled, which are small graphs of the same nodes.

A graph is a tuple of nodes. A node's place in the tuple is its number, `node_id` in the code.

| Operation | Its `attributes` |
|---|---|
| `input` | none; an argument or a weight |
| `constant` | the value, as `number_as_attribute` writes it |
| elementwise | none; operands broadcast as in NumPy; true is 1 and false is 0 |
| `reshape` | none |
| `permute` | for each axis of the result, the operand's axis that it comes from |
| `slice` | axis, start, step |
| `pad` | the value, then how much is added before each axis |
| `concat` | the axis |
| `upsample` | the factor of each axis |
| `gather` | the axis; as `np.take_along_axis`, with each position clamped to the axis |
| `sum`, `max` | the axes, which stay with length 1 |
| `argmax` | one axis, which stays with length 1 |
| `sum_pool`, `max_pool` | the window's height and width, the two strides, and perhaps a layout |
| `conv` | two strides, two dilations, the number of groups, and perhaps a layout |
| `matmul` | perhaps the layout `PACKED` |

Two elementwise operations are not NumPy's. `average(total, count)` divides a sum by its number of
terms. `keep(x, condition)` is `x` where the condition is true, and 0 elsewhere. An integer is held
as the float that equals it.

A node with no layout has PyTorch's order of axes. `layouts.py` gives nodes the others:

| Layout | Image | Weights | Result |
|---|---|---|---|
| none | batch, channel, row, column | output, input, down, across | as the image |
| `CHANNELS_LAST` | batch, row, column, channel | down, across, input, output | as the image |
| `TO_CHANNELS_LAST` | batch, channel, row, column | input, down, across, output | channels last |
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.tensor.ir.shapes import Shape

# These operations have no operands.
LEAVES = ("input", "constant")
_ARITHMETIC = ("copy", "neg", "abs", "floor", "add", "sub", "mul", "maximum", "minimum")
_CONDITIONS = ("less", "equal", "where")
_COSTLY = ("div", "sqrt", "rsqrt", "exp", "log", "tanh", "sigmoid", "erf", "pow", "sin", "cos")
# Each of these is a close relative of an operation above, and the cost models price it as one.
_VARIANTS = ("expm1", "log1p", "less_equal", "unequal", "average", "keep")
ELEMENTWISE = _ARITHMETIC + _CONDITIONS + _COSTLY + _VARIANTS
# These only move or repeat elements, and do no arithmetic.
VIEWS = ("reshape", "permute", "slice", "pad", "concat", "upsample", "gather")
REDUCTIONS = ("sum", "max", "argmax")
PRODUCTS = ("matmul", "conv")
POOLINGS = ("sum_pool", "max_pool")
# These read each element of an operand many times.
WINDOWED = PRODUCTS + POOLINGS
# These combine many terms into each element of the result.
ACCUMULATING = REDUCTIONS + WINDOWED

# The cost model numbers its opcodes in this order, so the order must not change.
OPERATIONS = LEAVES + ELEMENTWISE + VIEWS + REDUCTIONS + WINDOWED

# The layouts that a product or a pooling may have.
CHANNELS_LAST = "channels last"
TO_CHANNELS_LAST = "to channels last"
PACKED = "packed"

# Every integer up to this size is exactly a float32, and so is the next.
MAX_INTEGER = 2**24 - 1
# The search for fusions would take too long on a larger graph.
MAX_NODES = 2000
MAX_AXES = 6


class Node(NamedTuple):
    """One operation of a graph.

    Fields:
        op: The name of the operation, such as "input", "add" or "matmul".
        operands: The numbers of the earlier nodes that it reads.
        shape: The shape of its result, with at least one axis.
        attributes: The operation's options, such as the axes of a sum.

    Example:
        >>> matrix = Node("input", (), (512, 512))
        >>> nodes = (matrix, matrix, Node("matmul", (0, 1), (512, 512)))
        >>> nodes[-1].size
        262144
    """

    op: str
    operands: tuple[int, ...]
    shape: Shape
    attributes: tuple[Any, ...] = ()

    @property
    def size(self) -> int:
        """The number of elements in its result."""
        return prod(self.shape)

    @property
    def value(self) -> float:
        """The number that a `constant` holds, or that a `pad` fills with."""
        return float(self.attributes[0])

    @property
    def window(self) -> Shape:
        """The height and width of a pooling's window."""
        return self.attributes[:2]

    @property
    def strides(self) -> Shape:
        """How far the window of a convolution or a pooling moves, down and across."""
        return self.attributes[:2] if self.op == "conv" else self.attributes[2:4]

    @property
    def dilations(self) -> Shape:
        """The spacing of the pixels that a convolution's filter reads, down and across."""
        return self.attributes[2:4]

    @property
    def groups(self) -> int:
        """The number of groups into which a convolution splits its channels."""
        return self.attributes[4]

    @property
    def layout(self) -> str | None:
        """The layout of a product or a pooling, or None if it is PyTorch's."""
        if self.op in WINDOWED and self.attributes and isinstance(self.attributes[-1], str):
            return self.attributes[-1]
        return None

    @property
    def has_channels_last(self) -> bool:
        """Whether it is a convolution or a pooling whose result has the channels last."""
        return self.layout in (CHANNELS_LAST, TO_CHANNELS_LAST)

    @property
    def has_packed_weights(self) -> bool:
        """Whether it is a product whose second operand is cut into panels (see `packing.py`)."""
        if self.op == "conv":
            return self.has_channels_last and self.groups == 1
        return self.layout == PACKED


Nodes = tuple[Node, ...]


@dataclass(frozen=True)
class Graph:
    """A tensor program's operations, without its weights.

    Fields:
        nodes: The nodes, in an order in which they can run.
        outputs: The numbers of the nodes that are read after a run: the program's results, and
            then its checks.
    """

    nodes: Nodes
    outputs: tuple[int, ...]

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "Graph":
        """Rebuild a graph from the lists of `to_json`."""
        nodes, outputs = stored
        return cls(nodes_from_json(nodes), tuple(outputs))

    def to_json(self) -> list[Any]:
        """Return the nodes and the outputs, in a form that JSON can hold."""
        return [self.nodes, self.outputs]

    @cached_property
    def consumers(self) -> list[list[int]]:
        """For each node, the numbers of the nodes that read it."""
        return consumers_of(self.nodes)

    @cached_property
    def fusible(self) -> tuple[int, ...]:
        """The numbers of the nodes that may be either stored or fused into their consumers.

        A stored node is written to memory. A fused node is computed wherever it is read.
        """
        return tuple(
            node_id
            for node_id, node in enumerate(self.nodes)
            if node.op not in LEAVES and node_id not in self.outputs
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class TensorProgram:
    """A graph, with what its `input` nodes stand for.

    A node has at least one axis, while a PyTorch tensor may have none. So the shapes that the
    caller sees are kept beside the graph.

    Fields:
        graph: The operations.
        arguments: The shape of each argument in turn, by the number of its `input` node.
        weights: The array of every other `input` node, by the node's number.
        results: The shape of each result.
        argument_types: The NumPy type of each argument, such as "float32", "int64" or "bool".
        result_types: The NumPy type of each result.
        checks: What each range check requires, in words, such as that an index is under 1,000. A
            check's node holds the greatest number that breaks its rule, or -inf if none does.
        tied: Pairs of arguments, counted from 0, that the graph takes to be equal.
    """

    graph: Graph
    arguments: dict[int, Shape]
    weights: dict[int, np.ndarray]
    results: tuple[Shape, ...]
    argument_types: tuple[str, ...]
    result_types: tuple[str, ...]
    checks: tuple[str, ...] = ()
    tied: tuple[tuple[int, int], ...] = ()

    @property
    def result_nodes(self) -> tuple[int, ...]:
        """The number of each result's node."""
        return self.graph.outputs[: len(self.results)]

    @property
    def check_nodes(self) -> tuple[int, ...]:
        """The number of each check's node."""
        return self.graph.outputs[len(self.results) :]


@cache
def integer_range(dtype: str) -> tuple[int, int]:
    """The least and the greatest value that a graph can hold of an integer type, or of "bool"."""
    if dtype == "bool":
        return 0, 1
    limits = np.iinfo(dtype)
    return max(limits.min, -MAX_INTEGER), min(limits.max, MAX_INTEGER)


def number_as_attribute(number: float) -> float | str:
    """Convert a number to the form in which a node holds it. `Node.value` reads it back.

    Infinities, NaN and -0.0 are held as text, for two reasons. JSON has no infinity and no NaN.
    And nodes are compared for equality, but NaN does not equal itself, and -0.0 equals 0.0.
    """
    text = str(number)
    return text if text in ("inf", "-inf", "nan", "-0.0") else number


def nodes_from_json(rows: Sequence[Sequence[Any]]) -> Nodes:
    """Rebuild nodes from their JSON lists, and check that each reads only earlier nodes."""
    nodes = []
    for node_id, (op, operands, shape, attributes) in enumerate(rows):
        reads_earlier_nodes = all(0 <= operand < node_id for operand in operands)
        if op not in OPERATIONS or not reads_earlier_nodes:
            raise UserError(f"node {node_id} is not valid: {op} of {list(operands)}")
        nodes.append(Node(op, tuple(operands), tuple(shape), tuple(attributes)))
    return tuple(nodes)


def consumers_of(nodes: Nodes) -> list[list[int]]:
    """For each node, the numbers of the distinct nodes that read it."""
    consumers: list[list[int]] = [[] for _ in nodes]
    for node_id, node in enumerate(nodes):
        for operand in set(node.operands):
            consumers[operand].append(node_id)
    return consumers


def operand_shapes(nodes: Nodes, node: Node) -> list[Shape]:
    """The shape of each operand of a node, which is one of `nodes`."""
    return [nodes[operand].shape for operand in node.operands]


def compact_json(value: Any) -> str:
    """JSON without spaces."""
    return json.dumps(value, separators=(",", ":"))
