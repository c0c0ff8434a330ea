"""Surrogate compilation: replace a program by the cheapest model that is accurate enough.

This is the surrogate compilation problem of Renda, Ding and Carbin, "Programming with Neural
Surrogates of Programs" (2021). We solve it by model selection over a list of candidate models s:

    minimize cost(s)   subject to   error(s(x), program(x)) <= max_error, on average over inputs x

1. Run the program, train every candidate on some of the runs, and validate it on the others.
2. Find what a prediction costs with each candidate.
3. Choose the cheapest candidate whose error is within the bound, `max_error`.
4. Say whether the bound is met, and report the error on test runs, which the choice never saw.
   Those runs also calibrate the surrogate's error bars (`uncertainty.py`).

What counts as "within the bound" depends on where the inputs come from:

- **We sample them from ranges.** The upper confidence limit of the error (`confidence.py`) must be
  within the bound, on the validation runs and again on the test runs. Until then the sample grows.
  Test runs that fail a choice become validation runs, and new ones are drawn. A noisy program is
  run several times on each input, and the bound is on its mean (`replication.py`).
- **They are a table of past runs.** The same limit is used. A table may leave gaps: if a column has
  only a few values, we leave the inner ones out in turn and predict them. A candidate that passes
  that test for more columns beats a cheaper one (`table_selection.py`).
- **The caller lists them.** The plain validation error must be within the bound, as in the paper.
  If they are rows of numbers, their gaps are tested as a table's are.

Some sources have no separate validation and test runs, and are judged by k-fold cross-validation: a
table with at most 2,000 distinct rows or fewer than 600 independent runs, a sample whose budget is
very small, and a sample of arrays (`whole_runs.py`). Whatever the source, the bound is not met with
fewer than 60 independent runs, unless those are all the inputs that there are.

This folder's `__init__.py` defines its terms, such as run, bound and limit.
"""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from surrogatelib.core.array_metrics import ArrayMetric
from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples, folds
from surrogatelib.core.metrics import Metric, metric_named
from surrogatelib.core.program import Inputs, Program
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.core.surrogate import Candidate
from surrogatelib.core.timing import Deadline
from surrogatelib.techniques.analysis.cross_validation import FOLDS
from surrogatelib.techniques.compilation.assembly import assemble_result
from surrogatelib.techniques.compilation.evidence import (
    Evidence,
    evidence_from_inputs,
    evidence_from_sample,
    evidence_from_table,
)
from surrogatelib.techniques.compilation.guarded_runs import (
    WithGuardedRuns,
    apart_from_sample,
    cached_guarded_runs,
)
from surrogatelib.techniques.compilation.replication import (
    PILOT_INPUTS,
    ReplicatedSample,
    run_pilot,
    train_on_means,
)
from surrogatelib.techniques.compilation.result import Compilation
from surrogatelib.techniques.compilation.run_log import RunLog
from surrogatelib.techniques.compilation.sampling import GrowingSample
from surrogatelib.techniques.compilation.selection import (
    ModelComparison,
    Selection,
    cross_validate,
    validate_on_holdout,
)
from surrogatelib.techniques.compilation.table_selection import select_on_table
from surrogatelib.techniques.compilation.task import CompilationTask, check_task
from surrogatelib.techniques.compilation.timing import Speeds, measure_speeds
from surrogatelib.techniques.compilation.uncertainty import failure_region
from surrogatelib.techniques.compilation.verdicts import BoundCheck
from surrogatelib.techniques.compilation.whole_runs import cross_validated_rounds

_log = logging.getLogger("surrogatelib")


def compile(
    program: Program | None,
    inputs: Inputs | Box | Examples,
    candidates: Sequence[Candidate],
    *,
    max_error: float,
    metric: str | Metric = "mape",
    max_runs: int = 10_000,
    max_seconds: float = math.inf,
    seed: int = 0,
    workers: int = 1,
    box: Box | None = None,
    constants: Mapping[str, float | str] | None = None,
) -> Compilation:
    """Choose the cheapest of the candidates that is within `max_error` of the program.

    `surrogatelib.compile` calls this, once it has turned a function or a spec into a `Program`.

    Args:
        program: The program to replace; None if there are only past runs.
        inputs: Ranges to sample (a `Box`), a list of inputs to run, or past runs (`Examples`).
        candidates: The models to train and choose from.
        max_error: The bound on each output's error. For MAPE, 0.03 is 3%.
        metric: The measure of error, or its name.
        max_runs: The most runs of the program, when we sample ranges.
        max_seconds: When we sample ranges, no run begins after this time.
        seed: Fixes the sample and the training.
        workers: How many runs go at once.
        box: The range of each column of the listed inputs or past runs, if they are numbers.
        constants: The columns that had one value in all the past runs, and so are not in `box`.
            A prediction for any other value of one is flagged.
    """
    check_task(candidates, max_error, max_runs, max_seconds, seed)
    metric = metric if isinstance(metric, Metric) else metric_named(metric)
    task = CompilationTask(candidates=candidates, metric=metric, max_error=max_error, seed=seed)

    # 1. Train and validate the candidates.
    if isinstance(inputs, Examples):  # past runs
        if box is None:
            raise UserError("past runs need the ranges of their inputs; see numeric.PastRuns")
        evidence = evidence_from_table(task, inputs, box)
    elif program is None:
        raise UserError("with no program, there must be past runs and their ranges")
    elif isinstance(inputs, Box):  # ranges to sample
        log = RunLog(program, int(max_runs), Deadline.after(max_seconds), workers)
        evidence = _sample_and_train(task, log, inputs)
    else:  # the caller's list
        evidence = evidence_from_inputs(task, program, inputs, box, workers)
    comparison = evidence.comparison
    task.warn_of_outputs_near_zero(comparison)

    # 2. Find their costs.
    speeds = measure_speeds(
        comparison.surrogates, comparison.validation.inputs, program, evidence.run_seconds
    )
    # A sample keeps the costs of its last round, so that noisy timings cannot change its choice.
    costs = evidence.costs or _costs(comparison, speeds)

    # 3. Choose the cheapest within the bound.
    selection = _select(task, evidence, costs)
    selection = selection.limited_by(constants or {}, failure_region(evidence))

    # 4. Judge the choice. `assemble_result` reports `check.met`, which is the verdict.
    check = BoundCheck(evidence, selection, max_error)
    return assemble_result(task, check, speeds, program)


