"""Choose how the loops of a kernel use SIMD vectors and registers.

The choice is made for each *stage*, a node with loops of its own (see `kernels.py`). A *lane* is
one position in a vector. The *terms* of an element are the values that a sum, a maximum or a
*product* (a matrix multiplication or a convolution) accumulates into it.

The compiler (`backend/scheduling.py`) follows these choices, and the cost model (`cost/work.py`)
counts their work, so both read them from here.

A stage is vectorised in one of two ways. Usually each lane of a vector holds a different element of
the result, and a `RegisterBlock` of elements is computed at once. But a reduction along the axis
that is contiguous in memory puts different terms of one element in the lanes: see
`lanes_across_terms`.
"""

from functools import lru_cache
from typing import NamedTuple

from surrogatelib.tensor.ir.graph import ACCUMULATING, POOLINGS, PRODUCTS, REDUCTIONS, Node, Nodes
from surrogatelib.tensor.ir.shapes import Shape, ceil_div, inner_axis

# One of our vectors holds this many floats. A CPU with narrower vectors uses several for each.
LANES = 16
# An addition waits this many cycles for the previous addition to the same accumulator.
ADD_LATENCY = 4

# A reduction of at least this many terms keeps several vectors of partial results.
_LONG_REDUCTION = 256
_LONG_REDUCTION_VECTORS = 4
# A block of a product may have more rows than others, since its rows share the vectors they load.
_MAX_PRODUCT_ROWS = 8
_MAX_OTHER_ROWS = 2
_MAX_PACKED_ROWS = 14
# A depthwise convolution keeps pixels in registers too, so it has half as many for its block.
_DEPTHWISE_REGISTER_SHARE = 2
# Loading one register costs a step of a packed product about this fraction of a multiply-add.
_LOAD_COST = 0.2


class RegisterBudget(NamedTuple):
    """How many of our vectors a block may keep: in one of its rows, and in all."""

    vectors_per_row: int
    accumulators: int


# The wide budget is for a CPU with 32 registers of 16 floats, as with AVX-512. It leaves some
# registers for the operands. The narrow budget is for a CPU with shorter vectors.
WIDE_REGISTERS = RegisterBudget(vectors_per_row=4, accumulators=24)
NARROW_REGISTERS = RegisterBudget(vectors_per_row=1, accumulators=6)


class RegisterBlock(NamedTuple):
    """The elements of its result that a stage computes at once, in registers.

    Fields:
        axis: The axis along which the vectors lie.
        width: The number of elements along that axis.
        row_axis: The axis that is unrolled.
        rows: The number of elements along the unrolled axis.
    """

    axis: int
    width: int
    row_axis: int
    rows: int


def term_loops(nodes: Nodes, node: Node) -> Shape:
    """The lengths of the loops over the terms of one element of the node, outermost first.

    A node that accumulates nothing has no such loops.
    """
    if node.op == "matmul":
        left_shape = nodes[node.operands[0]].shape
        return left_shape[-1:]
    if node.op == "conv":
        weight_shape = nodes[node.operands[1]].shape
        return weight_shape[:-1] if node.has_channels_last else weight_shape[1:]
    if node.op in REDUCTIONS:
        operand_shape = nodes[node.operands[0]].shape
        return tuple(operand_shape[axis] for axis in node.attributes)
    if node.op in POOLINGS:
        return node.window
    return ()


def lanes_across_terms(nodes: Nodes, node: Node) -> int:
    """Choose how many terms a reduction takes at once, if its terms are contiguous in memory.

    For any other node the answer is 0, which means that its lanes hold different elements.
    """
    if node.op not in REDUCTIONS:
        return 0
    operand_shape = nodes[node.operands[0]].shape
    axis = inner_axis(operand_shape)
    if axis not in node.attributes:
        return 0
    terms = operand_shape[axis]
    # A short reduction takes all its terms in one step.
    if terms <= 2 * LANES:
        return terms
    if terms < _LONG_REDUCTION:
        return LANES
    return _LONG_REDUCTION_VECTORS * LANES


