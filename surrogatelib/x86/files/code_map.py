"""Tell the code of an x86-64 binary from its data, for `extract.py` and for the finder of loops.

A section of code holds data too, so it cannot simply be decoded from end to end. The steps are:

1. Recursive descent. Follow control flow from every function that the file names.
2. Linear sweep. Decode the gaps that are left (switch cases, stripped assembly, constants), and
   keep only what decodes as code does.

A "leader" is an instruction at which a basic block must start: a function's entry or a jump's
target. Jump tables are not read, so the cases of a switch are no leaders.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from iced_x86 import Code, Decoder, FlowControl, Instruction, Mnemonic, OpKind

from surrogatelib.core.io.progress import progress
from surrogatelib.x86.files.elf import CodeSection
from surrogatelib.x86.isa.decoding import BITNESS

# Each byte of a section gets one of these marks, so that a regular expression can find the blocks.
_UNSEEN = ord(".")
_FIRST = ord("F")  # the first byte of an ordinary instruction
_LEADER = ord("L")  # the first byte of an instruction at which a block must start
_REST = ord("r")  # any later byte of an instruction
_NOP = ord("n")  # any byte of a `nop`, which may be padding
_DROPPED = ord("x")  # data, or an instruction that ends a block
_BLOCK = re.compile(rb"[LF][Frn]*")
_GAP = re.compile(rb"\.+")

_NO_FALL_THROUGH = {
    FlowControl.UNCONDITIONAL_BRANCH,
    FlowControl.INDIRECT_BRANCH,
    FlowControl.RETURN,
    FlowControl.EXCEPTION,
}
# About one in eight instructions decoded from random bytes is implausible, so data hardly ever
# yield this many plausible instructions in a row.
_CONVINCING_INSTRUCTIONS = 100

# A "run" is a list of consecutive instructions. The `ip` of each is its offset in the section.
InstructionRun = list[Instruction]


def map_code(sections: Sequence[CodeSection], name: str) -> Iterator["CodeMap"]:
    """Yield the finished map of each section. A progress bar calls the work `name`."""
    total_bytes = sum(len(section.code) for section in sections)
    with progress(name, total_bytes, "bytes") as advance:
        for section in sections:
            code_map = CodeMap(section)
            for bytes_done in code_map.follow_functions():
                advance(bytes_done)
            for bytes_done in code_map.sweep_gaps():
                advance(bytes_done)
            yield code_map


class CodeMap:
    """A mark for each byte of one section, which records what the byte has been found to be.

    Call `follow_functions`, `sweep_gaps` and `cut` in that order. The first two are generators,
    which do their work as they are consumed, and yield counts of bytes for a progress bar.
    `transfers` then holds each jump, call, return and trap that was found.
    """

    def __init__(self, section: CodeSection) -> None:
        self.section = section
        self.transfers: list[Instruction] = []
        self._code = section.code
        self._functions = section.functions
        self._marks = bytearray([_UNSEEN]) * len(section.code)
        self._leaders: set[int] = set()
        for constant in section.constants:
            self._fill(constant.start, constant.size, _DROPPED)

    def follow_functions(self) -> Iterator[int]:
        """Do the recursive descent: mark all code that direct branches reach from the functions."""
        decoder = Decoder(BITNESS, self._code)
        section_end = len(self._code)
        # A function may end in a call that never returns, and data may follow the call.
        function_ends = {start + size for start, size in self._functions if size} | {section_end}
        entries = {start for start, _ in self._functions} - {section_end}
        self._leaders |= entries
        to_visit = sorted(entries, reverse=True)
        while to_visit:
            run = self._decode_from(decoder, to_visit.pop(), function_ends)
            to_visit += self._mark(run)
            yield run[-1].next_ip - run[0].ip if run else 0

    def _decode_from(self, decoder: Decoder, start: int, function_ends: set[int]) -> InstructionRun:
        """Decode from `start` until control cannot fall through, or until bytes already marked."""
        decoder.position = decoder.ip = position = start
        run: InstructionRun = []
        while self._marks[position] == _UNSEEN:
            instruction = decoder.decode()
            if instruction.is_invalid:
                # These bytes are data. The data may have begun just after the last branch or call,
                # so discard what was decoded since then.
                while run and not _ends_block(run[-1]):
                    run.pop()
                break
            run.append(instruction)
            position = instruction.next_ip
            if position in function_ends or ends_flow(instruction):
                break
        return run

    def sweep_gaps(self) -> Iterator[int]:
        """Do the linear sweep: mark whatever decodes plausibly among the bytes still unseen."""
        gaps = [gap.span() for gap in _GAP.finditer(self._marks)]
        for start, end in gaps:
            for run in _runs_like_code(self._code, start, end):
                self._mark(run)
            yield end - start

    def cut(self) -> Iterator[bytes]:
        """Yield the machine code of each block, once every byte has been marked."""
        for leader in self._leaders:
            if self._marks[leader] == _FIRST:
                self._marks[leader] = _LEADER
            elif self._marks[leader] == _NOP:  # the block then starts after the padding
                self._marks[leader] = _DROPPED
        for match in _BLOCK.finditer(self._marks):
            size_without_padding = len(match[0].rstrip(bytes([_NOP])))
            yield self._code[match.start() : match.start() + size_without_padding]

    def _mark(self, run: InstructionRun) -> list[int]:
        """Mark the bytes of these instructions. Their targets become leaders, and are returned."""
        targets = []
        for instruction in run:
            start = instruction.ip
            if _ends_block(instruction):
                self.transfers.append(instruction)
                self._fill(start, instruction.len, _DROPPED)
                if instruction.op0_kind == OpKind.NEAR_BRANCH64:
                    target = instruction.near_branch64
                    # In an object file, a branch whose target the linker has yet to fill in has a
                    # displacement of 0, and so seems to aim at the next instruction.
                    if target < len(self._code) and target != instruction.next_ip:
                        targets.append(target)
            elif instruction.mnemonic == Mnemonic.NOP:
                self._fill(start, instruction.len, _NOP)
            else:
                self._fill(start, instruction.len, _REST)
                self._marks[start] = _FIRST
        self._leaders.update(targets)
        return targets

    def _fill(self, start: int, size: int, mark: int) -> None:
        self._marks[start : start + size] = bytes([mark]) * size


def _ends_block(instruction: Instruction) -> bool:
    """Whether this is a branch, a call, a return or a trap, none of which is part of a block."""
    return instruction.flow_control != FlowControl.NEXT or instruction.code == Code.HLT


def ends_flow(instruction: Instruction) -> bool:
    """Whether the CPU never goes on to the next bytes, so that those may be data."""
    return instruction.flow_control in _NO_FALL_THROUGH or instruction.code in (Code.HLT, Code.INT3)


def _is_plausible(instruction: Instruction) -> bool:
    """Whether a compiler could have written this instruction."""
    if instruction.code == Code.ADD_RM8_R8 and instruction.len == 2:
        return instruction.op0_kind != OpKind.MEMORY  # two zero bytes decode to `add [rax], al`
    if instruction.is_invalid:
        return False
    return not instruction.is_privileged or instruction.code == Code.HLT


def _runs_like_code(code: bytes, gap_start: int, gap_end: int) -> Iterator[InstructionRun]:
    """Yield the runs in `code[gap_start:gap_end]` that are likely to be code rather than data.

    A run of plausible instructions is accepted if it is long, or if it fills the gap exactly.
    """
    decoder = Decoder(BITNESS, code[gap_start:gap_end], ip=gap_start)
    for is_plausible, instructions in groupby(decoder, _is_plausible):
        if not is_plausible:
            continue
        run = list(instructions)
        if run[-1].next_ip - run[0].ip == len(code):
            yield run  # a whole section: a snippet that someone assembled need not end in `ret`
            continue
        starts_gap = run[0].ip == gap_start
        ends_gap = run[-1].next_ip == gap_end
        if len(run) >= _CONVINCING_INSTRUCTIONS or (starts_gap and ends_gap):
            yield _trusted_part(run, follows_data=not starts_gap, precedes_data=not ends_gap)


def _trusted_part(
    run: InstructionRun, *, follows_data: bool, precedes_data: bool
) -> InstructionRun:
    """Trim a run's ends, which may be data that happen to decode. The result may be empty.

    The run is cut after its last branch or, if data follow, after its last instruction that cannot
    fall through. If data precede the run, it also loses all up to the first such instruction.
    """
    is_boundary = ends_flow if precedes_data else _ends_block
    stops = [index + 1 for index, instruction in enumerate(run) if is_boundary(instruction)]
    if not stops:
        return []
    start = stops[0] if follows_data else 0
    return run[start : stops[-1]]
