"""Turn a kernel into the table of numbers that the cost model's network reads.

A *kernel* is a small graph of tensor operations. Its *tile* is the shape of the pieces in which it
computes its result, and a node's *region* is the part of the node that one tile needs.

The table's first row describes the tile. (To rank several tiles of one graph, it has a row for
each.) Every further row describes a node, and holds:

1. its opcode, which numbers its operation from 1, since a row of zeros is padding;
2. the numbers of its first four operands, from 1, with 0 for none;
3. its features. First come the *written* ones, such as its shape and its options, which can be read
   off the graph, as in Kaufman et al. (2020). Then come our *counted* ones, from `count_work`.

Stored models were trained on these tables, so no column may change.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from surrogatelib.core.nn.ragged import Ragged
from surrogatelib.tensor.cost.loop_bodies import PRICED_AS
from surrogatelib.tensor.cost.work import KernelWork, count_work
from surrogatelib.tensor.ir.graph import OPERATIONS, POOLINGS, REDUCTIONS, Node, Nodes
from surrogatelib.tensor.ir.kernels import Kernel, stored_nodes
from surrogatelib.tensor.ir.shapes import Shape, inner_axis
from surrogatelib.tensor.ir.vectorising import LANES, term_loops

# Logarithms are divided by this, so that features are of the order of 1.
LOG_SCALE = 5

_MAX_OPERANDS = 4
# The lengths of this many of a shape's last axes are features.
_MAX_AXES = 4
# For this many of the last axes, a flag says whether the node works along the axis.
_FLAGGED_AXES = 3
# A flag that is set has this value, which `squash` brings to about 1.
_TRUE = 100

# An operation in `PRICED_AS` has no opcode of its own, and borrows that of a similar operation.
_OPS_WITH_OPCODES = [op for op in OPERATIONS if op not in PRICED_AS]
_OPCODES = {op: opcode for opcode, op in enumerate(_OPS_WITH_OPCODES, start=1)}


class FeatureLayout(NamedTuple):
    """The sizes of the parts of a table.

    Fields:
        opcodes: How many opcodes there are, with the 0 of padding.
        operands: The columns for a node's operands.
        node_features: The columns for a node's features.
        tile_features: The columns that are used in a tile's row.
        tiles: The rows for tiles.
    """

    opcodes: int
    operands: int
    node_features: int
    tile_features: int
    tiles: int = 1


# This is the layout of the tables that `kernel_features` makes.
LAYOUT = FeatureLayout(
    opcodes=len(_OPCODES) + 1, operands=_MAX_OPERANDS, node_features=37, tile_features=16
)


class NodeColumns(NamedTuple):
    """The three parts of the nodes' rows.

    Fields:
        opcodes: Each node's opcode, of shape (n_nodes,).
        operands: The numbers of each node's operands, of shape (n_nodes, n_operands).
        features: Each node's features, of shape (n_nodes, n_features).
    """

    opcodes: np.ndarray
    operands: np.ndarray
    features: np.ndarray


@lru_cache(2**8)  # A batch of kernels is first checked, and then predicted.
def kernel_features(kernel: Kernel) -> np.ndarray:
    """Build the table that our cost model reads, of shape (1 + n_nodes, 42).

    Two features do not pass through `squash`, since the network computes with them. The last
    feature of the tile is the logarithm of the counted cycles, divided by `LOG_SCALE`. The last
    feature of each node is its share of those cycles.
    """
    work = count_work(kernel)
    written = written_columns(kernel.nodes)
    counted = [_counted_features(node, node_id, work) for node_id, node in enumerate(kernel.nodes)]
    shares = np.array(work.node_cycles)
    shares[-1] += work.overhead  # The overhead is charged to the kernel's result.
    shares /= shares.sum()
    node_features = np.column_stack([written.features, squash(np.array(counted)), shares])

    log_cycles = np.log(work.cycles) / LOG_SCALE
    tile_row = np.append(squash(np.array(_tile_features(kernel, work))), log_cycles)
    return feature_table(tile_row[None], written._replace(features=node_features))


def feature_table(tile_rows: np.ndarray, nodes: NodeColumns) -> np.ndarray:
    """Put the tiles' rows, padded with zeros on the right, above the nodes' rows."""
    node_rows = np.column_stack([nodes.opcodes, nodes.operands, nodes.features])
    tile_count, tile_width = tile_rows.shape
    table = np.zeros((tile_count + len(node_rows), node_rows.shape[1]), np.float32)
    table[:tile_count, :tile_width] = tile_rows
    table[tile_count:] = node_rows
    return table


def stack_tables(tables: Sequence[np.ndarray]) -> Ragged:
    """Join tables of different lengths, for training or for a batch."""
    lengths = np.array([len(table) for table in tables])
    return Ragged.from_lengths(np.concatenate(tables), lengths)


def squash(numbers: np.ndarray) -> np.ndarray:
    """Take a signed, scaled logarithm, which maps sizes from 0 to billions to about 0 to 4."""
    return np.sign(numbers) * np.log1p(np.abs(numbers)) / LOG_SCALE


def shape_features(shape: Shape) -> list[int]:
    """List the lengths of the last four axes, innermost first, and the sum and product of all."""
    return [*_padded(shape[::-1], _MAX_AXES), sum(shape), prod(shape)]


@lru_cache(2**12)
def written_columns(nodes: Nodes) -> NodeColumns:
    """Compute the opcode, operands and written features of each node. No tile affects them."""
    opcodes = [_OPCODES[PRICED_AS.get(node.op, node.op)] for node in nodes]
    operands = [
        _padded([operand + 1 for operand in node.operands], _MAX_OPERANDS) for node in nodes
    ]
    read_counts = [0] * len(nodes)
    for node in nodes:
        for operand in node.operands:
            read_counts[operand] += 1
    features = [
        _written_features(nodes, node, times_read)
        for node, times_read in zip(nodes, read_counts, strict=True)
    ]
    return NodeColumns(np.array(opcodes), np.array(operands), squash(np.array(features)))


def _padded(numbers: Sequence[int], length: int) -> list[int]:
    """The first `length` numbers, with zeros for any that are missing."""
    zeros = [0] * length
    return [*numbers, *zeros][:length]


def _flag(is_set: bool) -> int:
    return _TRUE if is_set else 0


def _written_features(nodes: Nodes, node: Node, times_read: int) -> list[int]:
    """The paper's features: the node's shape, its options, and how it is used."""
    rank = len(node.shape)
    active_axes = _active_axes(node)
    last_axes = range(rank - 1, rank - 1 - _FLAGGED_AXES, -1)
    axis_flags = [_flag(axis in active_axes) for axis in last_axes]
    groups = node.groups if node.op == "conv" else 0
    # These are the lengths of the loops that the node accumulates over, as a sum does.
    term_lengths = term_loops(nodes, node) or (0,)
    is_result = times_read == 0
    return [
        *shape_features(node.shape),
        *axis_flags,
        _stride(node),
        groups,
        rank,
        *shape_features(term_lengths),
        _flag(is_result),
        times_read,
    ]


def _active_axes(node: Node) -> Sequence[int]:
    """The axes that the node reduces, slices, joins or moves, or that its layout concerns."""
    if node.has_packed_weights:
        return [len(node.shape) - 1]
    if node.has_channels_last:
        return [1, 2]
    if node.op in REDUCTIONS:
        return node.attributes
    if node.op in ("slice", "concat", "gather"):
        return node.attributes[:1]
    if node.op == "permute":
        return [axis for axis, source in enumerate(node.attributes) if axis != source]
    return ()


def _stride(node: Node) -> int:
    """The step of a slice, or of a window across the image. Other nodes have 0."""
    if node.op == "slice":
        _axis, _start, step = node.attributes
        return step
    if node.op == "conv" or node.op in POOLINGS:
        return node.strides[1]
    return 0


def _counted_features(node: Node, node_id: int, work: KernelWork) -> list[float]:
    """Our features of a node: how its region fits the vectors and the caches, and its work."""
    region = work.regions[node_id]
    region_size = prod(region)
    axis = inner_axis(node.shape)
    row_length = node.shape[axis]
    # A row of the node is contiguous in memory, and the region covers this much of it.
    run_length = region[axis]
    rows = region[axis - 1] if axis > 0 else 0
    channels = region[1] if len(region) > 2 else region[0]
    size_if_not_contiguous = region_size if run_length < row_length else 0
    # This exceeds 1 where several tiles need the same elements.
    visits_per_element = region_size * work.tiles / node.size
    loop = work.loops.get(node_id)
    loop_features = (loop.steps, loop.width, loop.rows) if loop else (0, 0, 0)
    return [
        run_length,
        rows,
        channels,
        region_size,
        work.node_cycles[node_id],
        # These remainders are the elements that fill no whole vector.
        row_length % LANES,
        run_length % LANES,
        # Rows whose length is a multiple of a high power of two compete for the same cache sets.
        _power_of_two_factor(row_length),
        _power_of_two_factor(node.size),
        _flag(run_length == row_length),
        visits_per_element,
        row_length % run_length,
        size_if_not_contiguous,
        *loop_features,
    ]


def _power_of_two_factor(number: int) -> int:
    """The greatest power of two that divides the number, which is its lowest set bit."""
    return number & -number


def _tile_features(kernel: Kernel, work: KernelWork) -> list[float]:
    """The features of the tile, and of the kernel as a whole."""
    stored_floats = sum(node.size for node in stored_nodes(kernel.nodes))
    stage_floats = sum(prod(work.regions[stage_id]) for stage_id in work.loops)
    causes = (work.overhead, work.arithmetic, work.gathering, work.memory)
    total = work.cycles
    percentages = [100 * cycles / total for cycles in causes]
    return [
        *shape_features(kernel.tile),
        work.tiles,
        stored_floats,
        stage_floats,
        len(kernel.nodes),
        *percentages,
        work.memory,
    ]
