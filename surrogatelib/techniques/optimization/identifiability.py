"""Identifiability: which parameters the measurements determine, and which they cannot tell apart.

`fit.optimize` runs this check after a fit of up to 30 parameters. It is a Laplace approximation. It
takes the Jacobian J of the residuals at the fitted values, and their root mean square s as the
noise. The covariance of the parameters is then the inverse of JᵀJ / s² + I. Every parameter is in
units of its range, so the identity I is a prior whose standard deviation is the whole range.

A parameter's 95% interval is Student's t times its standard error to each side, within its range.

Parameters that cannot be told apart lie on a ridge, which may be curved, and J shows only its
tangent. So if the measurements do not bound one of them, its standard error is the prior's, and its
interval is its whole range.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.stats import t as student

from surrogatelib.core.errors import Notice
from surrogatelib.core.examples import Examples, take
from surrogatelib.core.spaces.parameters import ParameterSpace, Setting
from surrogatelib.techniques.optimization.digits import rounded, rounded_interval
from surrogatelib.techniques.optimization.least_squares.jacobian import estimate_jacobian
from surrogatelib.techniques.optimization.least_squares.objective import (
    EvaluatedPoint,
    Objective,
    OutOfRuns,
)
from surrogatelib.techniques.optimization.least_squares.weak_directions import (
    without_false_effects,
)
from surrogatelib.techniques.optimization.trials import Trials

_MOST_ROWS = 60  # the check runs a sample of the training rows, to bound its cost
_LEAST_NOISE = 0.001  # even a perfect fit is taken to have this much noise

# These are shares of a parameter's range. A span is the length of a finite difference.
_SPAN = 0.03
_SPAN_IF_FLAT = 0.3
_LOOSE_STANDARD_ERROR = 0.1  # a parameter with a larger standard error is poorly determined
_LIMIT_TOLERANCE = 1e-9

# A difference's bend is how far its one-sided slopes are from its central ones, as a share of them.
_NEGLIGIBLE_BEND = 0.05  # the central slopes are then right to about 0.2%
_WANTED_BEND = 0.003
_LARGEST_SMOOTH_BEND = 0.25  # a step, or a program's own noise, gives about 1

# A parameter is also poorly determined if the others can mimic all but this share of its effect.
_LEAST_OWN_EFFECT = 0.01
# It trades off against the others if not knowing them multiplies its standard error by this much.
_TRADE_OFF_RATIO = 2
# Two parameters that trade off are reported in one group if their correlation exceeds this.
_LEAST_CORRELATION = 0.3
# The measurements do not bound a parameter if a prior this much wider gives it a standard error
# that is that much larger.
_WIDER_PRIOR = 10
_LARGER_ERROR = 2


@dataclass(frozen=True)
class FittedRows:
    """Some training rows, and the program's outputs for them with the fitted parameters."""

    examples: Examples
    outputs: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Identifiability:
    """How uncertain the fitted parameters are. It is empty if nothing was checked.

    Fields:
        standard_errors: Each parameter's standard error, as a share of its range.
        unidentified: Each group of parameters that cannot be told apart. A parameter that the
            measurements say little about is a group of one.
        on_limit: The parameters that ended on an end of their range.
        intervals: Each parameter's 95% interval, in its own units.
        correlations: The correlation of each parameter's error with each other's.
        covariance: That of the Laplace approximation, in units of the ranges.
        fitted_rows: The rows that the check ran, which the test of goodness of fit can use too.
    """

    standard_errors: dict[str, float] = field(default_factory=dict)
    unidentified: list[tuple[str, ...]] = field(default_factory=list)
    on_limit: list[str] = field(default_factory=list)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    correlations: dict[str, dict[str, float]] = field(default_factory=dict)
    covariance: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    fitted_rows: FittedRows | None = None

    @classmethod
    def of_jacobian(
        cls,
        space: ParameterSpace,
        values: np.ndarray,
        jacobian: np.ndarray,
        *,
        on_limit: np.ndarray,
        degrees_of_freedom: float,
        widening: float = 1,
    ) -> Self:
        """Invert the Fisher information, JᵀJ / s².

        Args:
            space: The parameters.
            values: Their fitted values.
            jacobian: J / s, in units of the ranges.
            on_limit: A mask of the parameters that an end of their range may have held back.
            degrees_of_freedom: Those of the noise's estimate.
            widening: A further factor for the intervals.
        """
        covariance = _covariance(jacobian)
        errors = np.sqrt(np.diag(covariance))
        correlations = (covariance / np.outer(errors, errors)).round(2) + 0.0  # without any -0.0
        groups = _unidentified_groups(jacobian, covariance, space.movable, on_limit)
        with_a_wider_prior = np.sqrt(np.diag(_covariance(jacobian, _WIDER_PRIOR)))
        is_unbounded = with_a_wider_prior > _LARGER_ERROR * errors
        for group in groups:
            errors[group & is_unbounded] = 1
        reach = widening * student.ppf(0.975, max(degrees_of_freedom, 1)) * errors * space.width
        low, high = (Setting(space, space.nearest(values + side * reach)) for side in (-1, 1))
        names = np.array(space.names, object)
        return cls(
            standard_errors=dict(zip(space.names, errors.tolist(), strict=True)),
            unidentified=[tuple(names[group]) for group in groups],
            on_limit=list(names[on_limit]),
            intervals=_within_ranges(space, low, high),
            correlations={
                name: dict(zip(space.names, row, strict=True))
                for name, row in zip(space.names, correlations.tolist(), strict=True)
            },
            covariance=covariance,
        )

    def without_estimates(self, space: ParameterSpace) -> Self:
        """For a fit whose residuals are not noise. Each interval is then the whole range."""
        whole = _within_ranges(space, Setting(space, space.low), Setting(space, space.high))
        return replace(self, standard_errors={}, unidentified=[], intervals=whole, correlations={})

    def rounded(self, space: ParameterSpace, parameters: dict[str, float]) -> dict[str, float]:
        """The parameters, without the digits that make no difference to the fit.

        That goes by the error that each would have if the others were known. Two parameters that
        trade off thus keep a digit more than their intervals do, so that together they still fit.
        """
        own_errors = space.width / np.sqrt(np.diag(np.linalg.pinv(self.covariance, 0)).clip(1))
        kept = {}
        for name, error, is_integer in zip(space.names, own_errors, space.integer, strict=True):
            value = parameters[name]
            in_its_units = error * value if name in space.logs else error
            low, high = self.intervals[name]
            half_width = min(2 * in_its_units, (high - low) / 2)
            kept[name] = value if is_integer else min(max(rounded(value, half_width), low), high)
        return kept

    @property
    def result_fields(self) -> dict[str, Any]:
        """The fields that an `Optimization` has too."""
        names = ("standard_errors", "unidentified", "on_limit", "intervals", "correlations")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def not_checked(cls) -> Self:
        """The empty result, for a fit that was not checked."""
        return cls()

    @property
    def warnings(self) -> list[Notice]:
        """A warning for each unidentified group, and for each parameter on a limit."""
        warnings = [_unidentified_warning(group) for group in self.unidentified]
        for name in self.on_limit:
            text = f"{name} is at an end of its range; a wider range may fit better."
            warnings.append(Notice("on-limit", text))
        return warnings


