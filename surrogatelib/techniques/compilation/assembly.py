"""The bookkeeping after a compilation: each surrogate's record, the warnings and the result."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from surrogatelib.core.errors import Notice, warn
from surrogatelib.core.io.provenance import Provenance, package_versions
from surrogatelib.core.machine import describe_hardware
from surrogatelib.core.program import Program
from surrogatelib.core.scores import Goal, Metrics, error_entry, tail_entries
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.techniques.compilation.evidence import Evidence
from surrogatelib.techniques.compilation.learning_curve import CompilationCurve
from surrogatelib.techniques.compilation.result import Compilation
from surrogatelib.techniques.compilation.task import CompilationTask
from surrogatelib.techniques.compilation.timing import (
    Speeds,
    measure_call_seconds,
    slowness_warnings,
)
from surrogatelib.techniques.compilation.uncertainty import error_bars
from surrogatelib.techniques.compilation.verdicts import BoundCheck, conclusion
from surrogatelib.techniques.reporting.subject import Subject, describe_program

# The user is warned if more than this share of the runs failed.
_FEW_FAILURES_SHARE = 0.02


def assemble_result(
    task: CompilationTask, check: BoundCheck, speeds: Speeds, program: Program | None
) -> Compilation:
    """Gather what was found into a `Compilation`, and tell the user of any warnings."""
    evidence = check.evidence
    comparison = evidence.comparison
    chosen = check.selection.chosen
    metrics = {name: _metrics(name, check, speeds) for name in comparison.surrogates}
    warnings = warn(slowness_warnings(metrics[chosen]) + _failure_warnings(check))
    surrogates = _with_records(task, check, metrics, program)
    test, test_predictions = comparison.held_out_predictions(chosen)
    subject = Subject(program=surrogates[chosen].provenance.program_name or "")
    return Compilation(
        subject=subject.with_inputs_of(surrogates[chosen]),
        surrogate=surrogates[chosen],
        chosen=chosen,
        max_error=task.max_error,
        met=check.met,
        limit=check.limit if evidence.uses_confidence_limit else None,
        test_error=comparison.test_losses(chosen).error,
        blind_spot=check.blind_spot,
        metric=comparison.metric,
        surrogates=surrogates,
        test=test,
        test_predictions=test_predictions,
        is_cross_validated=comparison.is_cross_validated,
        runs=evidence.run_count,
        failures=evidence.failures,
        failed_inputs=evidence.failed_inputs,
        warnings=task.warnings + warnings,
        conclusion=conclusion(check, surrogates[chosen].metrics.get("speed_up", math.nan)),
        figures={name: _figures(name, model, check) for name, model in surrogates.items()},
        learning_curve=CompilationCurve(evidence, task.candidate(chosen), task.seed),
    )


def _metrics(name: str, check: BoundCheck, speeds: Speeds) -> Metrics:
    """What was measured of one candidate. A figure that is not finite is left out."""
    evidence = check.evidence
    comparison = evidence.comparison
    surrogate = comparison.surrogates[name]
    metrics: Metrics = {"weights": surrogate.size}

    validation_error = comparison.validation_losses(name).error
    if math.isfinite(validation_error):
        metrics |= error_entry("validation", comparison.metric.name, validation_error)
    test_error = comparison.test_losses(name).error
    if math.isfinite(test_error):
        metrics |= error_entry("test", comparison.metric.name, test_error)

    test, predicted = comparison.held_out_predictions(name)
    metrics |= tail_entries(*comparison.metric.tail(predicted, test.labels))
    if evidence.noise_floor is not None:
        metrics["noise_floor"] = evidence.noise_floor

    metrics |= speeds.metrics(name)
    if name == check.selection.chosen:
        metrics["call_seconds"] = measure_call_seconds(surrogate, comparison.validation.inputs)
    if math.isfinite(speeds.program_seconds):
        training_seconds = sum(one_round.training_seconds for one_round in evidence.rounds)
        metrics["cost_seconds"] = training_seconds + evidence.run_count * speeds.program_seconds
    return metrics


def _with_records(
    task: CompilationTask,
    check: BoundCheck,
    metrics: Mapping[str, Metrics],
    program: Program | None,
) -> dict[str, Surrogate]:
    """Every candidate, with a record of how it was made and of the inputs that it covers."""
    evidence = check.evidence
    provenance = _provenance(task, evidence, program)
    surrogates = {}
    for name, surrogate in evidence.comparison.surrogates.items():
        coverage = check.selection.coverage
        if evidence.table is not None and name != check.selection.chosen:
            # Only the chosen candidate is known to bridge the gaps between any levels.
            coverage = replace(coverage, levels=evidence.table.design.grid)
        surrogates[name] = replace(
            surrogate,
            coverage=coverage,
            error_bars=error_bars(task, evidence, name, is_chosen=name == check.selection.chosen),
            metrics=metrics[name] | surrogate.metrics,
            provenance=replace(provenance, candidate=name),
            goal=Goal(metric=task.metric.name, max_error=task.max_error),
        )
    return surrogates


def _provenance(task: CompilationTask, evidence: Evidence, program: Program | None) -> Provenance:
    comparison = evidence.comparison
    examples = {
        "train": len(comparison.training),
        "validation": len(comparison.validation),
        "test": 0 if comparison.test is None else len(comparison.test),
    }
    if evidence.guarded:
        examples["guarded"] = len(evidence.guarded)
    return Provenance(
        technique="compilation",
        program=None if program is None else program.identity,
        program_name=None if program is None else describe_program(program),
        examples=examples,
        runs=evidence.run_count,
        seed=task.seed,
        hardware=describe_hardware(),
        versions=package_versions(),
    )


def _figures(name: str, surrogate: Surrogate, check: BoundCheck) -> dict[str, float]:
    """One candidate's row of the report's table, with the two columns that the choice went by."""
    comparison = check.evidence.comparison
    errors = [f"validation_{comparison.metric.name}", f"test_{comparison.metric.name}"]
    columns = ["weights", *errors, "inputs_per_second", "speed_up"]
    metrics: Mapping[str, Any] = surrogate.metrics
    figures = {column: metrics.get(column, math.nan) for column in columns}
    if check.evidence.uses_confidence_limit and check.has_enough_runs:
        figures["limit"] = check.limits.get(name, math.nan)
    operation_counts = comparison.operation_counts()
    if operation_counts is not None:
        figures["operations"] = operation_counts[name]
    return figures


def _failure_warnings(check: BoundCheck) -> list[Notice]:
    evidence = check.evidence
    if len(evidence.failures) <= _FEW_FAILURES_SHARE * evidence.run_count:
        return []
    text = (
        "Where the program fails, the surrogate has learned nothing and the bound does not hold. "
    )
    if check.selection.coverage.failures:
        text += "Its answers there are flagged."
    else:
        text += (
            "The failures form no region that could be learned, so no answer is flagged for them."
        )
    return [Notice("many-failures", text)]
