"""Decode basic blocks of x86 machine code, many at a time, with the package iced-x86.

The surrogates, the built-in simulator and the readers of files all start here. For speed, `decode`
puts all the instructions of a batch in one NumPy array, with a "record" for each instruction.

A block is a `bytes` object, and its "row" is its index in the batch. iced-x86 gives each opcode,
with its sizes of operand, a number that it calls a `Code`. So "a code" in this module is that
number, and 0 is the code of invalid bytes.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat

import numpy as np
from iced_x86 import (
    Decoder,
    DecoderError,
    DecoderOptions,
    Formatter,
    FormatterSyntax,
    Instruction,
    MemorySizeOptions,
    Mnemonic,
    OpCodeInfo,
    OpKind,
    Register,
)

from surrogatelib.core.errors import Notice, UserError
from surrogatelib.x86.isa.forms import CODE_COUNT, names_in

# We decode for the CPU's 64-bit mode. Some bytes mean other things in its other modes.
BITNESS = 64

# iced-x86 1.21's own record of an instruction, which `__getstate__` hands over in one call.
# Reading the same fields one property at a time takes several times as long as decoding.
RECORD = np.dtype(
    [
        ("end", "<u8"),  # the offset in its block of the byte after the instruction
        ("displacement", "<u8"),  # the constant in a memory operand's address
        ("flags", "<u4"),  # iced-x86's own bits, such as the prefixes; not the CPU's flags
        ("immediate", "<u4"),
        ("code", "<u2"),
        ("base", "u1"),  # the two registers of a memory operand's address, or 0
        ("index", "u1"),
        ("registers", "u1", 4),  # for each operand, its register, or 0
        ("kinds", "u1", 4),  # for each operand, its `OpKind`
        ("scale", "u1"),
        ("displacement_size", "u1"),
        ("length", "u1"),  # in bytes
        ("unused", "u1"),
    ]
)
# Masks for a record's "flags". iced-x86 has a bit each for the prefixes `repe`, `repne` and `lock`.
REP = 0x6000_0000
LOCK_OR_REP = 0xE000_0000

EMPTY = Notice("empty-block", "the block is empty")

# LLVM accepts a prefix that a CPU would refuse, such as `lock` on a move, so we do too.
_OPTIONS = DecoderOptions.NO_INVALID_CHECK

_LONGEST_INSTRUCTION_BYTES = 15
# To tell a truncated instruction from an invalid one, we pad it with each of these bytes in turn,
# and see whether it then decodes. There are several, since no one byte is valid after every opcode.
_FILLER_BYTES = (0x00, 0x10, 0x58, 0xC0)


def check_blocks(blocks: Iterable[object]) -> None:
    """Raise an error unless every item is `bytes`. This catches hex text, and one bare block."""
    other_types = set(map(type, blocks)) - {bytes}
    if other_types:
        raise UserError(
            "expected a list of blocks, each of them bytes, but found "
            f"{other_types.pop().__name__}; use bytes.fromhex or x86.assemble"
        )


def instructions(blocks: Iterable[bytes]) -> Iterable[Instruction]:
    """Iterate over the instructions of all the blocks, in order. An `ip` is an offset in a block.

    Each block has a decoder of its own, so that a bad block cannot spoil its neighbours.
    """
    decoders = map(Decoder, repeat(BITNESS), blocks, repeat(_OPTIONS))
    return chain.from_iterable(decoders)


def decode(blocks: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Decode all the blocks into one array.

    Returns:
        `records` and `starts`. `records` has a `RECORD` for each instruction; bytes that are no
        instruction give a record whose code is 0. `starts` has the shape (n_blocks + 1,), and the
        records of block `i` are `records[starts[i] : starts[i + 1]]`.
    """
    # One decoder for all the blocks is quicker than one for each. That is right unless a block is
    # invalid or ends in the middle of an instruction, which is rare.
    offsets = block_offsets(blocks)
    records = records_of([b"".join(blocks)])
    boundaries = np.concatenate([[0], records["end"].view(np.int64)])
    starts = np.searchsorted(boundaries, offsets)
    if not records["code"].all() or (boundaries[starts] != offsets).any():
        return _decode_apart(blocks)

    # Make the offsets restart in each block. So do a jump's target and an address that is relative
    # to the instruction pointer, both of which iced-x86 keeps as the displacement.
    shifts = np.repeat(offsets[:-1], np.diff(starts)).view(np.uint64)
    records["end"] -= shifts
    bases = records["base"].copy()
    is_jump = records["kinds"][:, 0] == OpKind.NEAR_BRANCH64
    relative = np.flatnonzero(is_jump | (bases == Register.RIP) | (bases == Register.EIP))
    records["displacement"][relative] -= shifts[relative]
    return records, starts


