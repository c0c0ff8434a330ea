"""Searches that run the program itself, with no surrogate."""

from collections.abc import Callable

import numpy as np

from surrogatelib.core.ragged import Ragged
from surrogatelib.techniques.trials import Trials

# To change an integer, the summed error must fall by this many times the mean error of one row.
# Without such a price, a parameter that few rows read would be fitted to their noise.
PRICE_OF_A_CHANGE = 0.5

_FIRST_ROWS = 32
_PLATEAU_DOUBLINGS = 2
_FINEST_SCALE = 1e-4


def neighbour(
    trials: Trials, centre: np.ndarray, share: float, radius: float, random: np.random.Generator
) -> np.ndarray:
    """Move this share of the parameters, each by about `radius` steps."""
    space, values = trials.space, centre.copy()
    moved = np.flatnonzero(random.random(len(space)) < share)
    change = random.normal(0, radius, len(moved)) * space.step(centre)[moved]
    values[moved] += np.where(
        space.integer[moved], np.copysign(np.ceil(abs(change)), change), change
    )
    return space.nearest(values)


def random_search(trials: Trials, rows_a_trial: int, seed: int = 0) -> None:
    """Change a few parameters at random, and keep the change if it lowers the error on a sample."""
    random = np.random.default_rng(seed)
    rows = random.permutation(len(trials.training))[:rows_a_trial]
    best = trials.space.default
    error = trials.errors(best, rows).mean()
    while trials.left >= len(rows):
        share = np.exp(random.uniform(np.log(1 / len(best)), np.log(max(0.01, 1 / len(best)))))
        values = neighbour(trials, best, share, 1, random)
        if (tried := trials.errors(values, rows).mean()) < error:
            best, error = values, tried
        trials.mark_if_due("random search", best)
    trials.mark("random search", best)


def coordinate_descent(
    trials: Trials, start: np.ndarray, readers: Ragged, seed: int = 0, stage: str = "search"
) -> None:
    """Improve one parameter at a time, the most read first, until the budget or the gains end.

    `readers` lists the training rows that each parameter can affect. Only those are run.
    """
    if trials.left <= len(trials.training):
        return
    space, values, errors = trials.space, start.copy(), trials.errors(start)
    random, scale = np.random.default_rng(seed), 1.0
    order = np.argsort(-readers.lengths, kind="stable")
    order = order[((readers.lengths > 0) & (space.low < space.high))[order]]
    while trials.left > 0 and scale > _FINEST_SCALE:
        before, steps, price = values.copy(), space.step(values), PRICE_OF_A_CHANGE * errors.mean()
        steps = np.where(space.integer, np.rint(steps), scale * steps)
        for at in order.tolist():
            rows = random.permutation(readers[at])
            attempt = _attempts(trials, values, errors, at, rows, price * space.integer[at])
            for step in (steps[at], -steps[at]):
                if _walk(attempt, step):
                    break
            trials.mark_if_due(stage, values)
            if trials.left < _FIRST_ROWS:
                break
        if np.array_equal(before, values):
            scale = 0 if space.integer.all() else scale / 4
    trials.mark(stage, values)


def _walk(attempt: Callable[[float], int], step: float) -> bool:
    """Go one way for as long as that helps, and say whether it did."""
    improved, doublings = False, 0
    while (outcome := attempt(step)) >= 0:
        if outcome > 0:
            improved, doublings = True, 0
        elif doublings == _PLATEAU_DOUBLINGS:
            break
        else:  # a stepped loss is flat for a while before it falls
            step, doublings = 2 * step, doublings + 1
    return improved


def _attempts(
    trials: Trials, values: np.ndarray, errors: np.ndarray, at: int, rows: np.ndarray, price: float
) -> Callable[[float], int]:
    """A function that tries to move one parameter: 1 if it did, 0 for no effect, -1 for harm."""
    low, high = trials.space.low[at], trials.space.high[at]

    def attempt(step: float) -> int:
        tried = values.copy()
        tried[at] = min(max(values[at] + step, low), high)
        if tried[at] == values[at]:
            return -1
        # Most moves are bad, and a few rows show it. Only a hopeful one is run on more.
        found = np.empty(0)
        while len(found) < len(rows):
            more = rows[len(found) : max(_FIRST_ROWS, 4 * len(found))]
            if len(more) > trials.left:
                return -1
            found = np.append(found, trials.errors(tried, more))
            gains = errors[rows[: len(found)]] - found
            if not gains.any():
                return 0
            if gains.mean() + gains.std() / np.sqrt(len(gains)) / 2 <= 0:
                return -1
        if gains.sum() <= price:
            return 0 if gains.sum() > 0 else -1
        values[at], errors[rows] = tried[at], found
        return 1

    return attempt
