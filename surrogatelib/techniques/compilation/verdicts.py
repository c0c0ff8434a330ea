"""Decide whether the chosen candidate meets the bound, and say what that does and does not mean."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surrogatelib.core.examples import distinct_keys
from surrogatelib.core.metrics import Metric
from surrogatelib.core.spaces.ranges import Range
from surrogatelib.techniques.compilation import confidence
from surrogatelib.techniques.compilation.confidence import FEWEST_SURE_RUNS, LARGEST_BLIND_SPOT
from surrogatelib.techniques.compilation.evidence import Evidence
from surrogatelib.techniques.compilation.selection import ModelComparison, Selection
from surrogatelib.techniques.reporting.wording import assignments, format_speed_up, tail_sentence

# An error under this share of the bound is printed only as being that small.
_NEGLIGIBLE_SHARE = 1e-3


@dataclass(frozen=True)
class BoundCheck:
    """The test of the chosen candidate against the bound.

    Fields:
        evidence: The runs, and how the candidates did on them.
        selection: The choice, and the inputs to which it is limited.
        bound: The error that was asked for.
    """

    evidence: Evidence
    selection: Selection
    bound: float

    @property
    def met(self) -> bool:
        """Whether the chosen candidate is within the bound."""
        return self.limit <= self.bound

    @property
    def limit(self) -> float:
        """The chosen candidate's limit, which is infinite if there are too few runs to have one."""
        return self.limits[self.selection.chosen] if self.has_enough_runs else math.inf

    @property
    def has_enough_runs(self) -> bool:
        """Whether the share of inputs that the runs may have missed is small enough for a pass."""
        return self.blind_spot <= LARGEST_BLIND_SPOT

    @cached_property
    def blind_spot(self) -> float:
        """The share of the inputs that the runs may have missed."""
        if _ran_every_input(self.evidence.comparison):
            return 0.0
        return confidence.blind_spot(self.evidence.independent_runs)

    @cached_property
    def limits(self) -> dict[str, float]:
        """The limit of each candidate that has one in the selection.

        The chosen candidate's limit is the worse of those on the validation and the test rows.
        """
        if not self.evidence.uses_confidence_limit:
            return self.selection.limits
        chosen = self.selection.chosen
        limits = dict(self.selection.limits)
        limits[chosen] = max(limits[chosen], self.evidence.comparison.test_limit(chosen))
        floor = self._floor_of_limits()
        return {name: max(limit, floor) for name, limit in limits.items()}

    def _floor_of_limits(self) -> float:
        """A floor under the reported limits, so that none claims more than the runs can show.

        It is the error that the blind spot would add, if the surrogate were wholly wrong there. The
        floor is capped at the bound, so it never turns a pass into a failure.
        """
        comparison = self.evidence.comparison
        metric = comparison.metric
        if metric.is_fraction:
            wholly_wrong = 1.0
        else:
            wholly_wrong = np.std(comparison.training.labels, axis=0).max()
        return min(self.bound, float(wholly_wrong * metric.root(self.blind_spot)))


def _ran_every_input(comparison: ModelComparison) -> bool:
    """Whether the inputs are all whole numbers or choices, and every combination was run."""
    if comparison.columns is None:
        return False
    box = comparison.columns.inputs
    combinations = math.prod(_value_count(input_range) for input_range in box.ranges.values())
    splits = (comparison.training, comparison.validation, comparison.test)
    rows = np.vstack([examples.inputs for examples in splits if examples])
    is_inside = ~box.outside(rows).any(axis=1)
    return len(distinct_keys(rows[is_inside])) >= combinations


def _value_count(input_range: Range) -> float:
    if input_range.choices:
        return len(input_range.choices)
    if input_range.integer:
        return input_range.high - input_range.low + 1
    return math.inf


def conclusion(check: BoundCheck, speed_up: float) -> str:
    """The verdict in words: the outcome, the strength of the evidence, and its scope.

    Args:
        speed_up: The chosen candidate's speed over the program's; NaN if there is no program.
    """
    headline = f"{_outcome(check)}: {_errors(check)}"
    if speed_up > 0:
        headline += f", at {format_speed_up(speed_up)} the program's speed"
    return " ".join(
        [f"{headline}.", _tail(check), *_noise(check), *_strength(check), *_scope(check.selection)]
    )


def _outcome(check: BoundCheck) -> str:
    comparison = check.evidence.comparison
    metric = comparison.metric
    chosen = check.selection.chosen
    bound = f"{100 * check.bound:g}%" if metric.is_fraction else f"{check.bound:g}"
    within = f"within {bound} {metric.title}"
    if check.evidence.uses_confidence_limit or not check.has_enough_runs:
        within = f"surely {within}"

    if check.met:
        best = "cheapest" if comparison.operation_counts() else "fastest"
        return f"{chosen} is the {best} candidate {within}"
    errors = comparison.errors()
    if errors[chosen] == min(errors.values()):
        return f"No candidate is {within}. The most accurate is {chosen}"
    return f"No candidate is {within}. The one that validation chose is {chosen}"


def _errors(check: BoundCheck) -> str:
    comparison = check.evidence.comparison
    chosen = check.selection.chosen
    validation_error = comparison.validation_losses(chosen).error
    validation_text = _error_text(validation_error, comparison.metric, check.bound)
    if comparison.is_cross_validated:
        return f"{validation_text} by cross-validation, which also made the choice"
    test_text = _error_text(comparison.test_losses(chosen).error, comparison.metric, check.bound)
    return f"{validation_text} on validation inputs and {test_text} on test inputs"


