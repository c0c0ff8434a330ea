"""Find the innermost loops of a file of assembly, or of a disassembler's listing.

The jumps are read from the text, and only the loops are assembled. So the file need not assemble as
a whole: it may lack its constants, as Compiler Explorer's output does. `loops/__init__.py` has the
terms.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.text import read_lines, source_name
from surrogatelib.x86.files.assembly.assembler import as_plain_assembly, assemble_regions
from surrogatelib.x86.files.assembly.directives import DirectiveTracker
from surrogatelib.x86.files.assembly.regions import read_regions
from surrogatelib.x86.files.batch import MAX_STATEMENTS, TOO_MANY_STATEMENTS, BadRow, Region
from surrogatelib.x86.isa.control_flow import ControlFlow, FlowStep, steps_of_statements
from surrogatelib.x86.isa.statements import (
    ADDRESS_LABEL_PREFIX,
    PREFIXES,
    REGISTER,
    is_local_label,
    is_mnemonic,
)
from surrogatelib.x86.loops.graph import Jump, innermost_loops
from surrogatelib.x86.loops.loop import Loop, make_loop

# `jmp *%rax` or `jmp *.L4(,%rax,8)`, and the same in Intel syntax.
_INDIRECT_JUMP = re.compile(rf"(?i){PREFIXES}jmpq?\s+(\*|{REGISTER}$|.*\[)")
# llvm-mc reads `1b` in Intel syntax as a binary number. A node is assembled alone, and so its jump
# may aim at any name.
_NUMBERED_TARGET = re.compile(r"(?i)^(j\w+\s+)\d+[bf]$")
# Text is refused if too few of its first statements are instructions. The rest may be macros.
_EXAMINED_STATEMENTS = 5000
_LEAST_SHARE_OF_INSTRUCTIONS = 0.25


def loops_in_assembly(file: str) -> tuple[list[Loop], list[BadRow]]:
    """List the innermost loops, and the error of each loop that does not assemble."""
    whole = _whole_file(file)
    steps = steps_of_statements(whole.statements, whole.labels)
    found_loops = innermost_loops(_jumps(steps, whole.statements))
    nodes = sorted((node for found in found_loops for node in found.nodes), key=min)
    batch = assemble_regions(list(_regions_of(nodes, whole)), cache={})
    code = dict(zip(nodes, batch.blocks, strict=True))
    errors = {nodes[row]: error for row, error in batch.bad_rows.items()}

    functions = _functions(whole, steps)
    function_places = list(functions)
    # A place may have labels for a debugger too. The one that a jump names is the loop's own.
    last_words = {text.split()[-1] for text in whole.statements if text}
    label_at = {place: name for name, place in whole.labels}
    label_at |= {place: name for name, place in whole.labels if name in last_words}
    loops = []
    bad_rows = []
    for found in found_loops:
        if failed := [errors[node] for node in found.nodes if node in errors]:
            bad_rows.append(failed[0])
            continue
        place = found.nodes[0].start
        before = bisect_right(function_places, place)
        function = functions[function_places[before - 1]] if before else ""
        address = label_at.get(place, "").removeprefix(ADDRESS_LABEL_PREFIX)
        loops.append(make_loop(found, code, function, address))
    return loops, bad_rows


def _whole_file(file: str) -> Region:
    """Read the file as one region, whatever markers it has."""
    name = source_name(file)
    lines, _ = as_plain_assembly(read_lines(file, if_elf="give its path, and not its contents"))
    (whole,) = read_regions(lines, heed_markers=False)
    if whole.error and len(whole.statements) == MAX_STATEMENTS:
        limit = TOO_MANY_STATEMENTS.replace("a block", "a file of assembly")
        raise UserError(f"{name}: {limit}; give the object file or the binary")
    if whole.error:
        raise UserError(whole.error.message(name))
    if not whole.statements:
        raise UserError(f"{name}: holds no instructions")
    first_words = [text.split()[0] for text in whole.statements[:_EXAMINED_STATEMENTS] if text]
    if sum(map(is_mnemonic, first_words)) <= _LEAST_SHARE_OF_INSTRUCTIONS * len(first_words):
        raise UserError(f"{name}: is not assembly, a disassembler's listing or an ELF binary")
    return whole


def _jumps(steps: Sequence[FlowStep], statements: Sequence[str]) -> Iterator[Jump]:
    for place, step in enumerate(steps):
        is_conditional = step.flow is ControlFlow.CONDITIONAL
        if is_conditional or step.flow is ControlFlow.NO_FALL_THROUGH:
            is_indirect = bool(_INDIRECT_JUMP.match(statements[place]))
            yield Jump(place + 1, step.target, is_conditional, is_indirect)


def _regions_of(nodes: Sequence[range], whole: Region) -> Iterator[Region]:
    """Make a region of each node, in order, with the syntax and the definitions that precede it."""
    directives = DirectiveTracker()
    read_up_to = 0
    for node in nodes:
        for statement in whole.statements[read_up_to : node.start]:
            for text in statement.split("\n"):  # a macro is one statement of several lines
                directives.read(0, text)
        read_up_to = node.start

        statements = whole.statements[node.start : node.stop]
        statements[-1] = _NUMBERED_TARGET.sub(r"\1elsewhere", statements[-1])
        yield Region(
            name="",
            line=whole.lines[node.start],
            syntax=directives.syntax,
            definitions=directives.definitions,
            statements=statements,
            lines=whole.lines[node.start : node.stop],
            maybe_comments=[place - node.start for place in whole.maybe_comments if place in node],
            is_plain=whole.is_plain or all(is_mnemonic(text.split()[0]) for text in statements),
        )


def _functions(whole: Region, steps: Sequence[FlowStep]) -> dict[int, str]:
    """Guess which labels start functions, and return their names by their places, in order.

    Such a label is not local, and the code above does not lead to it. If a place has several, a
    later one wins over the labels of the data above it, unless it may be the top of a loop.
    """
    branched_to = {step.target for step in steps if step.flow is ControlFlow.CONDITIONAL}
    functions: dict[int, str] = {}
    for name, place in whole.labels:
        if is_local_label(name) or _is_fallen_into(place, whole, steps):
            continue
        follows_jump = place > 0 and whole.statements[place - 1].lower().startswith("jmp")
        if follows_jump and place in branched_to:  # a loop that is entered at its test
            continue
        if place not in functions or place not in branched_to:
            functions[place] = name.strip('"')
    return functions


def _is_fallen_into(place: int, whole: Region, steps: Sequence[FlowStep]) -> bool:
    """Whether the instruction above this place surely goes on to it. A call may never return."""
    for above in reversed(range(place)):
        flow = steps[above].flow
        if flow is not ControlFlow.PADDING:
            is_call = whole.statements[above].lower().startswith("call")
            return flow is not ControlFlow.NO_FALL_THROUGH and not is_call
    return False
