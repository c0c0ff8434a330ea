"""Compile a random program: run each input several times, and fit and bound the mean.

Against single runs no surrogate can get below the noise floor, so a bound under it could never be
met, and sampling would go on in vain. Here the candidates learn each input's mean, as in stochastic
kriging (Ankenman, Nelson and Staum, 2010). The spread of the repeats says how much of a candidate's
cross-validated error is only noise, and `confidence.LossesAgainstMean` takes that out.

1. A pilot repeats a few runs. If they agree, or differ far less than the bound, this file is done.
2. Run a few dozen inputs a few times each, and cross-validate the candidates on the means.
3. If the best clearly misses the means, add inputs. If noise hides its error, add repeats.
4. Stop when the bound is met, or when the budget could not pay for enough repeats to meet it.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from surrogatelib.core.examples import Examples, folds
from surrogatelib.core.metrics import Metric
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.techniques.analysis.cross_validation import FOLDS
from surrogatelib.techniques.analysis.noise import noise_floor
from surrogatelib.techniques.compilation.confidence import FEWEST_SURE_RUNS, LossesAgainstMean
from surrogatelib.techniques.compilation.run_log import RunLog
from surrogatelib.techniques.compilation.selection import ModelComparison, cross_validate
from surrogatelib.techniques.compilation.task import CompilationTask
from surrogatelib.techniques.measurements import finite_rows

PILOT_INPUTS = 8
_PILOT_REPEATED_INPUTS = 3
_PILOT_REPEATS_IF_NOISY = 3
# A smaller budget has no runs to spare: it needs 60 different inputs for a verdict.
LEAST_BUDGET_FOR_A_PILOT = 100
_LEAST_BUDGET_TO_REPLICATE = 150
# Noise under this share of the bound is simply counted as part of the surrogate's error.
_NEGLIGIBLE_SHARE = 0.4

_FIRST_INPUTS = 64
_FIRST_INPUTS_PER_DIMENSION = 12
_FEWEST_REPEATS = 2
_MOST_FIRST_REPEATS = 4
# Even if the bound is out of reach, each input gets this many runs, which quarters the noise.
_REPEATS_WORTH_HAVING = 16
_MOST_GROWTH = 4  # in one round
_LEAST_GROWTH = 9 / 8
_TOP_UP_GROWTH = 5 / 4


class Size(NamedTuple):
    """So many inputs, each run so many times."""

    inputs: int
    repeats: int


class ReplicatedSample:
    """The first rows of a Sobol sequence, each with the outputs of one or more runs.

    Args:
        log: Runs the program, and counts the runs.
        box: The ranges of the inputs.
        seed: Fixes the sequence.
    """

    def __init__(self, log: RunLog, box: Box, seed: int) -> None:
        self.log = log
        self.box = box
        self._seed = seed
        self._rows = np.empty((0, len(box)))
        self._outputs: list[list[np.ndarray]] = []  # for each row, those of its successful runs
        self._tries: list[int] = []

    def extend(self, inputs: int) -> None:
        """Run further rows of the sequence once each, until there are this many."""
        known = len(self._rows)
        self._rows = self.box.sample(max(inputs, known), self._seed)
        self._outputs += [[] for _ in self._rows[known:]]
        self._tries += [0 for _ in self._rows[known:]]
        self._run(list(range(known, len(self._rows))), repeat=0)

    def replicate(self, repeats: int, most_inputs: int | None = None) -> None:
        """Run the rows that have succeeded again, until each has been tried this many times."""
        _, first_occurrences = np.unique(self._rows, axis=0, return_index=True)
        usable = [index for index in sorted(first_occurrences) if self._outputs[index]]
        for repeat in range(1, repeats):
            self._run([i for i in usable[:most_inputs] if self._tries[i] == repeat], repeat)

    def grow_to(self, size: Size) -> Size:
        """Reach this size. Failures and duplicates are made up for, until a verdict can be sure."""
        while True:
            distinct_before = len(np.unique(self._rows, axis=0))
            self.extend(size.inputs)
            self.replicate(size.repeats)
            has_new_inputs = len(np.unique(self._rows, axis=0)) > distinct_before
            is_enough = len(self.repeated[0]) >= FEWEST_SURE_RUNS
            can_go_on = self.log.runs_left > 0 and not self.log.deadline.has_passed
            if is_enough or not (has_new_inputs and can_go_on):
                return size
            size = size._replace(inputs=math.ceil(_TOP_UP_GROWTH * size.inputs))

    def _run(self, indices: list[int], repeat: int) -> None:
        indices = indices[: self.log.runs_left]
        if not indices:
            return
        values = self.log.run(self._rows[indices], repeat=repeat)
        for index, outputs, succeeded in zip(indices, values, finite_rows(values), strict=True):
            self._tries[index] += 1
            if succeeded:
                self._outputs[index].append(outputs)

    @property
    def first_runs(self) -> Examples:
        """Each row that succeeded, with the outputs of its first run."""
        has_run = np.array([bool(outputs) for outputs in self._outputs], bool)
        firsts = [outputs[0] for outputs in self._outputs if outputs]
        return Examples(self._rows[has_run], np.array(firsts))

    @property
    def repeated(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The rows that succeeded more than once, and the outputs of each."""
        is_repeated = np.array([len(outputs) > 1 for outputs in self._outputs], bool)
        groups = [np.array(outputs) for outputs in self._outputs if len(outputs) > 1]
        return self._rows[is_repeated], groups

    def noise_floor(self, metric: Metric) -> float | None:
        """The noise floor that the repeats show, or None if they all agree."""
        _, groups = self.repeated
        if not groups:
            return None
        return noise_floor(groups, metric.scaled_to(self.first_runs.labels))


