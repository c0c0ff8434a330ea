"""A surrogate as a function: called, differentiated, searched, and wrapped for scikit-learn."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

import surrogatelib
from surrogatelib import Box, Examples, UserError
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.numeric import BoostedTrees, GaussianProcess, Mlp, Polynomial, SurrogateRegressor
from surrogatelib.x86 import load_model

BOX = Box({"x": (-1, 2), "k": (1, 3)})


def fitted(function, box=BOX, outputs=("y",), kind=Polynomial, settings=(2,), count=64):
    rows = box.sample(count)
    model = kind(*settings, columns=Columns(box, outputs), metric="rmse")
    return model.fit(Examples(rows, np.transpose(function(*rows.T))), None, seed=0)


@pytest.fixture(scope="module")
def bowl():
    return fitted(lambda x, k: (x - 0.5) ** 2 + k * x)


@pytest.fixture(scope="module")
def pair():
    box = Box({"length (mm)": (1, 4), "self": ["oak", "ash"]})
    return fitted(lambda length, wood: [length**2, length + 5 * wood], box, ("area", "price"))


def test_it_is_called_like_the_function(bowl, pair):
    assert isinstance(bowl(x=1, k=2), float)
    assert bowl(k=2, x=1) == bowl(1, 2) == bowl(1, k=2) == pytest.approx(2.25)
    assert bowl(x=[[0], [1]], k=[1, 2]) == pytest.approx(np.array([[0.25, 0.25], [1.25, 2.25]]))
    assert bowl(x=[], k=1).shape == (0,)
    assert pair(**{"length (mm)": 3, "self": "ash"}) == pytest.approx({"area": 9, "price": 8})


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((), {"x": 1}, "also needs k"),
        ((), {"x": 1, "kk": 1}, "no input 'kk'"),
        ((1,), {"x": 1}, "given twice"),
        ((1, 2, 3), {}, "takes 2 inputs"),
        (([1, 2], [1, 2, 3]), {}, "do not match"),
        (("one", 2), {}, "expected rows"),
    ],
)
def test_a_wrong_call_says_why(bowl, arguments, keywords, message):
    with pytest.raises(UserError, match=message):
        bowl(*arguments, **keywords)


def test_a_surrogate_of_blocks_is_no_numeric_function():
    with pytest.raises(UserError, match="use `predict`"):
        load_model()(b"\x90")


def test_the_gradient_of_a_known_function(bowl, pair):
    rows = BOX.sample(300, seed=1)
    x, k = rows.T
    assert bowl.gradient(rows) == pytest.approx(np.column_stack([2 * x - 1 + k, x]), abs=1e-6)
    assert bowl.gradient([]).shape == (0, 2)
    assert np.isnan(bowl.gradient([[np.nan, 1]])).all()
    slopes = pair.gradient([[3, "ash"], [3, "elm"]])
    np.testing.assert_allclose(slopes[0], [[6, np.nan], [1, np.nan]], rtol=1e-6)
    assert np.isnan(slopes[1]).all()


@pytest.mark.parametrize(("kind", "settings"), [(GaussianProcess, ()), (Mlp, (8, 3))])
def test_the_gradient_agrees_with_finite_differences(kind, settings):
    box = Box({"x": {"low": 0.1, "high": 10, "scale": "log"}, "k": (1, 3)})
    surrogate = fitted(lambda x, k: x**0.5 * (2 + np.sin(3 * k)), box, kind=kind, settings=settings)
    rows = box.sample(20, seed=1)
    differences = [
        (surrogate.predict(rows + step) - surrogate.predict(rows - step)) / 2e-3
        for step in 1e-3 * np.eye(2)
    ]
    assert surrogate.gradient(rows) == pytest.approx(np.transpose(differences), rel=1e-3, abs=1e-3)


def test_trees_give_the_slope_of_their_staircase():
    box = Box({"x": (-1, 1)})
    trees = fitted(lambda x: 3 * x, box, kind=BoostedTrees, settings=(60,), count=1024)
    assert trees.gradient(np.linspace(-0.9, 0.9, 50)[:, None]).mean() == pytest.approx(3, rel=0.1)


def test_optimize_fits_an_input_of_a_surrogate(bowl):
    x = np.linspace(0.1, 2, 12)
    measured = {"x": x, "y": (x - 0.5) ** 2 + 2.7 * x}
    result = surrogatelib.optimize(bowl, measured, {"k": (1, 3)})
    assert result.met
    assert result.parameters == pytest.approx({"k": 2.7}, rel=1e-4)
    with pytest.raises(UserError, match="no input 'kk' to fit"):
        surrogatelib.optimize(bowl, measured, {"kk": (1, 3)})


def test_a_search_stays_within_the_surrogates_ranges(bowl):
    wider = {"x": (-3, 2), "k": (1, 3)}
    best = surrogatelib.optimize(bowl, space=wider, minimize="y", budget=40)
    assert best.inputs["x"] >= -1
    assert best.value == pytest.approx(-0.75, abs=0.2)  # at x = -1 and k = 3


def test_the_estimator_passes_scikit_learns_checks():
    check_estimator(SurrogateRegressor(Polynomial(2)), on_skip=None)
