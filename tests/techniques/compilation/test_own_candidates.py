"""A candidate and a surrogate from outside the library work with every kind of program."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import surrogatelib
from surrogatelib import Box, Surrogate, UserError
from surrogatelib.core import Columns
from surrogatelib.numeric import PastRuns

RANGES = {"a": (1, 4), "b": (1, 5)}
SPEC = """
[program]
function = "model.py:total"
[inputs]
a = [1, 4]
b = [1, 5]
"""


@dataclass(frozen=True, kw_only=True)
class Affine(Surrogate):
    encoder = "rows of a test"
    network = "affine"

    def predict(self, inputs):
        return np.asarray(inputs) @ self.weights["slopes"] + self.weights["intercept"]

    def retrain(self, training, validation, how):
        return replace(self, weights=LeastSquares(None).fit(training, None, how.seed).weights)


@dataclass(frozen=True)
class LeastSquares:
    columns: Columns | None
    name = "least squares"

    def fit(self, training, validation, seed):
        design = np.column_stack([training.inputs, np.ones(len(training))])
        solution = np.linalg.lstsq(design, training.labels, rcond=None)[0]
        weights = {"slopes": solution[:-1], "intercept": solution[-1:]}
        return Affine(weights=weights, columns=self.columns)


def total(a, b):
    return 1 + a + 2 * b


def arguments_for(source, write):
    if source == "function":
        return {"program": total, "inputs": RANGES, "workers": 0}
    if source == "spec":
        write("model.py", "def total(a, b):\n    return 1 + a + 2 * b\n")
        return {"program": write("spec.toml", SPEC), "workers": 1}
    a, b = np.array(list(itertools.product(np.linspace(1, 4, 8), np.linspace(1, 5, 9)))).T
    return {"program": PastRuns({"a": a, "b": b, "total": total(a, b)}, "total")}


@pytest.mark.parametrize("source", ["function", "spec", "past runs"])
@pytest.mark.parametrize("columns", [None, Columns(Box(RANGES), ("total",))])
def test_it_is_compiled_reported_saved_and_loaded(source, columns, write):
    arguments = arguments_for(source, write)
    result = surrogatelib.compile(**arguments, candidates=[LeastSquares(columns)], max_error=0.05)
    assert result.met
    assert "least squares is the fastest candidate" in result.verdict
    result.save("saved")
    loaded = surrogatelib.load_result("saved")
    assert type(loaded.surrogate) is Affine
    assert loaded.surrogate.predict([[2, 3]]) == pytest.approx([9])
    assert ">total</td>" in loaded.report()
    assert list(loaded.surrogate.columns.inputs.ranges) == ["a", "b"]


def test_a_candidate_needs_a_name():
    class Nameless:
        def fit(self, training, validation, seed):
            raise AssertionError("it is refused before any training")

    with pytest.raises(UserError, match="candidate"):
        surrogatelib.compile(total, RANGES, [Nameless()], max_error=0.05, workers=0)


def test_a_kind_that_retrains_in_one_step_is_adapted_to_a_table():
    compiled = surrogatelib.compile(total, RANGES, [LeastSquares(None)], max_error=0.05, workers=0)
    a, b = Box(RANGES).sample(16).T
    adapted = surrogatelib.adapt(compiled.surrogate, {"a": a, "b": b, "total": 2 * total(a, b)})
    assert adapted.improved
    assert adapted.surrogate.predict([[2, 3]]) == pytest.approx([18])


@pytest.mark.parametrize("max_runs", [40, 400], ids=["cross-validated", "held out"])
@pytest.mark.parametrize("reshape", [np.transpose, np.ravel, np.sum])
def test_predictions_of_the_wrong_shape_are_refused(reshape, max_runs, monkeypatch):
    def two_outputs(a, b):
        return {"sum": a + b, "total": total(a, b)}

    predict = Affine.predict
    monkeypatch.setattr(Affine, "predict", lambda self, rows: reshape(predict(self, rows)))
    options = {"max_error": 0.05, "max_runs": max_runs, "workers": 0}
    with pytest.raises(UserError, match="least squares: `predict` gave an array of shape"):
        surrogatelib.compile(two_outputs, RANGES, [LeastSquares(None)], **options)


def test_a_fit_that_returns_no_surrogate_is_refused(monkeypatch):
    monkeypatch.setattr(LeastSquares, "fit", lambda *_: None)
    with pytest.raises(UserError, match="`fit` must return a Surrogate; got None"):
        surrogatelib.compile(total, RANGES, [LeastSquares(None)], max_error=0.05, workers=0)


@pytest.mark.parametrize("candidate", [Ridge(), LeastSquares(None)], ids=["regressor", "own"])
def test_one_candidate_must_be_in_a_list(candidate):
    with pytest.raises(UserError, match="`candidates` is a list"):
        surrogatelib.compile(total, RANGES, candidate, max_error=0.05, workers=0)


def test_the_search_for_an_extreme_takes_what_compile_takes():
    options = {"maximize": True, "budget": 24, "workers": 0}
    assert surrogatelib.find_extreme(total, RANGES, Ridge(), **options).value > 14
    with pytest.raises(UserError, match="each candidate must be a model"):
        surrogatelib.find_extreme(total, RANGES, "gp", **options)
