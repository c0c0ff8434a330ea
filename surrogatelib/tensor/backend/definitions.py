"""Define what each node of a kernel computes, as a Halide function.

A *kernel* is a small graph of tensor operations, and `lowering.py` compiles it with Halide. Halide
calls these definitions the *algorithm*, and the order of the loops the *schedule*
(`scheduling.py`). A node is either *pointwise*, with one formula for each element, or
*accumulating*, like a sum or a convolution, which combines many *terms* into each element. A *lane*
is one position in a SIMD vector.

Operations keep the order that the graph gives them. Only the terms of a sum are reordered.

An *index* here is an expression for each axis, in NumPy's order. Halide puts the innermost axis
first, so an index is reversed wherever it meets a Halide function.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import halide as hl

from surrogatelib.tensor.backend.elementwise import elementwise
from surrogatelib.tensor.backend.floats import (
    Expr,
    clamped,
    constant,
    from_order_key,
    opaque,
    order_key,
    position_from_key,
    position_key,
)
from surrogatelib.tensor.ir.graph import ELEMENTWISE, POOLINGS, Node, Nodes, operand_shapes
from surrogatelib.tensor.ir.images import filter_order, image_order, result_order
from surrogatelib.tensor.ir.shapes import Shape, reshape_groups
from surrogatelib.tensor.ir.vectorising import lanes_across_terms, term_loops

# This is a `halide.Func`, or the `halide.ImageParam` of an input.
Func = Any
Index = Sequence[Expr]
# Such a function gives a node's element at an index.
Read = Callable[[Index], Expr]


class _Accumulation(NamedTuple):
    """How an operation combines its terms, in an accumulator that may hold them in another form.

    Fields:
        start: The accumulator before any term.
        add_term: Gives the accumulator after one more term.
        add_lane: Gives the accumulator after the partial result of one lane of a vector.
        finish: Turns the accumulator into the result.
    """

    start: Expr
    add_term: Callable[[Expr, Expr], Expr]
    add_lane: Callable[[Expr, Expr], Expr]
    finish: Callable[[Expr], Expr]


# `strict_float` keeps infinity and NaN, but within it Halide neither fuses multiply-adds nor adds
# across a vector's lanes. Those steps are therefore not strict, and `opaque` (in `floats.py`) keeps
# the optimiser from assuming that their values are finite.
_PRODUCT = _Accumulation(
    start=hl.f32(0), add_term=operator.add, add_lane=operator.add, finish=opaque
)
_SUM = _Accumulation(
    start=hl.f32(0),
    add_term=lambda total, term: hl.strict_float(total + term),
    add_lane=lambda total, lane: total + opaque(lane),
    finish=opaque,
)
# A maximum is taken over integer keys that sort as the floats do, so that it keeps NaN.
_MAXIMUM = _Accumulation(
    start=hl.u32(0),
    add_term=lambda greatest, term: hl.max(greatest, order_key(term)),
    add_lane=hl.max,
    finish=from_order_key,
)
# Each term is a `position_key`, so the greatest term tells where the greatest number was.
_ARGMAX = _Accumulation(start=hl.u64(0), add_term=hl.max, add_lane=hl.max, finish=position_from_key)
_ACCUMULATIONS = {
    "matmul": _PRODUCT,
    "conv": _PRODUCT,
    "sum": _SUM,
    "sum_pool": _SUM,
    "max": _MAXIMUM,
    "max_pool": _MAXIMUM,
    "argmax": _ARGMAX,
}


def axis_variables(shape: Shape) -> list[Any]:
    """Make a loop variable for each axis.

    Halide identifies a variable by its name, so every call gives the same variables.
    """
    return [hl.Var(f"x{axis}") for axis in range(len(shape))]


def broadcasting_reader(function: Func, shape: Shape) -> Read:
    """Make a reader for a function of this shape, which broadcasts as NumPy does.

    The reader's index may have extra leading axes, and any coordinate on an axis of length 1.
    """

    def read(index: Index) -> Expr:
        innermost_first = zip(reversed(index), reversed(shape), strict=False)
        coordinates = [
            hl.Expr(0) if length == 1 else coordinate for coordinate, length in innermost_first
        ]
        return hl.f32(function[coordinates])

    return read


def panel_reader(panels: Func, width: int) -> Read:
    """Make a reader for weights that are packed in panels of this width (see `ir/packing.py`)."""

    def read(index: Index) -> Expr:
        *terms, column = index
        return panels[[column % width, *reversed(terms), column // width]]

    return read


def define_pointwise(
    function: Func, nodes: Nodes, node: Node, reads: list[Read], feeds_product: bool
) -> None:
    """Define a node that accumulates nothing: a constant, an elementwise operation or a view.

    Args:
        function: The Halide function to define.
        nodes: The kernel's graph.
        node: The node that the function computes.
        reads: How to read each of its operands.
        feeds_product: Whether a matrix product or a convolution reads it. See `opaque`.
    """
    index = axis_variables(node.shape)
    value = _element(node, operand_shapes(nodes, node), reads, index)
    function[index[::-1]] = opaque(value) if feeds_product else value


def define_accumulating(function: Func, nodes: Nodes, node: Node, reads: list[Read]) -> Func:
    """Define a matrix product, a convolution, a pooling or a reduction.

    Args:
        function: The Halide function to define.
        nodes: The kernel's graph.
        node: The node that the function computes.
        reads: How to read each of its operands.

    Returns:
        A second function, which holds the accumulator, for the schedule to place.
    """
    accumulation = _ACCUMULATIONS[node.op]
    index = axis_variables(node.shape)
    # This is the same index in Halide's order.
    element = index[::-1]
    total = hl.Func(f"{function.name()}_total")
    total[element] = accumulation.start

    def term(term_index: Index) -> Expr:
        return _term(nodes, node, reads, index, term_index)

    loops = term_loops(nodes, node)
    # This is 0 unless the node reduces along the axis that is contiguous in memory.
    lanes = lanes_across_terms(nodes, node)
    if not lanes:
        total[element] = accumulation.add_term(total[element], term(_reduction_domain(loops)))
    else:
        by_lane = hl.Func(f"{function.name()}_lanes")
        _accumulate_in_lanes(total, by_lane, element, accumulation, term, loops, lanes)
    function[element] = accumulation.finish(total[element])
    return total


def _accumulate_in_lanes(
    total: Func,
    by_lane: Func,
    element: list[Any],
    accumulation: _Accumulation,
    term: Read,
    loops: Shape,
    lanes: int,
) -> None:
    """Reduce along the contiguous axis, with one partial result in each lane of a vector.

    These loops only make sense as vectors, so their schedule is set here too.

    Args:
        total: The accumulator of each element.
        by_lane: A function, not yet defined, for the partial results.
        element: The variables of `total`.
        accumulation: How terms are combined.
        term: Gives the term at an index of the `loops`.
        loops: The lengths of the loops over the terms.
        lanes: How many terms of the innermost loop are taken at once.
    """
    *outer_loops, length = loops
    whole_vectors, leftover = divmod(length, lanes)

    # Each lane takes every `lanes`-th term.
    lane = hl.Var("lane")
    in_lane = [lane, *element]
    *outer, vector = _reduction_domain((*outer_loops, whole_vectors))
    by_lane[in_lane] = accumulation.start
    lane_term = term([*outer, vector * lanes + lane])
    by_lane[in_lane] = accumulation.add_term(by_lane[in_lane], lane_term)
    by_lane.vectorize(lane)
    by_lane.update().reorder(lane, vector).vectorize(lane)

    # The lanes are combined. Halide vectorises such a reduction only if it is marked `atomic`.
    (every_lane,) = _reduction_domain((lanes,))
    total[element] = accumulation.add_lane(total[element], by_lane[[every_lane, *element]])
    total.update().atomic(True).vectorize(every_lane)
    by_lane.compute_at(total, element[0])

    # The terms that fill no whole vector follow one by one.
    if leftover:
        *outer, offset = _reduction_domain((*outer_loops, leftover))
        leftover_term = term([*outer, offset + whole_vectors * lanes])
        total[element] = accumulation.add_term(total[element], leftover_term)
        # This tells Halide that the second update is left without a schedule on purpose.
        total.update(1).unscheduled()


def _reduction_domain(lengths: Shape) -> list[Any]:
    """Make an index whose axes run from 0 up to these lengths, as a Halide reduction domain."""
    domain = hl.RDom([hl.Range(0, length) for length in reversed(lengths)])
    return [domain[dimension] for dimension in reversed(range(len(lengths)))]


def _term(nodes: Nodes, node: Node, reads: list[Read], index: Index, term_index: Index) -> Expr:
    """Build one term of the node's element at `index`. `term_index` says which term."""
    if node.op == "matmul":
        read_left, read_right = reads
        *batch, row, column = index
        (inner,) = term_index
        right_batch = [] if node.has_packed_weights else batch
        return read_left([*batch, row, inner]) * read_right([*right_batch, inner, column])
    if node.op == "conv":
        return _convolution_term(node, operand_shapes(nodes, node)[1], reads, index, term_index)
    (read,) = reads
    if node.op in POOLINGS:
        *leading, row, column = result_order(node).read(index)
        down, across = term_index
        pixel = [*leading, row * node.strides[0] + down, column * node.strides[1] + across]
        return read(image_order(node).write(pixel))
    # The node is a reduction, whose attributes are the axes that it reduces.
    source = list(index)
    for axis, coordinate in zip(node.attributes, term_index, strict=True):
        source[axis] = coordinate
    if node.op == "argmax":
        return position_key(read(source), position=term_index[0])
    return read(source)


