"""Give a surrogate's outputs the form in which a function returns them, such as a tuple."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import msgspec
import numpy as np

from surrogatelib.core.errors import UserError


class _WrittenForm(msgspec.Struct):
    kind: Literal["number", "tuple", "list", "array", "dict", "named tuple"]
    keys: list[str | int] = []
    shape: list[int] = []


@dataclass(frozen=True)
class ReturnForm:
    """The container of a function's outputs.

    Fields:
        written: The form as plain data.
        build: Puts a list of outputs into such a container.
    """

    written: _WrittenForm
    build: Callable[[list[float]], Any]

    @classmethod
    def of(cls, returned: Any) -> Self:
        """The form of something that the function returned."""
        if hasattr(returned, "_make"):
            return cls(_WrittenForm("named tuple"), type(returned)._make)
        if isinstance(returned, Mapping):
            return cls._plain(_WrittenForm("dict", keys=list(returned)))
        if isinstance(returned, np.ndarray):
            return cls._plain(_WrittenForm("array", shape=list(returned.shape)))
        if np.ndim(returned) == 0:
            return cls._plain(_WrittenForm("number"))
        if isinstance(returned, tuple | list) and np.ndim(returned) == 1:
            return cls._plain(_WrittenForm("tuple" if isinstance(returned, tuple) else "list"))
        raise UserError(
            "only a function that returns a number, an array, or a tuple, list or dict of numbers "
            f"can be accelerated; this one gave a {type(returned).__name__}"
        )

    def to_json(self) -> bytes:
        """What `from_json` reads."""
        return msgspec.json.encode(self.written)

    @classmethod
    def from_json(cls, data: bytes) -> Self | None:
        """The stored form. A named tuple's class is code, so only a new call can show it again."""
        written = msgspec.json.decode(data, type=_WrittenForm)
        return None if written.kind == "named tuple" else cls._plain(written)

    @classmethod
    def _plain(cls, written: _WrittenForm) -> Self:
        builders: dict[str, Callable[[list[float]], Any]] = {
            "number": lambda outputs: outputs[0],
            "tuple": tuple,
            "list": list,
            "array": lambda outputs: np.reshape(outputs, written.shape),
            "dict": lambda outputs: dict(zip(written.keys, outputs, strict=True)),
        }
        return cls(written, builders[written.kind])
