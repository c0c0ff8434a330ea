"""Choose a search's next runs by constrained expected improvement.

This is the method of Schonlau, Welch and Jones (1998), and of Gardner et al. (2014). Each output
that matters has a Gaussian process, which gives a normal distribution for it at any input. An
input's merit is how much it is expected to improve on the best feasible run, times its chance of
meeting every constraint. Until some run is feasible, the chance alone counts.

A penalty for breaking a constraint would instead put a cliff into the one function that is
modelled, just where the best design lies. Here every function stays smooth.
"""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import log_ndtr, ndtr

from surrogatelib.core.examples import item_bytes
from surrogatelib.core.spaces.coverage import declared_coordinates
from surrogatelib.techniques.optimization.extremes.runs import RunsSoFar, perturb

_MOST_MODELLED_RUNS = 200  # the best are kept, since the time grows as the cube of their number
_RUNS_PER_FURTHER_PICK = 25  # a round has one run at first, and more as the processes get slower
_PROPOSALS = 2000  # from anywhere
_PROPOSALS_PER_RADIUS = 400
_RADII = (0.2, 0.05, 0.02, 0.005, 0.001)  # of the unit cube
_CROWDED_DISTANCE = 0.03
_RATIO_FOR_LOGARITHMS = 3  # of an output's greatest value to its least


class _Process:
    """A Gaussian process of one output, or of its logarithm if it is positive and spans widely."""

    def __init__(self, features: np.ndarray, values: np.ndarray, limits: Sequence[float]) -> None:
        from sklearn.gaussian_process import GaussianProcessRegressor
        from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

        is_positive = min([values.min(), *limits]) > 0
        self._takes_logs = is_positive and values.max() > _RATIO_FOR_LOGARITHMS * values.min()
        correlation = Matern(np.ones(features.shape[1]), (0.05, 50), nu=2.5)
        kernel = ConstantKernel(1, (1e-2, 1e3)) * correlation + WhiteKernel(1e-3, (1e-7, 1))
        self._regressor = GaussianProcessRegressor(kernel, normalize_y=True)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of hyperparameters that end on their bounds
            self._regressor.fit(features, self.scaled(values))

    def scaled(self, values: np.ndarray | float) -> np.ndarray:
        return np.log(values) if self._takes_logs else np.asarray(values)

    def distribution(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of the `scaled` output."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of variances that rounding has made negative
            means, deviations = self._regressor.predict(features, return_std=True)
        return means, np.maximum(deviations, 1e-12)

    def predict(self, features: np.ndarray) -> np.ndarray:
        means = self._regressor.predict(features)
        return np.exp(means) if self._takes_logs else means


class ExpectedImprovement:
    """A process for the goal's output and for each constrained one, from the runs so far."""

    def __init__(self, runs: RunsSoFar) -> None:
        self._runs = runs
        goal = runs.goal
        features = self._features(runs.points)
        kept = goal.best_first(runs.outputs)[: min(runs.has_run.sum(), _MOST_MODELLED_RUNS)]
        self._processes = {}
        for name in dict.fromkeys([goal.name, *(each.output for each in goal.constraints)]):
            limits = [each.limit for each in goal.constraints if each.output == name]
            values = runs.outputs[kept, goal.place(name)]
            self._processes[name] = _Process(features[kept], values, limits)
        # Not failing is one more constraint: a process of +1 and -1 must be above 0.
        self._success = None
        if not runs.has_run.all():
            latest = slice(-_MOST_MODELLED_RUNS, None)
            self._success = _Process(
                features[latest], np.where(runs.has_run, 1.0, -1.0)[latest], [0]
            )

    def _features(self, points: np.ndarray) -> np.ndarray:
        box = self._runs.box
        return declared_coordinates(box, box.from_unit(points))

    def predict(self, points: np.ndarray) -> np.ndarray:
        """The goal's output at these points."""
        return self._processes[self._runs.goal.name].predict(self._features(points))

    def smoothed_outputs(self) -> np.ndarray:
        """The outputs of the runs so far, with the processes' means for those that have one."""
        runs = self._runs
        outputs = runs.outputs.copy()
        for name, process in self._processes.items():
            outputs[:, runs.goal.place(name)] = process.predict(self._features(runs.points))
        return outputs

    def next_points(self, best: int, random: np.random.Generator) -> np.ndarray:
        """The points of the next round, given the number of the best run."""
        runs = self._runs
        outputs = self.smoothed_outputs()[[best]]
        is_feasible = runs.goal.is_feasible(np.vstack([outputs, runs.outputs[[best]]])).any()
        to_beat = outputs[0, runs.goal.place(runs.goal.name)] if is_feasible else None

        proposals = random.random((_PROPOSALS, len(runs.box)))
        merits = self._log_merits(proposals, to_beat)
        for radius in _RADII:
            centres = (runs.points[best], proposals[np.argmax(merits)])
            nearby = np.vstack(
                [perturb(at, radius, _PROPOSALS_PER_RADIUS, random) for at in centres]
            )
            proposals = np.vstack([proposals, nearby])
            merits = np.append(merits, self._log_merits(nearby, to_beat))
        return self._best_apart(proposals[np.argsort(-merits)])

    def _log_merits(self, points: np.ndarray, to_beat: float | None) -> np.ndarray:
        goal = self._runs.goal
        features = self._features(points)
        merits = np.zeros(len(points))
        for constraint in goal.constraints:
            process = self._processes[constraint.output]
            means, deviations = process.distribution(features)
            margins = constraint.sign * (means - process.scaled(constraint.limit))
            merits += log_ndtr(margins / deviations)
        if self._success:
            means, deviations = self._success.distribution(features)
            merits += log_ndtr(means / deviations)
        if to_beat is None:
            return merits

        process = self._processes[goal.name]
        means, deviations = process.distribution(features)
        z = goal.sign * (process.scaled(to_beat) - means) / deviations
        density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        improvement = deviations * (z * ndtr(z) + density)
        return merits + np.log(np.maximum(improvement, 1e-300))

    def _best_apart(self, best_first: np.ndarray) -> np.ndarray:
        """The best few proposals that are new inputs, and that do not crowd one another."""
        runs = self._runs
        seen = {item_bytes(row) for row in runs.box.from_unit(runs.points)}
        picks = np.empty((0, len(runs.box)))
        for point, row in zip(best_first, runs.box.from_unit(best_first), strict=True):
            if item_bytes(row) in seen or (cdist([point], picks) < _CROWDED_DISTANCE).any():
                continue
            seen.add(item_bytes(row))
            picks = np.vstack([picks, point])
            if len(picks) > len(runs) // _RUNS_PER_FURTHER_PICK - 1:
                break
        return picks
