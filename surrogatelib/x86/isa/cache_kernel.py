"""The compiled loop of `decoding_cache`, which calls it as a `NativeKernel`.

It cuts blocks into instructions, and looks each one's head up in a hash table with open addressing.
"""

from typing import Any

import numpy as np
from numba import carray

from surrogatelib.x86.isa.decoding_cache import CAPACITY, COUNTS, SLOT, SLOT_BITS
from surrogatelib.x86.isa.lengths import LONGEST_INSTRUCTION, measure
from surrogatelib.x86.numba_tools import inlined

_LONGEST_KEY = 7  # bytes, which fit one integer beside a leading 1. A longer head is not kept
_EMPTY = 0
_GOLDEN_RATIO = np.uint64(0x9E37_79B9_7F4A_7C15)  # as a fraction of 2**64, for Fibonacci hashing


def entry(pointers: Any, lengths: Any) -> None:
    """Find each instruction's entry in the cache. `DecodingCache._look_up` has the arguments."""
    code = carray(pointers[0], lengths[0], np.uint8)
    offsets = carray(pointers[1], lengths[1], np.int64)
    slots = carray(pointers[2], lengths[2], SLOT)
    counts = carray(pointers[3], lengths[3], COUNTS)[0]
    starts = carray(pointers[4], lengths[4], np.int64)
    entries = carray(pointers[5], lengths[5], np.intp)
    ends = carray(pointers[6], lengths[6], np.int64)
    new_code = carray(pointers[7], lengths[7], np.uint8)
    new_lengths = carray(pointers[8], lengths[8], np.uint8)

    index = 0
    for block in range(len(offsets) - 1):
        position = offsets[block]
        while position < offsets[block + 1]:
            head, length = measure(code, position)
            is_truncated = position + length > offsets[block + 1]
            if is_truncated or length > LONGEST_INSTRUCTION or counts.entries == CAPACITY:
                return
            entries[index] = _find_entry(code, position, head, slots, counts.entries)
            if entries[index] == counts.entries:
                _add_entry(code[position : position + length], counts, new_code, new_lengths)
            position += length
            ends[index] = position - offsets[block]
            index += 1
        starts[block + 1] = index
    counts.is_complete = True


@inlined
def _find_entry(code: np.ndarray, start: int, head: int, slots: np.ndarray, unused: int) -> int:
    """The entry of the instruction with this head. A new head is given the `unused` entry."""
    if head > _LONGEST_KEY:
        return unused
    key = 1
    for position in range(start, start + _LONGEST_KEY):  # a fixed count, which the CPU predicts
        key = (key << 8) | code[position]
    key >>= 8 * (_LONGEST_KEY - head)

    place = np.int64((np.uint64(key) * _GOLDEN_RATIO) >> np.uint64(64 - SLOT_BITS))
    while slots[place].key != key:
        if slots[place].key == _EMPTY:
            slots[place].key = key
            slots[place].entry = unused
        else:
            place = (place + 1) % 2**SLOT_BITS
    return slots[place].entry


@inlined
def _add_entry(
    instruction: np.ndarray, counts: Any, new_code: np.ndarray, new_lengths: np.ndarray
) -> None:
    """List an instruction for the decoder."""
    for offset, byte in enumerate(instruction):
        new_code[counts.new_bytes + offset] = byte
    new_lengths[counts.new_entries] = len(instruction)
    counts.new_bytes += len(instruction)
    counts.new_entries += 1
    counts.entries += 1