def _tail(check: BoundCheck) -> str:
    comparison = check.evidence.comparison
    test, predicted = comparison.held_out_predictions(check.selection.chosen)
    percentile, worst = comparison.metric.tail(predicted, test.labels)
    negligible = _NEGLIGIBLE_SHARE * check.bound
    whose = "those" if comparison.is_cross_validated else "the test"
    if worst < negligible:
        return f"The 95th percentile and the worst of {whose} errors are that small too."
    return tail_sentence(comparison.metric, percentile, worst, whose)


def _noise(check: BoundCheck) -> list[str]:
    """Sentences on a random program's noise, and on what was done about it."""
    evidence = check.evidence
    if evidence.noise_floor is None:
        return []
    comparison = evidence.comparison
    floor = comparison.metric.format(evidence.noise_floor)
    sentences = [
        f"The program is noisy, with a noise floor of {floor}: even its true mean is that far from "
        "single runs."
    ]
    if comparison.repeats is None:
        return [*sentences, "The errors here include that noise."]
    repeats = int(np.median([len(runs) for runs in comparison.repeats]))
    sentences.append(
        f"So the surrogate is of the mean. Its errors are against means of {repeats} runs, and "
        "include what noise those have left, but the bound is on its error against the true mean."
    )
    if evidence.runs_needed and not check.met:
        sentences.append(
            f"To show that bound through the noise would take about {evidence.runs_needed:,} runs, "
            "so sampling stopped."
        )
    return sentences


def _error_text(error: float, metric: Metric, bound: float) -> str:
    negligible = _NEGLIGIBLE_SHARE * bound
    if error < negligible:
        return f"under {metric.format(negligible)}"
    return metric.format(error)


def _strength(check: BoundCheck) -> list[str]:
    """Sentences on how many runs there were, the limit that they give, and what they can miss."""
    evidence = check.evidence
    run_count = min(evidence.run_count, evidence.independent_runs)
    runs = f"{run_count:,} runs"
    if evidence.comparison.repeats is not None:
        runs = f"{run_count:,} inputs"
    sentences = []
    if evidence.guarded:
        sentences.append(f"It also learned from {len(evidence.guarded):,} runs that a guard made.")
    if evidence.table is not None and len(evidence.table.examples) > run_count:
        sentences.append(
            f"The {len(evidence.table.examples):,} rows count as {runs}, since rows that repeat or "
            "sweep one setting are validated together."
        )

    percent = float(f"{100 * check.blind_spot:.2g}")
    region = f"a region of up to {percent:g}% of the inputs"
    if not check.has_enough_runs:
        sentences.append(
            f"{runs} can miss {region}, so no bound is sure; that takes {FEWEST_SURE_RUNS}."
        )
        return sentences

    if evidence.uses_confidence_limit:
        sentences += _confidence_limit(check, runs)
    if check.blind_spot:
        subject = f"So many {runs.split()[-1]}" if evidence.uses_confidence_limit else runs
        sentences.append(f"{subject} can miss {region}, and nothing is claimed for one.")
    else:
        sentences.append("Every possible input was run.")
    return sentences


def _confidence_limit(check: BoundCheck, runs: str) -> list[str]:
    if check.limit == check.bound:  # the limit is the floor, which was capped at the bound
        return [f"From {runs}, the upper confidence limit is within the bound."]
    if math.isinf(check.limit):
        return [f"From {runs}, its error has no upper limit: some answers are not finite."]

    comparison = check.evidence.comparison
    chosen = check.selection.chosen
    limit = comparison.metric.format(check.limit)
    sentences = [f"From {runs}, the upper confidence limit is {limit}."]
    held_out = [comparison.validation_losses(chosen), comparison.test_losses(chosen)]
    mean_is_within = all(losses.normal_limit <= check.bound for losses in held_out)
    tail_is_beyond = any(losses.tail_limit > check.bound for losses in held_out)
    if mean_is_within and tail_is_beyond:
        sentences.append(
            "Its errors have a heavy tail: a few are so much larger than the rest that rarer "
            "inputs could break the bound."
        )
    return sentences


def _scope(selection: Selection) -> list[str]:
    """Sentences on the inputs that the validation does not cover."""
    coverage = selection.coverage
    sentences = []
    if selection.bridged:
        sentences.append(
            f"It was tested between the levels of {_listed(selection.bridged)} by leaving "
            "inner levels out, which cannot show a feature that is narrower than a gap."
        )
    if coverage.levels:
        inputs = [f"{name} ({len(levels)} levels)" for name, levels in coverage.levels.items()]
        sentences.append(
            f"These figures are only for the tabulated levels of {_listed(inputs)}. A row "
            "between those levels is flagged."
        )
    if coverage.neighbourhood:
        share = selection.covered_share
        amount = f"about {share:.0%}" if share >= 0.01 else "under 1%"
        sentences.append(
            "The rows leave part of their ranges empty. These figures are only for inputs "
            f"near a row, which are {amount} of all. Any other is flagged."
        )
    if coverage.failures:
        sentences.append(
            "Inputs in the region where the program fails are flagged. By cross-validation, that "
            f"catches {coverage.failures.caught:.0%} of the failures, and "
            f"{coverage.failures.false_alarms:.0%} of the other runs."
        )
    if coverage.constants:
        constants = assignments(coverage.constants)
        sentences.append(f"Every run had {constants}, so any other value is flagged.")
    return sentences


def _listed(names: Sequence[str]) -> str:
    """The names as in "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
