"""Run the real, unmodified ("stock") llvm-mca with the values of a fitted timing table.

llvm-mca has its tables compiled in, and lets a user override only a few values: the dispatch width
and the sizes of the load and store queues by flags, and latencies by comments in the assembly.
`TunedMca` passes those on, and `why_mca_refuses` explains why a table with other changes cannot be
used. The *stock table* is the one that llvm-mca has built in.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.program import Inputs, Outputs
from surrogatelib.x86.isa.decoding import check_blocks
from surrogatelib.x86.llvm.mca import LlvmMca, with_latency
from surrogatelib.x86.llvm.tools import Llvm, find_llvm
from surrogatelib.x86.simulator.loading import SHIPPED_LLVM_MAJOR, load_table
from surrogatelib.x86.simulator.operands import BlockDecoder, DecodedBlocks
from surrogatelib.x86.simulator.tables.schema import LATENCY, MACHINE_SETTINGS
from surrogatelib.x86.simulator.tables.table import Table

# These are the kinds of parameter in `table_space` that llvm-mca can be given.
STOCK_KINDS = ("latency", "dispatch_width")

_FLAGS_BY_SETTING = {
    "dispatch_width": "-dispatch",
    "load_queue": "-lqueue",
    "store_queue": "-squeue",
}
_LOCK_LINE = "\tlock\n"


@dataclass(frozen=True)
class TunedMca:
    """The real llvm-mca, version 22 or later, with a table's latencies and widths.

    The widths are passed as flags, and each changed latency as a comment on its instruction.

    Args:
        table: It may differ from llvm-mca's own table only in its latencies, `dispatch_width`,
            `load_queue` and `store_queue`. Any other table is refused.
        llvm: The LLVM tools to use. By default, `find_llvm` finds them.
    """

    table: Table
    llvm: Llvm = field(default_factory=find_llvm)

    def __post_init__(self) -> None:
        LlvmMca(self.table.cpu, self.llvm).require_latencies()
        cause = why_mca_refuses(self.table, self._stock_table)
        if cause:
            raise UserError(
                f"llvm-mca cannot take this table: {cause}. It can be given only latencies, "
                f"{', '.join(_FLAGS_BY_SETTING)}. Use the built-in simulator, or make a table with "
                "`surrogatelib x86 optimize --only llvm-mca`"
            )

    @property
    def description(self) -> str:
        """What a report calls it."""
        return f"{self._mca.description}, with a table of its parameters"

    @property
    def identity(self) -> str:
        """The tool's version and settings, and a digest of the table."""
        return f"{self._mca.identity}, table {self.table.digest}"

    @cached_property
    def _stock_table(self) -> Table:
        """The table that this llvm-mca has built in."""
        is_shipped = self.llvm.major == SHIPPED_LLVM_MAJOR
        return load_table("default" if is_shipped else "llvm-mca", self.table.cpu)

    @cached_property
    def _mca(self) -> LlvmMca:
        """llvm-mca, with a flag for each setting in which our table differs from its own."""
        flags = []
        for setting, flag in _FLAGS_BY_SETTING.items():
            if self.table[setting] != self._stock_table[setting]:
                flags.append(f"{flag}={self.table[setting]}")
        return LlvmMca(self.table.cpu, self.llvm, flags=tuple(flags))

    @cached_property
    def _latencies(self) -> np.ndarray:
        """Our latency for each row of the stock table."""
        return _rows_in_order_of(self.table, self._stock_table)[:, LATENCY]

    @cached_property
    def _decode(self) -> BlockDecoder:
        return BlockDecoder(self._stock_table)

    def __call__(self, inputs: Inputs, parameters: Mapping[str, Any] | None = None) -> Outputs:
        """Simulate the blocks, with these parameters in place of the table's."""
        if parameters:
            return TunedMca(self.table.with_parameters(parameters), self.llvm)(inputs)
        check_blocks(inputs)
        decoded = self._decode(list(inputs))
        rows = decoded.instructions["row"]
        latencies = self._latencies[rows]
        # An instruction that the table lacks has a stand-in's row, so its latency is left alone.
        is_changed = (latencies != self._stock_table.rows[rows, LATENCY]) & ~decoded.missing

        lines = self._instruction_lines(inputs, decoded)
        texts = self._mca.texts(inputs)
        for block in set(decoded.blocks_with(is_changed).tolist()):
            span = slice(decoded.starts[block], decoded.starts[block + 1])
            # A text is empty if LLVM could not disassemble it.
            is_disassembled = texts[block] and all(lines[span])
            if is_disassembled:
                texts[block] = _annotated(lines[span], latencies[span], is_changed[span])
        return self._mca.simulate_decoded(inputs, texts)

    def _instruction_lines(self, blocks: Inputs, decoded: DecodedBlocks) -> list[str]:
        """The assembly of each instruction on its own; empty for one that LLVM cannot decode."""
        encodings = decoded.pieces(blocks)
        distinct = list(dict.fromkeys(encodings))
        text_by_encoding = dict(zip(distinct, self._mca.texts(distinct), strict=True))
        lines = []
        for encoding in encodings:
            # A leading `lock` prefix is listed as an instruction with no bytes. Its byte stays with
            # the next instruction, so it is removed from that one's text, to appear only once.
            if encoding:
                lines.append(text_by_encoding[encoding].removeprefix(_LOCK_LINE))
            else:
                lines.append(_LOCK_LINE)
        return lines


