"""Read and write the folder that stores a surrogate: a JSON header, the weights and an ONNX graph.

`Surrogate.save` and `Surrogate.load` convert a surrogate to and from plain data, a
`StoredSurrogate`. This module moves that data to and from the disk, with checksums that reveal a
damaged file.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.replacing import FolderFormat
from surrogatelib.core.io.store import array_bytes, check_format, explaining_read_errors

FORMAT_VERSION = 1

HEADER = "surrogate.json"
WEIGHTS = "weights.safetensors"
GRAPH = "network.onnx"
ERROR_BARS = "error_bars.safetensors"
REPORT = "report.html"
C_SOURCE = "surrogate.c"
RESULT = "result.json"  # the result of the technique that made the surrogate

Header = dict[str, Any]  # as JSON gives it


@dataclass(frozen=True)
class StoredSurrogate:
    """The contents of a surrogate's folder, as plain data.

    Fields:
        header: The fields of `surrogate.json`.
        weights: The learned arrays, by name.
        graph: The serialised ONNX graph, if there is one.
        folder: Where it was read from, for messages.
        error_bars: The arrays of its error bars, if it has any.
    """

    header: Header
    weights: dict[str, np.ndarray]
    graph: bytes | None
    folder: Path | None = None
    error_bars: dict[str, np.ndarray] = field(default_factory=dict)


def write_folder(folder: Path, stored: StoredSurrogate, extra_files: Mapping[str, bytes]) -> None:
    """Write the whole folder at once, with further files such as the report."""
    files = {WEIGHTS: array_bytes(stored.weights)}
    if stored.graph:
        files[GRAPH] = stored.graph
    if stored.error_bars:
        files[ERROR_BARS] = array_bytes(stored.error_bars)
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    header = {"format_version": FORMAT_VERSION, "sha256": checksums, **stored.header}
    # `json` cannot write a NumPy scalar, as a seed may be, so `default` converts it to Python's
    # type.
    header_text = json.dumps(header, indent=1, default=np.generic.item)
    files[HEADER] = f"{header_text}\n".encode()
    files.update(extra_files)
    with _FORMAT.replacing(folder) as temporary:
        for name, data in files.items():
            (temporary / name).write_bytes(data)


def opening(folder: Path) -> AbstractContextManager[None]:
    """A context in which a missing file or field becomes an error that names the folder."""
    return explaining_read_errors(folder / HEADER, "stored surrogate")


def read_header(folder: Path) -> Header:
    """Read only the header, and check that this release understands its format."""
    with opening(folder):
        header = json.loads((folder / HEADER).read_bytes())
        check_format(header, FORMAT_VERSION, folder / HEADER)
    return header


def read_folder(folder: Path) -> StoredSurrogate:
    """Read the header and the other files, whose checksums it has."""
    header = read_header(folder)
    with opening(folder):
        checksums = header["sha256"]
        graph = None
        if GRAPH in checksums:
            graph = _read_verified(folder / GRAPH, checksums[GRAPH])
        weights = _read_verified(folder / WEIGHTS, checksums[WEIGHTS])
        error_bars = {}
        if ERROR_BARS in checksums:
            arrays = _read_verified(folder / ERROR_BARS, checksums[ERROR_BARS])
            error_bars = safetensors.numpy.load(arrays)
        return StoredSurrogate(header, safetensors.numpy.load(weights), graph, folder, error_bars)


def _read_verified(path: Path, checksum: str) -> bytes:
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != checksum:
        raise UserError(f"{path}: damaged; it is not the file that was saved")
    return data


_FORMAT = FolderFormat(
    "surrogate", HEADER, (WEIGHTS, GRAPH, ERROR_BARS, REPORT, C_SOURCE, RESULT), read_folder
)


def check_destination(folder: Path) -> None:
    """Refuse a place where a surrogate cannot be saved, or would destroy something else."""
    _FORMAT.check(folder)
