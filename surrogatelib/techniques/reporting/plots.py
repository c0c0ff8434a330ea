"""The plots of the techniques' results. Each function draws on the matplotlib axes it is given."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.metrics import MAPE, Metric
from surrogatelib.techniques.reporting.curves import CurvePoint
from surrogatelib.techniques.reporting.style import COLOURS, legend_below, log_axis
from surrogatelib.techniques.reporting.wording import LABEL_WIDTH, wrapped

if TYPE_CHECKING:
    import matplotlib.axes
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_POINTS = 1500  # of a scatter plot; more would only hide one another
_LEAST_ERROR = 1e-9  # a logarithmic axis has no place for 0, nor for infinity
_MOST_ERROR = 1 / _LEAST_ERROR
_FARTHEST_SPEED_UP = 1000  # beyond it, the program's line would squash the points together
_MARKERS = "os^Dv<>"
_NAME_WIDTH = 22  # the most characters in one line of a model's or an input's name


def plot_candidates(
    axes: "matplotlib.axes.Axes",
    table: "pd.DataFrame",
    max_error: float | None,
    chosen: str = "",
    metric: Metric = MAPE,
    split: str = "validation",
    colour_of: Callable[[str], str] | None = None,
) -> None:
    """Draw each candidate's speed against its error, with the bound, and ring the chosen one.

    Args:
        axes: The matplotlib axes to draw on.
        table: A table like `Compilation.candidates`. Where any `speed_up` is missing, the speeds
            are its `inputs_per_second`.
        max_error: The bound on the error, or None to draw no bound.
        chosen: The name of the candidate to ring.
        metric: The metric of the errors.
        split: Which errors to draw: those on the `validation` rows, or on the `test` rows.
        colour_of: Gives the colour for a candidate's name. By default all have the same.
    """
    from surrogatelib.techniques.reporting.layout import name_points

    factor, unit = _error_unit(metric)
    errors = (factor * table[f"{split}_{metric.name}"]).clip(_LEAST_ERROR, _MOST_ERROR)
    has_speed_ups = "speed_up" in table and table.speed_up.notna().all()
    speeds = table.speed_up if has_speed_ups else table.inputs_per_second
    for name, error, speed in zip(table.index, errors, speeds, strict=True):
        colour = colour_of(name) if colour_of else COLOURS["ours"]
        axes.plot(error, speed, "o", color=colour, markersize=5)
        if name == chosen:
            axes.plot(error, speed, "o", color=colour, markersize=10, fillstyle="none")

    shown_errors = list(errors)
    shown_speeds = list(speeds)
    if max_error:
        bound = factor * max_error
        shown_errors.append(bound)
        axes.axvline(bound, color=COLOURS["bound"], linestyle="--", label="error bound")
    if has_speed_ups and min(speeds) < _FARTHEST_SPEED_UP:
        shown_speeds.append(1)
        axes.axhline(1, color=COLOURS["program"], linewidth=1, label="the program's speed")
    _leave_room_for_names(axes, shown_errors, shown_speeds)

    axes.set_xlabel(f"{split.capitalize()} error ({metric.title})")
    axes.set_ylabel("Speed-up on one core" if has_speed_ups else "Inputs a second, on one core")
    log_axis(axes.xaxis, unit)
    log_axis(axes.yaxis, "×" if has_speed_ups else "")
    names = [wrapped(str(name), _NAME_WIDTH) for name in table.index]
    name_points(axes, dict(zip(names, zip(errors, speeds, strict=True), strict=True)))
    labelled_lines, _ = axes.get_legend_handles_labels()
    if labelled_lines:
        legend_below(axes)


def _error_unit(metric: Metric) -> tuple[int, str]:
    """The factor that an error is drawn with, and the unit that it then has."""
    return (100, "%") if metric.is_fraction else (1, "")


def _leave_room_for_names(axes: "Axes", errors: Sequence[float], speeds: Sequence[float]) -> None:
    """Set the limits of both logarithmic axes, with most room on the right, where names go."""
    error_span = max(errors) / min(errors)
    right_margin = max(2.4, error_span**0.3)
    left_margin = right_margin**0.3
    axes.set_xlim(min(errors) / left_margin, max(errors) * right_margin)
    axes.set_ylim(min(speeds) / 1.5, max(speeds) * 1.8)


def _legend_entry(name: str) -> str:
    """A model's name for a legend, which would read the text between two $ as a formula."""
    return wrapped(name, _NAME_WIDTH).replace("$", r"\$")


