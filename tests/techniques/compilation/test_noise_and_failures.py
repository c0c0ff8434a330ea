import os
import random

import numpy as np
import pytest

import surrogatelib
from surrogatelib import Box, Outputs
from surrogatelib.core.metrics import MAPE, METRICS, mape
from surrogatelib.numeric import Function, PastRuns, Polynomial
from surrogatelib.techniques.analysis.noise import noise_floor
from surrogatelib.techniques.compilation.confidence import LossesAgainstMean

BOX = Box({"x": (1, 2), "y": (0, 1)})
FRESH = BOX.from_unit(np.random.default_rng(7).random((2000, 2)))


def mean(x, y):
    return x * np.exp(y)


def skewed(x, y):
    """Its median is 8% under its mean."""
    return mean(x, y) * random.lognormvariate(-0.08, 0.4)


def compile_here(program, **options):
    return surrogatelib.compile(program, BOX, [Polynomial(2)], workers=0, **options)


def test_a_noisy_program_is_fitted_and_bounded_by_its_mean():
    result = compile_here(skewed, max_error=0.1)
    assert result.met
    assert "noisy" in result.verdict
    assert result.noise_floor == pytest.approx(0.317, abs=0.03)  # 2 (2 Φ(0.2) - 1)
    assert mape(result.surrogate.predict(FRESH), mean(*FRESH.T)) < 0.04
    assert result.runs < 4000
    low, high = result.surrogate.predict_interval(FRESH)
    random.seed(0)
    runs = np.array([skewed(*row) for row in FRESH])
    assert np.mean((low <= runs) & (runs <= high)) == pytest.approx(0.9, abs=0.04)


def test_sampling_stops_when_noise_puts_the_bound_out_of_reach():
    result = compile_here(skewed, max_error=0.005)
    assert not result.met
    assert result.runs < 1500
    assert "so sampling stopped" in result.verdict


def test_noise_does_not_hide_a_model_that_misses_the_mean():
    def wavy(x, y):
        return (1 + 0.25 * np.sin(25 * x)) * skewed(x, y)

    assert not compile_here(wavy, max_error=0.1, max_runs=3000).met


def test_noise_that_cannot_be_seeded_is_found_within_the_budget_and_cached():
    calls = []

    def unseedable(x, y):
        calls.append(x)
        return mean(x, y) * (0.8 + os.urandom(1)[0] / 640)

    program = Function(unseedable, BOX, version="1")
    result = compile_here(program, max_error=0.001, max_runs=300)
    assert "noisy" in result.verdict
    assert len(calls) == result.runs <= 300


def test_a_program_of_batches_may_be_noisy_too():
    generator = np.random.default_rng(0)

    class Batched:
        identity = "batched"

        def __call__(self, inputs, parameters=None):
            return Outputs(mean(*inputs.T) + generator.normal(0, 0.5, len(inputs)))

    result = surrogatelib.compile(Batched(), BOX, [Polynomial(2)], max_error=0.3, metric="rmse")
    assert result.met
    assert result.noise_floor == pytest.approx(0.5, rel=0.2)


def test_an_exact_program_is_not_called_noisy_and_slight_noise_is_only_reported():
    assert compile_here(mean, max_error=0.01).noise_floor is None
    slight = compile_here(lambda x, y: mean(x, y) * random.gauss(1, 1e-4), max_error=0.01)
    assert not slight.is_cross_validated
    assert slight.noise_floor == pytest.approx(0.8e-4, rel=0.5)


def test_repeats_in_a_table_show_its_noise():
    rows = np.repeat(BOX.sample(80), 3, axis=0)
    noisy = mean(*rows.T) + np.random.default_rng(0).normal(0, 0.1, len(rows))
    runs = PastRuns({"x": rows[:, 0], "y": rows[:, 1], "z": noisy}, ["z"])
    result = surrogatelib.compile(runs, None, [Polynomial(2)], max_error=1, metric="rmse")
    assert result.noise_floor == pytest.approx(0.1, rel=0.15)


def test_the_noise_floor_of_pairs_is_not_biased():
    pairs = np.random.default_rng(0).normal(10, 1, (5000, 2))
    assert noise_floor(pairs, METRICS["rmse"]) == pytest.approx(1, rel=0.03)
    assert noise_floor(np.ones((3, 2)), MAPE) is None


def test_the_limit_against_the_mean_is_seldom_below_the_true_error():
    generator = np.random.default_rng(0)
    limits = []
    for _ in range(200):
        repeats = list(generator.exponential(1, (64, 8)))
        limits.append(
            LossesAgainstMean.of_repeats(METRICS["rmse"], np.full(64, 1.2), repeats).limit
        )
    assert np.mean(np.array(limits) < 0.2) < 0.02
    assert np.median(limits) < 0.41  # the plain error, with the noise in it


def test_an_extreme_is_not_one_lucky_draw():
    def bowl(x, y):
        return (x - 1.4) ** 2 + (y - 0.5) ** 2 + random.gauss(1, 0.05)

    found = surrogatelib.find_extreme(bowl, BOX, Polynomial(2), minimize=True, workers=0)
    true = 1 + (found.inputs["x"] - 1.4) ** 2 + (found.inputs["y"] - 0.5) ** 2
    assert true < 1.02
    assert found.value == pytest.approx(true, abs=3 * found.standard_error)
    assert np.nanmin(found.values) < found.value - 0.05
    assert "noisy" in found.verdict
    assert found.evaluations == 100


def test_the_region_where_a_program_fails_is_flagged(tmp_path):
    def in_the_hole(x, y):
        return np.hypot(x - 1.6, y - 0.4) < 0.3

    result = compile_here(lambda x, y: np.nan if in_the_hole(x, y) else mean(x, y), max_error=0.01)
    result.surrogate.save(tmp_path / "model")
    surrogate = surrogatelib.load(tmp_path / "model")
    is_flagged = surrogate.outside(FRESH)
    fails = in_the_hole(*FRESH.T)
    assert is_flagged[fails].mean() > 0.9
    assert is_flagged[~fails].mean() < 0.05
    assert surrogate.flags([[1.6, 0.4], [9, 0.4]]) == ["(where the program fails)", "x"]


def test_failures_at_random_flag_nothing():
    def flaky(x, y):
        return np.nan if int(x * 1e9) % 5 == 0 else mean(x, y)

    result = compile_here(flaky, max_error=0.01)
    assert not result.surrogate.outside(FRESH).any()
    assert "no region" in result.warnings[-1]


def test_failed_inputs_of_a_noisy_program_are_made_up_for():
    def partly(x, y):
        if x > 1.5:
            raise ValueError("no answer")
        return mean(x, y) * random.gauss(1, 0.05)

    assert compile_here(partly, max_error=0.05, max_runs=3000).met


@pytest.mark.parametrize("seed", range(3))
def test_noise_in_only_a_part_of_the_ranges_is_noticed(seed):
    def in_places(x, y):
        return mean(x, y) * (1 + (x > 1.75) * random.gauss(0, 0.3))

    assert compile_here(in_places, max_error=0.5, max_runs=100, seed=seed).noise_floor


def test_repeats_of_an_input_count_once_in_the_risk_of_a_guard():
    surrogate = compile_here(skewed, max_error=0.1, max_runs=600).surrogate
    assert surrogatelib.guard(surrogate, skewed, tolerance=0.1).risk > 1 / 200
