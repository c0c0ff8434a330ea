"""Turn times, ratios, inputs and the causes of failures into text for people."""

import math
import re
import textwrap
from collections.abc import Mapping
from typing import Any

from surrogatelib.core.errors import Notice
from surrogatelib.core.metrics import Metric
from surrogatelib.core.scores import Metrics
from surrogatelib.core.spaces.headings import unit_of
from surrogatelib.core.spaces.ranges import Range

LABEL_WIDTH = 32  # the most characters in one line of a plot's title, or of an axis's label

_SECONDS_IN_UNIT = {"h": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}


def format_duration(seconds: float) -> str:
    """A time to two digits, in the largest unit that it fills, from nanoseconds to hours.

    Example:
        >>> format_duration(0.01234)
        '12 ms'
    """
    filled_units = [unit for unit, size in _SECONDS_IN_UNIT.items() if seconds >= size]
    unit = filled_units[0] if filled_units else "ns"
    rounded = float(f"{seconds / _SECONDS_IN_UNIT[unit]:.2g}")
    return f"{rounded:g} {unit}"


def format_speed_up(ratio: float) -> str:
    """A ratio of two speeds, to at least three digits, with a multiplication sign after it."""
    if ratio >= 100:
        return f"{ratio:,.0f}×"
    return f"{ratio:.3g}×"


def format_range(allowed: Range) -> str:
    """The values that an input or a parameter may take, in words.

    Example:
        >>> format_range(Range(1, 2000, log=True, integer=True))
        '1 to 2,000, whole numbers, on a log scale'
    """
    if allowed.choices:
        return f"one of {', '.join(map(str, allowed.choices))}"
    parts = [f"{allowed.low:,.8g} to {allowed.high:,.8g}"]
    if allowed.integer:
        parts.append("whole numbers")
    if allowed.log:
        parts.append("on a log scale")
    return ", ".join(parts)


def with_unit(name: str, units: Mapping[str, str]) -> str:
    """A column's name with its unit, as in `head (m)`, if it has one that the name lacks."""
    unit = units.get(name)
    return f"{name} ({unit})" if unit and unit != unit_of(name) else name


def wrapped(name: str, width: int) -> str:
    """A name in lines of at most `width` characters, so that a plot has room for a long one."""
    words = re.split(r"(?<=[_ ])", name)
    lines = [""]
    for word in words:
        if lines[-1] and len(lines[-1] + word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    return "\n".join(textwrap.fill(line, width) for line in lines)


def tail_sentence(metric: Metric, percentile: float, worst: float, whose: str = "those") -> str:
    """What a mean error hides, from the two figures of `Metric.tail`."""
    texts = [
        metric.format(error) if math.isfinite(error) else "infinite"
        for error in (percentile, worst)
    ]
    return f"The 95th percentile of {whose} errors is {texts[0]}, and the worst is {texts[1]}."


def stored_tail(metrics: Metrics, metric: Metric, whose: str) -> list[str]:
    """The `tail_sentence` from a surrogate's metrics, in which an infinite figure is absent."""
    percentile = metrics.get("test_p95", math.inf)
    return [tail_sentence(metric, percentile, metrics.get("test_worst", math.inf), whose)]


def assignments(values: Mapping[str, Any]) -> str:
    """Inputs or parameters in one line, such as `length=2.5, metal=steel`."""
    texts = []
    for name, value in values.items():
        text = f"{value:.6g}" if isinstance(value, float) else value
        texts.append(f"{name}={text}")
    return ", ".join(texts)


def public_text(cause: str) -> str:
    """A cause or a warning without what the program printed, since people share reports."""
    return cause.public if isinstance(cause, Notice) else cause


def kind_of(cause: str) -> str:
    """The kind of a cause. A `Program` of the user's own may give a cause as plain text."""
    return cause.kind if isinstance(cause, Notice) else "failed"


def with_location(place: str, cause: str) -> Notice:
    """A cause with its place, such as a row, in front. Its kind and its private ending stay."""
    public = public_text(cause)
    return Notice(kind_of(cause), f"{place}: {public}", private=cause.removeprefix(public))