def _annotated(lines: list[str], latencies: np.ndarray, is_changed: np.ndarray) -> str:
    """A block's assembly, with llvm-mca's comment on each instruction whose latency has changed."""
    annotated = []
    for line, cycles, needs_comment in zip(lines, latencies, is_changed, strict=True):
        annotated.append(with_latency(line, cycles) if needs_comment else line)
    return "".join(annotated)


def why_mca_refuses(table: Table, stock: Table) -> str | None:
    """Say why `table` cannot be given to an llvm-mca whose own table is `stock`; None if it can."""
    return _structural_difference(table, stock) or _fixed_value_difference(table, stock)


def _structural_difference(table: Table, stock: Table) -> str | None:
    """Describe the first difference in anything but the parameters' values, if there is one."""
    parts = {
        "ports": (table.ports, stock.ports),
        "groups": (table.groups, stock.groups),
        "schedulers": (table.schedulers, stock.schedulers),
        "partial_writes": (table.merges_partial_writes, stock.merges_partial_writes),
    }
    for name, (ours, theirs) in parts.items():
        if ours != theirs:
            return f"it differs from llvm-mca's own in its {name}"

    unshared_opcodes = table.opcodes.keys() ^ stock.opcodes.keys()
    if unshared_opcodes:
        return f"only one of it and llvm-mca's own has a row for {min(unshared_opcodes)}"
    for opcode in sorted(stock.opcodes):
        if table.renamings[table.opcodes[opcode]] != stock.renamings[stock.opcodes[opcode]]:
            return f"it changes the renaming of {opcode}"
    return None


def _fixed_value_difference(table: Table, stock: Table) -> str | None:
    """Describe the changes to values that llvm-mca does not let us override, if there are any."""
    settings = table.values[: len(MACHINE_SETTINGS)]
    values = np.concatenate([settings, _rows_in_order_of(table, stock).ravel()])
    changed = [stock.name_at(place) for place in np.flatnonzero(values != stock.values).tolist()]
    refused = [name for name in changed if not _can_be_passed(table, name)]
    if not refused:
        return None
    first = refused[0]
    cause = f"it changes {first} from {stock[first]} to {table[first]}"
    if len(refused) > 1:
        cause += f", and {len(refused) - 1:,} more such parameters"
    return cause


def _can_be_passed(table: Table, name: str) -> bool:
    if name in _FLAGS_BY_SETTING:
        return table[name] != 0  # to llvm-mca, 0 means the CPU's own size and not "no limit"
    return name.endswith(".latency")


def _rows_in_order_of(table: Table, other: Table) -> np.ndarray:
    """A table's rows and columns, in the order of another table's."""
    rows = [table.opcodes[opcode] for opcode in other.opcodes]
    columns = [table.columns.index(column) for column in other.columns]
    return table.rows[rows][:, columns]
