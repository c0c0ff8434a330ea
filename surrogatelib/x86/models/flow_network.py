"""The torch network of `Flow`, which predicts a basic block's cycles per iteration.

Its input is each instruction's three names (see `vocabulary`) and its context, whose groups of
columns `features.context` describes. As in `bag_network`, an instruction's *costs* are pressures on
learned resources, and latencies.

1. Each instruction gets a state vector, from its names, its roles on the chains and its details.
2. One round of message passing mixes in the block's mean state and the states of two neighbours:
   the instruction before, and the one whose result it needs. The outcome adjusts its costs.
3. The costs are summed, and the largest sum is the main *bound* on the block's time.
4. An MLP corrects the bound. Two *hardware bounds* may raise it further: the time to predecode the
   block (see `features.predecoder`), and the longest loop-carried chain of dependences when those
   through memory count too (the *memory loop*). A learned *gate* weights each. At 0 the bound is
   ignored, as llvm-mca ignores it, and at 1 it holds in full.

With a CPU's table, an instruction has further costs: its shares of the bounds on dispatch, on the
chain and on each set of ports. The network multiplies each by a factor, which starts at 1.
"""

import numpy as np
import torch
from torch import nn

from surrogatelib.x86.features.chains import ON_LOOP, ON_LOOP_OVERLAPPED, ROLE_COUNT
from surrogatelib.x86.features.context import (
    BOUND_COLUMNS,
    DETAIL_COLUMNS,
    NEIGHBOUR_COLUMNS,
    ROLE_COLUMNS,
)
from surrogatelib.x86.models.bag_network import (
    INITIAL_LOG_PRESSURE,
    Names,
    column,
    not_padding,
    sum_costs,
)
from surrogatelib.x86.models.form_surrogate import CHAIN_WIDTH
from surrogatelib.x86.models.vocabulary import NAME_COLUMNS

_INPUT_COLUMNS = [NAME_COLUMNS, NEIGHBOUR_COLUMNS, ROLE_COLUMNS, BOUND_COLUMNS, DETAIL_COLUMNS]
_RESOURCES = 24  # the number of learned resources, which in `Bag` is its `width`
# An instruction's costs are its pressures and three sets of latencies: in full, overlapped by the
# next instruction's load, and on the memory loop.
_COST_COLUMNS = [_RESOURCES, CHAIN_WIDTH, CHAIN_WIDTH, CHAIN_WIDTH]
_COST_COUNT = sum(_COST_COLUMNS)
_SHARE_COLUMNS = 2  # with a table, the input ends in two shares and then a row of the ports' loads
# With a table, the learned costs start at this fraction, as a logarithm, so that the table's lead.
_LOG_FRACTION_WITH_TABLE = -0.7

_LARGEST_LOG_COST = 7.0  # about 1,100 cycles; it keeps `exp` from overflowing
# A hardware bound's ratio to the main bound is clamped at this, since a bound so low cannot matter
# and a ratio of 0 has no logarithm.
_LEAST_BOUND_RATIO = 0.25
# Adam moves each weight by about the same small amount in a step. The gates' weights are multiplied
# by this factor, so that a few steps of fine-tuning can move a gate from 0 to 1.
_GATE_GAIN = 8.0
_GATE_ADJUSTMENT = 0.3  # scales what the MLP adds to a gate for one block


