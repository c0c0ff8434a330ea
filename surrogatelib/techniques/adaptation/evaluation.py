"""Test the program, the original surrogate and the retrained ones on the same measurements.

If there were too few measurements to set any aside, the test is a nested cross-validation: each
row is predicted by a whole retraining, validation and all, that left the row out.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.io.progress import progress
from surrogatelib.core.metrics import Metric, kendall_tau
from surrogatelib.core.program import Program
from surrogatelib.core.running.labelling import label
from surrogatelib.core.surrogate import Retraining, Surrogate
from surrogatelib.techniques.adaptation.screening import MeasurementSplit
from surrogatelib.techniques.adaptation.validation import Retrained, retrain_validated
from surrogatelib.techniques.analysis.cross_validation import FOLDS, grouped_folds
from surrogatelib.techniques.measurements import finite_rows

if TYPE_CHECKING:
    import pandas as pd

Predictions = dict[str, np.ndarray]  # by the name of the model

_MOST_RANKED_NUMBERS = 128


@dataclass(frozen=True, kw_only=True)
class ModelEvaluation:
    """How each model did on the test rows.

    Fields:
        test: The test rows.
        tested_on: What those rows are, in words.
        predictions: What each model predicts for them.
        errors: The table that becomes `Adaptation.errors`.
    """

    test: Examples
    tested_on: str
    predictions: Predictions
    errors: "pd.DataFrame"


def evaluate_models(
    original: Surrogate,
    retrained: Mapping[str, Retrained],
    split: MeasurementSplit,
    *,
    metric: Metric,
    program: Program | None,
    drift_probes: Examples | None,
    seed: int,
) -> ModelEvaluation:
    """Find each model's error, rank correlation and drift.

    Args:
        original: The surrogate before adaptation, which the tables call `before`.
        retrained: The models that were trained on the measurements, by name.
        split: The measurements that they were trained on, and those to test on.
        metric: How an error is measured.
        program: The program, if it is to be tested too.
        drift_probes: Inputs with the original's outputs. By default, drift is on the test inputs.
        seed: Fixes the program's random numbers.
    """
    if split.test is None:
        test = split.training
        tested_on = "cross-validated rows"
        predictions = _predict_out_of_fold(original, retrained, test)
    else:
        test = split.test
        tested_on = "test rows"
        predictions = {"before": original.predict(test.inputs)}
        for name, model in retrained.items():
            predictions[name] = model.surrogate.predict(test.inputs)

    if drift_probes is None:
        drift_probes = Examples(test.inputs, predictions["before"])
    drifts = {"before": 0.0}
    for name, model in retrained.items():
        drifts[name] = _drift(model, drift_probes, metric)

    if program is not None:
        test, predictions = _with_program(program, test, predictions, seed)
    errors = _table_of_errors(test, predictions, drifts, metric)
    return ModelEvaluation(test=test, tested_on=tested_on, predictions=predictions, errors=errors)


def _predict_out_of_fold(
    original: Surrogate, retrained: Mapping[str, Retrained], examples: Examples
) -> Predictions:
    predictions = {"before": original.predict(examples.inputs)}
    for name, model in retrained.items():
        if model.is_changed:
            predictions[name] = _nested_cross_validation(original, examples, model.how)
        else:
            # Retraining was rejected, so the result is the original, which never saw these rows.
            predictions[name] = predictions["before"]
    return predictions


def _nested_cross_validation(
    original: Surrogate, examples: Examples, how: Retraining
) -> np.ndarray:
    """A prediction for each row, from a whole retraining on the other folds.

    Related rows share a fold, so with only three groups of them there are only three folds.
    """
    fold = grouped_folds(examples.inputs, FOLDS, how.seed)
    fold_numbers = np.unique(fold)
    predicted = np.empty_like(examples.labels)
    with progress(f"testing {how.name}", len(fold_numbers), "folds") as advance:
        for number in fold_numbers:
            is_held_out = fold == number
            model = retrain_validated(original, examples.where(~is_held_out), how)
            predicted[is_held_out] = model.predict(examples.where(is_held_out).inputs)
            advance(1)
    return predicted


def _drift(model: Retrained, probes: Examples, metric: Metric) -> float:
    """A model's error against the original's outputs."""
    if not model.is_changed:
        return 0.0
    return metric.error(model.surrogate.predict(probes.inputs), probes.labels)


def _with_program(
    program: Program, test: Examples, predictions: Predictions, seed: int
) -> tuple[Examples, Predictions]:
    """Add the program's outputs. Every model then keeps just the rows that the program answered."""
    outputs = label(program, test.inputs, seed=seed)
    is_answered = finite_rows(outputs.values)
    if not is_answered.any():
        raise UserError(f"the program failed on every test input; the first: {outputs.errors[0]}")
    predictions = {"program": outputs.values} | predictions
    answered = {name: predicted[is_answered] for name, predicted in predictions.items()}
    return test.where(is_answered), answered


def _table_of_errors(
    test: Examples, predictions: Predictions, drifts: Mapping[str, float], metric: Metric
) -> "pd.DataFrame":
    import pandas as pd

    # Of a large array, an even sample of its numbers stands for all.
    stride = test.labels[0].size // _MOST_RANKED_NUMBERS + 1
    numbers = slice(None, None, stride)
    rows = [
        {
            f"test_{metric.name}": metric.error(predicted, test.labels),
            "kendall_tau": kendall_tau(predicted[..., numbers], test.labels[..., numbers]),
            "drift": drifts.get(name, math.nan),  # the program has none
        }
        for name, predicted in predictions.items()
    ]
    return pd.DataFrame(rows, index=pd.Index(list(predictions), name="model"), dtype=float)
