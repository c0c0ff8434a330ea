"""The runs of a search for an extreme, and their repeats if the program is noisy."""

import math

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.progress import progress
from surrogatelib.core.program import Program
from surrogatelib.core.running.labelling import label, label_again
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.techniques.analysis.noise import differ
from surrogatelib.techniques.optimization.extremes.goal import SearchGoal

FEWEST_RUNS_TO_FIT = 3
_RUNS_REPEATED = 2


class RunsSoFar:
    """Each point of the unit cube that was run, with its outputs, which are NaN for a failure."""

    def __init__(self, program: Program, box: Box, goal: SearchGoal) -> None:
        self._program = program
        self.goal = goal
        self.box = box
        self.points = np.empty((0, len(box)))
        self.outputs = np.empty((0, len(goal.columns)))
        self.predicted = np.empty(0)  # what the surrogate expected of the goal's output
        self.failures: dict[int, str] = {}
        self.repeat_count = 0

    def __len__(self) -> int:
        return len(self.points)

    @property
    def values(self) -> np.ndarray:
        """The goal's output in each run."""
        return self.outputs[:, self.goal.place(self.goal.name)]

    @property
    def has_run(self) -> np.ndarray:
        """Which runs succeeded."""
        return np.isfinite(self.values)

    def add(self, points: np.ndarray, predicted: np.ndarray) -> None:
        """Run the program at these points."""
        outputs = label(self._program, self.box.from_unit(points))
        for row, cause in outputs.errors.items():
            self.failures[len(self) + row] = cause
        self.points = np.vstack([self.points, points])
        self.outputs = np.vstack([self.outputs, self._numbers(outputs.values)])
        self.predicted = np.append(self.predicted, predicted)

    def _numbers(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), -1)[:, list(self.goal.columns.values())]

    def best(self, smoothed: np.ndarray | None = None) -> int:
        """The number of the best run, by its outputs or else by these estimates of their means."""
        outputs = self.outputs if smoothed is None else smoothed
        return int(self.goal.best_first(np.where(self.has_run[:, None], outputs, np.nan))[0])

    def repeat(self, run: int, times: int) -> np.ndarray:
        """Do a run again so many times, and return the outputs of those that succeed."""
        row = self.box.from_unit(self.points[[run]])
        repeats = [self.outputs[:0]]
        with progress("repeating", times, "runs") as advance:
            for _ in range(times):
                self.repeat_count += 1
                outputs = label_again(self._program, row, self.repeat_count)
                if not outputs.errors:
                    repeats.append(self._numbers(outputs.values))
                advance(1)
        return np.vstack(repeats)

    def repeats_differ(self) -> bool:
        """Repeat the best runs once each, and say whether that shows noise where it matters."""
        goal = self.goal
        names = {goal.name, *(constraint.output for constraint in goal.constraints)}
        for run in goal.best_first(self.outputs)[: min(_RUNS_REPEATED, self.has_run.sum())]:
            both = np.vstack([self.outputs[run], self.repeat(run, 1)])
            if any(differ(both[:, goal.place(name)]) for name in names):
                return True
        return False

    def race(self, budget: int, contenders: np.ndarray) -> int:
        """Find the run with the best mean by successive halving (Karnin, Koren and Somekh, 2013).

        Each round shares its part of the budget among the contenders, and keeps the better half.
        """
        outputs = {run: self.outputs[[run]] for run in contenders.tolist()}
        round_count = math.ceil(math.log2(len(contenders)))
        for _ in range(round_count):
            for run in contenders.tolist():
                repeats = self.repeat(run, budget // (round_count * len(contenders)))
                outputs[run] = np.vstack([outputs[run], repeats])
            means = np.array([outputs[run].mean(axis=0) for run in contenders.tolist()])
            contenders = contenders[self.goal.best_first(means)[: math.ceil(len(contenders) / 2)]]
        return int(contenders[0])

    def check_successes(self) -> None:
        """Give up if too few runs succeeded to fit a surrogate to."""
        if self.has_run.sum() < min(FEWEST_RUNS_TO_FIT, len(self)):
            first_cause = self.failures[min(self.failures)]
            raise UserError(f"nearly every run failed; the first: {first_cause}")


def perturb(
    centre: np.ndarray, radius: float, count: int, random: np.random.Generator
) -> np.ndarray:
    """Points near the centre. Each moves a random share of the inputs, from a fifth to all."""
    draws = random.random((count, len(centre)))
    # The range passes 1, so that at least a fifth of the points move every input.
    chance_to_move = random.uniform(0.2, 1.2, (count, 1))
    is_moved = draws < chance_to_move
    moves = np.where(is_moved, random.normal(0, radius, is_moved.shape), 0)
    return np.clip(centre + moves, 0, 1)