def block_offsets(blocks: Sequence[bytes]) -> np.ndarray:
    """Where each block starts if they are laid end to end, and where the last ends."""
    offsets = np.zeros(len(blocks) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, blocks), np.int64, len(blocks)), out=offsets[1:])
    return offsets


def records_of(blocks: Iterable[bytes]) -> np.ndarray:
    """Decode the blocks into a `RECORD` for each instruction."""
    raw_records = bytearray().join(map(Instruction.__getstate__, instructions(blocks)))
    return np.frombuffer(raw_records, RECORD)


def _decode_apart(blocks: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Do the work of `decode` with a decoder for each block."""
    records = records_of(blocks)
    # Offsets restart in each block, so only a block's first instruction ends at its own length.
    is_first_in_block = records["end"] == records["length"]
    boundaries = np.append(np.flatnonzero(is_first_in_block), len(records))
    # An empty block has no record, so it shares its boundary with the next block.
    has_bytes = np.fromiter(map(bool, blocks), bool, len(blocks))
    nonempty_blocks_before = np.concatenate([[0], np.cumsum(has_bytes)])
    return records, boundaries[nonempty_blocks_before]


def rows_of(record_indices: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The row of the block that holds each of these records. `starts` is from `decode`."""
    return np.searchsorted(starts, record_indices, "right") - 1


def invalid_rows(records: np.ndarray, starts: np.ndarray) -> list[int]:
    """The rows of the blocks that are empty or do not decode. The arguments are from `decode`."""
    is_invalid = starts[1:] == starts[:-1]
    is_invalid[rows_of(np.flatnonzero(records["code"] == 0), starts)] = True
    return np.flatnonzero(is_invalid).tolist()


def code_table(test: Callable[[Instruction], bool]) -> np.ndarray:
    """Build a Boolean lookup table, indexed by code, of whether an instruction passes the test."""
    table = np.zeros(CODE_COUNT, bool)
    instruction = Instruction()
    for code in range(CODE_COUNT):
        instruction.code = code  # type: ignore[assignment]
        table[code] = test(instruction)
    return table


@functools.cache
def codes_with_flow(flow_controls: tuple[int, ...]) -> np.ndarray:
    """A lookup table of the codes whose `FlowControl` (jump, call, ...) is one of these."""
    return code_table(lambda instruction: instruction.flow_control in flow_controls)


@functools.cache
def mnemonic_of(code: int) -> str:
    """What to call an instruction with this code in a message."""
    return names_in(Mnemonic)[OpCodeInfo(code).mnemonic]  # type: ignore[arg-type]


def decoding_error(block: bytes) -> Notice | None:
    """Why these bytes are not a sequence of instructions, or None if they are."""
    if not block:
        return EMPTY
    decoder = Decoder(BITNESS, block, _OPTIONS)
    for instruction in decoder:
        if not instruction.is_invalid:
            continue
        ran_out_of_bytes = decoder.last_error == DecoderError.NO_MORE_BYTES
        # An invalid opcode in the last byte also runs out of bytes, but more bytes cannot mend it.
        if ran_out_of_bytes and _could_be_completed(block[instruction.ip :]):
            cause = f"the instruction at byte {instruction.ip} is truncated"
            return Notice("truncated-instruction", cause)
        return invalid_at(instruction.ip)
    return None


def _could_be_completed(first_bytes: bytes) -> bool:
    """Whether some valid instruction starts with these bytes."""
    for filler in _FILLER_BYTES:
        padded = first_bytes + bytes([filler]) * _LONGEST_INSTRUCTION_BYTES
        if not Decoder(BITNESS, padded, _OPTIONS).decode().is_invalid:
            return True
    return False


def invalid_at(offset: int) -> Notice:
    """Build the cause of failure for a block with an invalid instruction at this byte offset."""
    return Notice("invalid-instruction", f"invalid instruction at byte {offset}")


@functools.cache
def _formatter() -> Formatter:
    formatter = Formatter(FormatterSyntax.INTEL)
    formatter.space_after_operand_separator = True
    formatter.rip_relative_addresses = True
    formatter.memory_size_options = MemorySizeOptions.ALWAYS
    formatter.number_base = 10
    return formatter


def intel_text(block: bytes) -> str:
    """Disassemble a block into Intel syntax. This needs no LLVM.

    Args:
        block: Machine code for x86-64.

    Returns:
        The assembly, with one instruction on each line.

    Example:
        >>> print(intel_text(bytes.fromhex("4801c3480fafc1")))
        add rbx, rax
        imul rax, rcx
    """
    return "\n".join(map(_formatter().format, instructions([block])))
