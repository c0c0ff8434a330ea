"""The report of a compilation. Any way of choosing among trained candidates can fill it in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from surrogatelib.core.array_metrics import ArrayMetric
from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import Metric
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.techniques.analysis.sensitivity import coverage_notices, sobol_table
from surrogatelib.techniques.reporting import sections
from surrogatelib.techniques.reporting.array_sections import whole_runs, worst_runs
from surrogatelib.techniques.reporting.curves import CurvePoint
from surrogatelib.techniques.reporting.elements import (
    Element,
    Paragraph,
    Picture,
    ReportTable,
    Sections,
)
from surrogatelib.techniques.reporting.plots import (
    plot_candidates,
    plot_curve,
    plot_sensitivity,
    sensitivity_inches,
)
from surrogatelib.techniques.reporting.rows import RowRole
from surrogatelib.techniques.reporting.style import COLOURS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# What a reader must know of a column of the table of candidates, if the table has it.
_COLUMN_NOTES = {
    "limit": "A candidate is surely within the bound if its upper limit is.",
    "operations": (
        "The cost is an estimate from a count of operations, each weighted by its usual time. "
        "Unlike a measured speed, it is the same in every run."
    ),
}
_SENSITIVITY_SAMPLES = 2048  # enough for a picture
_MOST_RANKED_OUTPUTS = 4
_MOST_RANKED_INPUTS = 12


@dataclass(frozen=True, kw_only=True)
class CompilationReport:
    """What the report of a compilation shows of its candidates.

    Fields:
        table: A row for each candidate, under its name. It needs `inputs_per_second`, and
            `validation_mape` or `test_mape` (or the like for another metric). It may have
            `weights`, `limit`, `operations` and `speed_up`.
        chosen: The name of the candidate that was kept.
        metric: What the errors were measured by.
        max_error: The bound, if there was one.
        role: What the rows behind `test_mape` were: test rows, or cross-validated ones.
    """

    table: "pd.DataFrame"
    chosen: str
    metric: Metric
    max_error: float | None = None
    role: RowRole = RowRole.TEST

    def speed_against_error(self) -> list[Element]:
        """The table of candidates and its plot, which are also what a notebook shows."""
        elements: list[Element] = [
            ReportTable.from_frame(self.table, sections.error_formats(self.metric, self.role))
        ]
        notes = [note for column, note in _COLUMN_NOTES.items() if column in self.table]
        if notes:
            elements.append(Paragraph(" ".join(notes)))
        elements.append(Picture.drawn(self._draw, "Each candidate's speed against its error"))
        return elements

    def _draw(self, axes: "Axes") -> None:
        """Plot the errors that made the choice, or else the only ones that there are."""
        was_validated = f"validation_{self.metric.name}" in self.table
        split = "validation" if was_validated else "test"
        plot_candidates(axes, self.table, self.max_error, self.chosen, self.metric, split)
        if not was_validated:
            axes.set_xlabel(f"{self.role.capitalize()} error ({self.metric.title})")

    def sections(
        self,
        surrogate: Surrogate,
        test: Examples,
        predicted: np.ndarray,
        *,
        curve: Sequence[CurvePoint] = (),
        failures: Sequence[tuple[Any, str]] = (),
        bad_rows: Sequence[str] = (),
    ) -> Sections:
        """Every section of the report. One with nothing to show is empty.

        Args:
            surrogate: The chosen surrogate. The section on its break-even point needs its metrics
                `inputs_per_second` and `call_seconds`.
            test: The inputs to report on, with the program's outputs.
            predicted: What the surrogate gives for those inputs.
            curve: The points of the learning curve.
            failures: The input and the cause of each run that failed.
            bad_rows: A message for each row of past runs that could not be read.
        """
        columns = surrogate.columns and replace(surrogate.columns, inputs=surrogate.run_box)
        failed_runs: list[tuple[Mapping[str, Any], str]] = [
            (sections.input_cells(columns, one_input), cause) for one_input, cause in failures
        ]
        was_timed = "call_seconds" in surrogate.metrics
        if isinstance(self.metric, ArrayMetric):
            box = surrogate.run_box
            against_true = whole_runs(box, test, predicted, self.metric, "Program", self.role)
            worst = worst_runs(box, test, predicted, self.metric, self.role)
        else:
            by_name = {self.chosen: predicted}
            rows = f"{self.role} rows"
            against_true = sections.predicted_against_true(columns, test, by_name, "Program", rows)
            worst = sections.worst_inputs(columns, test, predicted, self.metric, rows)
        return {
            "Predicted against true": [Paragraph(self.role.explained(len(test))), *against_true],
            "Learning curve": self._learning_curve(curve),
            "Speed against error": self.speed_against_error(),
            "Worst inputs": worst,
            "Error bars": sections.error_bars(surrogate, self.metric, self.role),
            "Which inputs matter": _sensitivity(surrogate),
            "When it pays for itself": sections.payback(surrogate.metrics) if was_timed else [],
            "Failed runs": sections.failed_runs(failed_runs),
            "Rows left out": sections.left_out({}, bad_rows),
        }

    def _learning_curve(self, points: Sequence[CurvePoint]) -> list[Element]:
        if not points:
            return []
        is_cross_validated = self.role == RowRole.CROSS_VALIDATED
        error_label = "Error on left-out folds" if is_cross_validated else "Validation error"
        draw = partial(
            plot_curve,
            points=points,
            metric=self.metric,
            rows_label="Fitted rows",
            error_label=error_label,
            colours={self.chosen: COLOURS["ours"]},
            bound=self.max_error,
        )
        return [Picture.drawn(draw, f"{error_label} by fitted rows", width_inches=6.5)]


def _sensitivity(surrogate: Surrogate) -> list[Element]:
    """The Sobol indices of the first few outputs, if there are several inputs to rank."""
    columns = surrogate.columns
    if columns is None or len(surrogate.run_box) < 2:
        return []
    try:
        table = sobol_table(surrogate, columns, _SENSITIVITY_SAMPLES, seed=0)
    except UserError as error:
        return [Paragraph(f"The inputs cannot be ranked, since {error}.")]
    explanation = (
        "These are the surrogate's Sobol indices, for inputs that vary independently over their "
        "ranges. The command sensitivity gives them more precisely, with intervals."
    )
    elements: list[Element] = [Paragraph(explanation)]
    elements += map(Paragraph, coverage_notices(surrogate))
    for output in columns.outputs[:_MOST_RANKED_OUTPUTS]:
        indices = table[table.output == output].head(_MOST_RANKED_INPUTS)
        draw = partial(plot_sensitivity, indices=indices, title=output)
        alt = f"The share of the variance of {output} that each input causes"
        elements.append(Picture.drawn(draw, alt, *sensitivity_inches(indices)))
    return elements
