"""Check that some code is a basic block, which is the only kind of code whose speed we predict.

The surrogates and the simulators all assume that each instruction runs once per iteration, where an
iteration is one repetition of the whole code. They follow no jump. So the workflows and the
assembly reader use this module to refuse code for which that assumption is wrong.

"Basic block" is used loosely here, for code with one path through all of its instructions. The path
may have exits (conditional jumps out of the code) and one loop. It may not skip part of the code,
as an `if` does. Nor may code follow a `ret` or `jmp`, as a second function would.

There is one exception. A compiler guards a loop with a jump, in case the loop should not run:

          jz end
    top:  dec ecx; jnz top
    end:  ret

Such a guard is accepted however much code it skips before and after the loop, since that code
belongs to the loop's path. The assembly reader warns that the code around a loop is counted too.

Machine code and assembly text are both reduced to a list of `FlowStep`, one for each instruction.
`find_violation` then checks that list.
"""

import functools
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from iced_x86 import FlowControl, Instruction, Mnemonic

from surrogatelib.core.errors import Notice
from surrogatelib.x86.isa.decoding import code_table, codes_with_flow, decode, instructions, rows_of
from surrogatelib.x86.isa.statements import PREFIXES, is_local_label

# The decoder's kinds of instruction after which a CPU never goes on to the next instruction.
_NO_FALL_THROUGH = (
    FlowControl.UNCONDITIONAL_BRANCH,
    FlowControl.INDIRECT_BRANCH,
    FlowControl.RETURN,
    FlowControl.EXCEPTION,  # `ud2` and its relatives always fault
)
_JUMPS_RETURNS_AND_TRAPS = (FlowControl.CONDITIONAL_BRANCH, *_NO_FALL_THROUGH)

# A jump or a return, such as `jne .L3`, `notrack jmp *%rax` or `rep ret`.
_JUMP = re.compile(
    rf"(?i){PREFIXES}"
    r"(?:(?P<unconditional>jmp[lq]?|ret[nlq]?)|j[a-z]+|loop[a-z]*)\b"  # the mnemonic
    r"(?:,p[nt])?\s*(?:(?:short|near)\s+)?"  # hints of the outcome, and of the distance
    r"(?P<target>.*)"
)
# The trap `ud2`, or a call such as `call abort` or `callq __assert_fail@PLT`. Machine code has no
# names, so such a call can be recognised only in text.
_NEVER_RETURNS = re.compile(
    r"(?i)ud2\b|callq?\s.*(\b_*(abort|exit|assert_fail|stack_chk_fail|longjmp)\b"
    r"|\b_*(cxa_(re)?throw|Unwind_Resume)\b|_ZSt\d+(__throw_|terminate))"
)
# What compilers put between functions, such as `nop`, `cs nopw 0(%rax)`, `int3` or `xchg ax, ax`.
_PADDING = re.compile(r"(?i)((data16|data32|cs)\s+)*nop|int\s*\$?3$|xchgw?\s+%?ax,\s*%?ax")

# The definition of an assembler constant, such as `loops = 3`.
_CONSTANT = re.compile(r"[\w.$]+\s*=")
# What a message calls an instruction, where "jump" would be wrong.
_NOUN_OF_FLOW = {FlowControl.RETURN: "return", FlowControl.EXCEPTION: "trap"}


class ControlFlow(Enum):
    """Where a CPU goes after an instruction."""

    NEXT = auto()
    # The CPU goes to the next instruction, but the statement does no work. It is filler such as
    # `nop`, or it is a directive or a constant's definition, which only the assembler reads.
    PADDING = auto()
    CONDITIONAL = auto()
    # The CPU never goes to the next instruction, as after `jmp`, `ret`, `ud2` or `call abort`.
    NO_FALL_THROUGH = auto()


class FlowStep(NamedTuple):
    """What one instruction does to the flow of control.

    Fields:
        flow: Where the CPU goes next.
        target: The index of the instruction that it jumps to, if that is in the same code.
    """

    flow: ControlFlow
    target: int | None = None


class FlowViolation(NamedTuple):
    """Why some code is not a basic block.

    Fields:
        position: The index of the jump at fault, among the instructions.
        cause: What that jump does, as the end of a sentence.
    """

    position: int
    cause: str

    def notice(self, jump_name: str, advice: str) -> Notice:
        """Build the message for a user. `jump_name` is a phrase such as "the jump at byte 4"."""
        return Notice("not-a-basic-block", f"not a basic block: {jump_name} {self.cause}; {advice}")


