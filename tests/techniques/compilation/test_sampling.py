"""`compile` on ranges: how the sample grows, its budgets, and the warnings that it brings."""

import contextlib
import math
import time
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import surrogatelib
from surrogatebook.studies.standard_functions import RANGES, borehole
from surrogatelib import Box, UserError
from surrogatelib.core.metrics import METRICS, mape
from surrogatelib.numeric import BoostedTrees, GaussianProcess, PastRuns, Polynomial

SQUARE = {"a": (1, 4), "b": (1, 5)}
FRESH = np.random.default_rng(9).uniform([1, 1], [4, 5], (10_000, 2))
compile_here = partial(surrogatelib.compile, workers=0)


def wavy(a, b):
    return 3 + np.sin(3 * a) * np.cos(4 * b)


def kinds(result):
    return [warning.kind for warning in result.warnings]


def test_a_function_and_its_ranges_are_enough():
    result = surrogatelib.compile(borehole, RANGES[borehole], max_error=0.01)
    rows = Box(RANGES[borehole]).from_unit(np.random.default_rng(9).random((10_000, 8)))
    assert result.met
    assert mape(result.surrogate.predict(rows), [borehole(*row) for row in rows]) < 0.01
    assert {name.split("-")[0] for name in result.candidates.index} == {
        "Polynomial",
        "Gaussian process",
        "Trees",
        "MLP",
    }
    assert result.surrogate.columns.outputs == ("borehole",)


def test_the_sample_grows_until_the_bound_holds_and_only_three_inputs_are_run_twice():
    calls = []

    def counted(a, b):
        calls.append((a, b))
        return wavy(a, b)

    result = compile_here(counted, SQUARE, [GaussianProcess()], max_error=0.001)
    assert result.met
    assert result.curve.rows.tolist()[:2] == [64, 128]
    assert len(calls) == len(set(calls)) + 3 == result.runs  # three repeats look for noise
    assert mape(result.surrogate.predict(FRESH), wavy(*FRESH.T)) < 0.001


def test_a_bound_that_is_said_to_hold_seldom_fails():
    # The bound is just under the true error of this model, so nearly every "met" would be wrong.
    candidates = [Polynomial(1)]
    met = []
    for seed in range(20):
        run = partial(compile_here, lambda a, b: a + b * b, SQUARE, candidates)
        first = run(max_error=1, max_runs=192, seed=seed).surrogate
        true = mape(first.predict(FRESH), FRESH[:, 0] + FRESH[:, 1] ** 2)
        met.append(run(max_error=0.98 * true, max_runs=192, seed=seed).met)
    assert not any(met)


@pytest.mark.parametrize("budget", [40, 300, 1000])
def test_a_budget_of_runs_is_kept(budget):
    result = compile_here(wavy, SQUARE, [Polynomial(2)], max_error=0.01, max_runs=budget)
    assert not result.met
    assert 0.75 * budget <= result.runs <= budget
    assert ("cross-validation" in str(result)) == (budget == 40)


@settings(max_examples=15)
@given(st.integers(20, 700), st.integers(0, 100), st.sampled_from([5, 4, 3]))
def test_no_budget_is_passed_however_many_runs_fail(budget, seed, fails_above):
    calls = []

    def flaky(a, b):
        calls.append((a, b))
        return wavy(a, b) if b <= fails_above else math.nan

    with contextlib.suppress(UserError):  # too few usable runs
        compile_here(flaky, SQUARE, [Polynomial(1)], max_error=0.01, max_runs=budget, seed=seed)
    assert 0.5 * budget <= len(calls) <= budget


def test_no_run_begins_after_the_time_is_up(clock):
    started = []

    def slow(a, b):
        started.append(clock.now)
        clock.sleep(1 / 32)
        return a * b

    result = compile_here(slow, SQUARE, [Polynomial(2)], max_error=0.01, max_seconds=1)
    assert started == [run / 32 for run in range(32)]
    assert result.runs == len(started)
    assert result.test_error < 0.01


def test_the_number_of_workers_changes_nothing():
    def flaky(a, b):
        time.sleep(0.002 * (a > 2))
        return wavy(a, b) if b < 4.5 else math.nan

    run = partial(
        surrogatelib.compile, flaky, SQUARE, [Polynomial(3), Polynomial()], max_error=0.05
    )
    one = run(workers=1)
    three = run(workers=3)
    assert (one.chosen, one.runs, one.failures) == (three.chosen, three.runs, three.failures)
    assert one.surrogate.graph == three.surrogate.graph
    assert all(row[1] >= 4.5 for row in one.failed_inputs.values())
    assert run(workers=0, seed=1).surrogate.graph != one.surrogate.graph


def test_the_bound_is_for_each_output():
    result = compile_here(
        lambda a, b: (a, wavy(a, b)), SQUARE, [Polynomial(1)], max_error=0.1, max_runs=200
    )
    predicted = result.surrogate.predict(FRESH)
    assert mape(predicted, np.column_stack([FRESH[:, 0], wavy(*FRESH.T)])) < 0.1
    assert not result.met


