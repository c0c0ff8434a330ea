"""Decide what limits a block, from its bounds and from the built-in simulator's run of it.

1. If the chain bound is above the other two, the chain is the bottleneck.
2. Otherwise, if the block runs at about its port or its dispatch bound, that is.
3. Otherwise no bound explains the time, and the simulator's timeline decides. If some instruction
   is nearly always waiting for a port, the ports are the bottleneck. If not, the CPU is waiting for
   results, and cannot look far enough ahead to overlap the chains within each iteration.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from surrogatelib.x86.bottlenecks.analysis import BlockBounds, start_up_cycles
from surrogatelib.x86.bottlenecks.packing import port_sets_of
from surrogatelib.x86.simulator.builtin import Simulator
from surrogatelib.x86.simulator.tables.table import Table

CHAIN = "dependence chain"
PATH = "dependence chain within an iteration"
DISPATCH = "dispatch"

# A bound explains a block's time if that is at most this many times the bound.
_NEAR_BOUND = 1.03
# The ports limit a block if an instruction waits for one in this share of the cycles. It was chosen
# for agreement with llvm-mca's analysis, on the bundled validation loops.
_BUSY_SHARE = 0.85
_DIGITS = 3  # bounds are rounded to these, so that a tie is seen though thirds are not exact


class Limit(NamedTuple):
    """What limits one block.

    Fields:
        bottleneck: `PATH`, or the name of one of the bounds.
        bounds: The chain, port and dispatch bounds in cycles per iteration, by name.
        ports: The name of the busiest set of ports. A tie goes to the smallest set.
        port_set: That set's column of `PackedCosts.port_loads`.
    """

    bottleneck: str
    bounds: dict[str, float]
    ports: str
    port_set: int


def find_limits(
    blocks: Sequence[bytes], bounds: BlockBounds, cycles: np.ndarray, simulator: Simulator
) -> dict[int, Limit]:
    """Find, by its row, what limits each block for which the simulator gave `cycles`."""
    port_sets, _ = port_sets_of(simulator.table)
    names = [_name_of_ports(port_set, simulator.table) for port_set in port_sets]
    busiest = bounds.port_loads.round(_DIGITS).argmax(axis=1).tolist()
    steady_cycles = cycles - start_up_cycles(bounds)

    limits = {}
    for row in np.flatnonzero(np.isfinite(cycles)).tolist():
        ports = names[busiest[row]]
        by_name = _named_bounds(bounds.summaries[row], ports)
        largest = max([ports, DISPATCH, CHAIN], key=by_name.__getitem__)  # the first wins a tie
        if largest == CHAIN or steady_cycles[row] <= _NEAR_BOUND * by_name[largest]:
            bottleneck = largest
        elif simulator.port_pressure(blocks[row]) >= _BUSY_SHARE:
            bottleneck = ports
        else:
            bottleneck = CHAIN if by_name[CHAIN] == by_name[largest] else PATH
        limits[row] = Limit(bottleneck, by_name, ports, busiest[row])
    return limits


def _named_bounds(summary: Any, ports: str) -> dict[str, float]:
    fields = {CHAIN: "chain", ports: "ports", DISPATCH: "dispatch"}
    return {name: round(float(summary[field]), _DIGITS) for name, field in fields.items()}


def _name_of_ports(port_set: int, table: Table) -> str:
    ports = [name for number, name in enumerate(table.ports) if port_set >> number & 1]
    return " ".join(["port" if len(ports) == 1 else "ports", *ports])
