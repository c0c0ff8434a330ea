"""Translate PyTorch's convolutions, plain and transposed, into nodes of our graph.

Each function in `RULES` is the *rule* for one operator. It takes the builder of our graph and then
the operator's own arguments, as `__init__.py` describes. Images have the shape (batch, channels,
height, width).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surrogatelib.tensor.frontend.rules.shared import (
    Array,
    Rule,
    UnsupportedUseError,
    per_channel,
    reshaped,
)
from surrogatelib.tensor.frontend.rules.windows import output_length, pair
from surrogatelib.tensor.ir.building import ProgramBuilder, TensorValue


class _Window(NamedTuple):
    """The options of a convolution. Each list has a value for the height and one for the width."""

    strides: list[int]
    padding: list[int]
    dilations: list[int]
    groups: int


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

    window = _Window(pair(stride), pair(padding, default=0), pair(dilation), groups)
    if transposed:
        result = _transposed_convolution(builder, image, weight, window, pair(output_padding, 0))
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
    height = output_length(image.shape[2], filters.shape[2], strides[0], dilations[0])
    width = output_length(image.shape[3], filters.shape[3], strides[1], dilations[1])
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


RULES: dict[str, Rule] = {"convolution": _convolution}
