"""`Loop`, an innermost loop with the machine code of each way round it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from iced_x86 import FlowControl, Instruction

from surrogatelib.x86.isa.decoding import instructions
from surrogatelib.x86.loops.graph import GraphLoop

_CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)
_JUMPS = (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH)
# A jump ends in its displacement, which has one of these sizes.
_SHORT_DISPLACEMENT_BYTES = 1
_NEAR_DISPLACEMENT_BYTES = 4


@dataclass(frozen=True, kw_only=True)
class Loop:
    """A loop that holds no other loop.

    Fields:
        function: The name of the function that holds it, or "" if the file does not say.
        address: Where it starts: an address in hex or, in assembly, a label.
        instructions: How many instructions it has, on all of its paths together.
        has_branches: Whether it has a jump besides the one that closes it.
        has_calls: Whether it has a call.
        has_switch: Whether it can leave by an indirect jump, which may lead back into it.
        has_too_many_paths: Whether there are more than 64 ways round it, so that none is listed.
        paths: The machine code of each way round it that makes no call, as a basic block.
    """

    function: str
    address: str
    instructions: int
    has_branches: bool
    has_calls: bool
    has_switch: bool
    has_too_many_paths: bool
    paths: list[bytes]

    @property
    def is_one_block(self) -> bool:
        """Whether all of it runs in each iteration, and calls nothing."""
        return not self.has_branches and not self.has_calls


def make_loop(found: GraphLoop, code: Mapping[range, bytes], function: str, address: str) -> Loop:
    """Describe a loop of the control-flow graph, given the machine `code` of each of its nodes."""
    decoded = {node: list(instructions([code[node]])) for node in found.nodes}
    calling = {node for node in found.nodes if any(map(_is_call, decoded[node]))}
    jump_count = sum(_is_jump(each) for node in found.nodes for each in decoded[node][-1:])
    has_branches = jump_count > 1

    paths = []
    for path in found.paths:
        if not calling.isdisjoint(path):
            continue
        if has_branches:
            paths.append(b"".join(_going_on(code[node], decoded[node]) for node in path))
        else:
            paths.append(b"".join(code[node] for node in path))
    return Loop(
        function=function,
        address=address,
        instructions=sum(map(len, decoded.values())),
        has_branches=has_branches,
        has_calls=bool(calling),
        has_switch=found.has_switch,
        has_too_many_paths=not found.paths,
        paths=[path for path in paths if path],
    )


def _going_on(code: bytes, decoded: Sequence[Instruction]) -> bytes:
    """Rewrite a node so that it leads to whatever is put after it.

    A final `jmp` is dropped. A conditional jump is kept, and is aimed at the next instruction.
    """
    if not decoded or not _is_jump(decoded[-1]):
        return code
    jump = decoded[-1]
    if jump.flow_control == FlowControl.UNCONDITIONAL_BRANCH:
        return code[: jump.ip]
    size = _NEAR_DISPLACEMENT_BYTES if jump.is_jcc_near else _SHORT_DISPLACEMENT_BYTES
    return code[:-size] + bytes(size)


def _is_call(instruction: Instruction) -> bool:
    return instruction.flow_control in _CALLS


def _is_jump(instruction: Instruction) -> bool:
    return instruction.flow_control in _JUMPS
