"""The records that the compiled loops of the bottleneck analysis read and write.

They are apart from those loops, so that Python can make the arrays without importing Numba.
Indices are unsigned, which spares Numba the test for one that counts from the end.
"""

from typing import NamedTuple

import numpy as np

# How a variant of an instruction uses the CPU. Variants that are alike share one record.
USAGE = np.dtype(
    [
        ("micro_ops", "i4"),
        ("latency", "i4"),
        ("read_advance", "i4"),
        ("port_row", "u2"),  # its row of `CpuCosts.port_loads`
        ("first_read", "u2"),  # it reads `operands[first_read:first_write]`
        ("first_write", "u2"),  # and writes `operands[first_write:end_write]`
        ("end_write", "u2"),
        ("loads", "i1"),
        ("stores", "i1"),
        ("is_load_barrier", "i1"),  # later loads wait for it, as for `mfence`
        ("is_store_barrier", "i1"),
        ("is_eliminated", "i1"),  # a move that only renames; it has as many reads as writes
        ("is_missing", "i1"),  # the table lacks its opcode, so a plain one stands in
    ],
    align=True,
)

# A register that an instruction reads or writes.
OPERAND = np.dtype(
    [
        ("source", "u1"),  # 0 to 3 for the register of that operand, or one of the four below
        ("register", "u1"),  # the register, if the source is `FIXED`
        ("is_late", "u1"),  # a read that is needed only after the read-advance
        ("clears_upper", "u1"),  # a write of a vector register that zeroes its upper parts
    ]
)
BASE, INDEX, MASK, FIXED = range(4, 8)

# What is found of a block. All but the counts are in cycles.
SUMMARY = np.dtype(
    [
        ("dispatch", "f4"),  # the three bounds
        ("ports", "f4"),
        ("chain", "f4"),
        ("path", "f4"),  # the longest chain within one iteration
        ("waiting", "f4"),  # the sum of the instructions' earliest starts within one iteration
        ("latencies", "f4"),  # the sum of the instructions' latencies
        ("carried_path", "f4"),  # the longest chain that needs a result of the iteration before
        ("store_path", "f4"),  # the latest of the stores' earliest starts
        ("instructions", "f4"),
        ("micro_ops", "f4"),
        ("loads", "f4"),
        ("stores", "f4"),
        ("edges", "f4"),  # the dependences within an iteration
        ("carried_edges", "f4"),  # the dependences on the iteration before
        ("tight_edges", "f4"),  # the dependences of either kind that have no delay
    ]
)

# A dependence. Instructions are given by their positions in the block.
EDGE = np.dtype(
    [
        ("producer", "u4"),
        ("consumer", "u4"),
        ("delay", "i4"),  # the consumer can start this many cycles after the producer starts
    ]
)
# A read of some parts of a register that no earlier instruction of the same iteration has written.
EARLY_READ = np.dtype([("whole", "u4"), ("parts", "i4"), ("consumer", "u4"), ("advance", "i4")])

# The whole registers are the 65 of `simulator.registers`, and two that memory barriers write.
LOAD_BARRIER = 65
STORE_BARRIER = 66
WHOLE_REGISTERS = 67
PARTS = 4
# An *origin* is an instruction whose result the next iteration reads. It is a part's last writer.
MOST_ORIGINS = WHOLE_REGISTERS * PARTS


class Workspace(NamedTuple):
    """The memory in which blocks are analysed, one after another.

    Fields:
        writers: The last instruction to write each whole register, unless that is split.
        part_writers: For a split register, the last instruction to write each of its parts.
        aliases: For each whole register, the one that an eliminated move has made it stand for.
        latencies: Each instruction's latency.
        edges: The dependences within an iteration, in the order of their consumers.
        early_reads: The reads that may depend on the iteration before.
        carried: The dependences on the iteration before.
        starts: Each instruction's earliest start.
        origins: The positions of the origins.
        distances: The longest chain from each origin to each origin of the next iteration.
        walks: The longest walk of each length through `distances`, for Karp's algorithm.
        visits: For each number of dispatch slots in use, when an iteration last began with it.
    """

    writers: np.ndarray
    part_writers: np.ndarray
    aliases: np.ndarray
    latencies: np.ndarray
    edges: np.ndarray
    early_reads: np.ndarray
    carried: np.ndarray
    starts: np.ndarray
    origins: np.ndarray
    distances: np.ndarray
    walks: np.ndarray
    visits: np.ndarray


def make_workspace(longest_block: int, most_operands: int, dispatch_width: int) -> Workspace:
    """Allocate room for blocks of up to this many instructions. Unused pages cost nothing."""
    most_edges = (longest_block + 1) * (most_operands + 1) * PARTS  # with a barrier, and to spare
    return Workspace(
        writers=np.empty(WHOLE_REGISTERS, np.int32),
        part_writers=np.empty(WHOLE_REGISTERS * PARTS, np.int32),
        aliases=np.empty(WHOLE_REGISTERS, np.int32),
        latencies=np.empty(longest_block, np.int32),
        edges=np.empty(most_edges, EDGE),
        early_reads=np.empty(most_edges, EARLY_READ),
        carried=np.empty(most_edges, EDGE),
        starts=np.empty(longest_block, np.int64),
        origins=np.empty(MOST_ORIGINS, np.uint32),
        distances=np.empty(MOST_ORIGINS**2, np.int64),
        walks=np.empty(MOST_ORIGINS * (MOST_ORIGINS + 1), np.int64),
        visits=np.empty((dispatch_width, 2), np.int64),
    )


class PackedCosts(NamedTuple):
    """A CPU's table, as the compiled loops read it. `CpuCosts` makes one.

    Fields:
        usage_of_variant: Each variant's index in `usages`.
        usages: The distinct `USAGE` records.
        operands: The `OPERAND` records, to which the usages refer.
        port_loads: The cycles that an instruction adds to the mean load of each set of ports, of
            shape (n_port_rows, n_port_sets).
        settings: `DISPATCH_WIDTH`, and `MERGES_PARTIAL_WRITES` as 0 or 1.
    """

    usage_of_variant: np.ndarray
    usages: np.ndarray
    operands: np.ndarray
    port_loads: np.ndarray
    settings: np.ndarray


DISPATCH_WIDTH, MERGES_PARTIAL_WRITES = range(2)
