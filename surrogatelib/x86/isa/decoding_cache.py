"""Decode blocks several times quicker, by decoding each kind of instruction only once.

Calling the decoder from Python takes longer than all else that the fast surrogate does. But nine in
ten instructions of a large file repeat an earlier one, apart from their constants. So, as a CPU
does with its cache of micro-ops, we keep the decoded ones.

1. A compiled loop cuts the blocks into instructions, and looks each up by its *head*, which is its
   bytes without the constants (`lengths` and `cache_kernel`).
2. The decoder decodes those that are new, and so checks the lengths that the loop found.
3. If any length is wrong, or any block is invalid, the batch is decoded in the usual way.
"""

import threading
from collections.abc import Sequence

import numpy as np

from surrogatelib.core.machine_code import NativeKernel
from surrogatelib.x86.isa.decoding import RECORD, block_offsets, decode, records_of

# The cache is emptied when it has this many entries. Its hash table has twice as many slots.
CAPACITY = 2**17
SLOT_BITS = 18
SLOT = np.dtype([("key", "i8"), ("entry", "i4")])
COUNTS = np.dtype(
    [("entries", "i8"), ("new_entries", "i8"), ("new_bytes", "i8"), ("is_complete", "?")]
)
_PADDING = bytes(32)  # the loop may read this far past the last instruction's start

_look_up_heads = NativeKernel(
    "surrogatelib.x86.isa.cache_kernel",
    includes=(__name__, "surrogatelib.x86.isa.lengths", "surrogatelib.x86.numba_tools"),
)


class DecodingCache:
    """The records of the instructions that have been seen so far. Threads may share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._records = np.empty(CAPACITY, RECORD)
        self._empty()

    def decode(self, blocks: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
        """Do as `decoding.decode` does, but a record's constants may be another instruction's."""
        with self._lock:
            try:
                decoded = self._look_up(blocks)
            except KeyboardInterrupt:  # which may have left entries without their records
                self._empty()
                raise
            if decoded is None:
                self._empty()
        return decoded or decode(blocks)

    def _empty(self) -> None:
        self._slots = np.zeros(2**SLOT_BITS, SLOT)
        self._entry_count = 0

    def _look_up(self, blocks: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray] | None:
        """The records and the starts; or None if the cache is full, or a block is not ordinary."""
        code = np.frombuffer(b"".join([*blocks, _PADDING]), np.uint8)
        offsets = block_offsets(blocks)
        counts = np.array([(self._entry_count, 0, 0, False)], COUNTS)
        starts = np.zeros(len(offsets), np.int64)
        # For each instruction, its entry and its end; there cannot be more of them than bytes.
        entries = np.empty(len(code), np.intp)
        ends = np.empty(len(code), np.int64)
        # The bytes and the length of each new instruction.
        new_code, new_lengths = np.empty((2, len(code)), np.uint8)
        _look_up_heads(
            code, offsets, self._slots, counts, starts, entries, ends, new_code, new_lengths
        )

        entry_count, new_count, new_bytes, is_complete = counts[0].tolist()
        if not is_complete:
            return None
        new_records = records_of([new_code[:new_bytes].tobytes()])
        is_valid = new_records["code"].all()
        if not is_valid or not np.array_equal(new_records["length"], new_lengths[:new_count]):
            return None
        self._records[self._entry_count : entry_count] = new_records
        self._entry_count = entry_count

        records = self._records.take(entries[: starts[-1]])
        records["end"] = ends[: len(records)]
        return records, starts
