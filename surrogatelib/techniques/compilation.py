"""Surrogate compilation: the fastest candidate whose error is within a bound."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from surrogatelib.core.boxes import Box
from surrogatelib.core.errors import UserError, warn
from surrogatelib.core.examples import SIDES, Examples, distinct, folds
from surrogatelib.core.labelling import label
from surrogatelib.core.metrics import Metric, metric_named
from surrogatelib.core.program import Inputs, Program
from surrogatelib.core.provenance import hardware, versions
from surrogatelib.core.ranges import is_number
from surrogatelib.core.surrogate import Candidate
from surrogatelib.core.timing import batch_of, best_seconds, seconds
from surrogatelib.techniques.compiled import Compilation
from surrogatelib.techniques.contests import (
    STANDARD_ERRORS,
    Contest,
    choose,
    cross_validate,
    hold_contest,
)
from surrogatelib.techniques.growth import Sample, grow
from surrogatelib.techniques.measurements import (
    FEWEST_MEASUREMENTS,
    check_seed,
    finite,
    near_zero,
    require_enough,
)
from surrogatelib.techniques.reports import duration
from surrogatelib.techniques.validation import FOLDS

MOST_RUNS = 1_000_000

_MOST_CROSS_VALIDATED = 2000
_TIMED_SECONDS = 2
_FEW_FAILURES = 0.02

Figures = dict[str, dict[str, float]]  # by candidate, and then by name


def compile(
    program: Program | None,
    inputs: Inputs | Box | Examples,
    candidates: Sequence[Candidate],
    *,
    max_error: float,
    metric: str = "mape",
    max_runs: int = 10_000,
    max_seconds: float = math.inf,
    seed: int = 0,
    workers: int = 1,
) -> Compilation:
    """See `surrogatelib.compile`. `inputs` are a box to sample, rows to label, or past runs."""
    check_task(candidates, max_error, max_runs, max_seconds, seed)
    judged_by, given = metric_named(metric), not isinstance(inputs, Box | Examples)
    margin = 0 if given else STANDARD_ERRORS
    warnings: list[str] = []

    def pick(contest: Contest, measured: Figures | None = None) -> str:
        if not warnings:  # say so at once, since the sample may now grow for a long time
            warnings.extend(near_zero(contest.training.labels, judged_by, _names(contest)))
            warn(warnings)
        return choose(contest.errors(margin), _costs(contest, measured), max_error)

    timings: Sequence[float] = ()
    failed_inputs: dict[int, Any] = {}
    if isinstance(inputs, Examples):
        contests, failures, runs = (
            [_of_past_runs(inputs, candidates, judged_by, seed)],
            {},
            len(inputs),
        )
    elif program is None:
        raise UserError("with no program, there must be past runs")
    elif isinstance(inputs, Box):
        sample = Sample(program, inputs, seed, time.monotonic() + max_seconds, workers)
        contests = list(grow(sample, candidates, judged_by, max_error, int(max_runs), pick))
        failures, failed_inputs = sample.failures, sample.failed_inputs
        runs, timings = len(sample.inputs), sample.seconds
    else:
        outputs = label(program, inputs, workers=workers)
        failures, runs = outputs.errors, len(inputs)
        parts = _split(Examples(inputs, outputs.values), failures)
        contests = [hold_contest(candidates, *parts, judged_by, seed)]
        failed_inputs = {row: inputs[row] for row in failures}
        if outputs.seconds is not None:
            timings = outputs.seconds[finite(outputs.values)].tolist()

    contest = contests[-1]
    measured = _measure(contest, program, timings)
    chosen = pick(contest, measured)
    one_call = partial(contest.surrogates[chosen].predict, contest.validation.inputs[:1])
    measured[chosen]["call_seconds"] = best_seconds(one_call)[0]
    cost = sum(each.seconds for each in contests) + runs * measured[chosen]["program_seconds"]
    sizes = map(len, (contest.training, contest.validation, contest.test or ()))
    provenance = {
        "technique": "compilation",
        "program": program.identity if program else None,
        "examples": dict(zip(SIDES, sizes, strict=True)),
        "runs": runs,
        "seed": seed,
        "hardware": hardware(),
        "versions": versions(),
    }
    surrogates = {
        name: replace(
            surrogate,
            metrics=_known(measured[name] | {"cost_seconds": cost}) | surrogate.metrics,
            provenance=provenance | {"candidate": name},
            spec={"metric": judged_by.name, "max_error": max_error},
        )
        for name, surrogate in contest.surrogates.items()
    }
    error = contest.errors(margin)[chosen]
    limit = error if given else max(error, contest.final_error(chosen, margin))
    later = _slowness(measured[chosen])
    if len(failures) > _FEW_FAILURES * runs:
        later.append(
            "Where the program fails, the surrogate has learned nothing and the bound does not "
            "hold. It still answers there, with no flag. Narrow the ranges if you can."
        )
    warn(later)
    return Compilation(
        chosen,
        max_error,
        limit <= max_error,
        None if given else limit,
        surrogates,
        contest.final(chosen)[0],
        runs,
        failures,
        failed_inputs,
        warnings + later,
        contest,
        partial(_curve, contests, next(each for each in candidates if each.name == chosen), seed),
    )


def check_task(
    candidates: Sequence[Candidate], max_error: float, max_runs: int, max_seconds: float, seed: int
) -> None:
    """Refuse arguments that make no sense, before any long work."""
    if not is_number(max_error) or max_error <= 0:
        raise UserError(
            f"the error bound must be a positive fraction, such as 0.03; got {max_error}"
        )
    if any(isinstance(each, type) or not hasattr(each, "fit") for each in candidates):
        raise UserError("each candidate must be a model, such as numeric.Mlp(16)")
    if not candidates or len({candidate.name for candidate in candidates}) < len(candidates):
        raise UserError("need at least one candidate, and a different name for each")
    if not is_number(max_runs) or not FEWEST_MEASUREMENTS <= max_runs <= MOST_RUNS:
        raise UserError(
            f"the most runs must be from {FEWEST_MEASUREMENTS} to {MOST_RUNS:,}; got {max_runs}"
        )
    if not max_seconds > 0:
        raise UserError(f"the most seconds must be more than 0; got {max_seconds}")
    check_seed(seed)


def _known(figures: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if math.isfinite(value)}


def _names(contest: Contest) -> Sequence[str]:
    columns = next(iter(contest.surrogates.values())).columns
    return columns.outputs if columns else ()


def _of_past_runs(
    runs: Examples, candidates: Sequence[Candidate], metric: Metric, seed: int
) -> Contest:
    require_enough(runs, {})
    if len(distinct(runs.inputs)) <= _MOST_CROSS_VALIDATED:
        return cross_validate(candidates, runs, metric, seed)
    return hold_contest(candidates, *runs.split(), metric, seed)


def _split(examples: Examples, failures: dict[int, str]) -> tuple[Examples, Examples, Examples]:
    """The three sets, without the failures."""
    parts = examples.where(~np.isin(np.arange(len(examples)), list(failures))).split()
    if not all(parts):
        cause = (
            f" ({len(failures):,} failed; the first: {failures[min(failures)]})" if failures else ""
        )
        raise UserError(
            f"{len(examples):,} inputs{cause} are too few to fill a training, a validation and a "
            "test set"
        )
    return parts


def _costs(contest: Contest, measured: Figures | None) -> dict[str, float]:
    """Counts of operations, with which a rerun makes the same choice; failing those, times."""
    counts = {name: each.operations or 0 for name, each in contest.surrogates.items()}
    if all(counts.values()):
        return counts
    measured = measured or _measure(contest, None, ())
    return {name: 1 / row["inputs_per_second"] for name, row in measured.items()}


def _measure(contest: Contest, program: Program | None, timings: Sequence[float]) -> Figures:
    """Each candidate's errors and speed. A program that timed its own runs is not run again."""
    runners: list[Callable] = [each.predict for each in contest.surrogates.values()]
    batch = batch_of(contest.validation.inputs)
    if program is not None and not timings:
        runners.append(program)
        batch = _timing_sample(program, batch)
    times = [each / len(batch) for each in best_seconds(*(partial(r, batch) for r in runners))]
    program_seconds = float(np.median(timings)) if timings else times[-1] if program else math.nan
    errors, metric = contest.errors(), contest.metric.name
    return {
        name: {
            "weights": surrogate.size,
            f"validation_{metric}": errors[name],
            f"test_{metric}": contest.final_error(name),
            "inputs_per_second": 1 / taken,
            "speed_up": program_seconds / taken,
            "program_seconds": program_seconds,
        }
        for (name, surrogate), taken in zip(contest.surrogates.items(), times, strict=False)
    }