def run_pilot(sample: ReplicatedSample, task: CompilationTask) -> bool:
    """Step 1. Return whether there is so much noise that inputs must be replicated."""
    sample.extend(PILOT_INPUTS)
    if sample.log.max_runs < LEAST_BUDGET_FOR_A_PILOT:
        return False
    if getattr(sample.log.program, "draws_random_numbers", False):
        sample.replicate(_PILOT_REPEATS_IF_NOISY)  # its noise may be rare, or only in places
    else:
        sample.replicate(2, _PILOT_REPEATED_INPUTS)
    if sample.noise_floor(task.metric) is None:
        return False
    sample.replicate(_PILOT_REPEATS_IF_NOISY)
    is_loud = (sample.noise_floor(task.metric) or 0) > _NEGLIGIBLE_SHARE * task.max_error
    return is_loud and sample.log.max_runs >= _LEAST_BUDGET_TO_REPLICATE


class ReplicatedRounds(NamedTuple):
    """What `train_on_means` found.

    Attributes:
        rounds: The comparison of the candidates in each round.
        runs_needed: About how many runs the bound would take, if that is why sampling stopped.
    """

    rounds: list[ModelComparison]
    runs_needed: int | None = None


def train_on_means(task: CompilationTask, sample: ReplicatedSample) -> ReplicatedRounds:
    """Steps 2 to 4."""
    log = sample.log
    size = _first_size(task, sample)
    rounds: list[ModelComparison] = []
    while True:
        runs_before = log.count
        size = sample.grow_to(size)
        if rounds and log.count == runs_before:
            return ReplicatedRounds(rounds)
        comparison = _cross_validate_on_means(task, sample)
        rounds.append(comparison)

        limits = comparison.upper_limits()
        best = min(limits, key=lambda name: limits[name])
        out_of_time = log.deadline.earlier_by(comparison.training_seconds).has_passed
        if limits[best] <= task.max_error or out_of_time:
            return ReplicatedRounds(rounds)

        losses = comparison.validation_losses(best)
        assert isinstance(losses, LossesAgainstMean)
        affordable = log.max_runs / log.count
        if losses.lower_limit > _NEGLIGIBLE_SHARE * task.max_error and _can_grow(sample):
            growth = min(2, affordable)
            size = size._replace(inputs=int(growth * size.inputs))
            runs_needed = None
        else:
            # The square of the limit falls about as one over the number of repeats.
            needed = min(limits[best] / task.max_error, log.max_runs) ** 2
            is_in_reach = needed <= affordable
            wanted = max(needed, 1.5) if is_in_reach else _REPEATS_WORTH_HAVING / size.repeats
            growth = min(wanted, affordable, _MOST_GROWTH)
            size = size._replace(repeats=math.ceil(growth * size.repeats))
            runs_needed = None if is_in_reach else int(float(f"{needed * log.count:.2g}"))
        if growth < _LEAST_GROWTH:
            return ReplicatedRounds(rounds, runs_needed)


def _first_size(task: CompilationTask, sample: ReplicatedSample) -> Size:
    """Enough repeats to bring the noise down to the bound, within limits."""
    budget = sample.log.max_runs
    noise_ratio = min((sample.noise_floor(task.metric) or 0) / task.max_error, _MOST_FIRST_REPEATS)
    inputs = max(_FIRST_INPUTS, _FIRST_INPUTS_PER_DIMENSION * len(sample.box))
    inputs = min(inputs, (budget - PILOT_INPUTS) // _FEWEST_REPEATS)
    repeats = min(math.ceil(noise_ratio**2), _MOST_FIRST_REPEATS, budget // inputs)
    return Size(inputs, max(repeats, _FEWEST_REPEATS))


def _can_grow(sample: ReplicatedSample) -> bool:
    """Whether further draws are likely to be new inputs, as they are not in a small space."""
    rows = np.asarray(sample.first_runs.inputs)
    return 2 * len(np.unique(rows, axis=0)) > len(rows)


def _cross_validate_on_means(task: CompilationTask, sample: ReplicatedSample) -> ModelComparison:
    rows, groups = sample.repeated
    sample.log.require_enough(rows)
    means = Examples(rows, np.array([runs.mean(axis=0) for runs in groups]))
    fold = folds(rows, FOLDS, task.seed)
    comparison = cross_validate(task.candidates, means, fold, task.metric, task.seed)
    return replace(comparison, repeats=groups)