class OffendingInstruction(NamedTuple):
    """A `FlowViolation` in machine code, with the decoded jump, return or trap that causes it."""

    instruction: Instruction
    violation: FlowViolation


def find_violation(steps: Sequence[FlowStep]) -> FlowViolation | None:
    """Return the first reason why these steps are not a basic block, or None if they are one."""
    steps = without_final_padding(steps)
    loops = find_loops(steps)
    # The last instruction may go anywhere, since no code follows it that it could skip.
    for position, step in enumerate(steps[:-1]):
        if step.flow is ControlFlow.NO_FALL_THROUGH:
            return FlowViolation(position, "never leads to the code that follows it")
        if step.target is None:
            continue
        skips_code = position + 1 < step.target < len(steps)
        if skips_code and not _guards_loop(position, step.target, loops):
            return FlowViolation(position, "skips some of the code that follows it")
    if len(loops) > 1:
        second_loop = loops[1]
        backward_jump = second_loop[-1]
        return FlowViolation(backward_jump, "closes a second loop")
    return None


def _guards_loop(position: int, target: int, loops: Sequence[range]) -> bool:
    """Whether a jump from `position` to `target` passes over the whole of the first loop."""
    if not loops:
        return False
    starts_before_loop = position < loops[0].start
    lands_after_loop = loops[0].stop <= target
    return starts_before_loop and lands_after_loop


def without_final_padding(steps: Sequence[FlowStep]) -> Sequence[FlowStep]:
    """Drop any padding from the end of the steps."""
    end = len(steps)
    while end and steps[end - 1].flow is ControlFlow.PADDING:
        end -= 1
    return steps[:end]


def find_loops(steps: Sequence[FlowStep]) -> list[range]:
    """List each loop as a range of indices, from a backward jump's target to the jump itself."""
    return [
        range(step.target, position + 1)
        for position, step in enumerate(steps)
        if step.target is not None and step.target <= position
    ]


def steps_of_statements(
    statements: Sequence[str], labels: Sequence[tuple[str, int]]
) -> list[FlowStep]:
    """Make a `FlowStep` for each statement of assembly.

    Args:
        statements: Instructions and directives, without labels or comments.
        labels: In order, each label's name with the index of the statement that follows it.
    """
    label_positions = defaultdict(list)
    for name, position in labels:
        label_positions[name].append(position)
    function_starts = [position for name, position in labels if not is_local_label(name)]

    steps = []
    for position, statement in enumerate(statements):
        jump = _JUMP.fullmatch(statement)
        target = None
        if jump:
            target = _resolve_label(jump["target"], position, label_positions, function_starts)
        steps.append(FlowStep(flow_of(statement), target))
    return steps


def flow_of(statement: str) -> ControlFlow:
    """Where a CPU goes after this statement of assembly."""
    if _CONSTANT.match(statement):  # this is tested first, since `jitter = 5` starts like a jump
        return ControlFlow.PADDING
    if jump := _JUMP.fullmatch(statement):
        return ControlFlow.NO_FALL_THROUGH if jump["unconditional"] else ControlFlow.CONDITIONAL
    if _NEVER_RETURNS.match(statement):
        return ControlFlow.NO_FALL_THROUGH
    if statement.startswith(".byte"):  # this directive spells out an instruction's machine code
        return ControlFlow.NEXT
    is_directive = statement.startswith(".")
    if not statement or is_directive or _PADDING.match(statement):
        return ControlFlow.PADDING
    return ControlFlow.NEXT


def _resolve_label(
    name: str,
    jump_position: int,
    label_positions: Mapping[str, list[int]],
    function_starts: Sequence[int],
) -> int | None:
    """The index of the statement that a jump goes to, or None if no label has this name."""
    if not re.fullmatch(r"\d+[bf]", name):
        # A name may recur, as NASM's `.loop` does, and as addresses do in a listing of an object
        # file. The jump's own function has the one that is meant.
        positions = label_positions.get(name, [])
        function = bisect_right(function_starts, jump_position)
        own = bisect_left(positions, function_starts[function - 1]) if function else 0
        return positions[min(own, len(positions) - 1)] if positions else None
    # A numbered label may recur: `1b` is the nearest `1:` before the jump, and `1f` the next after.
    positions = label_positions.get(name[:-1], [])
    first_after = bisect_right(positions, jump_position)
    nearest = first_after if name.endswith("f") else first_after - 1
    return positions[nearest] if 0 <= nearest < len(positions) else None