def _covariance(jacobian: np.ndarray, prior_deviation: float = 1) -> np.ndarray:
    """By a singular value decomposition, since JᵀJ may be so large that its rounding hides I."""
    prior = np.eye(jacobian.shape[1]) / prior_deviation
    _, sizes, directions = np.linalg.svd(np.vstack([jacobian, prior]), full_matrices=False)
    return np.asarray(directions.T / sizes**2 @ directions)


def _within_ranges(
    space: ParameterSpace, low: Setting, high: Setting
) -> dict[str, tuple[float, float]]:
    """Each parameter's interval, rounded outwards but not past its range."""
    least, greatest = Setting(space, space.low), Setting(space, space.high)
    intervals = {}
    for name, is_integer in zip(space.names, space.integer, strict=True):
        ends = (low[name], high[name]) if is_integer else rounded_interval(low[name], high[name])
        intervals[name] = (max(ends[0], least[name]), min(ends[1], greatest[name]))
    return intervals


def _unidentified_warning(group: tuple[str, ...]) -> Notice:
    if len(group) == 1:
        text = f"The measurements say little about {group[0]}: other values fit about as well."
    else:
        text = (
            f"The measurements cannot tell {', '.join(group[:-1])} and {group[-1]} apart: a change "
            "in one can be undone by the rest. Fix one of them, or measure something that "
            "separates them."
        )
    return Notice("unidentified", text)


def evaluations_for_identifiability(n_parameters: int, n_rows: int) -> int:
    """The most evaluations that the check costs.

    Each sampled row is run at the fitted values, and then for up to two central differences for
    each parameter. A central difference takes two runs. Weak directions get what that leaves.
    """
    return (1 + 4 * n_parameters) * min(n_rows, _MOST_ROWS)


