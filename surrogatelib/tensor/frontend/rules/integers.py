"""Translate PyTorch's arithmetic on integers into nodes of our graph, which has only floats.

A float32 holds every integer up to 2²⁴ exactly, which is enough for token ids, positions and
counts. So integer arithmetic is float arithmetic, and each step gets a check that is made in every
run. A number that leaves that range, or that would wrap round in its own type, is then an error,
and never a wrong answer.

The rules take the operator's own arguments, as `__init__.py` describes.
"""

from functools import partial
from typing import Any

import numpy as np

from surrogatelib.tensor.frontend.rules import elementwise, views
from surrogatelib.tensor.frontend.rules.shared import Rule, UnsupportedUseError
from surrogatelib.tensor.ir.building import Operand, ProgramBuilder, TensorValue
from surrogatelib.tensor.ir.graph import MAX_INTEGER, integer_range

# A running total takes a square matrix of this side.
_MAX_CUMULATIVE_TERMS = 4096


def rules_for(dtype: str) -> dict[str, Rule]:
    """The rules for arithmetic whose result has this integer type, such as "int64"."""
    return {name: partial(_with_check, rule, dtype) for name, rule in _UNCHECKED_RULES.items()}


def _with_check(rule: Any, dtype: str, builder: ProgramBuilder, *arguments: Any) -> TensorValue:
    # Adding 0 turns -0.0, which no integer is, into 0.0.
    result = builder.elementwise("add", rule(builder, *arguments), 0)
    builder.require_within(result, *integer_range(dtype), what="an integer")
    return result


def _exact(builder: ProgramBuilder, x: TensorValue) -> TensorValue:
    """Check a step on the way to a result, which may be rounded even if the result is small."""
    builder.require_within(x, -MAX_INTEGER, MAX_INTEGER, what="an integer")
    return x


def _with_alpha(
    op: str, builder: ProgramBuilder, x: Operand, y: Operand, alpha: int = 1
) -> TensorValue:
    if alpha != 1:
        y = _exact(builder, builder.elementwise("mul", y, alpha))
    return builder.elementwise(op, x, y)


def _truncate(builder: ProgramBuilder, x: TensorValue, *_options: Any) -> TensorValue:
    """Round towards zero, as a conversion to an integer type does."""
    size = builder.elementwise("floor", builder.elementwise("abs", x))
    is_negative = builder.elementwise("less", x, 0)
    return builder.elementwise("where", is_negative, builder.elementwise("neg", size), size)


def _truncated(rule: Any, builder: ProgramBuilder, *arguments: Any) -> TensorValue:
    """Apply a rule for floats, which may be given a fraction to put among the integers."""
    return _truncate(builder, rule(builder, *arguments))


def _divide(builder: ProgramBuilder, x: Operand, y: Operand, rounding_mode: str) -> TensorValue:
    """Divide and round. Below 2²⁴, rounding the quotient cannot carry it to the next integer."""
    quotient = builder.elementwise("div", x, y)
    if rounding_mode == "floor":
        return builder.elementwise("floor", quotient)
    return _truncate(builder, quotient)


def _remainder(rounding_mode: str, builder: ProgramBuilder, x: Operand, y: Operand) -> TensorValue:
    multiple = builder.elementwise("mul", _divide(builder, x, y, rounding_mode), y)
    return builder.elementwise("sub", x, _exact(builder, multiple))


def _sum(builder: ProgramBuilder, x: TensorValue, axes: Any = None, *_options: Any) -> TensorValue:
    """Add integers. No partial sum exceeds the sum of their sizes, so that is checked too."""
    x = _truncate(builder, x)  # With a `dtype`, PyTorch sums floats as integers.
    _exact(builder, builder.reduce("sum", builder.elementwise("abs", x), axes))
    return builder.reduce("sum", x, axes)


def _cumulative_sum(
    builder: ProgramBuilder, x: TensorValue, axis: int, *_options: Any
) -> TensorValue:
    """Take running totals, as models do to number their tokens, by a triangular matrix of ones."""
    if not x.shape or x.shape[axis] > _MAX_CUMULATIVE_TERMS:
        raise UnsupportedUseError(f"no axis, or one longer than {_MAX_CUMULATIVE_TERMS:,}")
    x = _truncate(builder, x)
    _exact(builder, builder.reduce("sum", builder.elementwise("abs", x), [axis]))
    # Exchanging two axes is its own inverse.
    exchange = list(range(len(x.shape)))
    exchange[axis], exchange[-1] = exchange[-1], exchange[axis]
    totals = builder.matmul(builder.permute(x, exchange), np.tri(x.shape[axis], dtype=bool).T)
    return builder.permute(totals, exchange) if len(x.shape) > 1 else totals


_UNCHECKED_RULES: dict[str, Any] = {
    "add": partial(_with_alpha, "add"),
    "sub": partial(_with_alpha, "sub"),
    "mul": elementwise.one_node("mul"),
    "neg": elementwise.one_node("neg"),
    "abs": elementwise.one_node("abs"),
    "div": _divide,
    "remainder": partial(_remainder, "floor"),
    "fmod": partial(_remainder, "trunc"),
    "sum": _sum,
    "cumsum": _cumulative_sum,
    "clamp": partial(_truncated, elementwise.clamp),
    "hardtanh": partial(_truncated, elementwise.clamp),
    "full_like": partial(_truncated, views.full_like),
    "constant_pad_nd": partial(_truncated, views.pad),
    "copy": partial(_truncated, views.assign),
    "_to_copy": _truncate,
}
NAMES = frozenset(_UNCHECKED_RULES)
