"""The result of fitting a program's parameters to measurements, and its report.

`assessment.assess` builds it, and `surrogatelib.optimize` returns it. The base class `Result` turns
`verdict`, `summary` and `sections` into the notebook's display and the HTML report.
"""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from surrogatelib.core.errors import Notice
from surrogatelib.core.examples import Examples
from surrogatelib.core.io.formulas import csv_text
from surrogatelib.core.metrics import Metric
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.core.spaces.ranges import Range
from surrogatelib.techniques.measurements import left_out_sentence
from surrogatelib.techniques.optimization.failed_runs import FailedRun, shareable_runs
from surrogatelib.techniques.optimization.parameter_files import write_parameters
from surrogatelib.techniques.optimization.plots import plot_milestones
from surrogatelib.techniques.optimization.posterior_samples import Posterior
from surrogatelib.techniques.reporting import sections
from surrogatelib.techniques.reporting.elements import (
    ColumnFormat,
    Element,
    Paragraph,
    Picture,
    ReportTable,
    Sections,
)
from surrogatelib.techniques.reporting.result import Result
from surrogatelib.techniques.reporting.rows import RowRole
from surrogatelib.techniques.reporting.surrogate_result import NO_ROWS
from surrogatelib.techniques.reporting.wording import format_duration, format_range, tail_sentence

if TYPE_CHECKING:
    import pandas as pd

# A report lists every parameter up to this many. Beyond that, it lists only some that changed.
_MOST_LISTED_IN_FULL = 30
_MOST_LISTED_CHANGES = 100


def listed_parameters(names: Collection[str], changed: Collection[str]) -> list[str]:
    """The parameters that a report lists, out of all the `names` and those that were `changed`."""
    if len(names) <= _MOST_LISTED_IN_FULL:
        return list(names)
    return list(changed)[:_MOST_LISTED_CHANGES]


