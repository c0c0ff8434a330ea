"""Where `compile` says that a bound is met, it is, on every input that is not flagged."""

import itertools
import math
import re
from functools import partial

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy import stats

import surrogatelib
from surrogatelib.core.metrics import METRICS, mape
from surrogatelib.numeric import BoostedTrees, Function, GaussianProcess, PastRuns, Polynomial
from surrogatelib.techniques.compilation.confidence import Losses, tail_index

SQUARE = {"x": (0, 1), "z": (0, 1)}
FRESH = pd.DataFrame(np.random.default_rng(9).random((4000, 2)), columns=["x", "z"])
compile_here = partial(surrogatelib.compile, workers=0)


def wavy(x, z):
    return 3 + np.sin(9 * x) * np.cos(7 * z)


def plane(x, z):
    return 1 + x + 2 * z


def from_table(function, rows, candidates, **options):
    table = pd.DataFrame(rows, columns=["x", "z"])
    runs = PastRuns(table.assign(y=function(table.x, table.z)), "y")
    return surrogatelib.compile(runs, None, candidates, **options)


def grid(x_levels, z_levels):
    return list(itertools.product(np.linspace(0, 1, x_levels), np.linspace(0, 1, z_levels)))


def test_near_duplicates_do_not_vouch_for_one_another():
    random = np.random.default_rng(0)
    rows = np.repeat(random.random((64, 2)), 4, axis=0) + random.normal(0, 1e-7, (256, 2))
    result = from_table(wavy, rows, [BoostedTrees(100)], max_error=0.02)
    true = mape(result.surrogate.predict(FRESH), wavy(FRESH.x, FRESH.z))
    assert not result.met
    assert result.limit > true > 0.02
    assert "256 rows count as 64 runs" in result.verdict


@pytest.mark.parametrize(("runs", "met"), [(12, False), (70, True)])
def test_a_curve_is_one_run(runs, met):
    settings = np.repeat(np.random.default_rng(0).uniform(1, 2, (runs, 2)), 10, axis=0)
    table = pd.DataFrame(settings, columns=["a", "b"]).assign(t=np.tile(np.arange(10), runs))
    table["y"] = table.a + table.b * table.t
    result = surrogatelib.compile(PastRuns(table, "y"), None, [Polynomial(2)], max_error=0.01)
    assert (result.met, result.blind_spot) == (met, 3 / runs)
    assert result.surrogate.flags({"a": 1.5, "b": 1.5, "t": 2.5}) == [""] or not met


def test_a_row_between_two_levels_is_flagged_and_the_verdict_says_so(tmp_path):
    def reach(x, z):
        return 1 + z + np.sin(np.pi * x)

    result = from_table(reach, grid(2, 40), [Polynomial()], max_error=0.02)
    assert result.met
    assert "levels of x (2 levels)" in result.verdict
    result.save(tmp_path / "model")
    asked = {"x": [0, 0.5, 1, 1.5], "z": 0.333}
    assert surrogatelib.load(tmp_path / "model").flags(asked) == ["", "x", "", "x"]


def test_a_smooth_grid_is_vouched_for_between_its_levels():
    result = from_table(plane, grid(8, 8), [BoostedTrees(), Polynomial(2)], max_error=0.01)
    assert result.met
    assert not result.surrogate.outside(FRESH).any()
    assert mape(result.surrogate.predict(FRESH), plane(FRESH.x, FRESH.z)) < 0.01
    assert result.surrogates["Trees-200"].outside(FRESH).mean() > 0.99


@pytest.mark.parametrize("candidate", [BoostedTrees(), Polynomial(), GaussianProcess()])
@pytest.mark.parametrize(
    "along_x", [lambda x: 1.0 * (x > 0.5), lambda x: 1 / (1 + 400 * (x - 0.4) ** 2)]
)
def test_a_jump_or_a_peak_between_levels_is_not_vouched_for(candidate, along_x):
    result = from_table(
        lambda x, z: 1 + along_x(x) + 0 * z, grid(8, 9), [candidate], max_error=0.01
    )
    on_level, between = result.surrogate.flags({"x": [0.428571, 0.5], "z": 0.5})
    assert (on_level, between) == ("", "x")


def test_given_rows_on_a_grid_are_judged_as_a_table_is():
    program = Function(wavy, SQUARE)
    result = compile_here(program, np.array(grid(3, 60)), [Polynomial()], max_error=0.01)
    assert result.met
    assert result.surrogate.flags({"x": [0.25, 0.5], "z": 0.0}) == ["x", ""]


def test_a_polynomial_takes_no_power_that_its_levels_cannot_tell():
    result = from_table(lambda x, z: 2 + x * x + z, grid(3, 25), [Polynomial()], max_error=0.01)
    assert result.surrogate.predict(FRESH) == pytest.approx(2 + FRESH.x**2 + FRESH.z)


@pytest.mark.parametrize(
    "rows",
    [
        FRESH[abs(FRESH.x - FRESH.z) < 0.02][:150],
        FRESH[FRESH.x + FRESH.z < 1.1][:200],
        [(value, 0.5) for value in np.linspace(0, 1, 41)]
        + [(0.5, value) for value in FRESH.z[:40]],
    ],
    ids=["inputs that rose together", "an empty corner", "one input at a time"],
)
def test_an_empty_part_of_the_ranges_is_flagged(rows, tmp_path):
    rows = np.array(rows)
    result = from_table(plane, rows, [Polynomial(2)], max_error=0.01)
    result.surrogate.save(tmp_path / "model")
    surrogate = surrogatelib.load(tmp_path / "model")
    assert result.met
    assert surrogate.flags({"x": 0.95, "z": 0.75}) == ["(far from every run)"]
    assert not surrogate.outside(rows).any()