def offending_instruction(block: bytes) -> OffendingInstruction | None:
    """Find the instruction that keeps this machine code from being a basic block, if any does.

    Invalid bytes give None too. Their control flow is unknown, and `decoding_error` reports them.
    """
    decoded = list(instructions([block]))
    if any(instruction.is_invalid for instruction in decoded):
        return None
    position_at_offset = {instruction.ip: position for position, instruction in enumerate(decoded)}
    steps = [_step_of_instruction(instruction, position_at_offset) for instruction in decoded]
    violation = find_violation(steps)
    return OffendingInstruction(decoded[violation.position], violation) if violation else None


def _step_of_instruction(instruction: Instruction, position_at_offset: dict[int, int]) -> FlowStep:
    is_conditional = instruction.flow_control == FlowControl.CONDITIONAL_BRANCH
    is_direct = is_conditional or instruction.is_jmp_short_or_near
    target = position_at_offset.get(instruction.near_branch_target) if is_direct else None
    if is_conditional:
        return FlowStep(ControlFlow.CONDITIONAL, target)
    if instruction.flow_control in _NO_FALL_THROUGH:
        return FlowStep(ControlFlow.NO_FALL_THROUGH, target)
    if instruction.mnemonic in (Mnemonic.NOP, Mnemonic.INT3):
        return FlowStep(ControlFlow.PADDING)
    return FlowStep(ControlFlow.NEXT)


def without_closing_jumps(blocks: Sequence[bytes]) -> list[bytes]:
    """Drop the direct jump that ends each loop, as BHive does. A lone jump is left as it is.

    Example:
        >>> loop = bytes.fromhex("ffc975fc")  # dec ecx; jne to the start
        >>> without_closing_jumps([loop])[0].hex()
        'ffc9'
    """
    records, starts = decode(blocks)
    rows = np.flatnonzero(np.diff(starts) > 1)
    last_records = records[starts[rows + 1] - 1]
    is_jump = _is_direct_jump()[last_records["code"]]
    bodies = list(blocks)
    for row, length in zip(rows[is_jump], last_records["length"][is_jump].tolist(), strict=True):
        bodies[row] = blocks[row][:-length]
    return bodies


@functools.cache
def _is_direct_jump() -> np.ndarray:
    return code_table(lambda each: each.is_jcc_short_or_near or each.is_jmp_short_or_near)


def rows_with_jumps(records: np.ndarray, starts: np.ndarray, *, count_last: bool) -> list[int]:
    """List the rows (indices in the batch) of the blocks that hold a jump, a return or a trap.

    This is a fast, vectorised filter. Most blocks hold none of those, and so need not be checked
    one instruction at a time by `find_violation`.

    Args:
        records: The blocks' instructions, from `decode`.
        starts: Where each block's records start, from `decode`.
        count_last: Whether a jump counts even if it is its block's last instruction. Such a jump
            alone is never a violation, but it may close a loop.
    """
    jumps = np.flatnonzero(codes_with_flow(_JUMPS_RETURNS_AND_TRAPS)[records["code"]])
    rows = rows_of(jumps, starts)
    if not count_last:
        is_followed = jumps + 1 < starts[rows + 1]
        rows = rows[is_followed]
    return list(dict.fromkeys(rows.tolist()))


def not_basic_blocks(blocks: Sequence[bytes]) -> dict[int, Notice]:
    """Find the blocks of machine code that are not basic blocks; return the reasons by row."""
    records, starts = decode(blocks)
    causes = {}
    for row in rows_with_jumps(records, starts, count_last=False):
        if jump := offending_instruction(blocks[row]):
            noun = _NOUN_OF_FLOW.get(jump.instruction.flow_control, "jump")
            jump_name = f"the {noun} at byte {jump.instruction.ip}"
            causes[row] = jump.violation.notice(jump_name, "give each part its own row")
    return causes
