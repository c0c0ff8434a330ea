"""Translate PyTorch's arithmetic, activations, comparisons and logic into nodes of our graph.

Each function in `RULES` is the *rule* for one operator. It takes the builder of our graph and then
the operator's own arguments, as `__init__.py` describes. Our graph has no booleans, so true is the
float 1 and false is 0.
"""

import math
from typing import Any

from surrogatelib.tensor.frontend.rules.shared import Rule, UnsupportedUseError, scaled
from surrogatelib.tensor.ir.building import Operand, ProgramBuilder, TensorValue

# This is the coefficient of x³ in the tanh approximation of Hendrycks and Gimpel.
_GELU_CUBIC_TERM = 0.044715

# PyTorch's operators that are one node of the same name.
_SAME_NAME = """neg abs floor mul maximum minimum sqrt rsqrt exp expm1 log log1p tanh sigmoid erf
    sin cos where"""


def one_node(op: str) -> Rule:
    """Make the rule for an operator that is one node, with the same operands."""
    return lambda builder, *operands: builder.elementwise(op, *operands)


def _swapped(op: str) -> Rule:
    """Make the rule for an operator that is one node, with its two operands exchanged."""
    return lambda builder, x, y: builder.elementwise(op, y, x)


def _add(builder: ProgramBuilder, x: Operand, y: Operand, alpha: float = 1) -> TensorValue:
    return builder.elementwise("add", x, scaled(builder, y, alpha))


def _subtract(builder: ProgramBuilder, x: Operand, y: Operand, alpha: float = 1) -> TensorValue:
    return builder.elementwise("sub", x, scaled(builder, y, alpha))


def _divide(
    builder: ProgramBuilder, x: Operand, y: Operand, rounding_mode: str | None = None
) -> TensorValue:
    if rounding_mode:
        raise UnsupportedUseError("floats whose quotient is rounded")
    return builder.elementwise("div", x, y)


def _reciprocal(builder: ProgramBuilder, x: Operand) -> TensorValue:
    return builder.elementwise("div", 1, x)


def square(builder: ProgramBuilder, x: Operand) -> TensorValue:
    """Multiply `x` by itself."""
    return builder.elementwise("mul", x, x)


def _power(builder: ProgramBuilder, x: Operand, exponent: Operand) -> TensorValue:
    """Raise `x` to a power. The general `pow` is slow, so common exponents get cheaper nodes."""
    if not isinstance(exponent, int | float):
        return builder.elementwise("pow", x, exponent)
    match exponent:
        case 1:
            return builder.elementwise("copy", x)
        case 2:
            return square(builder, x)
        case 3:
            return builder.elementwise("mul", square(builder, x), x)
        case 4:
            return square(builder, square(builder, x))
        case 0.5:
            return builder.elementwise("sqrt", x)
        case -0.5:
            return builder.elementwise("rsqrt", x)
        case -1:
            return _reciprocal(builder, x)
        case -2:
            return _reciprocal(builder, square(builder, x))
    return builder.elementwise("pow", x, exponent)


def _relu(builder: ProgramBuilder, x: TensorValue) -> TensorValue:
    return builder.elementwise("maximum", x, 0)


def _leaky_relu(builder: ProgramBuilder, x: TensorValue, negative_slope: float) -> TensorValue:
    is_negative = builder.elementwise("less", x, 0)
    leaked = builder.elementwise("mul", x, negative_slope)
    return builder.elementwise("where", is_negative, leaked, x)


def _gelu(builder: ProgramBuilder, x: TensorValue, approximate: str) -> TensorValue:
    """Compute x/2 times (1 + s), where s is erf(x / √2), or an approximation to it by tanh."""
    if approximate == "tanh":
        cubic_term = builder.elementwise("mul", _power(builder, x, 3), _GELU_CUBIC_TERM)
        cubic = builder.elementwise("add", x, cubic_term)
        argument = builder.elementwise("mul", cubic, math.sqrt(2 / math.pi))
        s_curve = builder.elementwise("tanh", argument)
    else:
        argument = builder.elementwise("mul", x, math.sqrt(0.5))
        s_curve = builder.elementwise("erf", argument)
    half = builder.elementwise("mul", x, 0.5)
    gate = builder.elementwise("add", s_curve, 1)
    return builder.elementwise("mul", half, gate)