def _sample_and_train(task: CompilationTask, log: RunLog, box: Box) -> Evidence:
    """See whether the program is noisy, and then sample it in the way that suits."""
    pilot = ReplicatedSample(log, box, task.seed)
    if run_pilot(pilot, task):
        rounds, runs_needed = train_on_means(task, pilot)
        evidence = replace(evidence_from_sample(log, rounds), runs_needed=runs_needed)
        return replace(evidence, noise_floor=pilot.noise_floor(task.metric))

    sample = GrowingSample(log, box, task.seed, pilot.first_runs, PILOT_INPUTS)
    guarded = cached_guarded_runs(log.program, box)
    if guarded is None:
        evidence = _train_on_growing_sample(task, sample)
    else:
        candidates = [WithGuardedRuns(model, guarded, sample) for model in task.candidates]
        evidence = _train_on_growing_sample(replace(task, candidates=candidates), sample)
        evidence = replace(evidence, guarded=apart_from_sample(guarded, sample))
    return replace(evidence, noise_floor=pilot.noise_floor(task.metric))


def _train_on_growing_sample(task: CompilationTask, sample: GrowingSample) -> Evidence:
    """Double the sample until a candidate's error is within the bound, or the budget is spent."""
    if isinstance(task.metric, ArrayMetric):
        return evidence_from_sample(sample.log, cross_validated_rounds(task, sample))
    can_hold_rows_out = sample.draw_first_round()
    if not can_hold_rows_out:
        examples = sample.draw_the_rest()
        fold = folds(examples.inputs, FOLDS, task.seed)
        comparison = cross_validate(task.candidates, examples, fold, task.metric, task.seed)
        return evidence_from_sample(sample.log, [comparison])

    rounds = []
    while True:
        comparison = validate_on_holdout(
            task.candidates, sample.training, sample.validation, sample.test, task.metric, task.seed
        )
        rounds.append(comparison)
        task.warn_of_outputs_near_zero(comparison)  # at once, since the sample may grow for long
        upper_limits = comparison.upper_limits()  # the confidence limit of each one's error
        costs = _costs(comparison)
        best = comparison.choose(upper_limits, costs, task.max_error)
        _log_round(sample, comparison, best)

        # A choice that passes on the validation rows must pass again on the test rows.
        if upper_limits[best] <= task.max_error:
            if comparison.test_limit(best) <= task.max_error:
                break
            # The test rows have now influenced the search, so the next test needs new ones.
            sample.move_test_rows_to_validation()

        # The next round's training takes about as long as this one's, and must end in time too.
        has_grown = sample.double(seconds_to_spare=comparison.training_seconds)
        if not has_grown:
            break
    return evidence_from_sample(sample.log, rounds, costs)


def _costs(comparison: ModelComparison, speeds: Speeds | None = None) -> dict[str, float]:
    """Each candidate's count of operations or, if any has no count, its measured time.

    Counts are preferred, since with them a rerun makes the same choice.
    """
    counts = comparison.operation_counts()
    if counts is not None:
        return counts
    if speeds is None:
        speeds = measure_speeds(comparison.surrogates, comparison.validation.inputs)
    return speeds.candidate_seconds


def _select(task: CompilationTask, evidence: Evidence, costs: Mapping[str, float]) -> Selection:
    """The cheapest candidate within the bound or, if there is none, the most accurate.

    On a table, a candidate that is within the bound in more of the gaps comes before a cheaper one.
    """
    comparison = evidence.comparison
    limits = comparison.upper_limits() if evidence.uses_confidence_limit else comparison.errors()
    if evidence.table is not None:
        # The rows may not fill their ranges, so the candidates are tested in the gaps too.
        return select_on_table(task, comparison, evidence.table, limits, costs)
    return Selection(chosen=comparison.choose(limits, costs, task.max_error), limits=limits)


def _log_round(sample: GrowingSample, comparison: ModelComparison, best: str) -> None:
    metric = comparison.metric
    error = metric.format(comparison.validation_losses(best).error)
    runs = f"{sample.log.count:,}"
    _log.info("After %s runs, %s has a validation %s of %s.", runs, best, metric.title, error)
