"""A trained surrogate, and a candidate: the recipe that trains one."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self, TypeVar, get_type_hints, runtime_checkable

import msgspec
import numpy as np

from surrogatelib.core.derivatives import secant
from surrogatelib.core.error_bars import ErrorBars
from surrogatelib.core.errors import UserError, suggest
from surrogatelib.core.examples import Examples
from surrogatelib.core.io import surrogate_folders
from surrogatelib.core.io.onnx_runtime import load_graph
from surrogatelib.core.io.provenance import Provenance
from surrogatelib.core.io.surrogate_folders import Header, StoredSurrogate
from surrogatelib.core.program import Inputs
from surrogatelib.core.registry import Registry
from surrogatelib.core.scores import Goal, Metrics
from surrogatelib.core.spaces.arrays import ArrayLayout
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.core.spaces.coverage import Coverage

_KINDS: Registry["Surrogate"] = Registry("surrogate")

Kind = TypeVar("Kind", bound="Surrogate")


@dataclass(frozen=True)
class Retraining:
    """What a technique asks of `Surrogate.retrain`.

    Fields:
        name: What progress messages call the run.
        seed: Fixes the order of batches, and any random weights.
        from_scratch: Keep the encoder and the network's shape, but none of the weights.
        rows: Plan the run as for this many rows, so that folds and the whole share their epochs.
        stop: End after this many steps: epochs for a network, or else corrections.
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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Surrogate(ABC):
    """A learned stand-in for a program.

    Each kind of surrogate is a subclass, and a frozen dataclass too. It gives itself a pair of
    names, `encoder` and `network`, and defines `predict`. Defining the class registers it, so
    `save` and `surrogatelib.load` then work for it. Its arrays belong in `weights`. Any fields that
    it adds are stored as JSON, and checked against their annotations when they are read.

    Fields:
        weights: The learned arrays, by name.
        graph: The whole model as an ONNX graph, if it has one.
        columns: Its `inputs`, as the `Box` that it was trained on, and the names of its `outputs`.
            None if its inputs are not rows of numbers.
        coverage: Which inputs within those ranges its validation covers.
        error_bars: What `predict_interval` needs, if `compile` or `adapt` calibrated it.
        goal: The `Goal` that it was trained for.
        metrics: The `Metrics` that were measured of it.
        provenance: Its `Provenance`, which says how it was made.

    Example:
        >>> from dataclasses import dataclass
        >>> import numpy as np
        >>> @dataclass(frozen=True, kw_only=True)
        ... class Power(Surrogate):
        ...     encoder = "numbers"
        ...     network = "power"
        ...     exponent: int
        ...
        ...     def predict(self, inputs):
        ...         return self.weights["factor"] * np.asarray(inputs) ** self.exponent
        >>> Power(exponent=2, weights={"factor": np.array([3.0])}).save("power")
        >>> Surrogate.load("power").predict([1, 2])
        array([ 3., 12.])
    """

    encoder: ClassVar[str]  # how it reads an input
    network: ClassVar[str]  # the model that follows the encoder
    input_kind: ClassVar[str | None] = None  # what an input is, in words

    weights: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    graph: bytes | None = field(default=None, repr=False)
    columns: Columns | None = field(default=None, repr=False)
    coverage: Coverage = field(default_factory=Coverage, repr=False)
    error_bars: ErrorBars | None = field(default=None, repr=False)
    goal: Goal = field(default_factory=Goal, repr=False)
    metrics: Metrics = field(default_factory=Metrics, repr=False)
    provenance: Provenance = field(default_factory=Provenance, repr=False)

    def __init_subclass__(cls, **options: Any) -> None:
        """Register each subclass that names itself."""
        super().__init_subclass__(**options)
        if cls._has_own_names():
            _KINDS.add(f"{cls.encoder}/{cls.network}", cls)

    @classmethod
    def _has_own_names(cls) -> bool:
        """Whether the class has both names, and did not just inherit the pair from another kind."""
        has_both = hasattr(cls, "encoder") and hasattr(cls, "network")
        sets_one = "encoder" in vars(cls) or "network" in vars(cls)
        return has_both and sets_one

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {self.size:,} weights>"

    def __getstate__(self) -> dict[str, Any]:
        """What a copy or a pickle holds. Cached values, such as an ONNX session, are made again."""
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    @abstractmethod
    def predict(self, inputs: Inputs) -> np.ndarray:
        """Predict the program's output for each input.

        Returns:
            An array of shape (n_inputs,), or (n_inputs, n_outputs) for several outputs. It is NaN
            for an input that is not valid.
        """

    def predict_interval(self, inputs: Any, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """For each input, an interval that should hold what the program gives.

        They are conformal intervals: narrow where the surrogate's errors were small, and wide where
        they were not. On average they hold the share `level` of new inputs that are drawn like the
        ones it was tested on. Nothing is promised for one input, or for a flagged row. For a noisy
        program they are for one run, and for an adapted surrogate they are for a measurement.

        Args:
            inputs: As for `predict`.
            level: The share of outputs that should be inside, such as 0.9.

        Returns:
            The low ends and the high ends, each in the shape that `predict` gives.
        """
        bars = self.calibrated_error_bars()
        columns = self._numeric_columns("given intervals")
        rows = columns.rows(inputs)
        predicted = np.asarray(self.predict(rows), float)
        sizes = columns.layout.sizes if columns.layout else []
        with np.errstate(invalid="ignore"):
            half_widths = bars.half_widths(self.expected_errors(rows, predicted), level, sizes)
        half_widths = half_widths.reshape(predicted.shape)
        return predicted - half_widths, predicted + half_widths

    def expected_errors(self, rows: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """The typical size of its error at these rows, for which it gave `predicted`.

        Returns:
            An array of shape (n_rows, n_outputs), in the outputs' units or, for arrays, the metric.
        """
        output_count = len(self._numeric_columns("given intervals").outputs)
        by_output = predicted.reshape(len(rows), self.output_width)[:, :output_count]
        with np.errstate(all="ignore"):
            return self.calibrated_error_bars().error_map(*self.on_error_map(rows), by_output)

    def on_error_map(self, rows: np.ndarray) -> tuple[Box, np.ndarray]:
        """The box in which its errors are mapped, and these rows in that box."""
        return self._numeric_columns("given intervals").inputs, rows

    def calibrated_error_bars(self) -> ErrorBars:
        """Its `error_bars`, or else an error that says how to get some."""
        self._numeric_columns("given intervals")
        if self.error_bars is None:
            raise UserError(
                "this surrogate has no error bars, which intervals and a guard need. It was stored "
                "by an earlier release, or fitted with no rows held out. Compile it again to get "
                "them or, if it was adapted, adapt it again"
            )
        return self.error_bars

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """Call a surrogate of a numeric program as if it were the function.

        Its inputs are given by name, or in order. Arrays are broadcast against one another.

        Returns:
            A float, or an array of the inputs' shape. An output that is an array adds its own
            dimensions. For several outputs, a dict of those.
        """
        return call_on_rows(self.predict, self._numeric_columns("called"), arguments, keywords)

    def gradient(self, inputs: Any) -> np.ndarray:
        """The derivative of each output by each input, in the program's own units.

        It is exact for a polynomial, a Gaussian process or a network. For trees, and any other
        kind, it is the slope across a hundredth of the input's range on either side.

        Args:
            inputs: As for `predict`.

        Returns:
            An array of shape (n_rows, n_inputs), or (n_rows, n_outputs, n_inputs) for several
            outputs. It is NaN for an input with choices, and wherever `predict` gives NaN.
        """
        columns = self._numeric_columns("differentiated")
        rows = columns.rows(inputs)
        slopes = np.full((len(rows), columns.width, len(columns.inputs)), np.nan)
        is_valid = np.isfinite(rows).all(axis=1)
        if is_valid.any():
            slopes[is_valid] = self._slopes(columns.inputs, rows[is_valid])
        return slopes[:, 0] if columns.width == 1 else slopes

    def _slopes(self, box: Box, rows: np.ndarray) -> np.ndarray:
        """The gradient at finite rows, of shape (n_rows, n_outputs, n_inputs)."""
        return secant(self.predict, box, rows)

    def outside(self, inputs: Any) -> np.ndarray:
        """For each row, whether it is outside the region that was validated."""
        columns = self._numeric_columns("checked against ranges")
        return np.any(list(self.unvouched(columns.rows(inputs)).values()), axis=0)

    def unvouched(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """For each flag, such as an input's name, a mask of the rows that have it."""
        return self.coverage.unvouched(self.run_box, rows)

    @property
    def run_box(self) -> Box:
        """The ranges of the inputs that one run of its program takes. Its rows begin with those."""
        return self._numeric_columns("checked against ranges").inputs

    @property
    def output_width(self) -> int:
        """How many numbers it gives for each input."""
        return self.columns.width if self.columns else 1

    def sampled_outputs(self, rows: np.ndarray) -> list[np.ndarray]:
        """For rows of the `run_box`, some numbers of each output, of shape (n_rows, n_sampled)."""
        return list(np.reshape(self.predict(rows), (len(rows), -1)).T[:, :, None])

    def _numeric_columns(self, action: str) -> Columns:
        if self.columns is None:
            raise UserError(f"only a surrogate of a numeric program can be {action}; use `predict`")
        return self.columns

    def retrain(self, training: Examples, validation: Examples | None, how: Retraining) -> Self:
        """Train a copy further, in steps. A kind that defines this can be adapted.

        Args:
            training: The examples to learn from.
            validation: The examples that choose which step to keep. With None, the last is kept.
            how: The seed, where to start and stop, and any penalty for drift.

        Returns:
            The copy. A network's `metrics["history"]` has a row for each epoch, with the
            `validation_mape`, or the like for the metric of its `goal`. Without a history, the
            whole retraining counts as one step.
        """
        raise UserError(f"a {type(self).__name__} cannot be adapted, since it defines no `retrain`")

    @property
    def validation_curve(self) -> list[float]:
        """The validation error after each step of its last `retrain`, if that kept a history."""
        history = self.metrics.get("history", [])
        return [epoch[f"validation_{self.goal.metric}"] for epoch in history]

    @property
    def adapted_by(self) -> str | None:
        """In words, what its last `retrain` did, for a kind that has several ways to adapt."""
        return None

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(array.size for array in self.weights.values())

    @property
    def operations(self) -> float | None:
        """A count of the work in one prediction. With None, `compile` goes by the measured time."""
        return None

    @cached_property
    def _run_graph(self) -> Callable[[np.ndarray], np.ndarray]:
        if self.graph is None:
            raise UserError(f"this surrogate has lost its {surrogate_folders.GRAPH}")
        return load_graph(self.graph)

    def save(self, folder: str | Path, report: str = "", c_source: str = "") -> None:
        """Write the surrogate as a folder, all at once. Only an unedited surrogate is replaced.

        Args:
            folder: Where to write it.
            report: A page of HTML to keep beside it, as `report.html`.
            c_source: The same model in C, to keep as `surrogate.c`.
        """
        texts = {surrogate_folders.REPORT: report, surrogate_folders.C_SOURCE: c_source}
        extra_files = {name: text.encode() for name, text in texts.items() if text}
        surrogate_folders.write_folder(Path(folder), self.stored(), extra_files)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Open a saved surrogate of this class or a subclass. No stored code is run."""
        folder = Path(folder)
        return cls.from_stored(surrogate_folders.read_folder(folder), folder)

    @classmethod
    def from_stored(cls, stored: StoredSurrogate, folder: Path) -> Self:
        """The inverse of `stored`. Messages name the `folder` that the data came from."""
        with surrogate_folders.opening(folder):
            name = f"{stored.header['encoder']}/{stored.header['network']}"
            kind = _find_kind(name, cls, folder)
            return kind(**kind._fields_from(stored))

    def stored(self) -> StoredSurrogate:
        """The surrogate as plain data, which is what `save` writes."""
        if not self._has_own_names():
            raise UserError(
                f"a {type(self).__name__} cannot be saved until its class has an `encoder` and a "
                "`network` of its own: the two names by which it is found again"
            )
        header = {
            "encoder": self.encoder,
            "network": self.network,
            "input_space": self._input_space(),
            "normalisation": {},
            "metrics": self._checked_metrics(),
            "provenance": _written_provenance(self.provenance),
            "spec": asdict(self.goal, dict_factory=_without_none),
            "settings": {},
        }
        error_bars = self.error_bars.to_arrays() if self.error_bars else {}
        header = self._with_own_fields(header)
        return StoredSurrogate(header, self.weights, self.graph, error_bars=error_bars)

    def _checked_metrics(self) -> Metrics:
        """The metrics, unless `load` would refuse or drop one of them."""
        try:
            plain = msgspec.to_builtins(self.metrics, enc_hook=np.generic.item)
            readable = msgspec.convert(plain, Metrics)
        except (TypeError, ValueError) as error:
            raise UserError(f"this surrogate's `metrics` cannot be saved: {error}") from None
        unknown = [name for name in self.metrics if name not in readable]
        if unknown:
            raise UserError(
                f"{unknown[0]!r} is not one of the `Metrics`, so it cannot be saved there. Keep it "
                "in a field of your own class"
            )
        return plain

    def _input_space(self) -> Header:
        space: Header = {}
        if self.input_kind:
            space["kind"] = self.input_kind
        if self.columns:
            space["inputs"] = self.columns.inputs.to_dict()
            space["outputs"] = list(self.columns.outputs)
            if self.columns.units:
                space["units"] = dict(self.columns.units)
            if self.columns.layout:
                space["layout"] = self.columns.layout.to_dict()
        return space | self.coverage.to_dict()

    @classmethod
    def _fields_from(cls, stored: StoredSurrogate) -> dict[str, Any]:
        """The arguments that make the stored surrogate again."""
        header = stored.header
        space = header["input_space"]
        columns = None
        if "inputs" in space:
            layout = ArrayLayout.from_dict(space["layout"]) if "layout" in space else None
            outputs = tuple(space["outputs"])
            columns = Columns(Box(space["inputs"]), outputs, space.get("units", {}), layout)
        return {
            "weights": stored.weights,
            "graph": stored.graph,
            "columns": columns,
            "coverage": Coverage.from_dict(space),
            "error_bars": ErrorBars.from_arrays(stored.error_bars) if stored.error_bars else None,
            "goal": msgspec.convert(header["spec"], Goal),
            "metrics": msgspec.convert(header["metrics"], Metrics),
            "provenance": msgspec.convert(header["provenance"], Provenance),
            **cls._read_own_fields(stored),
        }

    def _with_own_fields(self, header: Header) -> Header:
        """The header with the fields that the subclass adds. By default they are its `settings`."""
        types = get_type_hints(type(self))
        settings = {}
        for name in self._own_field_names():
            try:
                settings[name] = _as_json(getattr(self, name), types[name])
            except (TypeError, ValueError):
                raise UserError(
                    f"a {type(self).__name__} cannot be saved: its field {name!r} is not plain "
                    "data of the type that it is annotated with. Keep arrays in `weights`"
                ) from None
        return header | {"settings": settings}

    @classmethod
    def _read_own_fields(cls, stored: StoredSurrogate) -> dict[str, Any]:
        """The inverse of `_with_own_fields`."""
        settings = stored.header["settings"]
        types = get_type_hints(cls)
        names = [name for name in cls._own_field_names() if name in settings]
        return {name: msgspec.convert(settings[name], types[name]) for name in names}

    @classmethod
    def _own_field_names(cls) -> list[str]:
        shared_names = {shared.name for shared in fields(Surrogate)}
        return [own.name for own in fields(cls) if own.name not in shared_names]


@runtime_checkable
class Candidate(Protocol):
    """A model that a technique may train: an encoder, a network and a schedule."""

    @property
    def name(self) -> str:
        """What reports call it."""

    def fit(self, training: Examples, validation: Any, seed: int) -> Surrogate:
        """Train a surrogate. The same examples and seed give the same one.

        Args:
            training: The examples to learn from.
            validation: `Examples` that may choose when to stop; None in a cross-validation.
            seed: Fixes the initial weights and the order of the batches.
        """


def call_on_rows(
    predict: Callable[[np.ndarray], np.ndarray],
    columns: Columns,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    """Make a call, as `Surrogate.__call__` describes it, by a function of rows."""
    inputs = _by_name(list(columns.inputs.ranges), arguments, keywords)
    try:
        arrays = np.broadcast_arrays(*inputs.values())
    except ValueError:
        raise UserError("the inputs' arrays have shapes that do not match") from None
    rows = columns.rows(dict(zip(inputs, map(np.ravel, arrays), strict=True)))
    shape = arrays[0].shape
    by_name = columns.by_name(predict(rows).reshape(len(rows), columns.width))
    shaped = {name: values.reshape(shape + values.shape[1:]) for name, values in by_name.items()}
    outputs = {name: values if values.ndim else float(values) for name, values in shaped.items()}
    return outputs if len(outputs) > 1 else outputs[columns.outputs[0]]


def _by_name(
    names: list[str], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> dict[str, Any]:
    """The arguments of a call, in the order of `names`. A name need not be an identifier."""
    if len(arguments) > len(names):
        raise UserError(f"the surrogate takes {len(names)} inputs: {', '.join(names)}")
    given = dict(zip(names, arguments, strict=False))
    for name in keywords:
        if name not in names:
            raise UserError(f"the surrogate has no input {name!r}; {suggest(name, names)}")
        if name in given:
            raise UserError(f"the input {name} is given twice")
    given |= keywords
    missing = [name for name in names if name not in given]
    if missing:
        raise UserError(f"the surrogate also needs {', '.join(missing)}; `predict` takes a table")
    return {name: given[name] for name in names}


def _find_kind(name: str, base: type[Kind], folder: Path) -> type[Kind]:
    """The registered class of this name, which must be `base` or a subclass of it."""
    kind = _KINDS.get(name)
    if kind is not None and issubclass(kind, base):
        return kind
    if base is Surrogate:
        raise _KINDS.unknown(name, folder)
    raise UserError(f"{folder}: a surrogate of kind {name} cannot be used here")


def _as_json(value: Any, annotation: Any) -> Any:
    """The value as JSON holds it. Raises ValueError if reading that would give another value."""
    builtins = msgspec.to_builtins(value, enc_hook=np.generic.item)
    plain = json.loads(json.dumps(builtins))
    if msgspec.convert(plain, annotation) != value:
        raise ValueError(value)
    return plain


def _without_none(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in items if value is not None}


def _written_provenance(provenance: Provenance) -> Header:
    """The fields that apply, and always the `program`, which is null for past runs."""
    written = asdict(provenance, dict_factory=_without_none)
    if provenance.original:
        written["original"] = _written_provenance(provenance.original)
    return {"program": None} | written
