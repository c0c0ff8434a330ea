"""The result of a calibration to curves, and its report."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from surrogatelib.core.errors import Notice, warn
from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import Metric
from surrogatelib.core.spaces.arrays import is_log_spaced
from surrogatelib.core.spaces.parameters import Setting
from surrogatelib.techniques.optimization.calibration.fit import FittedCurves
from surrogatelib.techniques.optimization.calibration.points import Experiment, MeasuredPoints
from surrogatelib.techniques.optimization.calibration.solver import sum_of_squares
from surrogatelib.techniques.optimization.result import Optimization
from surrogatelib.techniques.reporting import sections
from surrogatelib.techniques.reporting.elements import Element, Picture, Sections
from surrogatelib.techniques.reporting.style import COLOURS, legend_below, log_axis
from surrogatelib.techniques.reporting.wording import LABEL_WIDTH, with_unit, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DRAWN_OUTPUTS = 4
_MOST_DRAWN_CURVES = 12
_LEAST_NOTED_REDUNDANCY = 3
_OUTLIER = Notice("outlier", "it is a lone spike, far from its neighbours and from the fit")


@dataclass(frozen=True, kw_only=True, repr=False)
class CurveFit(Optimization):
    """An `Optimization` whose program gives whole curves or fields. `evaluations` counts its runs.

    No rows are held out, so `test` has each measured number that was fitted, with its place on the
    axes. `predictions` has the program's values for those, `before` and `after`. In `history`, the
    "validation" error is on the same numbers.

    Fields:
        points: What each of those numbers is. It is None if the rows were not saved.
    """

    kind = "curve-fit"
    title = "Calibration"

    points: MeasuredPoints | None

    @classmethod
    def of(cls, experiment: Experiment, fitted: FittedCurves) -> Self:
        """Build the result. The parameters keep only the digits that matter to the fit."""
        import pandas as pd

        space, points, metric = experiment.space, experiment.points, experiment.metric
        before, after = experiment.outputs(np.array([space.default, fitted.values]))
        errors = [_error(points, outputs, metric) for outputs in (before, after)]
        runs, settings = zip(*fitted.progress, strict=True)
        history = {
            "evaluations": runs,
            f"validation_{metric.name}": [
                _error(points, outputs, metric)
                for outputs in experiment.outputs(np.array(settings))
            ],
            f"promised_{metric.name}": np.nan,
        }
        uncertainty = fitted.uncertainty
        parameters = dict(Setting(space, fitted.values))
        if fitted.misfits:
            uncertainty = uncertainty.without_estimates(space)
        else:
            parameters = _rounded_if_as_good(experiment, fitted)
        defaults = dict(Setting(space, space.default))
        misses = abs(after - points.values) / points.scales(metric)
        return cls(
            parameters=parameters,
            changed={name: new for name, new in parameters.items() if new != defaults[name]},
            defaults=defaults,
            ranges=space.ranges(space.names),
            errors=pd.DataFrame(
                {f"test_{metric.name}": errors}, pd.Index(["before", "after"], name="parameters")
            ),
            tail=(float(np.quantile(misses, 0.95)), float(misses.max())),
            history=pd.DataFrame(history, pd.Index(["least squares"] * len(runs), name="stage")),
            evaluations=experiment.spent,
            tested_on=f"the {len(points):,} points that were fitted",
            has_test_rows=False,
            has_validation_rows=False,
            metric=metric,
            misfits=fitted.misfits,
            **uncertainty.result_fields,
            failures=dict.fromkeys(fitted.left_out.rows.tolist(), _OUTLIER),
            warnings=warn(uncertainty.warnings + _redundancy_warnings(fitted)),
            test=Examples(points.places, points.values),
            predictions={"before": before, "after": after},
            points=points,
        )

    @property
    def _history_rows(self) -> str:
        return "fitted points"

    def _outcome(self) -> list[str]:
        before, after = self._test_errors[["before", "after"]]
        metric = self.metric
        earlier = "the defaults fail" if math.isnan(before) else f"it was {metric.format(before)}"
        return [
            f"Fitted {', '.join(self.parameters)} in {self.evaluations:,} runs of the program.",
            f"On {self.tested_on}, its {metric.title} is {metric.format(after)}; {earlier}.",
        ]

    def summary(self) -> list[Element]:
        """The parameters with their intervals, and the first output's curve and residuals."""
        return [self._parameter_table(), *self._curve_pictures()[:2]]

    def sections(self) -> Sections:
        """The sections of the report."""
        return {
            "Parameters": self._parameter_elements(),
            "The fit and its residuals": self._curve_pictures(),
            **self._posterior_sections(),
            "Learning curve": [self._progress_plot()],
            "When it pays for itself": [self._cost_paragraph()],
            "Rows left out": sections.left_out(self.failures, self.bad_rows),
            "Failed runs": sections.failed_runs(self.failed_runs),
        }

    def _curve_pictures(self) -> list[Element]:
        if self.points is None:
            return []
        units = self.columns.units if self.columns else {}
        axis_names = tuple(with_unit(axis, units) for axis in self.points.axis_names)
        pictures: list[Element] = []
        for output, mask in list(self.points.of_each_output().items())[:_MOST_DRAWN_OUTPUTS]:
            name = with_unit(output, units)
            points = replace(self.points.where(mask), axis_names=axis_names)
            before, after = (self.predictions[when][mask] for when in ("before", "after"))
            draw = _draw_fit if len(points.axis_names) == 1 else _draw_parity
            fit = partial(draw, points=points, name=name, before=before, after=after)
            residuals = partial(_draw_residuals, points=points, name=name, after=after)
            pictures.append(Picture.drawn(fit, f"The fitted {name} against the measured"))
            pictures.append(Picture.drawn(residuals, f"The residuals of {name}"))
        return pictures

    def without_rows(self) -> Self:
        """A copy with no measurements."""
        return replace(super().without_rows(), points=None)


