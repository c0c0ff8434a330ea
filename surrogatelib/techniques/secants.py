"""Finish a fit of a few parameters with the simplest surrogate: a plane through nearby runs.

The plane goes through runs some way apart, and so sees the trend of a staircase and not its flats.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from surrogatelib.core.spaces import ParameterSpace
from surrogatelib.techniques.trials import Trials, row_errors

_SPANS = (0.06, 0.015, 0.004)  # of a real parameter's range, to each side
_MOST_MOVES = 8  # at one span
_WORTH = 0.01  # the share of the loss that a move must gain for the search to go on
_EXACT = 1e-6  # an error so small that nothing is left to gain
_RIDGE = 1e-4  # keeps still whatever the data cannot place
_FEW_VALUES, _JUMPS = 12, (1, 2, 3)
_GRID, _FLAT_ROWS = 17, 0.1
_HOPEFUL, _REPLANNED = 3, 12
_CLEAR = 0.2  # a share of the loss, after gaining which no more jumps are tried


@dataclass(frozen=True)
class Point:
    """Values, their signed and scaled misses on some rows, and the loss of those."""

    values: np.ndarray
    misses: np.ndarray
    loss: float


def run_points(trials: Trials, values: list[np.ndarray], rows: np.ndarray) -> list[Point]:
    """Run the program with each of these values."""
    labels, metric, points = trials.training.labels[rows], trials.metric, []
    scale = abs(labels) if metric.scale is None else np.array(metric.scale)
    for each, outputs in zip(values, trials.all_outputs([(v, rows) for v in values]), strict=True):
        loss = float(row_errors(outputs, labels, metric).mean())
        points.append(Point(each, ((outputs - labels) / scale).ravel(), loss))
    return points


def slopes(
    trials: Trials, centre: Point, span: float, rows: np.ndarray, moved: np.ndarray
) -> np.ndarray:
    """A column for each parameter: the change in the misses across its whole range, by secants.

    Only the `moved` ones are run. Where a run fails, the centre stands in for it.
    """
    space = trials.space
    width = space.high - space.low
    steps = np.diag(np.where(space.integer, np.ceil(span * width), span * width))[moved]
    ends = [space.nearest(centre.values + side * step) for step in steps for side in (-1, 1)]
    points, columns = run_points(trials, ends, rows), np.zeros((len(centre.misses), len(space)))
    for at, pair in zip(
        np.flatnonzero(moved), zip(points[::2], points[1::2], strict=True), strict=True
    ):
        misses = [np.where(np.isnan(each.misses), centre.misses, each.misses) for each in pair]
        places = [
            np.where(np.isnan(each.misses), centre.values[at], each.values[at]) for each in pair
        ]
        with np.errstate(all="ignore"):
            columns[:, at] = (misses[1] - misses[0]) / (places[1] - places[0]) * width[at]
    return np.where(np.isfinite(columns), columns, 0)


def linear_search(trials: Trials, start: np.ndarray) -> None:
    """Gauss-Newton steps on ever shorter secants, with jumps of the stepped parameters."""
    space, rows = trials.space, np.arange(len(trials.training))
    movable = space.low < space.high

    def affords(points: int) -> bool:
        return trials.left >= points * len(rows)

    if not affords(1):
        return
    (best,) = run_points(trials, [start], rows)
    plane = np.zeros((len(best.misses), len(space)))
    for span in _SPANS:
        # The integers' secants do not get shorter, so only the first span moves them.
        moved = movable & (~space.integer | (span == _SPANS[0]))
        for _ in range(_MOST_MOVES):
            if not (moved.any() and affords(2 * moved.sum() + 2)) or _is_exact(trials, best):
                break
            plane[:, moved] = slopes(trials, best, span, rows, moved)[:, moved]
            found = _step(trials, best, plane, moved, rows)
            if found.loss > (1 - _WORTH) * best.loss:
                found = _jump(trials, found, plane, rows, span)
            best, gain = found, 1 - found.loss / best.loss
            trials.mark_if_due("search", best.values)
            if gain < _WORTH:
                break
    trials.mark("search", best.values)


def _is_exact(trials: Trials, point: Point) -> bool:
    return trials.metric.root(point.loss) < _EXACT


def _solve(trials: Trials, point: Point, plane: np.ndarray, free: np.ndarray) -> Point:
    """The best values on the plane, with the misses that it promises. Nothing is run.

    Integers are rounded one at a time, and the rest make up for each.
    """
    space, ran = trials.space, np.isfinite(point.misses)
    width = np.where(space.high > space.low, space.high - space.low, 1)
    values, free, plane, power = point.values.copy(), free.copy(), plane[ran], trials.metric.power
    while free.any() and ran.any():
        misses = point.misses[ran] + plane @ ((values - point.values) / width)
        bounds = [((end - values) / width)[free] for end in (space.low, space.high)]
        weights, ridge = np.ones(len(misses)), _RIDGE * np.linalg.norm(plane) * np.eye(free.sum())
        for _ in range(6 if power == 1 else 1):  # reweighting turns squares into absolute values
            left = np.vstack(
                [plane[:, free] * weights[:, None], ridge + 1e-12 * np.eye(len(ridge))]
            )
            right = np.append(-misses * weights, np.zeros(len(ridge)))
            move = lsq_linear(left, right, bounds, method="bvls").x
            sizes = abs(misses + plane[:, free] @ move)
            weights = np.sqrt((sizes.mean() + 1e-12) / (sizes + 0.1 * sizes.mean() + 1e-12))
        values[free] += move * width[free]
        if not (whole := np.flatnonzero(free & space.integer)).size:
            break
        at = whole[np.argmax((np.linalg.norm(plane, axis=0) / width)[whole])]
        values[at], free[at] = np.rint(values[at]), False
    values = space.nearest(values)
    misses = point.misses[ran] + plane @ ((values - point.values) / width)
    return Point(values, misses, float(np.mean(abs(misses) ** power)) if ran.all() else point.loss)


def _step(
    trials: Trials, best: Point, plane: np.ndarray, free: np.ndarray, rows: np.ndarray
) -> Point:
    """The plane's best point if that is really better; else with the integers kept, or nearer."""
    space = trials.space
    aim, reals = (
        _solve(trials, best, plane, each).values for each in (free, free & ~space.integer)
    )
    tries = [aim, reals, *(best.values + share * (reals - best.values) for share in (0.4, 0.1))]
    for at, values in enumerate(tries):
        if trials.left < len(rows):
            break
        if not any(np.array_equal(values, other) for other in [best.values, *tries[:at]]):
            (point,) = run_points(trials, [values], rows)
            if point.loss < best.loss:
                return point
    return best


