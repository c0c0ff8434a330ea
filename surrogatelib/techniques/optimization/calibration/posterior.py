"""The posterior of the parameters, by Markov chain Monte Carlo through a surrogate.

A chain needs about a hundred thousand evaluations of the likelihood, which few simulators can
afford. But near the fit the residuals are a smooth function of the parameters, so a few hundred
runs teach a surrogate of them, and the chain runs on that:

1. Run the program on settings from the Laplace approximation, widened.
2. Interpolate the residuals, with radial basis functions.
3. Sample the surrogate's posterior with emcee (Foreman-Mackey et al., 2013).
4. Run the program on some of those samples. If its log-likelihoods agree with the surrogate's,
   stop. If not, these runs are just where the surrogate must improve, so add them and go back to 2.
5. Check that the samples have not stopped short on a ridge (`reach`).

The prior is uniform over each range, or over its logarithm if it has that scale. The noise is
normal, with an unknown size for each output, which is integrated out under Jeffreys's prior. The
chain explores the peak that the fit found, and no other. An integer stays at its fitted value.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree
from scipy.stats import norm

from surrogatelib.core.errors import UserError
from surrogatelib.core.spaces.boxes import sobol
from surrogatelib.core.spaces.parameters import ParameterSpace, Setting
from surrogatelib.techniques.optimization.calibration.fit import FittedCurves
from surrogatelib.techniques.optimization.calibration.points import Experiment
from surrogatelib.techniques.optimization.calibration.reach import may_stop_short
from surrogatelib.techniques.optimization.posterior_samples import MOST_DISAGREEMENT, Posterior

DEFAULT_SETTINGS = 500  # for the fit and the posterior together
_MOST_PARAMETERS = 12
_MOST_SAMPLES = 100_000
_SETTINGS_PER_PARAMETER = 10  # in each round
_FEWEST_SETTINGS = 30
_WIDENING = 1.8
_GOOD_AGREEMENT = 0.1  # the standard deviation of the log-likelihood's error

_WALKERS_PER_PARAMETER = 12
_FEWEST_WALKERS = 48
_BURN_IN_STEPS = 200
_STEPS_PER_PARAMETER = 100  # in each round; the last chain may go on
_MOST_EXTENSIONS = 4
_MOST_DRIFT = 0.15  # in the logarithm of the chain's spread, from its first half to its second
_WANTED_INDEPENDENT_SAMPLES = 2000
# A point is left out of the surrogate if its log-likelihood is this far below the best, and enough
# others are nearer. The residuals far out would only make those that matter harder to fit.
_IRRELEVANT_DROP = 60

# It takes points in the coordinates of a `_Whitening`, and gives a number for each.
LogDensity = Callable[[np.ndarray], np.ndarray]


def least_settings(space: ParameterSpace, sample_count: int) -> int:
    """How many settings a posterior needs at least, after a check that it can be drawn."""
    count = int((space.movable & ~space.integer).sum())
    if not 1 <= count <= _MOST_PARAMETERS:
        raise UserError(
            f"a posterior needs from 1 to {_MOST_PARAMETERS} parameters that are not integers; "
            f"got {count}"
        )
    if not (isinstance(sample_count, int | np.integer) and 2 <= sample_count <= _MOST_SAMPLES):
        raise UserError(f"`samples` must be from 2 to {_MOST_SAMPLES:,}; got {sample_count}")
    return 2 * _round_size(count)


def _round_size(parameter_count: int) -> int:
    return max(_FEWEST_SETTINGS, _SETTINGS_PER_PARAMETER * parameter_count)


class _Whitening:
    """Coordinates in which the Laplace approximation is a standard normal distribution."""

    def __init__(self, space: ParameterSpace, centre: np.ndarray, covariance: np.ndarray) -> None:
        self.space = space
        self._centre = centre
        self._free = space.movable & ~space.integer
        self.size = int(self._free.sum())
        # The integers are held, so this is the covariance of the others given those.
        precision = np.linalg.inv(covariance)[np.ix_(self._free, self._free)]
        eigenvalues, directions = np.linalg.eigh(precision)
        self._axes = space.width[self._free, None] * directions / np.sqrt(eigenvalues)

    def settings(self, points: np.ndarray) -> np.ndarray:
        settings = np.tile(self._centre, (len(points), 1))
        settings[:, self._free] += points @ self._axes.T
        return settings

    def is_inside(self, points: np.ndarray) -> np.ndarray:
        settings = self.settings(points)
        return np.all((self.space.low <= settings) & (settings <= self.space.high), axis=1)

    def normal_sample(self, count: int, spread: float, seed: int) -> np.ndarray:
        """An even sample of the part of a normal distribution that is within the ranges."""
        drawn = count
        while True:
            drawn *= 4
            points = spread * norm.ppf(sobol(drawn, self.size, seed).clip(1e-9, 1 - 1e-9))
            inside = points[self.is_inside(points)]
            if len(inside) >= count:
                return inside[:count]
            if drawn > 2**16:  # the ranges are far narrower than the distribution
                drawn, spread = count, spread / 2


class _Likelihood:
    """The log-likelihood of the real program, and a surrogate of it from the runs so far."""

    def __init__(self, experiment: Experiment, frame: _Whitening, redundancy: float) -> None:
        self._experiment = experiment
        self._frame = frame
        masks = list(experiment.points.of_each_output().values())
        # An output with too few points to show its own noise shares it with the others.
        if any(mask.sum() <= 2 * frame.size for mask in masks):
            masks = [np.ones(len(experiment.points), bool)]
        self._masks = masks
        self._redundancy = redundancy
        self._points = np.empty((0, frame.size))
        self._residuals = np.empty((0, len(experiment.points)))

    def _of_residuals(self, residuals: np.ndarray) -> np.ndarray:
        return self._of_outputs([residuals[:, mask] for mask in self._masks])

    def _of_outputs(self, by_output: list[np.ndarray]) -> np.ndarray:
        """With the noise integrated out, n residuals give -n/2 times the log of their squares."""
        total = 0
        for mask, residuals in zip(self._masks, by_output, strict=True):
            # The noise is about 1 by now, unless it is at its floor, as for exact measurements.
            squares = np.maximum(np.sum(residuals**2, axis=1), mask.sum() / 4)
            total -= mask.sum() / 2 * np.log(squares)
        return np.asarray(total / self._redundancy)

    def run(self, points: np.ndarray) -> np.ndarray:
        """Run the program, keep the residuals, and give the log-likelihoods. A failure has NaN."""
        residuals = self._experiment.residuals(self._frame.settings(points))
        self._points = np.vstack([self._points, points])
        self._residuals = np.vstack([self._residuals, residuals])
        return self._of_residuals(residuals)

    def surrogate(self) -> LogDensity:
        """The log-posterior, as far as the runs so far show it."""
        points, first = np.unique(self._points, axis=0, return_index=True)
        residuals = self._residuals[first]
        real = self._of_residuals(residuals)
        has_failed = np.isnan(real)
        best_first = np.argsort(-real)[: (~has_failed).sum()]
        quadratic_terms = math.comb(self._frame.size + 2, 2)
        if len(best_first) < 2 * self._frame.size + 2:
            raise UserError("the program fails too often near the fit to draw a posterior")
        relevant_count = np.sum(real > real[best_first[0]] - _IRRELEVANT_DROP)
        kept = best_first[: max(relevant_count, 3 * quadratic_terms)]
        # Only the length of a vector of residuals matters. The R of a QR decomposition keeps every
        # length, with no more numbers than there are runs.
        parts = [np.linalg.qr(residuals[kept][:, mask].T).R.T for mask in self._masks]
        ends = np.cumsum([part.shape[1] for part in parts])[:-1]
        has_enough = len(kept) >= 1.5 * quadratic_terms
        kernel, degree = ("quintic", 2) if has_enough else ("cubic", 1)
        interpolate = RBFInterpolator(points[kept], np.hstack(parts), kernel=kernel, degree=degree)
        # Where the nearest run failed, the program is taken to fail too.
        tree = KDTree(points)

        def log_density(queries: np.ndarray) -> np.ndarray:
            values = self._of_outputs(np.split(interpolate(queries), ends, axis=1))
            is_allowed = self._frame.is_inside(queries) & ~has_failed[tree.query(queries)[1]]
            return np.where(is_allowed, values, -np.inf)

        return log_density

    def best_points(self, count: int) -> np.ndarray:
        """The runs of the greatest likelihood, repeated if there are too few."""
        real = self._of_residuals(self._residuals)
        best_first = np.argsort(-real)[: max(self._frame.size + 2, np.isfinite(real).sum() // 3)]
        return self._points[np.resize(best_first, count)]


def draw_posterior(
    experiment: Experiment,
    fitted: FittedCurves,
    *,
    count: int,
    redundancy: float = 1,
    seed: int = 0,
) -> Posterior:
    """Take the steps at the top of this module, within the experiment's budget.

    Args:
        experiment: The program and the measurements, whose `noise` has been estimated.
        fitted: The fitted parameters, with their Laplace approximation.
        count: How many samples to return.
        redundancy: How many points carry the information of one. It tempers the likelihood.
        seed: Fixes the runs and the chain.
    """
    import pandas as pd

    spent_before = experiment.spent
    random = np.random.default_rng(seed)
    frame = _Whitening(experiment.space, fitted.values, fitted.uncertainty.covariance)
    likelihood = _Likelihood(experiment, frame, redundancy)
    size = _round_size(frame.size)
    likelihood.run(frame.normal_sample(size, _WIDENING, seed))
    while True:
        log_density = likelihood.surrogate()
        chain = _Chain(log_density, likelihood, frame, random)
        checked = chain.draw(min(size, experiment.settings_left), random)
        errors = likelihood.run(checked) - log_density(checked)
        # An error that all share changes nothing. A failed run counts as an error of 1.
        ran = np.isfinite(errors)
        offsets = np.where(ran, errors - (np.median(errors[ran]) if ran.any() else 0), 1)
        disagreement = float(np.sqrt(np.mean(offsets**2)))
        if disagreement <= _GOOD_AGREEMENT or experiment.settings_left < size // 2:
            break

    if disagreement <= MOST_DISAGREEMENT:
        chain.lengthen()
    settings = frame.settings(chain.draw(count, random))
    independent_samples = min(count, chain.independent_samples)
    if independent_samples and disagreement <= MOST_DISAGREEMENT:
        visited = frame.settings(chain.draw(_WANTED_INDEPENDENT_SAMPLES, random))
        if may_stop_short(experiment, fitted, visited, redundancy):
            independent_samples = 0
    return Posterior(
        samples=pd.DataFrame([dict(Setting(frame.space, values)) for values in settings]),
        independent_samples=independent_samples,
        runs=experiment.spent - spent_before,
        checked_settings=len(checked),
        disagreement=disagreement,
    )


class _Chain:
    """An ensemble of walkers, which move by differential evolution, after their burn-in."""

    def __init__(
        self,
        log_density: LogDensity,
        likelihood: _Likelihood,
        frame: _Whitening,
        random: np.random.Generator,
    ) -> None:
        import emcee

        walker_count = max(_FEWEST_WALKERS, _WALKERS_PER_PARAMETER * frame.size)
        # Each walker starts a little way from one good run towards another, so within the ranges.
        good = likelihood.best_points(walker_count)
        shares = random.uniform(0, 0.1, (walker_count, 1))
        start = emcee.State(good + shares * (random.permutation(good) - good))
        start.random_state = np.random.RandomState(random.integers(2**32)).get_state()
        # The stretch move suits a curved ridge, and differential evolution a straight one.
        moves = [(emcee.moves.DEMove(), 0.7), (emcee.moves.StretchMove(), 0.3)]
        self._sampler = emcee.EnsembleSampler(
            walker_count, frame.size, log_density, moves=moves, vectorize=True
        )
        self._steps = _STEPS_PER_PARAMETER * frame.size
        self._advance(start, _BURN_IN_STEPS + self._steps)

    def _advance(self, start: object, steps: int) -> None:
        with np.errstate(invalid="ignore"):  # emcee subtracts one infinity from another
            self._sampler.run_mcmc(start, steps, skip_initial_state_check=True)

    @property
    def independent_samples(self) -> int:
        """The length of the chain over its autocorrelation time, or 0 if it is still spreading."""
        chain = self._sampler.get_chain(discard=_BURN_IN_STEPS)
        steps, walkers, _ = chain.shape
        early, late = (half.std(axis=(0, 1)) for half in np.array_split(chain, 2))
        with np.errstate(all="ignore"):
            if not np.all(abs(np.log(late / early)) < _MOST_DRIFT):
                return 0
            times = self._sampler.get_autocorr_time(discard=_BURN_IN_STEPS, tol=0)
            # That takes out each walker's own mean, and so misses walkers that are stuck apart.
            times_apart = steps * chain.mean(axis=0).var(axis=0) / chain.var(axis=(0, 1))
        longest = np.nan_to_num([times, times_apart], nan=steps).max()
        return int(steps * walkers / max(1, longest))

    def lengthen(self) -> None:
        """Double the chain until it has enough independent samples, within a limit."""
        for _ in range(_MOST_EXTENSIONS):
            if self.independent_samples >= _WANTED_INDEPENDENT_SAMPLES:
                break
            self._advance(None, self._sampler.iteration)

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        """So many of its points, at random."""
        points = self._sampler.get_chain(discard=_BURN_IN_STEPS, flat=True)
        is_possible = np.isfinite(self._sampler.get_log_prob(discard=_BURN_IN_STEPS, flat=True))
        return random.choice(points[is_possible], count, replace=count > is_possible.sum())
