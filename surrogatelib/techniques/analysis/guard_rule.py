"""Decide for which inputs a surrogate is sure to be within a tolerance.

An input's *doubt* is the half-width of its 95% interval, in the surrogate's metric, for the output
on which that is widest. The surrogate answers if the input is not flagged, is well clear of any
region where the program fails, and has a doubt under a threshold. The threshold is the lower of:

- the tolerance, so that the interval lies within it;
- the doubt at which too many calibration rows would have been answered wrongly. This is conformal
  risk control (Angelopoulos et al., 2024), and it is what the promise rests on.

The promise is about the share of all answers, on inputs like the calibration rows.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from surrogatelib.core.error_bars import Calibration
from surrogatelib.core.errors import UserError
from surrogatelib.core.spaces.ranges import is_number
from surrogatelib.core.surrogate import Surrogate

_LEVEL = 0.95
# The share of answers that may be beyond the tolerance, on average over calibrations. It is well
# under 1%, since any one calibration may be unlucky.
_RISK = 0.003
# A support vector machine's margin ends at this score. Within it, the machine is not sure.
CLEAR_OF_FAILURES = -1.0


@dataclass(frozen=True, kw_only=True)
class GuardRule:
    """The rule for one surrogate and one tolerance. `GuardRule.calibrated` makes it.

    Fields:
        surrogate: The surrogate, which has error bars.
        factors: For each output, what turns its expected error into an interval's half-width.
        threshold: The surrogate answers only where the doubt is less than this.
        risk: At most this share of all answers is beyond the tolerance, on average.
        expected_share: The share of the calibration rows that the surrogate would have answered.
    """

    surrogate: Surrogate
    factors: np.ndarray
    threshold: float
    risk: float
    expected_share: float

    @classmethod
    def calibrated(cls, surrogate: Surrogate, tolerance: float) -> Self:
        """Find the threshold from the surrogate's calibration rows."""
        check_tolerance(tolerance)
        calibration = surrogate.calibrated_error_bars().calibration
        factors = calibration.factors(min(_LEVEL, calibration.highest_level))
        threshold = doubt_threshold(calibration, factors, tolerance)
        run_count = int(calibration.run_count[0])
        return cls(
            surrogate=surrogate,
            factors=factors,
            threshold=threshold,
            # The second term stands for all the rows of a new run, if runs have several.
            risk=_wrong_allowed(len(calibration)) / (len(calibration) + 1) + 1 / (run_count + 1),
            expected_share=float(np.mean(_doubts(factors, calibration.expected) < threshold)),
        )

    def is_sure(self, rows: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Which rows the surrogate may answer, unless they are flagged.

        Args:
            rows: The inputs, of shape (n_rows, n_inputs).
            predicted: Its predictions, of shape (n_rows, n_numbers).
        """
        surrogate = self.surrogate
        calibration = surrogate.calibrated_error_bars().calibration
        expected = surrogate.expected_errors(rows, predicted)
        expected = calibration.in_metric(expected, predicted[:, : expected.shape[1]])
        is_sure = _doubts(self.factors, expected) < self.threshold
        is_sure &= np.isfinite(predicted).all(axis=1)
        if surrogate.coverage.failures:
            box = surrogate.run_box
            scores = surrogate.coverage.failures.scores(box, rows[is_sure, : len(box)])
            is_sure[is_sure] = scores < CLEAR_OF_FAILURES
        return is_sure


def doubt_threshold(calibration: Calibration, factors: np.ndarray, tolerance: float) -> float:
    """The doubt from which the program must answer. Doubts are expected errors times `factors`."""
    doubts = _doubts(factors, calibration.expected)
    is_wrong = (calibration.actual > tolerance).any(axis=1)
    doubts_when_wrong = np.append(np.sort(doubts[is_wrong]), math.inf)
    first_too_many = doubts_when_wrong[min(_wrong_allowed(len(calibration)), is_wrong.sum())]
    # A relative doubt is a share of the prediction, but the tolerance is a share of the truth.
    is_relative = np.isnan(calibration.metric_scale).any()
    widest = tolerance / (1 + tolerance) if is_relative else tolerance
    return float(min(widest, first_too_many))


def _wrong_allowed(count: int) -> int:
    """How many of so many calibration rows may be wrong below the threshold.

    With k of n rows wrong there, a new row is so with a chance of (k + 1) in (n + 1) at most.
    """
    return max(0, math.floor(_RISK * (count + 1)) - 1)


def check_tolerance(tolerance: float) -> None:
    """Refuse a tolerance that makes no sense."""
    if not (is_number(tolerance) and tolerance > 0):
        raise UserError(f"the tolerance must be a positive number, such as 0.05; got {tolerance}")


def _doubts(factors: np.ndarray, expected: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(factors * expected, nan=np.inf, posinf=np.inf).max(axis=1)