class FlowNetwork(nn.Module):
    """Predicts cycles per iteration for a padded batch of blocks.

    Args:
        dropout_rates: For each name of the vocabulary, the chance that training hides it.
        width: How many numbers each instruction's state has.
        port_loads: `PackedCosts.port_loads`, if there is a table.
    """

    port_loads: torch.Tensor

    def __init__(
        self, dropout_rates: list[float], width: int, port_loads: np.ndarray | None = None
    ) -> None:
        super().__init__()
        self.width = width
        self.share_count = 0
        if port_loads is not None:
            self.register_buffer("port_loads", torch.tensor(port_loads), persistent=False)
            self.share_count = _SHARE_COLUMNS + port_loads.shape[1]
        cost_count = _COST_COUNT + self.share_count

        # One embedding holds both an instruction's initial state and its log costs.
        self.names = Names(dropout_rates, width + cost_count)
        self.names.weight.data[:, width + _COST_COUNT :] = 0
        self.details = nn.Linear(ROLE_COLUMNS + DETAIL_COLUMNS + self.share_count, width)
        states_seen = 2 + NEIGHBOUR_COLUMNS  # its own, the block's mean, and its neighbours'
        self.mix = nn.Sequential(
            nn.Linear(states_seen * width, 3 * width),
            nn.ReLU(),
            nn.Linear(3 * width, width + cost_count),
        )
        base = torch.where(torch.arange(cost_count) < _RESOURCES, INITIAL_LOG_PRESSURE, 0.0)
        if self.share_count:
            base[:_COST_COUNT] += _LOG_FRACTION_WITH_TABLE
        self.base = nn.Parameter(base)
        # The head sees a sum for each cost, the bound, the block's size, each hardware bound, and
        # the mean state. It gives the correction, and an adjustment to each gate.
        self.head = nn.Sequential(
            nn.Linear(cost_count + 2 + BOUND_COLUMNS + width, 4 * width),
            nn.ReLU(),
            nn.Linear(4 * width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, 1 + BOUND_COLUMNS),
        )
        self.gates = nn.Parameter(torch.zeros(BOUND_COLUMNS))

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        """From (blocks, instructions, names and context) to (blocks,)."""
        context = batch[..., : sum(_INPUT_COLUMNS)]
        names, neighbours, roles, bound_shares, details = context.split(_INPUT_COLUMNS, -1)
        table_shares = self._table_shares(batch[..., sum(_INPUT_COLUMNS) :])
        present = not_padding(names)
        block_size = present.sum(1)

        # Each instruction's state, and its costs in context.
        state_and_costs = [self.width, _COST_COUNT + self.share_count]
        state, form_log_costs = self.names(names).split(state_and_costs, -1)
        facts = torch.cat([roles, details, *((1 + shares).log() for shares in table_shares)], -1)
        state = (state + self.details(facts)) * present
        mixed = self.mix(_states_seen(state, neighbours, block_size))
        state, context_log_costs = mixed.split(state_and_costs, -1)
        log_costs = self.base + form_log_costs + context_log_costs
        costs = log_costs.clamp(max=_LARGEST_LOG_COST).exp() * present

        # The main bound, and how far each hardware bound is above it.
        learned_costs = costs[..., :_COST_COUNT]
        pressure, in_full, overlapped, with_memory = learned_costs.split(_COST_COLUMNS, -1)
        table_sums = [(shares * costs[..., _COST_COUNT:]).sum(1) for shares in table_shares]
        sums = torch.cat([sum_costs(pressure, in_full, overlapped, roles), *table_sums], 1)
        bound = sums.amax(1, keepdim=True)
        memory_loop = (_share_of_memory_loop(roles) * with_memory).sum(1)
        hardware_bounds = _hardware_bounds(bound_shares, with_memory)
        log_excess = (hardware_bounds / bound).clamp(min=_LEAST_BOUND_RATIO).log()

        # The correction, and the gates.
        summary = [
            sums / bound,
            (1 + memory_loop / bound).log(),
            bound.log(),
            block_size.log(),
            log_excess,
            (state * present).sum(1) / block_size,
        ]
        outputs = self.head(torch.cat(summary, 1))
        gates = _GATE_GAIN * self.gates + _GATE_ADJUSTMENT * outputs[:, 1:]
        log_correction = outputs[:, 0]
        # Only a hardware bound above the main bound counts. If its gate is 1, the prediction is
        # multiplied by the ratio of the two, and so the hardware bound replaces the main one.
        log_slowdown = (gates * log_excess.relu()).sum(1)
        return bound[:, 0] * (log_correction + log_slowdown).exp()

    def _table_shares(self, columns: torch.Tensor) -> list[torch.Tensor]:
        """A list of one tensor, of shape (blocks, instructions, shares); or none, with no table."""
        if not self.share_count:
            return []
        loads = self.port_loads[columns[..., _SHARE_COLUMNS].long()]
        return [torch.cat([columns[..., :_SHARE_COLUMNS], loads], -1)]


def _states_seen(
    state: torch.Tensor, neighbours: torch.Tensor, block_size: torch.Tensor
) -> torch.Tensor:
    """Concatenate each instruction's state, its block's mean state and its neighbours' states."""
    mean_state = state.sum(1) / block_size
    seen = [state, mean_state[:, None].expand_as(state)]
    for position in neighbours.split(1, -1):  # -1 where there is no such neighbour
        # The clamp makes -1 a valid index, and the next line zeroes what is gathered from there.
        index = position.long().clamp(min=0).expand_as(state)
        seen.append(state.gather(1, index) * (position >= 0))
    return torch.cat(seen, -1)


def _share_of_memory_loop(roles: torch.Tensor) -> torch.Tensor:
    """Each instruction's share of the memory loop.

    The first `ROLE_COUNT` columns are roles on the chains through registers alone. The next are the
    same roles on the chains that also go through memory.
    """
    return column(roles, ROLE_COUNT + ON_LOOP) + column(roles, ROLE_COUNT + ON_LOOP_OVERLAPPED)


def _hardware_bounds(bound_shares: torch.Tensor, with_memory: torch.Tensor) -> torch.Tensor:
    """Sum the cycles of the predecoder and of the memory loop, in a tensor of shape (blocks, 2).

    The loop's cycles come from rough latencies that are the same for every CPU. So each
    instruction's are scaled by a learned factor, the first of its `with_memory` costs.
    """
    predecoder = column(bound_shares, 0)
    memory_loop = column(bound_shares, 1) * column(with_memory, 0)
    return torch.cat([predecoder, memory_loop], -1).sum(1)
