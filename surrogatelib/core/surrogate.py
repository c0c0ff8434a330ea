"""A trained surrogate, and the folder that stores one."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
import safetensors.numpy

from surrogatelib.core.boxes import Columns
from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.graphs import load_graph
from surrogatelib.core.program import Inputs
from surrogatelib.core.replacing import FolderFormat
from surrogatelib.core.store import array_bytes, check_format, reading

FORMAT_VERSION = 1
_HEADER, _WEIGHTS, _GRAPH = "surrogate.json", "weights.safetensors", "network.onnx"
REPORT, C_SOURCE = "report.html", "surrogate.c"
_HEADER_FIELDS = ("input_space", "normalisation", "metrics", "provenance", "spec", "settings")


@dataclass(frozen=True)
class Retraining:
    """What a technique asks of `Surrogate.retrain`.

    Fields:
        name: What progress messages call the run.
        seed: Fixes the order of batches, and any random weights.
        from_scratch: Keep the encoder and the network's shape, but none of the weights.
        rows: Plan the run as for this many rows, so that folds and the whole share their epochs.
        stop: End after this epoch.
        anchors: Inputs with the outputs that the surrogate should stay close to.
        drift_penalty: The weight of the error on the anchors, beside 1 for the training rows.
    """

    name: str
    seed: int = 0
    from_scratch: bool = False
    rows: int | None = None
    stop: int | None = None
    anchors: Examples | None = None
    drift_penalty: float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Surrogate(ABC):
    """A learned stand-in for a program. Each pair of encoder and network is one subclass."""

    encoder: ClassVar[str]
    network: ClassVar[str]

    input_space: dict[str, Any]
    settings: dict[str, Any]
    weights: dict[str, np.ndarray]
    graph: bytes | None = None
    normalisation: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    spec: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<surrogate: {self.encoder} → {self.network}, {self.size:,} weights>"

    def __getstate__(self) -> dict[str, Any]:
        """What a copy or a pickle holds. Cached values, such as an ONNX session, are made again."""
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(value.size for value in self.weights.values())

    @property
    def operations(self) -> float | None:
        """A count of the work in one prediction, if this kind of surrogate has one."""
        return None

    @property
    def columns(self) -> Columns | None:
        """The names of its inputs and outputs, if those are rows of numbers."""
        return None

    @cached_property
    def _run_graph(self) -> Callable[[np.ndarray], np.ndarray]:
        if self.graph is None:
            raise UserError(f"this surrogate has lost its {_GRAPH}")
        return load_graph(self.graph)

    @abstractmethod
    def predict(self, inputs: Inputs) -> np.ndarray:
        """The prediction for each input, in order; NaN for an input that is not valid."""

    @abstractmethod
    def retrain(self, training: Examples, validation: Examples | None, how: Retraining) -> Self:
        """A copy trained on these examples, at the epoch that validates best or else the last.

        Its `metrics["history"]` has a row for each epoch, with the `validation_mape`, or the like
        for the metric in its `spec`.
        """

    def save(self, folder: str | Path, report: str = "", c_source: str = "") -> None:
        """Write the surrogate as a folder, all at once. Only an unedited surrogate is replaced.

        A `report` is a page of HTML to keep beside it, and `c_source` the same network in C.
        """
        files = {_WEIGHTS: array_bytes(self.weights)}
        if self.graph:
            files[_GRAPH] = self.graph
        header = {
            "format_version": FORMAT_VERSION,
            "encoder": self.encoder,
            "network": self.network,
            "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in files.items()},
        } | {name: getattr(self, name) for name in _HEADER_FIELDS}
        # A seed or a width that came from a NumPy array is no number to `json`.
        files[_HEADER] = json.dumps(header, indent=1, default=np.generic.item).encode() + b"\n"
        if report:
            files[REPORT] = report.encode()
        if c_source:
            files[C_SOURCE] = c_source.encode()
        with _FORMAT.replacing(Path(folder)) as temporary:
            for name, data in files.items():
                (temporary / name).write_bytes(data)


class Candidate(Protocol):
    """A model that a technique may train: an encoder, a network and a schedule."""

    @property
    def name(self) -> str:
        """What reports call it."""

    def fit(self, training: Examples, validation: Any, seed: int) -> Surrogate:
        """Train on `training`. `validation` has examples to stop by, or is None among folds."""


Kind = TypeVar("Kind", bound=Surrogate)


def stored_encoder(folder: Path) -> str:
    """The name of a stored surrogate's encoder, which tells its domain."""
    with reading(folder / _HEADER, "stored surrogate"):
        return str(_read_header(folder)["encoder"])


def read_surrogate(folder: Path, kinds: Iterable[type[Kind]]) -> Kind:
    """Open a stored surrogate, which must be of one of these kinds. No stored code is run."""
    header, files = _read_files(folder)
    with reading(folder / _HEADER, "stored surrogate"):
        names = header["encoder"], header["network"]
        kind = next((kind for kind in kinds if (kind.encoder, kind.network) == names), None)
        if kind is None:
            raise UserError(f"{folder}: a surrogate of kind {'/'.join(names)} cannot be used here")
        return kind(
            weights=safetensors.numpy.load(files[_WEIGHTS]),
            graph=files.get(_GRAPH),
            **{name: header[name] for name in _HEADER_FIELDS},
        )


def _read_header(folder: Path) -> dict[str, Any]:
    header = json.loads((folder / _HEADER).read_bytes())
    check_format(header, FORMAT_VERSION, folder / _HEADER)
    return header


def _read_files(folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The header, and the weights and graph that it vouches for."""
    with reading(folder / _HEADER, "stored surrogate"):
        header = _read_header(folder)
        files = {}
        for name in sorted({_WEIGHTS, _GRAPH} & set(header["sha256"])):
            files[name] = (folder / name).read_bytes()
            if hashlib.sha256(files[name]).hexdigest() != header["sha256"][name]:
                raise UserError(f"{folder / name}: damaged; it is not the file that was saved")
        return header, files


_FORMAT = FolderFormat("surrogate", _HEADER, (_WEIGHTS, _GRAPH, REPORT, C_SOURCE), _read_files)


def check_destination(folder: Path) -> None:
    """Refuse a place where a surrogate cannot be saved, or would destroy something else."""
    _FORMAT.check(folder)
