"""What a compiled surrogate knows of its own weak spots: its error bars, and where runs fail.

This chooses the rows for `analysis/intervals.py` and `analysis/failures.py`.
"""

import numpy as np

from surrogatelib.core.array_metrics import ArrayMetric
from surrogatelib.core.error_bars import ErrorBars
from surrogatelib.core.examples import Examples, folds
from surrogatelib.core.io.progress import progress
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.core.spaces.coverage import FailureRegion
from surrogatelib.core.surrogate import Candidate
from surrogatelib.techniques.analysis.array_intervals import array_error_bars
from surrogatelib.techniques.analysis.failures import learn_failure_region
from surrogatelib.techniques.analysis.intervals import (
    MOST_MAPPED_ROWS,
    HeldOutRuns,
    cross_conformal,
    split_conformal,
)
from surrogatelib.techniques.compilation.evidence import Evidence
from surrogatelib.techniques.compilation.sampling import joined
from surrogatelib.techniques.compilation.selection import ModelComparison
from surrogatelib.techniques.compilation.task import CompilationTask

_COMMITTEE_SIZE = 3
_PROBES = 768
# With this many validation rows, the map needs no errors of the training rows.
_ENOUGH_VALIDATION_ROWS = MOST_MAPPED_ROWS // 4


def error_bars(
    task: CompilationTask, evidence: Evidence, name: str, *, is_chosen: bool
) -> ErrorBars | None:
    """One candidate's error bars, or None if its inputs are not rows of numbers.

    The map is of its validation errors, and the test rows calibrate it. In a cross-validation, the
    same errors do both. Otherwise the chosen candidate gets a finer map, from a committee.
    """
    comparison = evidence.comparison
    if comparison.columns is None:
        return None
    box = comparison.columns.inputs
    predicted = comparison.validation_predictions[name]
    if comparison.repeats is not None:
        mapped = _single_runs(comparison, predicted)
    else:
        mapped = HeldOutRuns.of(comparison.validation, predicted, comparison.validation_runs)
    if isinstance(comparison.metric, ArrayMetric):
        if not comparison.is_cross_validated:
            mapped = HeldOutRuns.of(*comparison.held_out_predictions(name), comparison.test_runs)
        return array_error_bars(box, comparison.metric, mapped)
    if comparison.is_cross_validated:
        return cross_conformal(box, comparison.metric, mapped)

    has_few_errors = len(comparison.validation) < _ENOUGH_VALIDATION_ROWS
    if is_chosen and has_few_errors and comparison.validation_runs is None:
        mapped = _with_committee(task.candidate(name), evidence, box, task.seed)
    scored = HeldOutRuns.of(*comparison.held_out_predictions(name), comparison.test_runs)
    return split_conformal(box, comparison.metric, mapped, scored)


def _single_runs(comparison: ModelComparison, predicted: np.ndarray) -> HeldOutRuns:
    """Each repeat on its own, since an interval is for one run of the program and not its mean."""
    assert comparison.repeats is not None
    counts = [len(runs) for runs in comparison.repeats]
    rows = np.repeat(comparison.validation.inputs, counts, axis=0)
    runs = Examples(rows, np.concatenate(comparison.repeats))
    return HeldOutRuns.of(runs, np.repeat(predicted, counts, axis=0))


def _with_committee(candidate: Candidate, evidence: Evidence, box: Box, seed: int) -> HeldOutRuns:
    """The validation errors, and two more kinds from a committee that each lack some training rows.

    Each member has real errors on the rows that it lacks. And at any input at all, how far the
    members are from the surrogate is a guess at its error, which costs no run.
    """
    comparison = evidence.comparison
    training = comparison.training
    fold = folds(training.inputs, _COMMITTEE_SIZE, seed)
    probes = box.sample(_PROBES, seed + 1)
    at_probes = comparison.surrogates[candidate.name].predict(probes)
    out_of_fold = np.empty_like(training.labels)
    distances = []
    with progress("mapping errors", _COMMITTEE_SIZE, "fits") as advance:
        for number in np.unique(fold):
            is_held_out = fold == number
            others = joined(training.where(~is_held_out), evidence.guarded)
            member = candidate.fit(others, comparison.validation, seed)
            out_of_fold[is_held_out] = member.predict(training.where(is_held_out).inputs)
            distances.append(abs(member.predict(probes) - at_probes))
            advance(1)

    # The guess is written as a label that is so far from the prediction, on the side away from 0.
    guessed = Examples(probes, at_probes + np.copysign(np.mean(distances, axis=0), at_probes))
    predicted = [comparison.validation_predictions[candidate.name], out_of_fold, at_probes]
    return HeldOutRuns.of(
        joined(comparison.validation, training, guessed), np.concatenate(predicted)
    )


def failure_region(evidence: Evidence) -> FailureRegion | None:
    """Where the program failed, if its inputs are rows of numbers and that is a region."""
    comparison = evidence.comparison
    if comparison.columns is None or not evidence.failures:
        return None
    sets = (comparison.training, comparison.validation, comparison.test)
    succeeded = np.vstack([examples.inputs for examples in sets if examples])
    failed = np.array(list(evidence.failed_inputs.values()), float)
    return learn_failure_region(comparison.columns.inputs, succeeded, failed)
