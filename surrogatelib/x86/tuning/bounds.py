"""`Bounds`, our differentiable surrogate of the simulator, through which its table is fitted.

It is a bottleneck analysis made smooth, with a learned correction. This module encodes the blocks
for `optimize`, as a `Binding` (see `core.nn.binding`). `bounds_network` holds the torch model, and
`chains` finds the chains of dependences that it sums over.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from surrogatelib.core.nn.binding import Binding
from surrogatelib.core.nn.ragged import Ragged
from surrogatelib.core.nn.schedules import Schedule, interpolate_schedule
from surrogatelib.core.program import Inputs
from surrogatelib.core.spaces.parameters import ParameterSpace
from surrogatelib.x86.bottlenecks.packing import port_set_shares
from surrogatelib.x86.simulator.builtin import Simulator
from surrogatelib.x86.simulator.tables.schema import LATENCY
from surrogatelib.x86.simulator.tables.table import Table
from surrogatelib.x86.tuning.chains import find_chains
from surrogatelib.x86.tuning.slots import SHARED_SETTINGS, instruction_parameters

# Raise this when the network changes, so that no cached training run is reused.
_VERSION = 1
# The keys are numbers of training examples. Schedules for other numbers are interpolated.
_SCHEDULES_BY_ROWS = {
    2000: Schedule(epochs=8, batch_size=64, learning_rate=0.005),
    100_000: Schedule(epochs=1, batch_size=256, learning_rate=0.005),
}


@dataclass(frozen=True)
class Bounds:
    """A surrogate of `Simulator(table)` that reads the table's parameters, for `optimize`.

    An iteration takes about as long as the slowest of three bounds: dispatch, the busiest ports,
    and the longest loop of dependences. Each bound is a sum of parameters. A soft maximum joins
    them, and a small network learns what that misses.

    Args:
        table: The table whose parameters are fitted.
    """

    table: Table

    def bind(self, inputs: Inputs, space: ParameterSpace) -> Binding:
        """Encode each instruction as its positions on the block's chains, then its parameters."""
        from surrogatelib.x86.tuning.bounds_network import BoundsNetwork

        simulator = Simulator(self.table)
        decoded = simulator.decode(list(inputs))
        parameters = instruction_parameters(simulator, decoded, space)
        latencies = parameters.values[:, len(SHARED_SETTINGS) + LATENCY]
        chains = find_chains(decoded.instructions, decoded.starts, latencies, simulator.structure)
        chain_columns = chains.reshape(len(chains), -1)
        instruction_rows = np.hstack([chain_columns, parameters.values], dtype=np.float32)
        _, loads = port_set_shares(simulator.structure.resource_ports.tolist())
        return Binding(
            name="Bounds",
            version=_VERSION,
            encoded=Ragged(instruction_rows, decoded.starts),
            slots=parameters.slots,
            build=lambda samples, outputs: BoundsNetwork(loads),
            schedule=partial(interpolate_schedule, schedules=_SCHEDULES_BY_ROWS),
        )
