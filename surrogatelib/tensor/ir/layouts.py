"""Rewrite a program so that its tensors lie in memory in an order that suits vectors.

PyTorch keeps an image as one plane for each channel. A vector then holds neighbouring pixels, and
is half empty on a small image. With the *channels last*, a vector holds the channels of one pixel,
and a convolution becomes a matrix product whose weights can be packed (`packing.py`). But that
wastes the vectors if there are few channels. So a program has up to three *layouts*, which all give
the same results, and the autotuner chooses one.

Transposing an image costs about as much as a cheap layer. So the channels stay last from one
convolution to the next, through every operation that allows it.
"""

from dataclasses import replace
from typing import NamedTuple

from surrogatelib.core.errors import UserError, suggest
from surrogatelib.tensor.ir.building import ProgramBuilder, TensorValue
from surrogatelib.tensor.ir.graph import (
    CHANNELS_LAST,
    ELEMENTWISE,
    PACKED,
    POOLINGS,
    REDUCTIONS,
    TO_CHANNELS_LAST,
    Node,
    TensorProgram,
)
from surrogatelib.tensor.ir.images import IMAGE_WITH_CHANNELS_LAST, filter_order
from surrogatelib.tensor.ir.vectorising import LANES

AS_WRITTEN = "as written"
PACKED_MATRICES = "packed matrices"
LAYOUTS = (AS_WRITTEN, PACKED_MATRICES, CHANNELS_LAST)

# With fewer columns or channels than this, most of a vector along them would be empty.
_MIN_WIDTH = LANES // 2

_LAST = IMAGE_WITH_CHANNELS_LAST
# These two permutations move an image's channels to the end, and back.
_TO_LAST = _LAST.axes
_FROM_LAST = _LAST.read(range(4))
# The first attribute of these operations is one axis.
_ALONG_AN_AXIS = ("slice", "concat", "gather")


class _Placed(NamedTuple):
    """The value that holds a node of the old graph, and whether it has its channels last."""

    value: TensorValue
    has_channels_last: bool = False


def laid_out(program: TensorProgram, layout: str) -> TensorProgram:
    """Rewrite a program, as `import_program` gives it, in one of the `LAYOUTS`.

    Args:
        program: The program as it was written.
        layout: "as written" changes nothing. "packed matrices" has the weights of matrix products
            packed. "channels last" does that too, and gives convolutions their channels last.

    Returns:
        A program with the same arguments and results. Its graph equals that of an earlier layout
        if the program has nothing that this layout would change.
    """
    if layout not in LAYOUTS:
        raise UserError(f"there is no layout {layout!r}; {suggest(layout, LAYOUTS)}")
    return _Rewriter(program, layout).rewrite()


