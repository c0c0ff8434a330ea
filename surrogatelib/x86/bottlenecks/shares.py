"""Divide a block's bounds among its instructions, for `x86 explain` and for `Flow`.

An instruction's share of a port's load, or of dispatch, is in the table. Its share of the chain
bound takes a search: `chains` gives only the length of the longest cycle, and here it is traced.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from surrogatelib.x86.bottlenecks.analysis import BlockBounds, workspace_for
from surrogatelib.x86.bottlenecks.chains import greatest_cycle_mean, link_origins, relax, start_from
from surrogatelib.x86.bottlenecks.costs import CpuCosts
from surrogatelib.x86.bottlenecks.graph import build_graph
from surrogatelib.x86.bottlenecks.layout import PackedCosts, Workspace


@dataclass(frozen=True, kw_only=True)
class BoundShares:
    """Each instruction's part in its block's bounds, in cycles per iteration.

    A leading `lock` prefix counts as an instruction, as in `BlockBounds.records`.

    Fields:
        dispatch: Its micro-ops' part of the dispatch bound, with their part of the wasted slots.
        chain: The time from its start to that of the next instruction on the longest chain.
        path: The same for the longest chain within one iteration, which is no bound.
        port_rows: Its row of `PackedCosts.port_loads`, which is its part of each set's load.
    """

    dispatch: np.ndarray
    chain: np.ndarray
    path: np.ndarray
    port_rows: np.ndarray


def bound_shares(bounds: BlockBounds, costs: CpuCosts) -> BoundShares:
    """Divide the bounds. Over a block, each kind of share adds up to that bound."""
    usages = costs.packed.usages[bounds.usage_ids]
    summaries = bounds.summaries
    cycles_per_micro_op = summaries["dispatch"] / np.maximum(summaries["micro_ops"], 1)
    space = workspace_for(bounds.starts, costs)
    chain, path = _chain_shares(
        bounds.records, bounds.starts, bounds.usage_ids, costs.packed, space
    )
    return BoundShares(
        dispatch=usages["micro_ops"] * np.repeat(cycles_per_micro_op, np.diff(bounds.starts)),
        chain=chain,
        path=path,
        port_rows=usages["port_row"],
    )


@njit(cache=True, nogil=True)
def _chain_shares(
    records: np.ndarray,
    starts: np.ndarray,
    usage_ids: np.ndarray,
    costs: PackedCosts,
    space: Workspace,
) -> tuple[np.ndarray, np.ndarray]:
    """Each instruction's share of its block's longest cycle, and of its longest path."""
    shares = np.zeros(len(records))
    path_shares = np.zeros(len(records))
    for block in range(len(starts) - 1):
        rows = slice(starts[block], starts[block + 1])
        edge_count, carried_count = build_graph(records[rows], usage_ids[rows], costs, space)
        edges = space.edges[:edge_count]
        carried = space.carried[:carried_count]
        earliest = space.starts[: rows.stop - rows.start]
        if len(earliest):
            _trace_path(earliest, edges, space.latencies, path_shares[rows])

        count, _ = link_origins(earliest, edges, carried, space)
        mean = greatest_cycle_mean(space.distances, count, space.walks)
        if mean == 0:
            continue

        cycle = _critical_cycle(space.distances, count, mean)
        for step in range(len(cycle)):
            source = space.origins[cycle[step - 1]]
            target = space.origins[cycle[step]]
            start_from(source, earliest, edges, carried)
            first = _trace_back(target, earliest, edges, 1 / len(cycle), shares[rows])
            shares[rows.start + source] += earliest[first] / len(cycle)  # the carried edge's delay
    return shares, path_shares


@njit
def _trace_path(
    earliest: np.ndarray, edges: np.ndarray, latencies: np.ndarray, shares: np.ndarray
) -> None:
    """Give each instruction on the longest chain within one iteration its delay."""
    earliest[:] = 0
    relax(earliest, edges)
    last = 0
    for position in range(len(earliest)):
        if earliest[position] + latencies[position] > earliest[last] + latencies[last]:
            last = position
    shares[last] = latencies[last]
    _trace_back(last, earliest, edges, 1.0, shares)


@njit
def _critical_cycle(distances: np.ndarray, count: int, mean: float) -> list[int]:
    """List the origins round a cycle whose mean distance is `mean`, the greatest that there is.

    With the mean taken off each step, such a cycle has a length of 0 and none is longer. So the
    algorithm of Floyd and Warshall finds the longest way between any two origins.
    """
    excess = np.empty((count, count))
    for source in range(count):
        for target in range(count):
            excess[source, target] = distances[source * count + target] - mean
    longest = excess.copy()
    for middle in range(count):
        for source in range(count):
            for target in range(count):
                by_middle = longest[source, middle] + longest[middle, target]
                longest[source, target] = max(longest[source, target], by_middle)

    # A step is on a critical cycle if it and the longest way back have a length of 0 together.
    following = np.zeros(count, np.int64)
    origin = 0
    for source in range(count):
        best = -np.inf
        for target in range(count):
            way_back = 0.0 if target == source else longest[target, source]
            if excess[source, target] + way_back > best:
                best = excess[source, target] + way_back
                following[source] = target
        if longest[source, source] > longest[origin, origin]:
            origin = source

    for _ in range(count):  # after so many steps, the walk is going round its cycle
        origin = following[origin]
    cycle = [origin]
    while following[cycle[-1]] != origin:
        cycle.append(following[cycle[-1]])
    return cycle


@njit
def _trace_back(
    last: int, earliest: np.ndarray, edges: np.ndarray, weight: float, shares: np.ndarray
) -> int:
    """Give each instruction on the longest chain to `last` its weighted delay. Return the first."""
    position = last
    for edge in edges[::-1]:
        is_tight = earliest[edge.producer] + edge.delay == earliest[position]
        if edge.consumer == position and is_tight:
            position = edge.producer
            shares[position] += weight * edge.delay
    return position
