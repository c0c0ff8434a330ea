"""Decide how long to retrain a surrogate, and whether at all, from the labels at hand."""

from dataclasses import replace

import numpy as np

from surrogatelib.core.examples import Examples, folds, sides
from surrogatelib.core.metrics import mape
from surrogatelib.core.surrogate import Retraining, Surrogate

FOLDS = 5

_FEWEST_VALIDATION_ROWS = 50


def retrain_validated(start: Surrogate, examples: Examples, how: Retraining) -> Surrogate:
    """The retrained surrogate, or `start` itself if a warm start did not do better than that.

    Many examples are split into training and validation rows. Few are cross-validated.
    """
    held = sides(examples.inputs) == "validation"
    if min(held.sum(), (~held).sum()) < _FEWEST_VALIDATION_ROWS:
        return _cross_validated(start, examples, how)
    validation = examples.where(held)
    trained = start.retrain(examples.where(~held), validation, how)
    before, after = _error(start, validation), _error(trained, validation)
    return _noting(trained, after) if how.from_scratch or after < before else start


def _cross_validated(start: Surrogate, examples: Examples, how: Retraining) -> Surrogate:
    """Choose the epoch by the folds, and then train on every example up to that epoch.

    A handful of rows can favour training by luck. So an epoch counts only if its gain over the
    start is more than that gain's standard error across the folds.
    """
    how, fold = replace(how, rows=len(examples)), folds(examples.inputs, FOLDS, how.seed)
    curves, before = [], []
    for number in np.unique(fold):
        training, validation = examples.where(fold != number), examples.where(fold == number)
        history = start.retrain(training, validation, how).metrics["history"]
        curves.append([row["validation_mape"] for row in history])
        before.append([_error(start, validation)])
    errors, gains = np.mean(curves, 0), np.subtract(before, curves)
    clear = how.from_scratch | (gains.mean(0) > gains.std(0, ddof=1) / np.sqrt(len(gains)))
    if not clear.any():
        return start
    best = int(np.where(clear, errors, np.inf).argmin())
    return _noting(start.retrain(examples, None, replace(how, stop=best + 1)), errors[best])


def _error(surrogate: Surrogate, examples: Examples) -> float:
    return mape(surrogate.predict(examples.inputs), examples.labels)


def _noting(surrogate: Surrogate, error: float) -> Surrogate:
    return replace(surrogate, metrics={"validation_mape": float(error)} | surrogate.metrics)
