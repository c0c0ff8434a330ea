"""Build a block's graph of dependences, with a delay on each edge, for the bottleneck analysis.

The rules are those of `simulator.renaming`, and a test compares the two. That module unrolls the
block and allocates its results. This one goes through the block once, in a given workspace, and so
is many times quicker. It leaves out that stores start in order, which only loosens a bound.

A read whose register has not been written yet is an *early read*. At the end of the block each
register's last writer is known, and the early reads become *carried* edges from those writers.

Most registers have one last writer. A register is *split* if a write to some of its parts, such as
`al`, came last, and only then are its parts followed one by one.
"""

from typing import Any

import numpy as np
from iced_x86 import Register

from surrogatelib.x86.bottlenecks.layout import (
    BASE,
    INDEX,
    LOAD_BARRIER,
    MASK,
    MERGES_PARTIAL_WRITES,
    PARTS,
    STORE_BARRIER,
    PackedCosts,
    Workspace,
)
from surrogatelib.x86.numba_tools import has_bit, inlined
from surrogatelib.x86.simulator.registers import ALL_PARTS, GENERAL_COUNT, PARTS_OF, WHOLE_OF
from surrogatelib.x86.simulator.variants import MASK_BITS, MASK_SHIFT

_NONE = -1
_SPLIT = -2  # in place of a last writer
_FIRST_PART = 0b0001
_WHOLE_OF = WHOLE_OF.astype(np.uint8)
_K0 = int(Register.K0)  # Numba needs a plain integer
# An alias lasts from one iteration to the next. They are taken to have settled after this many.
_ITERATIONS_FOR_ALIASES = 2


@inlined
def build_graph(
    records: np.ndarray, usage_ids: np.ndarray, costs: PackedCosts, space: Workspace
) -> tuple[int, int]:
    """Fill in the workspace's `latencies`, `edges` and `carried`, and count those last two."""
    space.aliases[:] = _NONE
    has_eliminated_move = False
    has_barrier = False
    for usage_id in usage_ids:
        usage = costs.usages[usage_id]
        has_eliminated_move |= usage.is_eliminated != 0
        has_barrier |= usage.is_load_barrier | usage.is_store_barrier != 0
    edge_count = 0
    early_count = 0
    for _ in range(1 + _ITERATIONS_FOR_ALIASES * has_eliminated_move):
        edge_count, early_count = _rename(records, usage_ids, has_barrier, costs, space)
    return edge_count, _carry(early_count, space)


@inlined
def _rename(
    records: np.ndarray,
    usage_ids: np.ndarray,
    has_barrier: bool,
    costs: PackedCosts,
    space: Workspace,
) -> tuple[int, int]:
    """Go through one iteration. Return the numbers of its edges and of its early reads."""
    space.writers[:] = _NONE
    counts = (0, 0)
    for position in range(len(records)):
        record = records[position]
        usage = costs.usages[usage_ids[position]]
        space.latencies[position] = usage.latency
        if usage.is_eliminated:
            _make_aliases(record, usage, costs.operands, space.aliases)
            continue

        for index in range(usage.first_read, usage.first_write):
            operand = costs.operands[index]
            register = _register(record, operand)
            whole = _follow_alias(_WHOLE_OF[register], space.aliases)
            advance = usage.read_advance * operand.is_late
            counts = _read(whole, PARTS_OF[register], position, advance, space, counts)
        for index in range(usage.first_write, usage.end_write):
            counts = _write(record, costs.operands[index], position, costs, space, counts)
        if has_barrier:
            counts = _keep_to_barriers(usage, position, space, counts)
    return counts


@inlined
def _write(
    record: Any,
    operand: Any,
    position: int,
    costs: PackedCosts,
    space: Workspace,
    counts: tuple[int, int],
) -> tuple[int, int]:
    """Make an instruction the last writer of a register's parts. Return the new counts."""
    register = _register(record, operand)
    whole = _WHOLE_OF[register]
    parts = PARTS_OF[register]
    if not parts:  # it is not tracked
        return counts
    is_general = whole < GENERAL_COUNT
    if is_general and parts != ALL_PARTS and costs.settings[MERGES_PARTIAL_WRITES]:
        # It needs the old value of the other parts, but only by its last cycle.
        advance = max(space.latencies[position] - 1, 0)
        counts = _read(whole, _FIRST_PART, position, advance, space, counts)
        parts = ALL_PARTS
    if operand.clears_upper and not is_general:
        parts = ALL_PARTS
    if parts != ALL_PARTS:
        for part in range(PARTS):
            writer = position if has_bit(parts, part) else _writer(whole, part, space)
            space.part_writers[whole * PARTS + part] = writer
    space.writers[whole] = position if parts == ALL_PARTS else _SPLIT
    space.aliases[whole] = _NONE
    return counts