def _rounded_if_as_good(experiment: Experiment, fitted: FittedCurves) -> dict[str, float]:
    """The rounded parameters, unless a run shows that rounding crossed a step or a failure."""
    space = experiment.space
    exact = dict(Setting(space, fitted.values))
    rounded = fitted.uncertainty.rounded(space, exact)
    if not experiment.settings_left:
        return rounded
    loss = sum_of_squares(experiment, space.array_of(rounded))
    return rounded if loss < sum_of_squares(experiment, fitted.values) + 1 else exact


def _error(points: MeasuredPoints, predicted: np.ndarray, metric: Metric) -> float:
    """The error of the worst output. It is NaN if a run failed."""
    misses = abs(predicted - points.values) / points.scales(metric)
    power = 1 if metric.scale is None else 2
    masks = points.of_each_output().values()
    return float(np.max([np.mean(misses[mask] ** power) ** (1 / power) for mask in masks]))


def _redundancy_warnings(fitted: FittedCurves) -> list[Notice]:
    if fitted.misfits or fitted.redundancy < _LEAST_NOTED_REDUNDANCY:
        return []
    text = (
        "Neighbouring misses are alike, so they are not just noise: the program may lack a term. "
        f"The intervals are {math.sqrt(fitted.redundancy):.1f} times wider for that, but may still "
        "miss the true values."
    )
    return [Notice("correlated-misses", text)]


def _draw_fit(
    axes: "Axes", points: MeasuredPoints, name: str, before: np.ndarray, after: np.ndarray
) -> None:
    for number, curve in enumerate(points.curves()[:_MOST_DRAWN_CURVES]):
        places = points.places[curve, 0]
        line = "-" if np.ptp(places) else "_"
        layers = (
            ("with the defaults", before, line, COLOURS["baseline"]),
            ("measured", points.values, ".", COLOURS["measured"]),
            ("fitted", after, line, COLOURS["ours"]),
        )
        for label, values, style, colour in layers:
            axes.plot(places, values[curve], style, color=colour, label=None if number else label)
    _label_axes(axes, points, name)
    legend_below(axes)


def _draw_parity(
    axes: "Axes", points: MeasuredPoints, name: str, before: np.ndarray, after: np.ndarray
) -> None:
    axes.plot(points.values, before, ".", color=COLOURS["baseline"], label="with the defaults")
    axes.plot(points.values, after, ".", color=COLOURS["ours"], label="fitted")
    axes.axline((points.values[0],) * 2, slope=1, color=COLOURS["measured"], linewidth=0.8)
    axes.set_xlabel(wrapped(f"Measured {name}", LABEL_WIDTH), parse_math=False)
    axes.set_ylabel("The program's")
    legend_below(axes)


def _draw_residuals(axes: "Axes", points: MeasuredPoints, name: str, after: np.ndarray) -> None:
    axes.plot(points.places[:, 0], points.values - after, ".", color=COLOURS["measured"])
    axes.axhline(0, color=COLOURS["ours"])
    _label_axes(axes, points, f"Measured {name}, less the fit")


def _label_axes(axes: "Axes", points: MeasuredPoints, title: str) -> None:
    places = points.places[:, 0]
    if is_log_spaced(places):
        log_axis(axes.xaxis)
    else:
        axes.locator_params("x", nbins=5)
    axes.set_xlabel(wrapped(points.axis_names[0], LABEL_WIDTH), parse_math=False)
    axes.set_ylabel(wrapped(title, LABEL_WIDTH), parse_math=False)
