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


def _labelled(text: str, name: str) -> float | None:
    """A label that stands alone wins over one that ends a phrase, such as `max rate`."""
    # A number must end cleanly: `1.5k`, `1,5` and `1:30` are none.
    rest = rf"{re.escape(name)}[\"']?[ \t]*[=:][ \t]*((?>{_NUMBER})(?![A-Za-zµ#]|[-+,.:]\d))?"
    for start in (r"(?:^[ \t]*|[{,;] *|  |\t)[\"']?", r"(?<![\w.-])"):
        for case in (0, re.IGNORECASE):
            if found := re.findall(start + rest, text, re.MULTILINE | case):
                return _value(found[-1]) if found[-1] else None
    return None


def read_outputs(text: str, names: Sequence[str]) -> dict[str, float]:
    """The last `name = number` for each; or else bare numbers, as the whole or the last line."""
    named = {name: value for name in names if (value := _labelled(text, name)) is not None}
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
