"""Find the innermost loops of an ELF binary. `loops/__init__.py` has the steps and the terms."""

from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

from iced_x86 import FlowControl, OpKind

from surrogatelib.core.errors import UserError
from surrogatelib.x86.files.code_map import CodeMap, ends_flow, map_code
from surrogatelib.x86.files.elf import CodeSection, read_code_sections
from surrogatelib.x86.loops.graph import Jump, innermost_loops
from surrogatelib.x86.loops.loop import Loop, make_loop


def loops_in_binary(path: Path) -> list[Loop]:
    """List the innermost loops of an executable, a shared library or an object file."""
    loops = []
    sections = read_code_sections(path)
    if not any(section.code for section in sections):
        raise UserError(f"{path}: holds no machine code; was it built with -flto?")
    for code_map in map_code(sections, path.name):
        section = code_map.section
        jumps = list(_jumps(code_map))
        known_starts = {start for start, _ in section.functions}
        starts = sorted(known_starts | (section.names.keys() - _inner_labels(jumps)))
        for found in innermost_loops(jumps, known_starts):
            code = {node: section.code[node.start : node.stop] for node in found.nodes}
            place = found.nodes[0].start
            function = _function_at(place, starts, section)
            loops.append(make_loop(found, code, function, f"{section.address + place:#x}"))
    return loops


def _inner_labels(jumps: list[Jump]) -> set[int | None]:
    """The places where a symbol with no type is a label within a function, and not a function.

    Those are the jumps' targets, except the top of a loop that follows a return.
    """
    after_returns = {jump.end for jump in jumps if jump.target is None and not jump.falls_through}
    forward_targets = {jump.target for jump in jumps if jump.target and jump.target >= jump.end}
    return forward_targets | ({jump.target for jump in jumps} - after_returns)


def _function_at(place: int, starts: list[int], section: CodeSection) -> str:
    """The name of the function that holds a place. One with no symbol is named by its address."""
    index = bisect_right(starts, place) - 1
    if index < 0:
        return ""
    start = starts[index]
    return section.names.get(start) or f"sub_{section.address + start:x}"


def _jumps(code_map: CodeMap) -> Iterator[Jump]:
    """Yield each jump, return and trap, and each call that is known not to return."""
    functions = code_map.section.functions
    starts = sorted({start for start, _ in functions})
    is_start = set(starts)
    ends = {start + size for start, size in functions if size}
    # In an object file, a call or a jump to another section seems to aim at the next instruction.
    calls = [each for each in code_map.transfers if each.is_call_near]
    calls = [call for call in calls if call.near_branch64 != call.next_ip]
    # A compiler ends a function with a call only if that never returns, as `abort` does not.
    never_returning = {call.near_branch64 for call in calls if call.next_ip in ends}
    for call in calls:
        if call.near_branch64 in never_returning:
            yield Jump(call.next_ip, target=None, falls_through=False)

    for instruction in code_map.transfers:
        is_conditional = instruction.flow_control == FlowControl.CONDITIONAL_BRANCH
        if not is_conditional and not ends_flow(instruction):
            continue
        target = None
        if instruction.op0_kind == OpKind.NEAR_BRANCH64:
            target = instruction.near_branch64
            is_unlinked = target == instruction.next_ip and not instruction.is_jmp_short
            own_start = starts[bisect_right(starts, instruction.ip) - 1] if starts else None
            is_tail_call = target in is_start and target != own_start
            if is_unlinked or is_tail_call or target >= len(code_map.section.code):
                target = None
        is_indirect = instruction.flow_control == FlowControl.INDIRECT_BRANCH
        yield Jump(instruction.next_ip, target, is_conditional, is_indirect)