def _convolution_term(
    node: Node, weight_shape: Shape, reads: list[Read], index: Index, term_index: Index
) -> Expr:
    """Multiply one pixel of the image by one weight of the filter."""
    read_image, read_weight = reads
    batch, channel, row, column = result_order(node).read(index)
    # The terms are taken in the order in which their weights lie in memory.
    weight_index = [*term_index, channel] if node.has_channels_last else [channel, *term_index]
    _, input_channel, down, across = filter_order(node).read(weight_index)
    output_channels, inputs_per_group, _, _ = filter_order(node).read(weight_shape)
    if node.groups > 1:
        group = channel // (output_channels // node.groups)
        input_channel = group * inputs_per_group + input_channel
    image_row = row * node.strides[0] + down * node.dilations[0]
    image_column = column * node.strides[1] + across * node.dilations[1]
    pixel = read_image(image_order(node).write([batch, input_channel, image_row, image_column]))
    return pixel * read_weight(weight_index)


def _element(node: Node, shapes: list[Shape], reads: list[Read], index: Index) -> Expr:
    """Build the element at `index` of a pointwise node, whose operands have these `shapes`."""
    if node.op == "constant":
        return constant(node.value)
    if node.op in ELEMENTWISE:
        return elementwise(node.op, [read(index) for read in reads], list(index))
    if node.op == "concat":
        return _concatenated_element(node, shapes, reads, index)
    if node.op == "pad":
        return _padded_element(node, shapes[0], reads[0], index)
    if node.op == "gather":
        return _gathered_element(node, shapes[0], reads, index)
    return reads[0](_source_index(node, shapes[0], index))


