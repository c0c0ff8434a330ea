import json
from dataclasses import replace
from functools import partial

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern, WhiteKernel

import surrogatelib
from surrogatelib import Box, Examples, UserError
from surrogatelib.core.metrics import mape
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.numeric import BoostedTrees, GaussianProcess, Mlp, NumericSurrogate, Polynomial
from surrogatelib.numeric.models.gaussian_process import GaussianProcessPart, posterior_weights
from surrogatelib.numeric.models.kernels import (
    Covariance,
    matern,
    negative_log_likelihood,
    squared_exponential,
)
from surrogatelib.numeric.models.recipes import Recipe
from surrogatelib.numeric.models.scaling import Link
from surrogatelib.numeric.models.trees import TreesPart, tree_arrays

BOX = Box(
    {
        "a": (1, 4),
        "fluid": ["water", "oil"],
        "b": {"low": 0.1, "high": 10, "scale": "log"},
        "n": {"low": 1, "high": 5, "type": "int"},
    }
)
COLUMNS = Columns(BOX, ("up", "down"))
FRESH = BOX.from_unit(np.random.default_rng(1).random((300, 4)))
MODELS = [
    (Polynomial(), 0.002),
    (GaussianProcess(), 0.002),
    (BoostedTrees(), 0.05),
    (Mlp(32, 150), 0.03),
]


def truth(rows):
    a, oil, b, n = rows.T
    return np.column_stack([a * np.sqrt(b) * (1 + oil), -(a + n + 5)])


def fitted(model, rows=256):
    inputs = BOX.sample(rows)
    return replace(model, columns=COLUMNS).fit(Examples(inputs, truth(inputs)), None, 0)


@pytest.mark.parametrize(("model", "bound"), MODELS, ids=lambda each: getattr(each, "name", ""))
def test_each_kind_learns_is_stored_runs_bare_and_adapts_from_twenty_rows(model, bound, tmp_path):
    fitted(model).save(tmp_path / "model")
    loaded = surrogatelib.load(tmp_path / "model")
    predicted = loaded.predict(FRESH)
    assert mape(predicted, truth(FRESH)) < bound
    onnx.checker.check_model(str(tmp_path / "model" / "network.onnx"), full_check=True)
    bare = onnxruntime.InferenceSession(tmp_path / "model" / "network.onnx")
    np.testing.assert_allclose(bare.run(None, {"input": FRESH})[0], predicted, rtol=1e-6)

    def real(rows):
        return Examples(rows, truth(rows) * (1.1 + 0.08 * rows[:, :1]))

    result = surrogatelib.adapt(loaded, real(BOX.sample(20, 5)), test=real(FRESH))
    assert result.test_error < bound + 0.005 < 0.15 < result.errors.test_mape["before"]
    result.save(tmp_path / "adapted")
    again = surrogatelib.load(tmp_path / "adapted")
    assert np.array_equal(again.predict(FRESH), result.predictions["after"])
    assert json.loads((tmp_path / "adapted" / "surrogate.json").read_text())["settings"]["remedy"]


def as_surrogate(kind, arrays):
    columns = Columns(Box(dict.fromkeys("abc", (-1, 1))), ("y",))
    part = kind(logs=(), outputs=(0,), links=(Link(),), arrays=arrays)
    return NumericSurrogate.of_parts([part], columns=columns, model=Recipe("Mlp"), metric="rmse")


POINTS, OTHERS = np.random.default_rng(0).uniform(-1, 1, (2, 200, 3))
TARGETS = np.sin(3 * POINTS[:, 0]) + POINTS[:, 1] * POINTS[:, 2]
LOGS = np.log([0.5, 1, 2, 1e-3])


def test_the_graph_of_trees_agrees_with_scikit_learn():
    boosted = GradientBoostingRegressor(init="zero", random_state=0).fit(POINTS, TARGETS)
    predicted = as_surrogate(TreesPart, tree_arrays(boosted)).predict(OTHERS)
    np.testing.assert_allclose(predicted, boosted.predict(OTHERS), atol=1e-5)


