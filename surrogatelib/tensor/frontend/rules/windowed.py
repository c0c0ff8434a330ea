"""Translate PyTorch's matrix products, convolutions and poolings into nodes of our graph.

These operators are called *windowed* because each output reads a window of the input, so that an
input element may be read many times. Each function in `RULES` is the *rule* for one operator. It
takes the builder of our graph and then the operator's own arguments, as `__init__.py` describes.
Images have the shape (batch, channels, height, width).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surrogatelib.tensor.frontend.rules.shared import (
    Array,
    Rule,
    UnsupportedUseError,
    per_channel,
    reshaped,
    scaled,
)
from surrogatelib.tensor.ir.building import ProgramBuilder, TensorValue

# PyTorch takes an option of a window as one number for both axes, or as a list of up to two.
WindowOption = int | Sequence[int]


class _Window(NamedTuple):
    """The options of a convolution. Each list has a value for the height and one for the width."""

    strides: list[int]
    padding: list[int]
    dilations: list[int]
    groups: int


def _linear(builder: ProgramBuilder, x: Array, weight: Array, bias: Array | None) -> TensorValue:
    """Compute x @ weight.T + bias. A fixed weight is transposed at once, without a node."""
    transposed: Array
    if isinstance(weight, TensorValue):
        reversed_axes = range(len(weight.shape))[::-1]
        transposed = builder.permute(weight, reversed_axes)
    else:
        transposed = weight.T
    product = builder.matmul(x, transposed)
    if bias is None:
        return product
    return builder.elementwise("add", product, bias)


def _addmm(
    builder: ProgramBuilder, addend: Array, left: Array, right: Array, beta: float, alpha: float
) -> TensorValue:
    """beta * addend + alpha * (left @ right)."""
    if alpha == 0:
        raise UnsupportedUseError("alpha=0")
    product = scaled(builder, builder.matmul(left, right), alpha)
    # As in BLAS, a `beta` of 0 means that the addend is not read, so a NaN in it is not passed on.
    if beta == 0:
        return builder.as_value(product)
    return builder.elementwise("add", product, scaled(builder, addend, beta))


def _pair(option: WindowOption, default: int = 1) -> list[int]:
    """Expand an option into its values for the height and for the width."""
    if isinstance(option, int):
        return [option, option]
    if len(option) == 0:
        return [default, default]
    if len(option) == 1:
        return [option[0], option[0]]
    return list(option[:2])


def _output_length(length: int, window: int, stride: int, dilation: int = 1) -> int:
    """Count the places in which a window fits along an axis of this length."""
    reach = (window - 1) * dilation + 1
    return (length - reach) // stride + 1


def _as_one_row(builder: ProgramBuilder, x: Array) -> Array:
    """Turn the shape (batch, channels, length) into that of an image of height 1."""
    batch, channels, length = x.shape
    return reshaped(builder, x, (batch, channels, 1, length))


def _convolution(
    builder: ProgramBuilder,
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> TensorValue:
    """Translate a convolution in one or two dimensions.

    Our `conv` node is always two-dimensional, so a signal becomes an image of height 1. The padding
    and the bias are nodes of their own.
    """
    image = builder.as_value(x)
    dimensions = len(image.shape) - 2
    if dimensions > 2:
        raise UnsupportedUseError("three dimensions")
    if dimensions == 1:
        image = builder.as_value(_as_one_row(builder, image))
        weight = _as_one_row(builder, weight)
        stride = [1, *stride]
        padding = [0, *padding]
        dilation = [1, *dilation]
        output_padding = [0, output_padding[0]]

    window = _Window(_pair(stride), _pair(padding, default=0), _pair(dilation), groups)
    if transposed:
        result = _transposed_convolution(builder, image, weight, window, _pair(output_padding, 0))
    else:
        padded = builder.pad(image, [(width, width) for width in window.padding])
        result = _convolve(builder, padded, weight, window)
    return per_channel(builder, "add", result, bias)


def _convolve(
    builder: ProgramBuilder, image: TensorValue, weight: Array, window: _Window
) -> TensorValue:
    """Add the `conv` node for an image that is already padded."""
    filters = builder.as_value(weight)
    strides, _padding, dilations, groups = window
    height = _output_length(image.shape[2], filters.shape[2], strides[0], dilations[0])
    width = _output_length(image.shape[3], filters.shape[3], strides[1], dilations[1])
    shape = (image.shape[0], filters.shape[0], height, width)
    return builder.node("conv", [image, filters], shape, [*strides, *dilations, groups])


def _transposed_convolution(
    builder: ProgramBuilder,
    image: TensorValue,
    weight: Array,
    window: _Window,
    output_padding: list[int],
) -> TensorValue:
    """Translate a transposed convolution as a sub-pixel convolution (Shi et al., 2016).

    With a stride of s, the pixels of the result fall into s² *phases*, by the remainders of their
    coordinates. Each phase is an ordinary convolution, with every s-th weight. One convolution
    computes all the phases as its channels, and a pixel shuffle interleaves them.
    """
    if isinstance(weight, TensorValue):
        raise UnsupportedUseError("weights that are computed from the inputs")
    filters = _filters_of_phases(weight, window)
    overlaps = [(taps - 1, taps - 1) for taps in filters.shape[2:]]
    unstrided = _Window(strides=[1, 1], padding=[0, 0], dilations=[1, 1], groups=window.groups)
    phases = _convolve(builder, builder.pad(image, overlaps), filters, unstrided)
    shuffled = _pixel_shuffle(builder, phases, window)

    # The padding of a transposed convolution crops its result.
    widths = []
    for axis in range(2):
        reach = (weight.shape[2 + axis] - 1) * window.dilations[axis] + 1
        length = (image.shape[2 + axis] - 1) * window.strides[axis] + reach + output_padding[axis]
        crop = window.padding[axis]
        widths.append((-crop, length - crop - shuffled.shape[2 + axis]))
    return builder.pad(shuffled, widths)


def _filters_of_phases(weight: np.ndarray, window: _Window) -> np.ndarray:
    """Deal out a transposed convolution's weights, of shape (inputs, outputs, down, across).

    Returns:
        The weights of an ordinary convolution. Its output channels are ordered by group, then by
        phase, and then by the channel within the group. A phase that lacks a weight gets a zero.
    """
    inputs, outputs, down, across = weight.shape
    stride_down, stride_across = window.strides
    step_down, step_across = window.dilations
    taps_down = (down - 1) * step_down // stride_down + 1
    taps_across = (across - 1) * step_across // stride_across + 1
    dilated = np.zeros((inputs, outputs, taps_down * stride_down, taps_across * stride_across))
    dilated[:, :, ::step_down, ::step_across][:, :, :down, :across] = weight

    split = dilated.reshape(
        window.groups, -1, outputs, taps_down, stride_down, taps_across, stride_across
    )
    # The order becomes: group, the two phases, output, input, and the two taps, which are reversed.
    by_phase = split.transpose(0, 4, 6, 2, 1, 3, 5)[..., ::-1, ::-1]
    return by_phase.reshape(-1, inputs // window.groups, taps_down, taps_across)


def _pixel_shuffle(builder: ProgramBuilder, phases: TensorValue, window: _Window) -> TensorValue:
    """Turn the channels of `_filters_of_phases` into an image that is larger by the strides.

    It works with the channels last, so that in that layout it moves whole vectors.
    """
    batch, channels, height, width = phases.shape
    down, across = window.strides
    outputs = channels // (down * across)
    pixels = builder.permute(phases, (0, 2, 3, 1))
    split_shape = (batch * height, width, window.groups, down, across, outputs // window.groups)
    interleaved = builder.permute(builder.reshape(pixels, split_shape), (0, 3, 1, 4, 2, 5))
    merged = builder.reshape(interleaved, (batch, height * down, width * across, outputs))
    return builder.permute(merged, (0, 3, 1, 2))


def _pool(
    builder: ProgramBuilder, op: str, image: TensorValue, window: list[int], strides: list[int]
) -> TensorValue:
    """A "max_pool" or a "sum_pool" of an image that is already padded."""
    height = _output_length(image.shape[-2], window[0], strides[0])
    width = _output_length(image.shape[-1], window[1], strides[1])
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
    if max(_pair(dilation)) > 1:
        raise UnsupportedUseError("dilation")
    sizes = _pair(window)
    strides = _pair(stride or window)  # with no stride, the windows lie side by side
    borders = _pooling_borders(x, sizes, strides, _pair(padding, default=0), ceil_mode)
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
    sizes = _pair(window)
    strides = _pair(stride or window)
    borders = _pooling_borders(x, sizes, strides, _pair(padding, default=0), ceil_mode)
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
    "linear": _linear,
    "matmul": ProgramBuilder.matmul,
    "mm": ProgramBuilder.matmul,
    "bmm": ProgramBuilder.matmul,
    "addmm": _addmm,
    "convolution": _convolution,
    "max_pool2d_with_indices": _max_pool,
    "avg_pool2d": _average_pool,
    "adaptive_max_pool2d": _adaptive_max_pool,
    "_adaptive_avg_pool2d": _adaptive_average_pool,
}
