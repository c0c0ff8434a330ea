import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsRegressor

import surrogatelib
from surrogatelib import Box, Examples, UserError
from surrogatelib.core.error_bars import Calibration
from surrogatelib.core.metrics import MAPE
from surrogatelib.numeric import BoostedTrees, PastRuns, Polynomial

BOX = Box({"x": (0, 1), "y": {"low": 1, "high": 10, "scale": "log"}})
FRESH = BOX.from_unit(np.random.default_rng(7).random((3000, 2)))


def rough_on_the_right(x, y):
    return 3 + np.log(y) + 0.5 * np.sin(90 * x) * (x > 0.7)


def coverage(surrogate, true, level=0.9):
    low, high = surrogate.predict_interval(FRESH, level)
    return np.mean((low <= true) & (true <= high), axis=0)


@pytest.fixture(scope="module")
def result():
    models = [Polynomial(2), BoostedTrees(30), KNeighborsRegressor()]
    return surrogatelib.compile(
        rough_on_the_right, BOX, models, max_error=1e-6, max_runs=1200, workers=0
    )


def test_the_intervals_of_every_candidate_hold_their_share(result):
    true = rough_on_the_right(*FRESH.T)
    for surrogate in result.surrogates.values():
        assert coverage(surrogate, true) == pytest.approx(0.9, abs=0.05)
        assert coverage(surrogate, true, 0.5) == pytest.approx(0.5, abs=0.09)


def test_intervals_are_wide_only_where_the_model_is_poor(result):
    low, high = result.surrogates["Polynomial-2"].predict_interval([[0.2, 3], [0.9, 3]])
    assert high[1] - low[1] > 5 * (high[0] - low[0])


def test_the_verdict_gives_the_tail_of_the_test_errors(result):
    errors = np.sort(abs(result.test_predictions / result.test.labels - 1))
    percentile = errors[math.ceil(0.95 * len(errors)) - 1]
    assert f"is {percentile:.2%}, and the worst is {errors[-1]:.2%}" in result.verdict
    assert result.surrogate.metrics["test_worst"] == pytest.approx(errors[-1])


def test_intervals_survive_saving_and_reach_the_command_line(result, write, cli):
    write("in.csv", "y,x\n3,0.2\nthree,0.5\n3,0.9\n")
    result.surrogate.save("model")
    done = cli("predict", "model", "in.csv", "--interval", "0.8")
    name = "rough_on_the_right"
    assert list(done.rows[0]) == [name, f"{name}_low", f"{name}_high", "out_of_range"]
    low, high = result.surrogate.predict_interval([[0.2, 3], [0.9, 3]], 0.8)
    assert [float(done.rows[row][f"{name}_low"]) for row in (0, 2)] == pytest.approx(low)
    assert [float(done.rows[row][f"{name}_high"]) for row in (0, 2)] == pytest.approx(high)
    assert set(done.rows[1].values()) == {""}

    for level, message in {"90": "between 0 and 1", "0.9999": "needs 9,999 rows"}.items():
        refused = cli("predict", "model", "in.csv", "--interval", level)
        assert (refused.status, refused.out) == (2, "")
        assert message in refused.err
    Path("model/error_bars.safetensors").write_bytes(b"")
    assert "error_bars.safetensors: damaged" in cli("predict", "model", "in.csv").err


def test_a_small_table_has_intervals_for_outputs_of_any_sign_and_size():
    def outputs(x, y):
        return np.column_stack([1e6 * rough_on_the_right(x, y), np.sin(9 * x) * y, 0 * x])

    rows = BOX.from_unit(np.random.default_rng(0).random((250, 2)))
    table = dict(zip("xyabc", np.hstack([rows, outputs(*rows.T)]).T, strict=True))
    runs = PastRuns(table, list("abc"))
    result = surrogatelib.compile(runs, None, [Polynomial(3)], max_error=0.1, metric="nrmse")
    assert coverage(result.surrogate, outputs(*FRESH.T)) == pytest.approx([0.9, 0.9, 1], abs=0.05)


def test_an_adapted_surrogates_intervals_are_for_measurements(result):
    random = np.random.default_rng(0)

    def measure(rows):
        return 1.5 * rough_on_the_right(*rows.T) + random.normal(0, 0.8, len(rows))

    rows = BOX.from_unit(random.random((1500, 2)))
    start = result.surrogates["Polynomial-2"]
    measured, test = (Examples(part, measure(part)) for part in np.split(rows, [1200]))
    adapted = surrogatelib.adapt(start, measured, test=test, from_scratch=False)
    assert coverage(adapted.surrogate, measure(FRESH)) == pytest.approx(0.9, abs=0.04)
    assert "95th percentile" in adapted.verdict


def test_a_surrogate_with_no_error_bars_says_how_to_get_them():
    fitted = Polynomial(1).fit(Examples(FRESH[:20], FRESH[:20, 0]), None, 0)
    with pytest.raises(UserError, match="Compile it again"):
        fitted.predict_interval(FRESH)


@given(st.integers(1, 300), st.integers(1, 99))
def test_the_conformal_quantile_is_the_least_that_covers_the_level(count, percent):
    scores = np.random.default_rng(count).permutation(count)[:, None] + 1.0
    calibration = Calibration(
        scores=scores, expected=scores, actual=scores, metric_scale=np.ones(1), run_count=[199]
    )
    # A new score is as likely to fall into any of the count + 1 gaps.
    enough = [rank for rank in range(1, count + 1) if 100 * rank >= percent * (count + 1)]
    if enough:
        assert calibration.factors(percent / 100) == enough[0]
    else:
        with pytest.raises(UserError, match="rows to calibrate on"):
            calibration.factors(percent / 100)


def test_the_tail_goes_by_each_rows_worst_output():
    true = np.ones((20, 2))
    predicted = true + np.column_stack([np.arange(20) / 100, np.full(20, 0.05)])
    assert MAPE.tail(predicted, true) == pytest.approx((0.18, 0.19))
