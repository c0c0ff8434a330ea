"""Decode blocks into what the pipeline runs: each instruction's row of the table, and registers.

The library iced-x86 decodes each instruction into a *record* (see `isa.decoding`), from which we
get its *variant*, such as "add of a 64-bit register and memory" (see `variants`). The variant's
*entry* in `instruction_set` names its opcode, and says which operands it reads and writes.

Python is too slow to look at every instruction. So it makes a *template* for each variant, the
first time that the variant appears, in which placeholders stand for the operands. A compiled loop
then copies each instruction's template, and fills in the real registers.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from iced_x86 import Register
from numba import njit

from surrogatelib.core.program import Inputs
from surrogatelib.x86.isa.decoding import decode, mnemonic_of
from surrogatelib.x86.simulator import variants
from surrogatelib.x86.simulator.instruction_set import (
    InstructionEntry,
    entry_of,
    stand_in_for,
)
from surrogatelib.x86.simulator.registers import FLAGS
from surrogatelib.x86.simulator.tables.table import Table

# The bits of an instruction's "memory".
LOAD = 1
STORE = 2
LOAD_BARRIER = 4
STORE_BARRIER = 8
_MEMORY_BITS = {
    "load": LOAD,
    "store": STORE,
    "load_barrier": LOAD_BARRIER,
    "store_barrier": STORE_BARRIER,
}

_MAX_REGISTERS = 20  # enough for `vzeroall`, which writes 16
# An instruction, or a template. A 0 ends each list of registers.
INSTRUCTION = np.dtype(
    [
        ("row", "i4"),  # the index of its opcode's row in the table
        ("memory", "i4"),  # the bits above, such as `LOAD`
        ("reads", "i2", _MAX_REGISTERS),  # registers that it needs in order to start
        ("reads_late", "i2", _MAX_REGISTERS),  # registers that it needs only after its read-advance
        ("writes", "i2", _MAX_REGISTERS),
    ]
)

# If the table lacks both an opcode and its stand-in, this index selects the last, fallback, row of
# `MachineParameters.rows`.
NO_ROW = -1

# A template's placeholders, which are above the number of every register.
_FIRST_OPERAND = 256  # the other three operands follow
_MASK = 260  # AVX-512's mask register
_BASE = 261  # the base register of a memory operand
_INDEX = 262  # the index register of a memory operand
_CLEARS_UPPER = 512  # added to a write that also clears the upper parts of a vector register
_SPECIAL_WORDS = {
    "flags": FLAGS,
    "mask": _MASK,
    **{str(operand): _FIRST_OPERAND + operand for operand in range(4)},
}

# Numba needs plain integers.
_XMM0 = int(Register.XMM0)
_ZMM0 = int(Register.ZMM0)
_K0 = int(Register.K0)
_VECTOR_REGISTERS = 32


@dataclass(frozen=True, kw_only=True)
class DecodedBlocks:
    """The instructions of some blocks, one after another.

    A `lock` prefix that is an instruction's first byte counts as a separate instruction, as it does
    in LLVM. We call it a leading `lock`.

    Fields:
        instructions: The `INSTRUCTION` records, of shape (n_instructions,).
        starts: Block b is `instructions[starts[b]:starts[b + 1]]`.
        records: iced-x86's record of each instruction. A leading `lock` repeats the next record.
        missing: Whether the table lacks each instruction's opcode, so that another stands in.
    """

    instructions: np.ndarray
    starts: np.ndarray
    records: np.ndarray
    missing: np.ndarray

    def blocks_with(self, marked: np.ndarray) -> np.ndarray:
        """The index of the block of each instruction that is true in `marked`."""
        return np.searchsorted(self.starts, np.flatnonzero(marked), "right") - 1

    def pieces(self, blocks: Inputs) -> list[bytes]:
        """The bytes of each instruction of the `blocks` that were decoded.

        A leading `lock` gets no bytes: its byte stays with the next instruction.
        """
        ends = self.records["end"].tolist()
        lengths = self.records["length"].tolist()
        starts = self.starts.tolist()
        pieces = []
        for block, first, stop in zip(blocks, starts, starts[1:], strict=False):
            for index in range(first, stop):
                end = ends[index]
                is_leading_lock = index + 1 < stop and ends[index + 1] == end
                pieces.append(b"" if is_leading_lock else block[end - lengths[index] : end])
        return pieces


class BlockDecoder:
    """Decodes blocks for one table's opcodes, and keeps the templates that it has made."""

    def __init__(self, table: Table) -> None:
        self._row_of_opcode = table.opcodes
        # These three have an entry for each variant.
        self._templates = np.zeros(variants.COUNT, INSTRUCTION)
        self._has_template = np.zeros(variants.COUNT, bool)
        self._is_missing = np.zeros(variants.COUNT, bool)

    def __call__(self, blocks: Sequence[bytes]) -> DecodedBlocks:
        """Decode these blocks."""
        numbers, records, starts = variants.number_with_locks(blocks, *decode(blocks))
        new_variants = set(numbers[~self._has_template[numbers]].tolist())
        for number in new_variants:
            self._add_template(number, entry_of(number))
        return DecodedBlocks(
            instructions=_fill_templates(self._templates, numbers, records),
            starts=starts,
            records=records,
            missing=self._is_missing[numbers],
        )

    def _add_template(self, variant: int, entry: InstructionEntry) -> None:
        """Build a variant's template from its entry, and keep it."""
        memory = sum(_MEMORY_BITS[word] for word in entry.memory.split())
        stand_in_row = self._row_of_opcode.get(stand_in_for(entry), NO_ROW)

        reads = _placeholders(entry.reads)
        if variant & variants.MEMORY:
            reads += [_BASE, _INDEX]
        reads_late = _placeholders(entry.reads_late)
        writes = _placeholders(entry.writes)
        if entry.clears_upper:
            writes = [placeholder + _CLEARS_UPPER for placeholder in writes]

        template = np.zeros((), INSTRUCTION)
        template["row"] = self._row_of_opcode.get(entry.opcode, stand_in_row)
        template["memory"] = memory
        template["reads"][: len(reads)] = reads
        template["reads_late"][: len(reads_late)] = reads_late
        template["writes"][: len(writes)] = writes

        self._templates[variant] = template
        self._is_missing[variant] = entry.opcode not in self._row_of_opcode
        self._has_template[variant] = True  # last, as other threads may share this decoder


