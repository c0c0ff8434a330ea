"""Fits to whole curves, their intervals and their posteriors."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import curve_fit

import surrogatelib
from surrogatelib import UserError
from surrogatelib.techniques.optimization.digits import rounded, rounded_interval

T = np.linspace(0, 4, 41)
SPACE = {"height": (0.5, 9), "rate": {"low": 0.1, "high": 10, "scale": "log"}}
MODEL = """
import numpy as np
def decay(height, rate):
    t = np.linspace(0, 4, 41)
    return {"t": t, "volts": height * np.exp(-rate * t)}
"""
SPEC = """
[program]
function = "model.py:decay"
outputs = ["volts"]
along = "t"
[parameters]
height = [0.5, 9]
rate = { low = 0.1, high = 10, scale = "log" }
"""


def formula(t, height, rate):
    return height * np.exp(-rate * t)


def decay(height, rate):
    return {"t": T, "volts": formula(T, height, rate)}


def measure(seed=0, noise=0.05):
    return {"t": T, "volts": formula(T, 3, 0.7) + np.random.default_rng(seed).normal(0, noise, 41)}


def fit(program=decay, table=None, space=SPACE, **options):
    options = {"along": "t", "workers": 0} | options
    return surrogatelib.optimize(program, measure() if table is None else table, space, **options)


def test_values_intervals_and_correlations_are_those_of_scipy():
    calls = []
    result = fit(lambda height, rate: calls.append(rate) or decay(height, rate))
    values, covariance = curve_fit(formula, T, measure()["volts"])
    errors = np.sqrt(np.diag(covariance))
    assert result.met and len(calls) == result.evaluations < 30
    assert list(result.parameters.values()) == pytest.approx(values, abs=0.001)
    widths = [np.ptp(ends) for ends in result.intervals.values()]
    assert widths == pytest.approx(2 * stats.t.ppf(0.975, 39) * errors, rel=0.05)
    expected = covariance[0, 1] / errors.prod()
    assert result.correlations["height"]["rate"] == pytest.approx(expected, abs=0.015)
    assert len(repr(result.parameters["height"])) <= len("3.012")


def test_intervals_hold_the_truth_nineteen_times_in_twenty():
    ends = np.array([fit(table=measure(seed)).intervals["rate"] for seed in range(60)])
    assert np.mean((ends[:, 0] <= 0.7) & (ends[:, 1] >= 0.7)) >= 0.88


@pytest.mark.parametrize(("budget", "misfits"), [(4, ["search-unsettled"]), (16, [])])
def test_a_small_budget_is_kept_and_a_fit_that_it_cuts_short_says_so(budget, misfits):
    calls = []
    result = fit(lambda height, rate: calls.append(rate) or decay(height, rate), budget=budget)
    assert len(calls) <= budget
    assert [reason.kind for reason in result.misfits] == misfits


@pytest.mark.parametrize(
    ("program", "table", "along"),
    [
        (lambda height, rate: formula(T, height, rate), {"volts": measure()["volts"]}, None),
        (lambda height, rate: {"v": formula(T, height, rate)}, {"v": [measure()["volts"]]}, None),
        (lambda height, rate: (T, formula(T, height, rate)), measure(), "t"),
        (decay, pd.DataFrame(measure()).sample(frac=1, random_state=0), "t"),
    ],
)
def test_every_form_of_a_curve_gives_the_same_fit(program, table, along):
    assert fit(program, table, along=along).parameters == pytest.approx(fit().parameters, abs=0.001)


def test_each_measured_curve_costs_one_run_for_each_setting():
    def heated(watts, height, rate):
        return {"t": T, "volts": watts * formula(T, height, rate)}

    table = pd.concat(pd.DataFrame(heated(watts, 3, 0.7) | {"watts": watts}) for watts in (1, 2, 5))
    result = fit(heated, table)
    assert result.parameters == pytest.approx({"height": 3, "rate": 0.7}, rel=1e-4)
    assert result.evaluations < 3 * 30


def test_a_precise_output_outweighs_a_rough_one():
    def both(height, rate):
        return decay(height, rate) | {"rough": 1000 * formula(T, height, rate)}

    table = measure(noise=0.001) | {"rough": 1000 * measure(seed=1, noise=0.5)["volts"]}
    result = fit(both, table)
    assert result.parameters["rate"] == pytest.approx(0.7, abs=0.001)
    assert np.ptp(result.intervals["rate"]) < 0.002


@pytest.mark.parametrize("row", [0, 20])
def test_a_spike_is_left_out(row):
    table = measure()
    table["volts"][row] = 40
    result = fit(table=table)
    assert list(result.failures) == [row] and "spike" in result.bad_rows[0]
    assert result.parameters["rate"] == pytest.approx(0.7, abs=0.03)


def test_noise_that_grows_with_the_curve_is_no_spike():
    for seed in range(10):
        volts = formula(T, 3, 1.5) * np.random.default_rng(seed).normal(1, 0.05, 41)
        assert not fit(table={"t": T, "volts": volts}, metric="mape").failures


def test_a_wrong_model_is_not_met_and_gets_no_narrow_interval():
    result = fit(table={"t": T, "volts": 2 + np.sin(3 * T)}, budget=60)
    assert not result.met
    assert result.intervals == {"height": (0.5, 9), "rate": (0.1, 10)}


def test_a_small_pattern_widens_the_intervals():
    result = fit(table={"t": T, "volts": formula(T, 3, 0.7) + 0.05 * np.sin(3 * T)})
    assert result.met and [warning.kind for warning in result.warnings] == ["correlated-misses"]
    assert np.ptp(result.intervals["rate"]) > 1.5 * np.ptp(fit().intervals["rate"])


def test_a_local_minimum_a_failing_default_and_an_integer_are_got_past():
    def wave(hertz, power):
        if hertz < 2:
            raise ValueError("too slow")
        return {"t": T, "volts": np.sin(hertz * T) + T**power / 50}

    space = {
        "hertz": {"low": 1, "high": 9, "default": 1.5},
        "power": {"low": 1, "high": 5, "type": "int"},
    }
    assert fit(wave, wave(7.3, 2), space).parameters == pytest.approx({"hertz": 7.3, "power": 2})


@pytest.mark.parametrize("high", [1e4, 1e6])
def test_a_very_wide_range_gives_the_same_fit(high):
    result = fit(space=SPACE | {"rate": {"low": 0, "high": high, "default": 1}})
    assert result.met and not result.warnings
    assert result.intervals["rate"] == pytest.approx(fit().intervals["rate"], abs=0.002)


def test_a_constant_output_changes_no_interval():
    space = SPACE | {"rate": {"low": 0, "high": 100, "default": 1}}
    flag = {"flag": 0 * T}
    result = fit(lambda height, rate: decay(height, rate) | flag, measure() | flag, space)
    assert result.intervals["rate"] == pytest.approx(fit().intervals["rate"], abs=0.002)


def test_a_parameter_whose_effect_has_all_but_vanished_is_named():
    table = {"t": T, "volts": 3.0 * (T == 0)}
    result = fit(table=table, space={"height": (0, 10), "rate": (0, 8000)})
    assert result.unidentified == [("rate",)]


def test_a_single_number_beside_a_curve_counts_once():
    result = fit(
        lambda height, rate: decay(height, rate) | {"peak": height},
        measure() | {"peak": [3.02] * 41},
    )
    assert result.met and len(result.test) == 42 and result.evaluations < 40


def test_rounding_never_leads_to_where_the_program_fails():
    def fragile(height, rate):
        if rate > 0.6568:
            raise ValueError("it diverges")
        return decay(height, rate)

    assert fit(fragile, space=SPACE | {"rate": (0.1, 1)}).parameters["rate"] <= 0.6568


def test_samples_that_cannot_follow_a_thin_ridge_give_no_narrow_interval():
    space = {"height": (0.5, 9), "gain": (0.5, 2)}
    table = measure(noise=0.0001)
    result = fit(lambda height, gain: decay(height * gain, 0.7), table, space, samples=500)
    low, high = result.intervals["height"]
    assert low < 2 and high > 5  # every height from 1.5 to 6 has a gain that fits


def test_a_posterior_may_be_far_narrower_than_the_jacobian_says():
    def flat_at_zero(height, shift):
        return {"t": T, "volts": formula(T, height, 0.7) + shift**3}

    table = measure()
    # The misses have no offset, so the best shift is 0, where it has no slope.
    table["volts"] -= np.polyfit(formula(T, 1, 0.7), table["volts"], 1)[1]
    result = fit(flat_at_zero, table, {"height": (0.5, 9), "shift": (-1, 1)}, samples=500)
    assert result.met
    assert result.intervals["shift"] == pytest.approx((-0.27, 0.27), abs=0.06)


def test_a_ridge_whose_ends_have_little_volume_gets_its_exact_posterior():
    space = dict.fromkeys("abcd", (0, 3))
    result = fit(lambda a, b, c, d: decay(a + b + c + d, 0.7), None, space, samples=1000)
    assert result.met
    assert result.intervals["a"] == pytest.approx(
        stats.beta(1, 3, scale=3).interval(0.95), abs=0.25
    )


def test_parameters_that_trade_off_are_named():
    result = fit(
        lambda height, gain: decay(height * gain, 0.7), None, {"height": (1, 4), "gain": (1, 3)}
    )
    assert result.unidentified == [("height", "gain")]
    assert result.correlations["height"]["gain"] == -1


def test_the_posterior_is_that_of_a_grid_over_the_real_program():
    table = measure(noise=0.9)  # so much noise that the posterior is skewed
    result = fit(table=table, samples=4000)
    heights, rates = np.meshgrid(np.linspace(0.5, 9, 300), np.geomspace(0.1, 10, 300))
    misses = formula(T, heights[..., None], rates[..., None]) - table["volts"]
    weights = np.sum(misses**2, axis=-1) ** (-41 / 2)
    assert result.met and result.evaluations <= 500
    for name, grid in {"height": heights, "rate": rates}.items():
        mean = np.average(grid, weights=weights)
        deviation = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
        assert result.posterior.samples[name].mean() == pytest.approx(mean, abs=0.1 * deviation)
        assert result.posterior.samples[name].std() == pytest.approx(deviation, rel=0.1)


def test_a_posterior_that_the_program_contradicts_is_not_met():
    runs_of_the_fit = fit().evaluations
    calls = []

    def turns_noisy(height, rate):
        calls.append(rate)
        is_noisy = len(calls) > runs_of_the_fit
        return decay(height + is_noisy * 0.05 * np.sin(1e5 * rate * height), rate)

    result = fit(turns_noisy, samples=100, budget=100)
    assert [reason.kind for reason in result.misfits] == ["posterior-unsure"]


def test_a_fit_to_rows_has_intervals_and_a_posterior_too():
    table = {"t": T[::2], "formula": measure()["volts"][::2]}
    result = fit(formula, table, along=None, metric="nrmse", samples=1000)
    values, covariance = curve_fit(formula, *table.values())
    samples = result.posterior.samples
    assert samples.mean().tolist() == pytest.approx(values, abs=0.01)
    assert samples.std().tolist() == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.2)
    low, high = fit(formula, table, along=None, metric="nrmse").intervals["rate"]
    assert high - low == pytest.approx(np.ptp(result.intervals["rate"]), rel=0.25)


@pytest.mark.usefixtures("drawn_figures")
def test_the_command_writes_intervals_and_samples_and_spares_other_files(cli, write):
    trace = pd.DataFrame(measure()).to_csv(index=False, sep=";", decimal=",")
    write("model.py", MODEL)
    write("spec.toml", SPEC)
    write("trace.csv", trace)
    command = ["optimize", "spec.toml", "trace.csv", "--workers", 1, "-o", "fit.json", "--samples"]
    done = cli(*command, "samples.csv")
    saved = json.loads(Path("fit.json").read_text())
    samples = pd.read_csv("samples.csv")
    assert done.status == 0 and list(samples) == ["height", "rate"]
    assert pd.read_csv(io.StringIO(done.out)).iloc[0].to_dict() == saved["parameters"]
    assert saved["intervals"]["rate"] == pytest.approx(
        samples.rate.quantile([0.025, 0.975]), abs=0.001
    )
    assert "{:g} to {:g}".format(*saved["intervals"]["rate"]) in done.err
    assert surrogatelib.load_result("fit.json").correlations == saved["correlations"]
    assert "residuals" in Path("fit.html").read_text()
    assert cli(*command, "trace.csv").status == 2 and Path("trace.csv").read_text() == trace


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 3}, "4 runs or more"),
        ({"budget": 30, "samples": 100}, "with a posterior, this needs"),
        ({"rounds": 2}, "`rounds` does not apply"),
        ({"table": {"t": [0, 1], "volts": [1, 2]}}, "need more measured numbers"),
        ({"table": {"volts": [1, 2, 3]}, "along": None}, "name it in `along`"),
        ({"along": "time"}, "time"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        fit(**options)


def test_digits_follow_the_uncertainty():
    assert rounded(3.14159, 0.023) == 3.142
    assert rounded(123456.7, 2100) == 123500
    assert rounded_interval(3.1184, 3.1641) == (3.118, 3.165)
    assert rounded_interval(0.001234, 98.7) == (0.0012, 99)
