"""The loops over instructions, compiled by Numba."""

from typing import Any

import numpy as np
from numba import njit
from numba.cpython.unsafe import numbers

trailing_zeros: Any = numbers.trailing_zeros  # one machine instruction

# What an instruction does on the longest chains: the columns that `find_chains` returns.
ON_LOOP, ON_LOOP_BY_ADDRESS, ON_PATH, ON_PATH_BY_ADDRESS = range(4)
ROLES = 4

_REGISTERS = 64
_MAX_LAPS = 3
_NEVER = -(10**9)
# Columns of `find_chains`'s table of a block's instructions.
_DATA, _ADDRESS, _WRITES, _LATENCY, _LOAD_LATENCY = range(5)


@njit(cache=True, inline="always")
def _latest(mask: int, ready: np.ndarray, time: int) -> tuple[int, int]:
    """Of the registers in `mask`, the one that is ready last after `time` (or -1), and when."""
    register = -1
    while mask:
        bit = trailing_zeros(mask)
        mask &= mask - 1
        if ready[bit] > time:
            register, time = bit, ready[bit]
    return register, time


@njit(cache=True, inline="always")
def _lap(
    block: np.ndarray,
    size: int,
    first: int,
    begin: int,
    ready: np.ndarray,
    writer: np.ndarray,
    trail: np.ndarray,
) -> int:
    """Run a block once on a CPU with unlimited units, and return the step that ends last.

    `ready` and `writer` say when and by which step each register was written. Steps are numbered
    from `first`, and none starts before `begin`. `trail[step]` becomes the step that it waited
    for, and whether it waited for an address.
    """
    last, last_time = -1, -1
    for at in range(size):
        register, time = _latest(block[at, _DATA], ready, begin)
        base, loaded = _latest(block[at, _ADDRESS], ready, begin)
        loaded += block[at, _LOAD_LATENCY]
        by_address = loaded > time
        if by_address:
            register, time = base, loaded
        time += block[at, _LATENCY]
        trail[first + at, 0] = writer[register] if register >= 0 else -1
        trail[first + at, 1] = by_address
        mask = block[at, _WRITES]
        while mask:
            bit = trailing_zeros(mask)
            mask &= mask - 1
            ready[bit], writer[bit] = time, first + at
        if time >= last_time:
            last, last_time = first + at, time
    return last


@njit(cache=True)
def find_chains(
    records: np.ndarray, starts: np.ndarray, rows: np.ndarray, effects: np.ndarray, bits: np.ndarray
) -> np.ndarray:
    """Mark the instructions on each block's two longest chains of register dependences.

    The *loop* chain leads from a register back to itself in a later iteration, so it limits how
    fast iterations can follow one another. A chain that takes k iterations to close counts 1/k.
    The *path* is the longest chain within one iteration: the time to fill the pipeline.
    `effects[rows[i]]` describes the form of `records[i]`.
    """
    roles = np.zeros((len(records), ROLES), np.float32)
    longest = 0
    for number in range(len(starts) - 1):
        longest = max(longest, starts[number + 1] - starts[number])
    block = np.empty((longest, 5), np.int64)
    trail = np.empty((_MAX_LAPS * longest, 2), np.int64)
    ready, writer = np.empty(_REGISTERS, np.int64), np.empty(_REGISTERS, np.int64)

    for number in range(len(starts) - 1):
        start, size = starts[number], starts[number + 1] - starts[number]
        written = inputs = 0
        for at in range(size):
            record, effect = records[start + at], effects[rows[start + at]]
            data, writes = effect.implicit_reads, effect.implicit_writes
            for operand in range(4):
                bit = bits[record.registers[operand]]
                data |= bit if effect.reads >> operand & 1 else 0
                writes |= bit if effect.writes >> operand & 1 else 0
            address = effect.implicit_address | bits[record.base] | bits[record.index]
            block[at, _DATA], block[at, _ADDRESS], block[at, _WRITES] = data, address, writes
            block[at, _LATENCY], block[at, _LOAD_LATENCY] = effect.latency, effect.load_latency
            inputs |= (data | address) & ~written
            written |= writes

        for register in range(_REGISTERS):
            ready[register], writer[register] = 0, -1
        step = _lap(block, size, 0, 0, ready, writer, trail)
        while step >= 0:
            roles[start + step, ON_PATH + trail[step, 1]] = 1
            step = trail[step, 0]

        carried = inputs & written
        laps = 1 if carried & (carried - 1) == 0 else _MAX_LAPS
        best = 0.0
        while carried:
            origin = trailing_zeros(carried)
            carried &= carried - 1
            for register in range(_REGISTERS):
                ready[register], writer[register] = _NEVER, -1
            ready[origin] = 0
            for lap in range(laps):
                _lap(block, size, lap * size, _NEVER, ready, writer, trail)
                if ready[origin] > best * (lap + 1):
                    best = ready[origin] / (lap + 1)
                    for at in range(start, start + size):
                        roles[at, ON_LOOP] = roles[at, ON_LOOP_BY_ADDRESS] = 0
                    step = writer[origin]
                    while step >= 0:
                        roles[start + step % size, ON_LOOP + trail[step, 1]] += 1 / (lap + 1)
                        step = trail[step, 0]
    return roles


@njit(cache=True, fastmath=True)
def pool(
    starts: np.ndarray,
    rows: np.ndarray,
    roles: np.ndarray,
    pressure: np.ndarray,
    latency: np.ndarray,
) -> np.ndarray:
    """For each block, its forms' summed `pressure`, then the `latency` along its loop and path."""
    width, depth = pressure.shape[1], latency.shape[2]
    sums = np.zeros((len(starts) - 1, width + 2 * depth), np.float32)
    for number in range(len(starts) - 1):
        for at in range(starts[number], starts[number + 1]):
            row = rows[at]
            for column in range(width):
                sums[number, column] += pressure[row, column]
            for role in range(ROLES):
                if roles[at, role]:
                    for column in range(depth):
                        share = roles[at, role] * latency[row, role % 2, column]
                        sums[number, width + role // 2 * depth + column] += share
    return sums
