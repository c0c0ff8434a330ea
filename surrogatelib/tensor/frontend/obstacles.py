"""Collect everything that keeps a model from being translated, and name it as its author would.

PyTorch rewrites a model in a few core operators, whose names its author may never have seen. But
each call remembers the function that was written, the module that it is in, and its line of code.
"""

import re
from pathlib import Path

import torch

from surrogatelib.core.errors import UserError

# A message names at most this many of the places that share an obstacle.
_MAX_PLACES = 3
_FRAME = re.compile(r'File "(?P<file>[^"]+)", line (?P<line>\d+)')
_PYTHON_OPERATORS = {
    "__getitem__": "indexing",
    "__setitem__": "assignment to an index",
    "__floordiv__": "//",
    "__and__": "&",
    "__or__": "|",
    "__xor__": "^",
}
# PyTorch writes `torch.fft.rfft` as "fft_rfft".
_SUBMODULE = re.compile(r"^(fft|linalg|special)_")


class ObstacleError(Exception):
    """A call cannot be translated. The message goes on from the name of its function."""


class FollowsFromObstacleError(Exception):
    """A call cannot be translated only because of an obstacle that has been noted already."""


class OtherFloatError(Exception):
    """A call works in a type of float that is not float32. The message is that type."""


class Obstacles:
    """The reasons for which a model cannot be translated, each with the places that it concerns."""

    def __init__(self) -> None:
        self._places: dict[str, dict[str, None]] = {}  # each inner dict is an ordered set

    def add(self, reason: str, place: str | None = None) -> None:
        """Note an obstacle. Equal reasons are listed once."""
        places = self._places.setdefault(reason, {})
        if place:
            places[place] = None

    def raise_if_any(self) -> None:
        """Raise one `UserError` that lists the obstacles, if there are any."""
        lines = [reason + _as_remark(list(places)) for reason, places in self._places.items()]
        if len(lines) == 1:
            raise UserError(lines[0])
        if lines:
            raise UserError("\n  - ".join([f"it has {len(lines)} obstacles:", *lines]))


def written_name(call: torch.fx.Node) -> str:
    """The function that the model's code called, such as "sort" or "fft.rfft"."""
    _instance, function = call.meta.get("torch_fn", ("", ""))
    # The function's type comes first, as in "method_descriptor.sort".
    name = function.partition(".")[2].partition(".")[0] or call.name
    return _PYTHON_OPERATORS.get(name) or _SUBMODULE.sub(r"\1.", name.strip("_"))


def written_place(call: torch.fx.Node) -> str:
    """The innermost module that made a call, and the last line outside PyTorch that led to it."""
    parts = []
    modules = list(call.meta.get("nn_module_stack", {}).values())
    if modules:
        path, qualified_class = modules[-1]
        parts.append(f"{qualified_class.rpartition('.')[2]} {path}".strip())
    for frame in reversed(list(_FRAME.finditer(call.meta.get("stack_trace") or ""))):
        file = Path(frame["file"])
        is_generated = file.name.startswith("<eval_with_key>")
        if "torch" not in file.parts and not is_generated:
            parts.append(f"{file.name} line {frame['line']}")
            break
    return ", ".join(parts)


def _as_remark(places: list[str]) -> str:
    if not places:
        return ""
    named = "; ".join(places[:_MAX_PLACES])
    unnamed = len(places) - _MAX_PLACES
    return f" (at {named}; and {unnamed} more)" if unnamed > 0 else f" (at {named})"
