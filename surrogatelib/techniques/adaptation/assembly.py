"""The bookkeeping after an adaptation: the adapted surrogate's record, and the result."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from surrogatelib.core.array_metrics import ArrayMetric
from surrogatelib.core.error_bars import ErrorBars
from surrogatelib.core.examples import Examples
from surrogatelib.core.io.provenance import Provenance, package_versions
from surrogatelib.core.machine import describe_hardware
from surrogatelib.core.metrics import Metric
from surrogatelib.core.program import Program
from surrogatelib.core.scores import Goal, Metrics, tail_entries
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.techniques.adaptation.evaluation import ModelEvaluation
from surrogatelib.techniques.adaptation.learning_curve import AdaptationCurve
from surrogatelib.techniques.adaptation.result import Adaptation
from surrogatelib.techniques.adaptation.screening import MeasurementSplit, ScreenedMeasurements
from surrogatelib.techniques.adaptation.validation import Retrained
from surrogatelib.techniques.analysis.array_intervals import array_error_bars
from surrogatelib.techniques.analysis.cross_validation import representatives
from surrogatelib.techniques.analysis.intervals import HeldOutRuns, cross_conformal
from surrogatelib.techniques.reporting.subject import Subject, describe_program


def assemble_result(
    original: Surrogate,
    retrained: Mapping[str, Retrained],
    screened: ScreenedMeasurements,
    split: MeasurementSplit,
    evaluation: ModelEvaluation,
    program: Program | None,
) -> Adaptation:
    """Gather what was found into an `Adaptation`. The adapted model is `retrained["after"]`."""
    after = retrained["after"]
    subject = Subject.of_adapting(original)
    if program is not None:
        subject = replace(subject, program=describe_program(program))
    provenance = Provenance(
        technique="adaptation",
        program=original.provenance.program if program is None else program.identity,
        measurements=len(split.training),
        tested_on=evaluation.tested_on,
        seed=after.how.seed,
        hardware=describe_hardware(),
        versions=package_versions(),
        original=original.provenance,
    )
    adapted = replace(
        after.surrogate,
        error_bars=_error_bars(original, evaluation, screened.metric),
        metrics=_metrics(original, after, evaluation, screened.metric),
        provenance=provenance,
        goal=Goal(metric=screened.metric.name, drift_penalty=after.how.drift_penalty),
    )

    models = {"before": original}
    for name, model in retrained.items():
        models[name] = adapted if model is after else model.surrogate
    retrainings = {name: model.how for name, model in retrained.items()}
    return Adaptation(
        subject=subject,
        surrogate=adapted,
        improved=after.is_changed,
        errors=evaluation.errors,
        metric=screened.metric,
        test=evaluation.test,
        test_count=len(evaluation.test),
        is_cross_validated=split.test is None,
        predictions=evaluation.predictions,
        models=models,
        failures=screened.failures,
        warnings=screened.warnings,
        learning_curve=AdaptationCurve(original, split, retrainings),
    )


def _error_bars(
    original: Surrogate, evaluation: ModelEvaluation, metric: Metric
) -> ErrorBars | None:
    """Error bars for a new measurement, from the errors on the test rows."""
    if original.columns is None:
        return None
    test = evaluation.test
    rows = np.asarray(test.inputs, float)
    has_axes = len(original.run_box) < len(original.columns.inputs)
    of_runs = rows[:, : len(original.run_box)] if has_axes else representatives(rows)
    _, runs = np.unique(of_runs, axis=0, return_inverse=True)
    if runs.max() < 2:  # with so few runs, only their points can be left out
        runs = np.arange(len(rows))
    box, rows = original.on_error_map(rows)
    held_out = HeldOutRuns.of(Examples(rows, test.labels), evaluation.predictions["after"], runs)
    if isinstance(metric, ArrayMetric):
        return array_error_bars(box, metric, held_out)
    return cross_conformal(box, metric, held_out)


def _metrics(
    original: Surrogate, after: Retrained, evaluation: ModelEvaluation, metric: Metric
) -> Metrics:
    """What was measured of the adapted surrogate."""
    metrics: Metrics = evaluation.errors.loc["after"].dropna().to_dict()
    metrics |= tail_entries(*metric.tail(evaluation.predictions["after"], evaluation.test.labels))
    if "cost_seconds" in original.metrics:
        # The time spent on standing in for the program includes the original's.
        metrics["cost_seconds"] = original.metrics["cost_seconds"] + after.seconds
        metrics["program_seconds"] = original.metrics["program_seconds"]
    # An unchanged surrogate's own metrics are against the program, and not the measurements.
    if after.is_changed:
        metrics |= after.surrogate.metrics
    return metrics
