"""Translate PyTorch's reductions, softmaxes and normalisations into nodes of our graph.

Each function in `RULES` is the *rule* for one operator. It takes the builder of our graph and then
the operator's own arguments, as `__init__.py` describes. `_options` collects arguments that a rule
can ignore, such as `keepdim`. A normalisation gives a list of only its first result.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from surrogatelib.tensor.frontend.rules.elementwise import square
from surrogatelib.tensor.frontend.rules.shared import Array, Rule, UnsupportedUseError, per_channel
from surrogatelib.tensor.ir.building import ProgramBuilder, TensorValue
from surrogatelib.tensor.ir.graph import MAX_INTEGER

# None stands for all the axes.
Axes = Sequence[int] | None


def _sum(builder: ProgramBuilder, x: TensorValue, axes: Axes = None, *_options: Any) -> TensorValue:
    return builder.reduce("sum", x, axes)


def _mean(
    builder: ProgramBuilder, x: TensorValue, axes: Axes = None, *_options: Any
) -> TensorValue:
    return builder.mean(x, axes)


def _variance(
    builder: ProgramBuilder, x: TensorValue, axes: Axes, correction: float | None, *_options: Any
) -> TensorValue:
    if correction is None:
        correction = 1  # PyTorch's default is Bessel's correction, which divides by n - 1.
    deviation = builder.elementwise("sub", x, builder.mean(x, axes))
    return builder.mean(square(builder, deviation), axes, correction)


def _vector_norm(
    builder: ProgramBuilder, x: TensorValue, order: float, axes: Axes, *_options: Any
) -> TensorValue:
    if order == 1:
        return builder.reduce("sum", builder.elementwise("abs", x), axes)
    if order == 2:
        sum_of_squares = builder.reduce("sum", square(builder, x), axes)
        return builder.elementwise("sqrt", sum_of_squares)
    raise UnsupportedUseError("an order other than 1 or 2")


def _maximum(builder: ProgramBuilder, x: TensorValue, axes: Axes, *_options: Any) -> TensorValue:
    return builder.reduce("max", x, axes)


def _minimum(builder: ProgramBuilder, x: TensorValue, axes: Axes, *_options: Any) -> TensorValue:
    """Compute the minimum as -max(-x), since our graph has no reduction "min"."""
    negated = builder.elementwise("neg", x)
    return builder.elementwise("neg", builder.reduce("max", negated, axes))


def _argmax(
    builder: ProgramBuilder, x: TensorValue, axis: int | None = None, *_options: Any
) -> TensorValue:
    """Find the position of the first maximum along an axis, or in the flattened array."""
    if axis is None or not x.shape:
        x = builder.reshape(x, [math.prod(x.shape)])
        axis = 0
    if x.shape[axis] > MAX_INTEGER:
        raise UnsupportedUseError(f"more than {MAX_INTEGER:,} elements")
    if x.shape[axis] == 1:
        return builder.node("copy", [builder.as_value(0)], x.shape)
    return builder.reduce("argmax", x, [axis])


def _argmin(
    builder: ProgramBuilder, x: TensorValue, axis: int | None = None, *_options: Any
) -> TensorValue:
    return _argmax(builder, builder.elementwise("neg", x), axis)


# Along an axis, `max` and `min` have a second result, the positions.
def _max(
    builder: ProgramBuilder, x: TensorValue, axis: int | None = None, *_options: Any
) -> TensorValue | list[TensorValue]:
    if axis is None:
        return _maximum(builder, x, None)
    return [_maximum(builder, x, [axis]), _argmax(builder, x, axis)]


def _min(
    builder: ProgramBuilder, x: TensorValue, axis: int | None = None, *_options: Any
) -> TensorValue | list[TensorValue]:
    if axis is None:
        return _minimum(builder, x, None)
    return [_minimum(builder, x, [axis]), _argmin(builder, x, axis)]


def _any(
    builder: ProgramBuilder, x: TensorValue, axes: Axes | int = None, *_options: Any
) -> TensorValue:
    is_true = builder.elementwise("unequal", x, 0)
    return builder.reduce("max", is_true, [axes] if isinstance(axes, int) else axes)


def _minus_its_maximum(builder: ProgramBuilder, x: TensorValue, axis: int) -> TensorValue:
    """Subtract the maximum along an axis. A softmax is unchanged, but `exp` cannot overflow."""
    return builder.elementwise("sub", x, builder.reduce("max", x, [axis]))


def _softmax(builder: ProgramBuilder, x: TensorValue, axis: int, *_options: Any) -> TensorValue:
    exponentials = builder.elementwise("exp", _minus_its_maximum(builder, x, axis))
    total = builder.reduce("sum", exponentials, [axis])
    return builder.elementwise("div", exponentials, total)


def _log_softmax(builder: ProgramBuilder, x: TensorValue, axis: int, *_options: Any) -> TensorValue:
    shifted = _minus_its_maximum(builder, x, axis)
    total = builder.reduce("sum", builder.elementwise("exp", shifted), [axis])
    return builder.elementwise("sub", shifted, builder.elementwise("log", total))


def _masked_softmax(
    builder: ProgramBuilder, x: TensorValue, axis: int, *_options: Any
) -> TensorValue:
    """Compute attention's softmax, in which a row that is all -inf gives zeros and not NaN."""
    weights = _softmax(builder, x, axis)
    row_maximum = builder.reduce("max", x, [axis])
    has_unmasked_score = builder.elementwise("unequal", -math.inf, row_maximum)
    return builder.elementwise("keep", weights, has_unmasked_score)


