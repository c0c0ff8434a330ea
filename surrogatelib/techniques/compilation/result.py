"""The result of surrogate compilation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import Metric
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.techniques.compilation.report import CompilationReport
from surrogatelib.techniques.reporting import sections
from surrogatelib.techniques.reporting.curves import LearningCurve
from surrogatelib.techniques.reporting.elements import Element, Sections
from surrogatelib.techniques.reporting.rows import RowRole
from surrogatelib.techniques.reporting.surrogate_result import NO_ROWS, SurrogateResult

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, repr=False)
class Compilation(SurrogateResult):
    """What `compile` found. In a notebook it shows as a short report with a plot.

    With several outputs, each error is that of the worst output. A result that was saved without
    its rows is loaded with no `test` rows, no `failed_inputs`, and only the chosen surrogate.

    Fields:
        surrogate: The chosen surrogate.
        chosen: The name of the cheapest candidate within the bound or, if there is none, of the
            most accurate. Cost is a count of operations or, for a model that has none, its time.
        max_error: The bound.
        met: Whether the chosen candidate is within the bound, on the inputs that it does not flag.
        limit: The upper confidence limit of its error, which decides `met`. It is infinite with
            fewer than 60 runs. It is None for inputs that you gave, where the validation error
            decides.
        test_error: Its error on the test inputs, which played no part in the choice; or, if there
            were too few rows to spare any, its error by cross-validation.
        blind_spot: The share of the inputs that N runs may have missed altogether, which is 3 / N.
        metric: What the errors were measured by.
        surrogates: Every trained candidate, by name.
        test: The test inputs with the program's outputs; all rows, if they were cross-validated.
            For arrays, a row holds a whole run.
        test_predictions: What the chosen candidate predicts for them. In a cross-validation, each
            row's prediction comes from the fit that left the row out.
        is_cross_validated: Whether they were.
        runs: How many runs of the program were used, cached and failed ones included.
        failures: Why the program failed, for each run that did, by its number.
        failed_inputs: The inputs of those runs.
        warnings: What you should know before you use the surrogate.
        bad_rows: A message for each row of past runs that could not be read.
        conclusion: The part of the `verdict` that is about the chosen candidate.
        figures: The numbers that the report shows for each candidate, by its name and then theirs.
        learning_curve: Where `curve` comes from.
    """

    kind = "compilation"
    title = "Compilation"

    chosen: str
    max_error: float
    met: bool
    limit: float | None
    test_error: float
    blind_spot: float
    metric: Metric
    surrogates: dict[str, Surrogate]
    test: Examples
    test_predictions: np.ndarray
    is_cross_validated: bool
    runs: int
    failures: dict[int, str]
    failed_inputs: dict[int, Any]
    bad_rows: Sequence[str] = ()
    conclusion: str
    figures: dict[str, dict[str, float]]
    learning_curve: LearningCurve

    @property
    def candidates(self) -> "pd.DataFrame":
        """A table with a row for each candidate.

        Its columns are `weights`, `validation_mape`, `test_mape` (or the like for another metric),
        `inputs_per_second` and `speed_up`. If `is_cross_validated`, both errors are that one.
        """
        errors = [f"validation_{self.metric.name}", f"test_{self.metric.name}"]
        columns = ["weights", *errors, "inputs_per_second", "speed_up"]
        return self._table_of_figures().reindex(columns=columns)

    def _table_of_figures(self) -> "pd.DataFrame":
        import pandas as pd

        names = pd.Index(list(self.figures), name="candidate")
        return pd.DataFrame(list(self.figures.values()), index=names)

    @property
    def speed_up(self) -> float:
        """The surrogate's speed on a batch over the program's, on one core; NaN with no program."""
        return self.surrogate.metrics.get("speed_up", math.nan)

    @property
    def noise_floor(self) -> float | None:
        """For a noisy program, the error that its own mean has against single runs; else None."""
        return self.surrogate.metrics.get("noise_floor")

    @property
    def calls_to_pay(self) -> float:
        """The number of calls after which the surrogate has saved the time that it cost."""
        return sections.calls_to_pay(self.surrogate.metrics)

    @cached_property
    def curve(self) -> "pd.DataFrame":
        """The learning curve, with the columns `rows`, `candidate` and (validation) `error`.

        If the sample never grew, its first use trains the chosen candidate on fewer rows.
        """
        import pandas as pd

        return pd.DataFrame(self.learning_curve.points, columns=["rows", "candidate", "error"])

    @property
    def verdict(self) -> str:
        """The result in a few sentences, with what it does and does not vouch for."""
        sentences = [self.conclusion]
        if self.failures:
            sentences.append(f"The program failed on {len(self.failures):,} inputs.")
        if self.bad_rows:
            sentences.append(f"Rows that could not be read were left out: {len(self.bad_rows):,}.")
        return " ".join(sentences)

    @property
    def is_failure(self) -> bool:
        """Whether the bound was not met."""
        return not self.met

    def summary(self) -> list[Element]:
        """The table of candidates, and the plot of their speed against their error."""
        return self._report().speed_against_error()

    def sections(self) -> Sections:
        """The sections of the report."""
        return self._report().sections(
            self.surrogate,
            self.test,
            self.test_predictions,
            curve=self.learning_curve.points,
            failures=[(self.failed_inputs[run], cause) for run, cause in self.failures.items()],
            bad_rows=self.bad_rows,
        )

    def _report(self) -> CompilationReport:
        table = self.candidates
        figures = self._table_of_figures()
        for column in figures.columns.difference(table.columns):
            table[column] = figures[column]
        role = RowRole.TEST
        if self.is_cross_validated:  # the two columns of errors are then the same
            role = RowRole.CROSS_VALIDATED
            table = table.drop(columns=f"validation_{self.metric.name}")
        return CompilationReport(
            table=table, chosen=self.chosen, metric=self.metric, max_error=self.max_error, role=role
        )

    def without_rows(self) -> Self:
        """A copy with no rows, and no other candidate, since a model may hold its training rows."""
        return replace(
            self,
            surrogates={self.chosen: self.surrogate},
            test=NO_ROWS,
            test_predictions=np.empty(0),
            failures=sections.shareable_failures(self.failures),
            failed_inputs={},
            bad_rows=sections.shareable_causes(self.bad_rows),
        )
