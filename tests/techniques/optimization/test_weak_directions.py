"""Intervals where the parameters' effects cancel, nearly or wholly, for curves and for rows."""

import numpy as np
import pytest
from scipy import stats

import surrogatelib

T = np.linspace(0, 4, 41)

pytestmark = pytest.mark.parametrize("is_curve", [True, False], ids=["curve", "rows"])


def fit(formula, truth, space, *, noise, is_curve, t=T):
    """Fit `formula(t, a, b, c)`, and return the result with the measurements."""

    def whole_curve(a, b, c):
        return {"t": t, "y": formula(t, a, b, c)}

    def y(t, a, b, c):
        return float(formula(t, a, b, c))

    measured = formula(t, *truth) + np.random.default_rng(0).normal(0, noise, len(t))
    program, options = (whole_curve, {"along": "t"}) if is_curve else (y, {"metric": "nrmse"})
    table = {"t": t, "y": measured}
    return surrogatelib.optimize(program, table, space, workers=0, **options), measured


@pytest.mark.parametrize("noise", [0, 0.0001])
@pytest.mark.parametrize(
    ("rate", "space"),
    [
        (lambda a, b: a + b, {"a": (0, 0.3), "b": (0, 10)}),
        (lambda a, b: a * b * b, {"a": (0.1, 3), "b": (0.5, 2)}),
        (lambda a, b: a * b, {"a": (0.1, 30), "b": (0.01, 2)}),
    ],
    ids=["sum", "square", "long ridge"],
)
def test_clean_measurements_do_not_separate_what_the_program_combines(rate, space, noise, is_curve):
    def decay(t, a, b, c):
        return c * np.exp(-rate(a, b) * t)

    result, _ = fit(decay, (0.2, 1.2, 3), space | {"c": (1, 9)}, noise=noise, is_curve=is_curve)
    assert result.met and result.unidentified == [("a", "b")]
    assert {name: result.intervals[name] for name in "ab"} == space
    assert result.intervals["c"] == pytest.approx((3, 3), abs=0.01)


def test_a_weak_effect_that_is_real_keeps_its_interval(is_curve):
    def trend(year, a, b, c):
        return a + b * year + c * np.sin(year)

    years = np.linspace(1990, 2020, 61)
    space = {"a": (-1e4, 1e4), "b": (-5, 5), "c": (-5, 5)}
    result, measured = fit(trend, (-3650, 2, 1), space, noise=0.5, is_curve=is_curve, t=years)
    columns = np.column_stack([np.ones(61), years, np.sin(years)])
    _, [squares], *_ = np.linalg.lstsq(columns, measured)
    error = np.sqrt(squares / 58 * np.linalg.inv(columns.T @ columns)[1, 1])
    expected = 2 * stats.t.ppf(0.975, 58) * error
    # A fit to rows holds some of them out.
    assert np.ptp(result.intervals["b"]) == pytest.approx(expected, rel=0.1 if is_curve else 0.5)


def test_a_program_that_prints_few_digits_hides_no_ridge(is_curve):
    def printed(t, a, b, c):
        return np.round(c * np.exp(-(a + b) * t), 4)

    space = {"a": (0, 0.3), "b": (0, 10), "c": (1, 9)}
    result, _ = fit(printed, (0.3, 0.4, 3), space, noise=0.002, is_curve=is_curve)
    assert result.intervals["a"] == (0, 0.3)


def test_a_parameter_with_a_small_part_in_a_ridge_is_no_surer_than_that_allows(is_curve):
    def leaking(t, a, b, c):
        return 3 * np.exp(-(a + b) * t) + (c + 0.03 * b) * np.sin(3 * t)

    space = {"a": (0, 1), "b": (0, 2), "c": (0, 2)}
    result, _ = fit(leaking, (0.3, 0.4, 1), space, noise=0.00001, is_curve=is_curve)
    low, high = result.intervals["c"]
    assert low <= 0.991 and high >= 1.012  # as `b` goes from 0.7 to 0


def test_a_wide_range_gives_the_interval_of_a_narrow_one(is_curve):
    def decay(t, a, b, c):
        return a * np.exp(-b * t) + c

    narrow = {"a": (2, 4), "b": (0.1, 0.3), "c": (0, 2)}
    wide = {"a": (0, 100), "b": (0, 10), "c": (-20, 40)}
    results = [
        fit(decay, (3, 0.2, 1), space, noise=0.001, is_curve=is_curve)[0]
        for space in (narrow, wide)
    ]
    narrow_width, wide_width = (np.ptp(result.intervals["b"]) for result in results)
    assert wide_width == pytest.approx(narrow_width, rel=0.15)
