"""Estimate the Jacobian of a fit's residuals with respect to the parameters, by finite differences.

The Levenberg-Marquardt method, the global search and the check of identifiability all use it. A
program that rounds or counts is piecewise constant, so a tiny difference would show no slope at
all. The two runs of a difference therefore lie some way apart, and show the overall trend. That
distance is the *span*, and is given as a share of the parameter's range.
"""

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.techniques.optimization.least_squares.objective import EvaluatedPoint, Objective

# The Jacobian is dense, and each Gauss-Newton step solves a system with it again for each integer.
_MOST_PARAMETERS = 200


def check_jacobian_size(stage: str, n_parameters: int) -> None:
    """Refuse a problem for which a stage that needs Jacobians would take far too long."""
    if n_parameters > _MOST_PARAMETERS:
        raise UserError(
            f"{stage} runs every row again for each parameter at each step, so it takes at most "
            f"{_MOST_PARAMETERS} parameters; got {n_parameters:,}. Use SurrogateDescent or "
            "CoordinateDescent"
        )


def estimate_jacobian(
    objective: Objective,
    centre: EvaluatedPoint,
    span: float | np.ndarray,
    free: np.ndarray,
    *,
    central: bool = False,
) -> np.ndarray:
    """Estimate each residual's slope in each parameter, in units of the parameter's whole range.

    It runs the objective's rows once for each free parameter, or twice for central differences.

    Args:
        objective: Runs the program, and gives the residuals.
        centre: Where to take the differences.
        span: The length of a difference as a share of the range, for all parameters or for each.
            An integer's is at least 1.
        free: Which parameters to move, as a mask of shape (n_parameters,).
        central: Whether to move to both sides of the centre. Otherwise the difference is one-sided,
            towards the middle of the range.

    Returns:
        An array of shape (n_residuals, n_parameters). It is 0 for a parameter that is not `free`,
        and where runs failed.
    """
    space = objective.space
    lengths = np.where(space.integer, np.ceil(span * space.width), span * space.width)
    towards_middle = np.where(centre.values > space.low + space.width / 2, -1, 1)
    moves = np.diag(lengths * towards_middle)[free]  # each row moves one free parameter
    ahead = objective.evaluate_all([space.nearest(centre.values + move) for move in moves])
    if central:
        behind = objective.evaluate_all([space.nearest(centre.values - move) for move in moves])
    else:
        behind = [centre for _ in moves]

    jacobian = np.zeros((len(centre.residuals), len(space)))
    ran_at_centre = np.isfinite(centre.residuals)
    for index, parameter in enumerate(np.flatnonzero(free).tolist()):
        column = _difference_quotient(ahead[index], behind[index], parameter)
        if np.isnan(column[ran_at_centre]).any():
            # Some rows failed on one side. They take a one-sided difference on whichever side ran.
            opposite = objective.evaluate(space.nearest(centre.values - moves[index]))
            for neighbour in (ahead[index], opposite):
                one_sided = _difference_quotient(neighbour, centre, parameter)
                column = np.where(np.isnan(column), one_sided, column)
        jacobian[:, parameter] = column * space.width[parameter]
    return np.where(np.isfinite(jacobian), jacobian, 0)


def _difference_quotient(
    first: EvaluatedPoint, second: EvaluatedPoint, parameter: int
) -> np.ndarray:
    distance = first.values[parameter] - second.values[parameter]
    with np.errstate(all="ignore"):
        return (first.residuals - second.residuals) / distance
