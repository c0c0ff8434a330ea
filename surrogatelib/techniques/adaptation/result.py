"""The result of surrogate adaptation, and its report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np

from surrogatelib.core.array_metrics import ArrayMetric
from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import Metric
from surrogatelib.core.scores import Metrics
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.core.timing import best_seconds, timing_batch
from surrogatelib.techniques.measurements import left_out_sentence
from surrogatelib.techniques.reporting import sections
from surrogatelib.techniques.reporting.array_sections import measured_curves, whole_runs, worst_runs
from surrogatelib.techniques.reporting.curves import CurvePoint, LearningCurve
from surrogatelib.techniques.reporting.elements import (
    Element,
    Paragraph,
    Picture,
    ReportTable,
    Sections,
)
from surrogatelib.techniques.reporting.plots import plot_candidates, plot_curve, plot_predictions
from surrogatelib.techniques.reporting.result_files import StoredResult
from surrogatelib.techniques.reporting.rows import RowRole
from surrogatelib.techniques.reporting.style import COLOURS
from surrogatelib.techniques.reporting.surrogate_result import NO_ROWS, SurrogateResult
from surrogatelib.techniques.reporting.wording import stored_tail, with_unit

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# How the verdict brings in each row of `errors` that is an alternative to adapting.
_ALTERNATIVES = {"program": "the program has", "from scratch": "training from scratch gives"}
_MODEL_COLOURS = {
    "before": COLOURS["baseline"],
    "after": COLOURS["ours"],
    "from scratch": COLOURS["other"],
}
_ON_DRIFT = "Drift is the error against the original surrogate, and not against the measurements."


@dataclass(frozen=True, kw_only=True, repr=False)
class Adaptation(SurrogateResult):
    """What `adapt` found. In a notebook it shows as a short report with a plot.

    A result that was saved without its rows is loaded with no `test` rows, `predictions` or
    `models`.

    Fields:
        surrogate: The adapted surrogate. It has the original's weights if training did not help.
        improved: Whether training helped on validation data.
        errors: A row each for `program`, `before`, `after` and `from scratch`, with `test_mape` (or
            the like for another metric), `kendall_tau` and `drift`. Drift is what was forgotten:
            the error against the original.
        metric: What the errors were measured by.
        test: The test inputs with their measurements.
        test_count: How many test inputs there were.
        is_cross_validated: Whether the measurements were too few to spare any. The `test` rows are
            then all of them, each predicted by a fit that left it out.
        predictions: What each row of `errors` predicts for them, by name.
        models: The surrogate behind each row of `errors` but the program's, by name.
        failures: Why a measurement was left out, by row number. An outlier's kind is `outlier`.
        warnings: What you should know before you use the surrogate. Each has a `kind`.
        bad_rows: For a table, a message for each row that was unreadable or left out.
        learning_curve: The test errors with a quarter and a half of the measurements.
        timings: In a result that was loaded, the speeds that its report shows: each model's inputs
            a second in a batch, and the adapted one's seconds for one input.
    """

    kind = "adaptation"
    title = "Adaptation"

    improved: bool
    errors: "pd.DataFrame"
    metric: Metric
    test: Examples
    test_count: int
    is_cross_validated: bool = False
    predictions: dict[str, np.ndarray]
    models: dict[str, Surrogate]
    failures: dict[int, str]
    bad_rows: Sequence[str] = ()
    learning_curve: LearningCurve
    timings: tuple[dict[str, float], float] | None = None

    @property
    def test_error(self) -> float:
        """The adapted surrogate's error on the test rows, or else by cross-validation."""
        return float(self._test_errors["after"])

    @property
    def _test_errors(self) -> "pd.Series":
        return self.errors[f"test_{self.metric.name}"]

    @property
    def _role(self) -> RowRole:
        return RowRole.CROSS_VALIDATED if self.is_cross_validated else RowRole.TEST

    @property
    def verdict(self) -> str:
        """The result in a few sentences."""
        errors = self._test_errors
        sentences = [self._what_was_done(), self._comparison()]
        sentences += stored_tail(self.surrogate.metrics, self.metric, "the surrogate's")
        is_visible = self.metric.format(errors["after"]) != self.metric.format(errors["before"])
        if errors["after"] > errors["before"] and is_visible:
            sentences.append("So on those rows the original does better.")
        left_out = left_out_sentence(self.failures, self.bad_rows)
        if left_out:
            sentences.append(left_out)
        return " ".join(sentences)

    def _what_was_done(self) -> str:
        data = f"{self.surrogate.provenance.measurements:,} measurements"
        if not self.improved:
            return f"Training on {data} did not clearly help, so the surrogate is unchanged."
        if self.surrogate.adapted_by:
            return f"Adapted on {data}, by {self.surrogate.adapted_by}."
        return f"Adapted on {data}."

    def _comparison(self) -> str:
        errors = self._test_errors.map(self.metric.format)
        if self.improved:
            clauses = [f"was {errors['before']} before and is {errors['after']} after"]
        else:
            clauses = [f"is {errors['after']}"]
        for name, words in _ALTERNATIVES.items():
            if name in errors:
                clauses.append(f"{words} {errors[name]}")
        rows = f"{self.test_count:,} {self.surrogate.provenance.tested_on}"
        return f"On {rows}, the {self.metric.title} {'; '.join(clauses)}."

    def summary(self) -> list[Element]:
        """The table of errors and, if the rows are held, a plot of the predictions."""
        table = self._table(self.errors)
        if not self.test or isinstance(self.metric, ArrayMetric):
            return table
        columns = self.surrogate.columns
        outputs = [with_unit(name, columns.units) for name in columns.outputs] if columns else []
        draw = partial(
            plot_predictions,
            true=self.test.labels,
            predictions=self._before_and_after,
            truth="Measured",
            rows=f"{self._role} rows",
            title="All outputs together" if len(outputs) > 1 else "".join(outputs),
        )
        alt = "Predictions before and after, against the measurements"
        return [*table, Picture.drawn(draw, alt, height_inches=3.6)]

    def _table(self, errors: "pd.DataFrame") -> list[Element]:
        formats = sections.error_formats(self.metric, self._role)
        return [ReportTable.from_frame(errors, formats), Paragraph(_ON_DRIFT)]

    @property
    def _before_and_after(self) -> dict[str, np.ndarray]:
        return {name: self.predictions[name] for name in ("before", "after")}

    def sections(self) -> Sections:
        """The sections of the report. The models are timed for it."""
        inputs_per_second, call_seconds = self._timings
        speed: Metrics = {
            "inputs_per_second": inputs_per_second["after"],
            "call_seconds": call_seconds,
        }
        against_true, worst = self._against_true_and_worst()
        return {
            "Predicted against true": [
                Paragraph(self._role.explained(self.test_count)),
                *against_true,
            ],
            "Learning curve": self._plot_learning_curve(),
            "Speed against error": self._speed_against_error(inputs_per_second),
            "Worst inputs": worst,
            "Error bars": sections.error_bars(self.surrogate, self.metric, self._role),
            "When it pays for itself": sections.payback(self.surrogate.metrics | speed),
            "Rows left out": sections.left_out(self.failures, self.bad_rows),
        }

    def _against_true_and_worst(self) -> tuple[list[Element], list[Element]]:
        """The pictures of predictions and measurements, and the table of the worst rows."""
        columns = self.surrogate.columns
        after = self.predictions["after"]
        if columns and isinstance(self.metric, ArrayMetric):
            return (
                whole_runs(columns.inputs, self.test, after, self.metric, "Measured", self._role),
                worst_runs(columns.inputs, self.test, after, self.metric, self._role),
            )
        rows = f"{self._role} rows"
        pictures = sections.predicted_against_true(
            columns, self.test, self._before_and_after, "Measured", rows
        )
        if columns:
            pictures += measured_curves(
                columns, self.surrogate.run_box, self.test, after, self.metric, self._role
            )
        return pictures, sections.worst_inputs(columns, self.test, after, self.metric, rows)

    @cached_property
    def _timings(self) -> tuple[dict[str, float], float]:
        """The `timings`. They are measured once, so that the report is the same each time."""
        if self.timings is not None:
            return self.timings
        batch = timing_batch(self.test.inputs, self.surrogate.output_width)
        batch_calls = [partial(model.predict, batch) for model in self.models.values()]
        single_call = partial(self.surrogate.predict, batch[:1])
        *batch_seconds, call_seconds = best_seconds(*batch_calls, single_call)
        speeds = [len(batch) / seconds for seconds in batch_seconds]
        return dict(zip(self.models, speeds, strict=True)), call_seconds

    def _speed_against_error(self, inputs_per_second: dict[str, float]) -> list[Element]:
        program_seconds = self.surrogate.metrics.get("program_seconds", math.nan)
        table = self.errors.copy()
        table["inputs_per_second"] = table.index.map(inputs_per_second)
        table["speed_up"] = table.inputs_per_second * program_seconds

        def draw(axes: "Axes") -> None:
            models = table.loc[list(self.models)]
            plot_candidates(
                axes, models, None, "after", self.metric, "test", _MODEL_COLOURS.__getitem__
            )
            axes.set_xlabel(f"{self._role.capitalize()} error ({self.metric.title})")

        return [*self._table(table), Picture.drawn(draw, "Each model's speed against its error")]

    def _plot_learning_curve(self) -> list[Element]:
        errors = self._test_errors
        all_rows = self.surrogate.provenance.measurements or 0
        points = list(self.learning_curve.points)
        for name in self.models:
            if name != "before":
                points.append(CurvePoint(all_rows, name, errors[name]))
        # The original saw no measurement, so its line is level.
        row_counts = {point.rows for point in points}
        points += [CurvePoint(rows, "before", errors["before"]) for rows in row_counts]
        draw = partial(
            plot_curve,
            points=points,
            metric=self.metric,
            rows_label="Measurements",
            error_label="Error on left-out rows" if self.is_cross_validated else "Test error",
            colours=_MODEL_COLOURS,
        )
        return [Picture.drawn(draw, "Error by number of measurements", width_inches=6.5)]

    def stored(self, *, with_rows: bool, product: object = None) -> StoredResult:
        """The result as plain data, with the timings that its report shows."""
        timed = replace(self, timings=self._timings) if self.models else self
        return SurrogateResult.stored(timed, with_rows=with_rows, product=product)

    def without_rows(self) -> Self:
        """A copy with no rows, and no other model, since a model may hold its training rows."""
        return replace(
            self,
            test=NO_ROWS,
            predictions={},
            models={},
            failures=sections.shareable_failures(self.failures, self.bad_rows),
            bad_rows=sections.shareable_causes(self.bad_rows),
        )
