"""`ArraySurrogate`, which predicts whole arrays, and the candidate that fits one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from surrogatelib.core.examples import Examples
from surrogatelib.core.io.surrogate_folders import Header, StoredSurrogate
from surrogatelib.core.metrics import METRICS, metric_named
from surrogatelib.core.scores import Goal
from surrogatelib.core.spaces.arrays import ArrayLayout
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.core.surrogate import Retraining
from surrogatelib.core.timing import on_one_thread
from surrogatelib.numeric.arrays.bases import ArrayBasis
from surrogatelib.numeric.arrays.components import ComponentModel, parts_of_a_row
from surrogatelib.numeric.export.builder import FormulaBuilder, SymbolicMatrix
from surrogatelib.numeric.models.model import NumericModel
from surrogatelib.numeric.models.parts import part_class
from surrogatelib.numeric.models.recipes import Recipe
from surrogatelib.numeric.models.scaling import Link
from surrogatelib.numeric.models.surrogate import NumericSurrogate
from surrogatelib.numeric.models.training_set import TrainingSet

# The components that are dropped may cost this share of the bound.
_TRUNCATION_SHARE = 0.2
# Those of a correction may leave this share of what it has to correct.
_CORRECTION_SHARE = 0.02
# Sobol indices are taken over this many numbers of each array.
_SAMPLED_NUMBERS = 256


@dataclass(frozen=True)
class ArrayCorrection:
    """What `adapt` adds: each output becomes its gain times itself, plus a predicted array."""

    gains: tuple[float, ...]
    model: ComponentModel


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ArraySurrogate(NumericSurrogate):
    """A surrogate of a program that gives arrays. `predict` gives each run's numbers in one row.

    Call it like the function to get each output in its own shape.

    Fields:
        components: The model that `compile` fitted.
        corrections: What each adaptation has added.
    """

    network = "components"

    components: ComponentModel = field()
    corrections: tuple[ArrayCorrection, ...] = ()

    @property
    def layout(self) -> ArrayLayout:
        """Where each output is in a row."""
        assert self.columns.layout is not None
        return self.columns.layout

    def predict(self, inputs: Any) -> np.ndarray:
        """Predict the outputs, in the shape (n_rows, n_numbers)."""
        rows = self.columns.rows(inputs)
        pieces = self._predict_numbers(rows, [slice(None)] * len(self.components.bases))
        outputs = pieces[0] if len(pieces) == 1 else np.hstack(pieces)
        outputs[~self._is_valid(rows)] = np.nan
        return outputs

    def sampled_outputs(self, rows: np.ndarray) -> list[np.ndarray]:
        """For each output, a fixed random sample of its numbers."""
        random = np.random.default_rng(0)
        numbers = [
            random.permutation(len(b.mean))[:_SAMPLED_NUMBERS] for b in self.components.bases
        ]
        return self._predict_numbers(rows, numbers)[: len(self.layout.outputs)]

    def _predict_numbers(self, rows: np.ndarray, numbers: Sequence[Any]) -> list[np.ndarray]:
        """Some numbers of each output. Arrays can be large, so NumPy builds them, and not ONNX."""

        def predicted_by(model: ComponentModel) -> list[np.ndarray]:
            triples = zip(model.bases, model.scores(rows), numbers, strict=True)
            with np.errstate(over="ignore"):
                return [basis.arrays(scores, wanted) for basis, scores, wanted in triples]

        pieces = predicted_by(self.components)
        for correction in self.corrections:
            triples = zip(correction.gains, pieces, predicted_by(correction.model), strict=True)
            pieces = [gain * piece + change for gain, piece, change in triples]
        return pieces

    def describe(self, graph: FormulaBuilder, inputs: SymbolicMatrix) -> SymbolicMatrix:
        """Write `predict` as a formula."""
        pieces = self.components.describe(graph, inputs)
        for correction in self.corrections:
            changes = correction.model.describe(graph, inputs)
            triples = zip(correction.gains, pieces, changes, strict=True)
            pieces = [
                graph.add(graph.multiply(piece, gain), change) for gain, piece, change in triples
            ]
        return graph.stack(pieces)

    @cached_property
    def onnx(self) -> bytes | None:
        """Its ONNX graph, which is as large as its bases, and so is made only when it is needed."""
        return self.graph or self._to_onnx()

    @property
    def _models(self) -> list[ComponentModel]:
        return [self.components, *(correction.model for correction in self.corrections)]

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(model.size for model in self._models)

    @property
    def operations(self) -> float | None:
        """The estimated nanoseconds for one prediction, or None if a model has no estimate."""
        counts = [model.operations for model in self._models if model.operations is not None]
        return sum(counts) if len(counts) == len(self._models) else None

    def _ways_to_adapt(
        self, measurements: TrainingSet, how: Retraining
    ) -> dict[str, Callable[[], Self]]:
        """Each correction has a gain for each output, and adds an array of ever more freedom."""
        examples = Examples(measurements.rows, measurements.labels)
        unfitted = replace(self, graph=None, error_bars=None, metrics={})
        if how.from_scratch:
            refit = partial(_fit_by_recipe, self.model, how.seed)
            bases = output_bases(
                examples.labels, self.layout, self.goal.metric, self.goal.max_error
            )
            fit = partial(ComponentModel.fit, self.columns.inputs, examples, bases, refit)
            return {"from scratch": lambda: replace(unfitted, components=fit(), corrections=())}

        places = parts_of_a_row(self.layout)
        predicted = self.predict(examples.inputs)
        gains = tuple(_gain(predicted[:, place], examples.labels[:, place]) for place in places)
        sizes = [place.stop - place.start for place in places]
        changes = Examples(examples.inputs, examples.labels - np.repeat(gains, sizes) * predicted)

        def corrected(kind: str, *, uses_inputs: bool) -> Any:
            bases = [_basis_of_change(changes.labels[:, place], uses_inputs) for place in places]
            fit_scores = partial(_fit_correction_scores, kind, how.seed)
            model = ComponentModel.fit(self.columns.inputs, changes, bases, fit_scores)
            return replace(unfitted, corrections=(*self.corrections, ArrayCorrection(gains, model)))

        return {
            "a gain and a fixed array": partial(corrected, "polynomial", uses_inputs=False),
            "an array that is linear in the inputs": partial(
                corrected, "polynomial", uses_inputs=True
            ),
            "an array from Gaussian processes": partial(
                corrected, "gaussian-process", uses_inputs=True
            ),
        }

    def stored(self) -> StoredSurrogate:
        """The surrogate as plain data, with the arrays of all its models."""
        stored = super().stored()
        weights: dict[str, np.ndarray] = {}
        stored.header["settings"]["components"] = []
        for number, model in enumerate(self._models):
            header, arrays = model.written(f"components/{number}")
            stored.header["settings"]["components"].append(header)
            weights |= arrays
        stored.header["settings"]["gains"] = [list(each.gains) for each in self.corrections]
        return replace(stored, weights=weights, graph=self.onnx)

    @classmethod
    def _read_own_fields(cls, stored: StoredSurrogate) -> dict[str, Any]:
        settings: Header = stored.header["settings"]
        first, *others = (
            ComponentModel.read(header, stored, f"components/{number}")
            for number, header in enumerate(settings["components"])
        )
        corrections = tuple(map(ArrayCorrection, map(tuple, settings["gains"]), others))
        return super()._read_own_fields(stored) | {"components": first, "corrections": corrections}


@dataclass(frozen=True)
class OnComponents:
    """A candidate for arrays: an ordinary one, fitted to their principal components.

    Fields:
        candidate: The model of the scores.
        columns: The program's columns, with its layout.
        metric: The name of the error that it is judged by.
        max_error: The bound, which decides how many components are kept.
    """

    candidate: NumericModel
    columns: Columns
    metric: str
    max_error: float

    @property
    def name(self) -> str:
        """The name of the model of the scores."""
        return self.candidate.name

    def fit(self, training: Examples, validation: Examples | None, seed: int) -> ArraySurrogate:
        """Find the components of these rows alone, so that validation tests them too."""
        assert self.columns.layout is not None

        def fit_scores(columns: Columns, scores: Examples) -> NumericSurrogate:
            return replace(self.candidate, columns=columns, metric="rmse").fit(scores, None, seed)

        with on_one_thread():
            bases = output_bases(training.labels, self.columns.layout, self.metric, self.max_error)
            model = ComponentModel.fit(self.columns.inputs, training, bases, fit_scores)
        goal = Goal(metric=self.metric, max_error=self.max_error)
        return ArraySurrogate(
            columns=self.columns, model=self.candidate.recipe, components=model, goal=goal
        )


def output_bases(
    labels: np.ndarray, layout: ArrayLayout, metric_name: str, max_error: float | None
) -> list[ArrayBasis]:
    """A basis for each part of a row. Under MAPE, a positive array is reduced in logarithms."""
    allowed = _TRUNCATION_SHARE * (max_error or 0)
    bases = []
    for place in parts_of_a_row(layout):
        arrays = labels[:, place]
        scale = metric_named(metric_name).scaled_to(arrays.ravel()).scale
        if scale is not None:
            bases.append(ArrayBasis.plain_or_levelled(arrays, allowed * scale[0]))
        elif arrays.min() > 0:
            bases.append(ArrayBasis.of(arrays, allowed, is_logarithmic=True))
        else:  # a relative error is largest where the numbers are smallest
            small = np.quantile(abs(arrays[arrays != 0]), 0.1) if arrays.any() else 0
            bases.append(ArrayBasis.of(arrays, allowed * small))
    return bases


def _gain(predicted: np.ndarray, measured: np.ndarray) -> float:
    """The slope of measured on predicted, from how both differ between runs."""
    variation = predicted - predicted.mean(axis=0)
    total = np.sum(variation**2)
    if total <= 1e-18 * np.sum(predicted**2):
        return 1.0
    return float(np.sum(variation * measured) / total)


def _basis_of_change(changes: np.ndarray, uses_inputs: bool) -> ArrayBasis:
    mean = changes.mean(axis=0)
    if not uses_inputs:
        return ArrayBasis(mean, np.empty((0, len(mean))))
    return ArrayBasis.of(changes, _CORRECTION_SHARE * float(np.sqrt(np.mean(changes**2))))


def _scores_as_training_set(columns: Columns, scores: Examples, seed: int) -> TrainingSet:
    rows = np.asarray(scores.inputs)
    return TrainingSet(
        columns=columns, rows=rows, labels=scores.labels, metric=METRICS["rmse"], seed=seed
    )


def _fit_by_recipe(
    recipe: Recipe, seed: int, columns: Columns, scores: Examples
) -> NumericSurrogate:
    parts = recipe.refit(_scores_as_training_set(columns, scores, seed))
    return NumericSurrogate.of_parts(parts, columns=columns, model=recipe, metric="rmse")


def _fit_correction_scores(
    kind: str, seed: int, columns: Columns, scores: Examples
) -> NumericSurrogate:
    """Fit each score by one of the simple models that serve as corrections."""
    training = _scores_as_training_set(columns, scores, seed)
    features = training.features(training.rows)
    parts = []
    for output, labels in enumerate(scores.labels.T):
        link = Link.standardising(labels, multiply=False, gain=0)
        arrays = part_class(kind).fit_correction(features, link.targets(labels), training)
        logs = training.features.logs
        parts.append(part_class(kind)(logs=logs, outputs=(output,), links=(link,), arrays=arrays))
    return NumericSurrogate.of_parts(parts, columns=columns, model=Recipe(kind), metric="rmse")
