"""The search for a program's least or greatest output."""

import json
import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import surrogatelib
from surrogatelib import GaussNewton, Optimum, ParameterSpace, UserError, load_result

optimize = partial(surrogatelib.optimize, workers=0)
find_extreme = partial(surrogatelib.find_extreme, workers=0)


def whole(low, high):
    return {"low": low, "high": high, "type": "int"}


def branin(x, y):
    bowl = y - 5.1 * x**2 / (4 * math.pi**2) + 5 * x / math.pi - 6
    return bowl**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10


def test_the_known_minimum_of_branins_function_is_found():
    result = optimize(branin, space={"x": (-5, 10), "y": (0, 15)}, minimize=True)
    assert result.value == branin(**result.inputs) == pytest.approx(0.397887, abs=1e-3)
    assert result.evaluations == 100


@pytest.mark.usefixtures("drawn_figures")
def test_a_maximum_is_found_among_integers_choices_and_failures():
    def profit(x, n, kind):
        assert x < 0.8
        return {"cost": n, "profit": 5 - (x - 0.3) ** 2 - 0.1 * (n - 7) ** 2 + (kind == "b")}

    space = {"x": (0, 1), "n": whole(1, 20), "kind": ["a", "b", "c"]}
    result = optimize(profit, space=space, maximize="profit", budget=80)
    assert result.inputs == {"x": pytest.approx(0.3, abs=0.02), "n": 7, "kind": "b"}
    assert all(inputs["x"] >= 0.8 for inputs, _ in result.failed_runs)
    assert "AssertionError" in result.report()
    with pytest.raises(UserError, match="no output 'proft'; did you mean 'profit'"):
        optimize(profit, space=space, maximize="proft")


def test_a_search_ends_when_every_input_has_been_run():
    result = optimize(lambda n: abs(n - 3), space={"n": whole(1, 5)}, minimize=True)
    assert result.inputs == {"n": 3}
    assert result.evaluations == 5 + 2  # two repeats look for noise


def test_a_maximum_is_said_to_be_only_the_best_of_its_runs():
    def peaks(x):
        return math.exp(-((x - 0.3) ** 2) / 0.05) + 5 * math.exp(-((x - 0.83) ** 2) / 1e-9)

    result = optimize(peaks, space={"x": (0, 1)}, maximize=True, budget=20)
    assert result.value == pytest.approx(1, abs=0.01)
    assert result.verdict.startswith("The best of 20 runs")
    assert result.on_edge == []


def test_a_maximum_on_an_edge_is_named():
    space = {"x": (0, 1), "y": (0, 1)}
    result = optimize(lambda x, y: x - (y - 0.5) ** 2, space=space, maximize=True, budget=24)
    assert result.on_edge == ["x"]
    assert "edge of the range of x" in result.verdict


@settings(max_examples=5)
@given(budget=st.integers(20, 33), high=st.integers(2, 60))
def test_no_search_for_an_extreme_exceeds_its_budget(budget, high):
    calls = []

    def program(n):
        calls.append(n)
        return (n - 7) ** 2

    space = {"n": {"low": 0, "high": high, "type": "int"}}
    result = optimize(program, space=space, minimize=True, budget=budget)
    assert len(calls) <= budget
    assert result.evaluations <= budget


def bowl(x):
    assert x < 0.9
    return (x - 0.3) ** 2


@pytest.mark.parametrize("with_rows", [False, True])
def test_a_saved_extreme_is_loaded_again(tmp_path, with_rows):
    result = find_extreme(bowl, {"x": (0, 1)}, minimize=True, budget=30)
    result.save(tmp_path / "best.json", with_rows=with_rows)
    saved = json.loads((tmp_path / "best.json").read_text())
    assert (saved["goal"], saved["parameters"]) == ("minimize", result.inputs)

    loaded = load_result(tmp_path / "best.json")
    assert isinstance(loaded, Optimum)
    assert "of the runs failed" in loaded.verdict
    assert (loaded.verdict, loaded.report()) == (result.verdict, result.report())
    np.testing.assert_array_equal(loaded.values, result.values)
    assert len(loaded.rows) == (30 - result.repeats if with_rows else 0)
    assert "<img" in loaded._repr_html_()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("rounds", 0),
        ("search", True),
        ("test", {}),
        ("metric", "mape"),
        ("stages", [GaussNewton()]),
    ],
)
def test_an_argument_of_a_fit_is_refused_by_name(name, value):
    with pytest.raises(UserError, match=f"`{name}` applies only to a fit"):
        optimize(bowl, space={"x": (0, 1)}, minimize=True, **{name: value})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one of"),
        ({"minimize": True, "maximize": True}, "exactly one of"),
        ({"minimize": True}, "several outputs, so name one: up, down"),
        ({"minimize": "up", "space": ParameterSpace.of({"x": (0, 1)})}, "ranges of inputs"),
    ],
)
def test_an_unclear_goal_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        find_extreme(lambda x: {"up": x, "down": -x}, **{"space": {"x": (0, 1)}} | arguments)
