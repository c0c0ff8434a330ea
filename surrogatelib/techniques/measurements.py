"""Check the measurements that a user hands to a technique, and keep track of the rows left out.

`adapt` and `optimize` fit to measurements, which are `Examples`: inputs, each with its measured
outputs, the *labels*. A row is left out if it has no usable measurement, if the program or
surrogate gives no output for it, or if it is an outlier.

Throughout, `failures` says why each row was left out, by the row's number in the user's data.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Integral
from typing import Protocol, runtime_checkable

import numpy as np

from surrogatelib.core.array_metrics import ArrayMetric
from surrogatelib.core.errors import Notice, UserError
from surrogatelib.core.examples import Examples, distinct_keys
from surrogatelib.core.metrics import MAPE, Metric
from surrogatelib.core.program import Inputs

# These count different inputs. A technique refuses fewer measurements than the first. It takes the
# second as the smallest tenth of the rows that is worth holding out.
FEWEST_MEASUREMENTS = 10
FEWEST_TEST_INPUTS = 30

# A value is near zero if its magnitude is below this share of the lower quartile of magnitudes.
_NEAR_ZERO_SHARE = 0.01


@runtime_checkable
class _Frame(Protocol):
    """A pandas table or column, which can be told from other inputs without importing pandas."""

    def to_numpy(self) -> np.ndarray: ...


def rows_by_position(inputs: Inputs) -> Inputs:
    """Turn a pandas table into an array, so that `inputs[i]` is row i. Keep any other inputs."""
    return inputs.to_numpy() if isinstance(inputs, _Frame) else inputs


def as_examples(examples: Examples) -> Examples:
    """Check a user's examples, and return them with no pandas tables and with labels as floats."""
    if not isinstance(examples, Examples):
        raise UserError(f"expected Examples(inputs, labels), got {type(examples).__name__}")
    try:
        return Examples(rows_by_position(examples.inputs), np.asarray(examples.labels, float))
    except (TypeError, ValueError) as error:
        raise UserError(f"the measurements must be numbers: {error}") from None


def finite_rows(values: np.ndarray) -> np.ndarray:
    """For each row of an array of any shape, whether it holds only finite numbers."""
    within_a_row = tuple(range(1, values.ndim))
    return np.isfinite(values).all(axis=within_a_row)


def scorable_rows(values: np.ndarray, metric: Metric) -> np.ndarray:
    """For each row of true values, whether the metric is defined on it. MAPE is not, at 0."""
    is_defined = metric.defined(values)
    return finite_rows(values) & finite_rows(np.where(is_defined, 0, np.nan))


def last_digit(labels: np.ndarray) -> np.ndarray:
    """The resolution of each measurement: what one unit in its last digit is worth.

    For 12.34 it is 0.01. Each output is assumed to be written with a fixed number of decimals, or
    of significant digits. A float has lost its trailing zeros, so that number is taken as the most
    that any of the output's rows shows. Of the two assumptions, the coarser result is returned.

    Returns:
        An array of the same shape as `labels`.
    """
    numbers = [Decimal(repr(value)).normalize() for value in labels.ravel().tolist()]
    # A digit's place is the power of ten that it stands for.
    first_place = np.reshape([number.adjusted() for number in numbers], labels.shape)
    digit_count = np.reshape([len(number.as_tuple().digits) for number in numbers], labels.shape)
    place_if_fixed_decimals = (first_place - digit_count + 1).min(axis=0)
    place_if_fixed_digits = first_place - digit_count.max(axis=0) + 1
    return 10.0 ** np.maximum(place_if_fixed_decimals, place_if_fixed_digits)


def near_zero_warnings(labels: np.ndarray, metric: Metric, names: Sequence[str]) -> list[Notice]:
    """List a warning for each output that comes near zero, where MAPE is misleading.

    An output that is always 0 raises a `UserError` instead.

    Args:
        labels: The outputs, of shape (n_rows,) or (n_rows, n_outputs).
        metric: The metric in use. Any but MAPE gives no warning.
        names: The names of the outputs; empty if they have none.
    """
    if metric.name != MAPE.name:
        return []
    by_output = list(labels.reshape(len(labels), -1).T)
    if isinstance(metric, ArrayMetric):
        by_output = [labels[:, place].ravel() for place in metric.layout.places]
    warnings = []
    for output, values in enumerate(by_output):
        subject = f"The output {names[output]}" if names else "An output"
        if not values.any():
            raise UserError(f"{subject} is always 0, where MAPE is undefined; use the metric mae")
        crosses_zero = values.min() <= 0 <= values.max()
        if crosses_zero or _grazes_zero(values):
            text = (
                f"{subject} passes {'through' if crosses_zero else 'near'} zero, where a tiny miss "
                "is a huge percentage, so MAPE is unfit for it. Use the metric nrmse."
            )
            if not values.all():
                text += " Its rows that are exactly 0 do not count."
            warnings.append(Notice("near-zero", text))
    return warnings


