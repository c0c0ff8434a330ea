"""The result of a search for a program's least or greatest output, and its report.

`search.search_for_extreme` builds it, and `surrogatelib.find_extreme` returns it. A *run* is one
call of the program, and the *box* holds the range of each input.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import METRICS
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.techniques.optimization.extremes.runs import RunsSoFar
from surrogatelib.techniques.optimization.failed_runs import FailedRun, shareable_runs
from surrogatelib.techniques.optimization.parameter_files import write_parameters
from surrogatelib.techniques.optimization.plots import plot_search
from surrogatelib.techniques.reporting import sections
from surrogatelib.techniques.reporting.elements import (
    Element,
    Paragraph,
    Picture,
    ReportTable,
    Sections,
)
from surrogatelib.techniques.reporting.result import Result
from surrogatelib.techniques.reporting.wording import assignments

# An input is on the edge of its range if it is within this share of the range from either end.
_EDGE_SHARE = 0.002
_LISTED_RUNS = 10


@dataclass(frozen=True, kw_only=True, repr=False)
class Optimum(Result):
    """What `find_extreme` found. In a notebook it shows as a short report with a plot.

    A result that was saved without its rows is loaded with no `box`, `rows`, `run_outputs` or
    `predicted`.

    Fields:
        output: The name of the output.
        maximizes: Whether the output was maximized, and not minimized.
        inputs: The inputs of the best run, by name.
        value: What the real program gave for those inputs. For a noisy program, it is the mean of
            further runs that played no part in the choice.
        outputs: The same for every output that is a single number, by name.
        constraints: The constraints, as text.
        broken: Those that the result does not meet. If no run was feasible, it is the nearest.
        standard_error: That of the mean, or None if the program is not noisy.
        repeats: How many runs repeated an input, to find the noise or to average it out.
        on_edge: The inputs that the best run has at an end of their range.
        is_exhaustive: Whether every input in the ranges was run.
        values: The output of each run, in order; NaN for a run that failed.
        is_feasible: Whether each run succeeded and met the constraints.
        failed_runs: The inputs and the cause of each run that failed.
        box: The ranges that were searched.
        rows: The inputs of each run, of shape (n_runs, n_inputs).
        run_outputs: The `outputs` of each run, of shape (n_runs, n_outputs).
        predicted: What the surrogate predicted before each run. It is NaN for the initial sample,
            which came before any surrogate.
    """

    kind = "optimum"
    title = "Optimization"

    output: str
    maximizes: bool
    inputs: dict[str, Any]
    value: float
    outputs: dict[str, float]
    constraints: list[str]
    broken: list[str]
    standard_error: float | None
    repeats: int
    on_edge: list[str]
    is_exhaustive: bool
    values: np.ndarray
    is_feasible: np.ndarray
    failed_runs: list[FailedRun]
    box: Box | None
    rows: np.ndarray
    run_outputs: np.ndarray
    predicted: np.ndarray

    @classmethod
    def of_runs(cls, runs: RunsSoFar, best: int, confirmations: np.ndarray) -> Self:
        """Build the result from all the runs of a search.

        Args:
            runs: The runs.
            best: The number of the chosen run.
            confirmations: The outputs of any further runs of its input.
        """
        goal, box = runs.goal, runs.box
        rows = box.from_unit(runs.points)
        place = goal.place(goal.name)
        outputs = runs.outputs[best]
        standard_error = None
        if len(confirmations) > 1:
            outputs = confirmations.mean(axis=0)
            deviation = confirmations[:, place].std(ddof=1)
            standard_error = float(deviation / math.sqrt(len(confirmations)))
        return cls(
            output=goal.name,
            maximizes=goal.maximizes,
            inputs=box.arguments(rows[best]),
            value=float(outputs[place]),
            outputs=dict(zip(goal.columns, outputs.tolist(), strict=True)),
            constraints=[str(constraint) for constraint in goal.constraints],
            broken=[
                str(constraint)
                for constraint in goal.constraints
                if not constraint.holds(outputs[goal.place(constraint.output)])
            ],
            standard_error=standard_error,
            repeats=runs.repeat_count,
            on_edge=_inputs_on_edge(box, rows[best]),
            is_exhaustive=len(runs) >= _count_inputs(box),
            values=runs.values,
            is_feasible=goal.is_feasible(runs.outputs),
            failed_runs=[(box.arguments(rows[run]), cause) for run, cause in runs.failures.items()],
            box=box,
            rows=rows,
            run_outputs=runs.outputs,
            predicted=runs.predicted,
        )

    @property
    def met(self) -> bool:
        """Whether the result meets every constraint."""
        return not self.broken

    @property
    def is_failure(self) -> bool:
        """Whether it is not `met`."""
        return not self.met

    @property
    def evaluations(self) -> int:
        """How many runs it took."""
        return len(self.values) + self.repeats

    @property
    def verdict(self) -> str:
        """The result in a few sentences."""
        if self.broken:
            return " ".join([self._infeasible_sentence(), *self._failure_sentences()])
        extreme = "greatest" if self.maximizes else "least"
        better = "greater" if self.maximizes else "lower"
        sentences = [
            f"The best of {self.evaluations:,} runs of the program has {self.output} = "
            f"{self.value:.6g}, at {assignments(self.inputs)}."
        ]
        if self.standard_error is not None:
            sentences = [
                f"The program is noisy. Of {self.evaluations:,} runs, the {extreme} mean seems to "
                f"be at {assignments(self.inputs)}. Some of those runs were kept back to repeat "
                f"it, and gave a mean {self.output} of {self.value:.4g}, with a standard error of "
                f"{self.standard_error:.2g}. Other inputs may have a {better} mean."
            ]
        elif self.is_exhaustive:
            sentences.append(f"Every input was run, so that is the {extreme} in these ranges.")
        else:
            sentences.append(f"A {better} value may lie between the runs.")
        if self.on_edge:
            sentences.append(
                f"It lies on the edge of the range of {', '.join(self.on_edge)}, so a wider range "
                f"may give a {better} one."
            )
        else:
            sentences.append("It lies on no edge of the ranges.")
        if self.constraints:
            met = f"It meets {' and '.join(self.constraints)}, with {assignments(self.outputs)}."
            sentences.insert(1, met)
        return " ".join(sentences + self._failure_sentences())

    def _infeasible_sentence(self) -> str:
        opening = f"None of {self.evaluations:,} runs meets the constraints. The nearest"
        remedy = "widen the ranges" if self.is_exhaustive else "allow more runs"
        if self.standard_error is not None:
            opening = "The program is noisy. On average over further runs, the best input"
        return (
            f"{opening}, at {assignments(self.inputs)}, has {assignments(self.outputs)}, which "
            f"breaks {' and '.join(self.broken)}. Relax that, or {remedy}."
        )

    def _failure_sentences(self) -> list[str]:
        return [f"{len(self.failed_runs):,} of the runs failed."] if self.failed_runs else []

    def summary(self) -> list[Element]:
        """A plot of the progress."""
        draw = partial(
            plot_search,
            values=self.values,
            is_feasible=self.is_feasible,
            maximizes=self.maximizes,
            output_name=self.output,
        )
        return [Picture.drawn(draw, "The output of each run, and the best so far")]

    def sections(self) -> Sections:
        """The sections of the report."""
        assert self.box is not None, "only a result with its rows has sections"
        return {
            "Best runs": [self._best_runs_table(self.box)],
            "Learning curve": self.summary(),
            **self._surrogate_sections(self.box),
            "Failed runs": sections.failed_runs(self.failed_runs),
        }

    def _best_runs_table(self, box: Box) -> ReportTable:
        scores = -self.values if self.maximizes else self.values
        titles = [*box.ranges, *self.outputs]
        rows = []
        for run in np.lexsort([scores, ~self.is_feasible])[:_LISTED_RUNS]:
            row = [*box.arguments(self.rows[run]).values(), *self.run_outputs[run]]
            rows.append(
                [*row, "yes" if self.is_feasible[run] else "no"] if self.constraints else row
            )
        return ReportTable([*titles, "feasible"] if self.constraints else titles, rows)

    def _surrogate_sections(self, box: Box) -> Sections:
        """How well the surrogate predicted the runs that it chose."""
        was_guided = np.isfinite(self.predicted) & np.isfinite(self.values)
        if not was_guided.any():
            return {}
        columns = Columns(box, (self.output,))
        guided_runs = Examples(self.rows, self.values).where(was_guided)
        predicted = self.predicted[was_guided]
        rows = "guided runs"
        note = Paragraph(
            f"The surrogate guided {len(guided_runs):,} runs. It predicted each before it was run."
        )
        pictures = sections.predicted_against_true(
            columns, guided_runs, {"before each run": predicted}, "Program", rows
        )
        worst = sections.worst_inputs(columns, guided_runs, predicted, METRICS["mae"], rows)
        return {
            "Predicted against true": [note, *pictures],
            "Worst inputs": worst,
        }

    def without_rows(self) -> Self:
        """A copy with the inputs of only the best run."""
        return replace(
            self,
            failed_runs=shareable_runs(self.failed_runs),
            box=None,
            rows=np.empty((0, len(self.inputs))),
            run_outputs=self.run_outputs[:0],
            predicted=np.empty(0),
        )

    def save(self, path: str | Path, *, with_rows: bool = False) -> None:
        """Write the best inputs as JSON, and the report beside it with the extension `.html`.

        Args:
            path: The JSON file. `surrogatelib.load_result` opens it again.
            with_rows: Whether to save the inputs of every run too.
        """
        stored = self.stored(with_rows=with_rows)
        content = {
            "parameters": self.inputs,
            "goal": "maximize" if self.maximizes else "minimize",
            "output": self.output,
            "value": self.value,
            "outputs": self.outputs,
            "constraints": self.constraints,
            "met": self.met,
            "standard_error": self.standard_error,
            "evaluations": self.evaluations,
            "on_edge": self.on_edge,
        }
        write_parameters(Path(path), content | stored.json_fields, stored.report)


def _count_inputs(box: Box) -> float:
    """How many different inputs the box holds; infinity if any input is continuous."""
    count = 1.0
    for input_range in box.ranges.values():
        if input_range.choices:
            count *= len(input_range.choices)
        elif input_range.integer:
            count *= input_range.high - input_range.low + 1
        else:
            return math.inf
    return count


def _inputs_on_edge(box: Box, row: np.ndarray) -> list[str]:
    names = []
    for (name, input_range), value in zip(box.ranges.items(), row, strict=True):
        if input_range.choices:
            continue
        inner_low, inner_high = input_range.from_unit(np.array([_EDGE_SHARE, 1 - _EDGE_SHARE]))
        if value <= inner_low or value >= inner_high:
            names.append(name)
    return names
