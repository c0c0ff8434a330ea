"""Find the three bounds of many blocks at once. `bottlenecks/__init__.py` defines them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surrogatelib.core.machine_code import NativeKernel
from surrogatelib.x86.bottlenecks.costs import CpuCosts
from surrogatelib.x86.bottlenecks.layout import SUMMARY, Workspace, make_workspace
from surrogatelib.x86.isa.decoding import mnemonic_of, rows_of
from surrogatelib.x86.simulator.variants import LOCK_VARIANT, number_with_locks

# llvm-mca averages this many iterations. The first waits for no other, so the mean can be a little
# under a bound.
_ITERATIONS = 100
LEAST_SHARE_OF_BOUND = 1 - 1 / _ITERATIONS
# Dispatching the first instruction and retiring the last add this many cycles to any run.
_FILL_CYCLES = 3

_summarise = NativeKernel(
    "surrogatelib.x86.bottlenecks.kernel",
    includes=(
        "surrogatelib.x86.bottlenecks.chains",
        "surrogatelib.x86.bottlenecks.graph",
        "surrogatelib.x86.bottlenecks.layout",
        "surrogatelib.x86.isa.decoding",
        "surrogatelib.x86.numba_tools",
        "surrogatelib.x86.simulator.registers",
        "surrogatelib.x86.simulator.variants",
    ),
)


@dataclass(frozen=True, kw_only=True)
class BlockBounds:
    """What the bottleneck analysis found of some blocks.

    Fields:
        summaries: A `layout.SUMMARY` for each block, with its three bounds.
        port_loads: The mean load of each set of ports in cycles, of shape (n_blocks, n_port_sets).
        records: The blocks' instructions, among which a leading `lock` prefix has its own record.
        starts: Where each block's records start.
        is_lock: Whether each record is that of such a prefix.
        usage_ids: Each record's index among the usages of the `CpuCosts`.
    """

    summaries: np.ndarray
    port_loads: np.ndarray
    records: np.ndarray
    starts: np.ndarray
    is_lock: np.ndarray
    usage_ids: np.ndarray

    @property
    def largest(self) -> np.ndarray:
        """The largest of each block's three bounds, in cycles per iteration."""
        summaries = self.summaries
        return np.maximum(np.maximum(summaries["dispatch"], summaries["ports"]), summaries["chain"])

    def missing_mnemonics(self, costs: CpuCosts) -> Iterator[tuple[int, str]]:
        """Yield the block's row and the mnemonic of each instruction that the CPU's table lacks."""
        missing = np.flatnonzero(costs.is_missing[self.usage_ids])
        codes = self.records["code"][missing].tolist()
        return zip(rows_of(missing, self.starts).tolist(), map(mnemonic_of, codes), strict=True)


def find_bounds(
    blocks: Sequence[bytes], records: np.ndarray, starts: np.ndarray, costs: CpuCosts
) -> BlockBounds:
    """Analyse some blocks, whose `records` and `starts` are from `isa.decoding.decode`."""
    numbers, records, starts = number_with_locks(blocks, records, starts)
    usage_ids = costs.packed.usage_of_variant[numbers]
    block_count = len(blocks)
    summaries = np.zeros(block_count, SUMMARY)
    port_loads = np.zeros((block_count, costs.port_set_count), np.float32)
    one_row = np.empty(costs.port_set_count)  # a kernel learns only each array's first dimension
    _summarise(
        records,
        starts.astype(np.int64),
        usage_ids,
        summaries,
        one_row,
        port_loads,
        *costs.packed,
        *workspace_for(starts, costs),
    )
    return BlockBounds(
        summaries=summaries,
        port_loads=port_loads,
        records=records,
        starts=starts,
        is_lock=numbers == LOCK_VARIANT,
        usage_ids=usage_ids,
    )


def start_up_cycles(bounds: BlockBounds) -> np.ndarray:
    """What filling the pipeline once, along each block's longest path, adds to a mean iteration."""
    return (bounds.summaries["path"] + _FILL_CYCLES) / _ITERATIONS


def workspace_for(starts: np.ndarray, costs: CpuCosts) -> Workspace:
    """Allocate the memory in which the longest of these blocks can be analysed."""
    longest_block = int(np.diff(starts).max(initial=0))
    return make_workspace(longest_block, costs.most_operands, costs.dispatch_width)