@inlined
def _writer(whole: int, part: int, space: Workspace) -> int:
    """The last instruction to write one part of a register."""
    writer = space.writers[whole]
    return space.part_writers[whole * PARTS + part] if writer == _SPLIT else writer


@inlined
def _keep_to_barriers(
    usage: Any, position: int, space: Workspace, counts: tuple[int, int]
) -> tuple[int, int]:
    """Treat each kind of memory barrier as a register, which later accesses to memory read."""
    if usage.loads or usage.stores:
        barrier = STORE_BARRIER if usage.stores else LOAD_BARRIER
        counts = _read(barrier, _FIRST_PART, position, 0, space, counts)
    if usage.is_load_barrier:
        space.writers[LOAD_BARRIER] = position
    if usage.is_store_barrier:
        space.writers[STORE_BARRIER] = position
    return counts


@inlined
def _read(
    whole: int, parts: int, position: int, advance: int, space: Workspace, counts: tuple[int, int]
) -> tuple[int, int]:
    """Add an edge from the last writer of each part, or an early read. Return the new counts."""
    writer = space.writers[whole]
    if writer != _SPLIT:
        return _depend(writer, whole, parts, position, advance, space, counts)
    for part in range(PARTS):
        writer = space.part_writers[whole * PARTS + part]
        counts = _depend(writer, whole, parts & (1 << part), position, advance, space, counts)
    return counts


@inlined
def _depend(
    writer: int,
    whole: int,
    parts: int,
    position: int,
    advance: int,
    space: Workspace,
    counts: tuple[int, int],
) -> tuple[int, int]:
    """Make an instruction wait for the one writer of some parts. Return the new counts.

    Both an edge and an early read are written, and only the right one is counted. That is quicker
    than a branch, which the CPU could not predict.
    """
    edge_count, early_count = counts
    _set_edge(space.edges[edge_count], max(writer, 0), position, advance, space.latencies)
    early_read = space.early_reads[early_count]
    early_read.whole = whole
    early_read.parts = parts
    early_read.consumer = position
    early_read.advance = advance
    is_read = (parts != 0) & (writer != position)
    return edge_count + (is_read & (writer != _NONE)), early_count + (is_read & (writer == _NONE))


@inlined
def _carry(early_count: int, space: Workspace) -> int:
    """Make a carried edge of each early read whose register the block writes, and count them."""
    count = 0
    for read in space.early_reads[:early_count]:
        is_split = space.writers[read.whole] == _SPLIT
        for part in range(PARTS if is_split else 1):
            writer = _writer(read.whole, part, space)
            edge = space.carried[count]
            _set_edge(edge, max(writer, 0), read.consumer, read.advance, space.latencies)
            count += (writer != _NONE) & (has_bit(read.parts, part) | (not is_split))
    return count


@inlined
def _set_edge(edge: Any, producer: int, consumer: int, advance: int, latencies: np.ndarray) -> None:
    edge.producer = producer
    edge.consumer = consumer
    edge.delay = max(latencies[producer] - advance, 0)


@inlined
def _register(record: Any, operand: Any) -> int:
    """The register that an operand stands for in this instruction, or 0 if there is none."""
    if operand.source < BASE:
        return record.registers[operand.source]
    if operand.source == BASE:
        return record.base
    if operand.source == INDEX:
        return record.index
    if operand.source == MASK:
        return (_K0 + ((record.flags >> MASK_SHIFT) & MASK_BITS)) & 0xFF
    return operand.register


@inlined
def _follow_alias(whole: int, aliases: np.ndarray) -> int:
    return whole if aliases[whole] == _NONE else aliases[whole]


@inlined
def _make_aliases(record: Any, move: Any, operands: np.ndarray, aliases: np.ndarray) -> None:
    """Make each target of an eliminated move stand for its source, pairing them in reverse."""
    for index in range(move.end_write - move.first_write):
        source = _WHOLE_OF[_register(record, operands[move.first_read + index])]
        target = _WHOLE_OF[_register(record, operands[move.end_write - 1 - index])]
        aliases[target] = _follow_alias(source, aliases)
