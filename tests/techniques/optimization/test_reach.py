"""The check of a posterior's ends, on samples that are made to cover a known part of it."""

import numpy as np
import pytest

from surrogatelib.core.metrics import metric_named
from surrogatelib.core.spaces.parameters import ParameterSpace
from surrogatelib.techniques.optimization.calibration.fit import calibrate
from surrogatelib.techniques.optimization.calibration.points import Experiment, MeasuredPoints
from surrogatelib.techniques.optimization.calibration.reach import may_stop_short

T = np.linspace(0, 4, 41)
MEASURED = 3 * np.exp(-0.7 * T) + np.random.default_rng(0).normal(0, 0.0001, len(T))
SPACE = ParameterSpace.of({"a": (0.5, 9), "b": (0.5, 2)})


def ridge(a, b):
    """Every `a` from 1.5 to 6 has a `b` that fits."""
    return a * b * np.exp(-0.7 * T)


def peak(a, b):
    return a * np.exp(-b * T)


def fitted_to(program):
    zeros = np.zeros(len(T), int)
    points = MeasuredPoints(
        values=MEASURED,
        outputs=zeros,
        runs=zeros,
        places=T[:, None],
        rows=np.arange(len(T)),
        output_names=("volts",),
        axis_names=("t",),
    )

    def simulate(settings, advance):
        return np.array([program(**setting) for setting in settings])

    experiment = Experiment(simulate, points, SPACE, metric_named("nrmse"), budget=500)
    return experiment, calibrate(experiment, seed=0)


def along_the_ridge(first, last):
    a = np.geomspace(first, last, 500)
    return np.column_stack([a, 3 / a])


@pytest.mark.parametrize(
    ("first", "last", "is_short"),
    [(3, 3.2, True), (1.5, 2.5, True), (4.5, 6, True), (1.5, 6, False)],
)
def test_samples_of_a_short_stretch_of_a_ridge_do_not_pass(first, last, is_short):
    assert may_stop_short(*fitted_to(ridge), along_the_ridge(first, last)) == is_short


def test_samples_that_no_runs_are_left_to_check_do_not_pass():
    experiment, fitted = fitted_to(ridge)
    experiment.budget = experiment.spent
    assert may_stop_short(experiment, fitted, along_the_ridge(3, 3.2))


def test_samples_that_agree_with_the_jacobian_cost_no_runs():
    experiment, fitted = fitted_to(peak)
    covariance = fitted.uncertainty.covariance * np.outer(SPACE.width, SPACE.width)
    samples = np.random.default_rng(0).multivariate_normal(fitted.values, covariance, 2000)
    spent = experiment.spent
    assert not may_stop_short(experiment, fitted, samples)
    assert experiment.spent == spent
