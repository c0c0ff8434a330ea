"""Execution ports: whether an instruction can have those that it needs, and which it gets."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

leading_zeros: Any = numbers.leading_zeros
trailing_zeros: Any = numbers.trailing_zeros

# An instruction holds one of a resource's ports for some cycles. It `needs` that many of them to be
# free, which counts those that its smaller uses will take. If it needs 0, the use may queue.
USE = np.dtype([("mask", "i8"), ("cycles", "i4"), ("needs", "i2"), ("group", "i2")], align=True)
# A group hands out its ports in turn, from the highest down. `remaining` have not had this turn,
# and `skipped` were used out of turn, so they miss the next.
GROUP = np.dtype([("mask", "i8"), ("remaining", "i8"), ("skipped", "i8")], align=True)

# Numba's counting of references to arrays would take most of the time of these small functions.
stage: Any = njit(_nrt=False, forceinline=True, error_model="numpy")  # type: ignore[call-overload]


@intrinsic
def _count_ports(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


count_ports: Any = _count_ports  # the bits that are set, in one machine instruction


@stage
def highest(mask: int) -> int:
    """The highest bit that is set."""
    return 1 << (63 - leading_zeros(mask))


@stage
def available(uses: np.ndarray, begin: int, end: int, free: int) -> bool:
    """Whether each of these uses can have a port of its own."""
    left = free
    for at in range(begin, end):
        use = uses[at]
        if use.needs:
            if count_ports(free & use.mask) < use.needs or not left & use.mask:
                return False
            left ^= highest(left & use.mask)
    return True


@stage
def count_needs(uses: np.ndarray, begin: int, end: int) -> None:
    """Fill in `needs`, so that an idle machine can always start the instruction."""
    left = -1
    for at in range(begin, end):
        use = uses[at]
        use.needs = 0
        if left & use.mask:
            left ^= highest(left & use.mask)
            for smaller in range(begin, at + 1):
                use.needs += smaller == at or (
                    uses[smaller].needs > 0 and uses[smaller].mask & ~use.mask == 0
                )


@stage
def _next_turn(group: Any) -> None:
    group.remaining, group.skipped = group.mask ^ group.skipped, 0


@stage
def _choose(group: Any, free: int) -> int:
    if not group.remaining & free:
        _next_turn(group)
    if not group.remaining & free:
        group.remaining = group.mask
    port = highest(group.remaining & free)
    group.remaining &= 2 * port - 1
    return port


@stage
def _note_use(group: Any, port: int) -> None:
    if port > group.remaining:
        group.skipped |= port
    else:
        group.remaining &= ~port
        if not group.remaining:
            _next_turn(group)


@stage
def _soonest(mask: int, free_at: np.ndarray) -> int:
    best = trailing_zeros(mask)
    for port in range(best, len(free_at)):
        if mask >> port & 1 and free_at[port] < free_at[best]:
            best = port
    return 1 << best


@stage
def occupy(use: Any, groups: np.ndarray, free_at: np.ndarray, free: int, cycle: int) -> int:
    """Give a use a port, and return the ports that are still free."""
    if not free & use.mask:
        port = _soonest(use.mask, free_at)
    else:
        port = use.mask if use.group < 0 else _choose(groups[use.group], free)
        for at in range(len(groups)):
            if groups[at].mask & port:
                _note_use(groups[at], port)
    number = trailing_zeros(port)
    free_at[number] = max(free_at[number], cycle) + use.cycles
    return free & ~port


@stage
def release(free: int, free_at: np.ndarray, cycle: int) -> int:
    """The ports that are free in this cycle, given those that were in the last."""
    busy = ~free
    while busy:
        number = trailing_zeros(busy)
        busy &= busy - 1
        free |= np.int64(free_at[number] <= cycle) << number
    return free
