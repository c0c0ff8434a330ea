"""The searches, on a stand-in for the hardware whose times are the counted cycles."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pytest

from surrogatebook.studies.tensor.searches import search_on_hardware
from surrogatelib.core.program import Outputs
from surrogatelib.core.timing import using_clock
from surrogatelib.tensor import (
    CachedCostModel,
    Configuration,
    count_work,
    default_configuration,
    kernels_of,
    load_cost_model,
    load_graphs,
    with_default_tiles,
)
from surrogatelib.tensor.autotune.annealing import anneal
from surrogatelib.tensor.autotune.moves import Change, neighbouring_kernels, with_other_kernel
from surrogatelib.tensor.autotune.search import search_with_model
from surrogatelib.tensor.backend.hardware import HardwareEvaluator

GRAPH = load_graphs()["formula-2"]


def counted(rows, given):
    times = np.ones((1, len(GRAPH.nodes) + 1))
    configuration = Configuration.from_json(json.loads(given["configuration"]))
    for at, kernel in kernels_of(GRAPH, configuration).items():
        times[0, at] = count_work(kernel).cycles / 3500
    return Outputs(times, {}, seconds=np.array([0.3]))


def test_annealing_leaves_a_dead_end_that_descent_does_not():
    costs = [10, 10.5, 10.5, 5]

    def best_state_and_cost(temperature):
        rng = random.Random(0)
        fractions = iter(np.linspace(0, 1, 300))
        improvements = anneal(
            0,
            cost=lambda state: costs[state],
            propose=lambda state: min(max(state + rng.choice([-1, 1]), 0), 3),
            fraction_done=lambda: next(fractions),
            temperature=temperature,
            rng=rng,
        )
        return list(improvements)[-1]

    assert best_state_and_cost(temperature=0) == (0, 10)
    assert best_state_and_cost(temperature=0.1) == (3, 5)


@pytest.mark.parametrize("with_model", [False, True])
def test_a_search_improves_within_its_budget(with_model):
    hardware = HardwareEvaluator(GRAPH, counted, budget_seconds=10)
    start = with_default_tiles(GRAPH, frozenset())
    if with_model:
        improvements = search_with_model(hardware, start, CachedCostModel(load_cost_model()), 0)
    else:
        improvements = search_on_hardware(hardware, start, 0)
    times = [time for _, time in improvements]
    assert times == sorted(times, reverse=True)
    assert times[-1] < 0.8 * times[0]
    assert 1 < hardware.evaluations <= 10 / 0.3


def test_a_run_that_ends_past_the_budget_does_not_count():
    hardware = HardwareEvaluator(GRAPH, counted, budget_seconds=0.5)
    default = default_configuration(GRAPH)
    first = hardware.evaluate(default)
    assert hardware.evaluate(with_default_tiles(GRAPH, frozenset())) == np.inf
    assert hardware.evaluate(default) == first < np.inf


def test_changes_to_different_kernels_add_up_and_a_second_to_one_kernel_is_dropped():
    start = with_default_tiles(GRAPH, frozenset())
    kernels = kernels_of(GRAPH, start)
    first, *_, last = dict.fromkeys(kernels.values())
    new = [*neighbouring_kernels(first)[:2], neighbouring_kernels(last)[0]]
    one, rival, other = (
        Change.between(GRAPH, start, with_other_kernel(start, kernels, kernel)) for kernel in new
    )
    both = other.applied_to(GRAPH, one.applied_to(GRAPH, start))
    assert set(kernels_of(GRAPH, both).values()) ^ set(kernels.values()) == {
        first,
        last,
        new[0],
        new[2],
    }
    assert rival.applied_to(GRAPH, both) is None


def test_a_search_whose_time_is_up_lists_no_changes_though_its_budget_is_left():
    hardware = HardwareEvaluator(GRAPH, counted, budget_seconds=100)
    clock = SimpleNamespace(monotonic=lambda: 1000 * hardware.evaluations)
    start = with_default_tiles(GRAPH, frozenset())
    with using_clock(clock):
        list(search_with_model(hardware, start, CachedCostModel(load_cost_model()), 0, 0.01))
    assert hardware.evaluations <= 4  # the start, and three results of annealing
