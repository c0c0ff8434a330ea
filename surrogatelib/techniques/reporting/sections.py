"""The sections that the reports of several techniques have."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from surrogatelib.core.array_metrics import ArrayMetric
from surrogatelib.core.errors import Notice
from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import Metric
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.techniques.analysis.guard_rule import GuardRule
from surrogatelib.techniques.reporting.elements import (
    ColumnFormat,
    Element,
    Paragraph,
    Picture,
    ReportTable,
)
from surrogatelib.techniques.reporting.plots import plot_predictions
from surrogatelib.techniques.reporting.rows import RowRole
from surrogatelib.techniques.reporting.wording import (
    format_duration,
    format_speed_up,
    kind_of,
    public_text,
    with_location,
    with_unit,
)

# These keep a report short enough to read.
MOST_LISTED_FAILURES = 50
_MOST_WORST_INPUTS = 10
_MOST_PLOTTED_OUTPUTS = 12

_REPORTED_LEVEL = 0.9
_REPORTED_TOLERANCES = (1, 3, 10, 30)  # as multiples of a typical interval's half-width


def error_formats(metric: Metric, role: RowRole) -> dict[str, ColumnFormat]:
    """How a report shows each column that a technique's table of errors may have.

    Args:
        metric: What the errors were measured by.
        role: What the rows behind the column `test_mape`, or the like, really were.
    """
    whole_number = "{:,.0f}".format
    return {
        "weights": ColumnFormat("weights", whole_number),
        f"validation_{metric.name}": ColumnFormat(f"validation {metric.title}", metric.format),
        f"test_{metric.name}": ColumnFormat(error_title(metric, role), metric.format),
        "limit": ColumnFormat("upper limit", metric.format),
        "operations": ColumnFormat("cost", whole_number),
        "kendall_tau": ColumnFormat("Kendall's τ", "{:.3f}".format),
        "drift": ColumnFormat("drift", metric.format),
        "inputs_per_second": ColumnFormat("inputs a second", whole_number),
        "speed_up": ColumnFormat("speed-up", format_speed_up),
    }


def error_title(metric: Metric, role: RowRole) -> str:
    """What a table or a plot calls the error on rows with this role."""
    if role in (RowRole.FITTED, RowRole.FITTED_AND_VALIDATION):
        return f"{metric.title} on the {role} rows"
    return f"{role} {metric.title}"


def input_cells(columns: Columns | None, one_input: Any) -> dict[str, Any]:
    """One input as cells of a table, by their titles."""
    if columns:
        arguments = columns.inputs.arguments(one_input)
        return {with_unit(name, columns.units): value for name, value in arguments.items()}
    if isinstance(one_input, bytes):
        return {"input": one_input.hex()}
    return {"input": str(one_input)}


def predicted_against_true(
    columns: Columns | None,
    test: Examples,
    predictions: Mapping[str, np.ndarray],
    truth: str,
    rows: str,
) -> list[Element]:
    """A scatter plot for each output.

    Args:
        columns: The names of the outputs, if they have any.
        test: The inputs with their true outputs.
        predictions: What one or two models predict for those inputs, by the model's name.
        truth: What the true outputs are: `Measured`, or `Program`.
        rows: What the rows are, such as "test rows".
    """
    true = _by_output(test.labels)
    names = _output_names(columns, true)[:_MOST_PLOTTED_OUTPUTS]
    pictures: list[Element] = []
    for output, name in enumerate(names):
        predicted = {model: _by_output(values)[:, output] for model, values in predictions.items()}
        draw = partial(
            plot_predictions,
            true=true[:, output],
            predictions=predicted,
            truth=truth,
            rows=rows,
            title=name,
        )
        alt = f"Predicted against true values of {name}, on the {rows}"
        pictures.append(Picture.drawn(draw, alt, width_inches=3.8, height_inches=3.6))
    return pictures


def worst_inputs(
    columns: Columns | None, test: Examples, predicted: np.ndarray, metric: Metric, rows: str
) -> list[Element]:
    """A table of the rows with the largest errors, each with its worst output.

    Args:
        rows: What the rows are, such as "test rows".
    """
    true = _by_output(test.labels)
    predicted = _by_output(predicted)
    errors = metric.row_errors(predicted, true)
    worst_first = np.argsort(-errors.max(axis=1), kind="stable")

    names = _output_names(columns, true)
    listed = []
    for row in worst_first[:_MOST_WORST_INPUTS]:
        output = errors[row].argmax()
        inputs = input_cells(columns, test.inputs[row])
        error = metric.format(errors[row, output])
        figures = [names[output], true[row, output], predicted[row, output], error]
        listed.append([*inputs.values(), *figures])
    input_titles = list(input_cells(columns, test.inputs[0]))
    return [
        Paragraph(f"The largest errors among the {len(test):,} {rows}."),
        ReportTable([*input_titles, "output", "true", "predicted", "error"], listed),
    ]


def error_bars(surrogate: Surrogate, metric: Metric, role: RowRole) -> list[Element]:
    """How wide the surrogate's intervals are, and how much of a guard's work it could do."""
    if surrogate.error_bars is None or surrogate.error_bars.spread:
        return []
    calibration = surrogate.error_bars.calibration
    if calibration.highest_level < _REPORTED_LEVEL:
        return []
    with np.errstate(invalid="ignore"):
        half_widths = (calibration.factors(_REPORTED_LEVEL) * calibration.expected).max(axis=1)
    narrow, typical, wide = np.quantile(half_widths, [0.1, 0.5, 0.9], method="nearest")
    if not 0 < typical <= wide < math.inf:
        return []
    noun = f"points of the {role} runs" if isinstance(metric, ArrayMetric) else f"{role} rows"
    text = (
        f"A {_REPORTED_LEVEL:.0%} interval typically reaches {metric.format(typical)} to each "
        f"side. For a tenth of the inputs that is under {metric.format(narrow)}, and for a tenth "
        f"over {metric.format(wide)}. They were calibrated on {len(calibration):,} {noun}. "
        "Of those, a guard would have let the surrogate answer these shares:"
    )
    rows = []
    for multiple in _REPORTED_TOLERANCES:
        tolerance = float(f"{multiple * typical:.1g}")
        share = GuardRule.calibrated(surrogate, tolerance).expected_share
        rows.append([metric.format(tolerance), f"{share:.0%}"])
    return [Paragraph(text), ReportTable(["tolerance", "answered"], rows)]


def _by_output(values: np.ndarray) -> np.ndarray:
    """The values in the shape (n_rows, n_outputs), even if there is one output."""
    return values.reshape(len(values), -1)


def _output_names(columns: Columns | None, true: np.ndarray) -> Sequence[str]:
    if columns:
        return [with_unit(name, columns.units) for name in columns.outputs]
    return [f"output {number + 1}" for number in range(true.shape[1])]


def failed_runs(failures: Sequence[tuple[Mapping[str, Any], str]]) -> list[Element]:
    """A table of failures, from the inputs and the cause of each. With none, it is empty."""
    if not failures:
        return []
    note = f"{len(failures):,} in all."
    if len(failures) > MOST_LISTED_FAILURES:
        note += f" These are the first {MOST_LISTED_FAILURES}."
    listed = failures[:MOST_LISTED_FAILURES]
    rows = [[*inputs.values(), public_text(cause)] for inputs, cause in listed]
    first_inputs, _ = failures[0]
    return [Paragraph(note), ReportTable([*first_inputs, "cause"], rows, css_class="causes")]


def left_out(failures: Mapping[int, str], bad_rows: Sequence[str]) -> list[Element]:
    """A table of the measurements that were not used.

    Args:
        failures: The cause for each such row, by its number.
        bad_rows: If the rows came from a file, messages that name their lines. These are preferred.
    """
    messages = bad_rows or [with_location(f"row {row}", cause) for row, cause in failures.items()]
    return failed_runs([({}, message) for message in messages])


def shareable_causes(causes: Sequence[str]) -> list[str]:
    """The causes of failures as a saved result may hold them.

    A cause is text, and usually a `Notice`: a subclass of `str` that also has a `kind`. The first
    50, which the report shows, keep their text. The rest keep only their kinds, since a cause may
    quote a user's data.
    """
    listed = causes[:MOST_LISTED_FAILURES]
    unlisted = causes[MOST_LISTED_FAILURES:]
    return [*listed, *map(without_text, unlisted)]


def shareable_failures(failures: Mapping[int, str], bad_rows: Sequence[str] = ()) -> dict[int, str]:
    """The same as `shareable_causes`, for causes that go by the number of a row or a run.

    Args:
        failures: The causes.
        bad_rows: The messages that the report lists in their place, as in `left_out`. With more
            than 50, we cannot tell which causes the report shows, so they all lose their text.
    """
    if len(bad_rows) > MOST_LISTED_FAILURES:
        return {number: without_text(cause) for number, cause in failures.items()}
    causes = shareable_causes(list(failures.values()))
    return dict(zip(failures, causes, strict=True))


def without_text(cause: str) -> Notice:
    """A cause that keeps its kind, so that it can be counted, but discloses nothing."""
    return Notice(kind_of(cause), "the cause was not saved")


def calls_to_pay(metrics: Mapping[str, Any]) -> float:
    """The break-even point: after how many calls a surrogate has saved the time that it cost.

    Returns:
        Infinity if the surrogate is no faster than the program, and NaN if its cost is not known.
    """
    if "cost_seconds" not in metrics:
        return math.nan
    seconds_saved_per_call = metrics["program_seconds"] - 1 / metrics["inputs_per_second"]
    if seconds_saved_per_call > 0:
        return math.ceil(metrics["cost_seconds"] / seconds_saved_per_call)
    return math.inf


def payback(metrics: Mapping[str, Any]) -> list[Element]:
    """A paragraph on a surrogate's speed and its break-even point, from its `metrics`."""
    in_a_batch = format_duration(1 / metrics["inputs_per_second"])
    alone = format_duration(metrics["call_seconds"])
    speed = f"A prediction takes {in_a_batch} in a batch, and {alone} alone."
    calls = calls_to_pay(metrics)
    if math.isnan(calls):
        return [Paragraph(f"{speed} The program was not run, so the time that saves is not known.")]

    if math.isinf(calls):
        outcome = "never pays for itself"
    else:
        outcome = f"has paid for itself after {calls:,} calls, if they are made in batches"
    text = (
        f"A run of the program takes {format_duration(metrics['program_seconds'])}. {speed} The "
        f"runs and the training took {format_duration(metrics['cost_seconds'])} of one core, so "
        f"the surrogate {outcome}."
    )
    return [Paragraph(text)]
