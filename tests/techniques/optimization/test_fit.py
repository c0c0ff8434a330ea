import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from surrogatelib import Box, Examples, Outputs, ParameterSpace, UserError, optimize
from surrogatelib.numeric import Function, Mlp

BOX = Box({"x": (1, 4), "y": (0.5, 2)})
TRUTH = {"gain": 2.2, "lanes": 6}


def space_from(gain, lanes):
    return ParameterSpace.of(
        {
            "gain": {"low": 0.5, "high": 4, "default": gain},
            "lanes": {"low": 1, "high": 9, "type": "int", "default": lanes},
        }
    )


SPACE = space_from(1.0, 3)


def cost(x, y, gain, lanes):
    assert isinstance(lanes, int)
    return gain * y + math.ceil(10 * x / lanes)


@dataclass
class Counted:
    """Counts the rows that really reach the function, and is interrupted after `limit`."""

    identity: str | None = None
    limit: float = math.inf
    rows: int = 0

    def __call__(self, inputs, parameters=None):
        if self.rows > self.limit:
            raise KeyboardInterrupt
        self.rows += len(inputs)
        return Function(cost, BOX)(inputs, parameters)


def measured(count):
    inputs = BOX.sample(count)
    return Examples(inputs, Function(cost, BOX)(inputs, TRUTH).values)


@pytest.fixture(autouse=True)
def short_descents(monkeypatch):
    monkeypatch.setattr(
        "surrogatelib.techniques.optimization.descent.rounds._STEPS_PER_DESCENT", 100
    )


@pytest.mark.usefixtures("drawn_figures")
def test_known_parameters_are_found_and_every_evaluation_is_counted():
    program = Counted()
    result = optimize(program, measured(500), SPACE, Mlp(16, 30), budget=2e4, rounds=2)
    assert result.parameters == pytest.approx(TRUTH, abs=0.01)
    assert result.evaluations == program.rows <= 20_000
    assert result.test_error < 0.001 < 0.2 < result.errors.test_mape["before"]
    assert "test rows" in repr(result)
    assert "<img" in result._repr_html_()
    assert (result.has_test_rows, result.has_validation_rows) == (True, True)


def test_descent_alone_comes_close_and_is_judged_in_the_program():
    data = measured(60)
    result = optimize(Counted(), data, SPACE, Mlp(16, 30), budget=8000, rounds=2, search=False)
    assert result.parameters["lanes"] == 6
    assert result.parameters["gain"] == pytest.approx(2.2, abs=0.15)
    outputs = Function(cost, BOX)(data.inputs, result.parameters).values
    assert result.test_error == pytest.approx(np.mean(abs(outputs / data.labels - 1)))
    # The surrogate smooths the steps over, and so cannot promise the same.
    assert (
        abs(result.history.promised_mape["round 1"] - result.history.training_mape["round 1"])
        > 1e-4
    )
    assert "the 60 rows that were fitted" in repr(result)


def test_an_interrupted_run_resumes_to_the_same_result():
    run = partial(
        optimize, measurements=measured(60), space=SPACE, model=Mlp(8, 5), budget=4000, rounds=1
    )
    whole = run(unbroken := Counted())
    with pytest.raises(KeyboardInterrupt):
        run(Counted("v1", limit=unbroken.rows - 700))
    resumed = run(again := Counted("v1"))
    assert (resumed.parameters, resumed.evaluations) == (whole.parameters, whole.evaluations)
    assert again.rows <= 700 + 60


def test_good_defaults_are_kept():
    space = space_from(**TRUTH)
    result = optimize(Counted(), measured(40), space, Mlp(8, 5), budget=3000, rounds=1)
    assert (result.changed, result.test_error) == ({}, 0)
    assert "no clearly better parameters" in repr(result)


def test_parameters_that_break_the_program_are_avoided_and_bad_rows_reported():
    def fragile(x, y, gain, lanes):
        return cost(x, y, gain, lanes) / (x < 3.9) / (gain < 2)

    data = measured(80)
    data.labels[0] = 0
    result = optimize(Function(fragile, BOX), data, SPACE, Mlp(8, 5), budget=8000, rounds=1)
    assert result.parameters["gain"] < 2
    assert result.test_error < result.errors.test_mape["before"] / 3
    assert set(result.failures) == {0, *np.flatnonzero(data.inputs[:, 0] >= 3.9)}
    assert any("ZeroDivisionError" in cause for cause in result.failures.values())


def test_several_outputs_are_fitted_together():
    class Pair:
        identity = None

        def __call__(self, inputs, parameters):
            return Outputs(inputs * [parameters["gain"], parameters["lanes"]])

    data = Examples(BOX.sample(30), BOX.sample(30) * [2.2, 6])
    result = optimize(Pair(), data, SPACE, Mlp(8, 5), budget=6000, rounds=1)
    assert result.parameters == pytest.approx(TRUTH, abs=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"budget": 100}, "budget is too small"),
        ({"budget": 1000}, "budget is too small"),
        ({"rounds": 1.5}, "rounds must be 0 or more"),
        ({"measurements": measured(5)}, "too few"),
        ({"test": measured(20)}, "among the measurements too"),
        ({"space": None}, "no parameters to fit"),
        ({"model": Mlp}, "no surrogate"),
        ({"rounds": 0, "search": False}, "nothing to do"),
        ({"space": ParameterSpace.of({"gian": (0.0, 1.0)})}, "unexpected keyword argument 'gian'"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    arguments = {"measurements": measured(60), "space": SPACE, "model": Mlp()} | change
    with pytest.raises(UserError, match=message):
        optimize(Counted(), **arguments)


def test_a_space_checks_its_ranges_and_draws_every_integer_equally():
    whole = {"low": 1, "high": 3, "type": "int"}
    for ranges in [{"a": (2, 1)}, {"a": whole | {"default": 1.5}}, {}, {"a": 3}, {"a": ["x", "y"]}]:
        with pytest.raises(UserError):
            ParameterSpace.of(ranges)
    space = ParameterSpace.of({str(at): whole for at in range(3000)})
    counts = np.unique(space.uniform(np.random.default_rng(0)), return_counts=True)[1]
    assert counts == pytest.approx([1000] * 3, abs=80)


def test_many_parameters_on_few_rows_are_checked_on_rows_that_were_not_fitted():
    class Lookup:
        """Each input has a parameter of its own, so fitting one row says nothing of another."""

        identity = None

        def __call__(self, inputs, parameters):
            return Outputs(np.array([parameters[f"p{row[0]:.0f}"] for row in inputs]))

    data = Examples(np.arange(20.0)[:, None], np.full(20, 2.0))
    space = ParameterSpace.of({f"p{at}": (0.5, 1.5) for at in range(20)})
    result = optimize(Lookup(), data, space, budget=2000)
    assert (result.changed, result.test_error, result.tested_on) == ({}, 0.5, "5 test rows")
