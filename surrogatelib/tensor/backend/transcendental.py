"""`exp`, `log`, `pow` and the like, as Halide expressions that vectorise and follow IEEE 754.

`elementwise.py` uses these functions when it compiles a kernel. Their choices are made without
branches: `mask` turns a comparison into bits, and `blend(mask, a, b)` picks `a` where it held and
`b` elsewhere (see `floats.py`).

Halide's `strict_float` keeps infinity and NaN, but it also forbids fused multiply-adds, which make
a polynomial fast. So each function here has three steps:

1. Clamp the argument to a range of finite numbers.
2. Evaluate a polynomial on that range, without `strict_float`.
3. Choose the answer for all other arguments, such as NaN, with strict tests.
"""

import math
from collections.abc import Sequence

import halide as hl
import numpy as np
from halide import f32, f64, strict_float

from surrogatelib.tensor.backend.floats import (
    FRACTION_BITS,
    SIGN_BIT,
    Expr,
    blend,
    clamped,
    from_bits,
    mask,
    power_of_two,
    to_bits,
)

# These three are the limits of positive float32 numbers.
_SMALLEST = 2.0**-149
_SMALLEST_NORMAL = 2.0**-126
_LARGEST = float(np.finfo(np.float32).max)
_DOUBLE_FRACTION_BITS = 52

_NEGLIGIBLE = 1e-10  # Below this, x + x * x rounds to x.
_EXP_UNDERFLOWS = -110  # Here and below, exp(x) rounds to 0.
_EXP_LAST_FINITE = 88.72283  # This is the greatest float32 whose exp is finite.
_EXP_OVERFLOWS = 88.72284  # This is the next float32.
_EXPM1_LIMIT = 20  # Beyond ±20, exp(x) - 1 rounds to exp(x) or to -1.
_ERF_LIMIT = 4  # Beyond ±4, erf rounds to ±1.
_POW_EXPONENT_LIMIT = 1e20  # For any greater |y|, x^y is 0, 1 or infinite.
_POW_LOG2_LIMIT = 200  # 2^±200 is beyond float32, and well within a double

# The minimax fit to (exp(r) - 1 - r) / r² for |r| up to log(2) / 2, highest power first.
_EXP_TAIL = (0.0013882522, 0.0083665208, 0.0416672, 0.16666544, 0.49999998)
# Taylor series, highest power first: of 2 atanh(s) / (s log 2) in powers of s², and of 2^f.
_LOG2_SERIES = tuple(2 / n / math.log(2) for n in range(11, 0, -2))
_EXP2_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(8, -1, -1))


def exp(x: Expr) -> Expr:
    """e^x, by range reduction and a polynomial."""
    k, r = _range_reduction(clamped(x, _EXP_UNDERFLOWS, _EXP_LAST_FINITE))
    # The two ones are the coefficients of r and of 1 in the series of exp(r).
    exp_r = _horner(r, [f32(coefficient) for coefficient in (*_EXP_TAIL, 1, 1)])
    # 2^k may be beyond float32, so scale in two halves. The first is added to the exponent's bits.
    half_k = k >> 1
    half_scaled = from_bits(hl.reinterpret(hl.Int(32), exp_r) + (half_k << FRACTION_BITS))
    in_range = half_scaled * power_of_two(k - half_k)
    # The sum is NaN for NaN, and infinite for any x that is too large.
    infinity_or_nan = strict_float(x + f32(math.inf))
    return blend(mask(x < f32(_EXP_OVERFLOWS)), in_range, infinity_or_nan)


def expm1(x: Expr) -> Expr:
    """e^x - 1, which is accurate near 0 too."""
    in_range = _expm1_in_range(clamped(x, -_EXPM1_LIMIT, _EXPM1_LIMIT))
    return blend(mask(x > _EXPM1_LIMIT), exp(x), _identity_near_zero(x, in_range))


def tanh(x: Expr) -> Expr:
    """(e^2x - 1) / (e^2x + 1). Halide's own `tanh` is not vectorised."""
    numerator = _expm1_in_range(clamped(strict_float(2 * x), -_EXPM1_LIMIT, _EXPM1_LIMIT))
    return _identity_near_zero(x, numerator / (numerator + 2))


def log(x: Expr) -> Expr:
    """The natural logarithm. Halide's own is right only for finite, positive, normal numbers."""
    # A subnormal number is scaled up by a power of two, whose logarithm is then taken off.
    is_subnormal = mask(x < f32(_SMALLEST_NORMAL))
    normal = blend(is_subnormal, strict_float(x * f32(2**FRACTION_BITS)), x)
    log_of_scale = blend(is_subnormal, f32(FRACTION_BITS * math.log(2)), f32(0))
    if_finite = hl.log(clamped(normal, _SMALLEST_NORMAL, _LARGEST)) - log_of_scale
    if_not_positive = blend(mask(x == 0), f32(-math.inf), f32(math.nan))
    if_positive = blend(mask(x < f32(math.inf)), if_finite, x)
    return blend(mask(x > 0), if_positive, if_not_positive)


def erf(x: Expr) -> Expr:
    """The error function. Zero and NaN are passed on as they are."""
    return blend(mask(hl.abs(x) > 0), hl.erf(clamped(x, -_ERF_LIMIT, _ERF_LIMIT)), x)


