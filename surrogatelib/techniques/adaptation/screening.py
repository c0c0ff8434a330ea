"""Step 1 of an adaptation: leave out unusable measurements and outliers, and split the rest.

Outliers are removed before the split, so the test error does not include them either. The result
names every row that was left out.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surrogatelib.core.errors import Notice, warn
from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import Metric
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.techniques.adaptation.robust_fit import robustly_corrected
from surrogatelib.techniques.adaptation.validation import metric_of
from surrogatelib.techniques.analysis.cross_validation import hold_out
from surrogatelib.techniques.analysis.outliers import find_outliers
from surrogatelib.techniques.measurements import (
    FEWEST_TEST_INPUTS,
    as_examples,
    check_test,
    leave_out,
    near_zero_warnings,
    require_enough,
    usable_examples,
)


@dataclass(frozen=True, kw_only=True)
class ScreenedMeasurements:
    """The measurements that an adaptation uses.

    Fields:
        examples: The rows that were kept.
        failures: Why each other row was left out, by its number.
        metric: The surrogate's metric, scaled to the rows that were kept.
        warnings: What the user was told of that metric.
    """

    examples: Examples
    failures: dict[int, str]
    metric: Metric
    warnings: list[Notice]


class MeasurementSplit(NamedTuple):
    """The measurements to retrain and validate on, and those to test on if there are enough."""

    training: Examples
    test: Examples | None


def screen_measurements(surrogate: Surrogate, measurements: Examples) -> ScreenedMeasurements:
    """Leave out the unusable rows and then the outliers. Too few usable rows are an error."""
    examples, failures = _usable(surrogate, measurements)
    require_enough(examples, failures)
    examples, failures = leave_out(examples, failures, _outliers(surrogate, examples))
    metric = metric_of(surrogate).scaled_to(examples.labels)
    output_names = surrogate.columns.outputs if surrogate.columns else ()
    warnings = warn(near_zero_warnings(examples.labels, metric, output_names))
    return ScreenedMeasurements(
        examples=examples, failures=failures, metric=metric, warnings=warnings
    )


def set_test_rows_aside(
    surrogate: Surrogate, measurements: Examples, test: Examples | None
) -> MeasurementSplit:
    """Choose the test rows.

    They are the caller's, if there are any. Otherwise they are a tenth of the measurements, or None
    if a tenth has fewer than `FEWEST_TEST_INPUTS` inputs.
    """
    if test is None:
        training, test = hold_out(measurements, "test", FEWEST_TEST_INPUTS)
        return MeasurementSplit(training, test)
    test, failures = _usable(surrogate, test)
    check_test(test, failures, measurements)
    return MeasurementSplit(measurements, test)


def _usable(surrogate: Surrogate, examples: Examples) -> tuple[Examples, dict[int, str]]:
    examples = as_examples(examples)
    predicted = surrogate.predict(examples.inputs)
    cause = "the surrogate cannot read this input"
    return usable_examples(examples, predicted, cause, metric_of(surrogate))


def _outliers(surrogate: Surrogate, examples: Examples) -> dict[int, Notice]:
    """The rows far from a robust correction of the surrogate, if those are single numbers."""
    if surrogate.columns is None or surrogate.columns.layout:
        return {}
    metric = metric_of(surrogate)
    expected = robustly_corrected(examples, surrogate.predict(examples.inputs), metric)
    rows = np.asarray(examples.inputs, float)
    is_extrapolated = np.asarray(surrogate.columns.inputs.outside(rows).any(axis=1))
    return find_outliers(examples, expected, metric, is_extrapolated)
