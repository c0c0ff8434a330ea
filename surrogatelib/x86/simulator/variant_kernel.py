"""The compiled loop behind `variants.variant_numbers`, which calls it as a `NativeKernel`."""

from typing import Any

import numpy as np
from iced_x86 import OpKind
from numba import carray

from surrogatelib.x86.isa.decoding import RECORD
from surrogatelib.x86.isa.forms import IS_LEA
from surrogatelib.x86.numba_tools import inlined
from surrogatelib.x86.simulator.variants import (
    MASK_BITS,
    MASK_SHIFT,
    MASKED,
    MAY_BE_IDIOM,
    MEMORY,
    SPECIAL,
    VARIANTS_PER_CODE,
    ZEROING,
)

# iced-x86 numbers the kinds of memory operand last, from this one on.
_FIRST_MEMORY_KIND = int(OpKind.MEMORY_SEG_SI)
# Two bits of a decoded record's "flags".
_BROADCAST_FLAG = 0x0400_0000
_ZEROING_FLAG = 0x1000_0000


def entry(pointers: Any, lengths: Any) -> None:
    """Fill the second array with the variant of each record in the first."""
    records = carray(pointers[0], lengths[0], RECORD)
    numbers = carray(pointers[1], lengths[1], np.intp)
    for index in range(len(records)):
        numbers[index] = _variant_number(records[index])


@inlined
def _variant_number(record: Any) -> int:
    # `&` and `|` are used, and not `and` and `or`, whose branches the CPU would often mispredict.
    kinds = record.kinds
    has_memory = max(kinds[0], kinds[1], kinds[2], kinds[3]) >= _FIRST_MEMORY_KIND
    has_mask = (record.flags >> MASK_SHIFT) & MASK_BITS > 0
    is_broadcast = record.flags & _BROADCAST_FLAG > 0
    is_zeroing = record.flags & _ZEROING_FLAG > 0

    is_indexed_lea = IS_LEA[record.code] & (record.index > 0)
    is_complex_lea = is_indexed_lea & (record.base > 0) & (record.displacement > 0)
    is_scaled_lea = is_indexed_lea & ~is_complex_lea & (record.scale > 0)

    # The sources are the second and third operands or, with no third, the first two.
    registers = record.registers
    has_equal_sources = registers[1] == (registers[2] if registers[2] else registers[0])
    may_be_idiom = MAY_BE_IDIOM[record.code] & has_equal_sources & ~has_mask
    is_special = (is_broadcast | is_complex_lea) if has_memory else may_be_idiom

    number = VARIANTS_PER_CODE * record.code
    number += MEMORY * has_memory
    number += SPECIAL * is_special
    number += MASKED * (has_mask | is_scaled_lea)
    number += ZEROING * is_zeroing
    return number
