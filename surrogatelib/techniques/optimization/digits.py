"""Round an estimate to the digits that its uncertainty justifies."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

_MOST_DIGITS = 12


def rounded(value: float, uncertainty: float, rounding: str = ROUND_HALF_EVEN) -> float:
    """Round at the second significant digit of the uncertainty, as a physicist would."""
    uncertainty = max(uncertainty, abs(value) * 10 ** (1 - _MOST_DIGITS))
    if not (0 < uncertainty < math.inf):
        return value
    last_place = Decimal(1).scaleb(math.floor(math.log10(uncertainty)) - 1)
    return float(Decimal(repr(float(value))).quantize(last_place, rounding))


def rounded_interval(low: float, high: float) -> tuple[float, float]:
    """Round both ends outwards. An end that is near 0 keeps two digits of its own."""
    half_width = (high - low) / 2
    return (
        rounded(low, min(half_width, abs(low)), ROUND_FLOOR),
        rounded(high, min(half_width, abs(high)), ROUND_CEILING),
    )
