"""`NumericSurrogate`, the fitted surrogate that `compile` returns for a numeric program.

It is a sequence of parts (see `parts`), each of which is a fitted model. The first parts set the
outputs, and any later ones are corrections that `adapt` appended. All the parts are joined into one
ONNX graph, which `predict` runs. This module also adapts, saves and loads the surrogate.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from surrogatelib.core.array_metrics import metric_for
from surrogatelib.core.derivatives import complex_step
from surrogatelib.core.examples import Examples
from surrogatelib.core.io.surrogate_folders import Header, StoredSurrogate
from surrogatelib.core.metrics import metric_named
from surrogatelib.core.scores import Goal, TriedCorrection
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.core.surrogate import Retraining, Surrogate
from surrogatelib.core.timing import on_one_thread
from surrogatelib.numeric.export.builder import FormulaBuilder, SymbolicMatrix
from surrogatelib.numeric.export.evaluation import evaluate
from surrogatelib.numeric.models import corrections
from surrogatelib.numeric.models.flags import flag_masks, flags
from surrogatelib.numeric.models.graph import describe
from surrogatelib.numeric.models.parts import Arrays, Part, part_class
from surrogatelib.numeric.models.recipes import Recipe
from surrogatelib.numeric.models.scaling import Link
from surrogatelib.numeric.models.training_set import TrainingSet

# A batch is fastest when the numbers that the graph holds for it fit in the CPU's cache.
_NUMBERS_IN_CACHE = 2**16
_SMALLEST_BATCH = 64
# The graph is assumed to hold at least this many numbers for each row, however small the model is.
_LEAST_WIDTH = 32

# This replaces an error that is not finite, which JSON cannot hold.
_WORST_ERROR = 1e30


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NumericSurrogate(Surrogate):
    """A model of a numeric program, followed by any corrections from adapting it.

    Fields:
        columns: Its `inputs`, as the `Box` that it was trained on, and the names of its `outputs`.
        model: The candidate that made it, as the name of a class and its arguments.
        parts: The fitted models, in the order in which they change the outputs.
        correction: In words, what its last adaptation did.

    Example:
        >>> from surrogatelib import Examples, numeric
        >>> rows = np.linspace(0, 2, 20)[:, None]
        >>> surrogate = numeric.Polynomial(2).fit(Examples(rows, rows[:, 0] ** 2), None, seed=0)
        >>> surrogate.predict([[1.5], [3.0]]).round(3)
        array([2.25, 9.  ])
        >>> surrogate.flags([[1.5], [3.0]])
        ['', 'x1']
    """

    # `Surrogate` registers the class under these two names, by which a saved folder is loaded.
    encoder = "columns"
    network = "parts"
    input_kind = "numbers"

    # A bare `field()` cancels the base class's default of None, and so makes `columns` required.
    columns: Columns = field()
    model: Recipe
    parts: tuple[Part, ...] = ()
    correction: str | None = None

    @classmethod
    def of_parts(
        cls, parts: Sequence[Part], *, columns: Columns, model: Recipe, metric: str
    ) -> Self:
        """Build a surrogate from parts, which the candidate `model` fitted to minimise `metric`."""
        return cls(columns=columns, model=model, goal=Goal(metric=metric)).with_parts(parts)

    def with_parts(self, parts: Sequence[Part]) -> Self:
        """Return a copy with these parts in place of its own, and no `metrics` or error bars."""
        weights = {
            f"{number}/{name}": np.asarray(array, order="C")
            for number, part in enumerate(parts)
            for name, array in part.arrays.items()
        }
        changed = replace(self, parts=tuple(parts), weights=weights, metrics={}, error_bars=None)
        return replace(changed, graph=changed._to_onnx())

    @classmethod
    def unexported(cls, stored: StoredSurrogate) -> Self:
        """Make one from stored data that has no graph, since it was inside another surrogate."""
        return cls(**cls._fields_from(stored))

    def describe(self, graph: FormulaBuilder, inputs: SymbolicMatrix) -> SymbolicMatrix:
        """Write the whole surrogate as a formula, whose result has the shape (n_outputs, batch)."""
        return describe(graph, inputs, self.columns, self.parts)

    def formula(self) -> tuple[FormulaBuilder, SymbolicMatrix]:
        """A new graph with the surrogate written in it, and its result."""
        graph = FormulaBuilder()
        return graph, self.describe(graph, graph.inputs())

    @property
    def onnx(self) -> bytes | None:
        """Its serialised ONNX graph, or None if a part calls Python."""
        return self.graph

    def _to_onnx(self) -> bytes | None:
        from surrogatelib.numeric.export.onnx_graph import to_onnx

        graph, outputs = self.formula()
        if graph.calls_python:
            return None
        return to_onnx(graph.operations, outputs, len(self.columns.inputs), self.columns.width)

    def predict(self, inputs: Any) -> np.ndarray:
        """Predict the outputs.

        Args:
            inputs: Rows of shape (n_rows, n_inputs), or a table or dict of columns by name.

        Returns:
            An array of shape (n_rows,), or (n_rows, n_outputs) for several outputs. It is NaN where
            an input is not a number, or is none of its choices.
        """
        rows = self.columns.rows(inputs)
        if not len(rows):
            n_outputs = len(self.columns.outputs)
            return np.empty((0, n_outputs) if n_outputs > 1 else 0)
        size = self._batch_size
        starts = range(0, len(rows), size)
        batches = [self._run_batch(rows[start : start + size]) for start in starts]
        outputs = np.concatenate(batches)
        outputs[~self._is_valid(rows)] = np.nan
        return outputs

    def _is_valid(self, rows: np.ndarray) -> np.ndarray:
        """Which rows hold only numbers and known choices."""
        is_finite = np.isfinite(rows)
        is_valid = np.ones(len(rows), bool) if is_finite.all() else is_finite.all(axis=1)
        for values, limits in zip(rows.T, self.columns.inputs.ranges.values(), strict=True):
            if limits.choices:
                is_valid &= limits.contains(values)
        return np.asarray(is_valid)

    @cached_property
    def _run_batch(self) -> Callable[[np.ndarray], np.ndarray]:
        if self.graph is None:  # a part calls Python, so there is no ONNX graph
            graph, outputs = self.formula()
            return partial(evaluate, graph.operations, outputs)
        return self._run_graph

    def _slopes(self, box: Box, rows: np.ndarray) -> np.ndarray:
        if self._smooth_formula is None:
            return super()._slopes(box, rows)
        size = self._batch_size
        batches = [rows[start : start + size] for start in range(0, len(rows), size)]
        return np.concatenate([complex_step(self._smooth_formula, box, batch) for batch in batches])

    @cached_property
    def _smooth_formula(self) -> Callable[[np.ndarray], np.ndarray] | None:
        graph, outputs = self.formula()
        return partial(evaluate, graph.operations, outputs) if graph.is_smooth else None

    @cached_property
    def _batch_size(self) -> int:
        width = max([_LEAST_WIDTH, *(part.width for part in self.parts)])
        return max(_SMALLEST_BATCH, _NUMBERS_IN_CACHE // width)

    @property
    def operations(self) -> float | None:
        """The estimated nanoseconds for one prediction, or None if a part has no estimate."""
        counts = [part.operations for part in self.parts if part.operations is not None]
        return float(sum(counts)) if len(counts) == len(self.parts) else None

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(part.size for part in self.parts)

    @property
    def constants(self) -> dict[str, float | str]:
        """The value of each input that never varied in the past runs that it was made from."""
        return dict(self.coverage.constants)

    def outside(self, inputs: Any) -> np.ndarray:
        """For each row, whether it is outside the region that was validated. `flags` says why."""
        masks = flag_masks(self, inputs)
        return np.any(list(masks.values()), axis=0)

    def flags(self, inputs: Any) -> list[str]:
        """For each row, name any inputs that are outside the region that was validated.

        Such an input is out of range, or is not at the one value that it had in a table of past
        runs. Or the table had only a few values of it, and predictions between them could not be
        validated. A row in an empty part of a table's ranges has the flag `(far from every run)`,
        and one in a region where runs failed has `(where the program fails)`.
        """
        return flags(self, inputs)

    def retrain(self, training: Examples, validation: Examples | None, how: Retraining) -> Self:
        """Fit each form of correction, and return a copy with the one that validates best.

        The corrections are ordered from the least flexible to the most, and play the role of a
        network's epochs. Only the first `how.stop` are considered. With no validation rows, the
        last of those is used.

        Args:
            training: The measurements to fit.
            validation: The measurements by which to choose a correction, or None.
            how: The seed, where to stop, any penalty for drift, and whether to fit from scratch.
        """
        metric = metric_named(self.goal.metric)
        rows, labels = corrections.with_anchors(training, how)
        measurements = TrainingSet(
            columns=self.columns, rows=rows, labels=labels, metric=metric, seed=how.seed
        )
        fits = list(self._ways_to_adapt(measurements, how).items())[: how.stop]
        if not validation:
            fits = fits[-1:]
        with on_one_thread():
            tried = [replace(fit(), correction=name) for name, fit in fits]
        if not validation:
            return tried[0]

        errors = [surrogate._error_on(validation) for surrogate in tried]
        record = [
            TriedCorrection(name=name, validation_error=error)
            for (name, _), error in zip(fits, errors, strict=True)
        ]
        return replace(tried[int(np.argmin(errors))], metrics={"corrections": record})

    def _ways_to_adapt(
        self, measurements: TrainingSet, how: Retraining
    ) -> dict[str, Callable[[], Self]]:
        """Name each way to adapt, with a function that fits the adapted surrogate."""
        if how.from_scratch:
            return {"from scratch": lambda: self.with_parts(self.model.refit(measurements))}
        predicted = self.predict(measurements.rows).reshape(measurements.labels.shape)
        fits = corrections.ways_to_adapt(self.parts, predicted, measurements)

        return {name: partial(self._with_fitted, fit_parts) for name, fit_parts in fits.items()}

    def _with_fitted(self, fit_parts: Callable[[], list[Part]]) -> Self:
        return self.with_parts(fit_parts())

    def _error_on(self, examples: Examples) -> float:
        metric = metric_for(self.goal.metric, self.columns).scaled_to(examples.labels)
        with np.errstate(all="ignore"):
            error = metric.error(self.predict(examples.inputs), examples.labels)
        return float(np.nan_to_num(error, nan=_WORST_ERROR, posinf=_WORST_ERROR))

    @property
    def validation_curve(self) -> list[float]:
        """The validation error of each correction that its last `retrain` tried."""
        return [tried["validation_error"] for tried in self.metrics["corrections"]]

    @property
    def adapted_by(self) -> str | None:
        """The correction that its last `retrain` chose."""
        return self.correction

    def _with_own_fields(self, header: Header) -> Header:
        parts = [_written_part(part) for part in self.parts]
        settings: Header = {"model": self.model.to_dict(), "parts": parts}
        if self.correction:
            settings["remedy"] = self.correction  # "remedy" is the stored format's key for it
        links = [[asdict(link) for link in part.links] for part in self.parts]
        return header | {"settings": settings, "normalisation": {"links": links}}

    @classmethod
    def _read_own_fields(cls, stored: StoredSurrogate) -> dict[str, Any]:
        settings = stored.header["settings"]
        return {
            "model": Recipe.from_dict(settings["model"]),
            "parts": _read_parts(stored),
            "correction": settings.get("remedy"),
        }


def _written_part(part: Part) -> Header:
    return {"kind": part.stored_kind(), "logs": list(part.logs), "outputs": list(part.outputs)}


def _read_parts(stored: StoredSurrogate) -> tuple[Part, ...]:
    """Rebuild each part from its entries in the stored settings, links and weights."""
    written_parts = stored.header["settings"]["parts"]
    written_links = stored.header["normalisation"]["links"]
    arrays: list[Arrays] = [{} for _ in written_parts]
    for key, array in stored.weights.items():
        number, name = key.split("/", 1)  # a key is the part's index and the array's name
        if number.isdigit():
            arrays[int(number)][name] = array

    parts = []
    for written, links, own_arrays in zip(written_parts, written_links, arrays, strict=True):
        part = part_class(written["kind"], stored.folder)(
            logs=tuple(written["logs"]),
            outputs=tuple(written["outputs"]),
            links=tuple(Link(**link) for link in links),
            arrays=own_arrays,
        )
        parts.append(part)
    return tuple(parts)
