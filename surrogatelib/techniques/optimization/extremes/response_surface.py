"""Choose a search's next runs by the stochastic response surface of Regis and Shoemaker (2007).

It proposes thousands of inputs, and ranks them by an acquisition function, which weighs the
surrogate's prediction against the distance from earlier runs.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from surrogatelib.core.examples import Examples, item_bytes
from surrogatelib.core.surrogate import Candidate
from surrogatelib.techniques.optimization.extremes.runs import RunsSoFar, perturb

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


class ResponseSurface:
    """A surrogate of the goal's output, trained on the runs that have succeeded so far."""

    def __init__(self, runs: RunsSoFar, model: Candidate, seed: int) -> None:
        self._runs = runs
        examples = Examples(runs.box.from_unit(runs.points), runs.values).where(runs.has_run)
        self._surrogate = model.fit(examples, None, seed)

    def predict(self, points: np.ndarray) -> np.ndarray:
        """The goal's output at these points."""
        return self._surrogate.predict(self._runs.box.from_unit(points))

    def smoothed_outputs(self) -> np.ndarray:
        """The outputs of the runs so far, with the surrogate's mean for the goal's."""
        runs = self._runs
        outputs = runs.outputs.copy()
        outputs[:, runs.goal.place(runs.goal.name)] = self.predict(runs.points)
        return outputs

    def next_points(self, best: int, random: np.random.Generator) -> np.ndarray:
        """The points of the next round, given the number of the best run."""
        runs = self._runs
        proposals, scores = _propose(
            runs, best, lambda points: runs.goal.sign * self.predict(points), random
        )
        return _pick(runs, proposals, scores)


def _propose(
    runs: RunsSoFar, best: int, predict_scores: ScorePredictor, random: np.random.Generator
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
    near_best_run = perturb(best_run, _RADIUS_AROUND_BEST_RUN, _PROPOSALS, random)
    proposals = np.vstack([anywhere, near_best_run])
    scores = predict_where_known(proposals)
    # The radii are used twice, so that a second pass can move on from where the first ended.
    for radius in (*_NARROWING_RADII, *_NARROWING_RADII):
        best_proposal = proposals[np.argmin(scores)]
        nearby = perturb(best_proposal, radius, _PROPOSALS_PER_NARROWING, random)
        proposals = np.vstack([proposals, nearby])
        scores = np.append(scores, predict_where_known(nearby))
    return proposals, scores


def _pick(runs: RunsSoFar, proposals: np.ndarray, predicted_scores: np.ndarray) -> np.ndarray:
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
