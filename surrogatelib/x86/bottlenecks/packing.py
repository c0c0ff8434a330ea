"""Make `CpuCosts` from a table and the simulator's instruction set."""

import functools
from itertools import combinations

import numpy as np
from iced_x86 import Register

from surrogatelib.x86.bottlenecks.costs import CpuCosts
from surrogatelib.x86.bottlenecks.layout import (
    BASE,
    FIXED,
    INDEX,
    MASK,
    OPERAND,
    USAGE,
    PackedCosts,
)
from surrogatelib.x86.simulator import variants
from surrogatelib.x86.simulator.instruction_set import InstructionEntry, entry_of, stand_in_for
from surrogatelib.x86.simulator.machine import machine_of, structure_of
from surrogatelib.x86.simulator.registers import FLAGS
from surrogatelib.x86.simulator.tables.schema import (
    ELIMINATED,
    FIRST_RESOURCE_COLUMN,
    INDEPENDENT,
    LATENCY,
    MICRO_OPS,
    READ_ADVANCE,
)
from surrogatelib.x86.simulator.tables.table import Table

_FALLBACK_ROW = -1  # of `MachineParameters.rows`

# The fields of an `OPERAND`.
Operand = tuple[int, int, bool, bool]


@functools.lru_cache(maxsize=4)
def costs_of(table: Table) -> CpuCosts:
    """Pack a table for the bottleneck analysis. This takes a few tenths of a second."""
    rows = machine_of(table, table.values).rows
    renamings = structure_of(table).renamings
    _, row_loads = port_sets_of(table)
    port_loads, port_row_of = np.unique(row_loads, axis=0, return_inverse=True)

    operands: list[Operand] = []
    usages: dict[tuple, int] = {}

    @functools.cache
    def place_of(reads: tuple[Operand, ...], writes: tuple[Operand, ...]) -> tuple[int, int, int]:
        first_read = len(operands)
        operands.extend(reads + writes)
        return first_read, first_read + len(reads), len(operands)

    def usage_of(entry: InstructionEntry, has_address: bool) -> int:
        stand_in_row = table.opcodes.get(stand_in_for(entry), _FALLBACK_ROW)
        row = table.opcodes.get(entry.opcode, stand_in_row)
        reads, writes, is_eliminated = _operands(entry, has_address, renamings[row])
        memory = entry.memory.split()
        usage = (
            rows[row, MICRO_OPS],
            0 if renamings[row] == ELIMINATED else rows[row, LATENCY],
            rows[row, READ_ADVANCE],
            port_row_of.flat[row],
            *place_of(reads, writes),
            "load" in memory,
            "store" in memory,
            "load_barrier" in memory,
            "store_barrier" in memory,
            is_eliminated,
            entry.opcode not in table.opcodes,
        )
        return usages.setdefault(usage, len(usages))

    cached_usage_of = functools.cache(usage_of)
    usage_of_variant = [
        cached_usage_of(entry_of(variant), bool(variant & variants.MEMORY))
        for variant in range(variants.COUNT)
    ]
    packed = PackedCosts(
        usage_of_variant=np.array(usage_of_variant, np.uint16),
        usages=np.array(list(usages), USAGE),
        operands=np.array(operands, OPERAND),
        port_loads=port_loads,
        settings=np.array([table["dispatch_width"], table.merges_partial_writes], np.int64),
    )
    return CpuCosts(packed)


@functools.lru_cache(maxsize=4)
def port_sets_of(table: Table) -> tuple[list[int], np.ndarray]:
    """List the sets of ports that can be the busiest, from the smallest to the largest.

    Returns:
        The sets, as bit masks; and what each row of the table, with the fallback row, adds to the
        mean load of each, in an array of shape (n_opcodes + 1, n_port_sets).
    """
    structure = structure_of(table)
    port_sets, shares = port_set_shares(structure.resource_ports.tolist())
    cycles = machine_of(table, table.values).rows[:, FIRST_RESOURCE_COLUMN:]
    row_loads = (cycles @ shares).astype(np.float32)
    row_loads[structure.renamings == ELIMINATED] = 0

    # A set is of no interest if every instruction loads another set at least as much.
    distinct = np.unique(row_loads, axis=0)
    kept = sorted(range(len(port_sets)), key=lambda column: port_sets[column].bit_count())
    for column in reversed(kept.copy()):
        others = [other for other in kept if other != column]
        if (distinct[:, others] >= distinct[:, [column]]).all(axis=0).any():
            kept = others
    return [port_sets[column] for column in kept], np.ascontiguousarray(row_loads[:, kept])


def port_set_shares(resources: list[int]) -> tuple[list[int], np.ndarray]:
    """Compute what one cycle on each resource adds to the mean load of each set of ports.

    A resource is an execution port, or a group of ports of which any one will do. A set of ports
    must do all the work of the resources that lie within it, so its mean load is a lower bound on
    the time. The sets that we consider are the resources, and the unions of two that overlap.

    Args:
        resources: The ports of each resource, as a bit mask.

    Returns:
        The sets, as bit masks, and an array of shape (n_resources, n_port_sets).
    """
    unions = {first | second for first, second in combinations(resources, 2) if first & second}
    port_sets = sorted(unions.union(resources))
    shares = np.zeros((len(resources), len(port_sets)), np.float32)
    for row, resource in enumerate(resources):
        for column, port_set in enumerate(port_sets):
            lies_within = resource & ~port_set == 0
            if lies_within:
                shares[row, column] = 1 / port_set.bit_count()
    return port_sets, shares


def _operands(
    entry: InstructionEntry, has_address: bool, renaming: int
) -> tuple[tuple[Operand, ...], tuple[Operand, ...], bool]:
    """An entry's reads and writes, and whether it is a move that renaming eliminates."""
    early = [_operand(word) for word in entry.reads.split()]
    late = [_operand(word, is_late=True) for word in entry.reads_late.split()]
    writes = [_operand(word, clears_upper=entry.clears_upper) for word in entry.writes.split()]
    if renaming == ELIMINATED and len(late) == len(writes):
        return tuple(late), tuple(writes), True
    if has_address:
        early += [(BASE, 0, False, False), (INDEX, 0, False, False)]
    # An idiom such as `xor eax, eax` ignores its sources, which are listed as late reads.
    reads = early if renaming == INDEPENDENT else early + late
    return tuple(reads), tuple(writes), False


def _operand(word: str, *, is_late: bool = False, clears_upper: bool = False) -> Operand:
    """Convert an entry's word for a register, such as "0", "flags" or "rax"."""
    if word.isdigit():
        return int(word), 0, is_late, clears_upper
    if word == "mask":
        return MASK, 0, is_late, clears_upper
    register = FLAGS if word == "flags" else getattr(Register, word.upper())
    return FIXED, register, is_late, clears_upper
