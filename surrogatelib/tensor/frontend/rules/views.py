"""Translate PyTorch's operators that move, repeat or fill elements into nodes of our graph.

Each function in `RULES` is the *rule* for one operator. It takes the builder of our graph and then
the operator's own arguments, as `__init__.py` describes. A rule's result need only have its
elements in the right order, since the caller reshapes it.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from surrogatelib.tensor.frontend.rules.indexing import resize_nearest
from surrogatelib.tensor.frontend.rules.shared import Array, Rule, UnsupportedUseError
from surrogatelib.tensor.ir.building import Operand, ProgramBuilder, TensorValue


def _unchanged(builder: ProgramBuilder, x: TensorValue, *_options: Any) -> TensorValue:
    """The rule for an operator that leaves the elements in their order. The caller reshapes."""
    return x


def full_like(builder: ProgramBuilder, x: TensorValue, fill: float, *_options: Any) -> TensorValue:
    """Fill an array of the shape of `x`, as a `copy` node that broadcasts one constant."""
    return builder.node("copy", [builder.as_value(fill)], x.shape)


def full_like_truth(
    builder: ProgramBuilder, x: TensorValue, fill: float, *_options: Any
) -> TensorValue:
    """The rule for `full_like` on torch.bool, for which any `fill` but 0 becomes 1."""
    return full_like(builder, x, bool(fill))


def _expand(
    builder: ProgramBuilder, x: TensorValue, sizes: Sequence[int], *_options: Any
) -> TensorValue:
    # A size of -1 leaves its axis as it is, and so does broadcasting with 1.
    shape = np.broadcast_shapes(x.shape, [max(size, 1) for size in sizes])
    if math.prod(shape) == math.prod(x.shape):
        return x
    return builder.node("copy", [x], shape)


def _repeat(builder: ProgramBuilder, x: TensorValue, counts: Sequence[int]) -> TensorValue:
    """Repeat the whole of `x` along each axis, as `np.tile` does.

    A new axis of length 1 is put before each repeated axis, and is then broadcast.
    """
    new_leading_axes = len(counts) - len(x.shape)
    lengths = (1,) * new_leading_axes + x.shape
    spaced_shape: list[int] = []
    repeated_shape: list[int] = []
    for count, length in zip(counts, lengths, strict=True):
        if count > 1:
            spaced_shape += [1, length]
            repeated_shape += [count, length]
        elif count == 1 and length > 1:
            spaced_shape.append(length)
            repeated_shape.append(length)
    return _expand(builder, builder.reshape(x, spaced_shape), repeated_shape)


def _slice(
    builder: ProgramBuilder,
    x: TensorValue,
    axis: int,
    start: int | None,
    stop: int | None,
    step: int,
) -> TensorValue:
    return builder.slice(x, axis, slice(start, stop, step))


def _select(builder: ProgramBuilder, x: TensorValue, axis: int, index: int) -> TensorValue:
    # The last element is `[-1:]`, since `[-1:0]` would be empty.
    stop = None if index == -1 else index + 1
    return builder.slice(x, axis, slice(index, stop))


def _split(
    builder: ProgramBuilder, x: TensorValue, sizes: Sequence[int], axis: int
) -> list[TensorValue]:
    pieces = []
    start = 0
    for size in sizes:
        pieces.append(builder.slice(x, axis, slice(start, start + size)))
        start += size
    return pieces


def _concatenate(builder: ProgramBuilder, pieces: Sequence[Array], axis: int) -> TensorValue:
    values = [builder.as_value(piece) for piece in pieces if math.prod(piece.shape) > 0]
    if len(values) == 1:
        return values[0]
    shape = list(values[0].shape)
    shape[axis] = sum(value.shape[axis] for value in values)
    return builder.node("concat", values, shape, [axis % len(shape)])


def assign(builder: ProgramBuilder, target: Array, source: Operand, *_options: Any) -> TensorValue:
    """The rule for `copy`, which broadcasts the source to the shape of the target."""
    return _expand(builder, builder.as_value(source), target.shape)


def _assign_slice(
    builder: ProgramBuilder,
    x: Array,
    piece: Array,
    axis: int,
    start: int | None,
    stop: int | None,
    step: int,
) -> TensorValue:
    """Translate `x[start:stop] = piece`, by joining the piece to what lies before and after it."""
    if step != 1:
        raise UnsupportedUseError("a step")
    whole = builder.as_value(x)
    replaced = range(whole.shape[axis])[start:stop]
    before = builder.slice(whole, axis, slice(replaced.start))
    after = builder.slice(whole, axis, slice(replaced.start + len(replaced), None))
    return _concatenate(builder, [before, piece, after], axis)


def pad(builder: ProgramBuilder, x: TensorValue, widths: Sequence[int], fill: float) -> TensorValue:
    """Pad with a constant. `widths` has pairs of (before, after), from the last axis backwards."""
    last_axis_first = list(zip(widths[::2], widths[1::2], strict=True))
    return builder.pad(x, last_axis_first[::-1], fill)


def pad_truth(
    builder: ProgramBuilder, x: TensorValue, widths: Sequence[int], fill: float
) -> TensorValue:
    """The rule for padding torch.bool, for which any `fill` but 0 becomes 1."""
    return pad(builder, x, widths, bool(fill))


def _upsample(
    builder: ProgramBuilder,
    x: TensorValue,
    output_size: Sequence[int],
    scale_factors: Sequence[float] | None,
) -> TensorValue:
    """Nearest-neighbour resizing of an image of shape (batch, channels, height, width)."""
    spatial_factors = scale_factors or np.divide(output_size, x.shape[2:]).tolist()
    if any(factor % 1 for factor in spatial_factors):
        return resize_nearest(builder, x, output_size, scale_factors)
    # The batch and the channels are not upsampled.
    factors = [1, 1] + [int(factor) for factor in spatial_factors]
    shape = np.multiply(x.shape, factors).tolist()
    return builder.node("upsample", [x], shape, factors)


RULES: dict[str, Rule] = {
    "view": _unchanged,
    "_unsafe_view": _unchanged,
    "squeeze": _unchanged,
    "unsqueeze": _unchanged,
    "clone": _unchanged,
    "alias": _unchanged,
    "detach": _unchanged,
    "_to_copy": _unchanged,
    "full_like": full_like,
    "expand": _expand,
    "repeat": _repeat,
    "permute": ProgramBuilder.permute,
    "slice": _slice,
    "select": _select,
    "split_with_sizes": _split,
    "cat": _concatenate,
    "copy": assign,
    "slice_scatter": _assign_slice,
    "constant_pad_nd": pad,
    "upsample_nearest2d": _upsample,
}
