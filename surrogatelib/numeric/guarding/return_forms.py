"""Give a surrogate's outputs the form in which a function returns them, such as a tuple."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import msgspec
import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.spaces.arrays import ArrayLayout

NumberType = Literal["float", "int", "bool"]
Container = Callable[[list[Any]], Any]

_CASTS: dict[str, Callable[[float], Any]] = {
    "float": float,
    "int": round,
    "bool": lambda value: value > 0.5,
}


class _WrittenForm(msgspec.Struct, frozen=True):
    """A form as plain data. The kind `other` needs code, such as a named tuple's class."""

    kind: Literal["number", "tuple", "list", "array", "dict", "other"]
    keys: list[str | int] = []
    shape: list[int] = []
    types: list[NumberType] = []  # of each output; empty if all are floats


@dataclass(frozen=True)
class ReturnForm:
    """The container of a function's outputs, and their types.

    Fields:
        written: The form as plain data.
        container: Puts a list of outputs into such a container. It is None for a form of the kind
            `other` that was loaded, until a new call shows it again.
    """

    written: _WrittenForm
    container: Container | None

    @classmethod
    def of(cls, returned: Any) -> Self:
        """The form of something that the function returned."""
        written, container = _container_of(returned)
        items = returned.values() if isinstance(returned, Mapping) else returned
        if written.kind in ("number", "array"):
            items = np.ravel(returned)
        written = msgspec.structs.replace(written, types=[_type_of(item) for item in items])
        return cls(written, container or _plain_container(written))

    def checked_against(self, labels: np.ndarray) -> Self:
        """Keep a whole type only if all these runs gave whole numbers, as `max(0, x)` does not."""
        columns = labels.reshape(len(labels), -1).T
        types: list[NumberType] = []
        if len(columns) == len(self.written.types):
            for number_type, values in zip(self.written.types, columns, strict=True):
                allowed = (0, 1) if number_type == "bool" else np.rint(values)
                types.append(number_type if np.isin(values, allowed).all() else "float")
        types = types if set(types) - {"float"} else []
        return replace(self, written=msgspec.structs.replace(self.written, types=types))

    @property
    def can_build(self) -> bool:
        """Whether the container is known."""
        return self.container is not None

    def with_container_of(self, returned: Any) -> Self:
        """The same form, with the container that a new call has shown."""
        return replace(self, container=self.of(returned).container)

    def build(self, numbers: list[float], layout: ArrayLayout | None) -> Any:
        """Put one row of outputs into this form. With a layout, the row holds arrays."""
        assert self.container is not None
        if self.written.types:
            pairs = zip(self.written.types, numbers, strict=True)
            numbers = [_CASTS[number_type](number) for number_type, number in pairs]
        if layout and self.written.kind in ("dict", "other"):
            arrays = layout.shaped(np.array([numbers])).values()
            return self.container([values[0] for values in arrays])
        return self.container(numbers)

    def to_json(self) -> bytes:
        """What `from_json` reads."""
        return msgspec.json.encode(self.written)

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        """The stored form."""
        written = msgspec.json.decode(data, type=_WrittenForm)
        return cls(written, _plain_container(written))


def _container_of(returned: Any) -> tuple[_WrittenForm, Container | None]:
    """The container as plain data and, if that is not enough to make another, as a function."""
    if hasattr(returned, "_make"):
        return _WrittenForm("other"), type(returned)._make
    if isinstance(returned, Mapping):
        keys = list(returned)
        if all(type(key) in (str, int) for key in keys):
            return _WrittenForm("dict", keys=keys), None
        return _WrittenForm("other"), lambda outputs: dict(zip(keys, outputs, strict=True))
    if isinstance(returned, np.ndarray):
        return _WrittenForm("array", shape=list(returned.shape)), None
    if isinstance(returned, tuple | list) and all(map(np.isscalar, returned)):
        return _WrittenForm("tuple" if isinstance(returned, tuple) else "list"), None
    if np.isscalar(returned):
        return _WrittenForm("number"), None
    raise UserError(
        "only a function that returns a number, an array, or a tuple, list or dict of numbers "
        f"can be accelerated; this one gave a {type(returned).__name__}"
    )


def _plain_container(written: _WrittenForm) -> Container | None:
    containers: dict[str, Container] = {
        "number": lambda outputs: outputs[0],
        "tuple": tuple,
        "list": list,
        "array": lambda outputs: np.reshape(outputs, written.shape),
        "dict": lambda outputs: dict(zip(written.keys, outputs, strict=True)),
    }
    return containers.get(written.kind)


def _type_of(value: Any) -> NumberType:
    if isinstance(value, bool | np.bool_):
        return "bool"
    return "int" if isinstance(value, int | np.integer) else "float"
