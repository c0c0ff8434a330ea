"""The autotuner's search, in which a cost model proposes configurations and timings judge them.

A *configuration* says which nodes of a program are *fused* into one compiled *kernel*, and gives
each kernel's *tile*, the shape of the pieces in which it computes its result, and its *block* of
registers. `tune.py` calls this search with a budget of seconds for the *hardware*, which means
compiling and timing.

Simulated annealing on the model, and then timing its results, is the method of Kaufman et al.
(2020). The last step, a local search, is ours.

1. Time the starting configuration.
2. Anneal the fusions on the cost model alone, three times over.
3. Time the results, and keep the fastest.
4. List every small change to the best configuration so far (`moves.py`). Time the changes in order
   of what they may save (`acquisition.py`), and keep each that is faster. After a while list them
   again, until the budget is spent or no change is faster.

Why this is not `surrogatelib.optimize`, which also searches with a surrogate's help:

- The space. `optimize` moves a fixed vector of numbers between bounds. Here the fusions decide
  which kernels exist, and so how many tiles there are to choose, and of what shapes. And a fusion
  is legal or not depending on the other fusions.
- The budget. `optimize` counts runs, and trains its surrogate on runs of the program at hand. Here
  the budget is some seconds, which buy a hundred runs or so: too few to learn from. So the model is
  trained beforehand, on other programs. Nor do runs cost the same: most of a run's cost is in
  compiling the kernels that are new.
- The measurements. For `optimize`, a run measures one point. Here a run gives a time for every
  kernel, and that time is reused in every configuration that has the kernel. Many configurations
  are thus judged without being run at all.
"""

import itertools
import math
import random
import time
from collections.abc import Iterator

from surrogatelib.core.timing import Deadline
from surrogatelib.tensor.autotune.acquisition import by_acquisition
from surrogatelib.tensor.autotune.annealing import anneal
from surrogatelib.tensor.autotune.cached_model import CachedCostModel
from surrogatelib.tensor.autotune.moves import (
    Change,
    flip_random_fusion,
    neighbouring_configurations,
)
from surrogatelib.tensor.backend.hardware import HardwareEvaluator
from surrogatelib.tensor.ir.fusion import Configuration, kernels_of, with_kernels
from surrogatelib.tensor.ir.graph import Graph
from surrogatelib.tensor.ir.twins import decisions

# Each configuration that is the best so far, with its measured microseconds.
Improvements = Iterator[tuple[Configuration, float]]

_ANNEALING_RUNS = 3
# One run of annealing makes this many moves for each decision on fusion.
_STEPS_PER_DECISION = 25
# At the start of annealing, a slowdown by this fraction of an average decision's share of the time
# is accepted 37% of the time. For a program with 25 decisions, that is a slowdown of 2%.
_TEMPERATURE = 0.5
# Listing the changes to a large program takes seconds. So each list serves for this many times as
# long as it took to make.
_HARDWARE_SECONDS_PER_LISTING_SECOND = 2
# Once this share of the budget is spent, no result of annealing but the first is timed.
_BUDGET_SHARE_FOR_ANNEALED = 0.3


def search_with_model(
    hardware: HardwareEvaluator,
    start: Configuration,
    model: CachedCostModel,
    seed: int,
    model_seconds: float = math.inf,
) -> Improvements:
    """Search for the fastest configuration of a program, in the steps that this module lists.

    Args:
        hardware: Has the program's graph, and the budget for compiling and timing.
        start: The configuration to start from.
        model: Predicts the times of kernels.
        seed: Fixes the annealing's random choices.
        model_seconds: Annealing may take half of this, and so may one listing of changes. They use
            none of the hardware's budget. The whole search ends at about this plus one and a half
            times that budget, even if some of the budget is left.

    Yields:
        Each configuration that is the best so far, with its microseconds. The first is `start`.
    """
    relisting_seconds = hardware.budget_seconds / _HARDWARE_SECONDS_PER_LISTING_SECOND
    deadline = Deadline.after(hardware.budget_seconds + model_seconds + relisting_seconds)
    best = start
    yield best, hardware.evaluate(best)
    if not hardware.has_time_left:
        return

    annealed = _anneal_several(hardware.graph, start.fused, model, seed, model_seconds / 2)
    seconds_for_annealed = _BUDGET_SHARE_FOR_ANNEALED * hardware.budget_seconds
    for rank, candidate in enumerate(annealed):
        if rank > 0 and hardware.spent_seconds >= seconds_for_annealed:
            break
        if _is_faster(candidate, best, hardware):
            best = candidate
            yield best, hardware.evaluate(best)

    donors = [start, *annealed]  # A change may copy the fusions of a kernel from one of these.
    while hardware.has_time_left and not deadline.has_passed:
        centre = best
        listing_deadline = Deadline.after(min(model_seconds / 2, deadline.seconds_left))
        for best in _sweep(centre, donors, model, hardware, listing_deadline):
            yield best, hardware.evaluate(best)
        if best is centre:
            return


