"""Surrogate optimization in rounds, each of which trusts its surrogate only nearby."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from surrogatelib.core.binding import Binding
from surrogatelib.core.schedules import Schedule
from surrogatelib.techniques.descent import Region, descend, fit_surrogate, label_samples, predict
from surrogatelib.techniques.search import PRICE_OF_A_CHANGE, neighbour
from surrogatelib.techniques.trials import Trials, row_errors

_FIRST_RADIUS, _LAST_RADIUS = 3.0, 1.0
_TRUST = 2  # how many radii the descent may go
_MOVED_A_STEP = 0.3, 4.0  # a sample moves about this many of the parameters that one step reads
_STEPS_A_DESCENT = 400
_MOST_BYTES = 10**9  # for one round's samples
_BATCH = 256
_RATE = 0.05
# Rounding thousands of fractions at once undoes much of a descent. So it goes on under a growing
# penalty on fractions, and the parameters make up for one another as they settle on integers.
_SNAPS = (0.04, 0.12, 0.4, 1.2)


@dataclass(frozen=True)
class _Point:
    values: np.ndarray
    outputs: np.ndarray
    error: float


def descend_in_rounds(
    trials: Trials, binding: Binding, rounds: int, evaluations: int, seed: int = 0
) -> None:
    """Spend about this many evaluations, and mark what each round's descent gave, once rounded.

    A round starts from the result of the one before, unless that was worse in the real program.
    """
    checks = len(trials.training) + len(trials.validation)
    samples = (evaluations - len(trials.training)) // rounds - checks
    samples = min(samples, _MOST_BYTES * len(trials.training) // binding.encoded.values.nbytes)
    reads = binding.readers(len(trials.space)).lengths
    best, network, caution = _judge(trials, trials.space.default), None, 1.0
    for number, radius in enumerate(np.geomspace(_FIRST_RADIUS, _LAST_RADIUS, rounds)):
        random = np.random.default_rng([seed, number])
        draw = _sampler(trials, best.values, binding.slots.shape[1], radius * caution)
        labelled = label_samples(trials, binding, draw, samples, random)
        network, fit = fit_surrogate(binding, labelled, seed, network)
        values, notes = _descend(
            trials, binding, network, best, _TRUST * radius * caution, reads, seed + number
        )
        point = _judge(trials, values)
        trials.mark(
            f"round {number + 1}", values, surrogate_mape=fit, **notes, training_mape=point.error
        )
        if point.error < best.error:
            best = point
        else:
            caution /= 2


def _judge(trials: Trials, values: np.ndarray) -> _Point:
    outputs = trials.outputs(values)
    return _Point(values, outputs, float(row_errors(outputs, trials.training.labels).mean()))


def _sampler(trials: Trials, centre: np.ndarray, room: int, radius: float) -> Callable:
    def draw(random: np.random.Generator) -> np.ndarray:
        return neighbour(trials, centre, random.uniform(*_MOVED_A_STEP) / room, radius, random)

    return draw


def _descend(
    trials: Trials,
    binding: Binding,
    network: torch.nn.Module,
    centre: _Point,
    radius: float,
    reads: np.ndarray,
    seed: int,
) -> tuple[np.ndarray, dict[str, float]]:
    """The rounded values, and the errors that the surrogate promised before and after rounding."""
    space, rows = trials.space, len(trials.training)
    # We know how far off the surrogate is at the centre, so its targets are moved by as much.
    with np.errstate(all="ignore"):
        bias = predict(network, binding, centre.values) / centre.outputs
    targets = trials.training.labels * np.where(np.isfinite(bias) & (bias > 0), bias, 1)

    step = space.step(centre.values)
    reach = np.where(space.integer, np.ceil(radius * step), radius * step)
    region = Region(
        centre.values,
        low=np.maximum(centre.values - reach, space.low),
        high=np.minimum(centre.values + reach, space.high),
        scale=np.where(step > 0, step, 1),
        home=space.default,
        pull=space.integer * PRICE_OF_A_CHANGE * centre.error / rows,
    )
    schedule = Schedule(math.ceil(_STEPS_A_DESCENT / math.ceil(rows / _BATCH)), _BATCH, _RATE)
    free = values = descend(network, binding, targets, region, schedule, seed)
    for snap in _SNAPS if space.integer.any() else ():
        weights = space.integer * snap * centre.error * reads / rows / region.scale
        values = descend(
            network, binding, targets, replace(region, start=values, snap=weights), schedule, seed
        )
    values = space.nearest(values)
    return values, {
        name: float(row_errors(predict(network, binding, each), targets).mean())
        for name, each in (("promised_mape", free), ("rounded_mape", values))
    }
