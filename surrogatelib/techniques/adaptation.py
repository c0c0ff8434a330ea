"""Surrogate adaptation: train a program's surrogate further, on measurements of the real thing."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples, folds, sides, take
from surrogatelib.core.labelling import label
from surrogatelib.core.metrics import kendall_tau, mape
from surrogatelib.core.program import Inputs, Program
from surrogatelib.core.progress import progress
from surrogatelib.core.provenance import hardware, versions
from surrogatelib.core.surrogate import Retraining, Surrogate
from surrogatelib.techniques.measurements import (
    FEWEST_TEST_INPUTS,
    as_examples,
    check_test,
    divisible,
    finite,
    plain,
    require_enough,
    usable,
)
from surrogatelib.techniques.reports import plot_predictions, report_html
from surrogatelib.techniques.validation import FOLDS, hold_out, retrain_validated

if TYPE_CHECKING:
    import pandas as pd

_MOST_ANCHORS = 20_000
_COLUMNS = {
    "test_mape": ("test MAPE", "{:.2%}"),
    "kendall_tau": ("Kendall's τ", "{:.3f}"),
    "drift": ("drift", "{:.2%}"),
}


@dataclass(frozen=True, repr=False)
class Adaptation:
    """What `adapt` found. In a notebook it shows as a report with a plot.

    Fields:
        surrogate: The adapted surrogate; the original's weights, if training did not help.
        improved: Whether training helped on validation data.
        errors: A row each for `program`, `before`, `after` and `from scratch`, with `test_mape`,
            `kendall_tau` and `drift`. Drift is what was forgotten: the MAPE against the original.
        test: The test inputs with their measurements.
        predictions: What each row of `errors` predicts for them, by name.
        failures: Why a measurement was left out, by row number.
    """

    surrogate: Surrogate
    improved: bool
    errors: "pd.DataFrame"
    test: Examples
    predictions: dict[str, np.ndarray]
    failures: dict[int, str]

    @property
    def test_error(self) -> float:
        """The adapted surrogate's MAPE on the test rows, which played no part in training it."""
        return float(self.errors.test_mape["after"])

    def __repr__(self) -> str:
        error, provenance = self.errors.test_mape, self.surrogate.provenance
        labels = f"{provenance['measurements']:,} measurements"
        verdict = (
            f"Adapted on {labels}"
            if self.improved
            else f"Training on {labels} did not clearly help, so the surrogate is unchanged"
        )
        rivals = {"program": "the program has", "from scratch": "training from scratch gives"}
        others = [f"{words} {error[name]:.2%}" for name, words in rivals.items() if name in error]
        return (
            f"{verdict}. On {len(self.test):,} {provenance['tested_on']}, the error was "
            f"{error['before']:.2%} before and is {error['after']:.2%} after"
            + "".join(f"; {other}" for other in others)
            + "."
            + f" {len(self.failures):,} rows were left out." * bool(self.failures)
        )

    def _repr_html_(self) -> str:
        shown = {name: self.predictions[name] for name in ("before", "after")}
        plot = partial(plot_predictions, true=self.test.labels, predictions=shown)
        alt = "Predictions before and after adaptation, against the measurements"
        return report_html(repr(self), self.errors, _COLUMNS, plot, alt)


