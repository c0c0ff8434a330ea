"""Run and cache the searches with which the book compares autotuners.

An autotuner searches for a tensor program's fastest *configuration*: which operations are fused
into one compiled kernel, and the tile in which each kernel computes its result. The library's
`search_with_model` is guided by a learned cost model. The baseline, `search_on_hardware`, is
defined here, and uses measurements alone.
"""

import json
import random
from typing import NamedTuple

import numpy as np

from surrogatebook.studies.tensor.sampling import random_fusion
from surrogatelib.core.io.store import cached_array
from surrogatelib.core.machine import cpu_name
from surrogatelib.tensor.autotune.annealing import anneal
from surrogatelib.tensor.autotune.cached_model import CachedCostModel
from surrogatelib.tensor.autotune.default import (
    default_configuration,
    default_kernel,
    with_default_tiles,
)
from surrogatelib.tensor.autotune.moves import (
    flip_random_fusion,
    neighbouring_kernels,
    with_other_fusions,
    with_other_kernel,
)
from surrogatelib.tensor.autotune.search import Improvements, search_with_model
from surrogatelib.tensor.backend.hardware import HardwareEvaluator, open_hardware
from surrogatelib.tensor.cost.dataset import read_splits
from surrogatelib.tensor.ir.fusion import Configuration, kernels_of
from surrogatelib.tensor.ir.graph import Graph, compact_json

# Raise this when a search changes, so that its cached results are not reused.
_SEARCH_VERSION = 3
# At the start of annealing, a slowdown by this fraction is accepted 37% of the time.
_TEMPERATURE = 0.003
# A move is idle if all its kernels have been timed, so that it spends none of the budget. After
# this many idle moves in a row the search ends, since it might otherwise never do so.
_MAX_IDLE_MOVES = 300
# The model's work is not charged to the budget, but it is limited, as in `tensor.tune`.
_MODEL_SECONDS = 20


class SearchWinner(NamedTuple):
    """The configuration that one search found fastest, and how many configurations it ran."""

    configuration: Configuration
    evaluations: int


def autotuning_programs() -> list[str]:
    """The names of the six test programs of the random split on which the book runs searches."""
    return read_splits()["autotuned"]


def starting_point(graph: Graph, start: str, seed: int) -> Configuration:
    """Make a search's first configuration, as `start` says: "default" or "random".

    A random start has random fusions, drawn with the `seed`, and their default tiles.
    """
    if start == "default":
        return default_configuration(graph)
    return with_default_tiles(graph, random_fusion(graph, random.Random(seed)))


def run_search(
    graph: Graph, start: Configuration, model: CachedCostModel | None, seconds: float, seed: int
) -> SearchWinner:
    """Run one search, or recall it from the cache.

    Every search starts a new process, so none is helped by what another compiled or timed.

    Args:
        graph: The program's graph.
        start: The configuration to start from.
        model: The cost model. With None, the search is `search_on_hardware`.
        seconds: The budget for compiling and timing.
        seed: Fixes the search's random choices.
    """

    def search_as_json() -> np.ndarray:
        with open_hardware(graph, seconds) as hardware:
            if model is None:
                improvements = search_on_hardware(hardware, start, seed)
            else:
                improvements = search_with_model(hardware, start, model, seed, _MODEL_SECONDS)
            best, _microseconds = list(improvements)[-1]
        return np.array(compact_json([best.to_json(), hardware.evaluations]))

    # The model's ONNX file holds its weights, and so identifies the model in the cache key.
    onnx_graph = None if model is None else model.model.graph
    key = (_SEARCH_VERSION, cpu_name(), graph, start.to_json(), onnx_graph, seconds, seed)
    winner, evaluations = json.loads(cached_array("sweeps", key, search_as_json).item())
    return SearchWinner(Configuration.from_json(winner), evaluations)


def search_on_hardware(
    hardware: HardwareEvaluator, start: Configuration, seed: int
) -> Improvements:
    """Search by simulated annealing on measurements alone, until the budget is spent.

    Yields:
        Each configuration that is the best so far, with its microseconds. The first is `start`.
    """
    rng = random.Random(seed)
    last_spent_seconds = 0.0
    idle_moves = 0

    def fraction_done() -> float:
        nonlocal last_spent_seconds, idle_moves
        if hardware.spent_seconds == last_spent_seconds:
            idle_moves += 1
        else:
            idle_moves = 0
        last_spent_seconds = hardware.spent_seconds
        if idle_moves >= _MAX_IDLE_MOVES:
            return 1
        return hardware.spent_seconds / hardware.budget_seconds

    return anneal(
        start,
        cost=hardware.evaluate,
        propose=lambda configuration: _random_move(configuration, hardware, rng),
        fraction_done=fraction_done,
        temperature=_TEMPERATURE,
        rng=rng,
    )


def _random_move(
    configuration: Configuration, hardware: HardwareEvaluator, rng: random.Random
) -> Configuration:
    """Change a fusion half of the time, and otherwise the tile or the block of one kernel.

    That kernel is drawn in proportion to its time, since a slow kernel has more to gain.
    """
    graph = hardware.graph
    kernels = kernels_of(graph, configuration)
    if graph.fusible and rng.random() < 0.5:
        fused = flip_random_fusion(graph, configuration.fused, rng)
        return with_other_fusions(graph, fused, kernels.values(), default_kernel)
    microseconds = [hardware.kernel_microseconds(kernel) for kernel in kernels.values()]
    (kernel,) = rng.choices(list(kernels.values()), weights=microseconds)
    neighbour = rng.choice(neighbouring_kernels(kernel) or [kernel])
    return with_other_kernel(configuration, kernels, neighbour)
