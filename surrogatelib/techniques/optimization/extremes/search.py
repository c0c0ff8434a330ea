"""Search a program's inputs for the least or greatest output, guided by a surrogate.

`surrogatelib.find_extreme` calls this. It is the stochastic response surface method of Regis and
Shoemaker (2007):

1. Spend a third of the budget on a space-filling (Sobol) sample of the inputs.
2. Fit a surrogate to all the runs so far.
3. Propose thousands of inputs, and rank them by an acquisition function, which weighs the
   surrogate's prediction against the distance from earlier runs.
4. Run the best few, and go back to 2. One such pass is a *round*.

A noisy program's best run is mostly a lucky draw. So after step 1, two runs are repeated. If they
differ, the search goes by the surrogate's mean in place of the best run. It keeps a quarter of the
budget to run its final choice again and again, and reports the mean of those runs alone.

The `Box` holds the range of each input. The search works on *points* in the unit cube, which
`Box.from_unit` maps to inputs. It always minimises a *score*, which is the output or, to maximise,
the output's negative.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples, item_bytes
from surrogatelib.core.io.progress import progress
from surrogatelib.core.program import Program
from surrogatelib.core.running.labelling import label, label_again
from surrogatelib.core.spaces.boxes import Box, sobol
from surrogatelib.core.spaces.ranges import is_number
from surrogatelib.core.surrogate import Candidate
from surrogatelib.techniques.analysis.noise import differ
from surrogatelib.techniques.measurements import check_seed
from surrogatelib.techniques.optimization.extremes.result import Optimum

_FEWEST_RUNS = 20
_MOST_RUNS = 5000
_DEFAULT_RUNS = 60
_DEFAULT_RUNS_PER_INPUT = 20
_FEWEST_RUNS_TO_FIT = 3
_RUNS_REPEATED = 2

# A round has one run for each of these weights on the prediction. The rest of the weight is on the
# distance from earlier runs, so the first runs exploit the surrogate and the last ones explore. The
# round's size is fixed, so that the number of workers changes nothing.
_PREDICTION_WEIGHTS = (1.0, 1.0, 0.95, 0.8, 0.5, 0.3)
# A round proposes this many points from anywhere, and as many again near the best run.
_PROPOSALS = 2000
# It then closes in on the surrogate's minimum, with this many points at each narrowing radius.
_PROPOSALS_PER_NARROWING = 200

# These are distances in the unit cube.
_RADIUS_AROUND_BEST_RUN = 0.2
_NARROWING_RADII = (0.1, 0.03, 0.01, 0.003, 0.001)
_CROWDED_DISTANCE = 0.02  # only a round's first pick is free to lie this close to another run

# Gives the predicted score for each row of an array of points in the unit cube.
ScorePredictor = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class SearchGoal:
    """The output to minimize or maximize: its column among the program's, and its name."""

    column: int
    name: str
    maximizes: bool

    @property
    def sign(self) -> int:
        """The factor that turns the output into a score, and back."""
        return -1 if self.maximizes else 1


def check_search(budget: int | None, seed: int) -> None:
    """Refuse arguments that make no sense, before any long work."""
    check_seed(seed)
    if budget is not None and not (is_number(budget) and _FEWEST_RUNS <= budget <= _MOST_RUNS):
        raise UserError(
            f"the budget must be from {_FEWEST_RUNS} to {_MOST_RUNS:,} runs; got {budget}"
        )


