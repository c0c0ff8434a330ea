"""Find a run's outputs in what it printed."""

import re
from collections.abc import Sequence

from surrogatelib.core.rows import RunError

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?|(?i:nan|inf(?:inity)?))"
_SHOWN_CHARACTERS = 200


def _value(text: str) -> float:
    return float(re.sub("[dD]", "e", text))


def _numbers(text: str) -> list[float]:
    """The numbers in a text that holds nothing else."""
    words = [word for word in re.split(r"[\s,;()\[\]]+", text) if word]
    return list(map(_value, words)) if all(re.fullmatch(_NUMBER, word) for word in words) else []


def read_outputs(text: str, names: Sequence[str]) -> dict[str, float]:
    """The last `name = number` for each; or else bare numbers, as the whole or the last line."""
    named = {}
    for name in names:
        label = rf"(?<![\w.]){re.escape(name)}[\"']?[ \t]*[=:][ \t]*"
        # A decimal comma must not pass for the end of the number.
        pattern = rf"{label}((?>{_NUMBER})(?!,\d))?"
        for flags in (0, re.IGNORECASE):
            if name not in named and (found := re.findall(pattern, text, flags)) and found[-1]:
                named[name] = _value(found[-1])
    if len(named) == len(names):
        return named
    last = text.rstrip().rpartition("\n")[2]
    for part in () if named else (text, last):
        if len(values := _numbers(part)) == len(names):
            return dict(zip(names, values, strict=True))
    missing = ", ".join(f"`{name} = NUMBER`" for name in names if name not in named)
    bare = f", or {len(names)} bare number{'s' * (len(names) > 1)}" * (not named)
    ending = text.strip()[-_SHOWN_CHARACTERS:]
    raise RunError(
        f"expected {missing}{bare}; it gave " + (f"...{ending!r}" if ending else "nothing")
    )
