"""The sections of a report on curves and fields: typical and worst runs, and where the error is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.array_metrics import ArrayMetric
from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import Metric
from surrogatelib.core.spaces.arrays import is_log_spaced
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.techniques.reporting.elements import Element, Paragraph, Picture, ReportTable
from surrogatelib.techniques.reporting.plots import truth_colour
from surrogatelib.techniques.reporting.rows import RowRole
from surrogatelib.techniques.reporting.style import COLOURS, legend_below, log_axis
from surrogatelib.techniques.reporting.wording import LABEL_WIDTH, assignments, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DRAWN_OUTPUTS = 3
_MOST_WORST_RUNS = 10
_MOST_CURVE_POINTS = 3000
_BINS = 40
_SMALL_PICTURE_INCHES = 3.4


@dataclass(frozen=True)
class DrawnRun:
    """One output of one run, as it is drawn. The arrays have a dimension for each axis."""

    axes: Mapping[str, np.ndarray]
    true: np.ndarray
    predicted: np.ndarray


def whole_runs(
    box: Box, test: Examples, predicted: np.ndarray, metric: ArrayMetric, truth: str, role: RowRole
) -> list[Element]:
    """Draw the first few outputs, from rows that each hold a whole run."""
    layout = metric.layout
    errors = metric.row_errors(predicted, test.labels)
    aligned = layout.aligned(predicted, test.labels)
    arrays = [output for output, shape in enumerate(layout.shapes) if shape]
    elements: list[Element] = []
    for output in arrays[:_MOST_DRAWN_OUTPUTS]:
        name, place, shape = layout.outputs[output], layout.places[output], layout.shapes[output]
        indices = {f"index {number + 1}": np.arange(size) for number, size in enumerate(shape)}
        for title, row in _typical_and_worst(errors[:, output]).items():
            values = layout.axis_values(test.labels[row])
            axes = dict(zip((axis.name for axis in layout.axes), values, strict=True)) or indices
            pair = (table[row, place].reshape(shape) for table in (test.labels, aligned))
            inputs = assignments(box.arguments(test.inputs[row]))
            error = metric.format(errors[row, output])
            elements.append(
                Paragraph(f"{title} {role} run of {name}, with an error of {error}: {inputs}.")
            )
            elements += _pictures(DrawnRun(axes, *pair), name, truth)

        misses = aligned[:, place] - test.labels[:, place]
        spread = np.sqrt(np.mean(misses**2, axis=0)).reshape(shape)
        shares = {f"share of {axis.name}": axis.fractions for axis in layout.axes}
        has_one_axis = len(np.unique(layout.ends(test.labels), axis=0)) == 1
        elements.append(_error_paragraph(name, role))
        elements.append(_error_picture(axes if has_one_axis else shares, spread, name))
    return elements


def worst_runs(
    box: Box, test: Examples, predicted: np.ndarray, metric: ArrayMetric, role: RowRole
) -> list[Element]:
    """A table of the runs with the largest errors, each with its worst output."""
    errors = metric.row_errors(predicted, test.labels)
    rows = []
    for row in np.argsort(-errors.max(axis=1), kind="stable")[:_MOST_WORST_RUNS]:
        name = metric.layout.outputs[errors[row].argmax()]
        rows.append(
            [*box.arguments(test.inputs[row]).values(), name, metric.format(errors[row].max())]
        )
    return [
        Paragraph(f"The largest errors among the {len(test):,} {role} runs."),
        ReportTable([*box.ranges, "output", "error"], rows),
    ]


def measured_curves(
    columns: Columns,
    run_box: Box,
    test: Examples,
    predicted: np.ndarray,
    metric: Metric,
    role: RowRole,
) -> list[Element]:
    """Draw the first few outputs, from rows that each hold a point on one axis."""
    rows = np.asarray(test.inputs)
    axis_names = list(columns.inputs.ranges)[len(run_box) :]
    run_rows, run = np.unique(rows[:, : len(run_box)], axis=0, return_inverse=True)
    run = run.ravel()
    if len(axis_names) != 1:
        return []
    true = test.labels.reshape(len(rows), -1)
    predicted = predicted.reshape(true.shape)
    errors = metric.row_errors(predicted, true)
    elements: list[Element] = []
    for output, name in enumerate(columns.outputs[:_MOST_DRAWN_OUTPUTS]):
        run_errors = np.bincount(run, errors[:, output]) / np.bincount(run)
        for title, number in _typical_and_worst(run_errors).items():
            members = np.flatnonzero(run == number)
            members = members[np.argsort(rows[members, -1])]
            axes = {axis_names[0]: rows[members, -1]}
            inputs = assignments(run_box.arguments(run_rows[number]))
            elements.append(Paragraph(f"{title} {role} run of {name}: {inputs}."))
            drawn = DrawnRun(axes, true[members, output], predicted[members, output])
            elements += _pictures(drawn, name, "Measured")
        bins = np.array_split(np.argsort(rows[:, -1]), min(_BINS, len(rows)))
        places = np.array([rows[members, -1].mean() for members in bins])
        squares = (predicted - true)[:, output] ** 2
        spread = np.sqrt([squares[members].mean() for members in bins])
        elements.append(_error_paragraph(name, role))
        elements.append(_error_picture({axis_names[0]: places}, spread, name))
    return elements


def _typical_and_worst(errors: np.ndarray) -> dict[str, int]:
    in_order = np.argsort(errors, kind="stable")
    return {"A typical": in_order[len(in_order) // 2], "The worst": in_order[-1]}


def _pictures(run: DrawnRun, name: str, truth: str) -> list[Element]:
    if run.true.ndim == 1:
        draw = partial(_plot_curves, run=run, name=name, truth=truth)
        return [Picture.drawn(draw, f"The true and the predicted {name}, along its axis")]
    limits = (run.true.min(), run.true.max())
    largest_miss = abs(run.predicted - run.true).max()
    panels = {
        truth: (run.true, "viridis", limits),
        "Surrogate": (run.predicted, "viridis", limits),
        "Surrogate less true": (run.predicted - run.true, "RdBu_r", (-largest_miss, largest_miss)),
    }
    return [
        Picture.drawn(
            partial(
                _plot_field, grid=run.axes, values=values, title=title, colours=colours, limits=ends
            ),
            f"{title}: {name} as a map",
            width_inches=_SMALL_PICTURE_INCHES,
        )
        for title, (values, colours, ends) in panels.items()
    ]


def _error_paragraph(name: str, role: RowRole) -> Paragraph:
    return Paragraph(f"The root mean square error of {name} at each place, over the {role} runs.")


def _error_picture(grid: Mapping[str, np.ndarray], spread: np.ndarray, name: str) -> Picture:
    def draw(axes: "Axes") -> None:
        if spread.ndim > 1:
            _plot_field(axes, grid, spread, "Error", "Oranges", (0, spread.max()))
            return
        [(axis_name, places)] = grid.items()
        axes.plot(*_thinned(places, spread), color=COLOURS["ours"])
        axes.set_ylabel(wrapped(f"RMS error of {name}", LABEL_WIDTH), parse_math=False)
        axes.set_ylim(0, None)
        label_axis(axes, axis_name, places)

    return Picture.drawn(draw, f"The error of {name} at each place")


def _plot_curves(axes: "Axes", run: DrawnRun, name: str, truth: str) -> None:
    [(axis_name, places)] = run.axes.items()
    axes.plot(*_thinned(places, run.true), color=truth_colour(truth), label=truth.lower())
    axes.plot(*_thinned(places, run.predicted), "--", color=COLOURS["ours"], label="surrogate")
    axes.set_ylabel(wrapped(name, LABEL_WIDTH), parse_math=False)
    label_axis(axes, axis_name, places)
    legend_below(axes)


def label_axis(axes: "Axes", name: str, places: np.ndarray) -> None:
    """Name the horizontal axis, and give it a log scale if its points are spaced that way."""
    axes.set_xlabel(wrapped(name, LABEL_WIDTH), parse_math=False)
    if is_log_spaced(places):
        log_axis(axes.xaxis)


def _thinned(places: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    stride = len(places) // _MOST_CURVE_POINTS + 1
    return places[::stride], values[::stride]


def _plot_field(
    axes: "Axes",
    grid: Mapping[str, np.ndarray],
    values: np.ndarray,
    title: str,
    colours: str,
    limits: Sequence[float],
) -> None:
    """Draw the first two dimensions, across and up, at the middle of any others."""
    (across, xs), (up, ys), *_ = grid.items()
    middle = tuple(size // 2 for size in values.shape[2:])
    image = axes.pcolormesh(
        xs, ys, values[:, :, *middle].T, cmap=colours, vmin=limits[0], vmax=limits[1]
    )
    axes.figure.colorbar(image, ax=axes)
    axes.set_title(title)
    axes.set_xlabel(wrapped(across, LABEL_WIDTH), parse_math=False)
    axes.set_ylabel(wrapped(up, LABEL_WIDTH), parse_math=False)
    axes.grid(False)
