"""Halide expressions on the bits of floats, which keep the rules of IEEE 754.

The kernels that we compile with Halide must treat infinity, NaN and -0.0 as PyTorch does.

By default Halide reorders arithmetic, and assumes that no value is infinite or NaN. It makes no
such assumption about integers. So whatever must be exact, such as a choice between two floats, is
done here on their bits.

An operation is *strict* if it is inside Halide's `strict_float`, which turns those liberties off. A
float32 has one sign bit, then 8 bits of exponent, and then 23 bits of fraction.
"""

from typing import Any

import halide as hl
from halide import f32, strict_float

Expr = Any  # a `halide.Expr`; Halide has no type stubs

SIGN_BIT = 0x80000000
FRACTION_BITS = 23

_EXPONENT_BIAS = 127
_ALL_ONES = 0xFFFFFFFF
# These are the bits of -infinity, inverted. `order_key` subtracts them, so that its key is 0.
_LOWEST_KEY = 0x007FFFFF

# Every kernel takes this argument, which is always 0. The compiler cannot know that: see `opaque`.
ZERO = hl.Param(hl.UInt(32), "zero")


def to_bits(x: Expr) -> Expr:
    """A float's bits, as an unsigned integer."""
    return hl.reinterpret(hl.UInt(32), x)


def from_bits(bits: Expr) -> Expr:
    """The float with these bits."""
    return hl.reinterpret(hl.Float(32), bits)


def constant(value: float) -> Expr:
    """Make a strict constant, since one strict operation makes a kernel's `select`s respect NaN."""
    # Halide would take a literal -0.0 for 0.0. Only its text tells it from 0.0 here.
    if str(value) == "-0.0":
        return negated(opaque(constant(0.0)))
    # The multiplication by 1 is the operation that is made strict.
    return strict_float(f32(value) * 1)


def opaque(x: Expr) -> Expr:
    """Hide a value from the optimiser, by XOR of its bits with a zero given at run time.

    A matrix product is not strict, so that it may use fused multiply-adds. The processor still
    carries infinity and NaN through it. But the compiler would conclude that its operands and
    results hold none, and would drop the tests for them before and after the product.
    """
    return from_bits(to_bits(x) ^ ZERO)


def negated(x: Expr) -> Expr:
    """Compute -x by flipping the sign bit, which is right for zero and NaN too."""
    return from_bits(to_bits(x) ^ hl.u32(SIGN_BIT))


def power_of_two(exponent: Expr) -> Expr:
    """2 to the power of an integer from -126 to 127."""
    return from_bits((exponent + _EXPONENT_BIAS) << FRACTION_BITS)


def mask(comparison: Expr) -> Expr:
    """Turn one comparison into a bit mask: all ones where it holds, and otherwise zero.

    Conditions are combined as such masks, and applied with `blend`, in place of nested `select`s
    (Halide's conditional expressions). Given those, Halide may split a loop, and prove a condition
    for part of it as if floats were real numbers. A test for NaN, `x != x`, would then vanish.
    """
    return hl.select(strict_float(comparison), hl.u32(_ALL_ONES), hl.u32(0))


def blend(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    """Choose between two floats by a `mask`."""
    return from_bits((to_bits(if_true) & condition) | (to_bits(if_false) & ~condition))


def clamped(x: Expr, low: float, high: float) -> Expr:
    """Clamp x between the limits. NaN becomes `low`."""
    at_least_low = blend(mask(x > f32(low)), x, f32(low))
    return blend(mask(at_least_low < f32(high)), at_least_low, f32(high))


def order_key(x: Expr) -> Expr:
    """Map a float to an unsigned integer in the same order, from 0 for -infinity up to NaN.

    The greatest key is thus a maximum that keeps NaN, in whatever order its terms are taken.
    """
    # As in a radix sort: flip every bit of a negative number, and the sign bit of any other.
    flipped = to_bits(x) ^ (_sign_mask(to_bits(x)) | hl.u32(SIGN_BIT))
    return flipped - _LOWEST_KEY  # a NaN with its sign bit set wraps round to the top


def from_order_key(key: Expr) -> Expr:
    """The float with this `order_key`."""
    flipped = key + _LOWEST_KEY
    return from_bits(flipped ^ (_sign_mask(~flipped) | hl.u32(SIGN_BIT)))


def position_key(x: Expr, position: Expr) -> Expr:
    """Join a float and its position in one integer, so that the greatest key marks the argmax.

    As in PyTorch, NaN is the greatest, the two zeros are equal, and the first of equals wins.
    """
    rank = order_key(blend(mask(x == 0), f32(0), x)) | mask(x != x)
    return (hl.u64(rank) << 32) | hl.u64(~hl.u32(position))


def position_from_key(key: Expr) -> Expr:
    """The position in a `position_key`, as a float."""
    return f32(hl.i32(~hl.u32(key)))


def _sign_mask(bits: Expr) -> Expr:
    """All ones if the highest bit is set, and otherwise zero."""
    return hl.reinterpret(hl.UInt(32), hl.reinterpret(hl.Int(32), bits) >> 31)
