"""Find the instructions whose cost can only be guessed, however good the model or simulator is.

The surrogates and the built-in simulator report these in `Predictions.unseen`. There are four
kinds:

- A string instruction with `rep` repeats `rcx` times, and a block does not show that value.
- A jump may keep the block from being a basic block, so that not every instruction runs.
- A model that was trained on real timings has seen no timing of a jump, a call or a return.
- Some CPUs lack AVX-512, though llvm-mca gives its instructions a cost on them.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from iced_x86 import EncodingKind, FlowControl

from surrogatelib.x86.isa.control_flow import offending_instruction, rows_with_jumps
from surrogatelib.x86.isa.decoding import REP, code_table, codes_with_flow, mnemonic_of, rows_of

# Our profiler refuses to run these kinds of instruction, and the dataset BHive has none either.
_NEVER_TIMED = (
    FlowControl.CONDITIONAL_BRANCH,
    FlowControl.UNCONDITIONAL_BRANCH,
    FlowControl.INDIRECT_BRANCH,
    FlowControl.CALL,
    FlowControl.INDIRECT_CALL,
    FlowControl.RETURN,
    FlowControl.INTERRUPT,
    FlowControl.EXCEPTION,
    FlowControl.XBEGIN_XABORT_XEND,
)
_ANSWERED_WITHOUT_AVX512 = ("sandybridge", "ivybridge", "haswell", "broadwell")


@functools.cache
def _is_avx512_code() -> np.ndarray:
    return code_table(lambda instruction: instruction.encoding == EncodingKind.EVEX)


@functools.cache
def _is_string_code() -> np.ndarray:
    return code_table(lambda instruction: instruction.is_string_instruction)


def guessed_mnemonics(
    blocks: Sequence[bytes],
    records: np.ndarray,
    starts: np.ndarray,
    *,
    cpu: str | None,
    from_timings: bool = False,
) -> dict[int, list[str]]:
    """List, for each block, the mnemonics of the instructions whose cost is a guess.

    Args:
        blocks: The machine code.
        records: The blocks' instructions, from `decode`.
        starts: Where each block's records start, from `decode`.
        cpu: LLVM's name for the CPU, if it is known.
        from_timings: Whether the model that predicts was trained on timings of a real CPU.

    Returns:
        The mnemonics by row (the block's index), for only those rows that have any.
    """
    codes = records["code"]
    with_rep = np.flatnonzero(records["flags"] & REP)
    is_string_instruction = _is_string_code()[codes[with_rep]]
    guessed_records = with_rep[is_string_instruction]
    if cpu in _ANSWERED_WITHOUT_AVX512:
        guessed_records = np.union1d(guessed_records, np.flatnonzero(_is_avx512_code()[codes]))
    if from_timings:
        never_timed = np.flatnonzero(codes_with_flow(_NEVER_TIMED)[codes])
        guessed_records = np.union1d(guessed_records, never_timed)

    mnemonics = defaultdict(list)
    guessed_rows = rows_of(guessed_records, starts).tolist()
    for row, code in zip(guessed_rows, codes[guessed_records].tolist(), strict=True):
        mnemonics[row].append(mnemonic_of(code))
    for row in rows_with_jumps(records, starts, count_last=False):
        if jump := offending_instruction(blocks[row]):
            mnemonics[row].append(mnemonic_of(jump.instruction.code))
    return mnemonics
