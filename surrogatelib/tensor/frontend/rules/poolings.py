"""Translate PyTorch's max and average poolings into nodes of our graph.

Each function in `RULES` is the *rule* for one operator. It takes the builder of our graph and then
the operator's own arguments, as `__init__.py` describes. Images have the shape (batch, channels,
height, width).
"""

import math
from collections.abc import Sequence

import numpy as np

from surrogatelib.tensor.frontend.rules.shared import (
    Rule,
    UnsupportedUseError,
)
from surrogatelib.tensor.frontend.rules.windows import WindowOption, output_length, pair
from surrogatelib.tensor.ir.building import ProgramBuilder, TensorValue


def _pool(
    builder: ProgramBuilder, op: str, image: TensorValue, window: list[int], strides: list[int]
) -> TensorValue:
    """A "max_pool" or a "sum_pool" of an image that is already padded."""
    height = output_length(image.shape[-2], window[0], strides[0])
    width = output_length(image.shape[-1], window[1], strides[1])
    return builder.node(op, [image], (*image.shape[:-2], height, width), [*window, *strides])


def _pooling_borders(
    x: TensorValue, window: list[int], strides: list[int], padding: list[int], ceil_mode: bool
) -> list[tuple[int, int]]:
    """The padding before and after each axis. With `ceil_mode`, a last window may overhang it."""
    borders = []
    for length, size, stride, width in zip(x.shape[-2:], window, strides, padding, strict=True):
        overhang = -(length + 2 * width - size) % stride if ceil_mode else 0
        last_start = length + 2 * width + overhang - size
        if last_start >= width + length:  # PyTorch drops a window that starts past the image.
            overhang = 0
        borders.append((width, width + overhang))
    return borders


def _max_pool(
    builder: ProgramBuilder,
    x: TensorValue,
    window: WindowOption,
    stride: WindowOption,
    padding: WindowOption,
    dilation: WindowOption,
    ceil_mode: bool,
) -> list[TensorValue]:
    if max(pair(dilation)) > 1:
        raise UnsupportedUseError("dilation")
    sizes = pair(window)
    strides = pair(stride or window)  # with no stride, the windows lie side by side
    borders = _pooling_borders(x, sizes, strides, pair(padding, default=0), ceil_mode)
    return [_pool(builder, "max_pool", builder.pad(x, borders, -math.inf), sizes, strides)]


def _average_pool(
    builder: ProgramBuilder,
    x: TensorValue,
    window: WindowOption,
    stride: WindowOption = (),
    padding: WindowOption = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> TensorValue:
    sizes = pair(window)
    strides = pair(stride or window)
    borders = _pooling_borders(x, sizes, strides, pair(padding, default=0), ceil_mode)
    total = _pool(builder, "sum_pool", builder.pad(x, borders), sizes, strides)
    if divisor:
        return builder.elementwise("average", total, divisor)

    # A window at an edge may have fewer terms that count. An overhang never counts.
    counts_by_axis = []
    for axis, (width, _after) in zip((-2, -1), borders, strict=True):
        starts = np.arange(total.shape[axis]) * strides[axis] - width
        margin = width if count_include_pad else 0
        ends = np.minimum(starts + sizes[axis], x.shape[axis] + margin)
        counts_by_axis.append(ends - np.maximum(starts, -margin))
    counts = np.outer(*counts_by_axis)
    all_are_equal = counts.min() == counts.max()
    return builder.elementwise("average", total, counts[0, 0] if all_are_equal else counts)


def _adaptive_average_pool(
    builder: ProgramBuilder, x: TensorValue, output_size: Sequence[int]
) -> TensorValue:
    """Average over equal windows that lie side by side, and give an image of `output_size`."""
    return _average_pool(builder, x, _adaptive_window(x, output_size))


def _adaptive_max_pool(
    builder: ProgramBuilder, x: TensorValue, output_size: Sequence[int]
) -> list[TensorValue]:
    window = _adaptive_window(x, output_size)
    return [_pool(builder, "max_pool", x, window, strides=window)]


def _adaptive_window(x: TensorValue, output_size: Sequence[int]) -> list[int]:
    window, remainder = np.divmod(x.shape[-2:], output_size)
    if remainder.any():
        raise UnsupportedUseError("an output size that does not divide the input's")
    return window.tolist()


RULES: dict[str, Rule] = {
    "max_pool2d_with_indices": _max_pool,
    "avg_pool2d": _average_pool,
    "adaptive_max_pool2d": _adaptive_max_pool,
    "_adaptive_avg_pool2d": _adaptive_average_pool,
}