def _gathered_element(node: Node, source_shape: Shape, reads: list[Read], index: Index) -> Expr:
    """Read the operand at a position that is computed, and is clamped so that no read is wild.

    It is clamped as a float, since NaN has no integer, and then again so that Halide sees bounds.
    """
    (axis,) = node.attributes
    read_source, read_position = reads
    last = source_shape[axis] - 1
    position = hl.clamp(hl.i32(opaque(clamped(read_position(index), 0, last))), 0, last)
    return read_source(_with_coordinate(index, axis, position))


def _source_index(node: Node, source_shape: Shape, index: Index) -> Index:
    """Where in its operand a permute, a slice, an upsample or a reshape finds an element."""
    if node.op == "permute":
        order = node.attributes
        return [index[order.index(axis)] for axis in range(len(index))]
    if node.op == "slice":
        axis, start, step = node.attributes
        return _with_coordinate(index, axis, index[axis] * step + start)
    if node.op == "upsample":
        factors = node.attributes
        return [coordinate // factor for coordinate, factor in zip(index, factors, strict=True)]
    return _index_before_reshape(source_shape, node.shape, index)


def _with_coordinate(index: Index, axis: int, coordinate: Expr) -> Index:
    return [*index[:axis], coordinate, *index[axis + 1 :]]


def _index_before_reshape(source: Shape, target: Shape, index: Index) -> Index:
    """Within each group of axes, flatten the index, and then unflatten it in the source's shape."""
    source_index = [0] * len(source)
    for source_axes, target_axes in reshape_groups(source, target):
        flat = index[target_axes[0]]
        for axis in target_axes[1:]:
            flat = flat * target[axis] + index[axis]
        for axis in reversed(source_axes[1:]):
            source_index[axis] = flat % source[axis]
            flat = flat // source[axis]
        source_index[source_axes[0]] = flat
    return source_index


def _padded_element(node: Node, source_shape: Shape, read: Read, index: Index) -> Expr:
    """Choose between the operand's element and the border's value.

    Halide evaluates both sides of a `select`, so the read is clamped to stay in bounds.
    `likely` marks the interior, so that Halide gives it a loop of its own without the tests.
    """
    added_before = node.attributes[1:]
    source_index = list(index)
    is_inside = []
    for axis, (before, length) in enumerate(zip(added_before, source_shape, strict=True)):
        if length < node.shape[axis]:
            source_index[axis] = hl.clamp(hl.likely(index[axis] - before), 0, length - 1)
            is_inside.append((index[axis] >= before) & (index[axis] < before + length))
    border = constant(node.value)
    return hl.select(reduce(operator.and_, is_inside), hl.likely(read(source_index)), border)


def _concatenated_element(node: Node, shapes: list[Shape], reads: list[Read], index: Index) -> Expr:
    """Choose the piece that holds an element, by a chain of `select`s.

    The chain is built from the last piece to the first. Halide evaluates both sides of a `select`,
    so each read is clamped to stay in bounds.
    """
    (axis,) = node.attributes
    value = None
    end = node.shape[axis]
    for read, shape in zip(reversed(reads), reversed(shapes), strict=True):
        start = end - shape[axis]
        coordinate = hl.clamp(index[axis] - start, 0, shape[axis] - 1)
        piece = read(_with_coordinate(index, axis, coordinate))
        value = piece if value is None else hl.select(index[axis] < end, piece, value)
        end = start
    return value