def adapt(
    surrogate: Surrogate,
    measurements: Examples,
    *,
    program: Program | None = None,
    test: Examples | None = None,
    remember: Inputs | None = None,
    drift_penalty: float = 0.0,
    from_scratch: bool = True,
    seed: int = 0,
) -> Adaptation:
    """Train a surrogate further on measurements, and compare it with the alternatives.

    The validation rows come out of the measurements. Unless they show that training helps, the
    surrogate is left as it was. Training is cached, so an interrupted call resumes.

    Args:
        surrogate: Where to start. It is not changed.
        measurements: At least 10 different inputs, with what was measured for each.
        program: The program that the surrogate copies, to report beside it.
        test: Measurements of other inputs, to report on. By default a tenth are set aside; if
            those would be under 30, each row is predicted by a run that left it out.
        remember: Inputs, with no measurements, on which the original should not be forgotten.
            Drift is reported on a tenth of them; by default, on the test inputs.
        drift_penalty: The weight in the loss of the drift on the rest of `remember`, beside 1 for
            the error against the measurements.
        from_scratch: Whether to train the same model from random weights too, for the report.
        seed: Fixes the folds, the order of batches and those random weights.
    """
    check_penalty(drift_penalty)
    if seed < 0:
        raise UserError(f"the seed must be 0 or more; got {seed}")
    if drift_penalty and remember is None:
        raise UserError("a drift penalty needs inputs to `remember`")
    kept, failures = _usable(surrogate, measurements)
    require_enough(kept, failures)
    anchors, probes = _remembered(surrogate, remember)
    anchors = anchors if drift_penalty else None
    runs = {"after": Retraining("adapted", seed, anchors=anchors, drift_penalty=drift_penalty)}
    if from_scratch:
        runs["from scratch"] = Retraining("from scratch", seed, from_scratch=True)

    kept, test = _set_aside(surrogate, kept, test)
    trained = {name: retrain_validated(surrogate, kept, how) for name, how in runs.items()}
    models = {"before": surrogate} | trained
    if test is None:
        test, tested_on = kept, "rows, each predicted by a run that left it out"
        predictions = {"before": surrogate.predict(test.inputs)}
        predictions |= {name: _left_out(surrogate, test, how) for name, how in runs.items()}
    else:
        tested_on = "test rows"
        predictions = {name: model.predict(test.inputs) for name, model in models.items()}

    probes = probes or Examples(test.inputs, predictions["before"])
    drifts = {
        name: 0.0 if model is surrogate else mape(model.predict(probes.inputs), probes.labels)
        for name, model in models.items()
    }
    if program is not None:
        test, predictions = _with_program(program, test, predictions)
    errors = _errors(test, predictions, drifts)
    after = trained["after"]
    adapted = replace(
        after,
        metrics=errors.loc["after"].dropna().to_dict()
        | (after.metrics if after is not surrogate else {}),
        provenance={
            "technique": "adaptation",
            "program": program.identity if program else surrogate.provenance.get("program"),
            "measurements": len(kept),
            "tested_on": tested_on,
            "seed": seed,
            "hardware": hardware(),
            "versions": versions(),
            "original": surrogate.provenance,
        },
        spec={"metric": "mape", "drift_penalty": drift_penalty},
    )
    return Adaptation(adapted, after is not surrogate, errors, test, predictions, failures)


def check_penalty(drift_penalty: float) -> None:
    """Refuse a drift penalty that makes no sense, before any long work."""
    if not 0 <= drift_penalty < math.inf:
        raise UserError(f"the drift penalty must be 0 or more; got {drift_penalty}")


def _usable(surrogate: Surrogate, examples: Examples) -> tuple[Examples, dict[int, str]]:
    examples = as_examples(examples)
    return usable(
        examples, surrogate.predict(examples.inputs), "the surrogate cannot read this input"
    )


def _set_aside(
    surrogate: Surrogate, measurements: Examples, test: Examples | None
) -> tuple[Examples, Examples | None]:
    """The measurements to train on, and those to test on if there are enough."""
    if test is None:
        return hold_out(measurements, "test", FEWEST_TEST_INPUTS)
    test, failures = _usable(surrogate, test)
    check_test(test, failures, measurements)
    return measurements, test


def _remembered(
    surrogate: Surrogate, inputs: Inputs | None
) -> tuple[Examples, Examples] | tuple[None, None]:
    """The original's outputs on these inputs: some to stay close to, and others to test that on."""
    if inputs is None:
        return None, None
    inputs = take(plain(inputs), np.random.default_rng(0).permutation(len(inputs))[:_MOST_ANCHORS])
    predicted = surrogate.predict(inputs)
    outputs = Examples(inputs, predicted).where(divisible(predicted))
    held = sides(outputs.inputs) == "test"
    if held.all() or not held.any():  # too few to split by their hashes
        held = np.arange(len(outputs)) % 10 == 0
    if len(outputs) < 2:
        raise UserError(f"{len(outputs)} usable inputs to remember are too few")
    return outputs.where(~held), outputs.where(held)


def _left_out(surrogate: Surrogate, examples: Examples, how: Retraining) -> np.ndarray:
    """A prediction for each row, from a whole run (validation and all) on the other folds."""
    fold, predicted = folds(examples.inputs, FOLDS, how.seed), np.empty_like(examples.labels)
    with progress(f"testing {how.name}", FOLDS, "folds") as advance:
        for held in (fold == number for number in range(FOLDS)):
            model = retrain_validated(surrogate, examples.where(~held), how)
            predicted[held] = model.predict(examples.where(held).inputs)
            advance(1)
    return predicted


def _with_program(
    program: Program, test: Examples, predictions: dict[str, np.ndarray]
) -> tuple[Examples, dict[str, np.ndarray]]:
    """Add the program's outputs, and keep for every method just the rows that it answered."""
    outputs = label(program, test.inputs)
    if not (answered := finite(outputs.values)).any():
        raise UserError(f"the program failed on every test input; the first: {outputs.errors[0]}")
    predictions = {"program": outputs.values} | predictions
    return test.where(answered), {name: values[answered] for name, values in predictions.items()}


def _errors(
    test: Examples, predictions: dict[str, np.ndarray], drifts: dict[str, float]
) -> "pd.DataFrame":
    import pandas as pd

    rows = {
        name: (mape(values, test.labels), kendall_tau(values, test.labels), drifts.get(name))
        for name, values in predictions.items()
    }
    return pd.DataFrame(rows.values(), rows, _COLUMNS, float).rename_axis("model")