def search_for_extreme(
    program: Program,
    box: Box,
    model: Candidate,
    goal: SearchGoal,
    *,
    budget: int | None = None,
    seed: int = 0,
) -> Optimum:
    """Run a space-filling sample. Then, in rounds, fit the model and run the inputs it favours.

    Args:
        program: The program to search.
        box: The range of each input.
        model: The kind of surrogate, which is fitted afresh in each round.
        goal: Which output to search, and in which direction.
        budget: The most runs of the program. By default it is 60, and 20 more for each input.
        seed: Fixes the sample, the proposals and the training.
    """
    check_search(budget, seed)
    budget = int(budget or _DEFAULT_RUNS + _DEFAULT_RUNS_PER_INPUT * len(box))
    random = np.random.default_rng(seed)

    runs = _RunsSoFar(program, box, goal)
    sample = _even_sample(box, budget // 3, seed)
    runs.add(sample, predicted=np.full(len(sample), np.nan))
    runs.check_successes()
    is_noisy = runs.repeats_differ()
    searching_budget = budget - runs.repeat_count - (budget // 4 if is_noisy else 0)
    with progress("optimizing", searching_budget, "runs", len(runs)) as advance:
        while len(runs) < searching_budget:
            if len(runs) < _FEWEST_RUNS_TO_FIT:  # the box holds no more inputs than these
                break
            predict_scores = runs.fit(model, seed)
            best = runs.best(predict_scores if is_noisy else None)
            proposals, predicted_scores = _propose(runs, best, predict_scores, random)
            points = _pick(runs, proposals, predicted_scores)[: searching_budget - len(runs)]
            if not len(points):  # every input of a small, discrete box has been run
                break
            runs.add(points, predicted=goal.sign * predict_scores(points))
            advance(len(points))

    is_smoothed = is_noisy and len(runs) >= _FEWEST_RUNS_TO_FIT
    best = runs.best(runs.fit(model, seed) if is_smoothed else None)
    confirmations = runs.repeat(best, budget // 4 if is_noisy else 0)
    return Optimum.of_runs(
        output=goal.name,
        maximizes=goal.maximizes,
        box=box,
        rows=box.from_unit(runs.points),
        values=runs.values,
        predicted=runs.predicted,
        failures=runs.failures,
        best=best,
        confirmations=confirmations,
        repeats=runs.repeat_count,
    )


class _RunsSoFar:
    """Each point that was run, its output (NaN for a failure), and what was predicted for it."""

    def __init__(self, program: Program, box: Box, goal: SearchGoal) -> None:
        self._program = program
        self._goal = goal
        self.box = box
        self.points = np.empty((0, len(box)))
        self.values = np.empty(0)
        self.predicted = np.empty(0)
        self.failures: dict[int, str] = {}
        self.repeat_count = 0

    def __len__(self) -> int:
        return len(self.points)

    @property
    def scores(self) -> np.ndarray:
        return self._goal.sign * self.values

    def add(self, points: np.ndarray, predicted: np.ndarray) -> None:
        """Run the program at these points."""
        outputs = label(self._program, self.box.from_unit(points))
        for row, cause in outputs.errors.items():
            self.failures[len(self) + row] = cause
        values = outputs.values.reshape(len(points), -1)[:, self._goal.column]
        self.points = np.vstack([self.points, points])
        self.values = np.append(self.values, values)
        self.predicted = np.append(self.predicted, predicted)

    def best(self, predict_scores: ScorePredictor | None) -> int:
        """The number of the run with the least score, or else with the least predicted one."""
        scores = self.scores if predict_scores is None else predict_scores(self.points)
        return int(np.nanargmin(np.where(np.isnan(self.values), np.nan, scores)))

    def repeat(self, run: int, times: int) -> np.ndarray:
        """Do a run again so many times, and return the outputs of those that succeed."""
        row = self.box.from_unit(self.points[[run]])
        values = []
        with progress("repeating", times, "runs") as advance:
            for _ in range(times):
                self.repeat_count += 1
                outputs = label_again(self._program, row, self.repeat_count)
                values += [] if outputs.errors else [outputs.values.ravel()[self._goal.column]]
                advance(1)
        return np.array(values)

    def repeats_differ(self) -> bool:
        """Repeat the best runs once each, and say whether that shows any noise."""
        best_first = np.argsort(self.scores)[: min(_RUNS_REPEATED, np.isfinite(self.values).sum())]
        return any(differ(np.append(self.values[run], self.repeat(run, 1))) for run in best_first)

    def check_successes(self) -> None:
        """Give up if too few runs succeeded to fit a surrogate to."""
        if np.isfinite(self.values).sum() < min(_FEWEST_RUNS_TO_FIT, len(self)):
            first_cause = self.failures[min(self.failures)]
            raise UserError(f"nearly every run failed; the first: {first_cause}")

    def fit(self, model: Candidate, seed: int) -> ScorePredictor:
        """Train a surrogate on the runs that succeeded, and return its predictor of scores."""
        ran = np.isfinite(self.values)
        examples = Examples(self.box.from_unit(self.points)[ran], self.values[ran])
        surrogate = model.fit(examples, None, seed)
        return lambda points: self._goal.sign * surrogate.predict(self.box.from_unit(points))


def _even_sample(box: Box, count: int, seed: int) -> np.ndarray:
    """Points of a Sobol sequence, without any that give the same input as an earlier point."""
    points = sobol(count, len(box), seed)
    _, first_occurrences = np.unique(box.from_unit(points), axis=0, return_index=True)
    return points[np.sort(first_occurrences)]


def _propose(
    runs: _RunsSoFar, best: int, predict_scores: ScorePredictor, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Propose points from anywhere, near the best run, and ever nearer the surrogate's own minimum.

    Returns:
        The points, of shape (n_proposals, n_inputs), and the predicted score of each.
    """

    def predict_where_known(points: np.ndarray) -> np.ndarray:
        """The surrogate knows nothing where the nearest run failed, so those points come last."""
        nearest_runs = cdist(points, runs.points).argmin(1)
        return np.where(np.isnan(runs.values[nearest_runs]), np.inf, predict_scores(points))

    best_run = runs.points[best]
    anywhere = random.random((_PROPOSALS, len(best_run)))
    near_best_run = _perturb(best_run, _RADIUS_AROUND_BEST_RUN, _PROPOSALS, random)
    proposals = np.vstack([anywhere, near_best_run])
    scores = predict_where_known(proposals)
    # The radii are used twice, so that a second pass can move on from where the first ended.
    for radius in (*_NARROWING_RADII, *_NARROWING_RADII):
        best_proposal = proposals[np.argmin(scores)]
        nearby = _perturb(best_proposal, radius, _PROPOSALS_PER_NARROWING, random)
        proposals = np.vstack([proposals, nearby])
        scores = np.append(scores, predict_where_known(nearby))
    return proposals, scores


def _perturb(
    centre: np.ndarray, radius: float, count: int, random: np.random.Generator
) -> np.ndarray:
    """Points near the centre. Each moves a random share of the inputs, from a fifth to all."""
    draws = random.random((count, len(centre)))
    # The range passes 1, so that at least a fifth of the points move every input.
    chance_to_move = random.uniform(0.2, 1.2, (count, 1))
    is_moved = draws < chance_to_move
    moves = np.where(is_moved, random.normal(0, radius, is_moved.shape), 0)
    return np.clip(centre + moves, 0, 1)


def _pick(runs: _RunsSoFar, proposals: np.ndarray, predicted_scores: np.ndarray) -> np.ndarray:
    """Pick the proposals to run next: for each weight, the lowest by the acquisition function."""
    # Ranks from 0 to 1 stand in for the scores, so that the output's scale does not matter.
    ranks = predicted_scores.argsort().argsort() / len(proposals)
    # This is each proposal's distance to the nearest run, or to an earlier pick of this round.
    distances = cdist(proposals, runs.points).min(1)
    rows = runs.box.from_unit(proposals)
    seen_inputs = {item_bytes(row) for row in runs.box.from_unit(runs.points)}
    picks: list[int] = []
    for weight in _PREDICTION_WEIGHTS:
        acquisition = weight * ranks - (1 - weight) * distances / (distances.max() + 1e-12)
        if picks:
            # Later picks are penalized near any run or pick. Otherwise the second pick, which has
            # the same weight as the first, would all but repeat it.
            acquisition[distances < _CROWDED_DISTANCE] += 1
        best_first = np.argsort(acquisition)
        unseen = (index for index in best_first if item_bytes(rows[index]) not in seen_inputs)
        pick = next(unseen, None)
        if pick is None:
            break
        picks.append(pick)
        seen_inputs.add(item_bytes(rows[pick]))
        distances = np.minimum(distances, np.linalg.norm(proposals - proposals[pick], axis=1))
    return proposals[picks]
