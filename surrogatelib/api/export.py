"""`surrogatelib.export`: a surrogate as one file of C or of ONNX, to run without this library."""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path

from surrogatelib.core.errors import UserError, suggest
from surrogatelib.core.io.c_files import c_checksum, check_c_name
from surrogatelib.core.io.replacing import check_sealed
from surrogatelib.core.io.store import atomic_file
from surrogatelib.core.spaces.arrays import ArrayLayout
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.core.spaces.ranges import Range
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.numeric.export.c_source import to_c
from surrogatelib.numeric.models.surrogate import NumericSurrogate

FORMATS = ("c", "onnx")
DEFAULT_NAME = "surrogate"
_MOST_C_OUTPUTS = 100_000  # the function keeps a few such arrays on the stack


def export(surrogate: Surrogate, path: str | Path, *, to: str, name: str | None = None) -> None:
    """Write a numeric surrogate as one file, which gives the same answers as its `predict`.

    Neither form flags an input that is out of range. Only an unedited export is replaced.

    Args:
        surrogate: A surrogate of a numeric program.
        path: The file to write.
        to: `c` gives `void surrogate(const double *inputs, double *outputs)`, which needs only the
            maths library. `onnx` gives a model from `input`, of shape (n_rows, n_inputs), to
            `output`. Each lists its inputs and outputs, in order.
        name: Another name for the C function.

    Example:
        >>> import numpy as np
        >>> from surrogatelib import Examples, numeric
        >>> rows = np.linspace(0, 2, 20)[:, None]
        >>> square = numeric.Polynomial(2).fit(Examples(rows, rows[:, 0] ** 2), None, seed=0)
        >>> export(square, "square.c", to="c", name="square")
        >>> "void square(const double *inputs, double *outputs)" in Path("square.c").read_text()
        True
    """
    if to not in FORMATS:
        raise UserError(f"there is no format {to!r}; {suggest(to, FORMATS)}")
    if not isinstance(surrogate, Surrogate) or surrogate.columns is None:
        raise UserError("only a surrogate of a numeric program can be exported")
    if to == "onnx" and name is not None:
        raise UserError("a name applies only to a function of C")

    seal: Callable[[bytes], bytes]
    if to == "c":
        content = _c_file(surrogate, DEFAULT_NAME if name is None else name).encode()
        seal = c_checksum
    else:
        content = _onnx_file(surrogate, surrogate.columns)
        seal = _onnx_checksum
    check_sealed(Path(path), seal, f"`export --to {to}`, or has been edited")
    with atomic_file(Path(path)) as temporary:
        temporary.write_bytes(content + seal(content))


def _c_file(surrogate: Surrogate, name: str) -> str:
    if not isinstance(surrogate, NumericSurrogate):
        raise UserError(f"a {type(surrogate).__name__} has no formula to write in C")
    check_c_name(name)
    if surrogate.output_width > _MOST_C_OUTPUTS:
        raise UserError(f"C takes arrays of up to {_MOST_C_OUTPUTS:,} numbers; export it to ONNX")
    graph, outputs = surrogate.formula()
    function = to_c(graph.operations, outputs, len(surrogate.columns.inputs), name)
    return f"{_c_comment(surrogate)}\n{function}"


def _c_comment(surrogate: NumericSurrogate) -> str:
    """What the file is, and what each input and output means."""
    columns = surrogate.columns
    lines = [
        "A surrogate, exported by surrogatelib. It is C99: link it with -lm.",
        "It knows nothing outside these ranges, and does not check them. Its outputs are NaN if",
        "an input is not finite, or is none of its choices. Do not compile it with -ffast-math.",
        "",
    ]
    for index, (name, limits) in enumerate(columns.inputs.ranges.items()):
        lines.append(f"inputs[{index}]: {_title(name, columns)}, {_allowed_values(limits)}")
    for name, value in surrogate.constants.items():
        lines.append(f"It assumes that {json.dumps(name)} is {json.dumps(value)}.")
    layout = columns.layout or ArrayLayout(columns.outputs, ((),) * len(columns.outputs))
    for name, place, shape in zip(layout.outputs, layout.places, layout.shapes, strict=True):
        line = f"outputs[{place.start}]: {_title(name, columns)}"
        lines.append(f"{line}, an array of shape {list(shape)}" if shape else line)
    # A user's name must not end the comment, begin another, or hold a trigraph.
    safe_lines = [re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", line) for line in lines]
    return "/*\n" + "".join(f" * {line}".rstrip() + "\n" for line in safe_lines) + " */"


def _title(name: str, columns: Columns) -> str:
    """A column's name and any unit, quoted in ASCII."""
    unit = columns.units.get(name, "")
    return json.dumps(name if unit in name else f"{name} ({unit})")


def _allowed_values(limits: Range) -> str:
    if not limits.choices:
        kind = "a whole number " if limits.integer else ""
        return f"{kind}from {limits.low!r} to {limits.high!r}"
    if not limits.has_words:
        return f"one of {json.dumps(limits.choices)}"
    return ", ".join(f"{code} for {json.dumps(word)}" for code, word in enumerate(limits.choices))


def _onnx_file(surrogate: Surrogate, columns: Columns) -> bytes:
    import onnx

    graph = surrogate.onnx if isinstance(surrogate, NumericSurrogate) else surrogate.graph
    if graph is None:
        raise UserError("this surrogate has no ONNX graph, since a part of it calls Python")
    model = onnx.load_model_from_string(graph)
    meanings = {"inputs": columns.inputs.to_dict(), "outputs": columns.outputs}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in meanings.items()})
    return model.SerializeToString()


def _onnx_checksum(content: bytes) -> bytes:
    """The model's description. A protocol buffer may have a field appended to it."""
    import onnx

    description = f"sha256 {hashlib.sha256(content).hexdigest()}"
    return onnx.ModelProto(doc_string=description).SerializeToString()