def _anneal_several(
    graph: Graph, start: frozenset[int], model: CachedCostModel, seed: int, seconds: float
) -> list[Configuration]:
    """Anneal several times, and list the results, with the one predicted fastest first."""
    rng = random.Random(seed)
    seconds_per_run = seconds / _ANNEALING_RUNS
    results = [
        _anneal_fusions(graph, start, model, rng, seconds_per_run) for _ in range(_ANNEALING_RUNS)
    ]

    def predicted_microseconds(configuration: Configuration) -> float:
        return sum(model.predict(list(kernels_of(graph, configuration).values())))

    return sorted(results, key=predicted_microseconds)


def _anneal_fusions(
    graph: Graph, start: frozenset[int], model: CachedCostModel, rng: random.Random, seconds: float
) -> Configuration:
    """Anneal on the model, for a number of steps that grows with the graph, or for `seconds`."""
    decision_count = len(decisions(graph))
    total_steps = _STEPS_PER_DECISION * decision_count
    steps = itertools.count()
    started = time.monotonic()

    def fraction_done() -> float:
        if total_steps == 0:
            return 1
        # `anneal` calls this once before each move, so the calls count the steps.
        fraction_of_steps = next(steps) / total_steps
        fraction_of_time = (time.monotonic() - started) / seconds
        return max(fraction_of_steps, fraction_of_time)

    improvements = anneal(
        start,
        cost=lambda fused: model.program_microseconds(graph, fused),
        propose=lambda fused: flip_random_fusion(graph, fused, rng),
        fraction_done=fraction_done,
        temperature=_TEMPERATURE / max(decision_count, 1),
        rng=rng,
    )
    best_fused, _microseconds = list(improvements)[-1]
    return with_kernels(graph, best_fused, model.best_kernel)


def _sweep(
    centre: Configuration,
    donors: list[Configuration],
    model: CachedCostModel,
    hardware: HardwareEvaluator,
    listing_deadline: Deadline,
) -> Iterator[Configuration]:
    """List the changes to `centre` once, try the most promising, and yield each improvement.

    Changes to different kernels are independent, so one list serves for several improvements.
    """
    started = time.monotonic()
    changes = []
    for neighbour in neighbouring_configurations(centre, donors, model, hardware):
        change = Change.between(hardware.graph, centre, neighbour)
        if change.added or change.dropped:
            changes.append(change)
        if listing_deadline.has_passed:
            break
    listing_seconds = time.monotonic() - started
    list_again_at = hardware.spent_seconds + _HARDWARE_SECONDS_PER_LISTING_SECOND * listing_seconds

    best = centre
    for change in by_acquisition(centre, changes, model, hardware):
        candidate = change.applied_to(hardware.graph, best)
        if candidate is not None and _is_faster(candidate, best, hardware):
            best = candidate
            yield best
        if best is not centre and hardware.spent_seconds >= list_again_at:
            return


def _is_faster(candidate: Configuration, best: Configuration, hardware: HardwareEvaluator) -> bool:
    """Whether the candidate measures faster than the best so far.

    The candidate is evaluated first, since its run also updates the times of the kernels that the
    two share.
    """
    candidate_microseconds = hardware.evaluate(candidate)
    return candidate_microseconds < hardware.evaluate(best)