def _standardised(
    builder: ProgramBuilder, x: TensorValue, axes: Sequence[int], eps: float
) -> TensorValue:
    """(x - mean) / sqrt(variance + eps), with the mean and the variance taken over these axes."""
    variance = _variance(builder, x, axes, correction=0)
    scale = builder.elementwise("rsqrt", builder.elementwise("add", variance, eps))
    deviation = builder.elementwise("sub", x, builder.mean(x, axes))
    return builder.elementwise("mul", deviation, scale)


def _channel_affine(
    builder: ProgramBuilder, x: TensorValue, weight: Array | None, bias: Array | None
) -> TensorValue:
    """Scale each channel by its weight, and add its bias."""
    weighted = per_channel(builder, "mul", x, weight)
    return per_channel(builder, "add", weighted, bias)


def _layer_norm(
    builder: ProgramBuilder,
    x: TensorValue,
    normalised_shape: Sequence[int],
    weight: Array | None,
    bias: Array | None,
    eps: float,
) -> list[TensorValue]:
    last_axes = range(-len(normalised_shape), 0)
    result = _standardised(builder, x, last_axes, eps)
    if weight is not None:
        result = builder.elementwise("mul", result, weight)
    if bias is not None:
        result = builder.elementwise("add", result, bias)
    return [result]


def _group_norm(
    builder: ProgramBuilder,
    x: TensorValue,
    weight: Array | None,
    bias: Array | None,
    batch: int,
    channels: int,
    _pixels: int,
    groups: int,
    eps: float,
) -> list[TensorValue]:
    grouped = builder.reshape(x, (batch, groups, channels // groups, *x.shape[2:]))
    axes_within_a_group = range(2, len(grouped.shape))
    standardised = _standardised(builder, grouped, axes_within_a_group, eps)
    return [_channel_affine(builder, builder.reshape(standardised, x.shape), weight, bias)]


def _instance_norm(
    builder: ProgramBuilder, x: TensorValue, weight: Array | None, bias: Array | None, *options: Any
) -> list[TensorValue]:
    """Normalise each channel by the batch's own mean and variance.

    PyTorch rewrites an instance normalisation as this form of batch normalisation.
    """
    # The operator's other form has a running mean and variance before these three options.
    if len(options) != 3:
        raise UnsupportedUseError("running statistics in training; export after model.eval()")
    _training, _momentum, eps = options
    all_but_channels = [0, *range(2, len(x.shape))]
    standardised = _standardised(builder, x, all_but_channels, eps)
    return [_channel_affine(builder, standardised, weight, bias)]


def _batch_norm(
    builder: ProgramBuilder,
    x: TensorValue,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_variance: Any,
    _momentum: float,
    eps: float,
) -> list[TensorValue]:
    """Normalise by the running statistics, which fold into a scale and a shift per channel."""
    parameters = (weight, bias, running_mean, running_variance)
    if any(isinstance(array, TensorValue) for array in parameters):
        raise UnsupportedUseError("statistics that are arguments")
    if weight is None:
        weight = 1
    if bias is None:
        bias = 0
    scale = weight / np.sqrt(running_variance + eps)
    shift = bias - running_mean * scale
    return [_channel_affine(builder, x, scale, shift)]


RULES: dict[str, Rule] = {
    "sum": _sum,
    "mean": _mean,
    "var": _variance,
    "linalg_vector_norm": _vector_norm,
    "amax": _maximum,
    "amin": _minimum,
    "max": _max,
    "min": _min,
    "argmax": _argmax,
    "argmin": _argmin,
    "any": _any,
    "_softmax": _softmax,
    "_safe_softmax": _masked_softmax,
    "_log_softmax": _log_softmax,
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "_native_batch_norm_legit": _instance_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
}