def _grazes_zero(values: np.ndarray) -> bool:
    """Whether a few values are far nearer to zero than the rest.

    An output that spans many orders of magnitude does not count. MAPE suits it, and it is
    recognised by a lower quartile that is far below its median.
    """
    least, lower_quartile, median = np.quantile(abs(values), [0, 0.25, 0.5])
    small_values_are_rare = median < 10 * lower_quartile
    return bool(least < _NEAR_ZERO_SHARE * lower_quartile and small_values_are_rare)


def usable_examples(
    examples: Examples, outputs: np.ndarray, cause: str, metric: Metric
) -> tuple[Examples, dict[int, str]]:
    """Leave out the examples on which the metric cannot be computed.

    Args:
        examples: The inputs with their measurements.
        outputs: What a program or a surrogate gave for those inputs; NaN where it failed.
        cause: The reason to give for a row that has no output.
        metric: The metric in use.

    Returns:
        The usable examples, and why each other row was left out, by its number.
    """
    labels = examples.labels
    if labels.shape != outputs.shape:
        raise UserError(f"expected measurements of shape {outputs.shape}, got {labels.shape}")
    no_output = Notice("no-output", cause)
    zero = Notice("zero-measurement", "the measurement is 0, where MAPE is undefined")
    no_number = Notice("no-measurement", "the measurement is no number")
    faults = [
        (no_output, ~finite_rows(outputs)),
        (zero, ~scorable_rows(labels, metric)),
        (no_number, ~finite_rows(labels)),
    ]
    failures: dict[int, str] = {}
    for notice, has_fault in faults:  # a row with several faults is given the last
        for row in np.flatnonzero(has_fault).tolist():
            failures[row] = notice
    return _without_rows(examples, list(failures)), failures


def leave_out(
    kept: Examples, failures: Mapping[int, str], more: Mapping[int, str]
) -> tuple[Examples, dict[int, str]]:
    """Leave further rows out.

    Args:
        kept: The examples that have been kept so far.
        failures: Why each row was left out so far, by its number in the user's data.
        more: The cause for each further row, by its number among the `kept`.

    Returns:
        The examples that are left, and all the failures in the order of their rows.
    """
    all_rows = np.arange(len(kept) + len(failures))
    original_rows = np.delete(all_rows, list(failures))
    causes = dict(failures)
    for row, cause in more.items():
        causes[int(original_rows[row])] = cause
    return _without_rows(kept, list(more)), dict(sorted(causes.items()))


def _without_rows(examples: Examples, rows: list[int]) -> Examples:
    return examples.where(~np.isin(np.arange(len(examples)), rows))


def left_out_sentence(failures: Mapping[int, str], bad_rows: Sequence[str]) -> str:
    """How many rows were not used, in a sentence; empty if all were.

    Args:
        failures: Why each row was left out, by its number.
        bad_rows: If the rows came from a table, a message for each row that was not used.
    """
    count = len(bad_rows) or len(failures)
    if not count:
        return ""
    notices = [cause for cause in failures.values() if isinstance(cause, Notice)]
    outlier_count = [notice.kind for notice in notices].count("outlier")
    text = "1 row was left out" if count == 1 else f"{count:,} rows were left out"
    if not outlier_count:
        return f"{text}."
    if outlier_count != count:
        return f"{text}, {outlier_count:,} of them for lying far from the rest."
    return f"{text} as an outlier." if count == 1 else f"{text} as outliers."


def require_enough(examples: Examples, failures: dict[int, str]) -> None:
    """Raise a `UserError` if the usable `examples` have too few different inputs."""
    count = len(distinct_keys(examples.inputs))
    if count >= FEWEST_MEASUREMENTS:
        return
    cause = ""
    if failures:
        first_row = min(failures)
        cause = f" (row {first_row}: {failures[first_row]})"
    text = (
        f"usable measurements of {count} different inputs are too few{cause}; "
        f"need {FEWEST_MEASUREMENTS}"
    )
    has_many_outputs = count == 1 and examples.labels[0].size >= FEWEST_MEASUREMENTS
    if has_many_outputs:
        text += ". If the outputs are points of a curve, give each point a row of its own"
    raise UserError(text)


def check_test(test: Examples, failures: dict[int, str], measurements: Examples) -> None:
    """Refuse a user's test set if it is empty, has an unusable row, or overlaps the training set.

    Args:
        test: The usable test examples.
        failures: Why any other test example is not usable.
        measurements: The examples to train on.
    """
    if failures:
        first_row = min(failures)
        raise UserError(f"test row {first_row}: {failures[first_row]}")
    if not test:
        raise UserError("test row 0: there is none")
    shared = distinct_keys(test.inputs) & distinct_keys(measurements.inputs)
    if shared:
        raise UserError(f"{len(shared):,} of the test inputs are among the measurements too")


def check_seed(seed: int) -> None:
    """Refuse a seed that is not a whole number from 0 up to, but not including, 2**32."""
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise UserError(f"the seed must be a whole number, 0 or more and below 2**32; got {seed}")
