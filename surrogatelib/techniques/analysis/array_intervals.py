"""Error bars for a surrogate of arrays, by way of `intervals`.

With no axes, each run has one error for each output, and those are mapped and calibrated as if they
were outputs themselves. A guard goes by them. A `PointSpread` then shares a run's error out among
its numbers, for intervals.

With axes, a point of a curve is a row like any other, so a sample of the points is used.
"""

from dataclasses import replace

import numpy as np

from surrogatelib.core.array_metrics import ArrayMetric
from surrogatelib.core.error_bars import ErrorBars, PointSpread
from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import METRICS
from surrogatelib.core.spaces.boxes import Box, point_rows
from surrogatelib.techniques.analysis.intervals import (
    MOST_MAPPED_ROWS,
    HeldOutRuns,
    cross_conformal,
)

_SCORED_NUMBERS = 64  # of each output of each run


def array_error_bars(box: Box, metric: ArrayMetric, held_out: HeldOutRuns) -> ErrorBars | None:
    """Cross-conformal error bars, from held-out rows that each hold a whole run."""
    held_out = held_out.sample(MOST_MAPPED_ROWS)
    if metric.layout.axes:
        return _bars_of_points(box, metric, held_out)
    run_errors = metric.row_errors(held_out.predicted, held_out.true)
    of_runs = replace(held_out, true=run_errors, predicted=np.zeros_like(run_errors))
    bars = cross_conformal(box, METRICS["mae"], of_runs)
    if bars is None:
        return None
    return replace(bars, spread=_point_spread(metric, held_out, bars.calibration.expected))


def _point_spread(metric: ArrayMetric, held_out: HeldOutRuns, expected: np.ndarray) -> PointSpread:
    """`expected` is the error map's guess for each output of each run."""
    random = np.random.default_rng(0)
    layout = metric.layout
    runs = np.arange(len(expected))[:, None]
    profiles = []
    scores = []
    for output, place in enumerate(layout.places):
        errors = abs(held_out.predicted[:, place] - held_out.true[:, place])
        with np.errstate(all="ignore"):
            shares = np.nan_to_num(errors / expected[:, [output]], posinf=0)
            profile = shares.mean(axis=0)
            numbers = random.integers(len(profile), size=(len(expected), _SCORED_NUMBERS))
            scores.append(np.nan_to_num(shares[runs, numbers] / profile[numbers]).ravel())
        profiles.append(profile)
    scale = np.nan if metric.scale is None else metric.scale
    return PointSpread(
        profile=np.concatenate(profiles),
        point_scores=np.column_stack(scores),
        output_scale=np.full(len(layout.outputs), scale, float),
    )


def _bars_of_points(box: Box, metric: ArrayMetric, held_out: HeldOutRuns) -> ErrorBars | None:
    layout = metric.layout
    random = np.random.default_rng(0)
    run = np.arange(MOST_MAPPED_ROWS) % len(held_out.rows)
    grid = tuple(len(axis.knots) for axis in layout.axes)
    number = random.integers(np.prod(grid), size=len(run))
    knots = np.unravel_index(number, grid)
    fractions = [axis.fractions[knot] for axis, knot in zip(layout.axes, knots, strict=True)]
    point_box, rows = point_rows(box, layout, held_out.rows[run], np.column_stack(fractions))

    def at_those_points(table: np.ndarray) -> np.ndarray:
        pairs = zip(layout.places, layout.shapes, strict=True)
        return np.column_stack([table[run, p.start + number * bool(shape)] for p, shape in pairs])

    predicted = at_those_points(layout.aligned(held_out.predicted, held_out.true))
    examples = Examples(rows, at_those_points(held_out.true))
    points = HeldOutRuns.of(examples, predicted, held_out.runs[run])
    return cross_conformal(point_box, metric.pointwise, points)