@dataclass(frozen=True, kw_only=True, repr=False)
class Optimization(Result):
    """What `optimize` found. In a notebook it shows as a short report with a plot.

    With the metric NRMSE, each `_mape` below is `_nrmse`. A result that was saved without its rows
    is loaded with no `test` rows, `predictions` or `columns`, and only the `defaults` that its
    report lists.

    Fields:
        parameters: The values that validated best, by name; the defaults, if the gain is unclear.
        changed: The parameters that differ from the defaults.
        defaults: The values before the fit.
        ranges: The range of each parameter that the report lists.
        errors: A row each for `before` the fit, `descent` (the result of any `SurrogateDescent`)
            and `after`, with `test_mape` and `kendall_tau`. All come from running the program.
        tail: The 95th percentile and the largest of the rows' errors after the fit.
        history: A row for each `Milestone` that a stage marked, with the `evaluations` so far and
            the program's `validation_mape`. A round of `SurrogateDescent` has four more errors.
            `surrogate_mape` is the surrogate's error against the program. The others are against
            the training measurements. `promised_mape` is what the surrogate predicts for its
            result, `rounded_mape` is the same once integers are whole, and `training_mape` is what
            the program really gave.
        evaluations: How many times the program was run on one input, for any purpose.
        tested_on: What the rows behind `errors` were, in words.
        has_test_rows: Whether any rows were kept for a test. If not, `test`, `test_error` and
            `test_mape` are of the rows that the fit itself used.
        has_validation_rows: Whether any were kept for validation. If not, `validation_mape` is on
            the rows that were fitted.
        metric: What the errors were measured by.
        misfits: Why the fit cannot be used. The kinds are `patterned-misses`, `explains-nothing`,
            `fit-fails-to-run` and `search-unsettled`. Only a fit to inputs that are numbers is
            judged so. A fit to other inputs, such as x86 basic blocks, has just its errors.
        standard_errors: Each parameter's standard error, as a share of its range. It is empty with
            more than 30 parameters, or if the fit is not `met`.
        intervals: Each parameter's 95% interval, as `(low, high)`. It is the whole range if the
            fit is not `met`, and there are none with more than 30 parameters.
        correlations: For each parameter, the correlation of its error with each other's. It is
            empty when `standard_errors` is.
        posterior: The `Posterior`, if `samples` were asked for. The `intervals` and `correlations`
            are then those of its samples.
        unidentified: Each group of parameters that the measurements cannot tell apart, and each
            single parameter that they say little about. It is empty when `standard_errors` is.
        on_limit: The parameters that ended on a limit of their range, if there are at most 30.
        warnings: What you should know before you use the parameters. Each has a `kind`.
        failures: Why a measurement was left out, by row number. An outlier's kind is `outlier`.
        bad_rows: For a table, a message for each row that was unreadable or left out.
        failed_runs: The inputs and parameters, and the cause, of each run that failed in a worker.
        run_seconds: The median time of one run, for a numeric program.
        test: The rows behind `errors`, with their measurements.
        predictions: The program's outputs on those rows, for each row of `errors`.
        columns: The names of a numeric program's inputs and outputs.
    """

    kind = "optimization"
    title = "Optimization"

    parameters: dict[str, float]
    changed: dict[str, float]
    defaults: dict[str, float]
    ranges: dict[str, Range] = field(default_factory=dict)
    errors: "pd.DataFrame"
    tail: tuple[float, float]
    history: "pd.DataFrame"
    evaluations: int
    tested_on: str
    has_test_rows: bool = True
    has_validation_rows: bool = True
    metric: Metric
    misfits: Sequence[Notice]
    standard_errors: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    correlations: dict[str, dict[str, float]]
    posterior: Posterior | None = None
    unidentified: list[tuple[str, ...]]
    on_limit: list[str]
    failures: dict[int, str]
    bad_rows: Sequence[str] = ()
    failed_runs: list[FailedRun] = field(default_factory=list)
    run_seconds: float | None = None
    test: Examples
    predictions: dict[str, np.ndarray]
    columns: Columns | None = None

    @property
    def test_error(self) -> float:
        """The program's error with the new parameters, on the rows that `tested_on` names."""
        return float(self._test_errors["after"])

    @property
    def _test_errors(self) -> "pd.Series":
        return self.errors[f"test_{self.metric.name}"]

    @property
    def _role(self) -> RowRole:
        """What the rows behind `errors` were."""
        if self.has_test_rows:
            return RowRole.TEST
        return RowRole.FITTED_AND_VALIDATION if self.has_validation_rows else RowRole.FITTED

    @property
    def _history_rows(self) -> str:
        """What the rows behind the program's errors in `history` were."""
        return f"{RowRole.VALIDATION if self.has_validation_rows else RowRole.FITTED} rows"

    @property
    def met(self) -> bool:
        """Whether the fit can be used, which means that there are no `misfits`."""
        return not self.misfits

    @property
    def is_failure(self) -> bool:
        """Whether the fit is not `met`."""
        return not self.met

    @property
    def verdict(self) -> str:
        """The result in a few sentences. If the fit is not `met`, it begins with why."""
        sentences = [*self.misfits, *self._outcome()]
        if self.posterior:
            sentences.append(self.posterior.sentence)
        left_out = left_out_sentence(self.failures, self.bad_rows)
        if left_out:
            sentences.append(left_out)
        return " ".join(sentences)

    def with_posterior(self, posterior: Posterior) -> Self:
        """The same fit with this posterior. If that passed its checks, its intervals are used."""
        drawn = replace(
            self,
            posterior=posterior,
            evaluations=self.evaluations + posterior.runs,
            misfits=[*self.misfits, *posterior.misfits],
        )
        if posterior.misfits:
            return drawn
        return replace(drawn, intervals=posterior.intervals, correlations=posterior.correlations)

    @property
    def samples_text(self) -> str:
        """The posterior's samples as CSV, with a column for each parameter."""
        assert self.posterior is not None
        samples = self.posterior.samples
        return csv_text([samples.columns, *samples.itertuples(index=False)])

    def _outcome(self) -> list[str]:
        errors = self._test_errors
        before = self.metric.format(errors["before"])
        after = self.metric.format(errors["after"])
        cost = f"in {self.evaluations:,} evaluations of the program"
        subject = f"On {self.tested_on}, its {self.metric.title}"
        if not self.changed:
            return [
                f"Found no clearly better parameters than the defaults, {cost}.",
                f"{subject} is {after}.",
                tail_sentence(self.metric, *self.tail),
            ]
        sentences = [
            f"Changed {len(self.changed):,} of {len(self.parameters):,} parameters, {cost}.",
            f"{subject} was {before} before and is {after} after.",
            tail_sentence(self.metric, *self.tail, "the new"),
        ]
        if errors["after"] > errors["before"] and after != before:
            sentences.append("So on those rows the defaults do better.")
        return sentences

    def summary(self) -> list[Element]:
        """The parameters if they are few, the table of errors, and a plot of the progress."""
        elements: list[Element] = [self._error_table(), self._progress_plot()]
        if self._lists_every_parameter:
            elements.insert(0, self._parameter_table())
        return elements

    def sections(self) -> Sections:
        """The sections of the report."""
        before_and_after = {name: self.predictions[name] for name in ("before", "after")}
        rows = f"{self._role} rows"
        parity_plots = sections.predicted_against_true(
            self.columns, self.test, before_and_after, "Measured", rows
        )
        on_rows = Paragraph(self._role.explained(len(self.test)))
        return {
            "Parameters": self._parameter_elements(),
            **self._posterior_sections(),
            "Predicted against true": [on_rows, self._error_table(), *parity_plots],
            "Learning curve": [self._progress_plot()],
            "Cost against error": [self._history_table()],
            "Worst inputs": sections.worst_inputs(
                self.columns, self.test, self.predictions["after"], self.metric, rows
            ),
            "When it pays for itself": [self._cost_paragraph()],
            "Rows left out": sections.left_out(self.failures, self.bad_rows),
            "Failed runs": sections.failed_runs(self.failed_runs),
        }

    @property
    def _lists_every_parameter(self) -> bool:
        return len(self.parameters) <= _MOST_LISTED_IN_FULL

    @property
    def _listed_names(self) -> list[str]:
        return listed_parameters(self.parameters, self.changed)

    def _parameter_table(self) -> ReportTable:
        titles = ["parameter", "range", "default", "fitted"]
        if self.standard_errors:
            titles += ["95% interval", "standard error, of its range"]
        rows = []
        for name in self._listed_names:
            allowed = format_range(self.ranges[name]) if name in self.ranges else ""
            row: list[Any] = [name, allowed, self.defaults[name], self.parameters[name]]
            if self.standard_errors:
                row.append("{:.12g} to {:.12g}".format(*self.intervals[name]))
            if self.standard_errors and name in self.on_limit:
                row.append("on its limit")
            elif self.standard_errors:
                row.append(f"{self.standard_errors[name]:.1%}")
            rows.append(row)
        return ReportTable(titles, rows)

    def _parameter_elements(self) -> list[Element]:
        if not self._lists_every_parameter:
            note = f"Of {len(self.parameters):,} parameters, {len(self.changed):,} changed."
            if len(self.changed) > _MOST_LISTED_CHANGES:
                note += f" These are the first {_MOST_LISTED_CHANGES}."
            return [Paragraph(note), self._parameter_table()] if self.changed else [Paragraph(note)]
        if len(self.correlations) < 2:
            return [self._parameter_table()]
        rows = [[name, *row.values()] for name, row in self.correlations.items()]
        return [self._parameter_table(), ReportTable(["correlation", *self.correlations], rows)]

    def _posterior_sections(self) -> Sections:
        return {"Posterior": self.posterior.elements()} if self.posterior else {}

    def _error_table(self) -> ReportTable:
        return ReportTable.from_frame(self.errors, sections.error_formats(self.metric, self._role))

    def _history_table(self) -> ReportTable:
        metric = self.metric
        titles = {
            "surrogate": "surrogate against program, on left-out samples",
            "promised": "promised by the surrogate, on the fitted rows",
            "validation": f"given by the program, on the {self._history_rows}",
        }
        formats = {"evaluations": ColumnFormat("evaluations so far", "{:,.0f}".format)}
        for column, title in titles.items():
            formats[f"{column}_{metric.name}"] = ColumnFormat(title, metric.format)
        return ReportTable.from_frame(self.history.drop_duplicates(), formats)

    def _progress_plot(self) -> Picture:
        label = f"given by the program, on the {self._history_rows}"
        draw = partial(plot_milestones, history=self.history, metric=self.metric, label=label)
        return Picture.drawn(draw, "The program's error against the number of its evaluations")

    def _cost_paragraph(self) -> Paragraph:
        cost = f"It took {self.evaluations:,} evaluations"
        if self.run_seconds:
            cost += f", at {format_duration(self.run_seconds)} each"
        return Paragraph(
            f"{cost}. No number of calls repays that time, since the program runs as fast as "
            "before. A fit can gain only accuracy."
        )

    def without_rows(self) -> Self:
        """A copy with no measurements, and no ranges of inputs that came from them.

        The messages on rows that were left out quote those rows, so they keep only their kinds.
        """
        subject = self.subject
        return replace(
            self,
            subject=replace(subject, ranges={}) if subject.are_ranges_measured else subject,
            defaults={name: self.defaults[name] for name in self._listed_names},
            failures={row: sections.without_text(cause) for row, cause in self.failures.items()},
            bad_rows=[sections.without_text(message) for message in self.bad_rows],
            failed_runs=shareable_runs(self.failed_runs),
            test=NO_ROWS,
            predictions={},
            columns=None,
        )

    def save(self, path: str | Path, *, with_rows: bool = False) -> None:
        """Write the parameters as JSON, and the report beside it with the extension `.html`.

        Args:
            path: The JSON file. `surrogatelib.load_result` opens it again.
            with_rows: Whether to save the test rows and their predictions too.
        """
        stored = self.stored(with_rows=with_rows)
        content = {
            "parameters": self.parameters,
            "intervals": self.intervals,
            "correlations": self.correlations,
            "met": self.met,
            "misfits": [{"kind": reason.kind, "text": reason.public} for reason in self.misfits],
            "metric": self.metric.name,
            "errors": self._test_errors.dropna().to_dict(),
            "tested_on": self.tested_on,
            "evaluations": self.evaluations,
            "unidentified": self.unidentified,
            "warnings": [warning.public for warning in self.warnings],
        }
        if self.posterior:
            content["samples_sha256"] = hashlib.sha256(self.samples_text.encode()).hexdigest()
        write_parameters(Path(path), content | stored.json_fields, stored.report)