def truth_colour(truth: str) -> str:
    """The colour of the true values, which a plot calls `Measured` or `Program`."""
    return COLOURS[truth.lower()]


def plot_predictions(
    axes: "Axes",
    true: np.ndarray,
    predictions: Mapping[str, np.ndarray],
    truth: str,
    rows: str,
    title: str = "",
) -> None:
    """Draw a parity plot: one or two models' predictions against the truth, the last in front.

    Args:
        axes: The matplotlib axes to draw on.
        true: The true values, with a row for each input.
        predictions: Arrays of the same shape, by the name of the model.
        truth: What the true values are: `Measured`, or `Program`.
        rows: What the rows are, such as "test rows".
        title: The plot's title.
    """
    roles = ["baseline", "ours"] if len(predictions) == 2 else ["ours"]
    stride = len(true) // _MOST_POINTS + 1
    for (name, predicted), role in zip(predictions.items(), roles, strict=True):
        axes.plot(
            true[::stride].ravel(),
            predicted[::stride].ravel(),
            ".",
            color=COLOURS[role],
            markersize=4,
            alpha=0.6,
            label=_legend_entry(name),
        )
    low = true.min()
    high = true.max()
    axes.plot(
        [low, high],
        [low, high],
        color=truth_colour(truth),
        linewidth=0.8,
        zorder=1.5,
        label="equal",
    )
    axes.set(xlabel=f"{truth}, on the {rows}", ylabel="Predicted")
    axes.set_title(wrapped(title, LABEL_WIDTH), parse_math=False)

    is_positive = low > 0 and all(predicted.min() > 0 for predicted in predictions.values())
    spans_a_decade = high > 10 * low
    if is_positive and spans_a_decade:
        axes.set(xscale="log", yscale="log")
        log_axis(axes.xaxis)
        log_axis(axes.yaxis)
    legend_below(axes)


def plot_curve(
    axes: "Axes",
    points: Sequence[CurvePoint],
    metric: Metric,
    *,
    rows_label: str,
    error_label: str,
    colours: Mapping[str, str],
    bound: float | None = None,
) -> None:
    """Draw learning curves: each model's error against the number of rows that it learned from.

    Args:
        axes: The matplotlib axes to draw on.
        points: The points of all models, in any order.
        metric: The metric of the errors.
        rows_label: What the horizontal axis calls the rows.
        error_label: What the vertical axis calls the error, such as "Test error".
        colours: The colour of each model that has a role, by its name.
        bound: The bound on the error, if there is one.
    """
    factor, unit = _error_unit(metric)
    models = dict.fromkeys(point.model for point in points)
    for model, marker in zip(models, itertools.cycle(_MARKERS), strict=False):
        curve = sorted(point for point in points if point.model == model)
        rows = [point.rows for point in curve]
        errors = factor * np.array([point.error for point in curve])
        axes.plot(
            rows,
            errors.clip(_LEAST_ERROR),
            color=colours.get(model),
            marker=marker,
            markersize=4,
            label=_legend_entry(model),
        )
    if bound:
        axes.axhline(factor * bound, color=COLOURS["bound"], linestyle="--", label="error bound")
    axes.set(
        xscale="log", yscale="log", xlabel=rows_label, ylabel=f"{error_label} ({metric.title})"
    )
    log_axis(axes.xaxis)
    log_axis(axes.yaxis, unit)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)


def plot_sensitivity(axes: "Axes", indices: "pd.DataFrame", title: str) -> None:
    """Draw one output's Sobol indices as bars, from a table like that of `sensitivity`."""
    places = np.arange(len(indices))
    axes.barh(places, indices.total, color=COLOURS["ours"], alpha=0.3, label="with interactions")
    axes.barh(places, indices.first_order, height=0.45, color=COLOURS["ours"], label="alone")
    names = [wrapped(name, _NAME_WIDTH) for name in indices.input]
    axes.set_yticks(places, names, parse_math=False)
    axes.set_title(wrapped(title, LABEL_WIDTH), parse_math=False)
    axes.set(xlabel="Share of the variance", xlim=(0, 1))
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    legend_below(axes)


def sensitivity_inches(indices: "pd.DataFrame") -> tuple[float, float]:
    """The width and the height of a figure that has room for the names in `plot_sensitivity`."""
    names = [wrapped(name, _NAME_WIDTH).split("\n") for name in indices.input]
    longest_line = max(len(line) for lines in names for line in lines)
    most_lines = max(map(len, names))
    return 3.4 + 0.075 * longest_line, 1.7 + (0.1 + 0.16 * most_lines) * len(names)