@pytest.mark.parametrize(
    ("correlation", "theirs"), [(squared_exponential, RBF), (matern, partial(Matern, nu=2.5))]
)
def test_the_likelihood_of_a_process_agrees_with_scikit_learn(correlation, theirs):
    ours = replace(Covariance.plain(correlation, 3, 1, 1e-3), log_lengths=LOGS[:3])
    ours = replace(ours, log_trend=np.log([0.2]))
    kernel = theirs(np.exp(LOGS[:3])) + 0.2 * DotProduct(1) + WhiteKernel(1e-3)
    process = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(POINTS, TARGETS)
    np.testing.assert_allclose(posterior_weights(ours, POINTS, TARGETS)[1], process.alpha_, 1e-6)

    amplitude = TARGETS @ process.alpha_ / len(TARGETS)
    scaled = GaussianProcessRegressor(amplitude * kernel, alpha=0, optimizer=None)
    likelihood = scaled.fit(POINTS, TARGETS).log_marginal_likelihood_value_
    value, _ = negative_log_likelihood(ours, POINTS, TARGETS)
    assert value + 100 * (1 + np.log(2 * np.pi)) == pytest.approx(-likelihood)


@pytest.mark.parametrize("correlation", [squared_exponential, matern])
def test_the_gradient_of_the_likelihood_agrees_with_finite_differences(correlation):
    bent = {"warps": np.array([1, -2, 0.5]), "shears": np.array([0.3, -0.2, 0.6])}
    kernel = replace(Covariance.plain(correlation, 3, 0.5, 1e-2), log_trend=np.ones(1), **bent)
    _, gradients = negative_log_likelihood(kernel, POINTS, TARGETS)
    for name, gradient in gradients.items():

        def value(numbers, name=name):
            return negative_log_likelihood(replace(kernel, **{name: numbers}), POINTS, TARGETS)[0]

        differences = approx_fprime(getattr(kernel, name), value, 1e-6)
        np.testing.assert_allclose(gradient, differences, rtol=1e-3, atol=1e-3)


def test_the_graph_of_a_plain_process_agrees_with_scikit_learn():
    kernel = RBF(np.exp(LOGS[:3])) + WhiteKernel(1e-3)
    theirs = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(POINTS, TARGETS)
    arrays = {"points": POINTS, "lengths": np.exp(LOGS[:3]), "weights": theirs.alpha_}
    ours = as_surrogate(GaussianProcessPart, arrays)
    np.testing.assert_allclose(ours.predict(OTHERS), theirs.predict(OTHERS), atol=1e-8)


def test_a_process_follows_a_sharp_ridge_that_lies_across_the_axes():
    def ridge(rows):
        return 3 + abs(rows[:, 0] - 0.7 * rows[:, 1]) + 0.1 * rows[:, 2]

    box = Box(dict.fromkeys("abc", (-1, 1)))
    rows, fresh = box.sample(100, 0), box.sample(1000, 1)
    surrogate = GaussianProcess().fit(Examples(rows, ridge(rows)), None, 0)
    assert surrogate.parts[0].kind == "matern-process"
    assert mape(surrogate.predict(fresh), ridge(fresh)) < 0.001


def test_a_sparse_polynomial_is_found_exactly_from_few_rows():
    def sparse(rows):
        return 3 * rows[:, 0] ** 5 - rows[:, 1] * rows[:, 2]

    surrogate = Polynomial(metric="rmse").fit(Examples(POINTS[:60], sparse(POINTS[:60])), None, 0)
    np.testing.assert_allclose(surrogate.predict(OTHERS), sparse(OTHERS), atol=1e-6)


@pytest.mark.parametrize("model", [each for each, _ in MODELS], ids=lambda each: each.name)
def test_a_constant_output_and_repeated_rows_do_no_harm(model):
    rows = np.repeat(POINTS[:10], 3, 0)
    assert model.fit(Examples(rows, np.full(30, 7.0)), None, 0).predict(rows) == pytest.approx(
        7, 0.02
    )


def test_inputs_are_taken_by_name_and_checked():
    surrogate = fitted(Polynomial(2), 64)
    table = pd.DataFrame({"n": [2, 2, 9], "b": 1.0, "fluid": ["oil", "tar", "oil"], "a": 2, "z": 0})
    predicted = surrogate.predict(table)
    assert np.array_equal(predicted[0], surrogate.predict([[2, "oil", 1, 2]])[0])
    assert np.isnan(predicted).any(1).tolist() == [False, True, False]
    assert surrogate.outside(table).tolist() == [False, True, True]
    with pytest.raises(UserError, match="no column 'fluid'; did you mean the column 'fluids'"):
        surrogate.predict(table.rename(columns={"fluid": "fluids"}))


def test_noise_alone_leaves_a_surrogate_as_it_was():
    rows = BOX.sample(30, 5)
    noisy = truth(rows) * np.random.default_rng(0).normal(1, 0.03, (30, 2))
    assert not surrogatelib.adapt(fitted(Polynomial()), Examples(rows, noisy)).improved
