"""Find the longest chains of dependences in a block's graph, which `graph` has built.

A chain that limits a loop leads from an instruction back to itself in a later iteration. So it
passes through an *origin*, which is an instruction whose result the next iteration reads.

1. For each origin, find the longest chain to each origin of the next iteration. Edges point
   forwards, so one pass over them does that.
2. Those distances make a small graph, in which one step is one iteration. The cycle with the
   greatest mean distance is the bound. Karp's algorithm (1978) finds that mean exactly.
"""

from typing import Any

import numpy as np

from surrogatelib.x86.bottlenecks.layout import Workspace
from surrogatelib.x86.numba_tools import inlined

# The length of a chain that does not exist. Adding delays to it, or itself, leaves it negative.
UNREACHED = -(2**50)


@inlined
def relax(starts: np.ndarray, edges: np.ndarray) -> None:
    """Delay each instruction's start until its producers allow it."""
    for edge in edges:
        starts[edge.consumer] = max(starts[edge.consumer], starts[edge.producer] + edge.delay)


@inlined
def start_from(origin: int, starts: np.ndarray, edges: np.ndarray, carried: np.ndarray) -> None:
    """Set `starts` to the longest chain to each instruction from `origin`, an iteration earlier."""
    starts[:] = UNREACHED
    for edge in carried:
        delay = edge.delay if edge.producer == origin else UNREACHED
        starts[edge.consumer] = max(starts[edge.consumer], delay)
    relax(starts, edges)


@inlined
def link_origins(
    starts: np.ndarray, edges: np.ndarray, carried: np.ndarray, space: Workspace
) -> tuple[int, int]:
    """Fill in `origins` and `distances`. Return the number of origins, and the longest chain."""
    count = 0
    for edge in carried:
        is_new = True
        for index in range(count):
            is_new &= space.origins[index] != edge.producer
        if is_new:
            space.origins[count] = edge.producer
            count += 1

    longest = 0
    for source in range(count):
        start_from(space.origins[source], starts, edges, carried)
        for target in range(count):
            space.distances[source * count + target] = starts[space.origins[target]]
        for start in starts:
            longest = max(longest, start)
    return count, longest


@inlined
def greatest_cycle_mean(distances: np.ndarray, count: int, walks: np.ndarray) -> Any:
    """Karp's algorithm: the greatest mean distance round any cycle, or 0 if there is no cycle.

    Args:
        distances: A matrix of `count` rows and columns, one row after another.
        walks: Room for `count + 1` rows. Row k gets the longest walk of k steps to each node.
    """
    walks[:count] = 0
    for steps in range(1, count + 1):
        for target in range(count):
            longest = UNREACHED
            for source in range(count):
                before = walks[(steps - 1) * count + source]
                longest = max(longest, before + distances[source * count + target])
            walks[steps * count + target] = longest

    greatest = 0.0
    for node in range(count):
        whole_walk = walks[count * count + node]
        if whole_walk < 0:
            continue
        least = np.inf
        for steps in range(count):
            least = min(least, (whole_walk - walks[steps * count + node]) / (count - steps))
        greatest = max(greatest, least)
    return greatest
