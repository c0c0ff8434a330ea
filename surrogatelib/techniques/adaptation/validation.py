"""Early stopping: decide how long to retrain a surrogate, and whether at all, from few labels.

`Surrogate.retrain` proceeds in steps. For a network they are epochs. For a numeric surrogate they
are alternative corrections to its output, such as a factor or an offset, each fitted on its own.
`Surrogate.validation_curve` has the validation error of each step, and one step is kept.

With many examples, some are held out to choose that step. With few, k-fold cross-validation chooses
it, and the surrogate is then retrained on all of them up to that step. Either way, the original is
kept unless the fall in error (the *gain*) is more than twice its standard error.
"""

import time
from dataclasses import dataclass, replace

import numpy as np

from surrogatelib.core.array_metrics import metric_for
from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import Metric
from surrogatelib.core.scores import error_entry
from surrogatelib.core.surrogate import Retraining, Surrogate
from surrogatelib.techniques.analysis.cross_validation import (
    FOLDS,
    grouped_folds,
    hold_out,
    is_significant,
)

_FEWEST_VALIDATION_INPUTS = 50  # with fewer, a holdout is too noisy to choose a step by


@dataclass(frozen=True, kw_only=True)
class Retrained:
    """A surrogate after `retrain_validated`.

    Fields:
        surrogate: The retrained surrogate, or the original itself if retraining did not help.
        is_changed: Whether retraining helped.
        how: The options that `Surrogate.retrain` was given.
        seconds: The wall time that it took.
    """

    surrogate: Surrogate
    is_changed: bool
    how: Retraining
    seconds: float


def retrain_or_keep(original: Surrogate, examples: Examples, how: Retraining) -> Retrained:
    """Retrain, or keep the original if that does not help. Record which, and the time taken."""
    started = time.perf_counter()
    surrogate = retrain_validated(original, examples, how)
    seconds = time.perf_counter() - started
    is_changed = surrogate is not original
    return Retrained(surrogate=surrogate, is_changed=is_changed, how=how, seconds=seconds)


def metric_of(surrogate: Surrogate) -> Metric:
    """The metric that a surrogate was trained for."""
    return metric_for(surrogate.goal.metric, surrogate.columns)


def retrain_validated(original: Surrogate, examples: Examples, how: Retraining) -> Surrogate:
    """Retrain up to the step that validates best. The validation rows come out of the examples.

    Returns:
        The retrained surrogate; or `original` itself, if a warm start did not clearly beat it.
        Training from scratch is a baseline, so its result is always returned.
    """
    training, validation = hold_out(examples, "validation", _FEWEST_VALIDATION_INPUTS)
    if validation is None:
        return _retrain_cross_validated(original, examples, how)

    retrained = original.retrain(training, validation, how)
    metric = metric_of(original).scaled_to(examples.labels)
    losses_before = metric.losses(original.predict(validation.inputs), validation.labels)
    losses_after = metric.losses(retrained.predict(validation.inputs), validation.labels)
    gain_by_row = (losses_before - losses_after).reshape(len(validation), -1).mean(axis=1)
    if how.from_scratch or is_significant(gain_by_row):
        return _with_validation_error(retrained, metric.root(losses_after.mean()))
    return original


def _retrain_cross_validated(original: Surrogate, examples: Examples, how: Retraining) -> Surrogate:
    """Choose the step by the folds, and then train on every example up to that step."""
    # A network's schedule depends on its number of rows. Every fold gets the schedule of the whole
    # set, so that the best epoch of the folds means the same in the final training.
    how = replace(how, rows=len(examples))
    fold = grouped_folds(examples.inputs, FOLDS, how.seed)
    curves = []  # of shape (n_folds, n_steps)
    errors_before = []  # of shape (n_folds,)
    for number in np.unique(fold):
        training = examples.where(fold != number)
        validation = examples.where(fold == number)
        metric = metric_of(original).scaled_to(validation.labels)
        retrained = original.retrain(training, validation, how)
        curves.append(_validation_curve(retrained, validation, metric))
        errors_before.append(metric.error(original.predict(validation.inputs), validation.labels))

    error_by_step = np.mean(curves, axis=0)
    if how.from_scratch:
        is_eligible = np.ones(len(error_by_step), bool)
    else:
        gains = np.array(errors_before)[:, np.newaxis] - np.array(curves)
        is_eligible = is_significant(gains)  # for each step, by its gains over the folds
    if not is_eligible.any():
        return original

    best_step = int(np.where(is_eligible, error_by_step, np.inf).argmin())
    retrained = original.retrain(examples, None, replace(how, stop=best_step + 1))
    return _with_validation_error(retrained, error_by_step[best_step])


def _validation_curve(retrained: Surrogate, validation: Examples, metric: Metric) -> list[float]:
    """The validation error of each step. A kind that keeps no history has a single step."""
    if retrained.validation_curve:
        return retrained.validation_curve
    return [metric.error(retrained.predict(validation.inputs), validation.labels)]


def _with_validation_error(surrogate: Surrogate, error: float) -> Surrogate:
    """The surrogate with this error among its metrics, unless it has recorded its own."""
    entry = error_entry("validation", surrogate.goal.metric, error)
    return replace(surrogate, metrics=entry | surrogate.metrics)
