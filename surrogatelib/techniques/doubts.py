"""Which parameters the measurements can place, and which they cannot tell apart."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from surrogatelib.techniques.secants import run_points, slopes
from surrogatelib.techniques.trials import Trials

ROWS_FOR_DOUBTS = 60

_SPAN, _WIDE_SPAN = 0.03, 0.3
_LEAST_NOISE = 0.001  # even a perfect fit is not trusted further
_LOOSE = 0.1  # a standard error, as a share of the range
_ALIKE = 0.01  # the share of a parameter's effect that no mixture of the others can mimic
_TOGETHER = 0.3  # a correlation


@dataclass(frozen=True)
class Doubts:
    """Each parameter's standard error as a share of its range, and the groups that are loose."""

    shares: dict[str, float]
    groups: list[tuple[str, ...]]
    warnings: list[str]


def doubts(trials: Trials, values: np.ndarray) -> Doubts:
    """Judge by the plane through runs around these values, and by how far the fit misses.

    So it sees a flat direction there, but not another good fit far away.
    """
    space, count = trials.space, len(trials.training)
    rows = np.random.default_rng(0).permutation(count)[:ROWS_FOR_DOUBTS]
    (centre,), movable = run_points(trials, [values], rows), space.low < space.high
    plane = slopes(trials, centre, _SPAN, rows, movable)
    flat = movable & ~plane.any(0)  # perhaps only on one tread of a staircase
    plane += slopes(trials, centre, _WIDE_SPAN, rows, flat)

    misses = np.nan_to_num(centre.misses)
    noise = max(np.sqrt(np.mean(misses**2)), _LEAST_NOISE)
    information = plane.T @ plane * (count / len(rows)) / noise**2
    covariance = np.linalg.inv(information + np.eye(len(space)))  # the range is a limit too
    shares = np.sqrt(np.diag(covariance))
    alone = 1 / np.sqrt(np.diag(information) + 1)
    loose = movable & ((shares > _LOOSE) | (alone < _ALIKE * shares))
    # Parameters go together if they trade off more than either wavers by itself.
    tied = loose & (shares > 2 * alone)
    at_end = ~space.integer & ((values == space.low) | (values == space.high))
    at_end &= movable & plane.any(0) & ~tied
    loose &= ~at_end  # there, the misses are not noise
    linked = (abs(covariance) > _TOGETHER * np.outer(shares, shares)) & np.outer(tied, tied)
    numbers = connected_components(linked)[1]
    members = (np.flatnonzero(numbers == number) for number in np.unique(numbers[loose]))
    groups = [tuple(space.names[at] for at in each) for each in members]

    warnings = [
        f"The measurements cannot tell {', '.join(group[:-1])} and {group[-1]} apart: a change in "
        "one can be undone by the rest. Fix one of them, or measure something that separates them."
        if len(group) > 1
        else f"The measurements say little about {group[0]}: other values fit about as well."
        for group in groups
    ]
    warnings += [
        f"{space.names[at]} is at an end of its range; a wider range may fit better."
        for at in np.flatnonzero(at_end)
    ]
    return Doubts(dict(zip(space.names, shares.tolist(), strict=True)), groups, warnings)