def _elu(
    builder: ProgramBuilder, x: TensorValue, alpha: float, scale: float, input_scale: float
) -> TensorValue:
    """Compute scale * x for a positive x, or else scale * alpha * expm1(input_scale * x)."""
    exponential = builder.elementwise("expm1", scaled(builder, x, input_scale))
    below_zero = scaled(builder, exponential, alpha)
    is_positive = builder.elementwise("less", 0, x)
    unscaled = builder.elementwise("where", is_positive, x, below_zero)
    return builder.as_value(scaled(builder, unscaled, scale))


def clamp(
    builder: ProgramBuilder, x: TensorValue, low: Operand | None, high: Operand | None
) -> TensorValue:
    if low is not None:
        x = builder.elementwise("maximum", x, low)
    if high is not None:
        x = builder.elementwise("minimum", x, high)
    return x


def _not(builder: ProgramBuilder, x: Operand) -> TensorValue:
    return builder.elementwise("equal", x, 0)


def _not_equal(builder: ProgramBuilder, x: Operand, y: Operand) -> TensorValue:
    return _not(builder, builder.elementwise("equal", x, y))


# Any number but 0 counts as true. De Morgan's laws turn each operand into 1 or 0 on the way.
def _and(builder: ProgramBuilder, x: Operand, y: Operand) -> TensorValue:
    either_is_false = builder.elementwise("maximum", _not(builder, x), _not(builder, y))
    return _not(builder, either_is_false)


def _or(builder: ProgramBuilder, x: Operand, y: Operand) -> TensorValue:
    both_are_false = builder.elementwise("minimum", _not(builder, x), _not(builder, y))
    return _not(builder, both_are_false)


def _xor(builder: ProgramBuilder, x: Operand, y: Operand) -> TensorValue:
    return builder.elementwise("unequal", _not(builder, x), _not(builder, y))


def assign_truth(builder: ProgramBuilder, target: Any, x: Operand, *_options: Any) -> TensorValue:
    """The rule for a `copy` into torch.bool."""
    return builder.node("copy", [to_truth(builder, x)], target.shape)


def to_truth(builder: ProgramBuilder, x: Operand, *_options: Any) -> TensorValue:
    """The rule for a conversion to torch.bool."""
    return builder.elementwise("unequal", x, 0)


def add_truths(builder: ProgramBuilder, x: Operand, y: Operand, alpha: Any = 1) -> TensorValue:
    """The rule for `add` on torch.bool, where true plus true is true."""
    if alpha != 1:
        raise UnsupportedUseError("an alpha for torch.bool")
    return builder.elementwise("minimum", builder.elementwise("add", x, y), 1)


RULES: dict[str, Rule] = {name: one_node(name) for name in _SAME_NAME.split()} | {
    "add": _add,
    "sub": _subtract,
    "div": _divide,
    "reciprocal": _reciprocal,
    "pow": _power,
    "relu": _relu,
    "leaky_relu": _leaky_relu,
    "gelu": _gelu,
    "elu": _elu,
    "clamp": clamp,
    "hardtanh": clamp,
    "lt": one_node("less"),
    "gt": _swapped("less"),
    "le": one_node("less_equal"),
    "ge": _swapped("less_equal"),
    "eq": one_node("equal"),
    "ne": _not_equal,
    "logical_not": _not,
    "bitwise_not": _not,
    "logical_and": _and,
    "bitwise_and": _and,
    "logical_or": _or,
    "bitwise_or": _or,
    "logical_xor": _xor,
    "bitwise_xor": _xor,
}
