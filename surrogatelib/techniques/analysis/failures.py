"""Learn where a program fails, by a support vector machine on the inputs of its runs.

A surrogate has learned nothing where every run failed, yet it would still answer there. So the
region is stored with the surrogate, which flags any input in it. Failures that strike at random, as
when a licence server is busy, form no region: cross-validation tells the two apart.
"""

import itertools
import warnings

import numpy as np

from surrogatelib.core.spaces.boxes import Box
from surrogatelib.core.spaces.coverage import FailureRegion, declared_coordinates

_FEWEST_OF_EACH = 4  # failures, and successes
_MOST_OF_EACH = 750
_FOLDS = 4
# These are tried in turn, from the smoothest boundary to the most winding.
_SHARPNESSES = (1, 6, 36)  # the kernel's gamma, times the number of coordinates
_PENALTIES = (30, 3000)
_MOST_ITERATIONS = 20_000  # on failures that have no pattern, the solver would take very long
_STORED_DIGITS = 4
# A region is believed if its balanced accuracy is this many standard errors above a coin's, and at
# least the second number.
_STANDARD_ERRORS = 2.5
_LEAST_BALANCED_ACCURACY = 0.65


def learn_failure_region(
    box: Box, succeeded: np.ndarray, failed: np.ndarray
) -> FailureRegion | None:
    """The region in which the program fails, or None if the failures show none.

    Args:
        box: The ranges of the inputs.
        succeeded: The inputs of the runs that succeeded, of shape (n_rows, n_inputs).
        failed: The inputs of those that failed, in the same form.
    """
    if not len(failed):
        return None
    random = np.random.default_rng(0)
    succeeded, failed = (
        random.permutation(np.unique(rows, axis=0))[:_MOST_OF_EACH] for rows in (succeeded, failed)
    )
    if min(len(succeeded), len(failed)) < _FEWEST_OF_EACH:
        return None
    points = declared_coordinates(box, np.vstack([succeeded, failed])).round(_STORED_DIGITS)
    has_failed = np.arange(len(points)) >= len(succeeded)

    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        regions = [
            _fit(points, has_failed, sharpness / points.shape[1], penalty)
            for sharpness, penalty in itertools.product(_SHARPNESSES, _PENALTIES)
        ]
    best = max(regions, key=lambda region: region.caught - region.false_alarms)
    balanced_accuracy = (best.caught + 1 - best.false_alarms) / 2
    standard_error = np.sqrt(1 / len(succeeded) + 1 / len(failed)) / 4  # of a coin's
    needed = max(0.5 + _STANDARD_ERRORS * standard_error, _LEAST_BALANCED_ACCURACY)
    return best if balanced_accuracy >= needed else None


def _fit(points: np.ndarray, has_failed: np.ndarray, gamma: float, penalty: float) -> FailureRegion:
    """Cross-validate one machine, and fit it to all the runs."""
    from sklearn.model_selection import cross_val_predict
    from sklearn.svm import SVC

    machine = SVC(C=penalty, gamma=gamma, class_weight="balanced", max_iter=_MOST_ITERATIONS)
    is_flagged = cross_val_predict(machine, points, has_failed, cv=_FOLDS)
    machine.fit(points, has_failed)
    return FailureRegion(
        points=machine.support_vectors_,
        weights=machine.dual_coef_[0],
        offset=float(machine.intercept_[0]),
        gamma=gamma,
        caught=float(is_flagged[has_failed].mean()),
        false_alarms=float(is_flagged[~has_failed].mean()),
    )