class _Rewriter:
    """Copies a program's nodes one by one, and remembers where and in what order each now lies."""

    def __init__(self, program: TensorProgram, layout: str) -> None:
        self._program = program
        self._nodes = program.graph.nodes
        self._layout = layout
        self._builder = ProgramBuilder()
        self._placed: dict[int, _Placed] = {}

    def rewrite(self) -> TensorProgram:
        program = self._program
        for node_id, shape in program.arguments.items():
            argument = self._builder.argument(shape)
            self._placed[node_id] = _Placed(argument._replace(shape=self._nodes[node_id].shape))
        for node_id, node in enumerate(self._nodes):
            if node.op != "input":
                self._placed[node_id] = self._copy(node)
        copied = self._builder.finish([self._plain(output) for output in program.graph.outputs])
        return replace(
            program, graph=copied.graph, arguments=copied.arguments, weights=copied.weights
        )

    def _copy(self, node: Node) -> _Placed:
        if self._layout == CHANNELS_LAST:
            placed = self._copy_with_channels_last(node)
            if placed is not None:
                return placed
        if self._layout != AS_WRITTEN and self._can_pack(node):
            node = node._replace(attributes=(PACKED,))
        operands = [self._plain(operand) for operand in node.operands]
        if node.op == "permute":  # It may undo a transposition.
            return _Placed(self._builder.permute(operands[0], node.attributes))
        return self._add(node, operands)

    def _add(self, node: Node, operands: list[TensorValue]) -> _Placed:
        return _Placed(self._builder.node(node.op, operands, node.shape, node.attributes))

    def _can_pack(self, node: Node) -> bool:
        if node.op != "matmul" or node.operands[1] not in self._program.weights:
            return False
        shape = self._nodes[node.operands[1]].shape
        return len(shape) == 2 and shape[-1] >= _MIN_WIDTH

    def _copy_with_channels_last(self, node: Node) -> _Placed | None:
        """Copy a node so that its result has the channels last, or return None if it cannot."""
        if len(node.shape) != 4:
            return None
        if node.op == "conv":
            return self._convolution(node)
        if node.op == "permute" and node.attributes == _FROM_LAST:
            return _Placed(self._plain(node.operands[0]), has_channels_last=True)
        if not any(map(self._has_channels_last, node.operands)):
            return None
        attributes = _attributes_with_channels_last(node)
        if attributes is None:
            return None
        operands = [self._last(operand) for operand in node.operands]
        value = self._builder.node(node.op, operands, _LAST.write(node.shape), attributes)
        return _Placed(value, has_channels_last=True)

    def _convolution(self, node: Node) -> _Placed | None:
        image_id, weights_id = node.operands
        channels = node.shape[1]
        input_channels = self._nodes[image_id].shape[1]
        is_dense = node.groups == 1
        is_depthwise = node.groups == channels == input_channels
        has_fixed_weights = weights_id in self._program.weights
        if not has_fixed_weights or channels < _MIN_WIDTH or not (is_dense or is_depthwise):
            return None
        # A dense convolution reads its pixels one by one, so a few planes need no transposing.
        if is_dense and input_channels < _MIN_WIDTH and not self._has_channels_last(image_id):
            layout = TO_CHANNELS_LAST
            image = self._plain(image_id)
        else:
            layout = CHANNELS_LAST
            image = self._last(image_id)
        node = node._replace(shape=_LAST.write(node.shape), attributes=(*node.attributes, layout))
        filters = self._program.weights[weights_id].transpose(filter_order(node).axes)
        placed = self._add(node, [image, self._builder.as_value(filters)])
        return placed._replace(has_channels_last=True)

    def _has_channels_last(self, node_id: int) -> bool:
        return node_id in self._placed and self._placed[node_id].has_channels_last

    def _plain(self, node_id: int) -> TensorValue:
        """A node's value in PyTorch's order."""
        if node_id in self._program.weights:
            return self._builder.as_value(self._program.weights[node_id])
        value, has_channels_last = self._placed[node_id]
        return self._builder.permute(value, _FROM_LAST) if has_channels_last else value

    def _last(self, node_id: int) -> TensorValue:
        """A node's value as an image with its channels last. Missing axes have length 1."""
        node = self._nodes[node_id]
        if node_id in self._program.weights:
            weights = self._program.weights[node_id].reshape(_with_four_axes(node.shape))
            return self._builder.as_value(weights.transpose(_TO_LAST))
        value, has_channels_last = self._placed[node_id]
        if has_channels_last or (node.op == "constant" and len(node.shape) == 1):
            return value
        if node.op == "pad" and len(node.shape) == 4:
            # Transposing before padding lets a kernel do both with whole vectors.
            attributes = _attributes_with_channels_last(node) or ()
            operand = self._last(node.operands[0])
            return self._builder.node("pad", [operand], _LAST.write(node.shape), attributes)
        image = self._builder.reshape(value, _with_four_axes(node.shape))
        return self._builder.permute(image, _TO_LAST)


def _with_four_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (1,) * (4 - len(shape)) + shape


def _attributes_with_channels_last(node: Node) -> tuple | None:
    """Restate a node's options for an image with its channels last, if the operation allows it."""
    attributes = node.attributes
    if node.op in ELEMENTWISE:
        return ()
    if node.op in POOLINGS:
        return (*attributes, CHANNELS_LAST)
    if node.op in REDUCTIONS:
        return tuple(sorted(_TO_LAST.index(axis) for axis in attributes))
    if node.op in _ALONG_AN_AXIS:
        return (_TO_LAST.index(attributes[0]), *attributes[1:])
    if node.op == "upsample":
        return _LAST.write(attributes)
    if node.op == "pad":
        return (attributes[0], *_LAST.write(attributes[1:]))
    return None
