"""A calibration's measured numbers in one flat list, and a program that is run to match them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from surrogatelib.core.metrics import Metric
from surrogatelib.core.running.runner import Advance, ignore_progress
from surrogatelib.core.spaces.parameters import ParameterSpace, Setting
from surrogatelib.techniques.optimization.least_squares.objective import OutOfRuns
from surrogatelib.techniques.reporting.plain_data import storable

# For each setting of the parameters, it gives the program's value for each measured point. The
# shape is (n_settings, n_points), with NaN where a run failed.
Simulate = Callable[[Sequence[Mapping[str, float]], Advance], np.ndarray]

_LEAST_NOISE = 1e-6  # of an output's scale; even a perfect fit is taken to have this much


@storable("measured points")
@dataclass(frozen=True, kw_only=True)
class MeasuredPoints:
    """Every measured number, with what it is a measurement of. Each array has a row for each.

    Fields:
        values: The numbers.
        outputs: The position of each one's output among the `output_names`.
        runs: The number of the run that gives it. Points with the same inputs share a run.
        places: Where it lies on each axis, of shape (n_points, n_axes).
        rows: Its row in the measurements.
        output_names: The outputs' names.
        axis_names: The axes' names. An array with no axes of its own has the axis `index`.
    """

    values: np.ndarray
    outputs: np.ndarray
    runs: np.ndarray
    places: np.ndarray
    rows: np.ndarray
    output_names: tuple[str, ...]
    axis_names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def run_count(self) -> int:
        """How many runs it takes to try one setting of the parameters."""
        return int(self.runs.max()) + 1

    def of_each_output(self) -> dict[str, np.ndarray]:
        """A mask of each output's points, by its name."""
        masks = {name: self.outputs == number for number, name in enumerate(self.output_names)}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def curves(self) -> list[np.ndarray]:
        """The indices of each output's points in each run, in order along the axes."""
        order = np.lexsort([*self.places.T[::-1], self.runs, self.outputs])
        changes = (np.diff(self.runs[order]) != 0) | (np.diff(self.outputs[order]) != 0)
        return np.split(order, np.flatnonzero(changes) + 1)

    def where(self, keep: np.ndarray) -> Self:
        """Those points for which the mask is true."""
        names = ("values", "outputs", "runs", "places", "rows")
        return replace(self, **{name: getattr(self, name)[keep] for name in names})

    def scales(self, metric: Metric) -> np.ndarray:
        """What the metric divides each point's miss by: its own size, or its output's spread."""
        if metric.scale is None:
            return abs(self.values)
        scales = np.empty(len(self))
        for mask in self.of_each_output().values():
            values = self.values[mask]
            scales[mask] = values.std() if np.ptp(values) else abs(values[0]) or 1
        return scales


@dataclass
class Experiment:
    """A program and its measurements, with the count of the runs that have been spent on them.

    Fields:
        simulate: Runs the program. It gives a value for each point that there was at first.
        points: The points that are fitted.
        space: The parameters.
        metric: Whether misses are relative (MAPE) or not (NRMSE).
        budget: The most runs.
        advance: Moves a progress bar.
    """

    simulate: Simulate
    points: MeasuredPoints
    space: ParameterSpace
    metric: Metric
    budget: int
    advance: Advance = ignore_progress
    _by_setting: dict[bytes, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.runs_per_setting = self.points.run_count
        self.noise = self.points.scales(self.metric)  # what each point's miss is divided by
        self.span_factors = np.ones(len(self.space))  # by which `solver` has scaled differences
        self._kept = np.arange(len(self.points))

    @property
    def spent(self) -> int:
        """How many runs there have been."""
        return len(self._by_setting) * self.runs_per_setting

    @property
    def settings_left(self) -> int:
        """How many more settings the budget can pay for."""
        return (self.budget - self.spent) // self.runs_per_setting

    def outputs(self, settings: np.ndarray) -> np.ndarray:
        """The program's value for each point, for each row of parameters. New ones run together."""
        settings = self.space.nearest(settings)
        new = {row.tobytes(): row for row in settings if row.tobytes() not in self._by_setting}
        if len(new) > self.settings_left:
            raise OutOfRuns
        if new:
            by_name = [Setting(self.space, row) for row in new.values()]
            self._by_setting |= zip(new, self.simulate(by_name, self.advance), strict=True)
        return np.array([self._by_setting[row.tobytes()][self._kept] for row in settings])

    def residuals(self, settings: np.ndarray) -> np.ndarray:
        """The misses over their `noise`, of shape (n_settings, n_points)."""
        return (self.outputs(settings) - self.points.values) / self.noise

    def estimate_noise(self, values: np.ndarray) -> None:
        """Take each output's noise to be the size of its misses with these parameters.

        A precise instrument then counts for more than a rough one, whatever their units.
        """
        scales = self.points.scales(self.metric)
        misses = (self.outputs(values[None])[0] - self.points.values) / scales
        parameter_count = int(self.space.movable.sum())
        # The fit has used up a degree of freedom for each parameter.
        unbiased = len(misses) / max(len(misses) - parameter_count, 1)
        for mask in self.points.of_each_output().values():
            # A few points could be matched exactly, and so cannot show their own noise.
            judged = misses[mask] if mask.sum() > 2 * parameter_count else misses
            size = np.sqrt(unbiased * np.mean(judged**2))
            self.noise[mask] = scales[mask] * max(size, _LEAST_NOISE)

    def leave_out(self, is_left_out: np.ndarray) -> None:
        """Go on without these points."""
        self.points = self.points.where(~is_left_out)
        self.noise = self.points.scales(self.metric)
        self._kept = self._kept[~is_left_out]
