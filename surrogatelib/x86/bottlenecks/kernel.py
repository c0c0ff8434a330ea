"""The compiled loop that finds many blocks' bounds. `analysis` calls it as a `NativeKernel`."""

from typing import Any

import numpy as np
from numba import carray

from surrogatelib.x86.bottlenecks.chains import greatest_cycle_mean, link_origins, relax
from surrogatelib.x86.bottlenecks.graph import build_graph
from surrogatelib.x86.bottlenecks.layout import (
    DISPATCH_WIDTH,
    EARLY_READ,
    EDGE,
    OPERAND,
    SUMMARY,
    USAGE,
    PackedCosts,
    Workspace,
)
from surrogatelib.x86.isa.decoding import RECORD
from surrogatelib.x86.numba_tools import inlined

_NEVER = -1


def entry(pointers: Any, lengths: Any) -> None:
    """Give the arguments their types, and summarise each block. `analysis` lists them in order."""
    records = carray(pointers[0], lengths[0], RECORD)
    starts = carray(pointers[1], lengths[1], np.int64)
    usage_ids = carray(pointers[2], lengths[2], np.uint16)
    summaries = carray(pointers[3], lengths[3], SUMMARY)
    set_count = lengths[4]
    port_loads = carray(pointers[5], (lengths[5], set_count), np.float32)
    costs = PackedCosts(
        carray(pointers[6], lengths[6], np.uint16),
        carray(pointers[7], lengths[7], USAGE),
        carray(pointers[8], lengths[8], OPERAND),
        carray(pointers[9], (lengths[9], set_count), np.float32),
        carray(pointers[10], lengths[10], np.int64),
    )
    space = Workspace(
        carray(pointers[11], lengths[11], np.int32),
        carray(pointers[12], lengths[12], np.int32),
        carray(pointers[13], lengths[13], np.int32),
        carray(pointers[14], lengths[14], np.int32),
        carray(pointers[15], lengths[15], EDGE),
        carray(pointers[16], lengths[16], EARLY_READ),
        carray(pointers[17], lengths[17], EDGE),
        carray(pointers[18], lengths[18], np.int64),
        carray(pointers[19], lengths[19], np.uint32),
        carray(pointers[20], lengths[20], np.int64),
        carray(pointers[21], lengths[21], np.int64),
        carray(pointers[22], (lengths[22], 2), np.int64),
    )
    for block in range(len(summaries)):
        rows = slice(starts[block], starts[block + 1])
        _add_up_costs(usage_ids[rows], costs, summaries[block], port_loads[block])
        summaries[block].dispatch = _dispatch_bound(usage_ids[rows], costs, space.visits)
        _follow_chains(records[rows], usage_ids[rows], costs, space, summaries[block])


@inlined
def _add_up_costs(
    usage_ids: np.ndarray, costs: PackedCosts, summary: Any, port_loads: np.ndarray
) -> None:
    """Add each instruction's costs to the block's totals, and find the port bound."""
    micro_ops = latencies = loads = stores = 0
    for usage_id in usage_ids:
        usage = costs.usages[usage_id]
        micro_ops += usage.micro_ops
        latencies += usage.latency
        loads += usage.loads
        stores += usage.stores
        for port_set in range(len(port_loads)):
            port_loads[port_set] += costs.port_loads[usage.port_row, port_set]
    summary.instructions = len(usage_ids)
    summary.micro_ops = micro_ops
    summary.latencies = latencies
    summary.loads = loads
    summary.stores = stores

    busiest = np.float32(0)
    for load in port_loads:
        busiest = max(busiest, load)
    summary.ports = busiest


@inlined
def _dispatch_bound(usage_ids: np.ndarray, costs: PackedCosts, visits: np.ndarray) -> float:
    """The cycles per iteration that dispatch takes, with the slots that go to waste.

    An instruction whose micro-ops do not fit into what is left of a cycle waits for the next. So
    the waste depends on how many slots are in use when an iteration begins. Iterations are run
    until that number repeats, and those in between give the mean.
    """
    width = costs.settings[DISPATCH_WIDTH]
    has_only_single_slots = True
    for usage_id in usage_ids:
        has_only_single_slots &= costs.usages[usage_id].micro_ops == 1
    if has_only_single_slots:  # then none is wasted
        return len(usage_ids) / width

    visits[:] = _NEVER
    iteration = 0
    cycle = 0
    in_use = 0
    while visits[in_use, 0] == _NEVER:
        visits[in_use, 0] = iteration
        visits[in_use, 1] = cycle
        for usage_id in usage_ids:
            micro_ops = costs.usages[usage_id].micro_ops
            must_wait = in_use + min(micro_ops, width) > width
            in_use = (width if must_wait else in_use) + micro_ops
            while in_use >= width:
                in_use -= width
                cycle += 1
        iteration += 1
    return (cycle - visits[in_use, 1]) / (iteration - visits[in_use, 0])


@inlined
def _follow_chains(
    records: np.ndarray, usage_ids: np.ndarray, costs: PackedCosts, space: Workspace, summary: Any
) -> None:
    """Find the chain bound, and the other facts about the block's dependences."""
    edge_count, carried_count = build_graph(records, usage_ids, costs, space)
    edges = space.edges[:edge_count]
    carried = space.carried[:carried_count]
    starts = space.starts[: len(records)]
    summary.edges = edge_count
    summary.carried_edges = carried_count
    tight_edges = 0
    for edge in edges:
        tight_edges += edge.delay == 0
    for edge in carried:
        tight_edges += edge.delay == 0
    summary.tight_edges = tight_edges

    starts[:] = 0
    relax(starts, edges)
    waiting = path = store_path = 0
    for position in range(len(starts)):
        start = starts[position]
        waiting += start
        path = max(path, start + space.latencies[position])
        store_path = max(store_path, start * costs.usages[usage_ids[position]].stores)
    summary.waiting = waiting
    summary.path = path
    summary.store_path = store_path

    origin_count, longest = link_origins(starts, edges, carried, space)
    summary.carried_path = longest
    summary.chain = greatest_cycle_mean(space.distances, origin_count, space.walks)