def test_an_input_that_never_varied_keeps_its_value():
    table = FRESH[:80].assign(T=300, gas="argon", y=plane(FRESH.x, FRESH.z))
    result = surrogatelib.compile(PastRuns(table, "y"), None, [Polynomial(1)], max_error=0.01)
    flags = partial(dict, x=0.5, z=0.5)
    assert result.surrogate.constants == {"T": 300, "gas": "argon"}
    assert result.surrogate.flags(flags()) == [""]
    assert result.surrogate.flags(flags(T=[300, 900])) == ["", "T"]
    assert result.surrogate.flags(flags(gas=["Argon", "neon"])) == ["", "gas"]
    with pytest.raises(surrogatelib.UserError, match="same length"):
        result.surrogate.flags(flags(x=[0.1, 0.2, 0.3], T=[300, 900]))


def test_thirty_runs_cannot_be_sure_of_a_corner():
    def corner(x, z):
        return (1 + x + z) * (5 if x > 0.85 and z > 0.85 else 1)

    result = compile_here(corner, SQUARE, [Polynomial(2)], max_error=0.01, max_runs=30, seed=1)
    assert result.test_error < 1e-9  # the corner was missed
    assert (result.met, result.limit, result.blind_spot) == (False, math.inf, 0.1)
    assert "up to 10% of the inputs" in result.verdict
    assert "e-" not in result.verdict


def test_no_limit_is_finer_than_the_blind_spot():
    result = compile_here(plane, SQUARE, [Polynomial(1)], max_error=0.02)
    assert (result.met, result.runs, result.limit) == (True, 323, 3 / 320)
    assert "up to 0.94% of the inputs" in result.verdict


def test_a_table_of_every_possible_input_has_no_blind_spot():
    runs = PastRuns(
        {"n": range(1, 21), "y": range(3, 23)}, "y", {"n": {"low": 1, "high": 20, "type": "int"}}
    )
    result = surrogatelib.compile(runs, None, [Polynomial(1)], max_error=0.01)
    assert (result.met, result.blind_spot) == (True, 0)


def test_a_heavy_tail_keeps_the_bound_from_being_sure():
    def pole(x, z):
        return 1 + z + 0.002 / (1.0001 - x)

    result = compile_here(
        pole, SQUARE, [Polynomial(2)], max_error=0.1, metric="nrmse", max_runs=320, seed=15
    )
    truth = pole(FRESH.x, FRESH.z).to_numpy()
    true = METRICS["nrmse"].scaled_to(truth).error(result.surrogate.predict(FRESH), truth)
    assert result.test_error < 0.1 < true
    assert not result.met


@pytest.mark.parametrize("shape", [0, 0.2, 0.4])
def test_the_tail_index_is_that_of_a_known_distribution(shape):
    samples = stats.genpareto(shape).rvs((20, 5000), random_state=0)
    assert np.mean([tail_index(sample) for sample in samples]) == pytest.approx(shape, abs=0.05)


def test_the_rows_of_one_run_count_once_in_a_limit():
    true = np.ones(6)
    predicted = np.array([1.0, 1, 1, 1, 2, 4])
    losses = Losses.of(METRICS["mae"], predicted, true, np.array([0, 0, 0, 0, 1, 1]))
    assert (losses.error, losses.normal_limit) == pytest.approx((1, 1 + 3 * stats.sem([0, 2])))


@pytest.mark.parametrize("bound", [0.5, 0.001])
def test_the_report_shows_the_verdict_and_agrees_with_its_table(bound, write):
    rows = [f"{x},{z},{wavy(x, z)}" for x, z in FRESH[:80].to_numpy()]
    table = write("runs.csv", "\n".join(["x,z,y", *rows, "0.5,oops,1"]))
    candidates = [Polynomial(), Polynomial(1), BoostedTrees(20)]
    result = surrogatelib.compile(PastRuns(table, "y"), None, candidates, max_error=bound)
    report = result.report()
    assert ('class="verdict failed"' in report) == (not result.met) == (bound == 0.001)
    assert "left out: 1." in result.verdict
    assert "runs.csv:82" in report

    cells = r"<tr><td>([^<]+)</td><td>[\d,]+</td><td>(.+?)%</td><td>(.+?)%</td><td>([\d,]+)</td>"
    rows = re.findall(cells, re.sub(r' data-title="[^"]*"', "", report))
    shown = pd.DataFrame(rows, columns=["name", "error", "limit", "cost"])
    shown = shown.set_index("name").replace(",", "", regex=True).astype(float)
    within = shown[shown.limit <= 100 * bound]
    assert len(shown) == 3
    assert result.chosen == (within.cost.idxmin() if result.met else shown.error.idxmin())


def test_onnx_alone_gives_nan_for_a_value_that_is_no_choice():
    ranges = {"x": (0, 1), "gauge": {"choices": [2, 4]}, "metal": ["tin", "zinc"]}
    result = compile_here(
        lambda x, gauge, metal: (1 + x * gauge, len(metal)), ranges, [Polynomial(2)], max_error=0.1
    )
    rows = np.array([[0.5, 4, 1], [0.5, 3, 1], [0.5, 4, 2], [0.5, 4, np.nan]])
    answers = onnxruntime.InferenceSession(result.surrogate.graph).run(None, {"input": rows})[0]
    assert answers[0] == pytest.approx([3, 4])
    assert np.isnan(answers[1:]).all()
    np.testing.assert_array_equal(answers, result.surrogate.predict(rows))
