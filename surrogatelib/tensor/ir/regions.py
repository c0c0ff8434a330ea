"""Bounds inference: how much of each node one tile of a kernel needs.

A kernel is a small graph that computes its result one *tile* at a time (see `kernels.py`). A node's
*region* is the rectangular part of it that one tile needs. Only its size matters here, so a region
is a `Shape`. The tile is the region of the kernel's result. Each operation then says what region of
its operands it reads, from the result back to the inputs.

The compiler uses the regions to vectorise its loops, and the cost model to count their work.
"""

from math import prod

from surrogatelib.tensor.ir.graph import POOLINGS, REDUCTIONS, Node, Nodes, operand_shapes
from surrogatelib.tensor.ir.images import filter_order, image_order, result_order
from surrogatelib.tensor.ir.kernels import Kernel
from surrogatelib.tensor.ir.shapes import Shape, ceil_div, replace_axis, reshape_groups


def regions(kernel: Kernel, smallest: bool = False) -> list[Shape]:
    """Infer the size of each node's region, for one tile.

    Args:
        kernel: The kernel, with its tile.
        smallest: Give lower bounds, so that no region that the compiled kernel computes is smaller.
            A region is then not widened to cover the distance between the starts of several slices,
            and it loses the borders that padding may supply.

    Returns:
        A size for each of the kernel's nodes in turn.
    """
    nodes = kernel.nodes
    sizes = {len(nodes) - 1: kernel.tile}
    slices_of: dict[int, list[Node]] = {}  # for each node, the slices that read it
    for node_id in reversed(range(len(nodes))):
        node = nodes[node_id]
        if not smallest and node_id in slices_of:
            sizes[node_id] = _widened(sizes[node_id], node.shape, slices_of[node_id])
        if node.op == "slice":
            slices_of.setdefault(node.operands[0], []).append(node)
        needed = operand_regions(nodes, node, sizes[node_id])
        if smallest and node.op == "pad":
            needed = [_without_borders(sizes[node_id], node.shape, nodes[node.operands[0]].shape)]
        for operand, size in zip(node.operands, needed, strict=True):
            if operand in sizes:  # another consumer reads it too, so cover both regions
                size = tuple(map(max, size, sizes[operand]))
            sizes[operand] = size
    return [sizes[node_id] for node_id in range(len(nodes))]


def _without_borders(region: Shape, padded_shape: Shape, shape: Shape) -> Shape:
    """The least of an operand of this `shape` that a region of the padded operand can hold."""
    lengths = zip(region, padded_shape, shape, strict=True)
    return tuple(max(size - (padded - length), 1) for size, padded, length in lengths)


def _widened(region: Shape, shape: Shape, slices: list[Node]) -> Shape:
    """Grow a region along each axis by the distance between the starts of these slices.

    The result is clipped to `shape`, which is the shape of the node that the slices read.
    """
    starts_by_axis: dict[int, list[int]] = {}
    for node in slices:
        axis, start, _step = node.attributes
        starts_by_axis.setdefault(axis, []).append(start)
    for axis, starts in starts_by_axis.items():
        length = region[axis] + max(starts) - min(starts)
        region = replace_axis(region, axis, min(length, shape[axis]))
    return region


def operand_regions(nodes: Nodes, node: Node, region: Shape) -> list[Shape]:
    """Infer how much of each operand is read to compute a region of the node.

    Args:
        nodes: A graph.
        node: One of its nodes.
        region: The size of a region of that node's result.
    """
    shapes = operand_shapes(nodes, node)
    unclipped = _unclipped_regions(node, shapes, region)
    return [_clipped(size, shape) for size, shape in zip(unclipped, shapes, strict=True)]


def _clipped(size: Shape, shape: Shape) -> Shape:
    """Clip a region to an operand's shape. A broadcast operand lacks the leading axes."""
    missing_axes = len(size) - len(shape)
    return tuple(map(min, size[missing_axes:], shape))


def _unclipped_regions(node: Node, shapes: list[Shape], region: Shape) -> list[Shape]:
    """Infer the regions of a node's operands, of these `shapes`, before clipping to them."""
    if node.op == "matmul":
        left_shape, right_shape = shapes
        whole_rows = (*region[:-1], left_shape[-1])
        whole_columns = (*region[:-2], right_shape[-2], region[-1])
        return [whole_rows, whole_columns]
    if node.op == "conv":
        return _convolution_regions(node, shapes[1], region)
    if node.op in POOLINGS:
        *leading, rows, columns = result_order(node).read(region)
        height = _span(rows, node.strides[0], node.window[0])
        width = _span(columns, node.strides[1], node.window[1])
        return [image_order(node).write((*leading, height, width))]
    if node.op in REDUCTIONS:
        for axis in node.attributes:
            region = replace_axis(region, axis, shapes[0][axis])
        return [region]
    if node.op == "permute":
        order = node.attributes
        return [tuple(region[order.index(axis)] for axis in range(len(order)))]
    if node.op == "slice":
        axis, _start, step = node.attributes
        return [replace_axis(region, axis, _span(region[axis], step))]
    if node.op == "upsample":
        factors = node.attributes
        return [tuple(ceil_div(size, factor) for size, factor in zip(region, factors, strict=True))]
    if node.op == "reshape":
        return [_region_before_reshape(shapes[0], node.shape, region)]
    return [region] * len(shapes)


def _span(count: int, stride: int, window: int = 1) -> int:
    """The length that `count` windows cover, if each starts `stride` after the last."""
    return (count - 1) * stride + window


def _convolution_regions(node: Node, weight_shape: Shape, region: Shape) -> list[Shape]:
    """The regions of the image and of the weights."""
    batch, channels, height, width = result_order(node).read(region)
    weight_lengths = filter_order(node).read(weight_shape)
    all_channels, inputs_per_group, weights_down, weights_across = weight_lengths
    # Each group of output channels reads its own input channels, so count the groups in the region.
    groups = ceil_div(channels * node.groups, all_channels)
    filter_height = _span(weights_down, node.dilations[0])
    filter_width = _span(weights_across, node.dilations[1])
    image = (
        batch,
        groups * inputs_per_group,
        _span(height, node.strides[0], filter_height),
        _span(width, node.strides[1], filter_width),
    )
    weights = (channels, inputs_per_group, weights_down, weights_across)
    return [image_order(node).write(image), filter_order(node).write(weights)]


def _region_before_reshape(source: Shape, target: Shape, region: Shape) -> Shape:
    """The region of a reshape's operand, of shape `source`, that holds a region of its result."""
    sizes = [1] * len(source)
    for source_axes, target_axes in reshape_groups(source, target):
        # Flatten the group, and measure from the region's first element to its last.
        span = 1
        for axis in target_axes:
            stride = prod(target[axis + 1 : target_axes[-1] + 1])
            span += (region[axis] - 1) * stride
        # Then spread that span over the source's axes, from the innermost outwards. A size may
        # exceed its axis here, since `_clipped` trims it.
        for axis in reversed(source_axes):
            sizes[axis] = span
            span = ceil_div(span, source[axis])
    return tuple(sizes)
