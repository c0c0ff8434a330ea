"""Sample a program that gives arrays. Its runs are costly, so none is set aside.

The candidates are cross-validated on a Sobol sample, which doubles until one is within the bound.
Each has a model for every component, which is slow to train. So one fold first screens them, and
those that fall far behind in a round are not trained again.
"""

import logging
from dataclasses import replace

import numpy as np

from surrogatelib.core.examples import Examples, folds
from surrogatelib.techniques.analysis.cross_validation import FOLDS
from surrogatelib.techniques.compilation.sampling import GrowingSample
from surrogatelib.techniques.compilation.selection import (
    ModelComparison,
    cross_validate,
    validate_on_holdout,
)
from surrogatelib.techniques.compilation.task import CompilationTask

_FIRST_RUNS = 64
# These are ratios to the least error. That of one fold is rough, so it is allowed more.
_FAR_BEHIND = 1.5
_FAR_BEHIND_ON_ONE_FOLD = 2.5
_FEWEST_TO_SCREEN = 3

_log = logging.getLogger("surrogatelib")


def cross_validated_rounds(task: CompilationTask, sample: GrowingSample) -> list[ModelComparison]:
    """The comparison of the candidates in each round."""
    log = sample.log
    rounds: list[ModelComparison] = []
    wanted = _FIRST_RUNS
    while True:
        rows_before = len(sample.training)
        # Too little would be left for another round, so this one takes it.
        takes_the_rest = log.max_runs < 2 * wanted
        count = log.runs_left if takes_the_rest else max(0, wanted - rows_before)
        examples = sample.draw_more(count, rounds[-1].training_seconds if rounds else 0)
        if rounds and len(examples) == rows_before:
            return rounds
        log.require_enough(examples.inputs)
        fold = folds(examples.inputs, FOLDS, task.seed)
        if not rounds:
            task = _screened(task, examples, fold == fold[0])
        comparison = cross_validate(task.candidates, examples, fold, task.metric, task.seed)
        rounds.append(comparison)
        task.warn_of_outputs_near_zero(comparison)

        errors = comparison.errors()
        best = min(errors, key=lambda name: errors[name])
        error = f"{task.metric.title} of {comparison.metric.format(errors[best])}"
        _log.info("After %s runs, %s has a cross-validated %s.", f"{log.count:,}", best, error)
        has_enough_runs = len(examples) >= _FIRST_RUNS
        if has_enough_runs and min(comparison.upper_limits().values()) <= task.max_error:
            return rounds
        task = _without_stragglers(task, errors, _FAR_BEHIND)
        wanted *= 2


def _screened(task: CompilationTask, examples: Examples, held_out: np.ndarray) -> CompilationTask:
    if len(task.candidates) < _FEWEST_TO_SCREEN:
        return task
    training, validation = examples.where(~held_out), examples.where(held_out)
    trial = validate_on_holdout(
        task.candidates, training, validation, validation, task.metric, task.seed
    )
    return _without_stragglers(task, trial.errors(), _FAR_BEHIND_ON_ONE_FOLD)


def _without_stragglers(
    task: CompilationTask, errors: dict[str, float], ratio: float
) -> CompilationTask:
    """Drop each candidate that misses the bound and has over `ratio` times the least error."""
    cutoff = max(ratio * min(errors.values()), task.max_error)
    return replace(task, candidates=[c for c in task.candidates if not errors[c.name] > cutoff])
