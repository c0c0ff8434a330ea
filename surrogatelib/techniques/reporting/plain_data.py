"""Turn the fields of a result into JSON values and back, with no pickle.

None, truth values, finite numbers, text and lists stand for themselves. Any other value becomes a
tagged object, `{"type": ..., "value": ...}`. A type is only ever looked up among those that are
written here or were registered with `storable`, so a file cannot cause code to be imported or run.
"""

import base64
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import safetensors.numpy

from surrogatelib.core.array_metrics import ArrayMetric
from surrogatelib.core.errors import Notice, UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.io.store import array_bytes
from surrogatelib.core.io.surrogate_folders import StoredSurrogate
from surrogatelib.core.metrics import Metric
from surrogatelib.core.registry import Registry
from surrogatelib.core.spaces.arrays import ArrayLayout, Axis
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.core.spaces.parameters import ParameterSpace
from surrogatelib.core.spaces.ranges import Range
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.techniques.reporting.curves import CurvePoint, LearningCurve, MeasuredCurve

if TYPE_CHECKING:
    import pandas as pd

Json = Any

_RECORD_CLASSES: Registry[Any] = Registry("record")
_RECORD_NAMES: dict[type, str] = {}


def storable(name: str) -> Callable[[type], type]:
    """A decorator for a dataclass that a field of a `Result` may hold.

    Args:
        name: What saved files call the class. It must not change, and neither must the names of
            the class's fields.
    """

    def register(record_class: type) -> type:
        _RECORD_CLASSES.add(name, record_class)
        _RECORD_NAMES[record_class] = name
        return record_class

    return register


storable("array layout")(ArrayLayout)
storable("array metric")(ArrayMetric)
storable("axis")(Axis)
storable("columns")(Columns)
storable("examples")(Examples)
storable("metric")(Metric)
storable("parameter space")(ParameterSpace)
storable("range")(Range)
storable("stored surrogate")(StoredSurrogate)


class _Tagged(msgspec.Struct):
    type: str
    value: Json


def _tagged(type_name: str, value: Json) -> Json:
    return {"type": type_name, "value": value}


@dataclass
class PlainWriter:
    """Turns values into JSON values.

    Fields:
        product: An object that is saved in files of its own, so that it is only referred to.
        encoders: Collects the `encoder` of each surrogate met, which tells a reader its domain.
    """

    product: object = None
    encoders: set[str] = field(default_factory=set)

    def write_fields(self, record: Any) -> dict[str, Json]:
        """The fields of a dataclass that its constructor takes, by name."""
        names = [one_field.name for one_field in fields(record) if one_field.init]
        return {name: self.write(getattr(record, name)) for name in names}

    def write(self, value: Any) -> Json:
        """One value. A `Notice` loses its private ending."""
        import pandas as pd

        if isinstance(value, Surrogate):
            self.encoders.add(value.stored().header["encoder"])
        if value is not None and value is self.product:
            return _tagged("product", None)
        if type(value) in _RECORD_NAMES:
            return _tagged(_RECORD_NAMES[type(value)], self.write_fields(value))

        match value:
            case np.generic():
                return self.write(value.item())
            case Notice():
                return _tagged("notice", [value.kind, value.public])
            case float() if not math.isfinite(value):
                return _tagged("float", str(value))
            case None | bool() | int() | float() | str():
                return value
            case bytes():
                return _tagged("bytes", _to_base64(value))
            case list():
                return [self.write(item) for item in value]
            case tuple():
                return _tagged("tuple", self.write(list(value)))
            case set() | frozenset():
                return _tagged("set", self.write(sorted(value)))
            case Mapping():
                # Pairs, since the keys of a JSON object could only be text.
                return _tagged("dict", [self.write([key, item]) for key, item in value.items()])
            case np.ndarray():
                return self._write_array(value)
            case pd.DataFrame():
                return _tagged("table", self._write_table(value))
            case Box():
                return _tagged("box", self.write(value.to_dict()))
            case LearningCurve():
                return _tagged("curve", [self.write(list(point)) for point in value.points])
            case Surrogate():
                return _tagged("surrogate", self.write(value.stored()))
        raise UserError(
            f"this result cannot be saved, since it holds a {type(value).__name__}, which is not "
            "plain data. If that is a dataclass of your own, mark it with `storable`"
        )

    def _write_array(self, array: np.ndarray) -> Json:
        if array.dtype.kind in "biuf":
            return _tagged("array", _to_base64(array_bytes({"array": array})))
        return _tagged("array of objects", self.write(array.tolist()))

    def _write_table(self, table: "pd.DataFrame") -> Json:
        return {
            "index_name": table.index.name,
            "index": self.write(table.index.tolist()),
            "columns": self.write({name: column.tolist() for name, column in table.items()}),
        }


@dataclass(frozen=True)
class PlainReader:
    """The inverse of `PlainWriter`.

    Fields:
        source: The file that is being read, for messages.
        product: The object that was saved in files of its own.
    """

    source: Path
    product: object = None

    def read_fields(self, written: Mapping[str, Json]) -> dict[str, Any]:
        """The arguments for the constructor of a dataclass."""
        return {name: self.read(value) for name, value in written.items()}

    def read(self, written: Json) -> Any:
        """One value."""
        if isinstance(written, list):
            return [self.read(item) for item in written]
        if not isinstance(written, dict):
            return written

        tagged = msgspec.convert(written, _Tagged)
        value = tagged.value
        match tagged.type:
            case "product":
                return self.product
            case "notice":
                kind, text = value
                return Notice(kind, text)
            case "float":
                return float(value)
            case "bytes":
                return base64.b64decode(value)
            case "tuple":
                return tuple(self.read(value))
            case "set":
                return frozenset(self.read(value))
            case "dict":
                return dict(self.read(value))
            case "array":
                return _read_array(value)
            case "array of objects":
                return np.array(self.read(value), dtype=object)
            case "table":
                return self._read_table(value)
            case "box":
                return Box(self.read(value))
            case "curve":
                return MeasuredCurve([CurvePoint(*point) for point in self.read(value)])
            case "surrogate":
                return Surrogate.from_stored(self.read(value), self.source.parent)

        record_class = _RECORD_CLASSES.get(tagged.type)
        if record_class is None:
            raise _RECORD_CLASSES.unknown(tagged.type, self.source)
        return record_class(**self.read_fields(value))

    def _read_table(self, written: Json) -> "pd.DataFrame":
        import pandas as pd

        index = pd.Index(self.read(written["index"]), name=written["index_name"])
        return pd.DataFrame(self.read(written["columns"]), index=index)


def _to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _read_array(text: str) -> np.ndarray:
    try:
        return safetensors.numpy.load(base64.b64decode(text))["array"]
    except safetensors.SafetensorError as error:
        raise ValueError(f"an array cannot be read: {error}") from error