def record_mnemonic(record: np.void) -> str:
    """What to call a decoded instruction in a message."""
    return mnemonic_of(int(record["code"]))


def _placeholders(words: str) -> list[int]:
    """Convert an entry's list of registers, such as "0 flags rax", to a template's numbers."""
    return [_placeholder(word) for word in words.split()]


@functools.cache
def _placeholder(word: str) -> int:
    if word in _SPECIAL_WORDS:
        return _SPECIAL_WORDS[word]
    return getattr(Register, word.upper())


@njit(cache=True, nogil=True)
def _fill_templates(templates: np.ndarray, numbers: np.ndarray, records: np.ndarray) -> np.ndarray:
    """Make an `INSTRUCTION` for each of the `records`, whose variants have these `numbers`."""
    instructions = np.zeros(len(numbers), INSTRUCTION)
    for index in range(len(numbers)):
        template = templates[numbers[index]]
        instruction = instructions[index]
        instruction.row = template.row
        instruction.memory = template.memory
        _fill_registers(template.reads, records[index], instruction.reads)
        _fill_registers(template.reads_late, records[index], instruction.reads_late)
        _fill_registers(template.writes, records[index], instruction.writes)
    return instructions


@njit(cache=True, inline="always")
def _fill_registers(placeholders: np.ndarray, record: np.void, registers: np.ndarray) -> None:
    """Replace each placeholder by the record's actual register, and list these in `registers`.

    A placeholder is dropped if the instruction has no such register, as for an immediate operand.
    """
    count = 0
    for placeholder in placeholders:
        if not placeholder:
            break
        register = placeholder % _CLEARS_UPPER  # takes the `_CLEARS_UPPER` mark off
        if register == _BASE:
            register = record["base"]
        elif register == _INDEX:
            register = record["index"]
        elif register == _MASK:
            register = _K0 + ((record["flags"] >> variants.MASK_SHIFT) & variants.MASK_BITS)
        elif register >= _FIRST_OPERAND:
            register = record["registers"][register - _FIRST_OPERAND]

        is_xmm_or_ymm = _XMM0 <= register < _ZMM0
        if placeholder >= _CLEARS_UPPER and is_xmm_or_ymm:
            # Count it as a write to the whole `zmm` register with the same number.
            register = _ZMM0 + (register - _XMM0) % _VECTOR_REGISTERS
        if register:
            registers[count] = register
            count += 1