def log1p(x: Expr, log_of_sum: Expr) -> Expr:
    """Compute log(1 + x), with Kahan's correction for the rounding of the sum.

    Args:
        x: The argument.
        log_of_sum: The `log` of the rounded sum 1 + x.
    """
    total = x + 1
    corrected = log_of_sum * (x / (total - 1))
    is_x_itself = mask(total == 1) | mask(x == f32(math.inf))
    return strict_float(blend(is_x_itself, x, corrected))


def power_magnitude(x: Expr, y: Expr) -> Expr:
    """Compute |x|^y as 2^(y log2 |x|). `power` deals with zero, infinity, NaN and the sign.

    The work is in doubles, so that a result such as 2³ rounds to exactly 8.
    """
    base = clamped(hl.abs(x), _SMALLEST, _LARGEST)
    exponent = clamped(y, -_POW_EXPONENT_LIMIT, _POW_EXPONENT_LIMIT)
    log2_of_result = f64(exponent) * _log2_in_doubles(base)
    return _exp2_in_doubles(hl.clamp(log2_of_result, -_POW_LOG2_LIMIT, _POW_LOG2_LIMIT))


def power(x: Expr, y: Expr, magnitude: Expr) -> Expr:
    """x^y, with the signs and special cases of C's `pow`.

    Args:
        x: The base.
        y: The exponent.
        magnitude: Their `power_magnitude`.
    """
    infinity = f32(math.inf)
    # 0^y is 0 for a positive y, and infinite for a negative y. For an infinite base it is the
    # reverse.
    if_extreme_base = blend(mask(x == 0) ^ mask(y < 0), f32(0), infinity)
    is_extreme_base = mask(x == 0) | mask(hl.abs(x) == infinity)
    unsigned = blend(is_extreme_base, if_extreme_base, f32(magnitude))

    # The result has the sign of x only if y is an odd whole number.
    is_whole = mask(hl.floor(y) == y)
    is_odd = is_whole & mask(hl.floor(y * f32(0.5)) != y * f32(0.5))
    sign = to_bits(x) & hl.u32(SIGN_BIT) & is_odd
    signed = from_bits(to_bits(unsigned) | sign)

    # A negative number to a fractional power is not real.
    is_complex = mask(x < 0) & mask(x != f32(-math.inf)) & ~is_whole
    is_nan = mask(x != x) | mask(y != y) | is_complex
    # x^0 and 1^y are 1, even where the other operand is NaN.
    is_one = mask(y == 0) | mask(x == 1)
    return strict_float(blend(is_one, f32(1), blend(is_nan, f32(math.nan), signed)))


def _horner(x: Expr, coefficients: Sequence[Expr]) -> Expr:
    """A polynomial by Horner's rule. The coefficient of the highest power comes first."""
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


def _range_reduction(x: Expr) -> tuple[Expr, Expr]:
    """An integer k and a small r, such that exp(x) = 2^k exp(r)."""
    k = hl.round(x * f32(1 / math.log(2)))
    return hl.i32(k), x - k * f32(math.log(2))


def _identity_near_zero(x: Expr, value: Expr) -> Expr:
    """Return x itself if it is tiny or NaN, and otherwise `value`.

    This suits a function such as `tanh`, whose `value` is close to x near zero.
    """
    return blend(mask(hl.abs(x) > f32(_NEGLIGIBLE)), value, x)


def _expm1_in_range(x: Expr) -> Expr:
    """exp(x) - 1 without cancellation, as 2^k (exp(r) - 1) + (2^k - 1)."""
    k, r = _range_reduction(x)
    expm1_r = r + r * r * _horner(r, [f32(coefficient) for coefficient in _EXP_TAIL])
    scale = power_of_two(k)
    return scale * expm1_r + strict_float(scale - 1)


def _log2_in_doubles(x: Expr) -> Expr:
    """log2 of a positive float. With x = 2^e m and m near 1, it is e + log2(m)."""
    bits = hl.reinterpret(hl.Int(64), strict_float(f64(x)))
    # Subtracting the bits of √½ leaves in the exponent field the e that puts m between √½ and √2.
    lowest_m_bits = hl.reinterpret(hl.Int(64), f64(math.sqrt(0.5)))
    high_word = hl.i32((bits - lowest_m_bits) >> 32)
    e = high_word >> (_DOUBLE_FRACTION_BITS - 32)
    m = hl.reinterpret(hl.Float(64), bits - (hl.i64(e) << _DOUBLE_FRACTION_BITS))
    s = (m - 1) / (m + 1)  # Then log(m) = 2 atanh(s).
    return f64(e) + s * _horner(s * s, [f64(coefficient) for coefficient in _LOG2_SERIES])


def _exp2_in_doubles(x: Expr) -> Expr:
    """2^x. The nearest integer k is added to the exponent bits of 2^(x - k)."""
    k = hl.round(x)
    near_one = _horner(x - k, [f64(coefficient) for coefficient in _EXP2_SERIES])
    bits = hl.reinterpret(hl.Int(64), near_one) + (hl.i64(hl.i32(k)) << _DOUBLE_FRACTION_BITS)
    return hl.reinterpret(hl.Float(64), bits)