@pytest.mark.parametrize("function", [lambda a, b: a - b, lambda a, b: max(0, a - b)])
def test_an_output_near_zero_brings_a_warning_and_another_metric_does_not(function):
    run = partial(compile_here, function, SQUARE, [BoostedTrees(50)], max_error=0.3, max_runs=200)
    assert "near-zero" in kinds(run())
    result = run(metric="NRMSE")
    assert result.met
    assert "near-zero" not in kinds(result)


def test_an_output_of_many_decades_is_not_near_zero():
    result = compile_here(lambda a, b: 10 ** (-3 * a * b), SQUARE, [Polynomial(2)], max_error=0.01)
    assert result.met
    assert "near-zero" not in kinds(result)


def test_a_surrogate_that_is_slower_than_the_program_brings_a_warning(write):
    write("k.c", "double f(double a, double b) { return a + b; }")
    spec = write("s.toml", "[program]\nc = 'k.c:f'\n[inputs]\na = [1, 4]\nb = [1, 5]")
    result = surrogatelib.compile(spec, candidates=[BoostedTrees(2000)], max_error=0.5)
    assert kinds(result) == ["slower"]
    assert result.calls_to_pay == math.inf
    assert "never pays" in result.report()


@pytest.mark.parametrize("rows", [60, 3000])
def test_past_runs_are_enough(rows):
    a, b = FRESH[:rows].T
    table = {"b": b, "area": a * b, "a": a}
    result = surrogatelib.compile(PastRuns(table, "area"), None, [Polynomial(2)], max_error=1e-6)
    assert result.met
    assert result.surrogate.predict({"a": 2, "b": 3}) == pytest.approx([6])
    assert ("cross-validation" in str(result)) == (rows == 60)
    assert "not known" in result.report()


def test_a_program_that_always_fails_is_given_up_soon():
    with pytest.raises(UserError, match="first 32 runs failed; the first: KeyError"):
        compile_here(lambda a, b: {}[a], SQUARE, max_error=0.1)


def test_metrics_have_their_known_values():
    true, predicted = np.array([1.0, 3, 1, 3]), np.array([2.0, 3, 1, 0])
    errors = {
        name: each.scaled_to(2 * true).error(predicted, true) for name, each in METRICS.items()
    }
    assert errors == pytest.approx({"mape": 0.5, "mae": 1, "rmse": 2.5**0.5, "nrmse": 2.5**0.5 / 2})
    assert METRICS["mape"].by_output(predicted, np.array([1.0, 3, 0, 0])) == pytest.approx([0.5])


def test_a_constant_output_is_judged_by_its_size():
    true = np.full(30, 0.1)
    assert METRICS["nrmse"].scaled_to(true).error(1.1 * true, true) == pytest.approx(0.1)


def test_the_time_limit_holds_while_every_run_fails(clock):
    with pytest.raises(UserError, match="first 4 runs failed"):
        compile_here(lambda a, b: clock.sleep(0.1), SQUARE, max_error=0.1, max_seconds=0.35)


def test_regions_that_a_surrogate_cannot_know_bring_a_warning():
    result = compile_here(lambda a, b: a * b / (a < 3), SQUARE, [Polynomial(2)], max_error=0.1)
    assert "many-failures" in kinds(result)
    a, b = FRESH[FRESH[:, 0] < 1.5][:20].T
    adapted = surrogatelib.adapt(result.surrogate, {"a": a, "b": b, "output": 2 * a * b})
    assert "only part of the range of a." in str(adapted)


def test_runs_of_a_round_that_was_cut_short_do_not_shrink_the_blind_spot(clock):
    """The deadline passes while the second round draws its test rows, before any training."""
    first_round_runs = 3 * 64
    calls = []

    def slow_after_the_first_round(a, b):
        calls.append((a, b))
        if len(calls) > first_round_runs + 10:
            clock.sleep(1000)
        return wavy(a, b)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("surrogatelib.techniques.compilation.sampling._TEST_ROWS", 64)
        patch.setattr("surrogatelib.techniques.compilation.sampling._TRAINING_ROWS_PER_HELD_OUT", 1)
        result = compile_here(
            slow_after_the_first_round, SQUARE, [Polynomial(1)], max_error=0.001, max_seconds=500
        )
    assert result.runs > first_round_runs
    assert result.blind_spot == 3 / first_round_runs


def test_the_candidate_that_passed_the_test_is_chosen_however_timings_vary(monkeypatch):
    """Without counts of operations the costs are timings, which differ each time."""
    costs = [{"Polynomial-2": 1, "Polynomial-3": 2}, {"Polynomial-2": 2, "Polynomial-3": 1}]
    monkeypatch.setattr(
        "surrogatelib.techniques.compilation.compile._costs", lambda *_: costs.pop(0)
    )
    candidates = [Polynomial(2), Polynomial(3)]
    result = compile_here(lambda a, b: a + b * b, SQUARE, candidates, max_error=0.01)
    assert (result.chosen, result.met) == ("Polynomial-2", True)
