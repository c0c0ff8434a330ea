"""Turn the output of a disassembler, a debugger or a profiler back into x86 assembly.

Such a listing has a line for each instruction, among headings and perhaps source code:

      40:   48 0f af c1     imul   %rcx,%rax                        objdump
    => 0x401126 <+16>:      jne    0x401116 <fold>                  gdb and lldb
     20.55 :   125c:        mulss  0x2dbc(%rip),%xmm0               perf annotate --stdio
      0.23 │    ↑ jne   18                                          perf report

`assembler.py` calls this before it cuts a file into blocks. Each address becomes a label, so that
jumps keep their targets. A doubtful line gets a made-up directive in front, `.unlisted` or
`.unordered`, which `directives.py` later turns into an error with the reason.

Only the text of an instruction is used, and never its bytes. So a listing means the same with and
without its bytes, and a user can edit the text to try a change.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from surrogatelib.core.errors import Notice, warn
from surrogatelib.core.io.text import Line
from surrogatelib.x86.isa.statements import (
    ADDRESS_LABEL_PREFIX,
    PREFIXES,
    REGISTER,
    is_mnemonic,
    split_labels,
)

_HEX = "[0-9a-fA-F]"
# An address with no colon after it looks like a block in hex. We tell it by its leading zeros, or
# by the `ffff` of a kernel address. Windows debuggers put a backtick between its two halves.
_BARE_ADDRESS = rf"(?:0x)?(?:00|ffff|0(?={_HEX}{{4}}\s)){_HEX}{{3,14}}(?:`{_HEX}{{8}})?"
_PERCENT = r"\d{1,3}[.,]\d\d%?"
# The Unicode frames and arrows of perf's interactive view, as the inside of a character class.
_DRAWING = "─-╿←-↓▶◀◆▒"

# The parts of a line, from left to right. Every part is optional. `*+` and `++` are possessive
# quantifiers, which never backtrack.
_LISTED_LINE = re.compile(
    rf"""
    \s*+
    # perf's percentages or counts, or a debugger's arrow to the current instruction
    (?: (?:(?:{_PERCENT}|\d+)\s++)++[:|]\s | (?:{_PERCENT}\s++)++ | [=-]> )?
    [\s{_DRAWING}]*+
    # the address, with or without a colon, and perhaps a symbol such as `<+16>`
    (?:
        (?:\S+\[)?(?P<address>(?:0x)?{_HEX}{{1,16}})\]?(?:\s+<.*?>)?:(?=[\s{_DRAWING}]|$)
        | (?P<bare_address>{_BARE_ADDRESS})\s++(?:<.*?>\s++(?=[a-z]))?(?!<)
    )?
    [\s{_DRAWING}]*+
    # the arrows of `objdump --visualize-jumps`
    (?:[-|/\\>+X,' ]*[-|/\\>+X]\s++)?
    # the bytes, with or without spaces; `fadd` looks like hex, but is a mnemonic
    (?P<bytes> (?:{_HEX}{{2}}(?:\s++|$))++ | (?!(?i:fadd)\b)(?:{_HEX}{{2}})++(?:\s++|$) )?
    (?P<text>.*)
    """,
    re.VERBOSE,
)
_COMMENT = re.compile(r"\s(#|//|;).*")

# Whole lines that are no instruction, or that show which tool wrote the file.
_HEADING = re.compile(
    r"\s*+(.*\sfile format \S+\s*$|Disassembly of section|Dump of assembler|Percent\s*([|│]|$))"
)
_32_BIT_HEADING = re.compile(r"\sfile format \S*(i386|32-bit)")
_FROM_PERF = re.compile(rf"\s*+({_PERCENT}\s|(\w+:\s*+)?[{_DRAWING}])")
_LABEL_LIKE_ADDRESS = re.compile(r"\s*+(\d|[a-fA-F]\w*):")  # as in `1: jnz 1b`, or `add: ret`
_DIRECTIVE = re.compile(r"\s*+\.\w+(\s|$)")
_MARKER = re.compile(r"(?i)\s*(#|//|;)+\s*(LLVM-MCA|OSACA)-")
# Microsoft's compiler names a variable's offset on the stack with a line such as `x$ = 8`.
_STACK_SLOT = re.compile(r"\w*\$\w*\$? = -?\d+\s*(;.*)?")
# `objdump -r` prints a line for each address that the linker must fill in.
_RELOCATION = re.compile(r"R_(X86|386)|IMAGE_REL_|X86_64_RELOC_")
_SOURCE_CODE = re.compile(r".*([;{,:]$| = )|int\s+[a-zA-Z_*]")
# gdb gives each instruction's offset in its function, as in `0x401126 <+16>:`.
_GDB_OFFSET = re.compile(r"[\s=>]*0x\w+ <\+(\d+)>:")
# objdump starts a function with a line such as `0000000000401116 <fold>:`.
_FUNCTION = re.compile(rf'(?:{_HEX}+ )?<(?!L\d+>)([^";]+)>:\s*')
# `objdump --no-addresses` starts a function with a line such as `<main>:`.
_BARE_FUNCTION = re.compile(r"<(?!L\d+>)(.+)>:")
# A row of a table that has a block in hex, with its assembly in the next column or the one before.
_TABLE_ROW = re.compile(
    rf"([^\t:]*\t)?({_HEX}{{2}} ?)*{_HEX}{{2}}(\t| *[,;|])|[^:]*\t({_HEX}{{2}} ?){{2,}}$"
)

# Branches, and their targets.
# `llvm-objdump --symbolize-operands` writes a target as `<L0>`.
_LOCAL_LABEL = re.compile(r"<(L\d+)>")
_BRANCH = re.compile(
    rf"(?P<operation>{PREFIXES}(?:j[a-z]+|loop[a-z]*|call[a-z]?|xbegin))(?:,p[nt])?"
    r"\s+(?P<target>.*)"
)
_TARGET_ADDRESS = re.compile(
    rf"(?:0x)?(?P<before_name>{_HEX}+)h?(?:\s+<.*)?"  # `401116 <fold>`
    rf"|[^\[]*\s\((?P<after_name>{_HEX}+(?:`{_HEX}+)?)h?\)"  # `fold+10h (0401116h)`
)


class _ListedLine(NamedTuple):
    """The parts of a listing's line.

    Fields:
        address: In hex, as it is written; None if the line has none.
        byte_count: How many bytes of machine code the line shows.
        is_decorated: Whether anything stands before the text, such as an address or a percentage.
        text: The rest, without any comment. On most lines it is an instruction.
    """

    address: str | None
    byte_count: int
    is_decorated: bool
    text: str


def is_disassembly(head: Sequence[Line]) -> bool:
    """Whether a file that starts with these lines is a listing, and not assembly or hex.

    A tool's heading, or a line of perf's, decides it. Otherwise the lines vote: an instruction with
    an address or bytes in front is for a listing, and a bare one or a directive is for assembly.
    """
    listing_votes = 0
    assembly_votes = 0
    for _, line in head:
        if _HEADING.match(line):
            return True
        if _DIRECTIVE.match(line):
            assembly_votes += 1
        parts = _parse(line)
        if not _is_instruction(parts.text):
            continue
        if not parts.address and _TABLE_ROW.match(line):
            continue
        if _FROM_PERF.match(line):
            return True  # a vote would fail, since perf's browser leaves most lines undecorated
        if not parts.is_decorated:
            assembly_votes += 1
            continue
        # The `1:` of `1: jnz 1b` may be a label. With bytes or a `<symbol>` it must be an address.
        has_bytes_or_symbol = parts.byte_count > 0 or parts.text.endswith(">")
        if has_bytes_or_symbol or not _LABEL_LIKE_ADDRESS.match(line):
            listing_votes += 1
    return listing_votes > assembly_votes


def from_disassembly(head: Sequence[Line], lines: Iterable[Line]) -> Iterator[Line]:
    """Rewrite a listing's lines as assembly, keeping their line numbers for error messages.

    Args:
        head: The first lines, which show the listing's layout.
        lines: All of the lines, including those in `head`.
    """
    has_addresses = _mostly_has_addresses(head)
    previous_offset = 0
    for number, line in _with_addresses(lines):
        gdb_offset = _GDB_OFFSET.match(line)
        offset = int(gdb_offset[1]) if gdb_offset else previous_offset
        if 0 < offset < previous_offset:  # `disassemble /m` sorts instructions by source line
            yield number, f".unordered {_parse(line).text}"
        else:
            yield number, _as_assembly(line, has_addresses)
        previous_offset = offset


def _parse(line: str) -> _ListedLine:
    parts = _LISTED_LINE.match(line)
    assert parts  # every part is optional
    hex_digits = "".join((parts["bytes"] or "").split())
    return _ListedLine(
        address=parts["address"] or parts["bare_address"],
        byte_count=len(hex_digits) // 2,
        is_decorated=bool(line[: parts.start("text")].strip()),
        text=_COMMENT.sub("", parts["text"]).strip(),
    )


def _is_instruction(text: str) -> bool:
    """Whether this text reads like an instruction, and not like source code or a heading."""
    _, text = split_labels(text)
    if not text or _SOURCE_CODE.match(text):
        return False
    word = text.split()[0]
    if is_mnemonic(word):
        return True
    # A mnemonic that is newer than our decoder still has registers after it.
    return word.isalnum() and bool(re.search(f"%{REGISTER}", text))


def _mostly_has_addresses(head: Sequence[Line]) -> bool:
    """Whether at least half of the instructions in these lines have an address."""
    parsed = [_parse(line) for _, line in head]
    instructions = [parts for parts in parsed if _is_instruction(parts.text)]
    addressed = [parts for parts in instructions if parts.address]
    return 2 * len(addressed) >= len(instructions)


def _as_assembly(line: str, has_addresses: bool) -> str:
    """Rewrite one line of a listing as assembly. A heading or source code becomes "".

    `has_addresses` says whether this listing's instructions normally have addresses.
    """
    if _MARKER.match(line) or _STACK_SLOT.fullmatch(line):
        return line
    if _HEADING.match(line):
        # `directives.py` refuses `.code32`, and explains that only 64-bit code is read.
        return ".code32" if _32_BIT_HEADING.search(line) else ""
    if function := _FUNCTION.fullmatch(line):
        return f'"{function[1]}":'
    parts = _parse(line)
    if local_label := re.fullmatch(rf"{_LOCAL_LABEL.pattern}:", parts.text):
        return f".{local_label[1]}:"
    if _RELOCATION.match(parts.text):
        return ""
    if parts.address:
        # In source code such as `a: i32,`, the name only looks like an address in hex.
        is_source_code = parts.address.isalpha() and _SOURCE_CODE.match(parts.text)
        if not is_source_code:
            return f"{_label_for(parts.address)}: {_with_labels(parts.text)}"
    if re.fullmatch(r"[\w$@?.]+:", parts.text):  # a label on a line of its own
        return parts.text
    if not _is_instruction(parts.text):
        return ""
    if parts.byte_count or not has_addresses:
        return _with_labels(parts.text)
    if not parts.is_decorated and re.search(REGISTER, parts.text):
        # It may be an instruction that was added by hand, or source code that `objdump -S` repeats.
        return f".unlisted {parts.text}"
    return ""


def _label_for(address: str) -> str:
    """Make a label for an address, which is the same however the address is written."""
    value = int(address.replace("`", ""), 16)
    return f"{ADDRESS_LABEL_PREFIX}0x{value:x}"


def _with_labels(text: str) -> str:
    """Replace a branch's target address by its label, or drop an operand's `<symbol>`."""
    text = _LOCAL_LABEL.sub(r".\1", text)
    branch = _BRANCH.fullmatch(text)
    if not branch:
        return _without_symbol(text)
    if target := _TARGET_ADDRESS.fullmatch(branch["target"]):
        address = target["before_name"] or target["after_name"]
        return f"{branch['operation']} {_label_for(address)}"
    if branch["target"].startswith("<"):
        return f"{branch['operation']} elsewhere"  # no label has this name, so it leaves the block
    return text


def _without_symbol(text: str) -> str:
    """Remove a name such as `<table+0x8>` from an instruction."""
    before, bracket, rest = text.partition("<")
    if not bracket:
        return text
    after = rest.rpartition(">")[2]
    # `llvm-objdump --symbolize-operands` prints only the name of an operand that is relative to
    # `rip`. Fill the gap that the name leaves, in Intel syntax and then in AT&T syntax.
    before = re.sub(r"ptr\s+(?=,|$)", "ptr [rip]", before)
    before = re.sub(r"(?<=\s)(?=,)|(?<=,)\s+$", "(%rip)", before)
    return before + after


def _with_addresses(lines: Iterable[Line]) -> Iterator[Line]:
    """Restore the addresses that `objdump --no-addresses` left out, by counting each line's bytes.

    With that option a jump's target is only `<f+0x1c>`, which means nothing without addresses.
    """
    jump_within_function = None
    function_address = 0
    address = 0
    has_warned = False
    for number, line in lines:
        if function := _BARE_FUNCTION.fullmatch(line):
            name = re.escape(function[1])
            jump_within_function = re.compile(
                rf"\sj\w+\s+(?P<target><{name}(?P<offset>\+0x{_HEX}+)?>)"
            )
            function_address = address
        elif jump_within_function and line.startswith("\t"):
            jump = jump_within_function.search(line)
            byte_count = _parse(line).byte_count
            if byte_count:
                if jump:
                    target_address = function_address + int(jump["offset"] or "0", 16)
                    line = line.replace(jump["target"], f"{target_address:x}")
                line = f"{address:x}:{line}"
                address += byte_count
            elif jump and not has_warned:
                _warn_of_unplaced_jump(number)
                has_warned = True
        yield number, line


def _warn_of_unplaced_jump(line_number: int) -> None:
    text = (
        f"line {line_number}: with neither addresses nor bytes, the listing does not show "
        "whether this jump skips code; every instruction is counted once"
    )
    warn([Notice("unplaced-jump", text)])
