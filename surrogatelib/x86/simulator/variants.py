"""Classify decoded instructions into the variants that LLVM's timing tables tell apart.

Our decoder, iced-x86, numbers each operation with its sizes of operand, and calls that a *code*. It
gives `add rax, rcx` and `add rax, [rdi]` one code, but LLVM gives them two opcodes, with different
costs. A *variant* is a code together with the few facts about the operands that decide LLVM's
opcode and its cost. `instruction_set` maps each variant to its opcode.
"""

import functools
import re
from collections.abc import Sequence

import iced_x86
import numpy as np

from surrogatelib.core.machine_code import NativeKernel
from surrogatelib.x86.isa.decoding import rows_of
from surrogatelib.x86.isa.forms import CODE_COUNT, IS_LEA, codes_named, names_in

# A variant's number is `VARIANTS_PER_CODE` * (iced-x86's code) + these bits.
MEMORY = 1
# With a memory operand, `SPECIAL` means an AVX-512 broadcast, or a `lea` whose address has three
# parts (base, index and displacement). Without one, it means that both sources are one register.
SPECIAL = 2
MASKED = 4  # AVX-512 masking or, for `lea`, a scaled index
ZEROING = 8  # AVX-512 masking that zeroes the other elements
VARIANTS_PER_CODE = 16
# A `lock` prefix on its own has the number just past those of the real variants.
LOCK_VARIANT = VARIANTS_PER_CODE * CODE_COUNT
COUNT = LOCK_VARIANT + 1

# The bits of a decoded record's "flags".
MASK_SHIFT = 15  # the number of the mask register starts at this bit
MASK_BITS = 0b111
_LOCK_FLAG = 0x8000_0000

_LOCK_BYTE = 0xF0

# An idiom, such as `xor eax, eax`, has a result that does not depend on its two equal sources. This
# marks the codes that at least one CPU treats specially in that case.
MAY_BE_IDIOM = codes_named(
    "xor|sub|sbb|cmp|v?(pxor[dq]?|pandn[dq]?|xorp[sd]|andnp[sd]|psub(u?s)?[bwdq]|pcmp(gt|eq)[bwdq])"
)
# The conditions "above" and "below or equal" read two groups of flags.
_READS_TWO_FLAG_GROUPS = re.compile(r"(cmov|set)(a|be)_")

_number_variants = NativeKernel(
    "surrogatelib.x86.simulator.variant_kernel",
    includes=(__name__, "surrogatelib.x86.isa.decoding", "surrogatelib.x86.isa.forms"),
)


def variant_numbers(records: np.ndarray) -> np.ndarray:
    """The number of each decoded instruction's variant, of the same shape as `records`."""
    numbers = np.empty(len(records), np.intp)
    _number_variants(np.ascontiguousarray(records), numbers)
    return numbers


def number_with_locks(
    blocks: Sequence[bytes], records: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Number the variants, counting a leading `lock` prefix as an instruction, as LLVM does.

    Args:
        blocks: The machine code.
        records: The blocks' instructions, from `decode`.
        starts: Where each block's records start, from `decode`.

    Returns:
        The numbers, the records and the starts. A `lock` that is its instruction's very first byte
        has the number `LOCK_VARIANT`, and a copy of that instruction's record.
    """
    numbers = variant_numbers(records)
    with_lock = np.flatnonzero(records["flags"] >= _LOCK_FLAG)  # it is the highest bit
    pairs = zip(with_lock.tolist(), rows_of(with_lock, starts).tolist(), strict=True)
    locked = [
        index for index, row in pairs if _first_byte(blocks[row], records[index]) == _LOCK_BYTE
    ]
    if not locked:
        return numbers, records, starts
    order = np.insert(np.arange(len(records)), locked, locked)
    # Each block's start moves up by the number of locks that were inserted before it.
    starts = starts + np.searchsorted(locked, starts)
    return np.insert(numbers, locked, LOCK_VARIANT), records.take(order), starts


def _first_byte(block: bytes, record: np.void) -> int:
    return block[record["end"] - record["length"]]


@functools.cache
def variant_name(number: int) -> str:
    """A name, such as "add_r64_rm64 memory", that does not depend on how iced-x86 numbers codes."""
    code = number // VARIANTS_PER_CODE
    words = [names_in(iced_x86.Code)[code]]
    if number & MEMORY:
        words.append("memory")
    if number & SPECIAL:
        if IS_LEA[code]:
            words.append("complex")
        elif number & MEMORY:
            words.append("broadcast")
        else:
            words.append("same")
    if number & MASKED:
        words.append("scaled" if IS_LEA[code] else "masked")
    if number & ZEROING:
        words.append("zeroing")
    return " ".join(words)


def opcode_suffix(number: int) -> str:
    """The suffix, such as "_same", that we add to LLVM's opcode to name a variant's row, or "".

    LLVM gives some variants one opcode but different costs, so each needs a row of its own.
    """
    name = variant_name(number)
    if _READS_TWO_FLAG_GROUPS.match(name):
        return "_be"
    last_word = name.rpartition(" ")[2]
    return f"_{last_word}" if last_word in ("complex", "scaled", "same") else ""