def identifiability(trials: Trials, values: np.ndarray) -> Identifiability:
    """Estimate each parameter's standard error by a Laplace approximation.

    The Jacobian comes from finite differences, so the check is local: it sees a flat direction at
    these values, but not another good fit far away.

    Args:
        values: The fitted parameters, of shape (n_parameters,).
    """
    space = trials.space
    n_rows = len(trials.training)
    rows = np.sort(np.random.default_rng(0).permutation(n_rows)[:_MOST_ROWS])
    objective = Objective(trials, rows)
    try:
        centre = objective.evaluate(values)
        jacobian = _central_jacobian(objective, centre)
    except OutOfRuns:
        return Identifiability.not_checked()

    residuals = np.nan_to_num(centre.residuals)
    noise = max(np.sqrt(np.mean(residuals**2)), _LEAST_NOISE)
    # The Fisher information is scaled up from the sample to all the training rows.
    weight = np.sqrt(n_rows / len(rows)) / noise
    count = trials.training.labels.size
    degrees_of_freedom = max(count - len(space), 1)
    # The fit has shrunk the residuals. And with normal noise, least absolute errors scatter more
    # than least squares do, by the square root of π / 2.
    inefficiency = np.pi / 2 if trials.metric.scale is None else 1
    estimates = Identifiability.of_jacobian(
        space,
        values,
        weight * jacobian,
        on_limit=_is_on_limit(objective, centre) & jacobian.any(0),
        degrees_of_freedom=degrees_of_freedom,
        widening=np.sqrt(inefficiency * count / degrees_of_freedom),
    )
    checked = Examples(take(trials.training.inputs, rows), objective.labels)
    return replace(estimates, fitted_rows=FittedRows(checked, centre.outputs))


def _central_jacobian(objective: Objective, centre: EvaluatedPoint) -> np.ndarray:
    space = objective.space

    def residuals(settings: np.ndarray) -> np.ndarray:
        points = objective.evaluate_all(list(settings))
        # A row that fails at the fitted values has no slopes in any direction.
        return np.where(np.isnan(centre.residuals), 0, [point.residuals for point in points])

    spans = np.full(len(space), _SPAN)
    jacobian, bends = _slopes_and_bends(objective, centre, spans, space.movable)

    # In a wide range, a smooth program may bend within the span. A shorter one is then truer.
    is_bent = (bends > _NEGLIGIBLE_BEND) & ~space.integer
    short_spans = spans * _WANTED_BEND / np.where(is_bent, bends, _WANTED_BEND)
    shorter, shorter_bends = _slopes_and_bends(objective, centre, short_spans, is_bent)
    is_truer = shorter_bends < np.minimum(bends, _LARGEST_SMOOTH_BEND)
    jacobian = np.where(is_truer, shorter, jacobian)
    spans = np.where(is_truer, short_spans, spans)

    # A piecewise constant program may be flat only nearby, so a parameter that showed no effect is
    # tried again with a wider span.
    is_flat = space.movable & ~jacobian.any(0)
    wider = estimate_jacobian(objective, centre, _SPAN_IF_FLAT, is_flat, central=True)
    checked = without_false_effects(jacobian, residuals, space, centre.values, spans * space.width)
    return checked + wider


def _slopes_and_bends(
    objective: Objective, centre: EvaluatedPoint, spans: np.ndarray, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Central differences, and each parameter's bend, which is NaN if it showed no effect."""
    central = estimate_jacobian(objective, centre, spans, free, central=True)
    one_sided = estimate_jacobian(objective, centre, spans, free)  # from the same runs
    sizes = np.linalg.norm(central, axis=0)
    return central, np.linalg.norm(one_sided - central, axis=0) / np.where(sizes, sizes, np.nan)


def _is_on_limit(objective: Objective, centre: EvaluatedPoint) -> np.ndarray:
    """A mask of the parameters that an end of their range may have held back."""
    space = objective.space
    distance_to_end = np.minimum(centre.values - space.low, space.high - centre.values)
    is_at_end = distance_to_end <= _LIMIT_TOLERANCE * space.width
    # An integer at an end does not call for a wider range if the fit is already exact, or if the
    # integer has only two values, which are both ends.
    is_excused = space.integer & (objective.is_exact(centre) | (space.width < 2))
    return is_at_end & space.movable & ~is_excused


def _unidentified_groups(
    jacobian: np.ndarray, covariance: np.ndarray, movable: np.ndarray, on_limit: np.ndarray
) -> list[np.ndarray]:
    """A mask for each group of poorly determined parameters that are correlated with each other."""
    standard_errors = np.sqrt(np.diag(covariance))
    # These are the standard errors that the parameters would each have if the others were known.
    if_others_were_known = 1 / np.sqrt(np.sum(jacobian**2, axis=0) + 1)
    is_wide = standard_errors > _LOOSE_STANDARD_ERROR
    is_mimicked = if_others_were_known < _LEAST_OWN_EFFECT * standard_errors
    is_loose = movable & (is_wide | is_mimicked)
    trades_off = is_loose & (standard_errors > _TRADE_OFF_RATIO * if_others_were_known)
    # A parameter that its range holds back leaves systematic residuals. Those inflate the noise, so
    # its large standard error is reported only if it also trades off against other parameters.
    is_reported = is_loose & (trades_off | ~on_limit)

    least_covariance = _LEAST_CORRELATION * np.outer(standard_errors, standard_errors)
    is_linked = (abs(covariance) > least_covariance) & np.outer(trades_off, trades_off)
    _, group_numbers = connected_components(is_linked)
    return [group_numbers == number for number in np.unique(group_numbers[is_reported])]