def _timing_sample(program: Program, inputs: Inputs) -> Inputs:
    """Enough inputs to time fairly, but few if the program is slow."""
    count = 1
    while 4 * count < len(inputs):
        if seconds(partial(program, inputs[:count])) > _TIMED_SECONDS:
            return inputs[:count]
        count *= 4
    return inputs


def _slowness(figures: dict[str, float]) -> list[str]:
    if figures["speed_up"] < 1:
        return [
            f"The surrogate is slower than the program ({figures['speed_up']:.2g}× its speed), "
            "even on a batch. Keep the program."
        ]
    if figures["call_seconds"] > figures["program_seconds"]:
        return [
            f"For one input at a time, the surrogate ({duration(figures['call_seconds'])}) is "
            f"slower than the program ({duration(figures['program_seconds'])}). It gains only on "
            "batches."
        ]
    return []


def _curve(contests: list[Contest], chosen: Candidate, seed: int) -> list[tuple[int, str, float]]:
    """Validation error by training rows: every round's, or else the choice's on fewer rows."""
    first, points = contests[0], []
    training, validation = first.training, first.validation
    if first.test is None:
        held = folds(training.inputs, FOLDS, seed) == 0
        training, validation = training.where(~held), training.where(held)
    for rows in [len(training) // 4, len(training) // 2] * (len(contests) == 1):
        if rows >= FEWEST_MEASUREMENTS:
            fitted = chosen.fit(training.sample(rows, seed), validation, seed)
            errors = first.metric.by_output(fitted.predict(validation.inputs), validation.labels)
            points.append((rows, chosen.name, float(errors.max())))
    for each in contests:
        rows = len(training if each.test is None else each.training)
        points += [(rows, *pair) for pair in each.errors().items()]
    return points