def register_block(
    node: Node, region: Shape, chosen: Shape = (), budget: RegisterBudget = WIDE_REGISTERS
) -> RegisterBlock:
    """Choose a stage's block, by register blocking as in a fast matrix product.

    An elementwise stage takes one vector at a time. A stage that accumulates takes several vectors
    in several rows: the block within the budget that leaves the least work over at the edges.

    Args:
        node: The stage's node.
        region: The size of the region that the stage computes for one tile.
        chosen: The kernel's `block`, which a product takes as far as the region allows.
        budget: The limits that the processor's registers set.
    """
    axis = inner_axis(node.shape)
    length = region[axis]
    # Packed weights are padded with zeros, so that their product can always fill a vector.
    lanes = LANES if node.has_packed_weights else min(LANES, _power_of_two_within(length))
    if node.op not in ACCUMULATING:
        return RegisterBlock(axis, width=lanes, row_axis=axis, rows=1)

    row_axis = _row_axis(node, axis)
    height = 1 if row_axis == axis else region[row_axis]
    needed_vectors = ceil_div(length, lanes)
    max_vectors = needed_vectors if node.has_packed_weights else length // lanes
    if chosen and node.op in PRODUCTS:
        rows = min(chosen[0], height)
        vectors = min(chosen[1], max_vectors)
    elif node.has_packed_weights:
        rows, vectors = _packed_block(height, needed_vectors, budget)
    else:
        if node.op == "conv" and node.has_channels_last:
            budget = RegisterBudget(*(max(n // _DEPTHWISE_REGISTER_SHARE, 1) for n in budget))
        vectors = _best_step(needed_vectors, min(budget.vectors_per_row, max_vectors))
        max_rows = _MAX_PRODUCT_ROWS if node.op in PRODUCTS else _MAX_OTHER_ROWS
        rows = _best_step(height, min(max_rows, budget.accumulators // vectors))
    return RegisterBlock(axis, width=vectors * lanes, row_axis=row_axis, rows=rows)


@lru_cache(2**12)
def _packed_block(height: int, needed_vectors: int, budget: RegisterBudget) -> tuple[int, int]:
    """Choose the rows and the vectors of a packed product's block, by the cycles for one term."""

    def cycles(block: tuple[int, int]) -> float:
        rows, vectors = block
        step = max(rows * vectors, ADD_LATENCY) + _LOAD_COST * (rows + vectors)
        return ceil_div(height, rows) * ceil_div(needed_vectors, vectors) * step

    blocks = [
        (rows, vectors)
        for vectors in range(1, min(budget.vectors_per_row, needed_vectors) + 1)
        for rows in range(1, min(budget.accumulators // vectors, height, _MAX_PACKED_ROWS) + 1)
    ]
    return min(blocks, key=cycles)


def _row_axis(node: Node, vector_axis: int) -> int:
    """Choose the axis to unroll. It is `vector_axis` itself if there is no earlier axis."""
    channel_axis = 1
    is_planar_and_dense = node.op == "conv" and node.groups == 1 and not node.has_channels_last
    if is_planar_and_dense and vector_axis > channel_axis:
        return channel_axis  # all output channels read the same pixels, so they share the loads
    if vector_axis == 0:
        return 0
    return inner_axis(node.shape[:vector_axis])


def _power_of_two_within(length: int) -> int:
    """The greatest power of two that is at most `length`."""
    return 1 << (length.bit_length() - 1)


def _best_step(length: int, max_step: int) -> int:
    """Choose the step size that covers a length at the least cost.

    Each step costs its size, plus 1 for the loop. So a small step pays for many iterations, and a
    step that does not divide the length pays for the excess. In a tie, the larger step wins.
    """
    largest_first = range(min(max_step, length), 0, -1)
    return min(largest_first, key=lambda step: ceil_div(length, step) * (step + 1))