def _other_values(space: ParameterSpace, at: int, now: float, span: float) -> list[float]:
    """Where to jump: anywhere at the first span, and later only nearby."""
    low, high, is_first = space.low[at], space.high[at], span == _SPANS[0]
    if space.integer[at] and is_first and high - low <= _FEW_VALUES:
        values = np.arange(low, high + 1)
    elif space.integer[at]:
        jumps = np.array([*_JUMPS, abs(now) // 4, abs(now) // 2, abs(now)] if is_first else [1])
        values = now + np.append(-jumps, jumps)
    elif is_first:
        values = np.append(np.linspace(low, high, _GRID), [now / 2, 2 * now])
    else:
        values = now + span * (high - low) * np.array([-2, -1, -0.4, 0.4, 1, 2])
    return [value for value in np.unique(values) if value != now and low <= value <= high]


def _jump(trials: Trials, best: Point, plane: np.ndarray, rows: np.ndarray, span: float) -> Point:
    """Try other values of each stepped parameter, and let the rest follow the most hopeful.

    A real parameter is taken to be stepped if its secant is flat on some rows.
    """
    space, movable = trials.space, trials.space.low < trials.space.high
    flat = (plane == 0).reshape(len(rows), -1, len(space)).all(1).mean(0) > _FLAT_ROWS
    stepped = movable & (space.integer & (span != _SPANS[-1]) | flat & ~space.integer)
    tries = [
        (at, value)
        for at in np.flatnonzero(stepped).tolist()
        for value in _other_values(space, at, best.values[at], span)
    ]
    if trials.left < (len(tries) + 2 * _HOPEFUL) * len(rows):
        return best
    columns = np.arange(len(space))
    points = run_points(trials, [np.where(columns == at, v, best.values) for at, v in tries], rows)
    aims = [
        _solve(trials, point, plane, movable & (columns != at))
        for (at, _), point in zip(tries, points, strict=True)
    ]
    ranked = np.argsort([aim.loss for aim in aims], kind="stable")
    reached = run_points(trials, [aims[at].values for at in ranked[:_HOPEFUL]], rows)
    again = [_solve(trials, each, plane, movable & ~space.integer).values for each in reached]
    found = [best, *points, *reached, *run_points(trials, again, rows)]
    nearest = min(found, key=lambda point: point.loss)
    # One parameter moves the steps of another, so a jump may need a plane of its own.
    for at in ranked[:_REPLANNED] if span == _SPANS[0] and stepped.sum() > 1 else ():
        others = movable & (columns != tries[at][0])
        if nearest.loss < (1 - _CLEAR) * best.loss or trials.left < 2 * len(space) * len(rows):
            break
        own = slopes(trials, points[at], _SPANS[0], rows, others)
        (point,) = run_points(trials, [_solve(trials, points[at], own, others).values], rows)
        nearest = min(nearest, point, key=lambda point: point.loss)
    return nearest
