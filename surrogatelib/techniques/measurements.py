"""Check the measurements that a user hands to a technique."""

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples, distinct
from surrogatelib.core.program import Inputs

FEWEST_MEASUREMENTS = 10
FEWEST_TEST_INPUTS = 30


def plain(inputs: Inputs) -> Inputs:
    """A pandas table as an array, whose rows go by position."""
    return inputs.to_numpy() if hasattr(inputs, "to_numpy") else inputs


def finite(values: np.ndarray) -> np.ndarray:
    """The rows that hold only numbers."""
    return np.isfinite(values).all(tuple(range(1, values.ndim)))


def divisible(values: np.ndarray) -> np.ndarray:
    """The rows that a relative error can be taken against."""
    return finite(np.where(values == 0, np.nan, values))


def as_examples(examples: Examples) -> Examples:
    """The same examples, with plain inputs and an array of real labels."""
    if not isinstance(examples, Examples):
        raise UserError(f"expected Examples(inputs, labels), got {type(examples).__name__}")
    try:
        return Examples(plain(examples.inputs), np.asarray(examples.labels, float))
    except (TypeError, ValueError) as error:
        raise UserError(f"the measurements must be numbers: {error}") from None


def usable(examples: Examples, outputs: np.ndarray, cause: str) -> tuple[Examples, dict[int, str]]:
    """The examples on which MAPE is defined, and why each of the others is not.

    `cause` is the reason for a row that has no output.
    """
    if examples.labels.shape != outputs.shape:
        raise UserError(
            f"expected measurements of shape {outputs.shape}, got {examples.labels.shape}"
        )
    faults = {
        cause: ~finite(outputs),
        "the measurement is 0 or no number": ~divisible(examples.labels),
    }
    failures = {int(row): cause for cause, bad in faults.items() for row in np.flatnonzero(bad)}
    return examples.where(~np.any([*faults.values()], 0)), failures


def require_enough(examples: Examples, failures: dict[int, str]) -> None:
    """Refuse too few usable measurements."""
    if (count := len(distinct(examples.inputs))) < FEWEST_MEASUREMENTS:
        cause = f" (row {min(failures)}: {failures[min(failures)]})" if failures else ""
        raise UserError(
            f"usable measurements of {count} different inputs are too few{cause}; "
            f"need {FEWEST_MEASUREMENTS}"
        )


def check_test(test: Examples, failures: dict[int, str], measurements: Examples) -> None:
    """Refuse test examples of which some are unusable, or are trained on."""
    if failures or not test:
        row = min(failures, default=0)
        raise UserError(f"test row {row}: {failures.get(row, 'there is none')}")
    if shared := distinct(test.inputs) & distinct(measurements.inputs):
        raise UserError(f"{len(shared):,} of the test inputs are among the measurements too")
