"""The plots of the techniques' results. Each function draws on the matplotlib axes it is given."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.metrics import MAPE, Metric
from surrogatelib.techniques.reporting.curves import CurvePoint
from surrogatelib.techniques.reporting.style import COLOURS, log_axis

if TYPE_CHECKING:
    import matplotlib.axes
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_POINTS = 1500  # of a scatter plot; more would only hide one another
_LEAST_ERROR = 1e-9  # a logarithmic axis has no place for 0, nor for infinity
_MOST_ERROR = 1 / _LEAST_ERROR
_FARTHEST_SPEED_UP = 1000  # beyond it, the program's line would squash the points together
_MARKERS = "os^Dv<>"

# Where the names of points go, in fractions of the axes.
_NAME_WIDTH = 0.2
_NAME_HEIGHT = 0.06
_NAME_GAP = 0.05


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
    factor, unit = _error_unit(metric)
    errors = (factor * table[f"{split}_{metric.name}"]).clip(_LEAST_ERROR, _MOST_ERROR)
    has_speed_ups = "speed_up" in table and table.speed_up.notna().all()
    speeds = table.speed_up if has_speed_ups else table.inputs_per_second
    for name, error, speed in zip(table.index, errors, speeds, strict=True):
        colour = colour_of(name) if colour_of else COLOURS["ours"]
        axes.plot(error, speed, "o", color=colour, markersize=5)
        if name == chosen:
            axes.plot(error, speed, "o", color=COLOURS["program"], markersize=10, fillstyle="none")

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
    _name_points(axes, errors, speeds)
    labelled_lines, _ = axes.get_legend_handles_labels()
    if labelled_lines:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2)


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


def _name_points(axes: "Axes", errors: "pd.Series", speeds: "pd.Series") -> None:
    """Name each point to the right of its neighbours, moving down a name that would collide."""
    top_down = speeds.sort_values(ascending=False)
    to_fractions = (axes.transScale + axes.transLimits).transform
    points = to_fractions(np.column_stack([errors[top_down.index], top_down]))
    name_places: list[tuple[float, float]] = []
    for name, point in zip(top_down.index, points, strict=True):
        is_neighbour = (abs(points - point) < [_NAME_WIDTH, 2 * _NAME_HEIGHT]).all(axis=1)
        x = points[is_neighbour, 0].max() + _NAME_GAP
        y = point[1]
        for other_x, other_y in name_places:
            if abs(other_x - x) < _NAME_WIDTH:
                y = min(y, other_y - _NAME_HEIGHT)
        name_places.append((x, y))
        leader_line = {
            "arrowstyle": "-",
            "color": "#BBBBBB",
            "linewidth": 0.6,
            "relpos": (0, 0.5),
            "shrinkB": 3,
        }
        axes.annotate(
            name,
            xy=point,
            xytext=(x, y),
            xycoords="axes fraction",
            arrowprops=leader_line,
            bbox={"color": "white", "pad": 0.5},
            fontsize=8,
            va="center",
        )


def plot_predictions(
    axes: "Axes",
    true: np.ndarray,
    predictions: Mapping[str, np.ndarray],
    truth: str = "Measured",
    title: str = "",
) -> None:
    """Draw a parity plot: one or two models' predictions against the truth, the last in front.

    Args:
        axes: The matplotlib axes to draw on.
        true: The true values, with a row for each input.
        predictions: Arrays of the same shape, by the name of the model.
        truth: What the horizontal axis calls the true values.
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
            label=name,
        )
    low = true.min()
    high = true.max()
    axes.plot([low, high], [low, high], color=COLOURS["program"], linewidth=0.8, label="equal")
    axes.set(xlabel=truth, ylabel="Predicted")
    axes.set_title(title, parse_math=False)

    is_positive = low > 0 and all(predicted.min() > 0 for predicted in predictions.values())
    spans_a_decade = high > 10 * low
    if is_positive and spans_a_decade:
        axes.set(xscale="log", yscale="log")
        log_axis(axes.xaxis)
        log_axis(axes.yaxis)
    axes.legend(loc="upper left")


def plot_curve(
    axes: "Axes",
    points: Sequence[CurvePoint],
    metric: Metric,
    rows_label: str,
    bound: float | None = None,
) -> None:
    """Draw learning curves: each model's error against the number of rows that it learned from.

    Args:
        axes: The matplotlib axes to draw on.
        points: The points of all models, in any order.
        metric: The metric of the errors.
        rows_label: What the horizontal axis calls the rows.
        bound: The bound on the error, if there is one.
    """
    factor, unit = _error_unit(metric)
    models = dict.fromkeys(point.model for point in points)
    for model, marker in zip(models, itertools.cycle(_MARKERS), strict=False):
        curve = sorted(point for point in points if point.model == model)
        rows = [point.rows for point in curve]
        errors = factor * np.array([point.error for point in curve])
        axes.plot(rows, errors.clip(_LEAST_ERROR), marker=marker, markersize=4, label=model)
    if bound:
        axes.axhline(factor * bound, color=COLOURS["program"], linestyle="--", label="error bound")
    axes.set(xscale="log", yscale="log", xlabel=rows_label, ylabel=f"Error ({metric.title})")
    log_axis(axes.xaxis)
    log_axis(axes.yaxis, unit)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)


def plot_sensitivity(axes: "Axes", indices: "pd.DataFrame", title: str) -> None:
    """Draw one output's Sobol indices as bars, from a table like that of `sensitivity`."""
    places = np.arange(len(indices))
    axes.barh(places, indices.total, color=COLOURS["baseline"], label="with interactions")
    axes.barh(places, indices.first_order, height=0.45, color=COLOURS["ours"], label="alone")
    axes.set_yticks(places, indices.input, parse_math=False)
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="Share of the variance", xlim=(0, 1))
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    axes.legend(loc="lower right")
