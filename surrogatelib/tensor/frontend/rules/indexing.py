"""Translate PyTorch's embeddings, indexing and resizing into `gather` nodes of our graph.

Each function in `RULES` is the *rule* for one operator. It takes the builder of our graph and then
the operator's own arguments, as `__init__.py` describes. PyTorch itself rewrites reflecting,
replicating and circular padding as indexing or slicing.

An index that depends on the model's inputs gets a check that is made in every run. The `gather`
node also clamps it, so that even a run which fails the check reads only its own buffers.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import torch

from surrogatelib.tensor.frontend.rules.shared import Array, Rule, UnsupportedUseError, reshaped
from surrogatelib.tensor.ir.building import ProgramBuilder, TensorValue
from surrogatelib.tensor.ir.graph import MAX_INTEGER
from surrogatelib.tensor.ir.shapes import replace_axis


def _checked(builder: ProgramBuilder, index: Array, length: int, from_end: bool = False) -> Array:
    """Require an index to lie on an axis of this length, and count it from the start.

    Args:
        builder: The graph so far.
        index: The positions.
        length: The length of the axis.
        from_end: Whether a negative position counts from the end, as in Python.
    """
    if length > MAX_INTEGER:
        raise UnsupportedUseError(f"an axis of more than {MAX_INTEGER:,} elements")
    low = -length if from_end else 0
    if isinstance(index, np.ndarray):
        if ((index < low) | (index >= length)).any():
            raise UnsupportedUseError(f"a fixed index that is not from {low:,} to {length - 1:,}")
        return index % length
    builder.require_within(index, low, length - 1, what="an index")
    if not from_end:
        return index
    wrapped = builder.elementwise("add", index, length)
    return builder.elementwise("where", builder.elementwise("less", index, 0), wrapped, index)


def _take(builder: ProgramBuilder, x: Array, axis: int, index: Array) -> TensorValue:
    """Take whole slices along one axis, at the positions of the flattened `index`."""
    shape = replace_axis((1,) * len(x.shape), axis, prod(index.shape))
    return builder.gather(x, axis, reshaped(builder, index, shape))


def _embedding(builder: ProgramBuilder, table: Array, ids: Array, *_options: Any) -> TensorValue:
    return _take(builder, table, 0, _checked(builder, ids, table.shape[0]))


def _index_select(builder: ProgramBuilder, x: Array, axis: int, index: Array) -> TensorValue:
    x = reshaped(builder, x, x.shape or (1,))
    axis %= len(x.shape)
    return _take(builder, x, axis, _checked(builder, index, x.shape[axis]))


def _gather(
    builder: ProgramBuilder, x: Array, axis: int, index: Array, *_options: Any
) -> TensorValue:
    """Translate `torch.gather`, whose index may be shorter than `x` on the other axes too."""
    source = builder.as_value(reshaped(builder, x, x.shape or (1,)))
    index = reshaped(builder, index, index.shape or (1,))
    axis %= len(source.shape)
    for other_axis, length in enumerate(index.shape):
        if other_axis != axis:
            source = builder.slice(source, other_axis, slice(length))
    return builder.gather(source, axis, _checked(builder, index, source.shape[axis]))


def _flip(builder: ProgramBuilder, x: TensorValue, axes: Sequence[int]) -> TensorValue:
    for axis in axes if x.shape else ():
        x = _index_select(builder, x, axis, np.arange(x.shape[axis])[::-1])
    return x


def _index(builder: ProgramBuilder, x: Array, indices: Sequence[Array | None]) -> TensorValue:
    """Translate NumPy's advanced indexing, as in `x[:, rows, columns]`. None stands for `:`.

    The indexed axes are merged into one, along which a single flat index gathers.
    """
    positions = {
        axis: _checked(builder, index, x.shape[axis], from_end=True)
        for axis, index in enumerate(indices)
        if index is not None
    }
    axes = list(positions)
    if len(axes) == 1:
        return _take(builder, x, axes[0], positions[axes[0]])
    merged_length = prod(x.shape[axis] for axis in axes)
    if merged_length > MAX_INTEGER:
        raise UnsupportedUseError(f"more than {MAX_INTEGER:,} elements on the indexed axes")

    # The merged axis stays in place if the indexed axes are neighbours, and otherwise comes first.
    are_neighbours = axes[-1] - axes[0] + 1 == len(axes)
    place = axes[0] if are_neighbours else 0
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    moved = builder.permute(builder.as_value(x), others[:place] + axes + others[place:])
    lengths = [x.shape[axis] for axis in others]
    merged = builder.reshape(moved, [*lengths[:place], merged_length, *lengths[place:]])
    return _take(builder, merged, place, _flat_index(builder, positions, x.shape))


def _flat_index(
    builder: ProgramBuilder, positions: dict[int, Array], shape: Sequence[int]
) -> Array:
    """Combine the positions on several axes into positions on those axes merged."""
    flat: Any = np.zeros(())
    for axis, position in positions.items():
        if isinstance(flat, np.ndarray) and isinstance(position, np.ndarray):
            flat = np.asarray(flat * shape[axis] + position)
        else:
            start = builder.elementwise("mul", flat, shape[axis])
            flat = builder.elementwise("add", start, position)
    return flat


def resize_nearest(
    builder: ProgramBuilder,
    x: TensorValue,
    output_size: Sequence[int] | None,
    factors: Sequence[float] | None,
) -> TensorValue:
    """Resize an image by any factor, so that each new pixel is one of the old.

    Which one depends on PyTorch's rounding, and even on the image's size. So PyTorch is asked, by
    having it resize an image of coordinates.
    """
    coordinates = torch.tensor(np.indices(x.shape[2:])[None], dtype=torch.float32)
    resized = torch.nn.functional.interpolate(coordinates, output_size, factors)
    rows, columns = resized[0].numpy()
    return _take(builder, _take(builder, x, 2, rows[:, 0]), 3, columns[0])


def _resize_bilinear(
    builder: ProgramBuilder,
    x: TensorValue,
    output_size: Sequence[int] | None,
    align_corners: bool,
    factors: Sequence[float] | None,
) -> TensorValue:
    """Interpolate linearly across the image, and then down it."""
    for axis in (3, 2):
        # `step` is the number of old pixels in a new one. PyTorch finds it in float32.
        if factors:
            length = int(x.shape[axis] * factors[axis - 2])
            step = np.float32(1 / factors[axis - 2])
        else:
            assert output_size is not None
            length = output_size[axis - 2]
            step = np.float32(x.shape[axis]) / np.float32(length)
        last = x.shape[axis] - 1
        if length == x.shape[axis]:
            continue
        pixels = np.arange(length, dtype=np.float32)
        if align_corners:
            sources = pixels * (np.float32(last) / np.float32(max(length - 1, 1)))
        else:  # The centre of a pixel is half a pixel from its edge.
            sources = np.maximum((pixels + 0.5) * step - 0.5, 0)
        before = np.minimum(np.floor(sources), last)
        after = np.minimum(before + 1, last)
        share = (sources - before).reshape(replace_axis((1, 1, 1, 1), axis, length))
        from_before = builder.elementwise("mul", _take(builder, x, axis, before), 1 - share)
        from_after = builder.elementwise("mul", _take(builder, x, axis, after), share)
        x = builder.elementwise("add", from_before, from_after)
    return x


RULES: dict[str, Rule] = {
    "embedding": _embedding,
    "index_select": _index_select,
    "gather": _gather,
    "index": _index,
    "flip": _flip,
    "upsample_bilinear2d": _resize_bilinear,
}
