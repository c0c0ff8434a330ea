"""Check by real runs that a Jacobian's weak directions are not just its own error.

If two parameters only ever add, their columns of the true Jacobian are equal. Finite differences
give each column a slightly different error. With clean measurements, that difference passes for
information that tells the two apart, and both get a narrow interval that is wrong.

A *weak direction* is a joint move of the parameters whose effects nearly cancel. The singular value
decomposition finds each one, with the small net effect that the Jacobian claims for it. A central
difference along the direction then shows whether the program has that effect.
"""

from collections.abc import Callable

import numpy as np

from surrogatelib.core.spaces.parameters import ParameterSpace
from surrogatelib.techniques.optimization.least_squares.objective import OutOfRuns

_NO_EFFECT = 1e-12  # on the residuals, over a parameter's whole range

# These are net effects, as shares of the effects that the parameters' moves would have alone.
_WEAK = 0.1
_WEAK_ENOUGH_TO_DOUBT = 0.01  # one this weak is dropped if it cannot be checked
_ALWAYS_RESOLVED = 0.0001  # one this strong can be checked, however rough the Jacobian is
_CONFIRMING_FACTOR = 3  # an effect is confirmed if the runs show it to within this factor

# It takes settings of shape (2, n_parameters), and gives a row of residuals for each.
Residuals = Callable[[np.ndarray], np.ndarray]


def without_false_effects(
    jacobian: np.ndarray,
    residuals: Residuals,
    space: ParameterSpace,
    values: np.ndarray,
    spans: np.ndarray,
) -> np.ndarray:
    """The Jacobian, less each weak effect that two runs do not confirm. Integers are not checked.

    Args:
        jacobian: The slopes of the residuals, in units of the parameters' ranges.
        residuals: Runs the program.
        space: The parameters.
        values: Where the Jacobian was taken.
        spans: The length of each parameter's finite difference. No move here is longer.
    """
    lengths = np.linalg.norm(jacobian, axis=0)
    is_checked = (lengths > _NO_EFFECT) & ~space.integer
    if not is_checked.any():
        return jacobian
    own_effects = lengths[is_checked]
    scaled = jacobian[:, is_checked] / own_effects
    shapes, sizes, directions = np.linalg.svd(scaled, full_matrices=False)
    # The effect of each direction, as so much of each shape. The runs replace the weak ones' rows.
    effects = np.diag(sizes)
    is_false = np.zeros(len(sizes), bool)
    for index in np.flatnonzero(sizes < _WEAK).tolist():
        move = np.zeros(len(space))
        move[is_checked] = directions[index] / own_effects * space.width[is_checked]
        measured = _slopes_along(move, residuals, space, values, spans)
        claimed = sizes[index]
        if np.isnan(measured).any():
            is_false[index] = claimed < _WEAK_ENOUGH_TO_DOUBT
        else:
            effects[index] = measured @ shapes
            is_false[index] = not _confirms(effects[index], index, claimed)
    if not is_false.any():
        return jacobian

    # A ridge runs along a false direction, plus a move in the real ones that undoes its effect.
    is_real = ~is_false
    undoing = (effects[is_false][:, is_real] / sizes[is_real]) @ directions[is_real]
    ridges = directions[is_false] - undoing
    # A parameter whose part in a ridge is too small to measure is not on it.
    resolutions = _resolution(effects[is_false]).clip(max=_WEAK)
    ridges[abs(ridges) < resolutions[:, None]] = 0
    along_ridges = np.linalg.pinv(ridges) @ ridges
    corrected = jacobian.copy()
    corrected[:, is_checked] = (scaled - scaled @ along_ridges) * own_effects
    return corrected


def _confirms(effect: np.ndarray, shape: int, claimed: float) -> bool:
    """Whether a measured effect has about as much of a shape as the Jacobian claimed."""
    if claimed < min(float(_resolution(effect)), _ALWAYS_RESOLVED):
        return False
    return bool(claimed / _CONFIRMING_FACTOR < effect[shape] < claimed * _CONFIRMING_FACTOR)


def _resolution(effects: np.ndarray) -> np.ndarray:
    """The least effect that the runs along a false direction can show.

    Both the direction and the shapes are out by about its measured effect, so this is the square.
    """
    return np.asarray(_CONFIRMING_FACTOR * np.sum(effects**2, axis=-1))


def _slopes_along(
    move: np.ndarray,
    residuals: Residuals,
    space: ParameterSpace,
    values: np.ndarray,
    spans: np.ndarray,
) -> np.ndarray:
    """The residuals' change for each unit of a move. It is NaN if a run fails, or none is left."""
    is_moved = move != 0
    length = np.min(spans[is_moved] / abs(move[is_moved]))
    step = length * move
    centre = np.clip(values, space.low + abs(step), space.high - abs(step))
    try:
        ahead, behind = residuals(space.nearest(np.array([centre + step, centre - step])))
    except OutOfRuns:
        return np.array([np.nan])
    return np.asarray((ahead - behind) / (2 * length))
