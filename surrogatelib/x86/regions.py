"""Cut an assembly file into blocks, as llvm-mca does."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from surrogatelib.core.tables import Line
from surrogatelib.x86.batch import BadRow
from surrogatelib.x86.statements import needs_lexing, split_comments, split_statements

MAX_STATEMENTS = 200_000
ATT, INTEL = ".att_syntax", ".intel_syntax noprefix"

_MARKER = re.compile(r"[\s#]*LLVM-MCA-(BEGIN|END|LATENCY)(.*)")
_ASSIGNMENT = re.compile(r"(?i)[\w.$]+\s*=|\.(set|equ|equiv)\s")
_OPENS = re.compile(r"\.(rept?|irpc?|if\w*)")
_CLOSES = (".endr", ".endif")
_CONTROL = re.compile(rf"{_OPENS.pattern}|\.(endr|endif|else|elseif|exitm)")
_ENDS_MACRO = (".endm", ".endmacro")
_TOO_LONG = f"a block holds at most {MAX_STATEMENTS:,} instructions"
_REFUSED = {
    ".include": "other files are not read; paste its text in",
    ".code16": "only 64-bit code is read",
    ".code32": "only 64-bit code is read",
}


@dataclass(slots=True)
class Region:
    """One block's statements with their line numbers, free of comments, labels and data.

    `syntax` is None if no directive came before. `definitions` are the constants and macros that
    did. In a `plain` region each statement can be assembled alone. `maybe_comments` are the
    places of the statements that follow " ;".
    """

    name: str
    line: int
    syntax: str | None
    definitions: str
    statements: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    maybe_comments: list[int] = field(default_factory=list)
    plain: bool = True
    fault: BadRow | None = None

    def add(self, line: int, statement: str) -> None:
        """Append a statement, unless the region is at its limit."""
        if len(self.lines) < MAX_STATEMENTS:
            self.statements.append(statement)
            self.lines.append(line)
        elif not self.fault:
            self.fault = BadRow(line, statement, _TOO_LONG)


class _Scanner:
    """What the lines so far have left open or defined."""

    def __init__(self) -> None:
        self.syntax: str | None = None
        self.definitions = ""
        self.comment_line = 0  # where a `/*` is still open
        self.macro_line = 0
        self.depth = self.depth_at_begin = 0  # of `.if` and `.rept`
        self.pending: list[str] = []  # those, and the definitions inside them
        self.ended = False
        self.macro: list[str] = []
        self.whole: Region | None = Region("", 1, None, "")  # the block, until a marker is found
        self.active = [self.whole]
        self.unreported = [self.whole]

    def comment(self, line: int, text: str) -> None:
        if not (marker := _MARKER.match(text)):
            return
        if marker[1] == "BEGIN":
            self.begin(line, marker[2].strip())
        elif marker[1] == "END":
            self.end(marker[2].strip())
        else:
            print(f"line {line}: LLVM-MCA-LATENCY is ignored", file=sys.stderr)

    def end(self, name: str) -> None:
        alone = len(self.active) == 1 and (not name or not self.active[0].name)
        self.active = [] if alone else [each for each in self.active if each.name != name]
        if not self.active and self.depth and not self.depth_at_begin:
            # The region left an `.if` open and will be a bad row. That must not spoil the next.
            self.depth, self.pending = 0, []

    def begin(self, line: int, name: str) -> None:
        if self.whole:
            self.whole, self.active, self.unreported = None, [], []
        # Regions may overlap if their names differ. Otherwise the earlier one lacks its END.
        for each in self.active:
            if each.name == name:
                self.active = [other for other in self.active if other is not each]
                each.fault = BadRow(
                    each.line, name, f"no LLVM-MCA-END before the BEGIN on line {line}"
                )
        region = Region(name, line, self.syntax, self.definitions)
        self.depth_at_begin = self.depth
        if self.depth:
            region.fault = BadRow(line, name, "a region cannot begin inside .if or .rept")
        self.active.append(region)
        self.unreported.append(region)

    def scan(self, line: int, text: str) -> None:
        code, comments, still_open = split_comments(text, bool(self.comment_line))
        self.comment_line = (self.comment_line or line) if still_open else 0
        for statement, maybe_comment in split_statements(code):
            self.statement(line, statement, maybe_comment)
        for comment in comments:
            self.comment(line, comment)

    def define(self, text: str) -> None:
        """Keep a definition for later regions, along with any `.if` that governs it."""
        self.pending.append(text)
        if not self.depth:
            if not all(_CONTROL.match(each.lower()) for each in self.pending):
                self.definitions += "".join(f"{each}\n" for each in self.pending)
            self.pending = []

    def statement(self, line: int, text: str, maybe_comment: bool) -> None:
        word = text.split(None, 1)[0].lower()
        plain = False
        cause = (
            _TOO_LONG
            if word in (".rep", ".rept") and re.search(r"\d{7}", text)
            else _REFUSED.get(word)
        )
        if self.macro or word == ".macro":
            self.macro_line = self.macro_line if self.macro else line
            if (
                word[0] != "."
                or _CONTROL.fullmatch(word)
                or word in (".macro", ".set", *_ENDS_MACRO)
            ):
                self.macro.append(text)
            if word not in _ENDS_MACRO:
                return
            text, self.macro = "\n".join(self.macro), []
            self.define(text)
        elif _ASSIGNMENT.match(text) or word == ".purgem":
            if not maybe_comment:
                self.define(text)
        elif word in (".intel_syntax", ".att_syntax"):
            text = self.syntax = ATT if word == ATT else INTEL
        elif _CONTROL.fullmatch(word):
            self.depth = max(0, self.depth + bool(_OPENS.fullmatch(word)) - (word in _CLOSES))
            self.define(".rept 0" if cause else text)
        elif word[0] != ".":
            plain = True
        elif not cause:
            self.ended |= word == ".end"
            return  # data, alignment and debugging information, which llvm-mca passes over too
        for region in self.active:
            if maybe_comment:
                region.maybe_comments.append(len(region.lines))
            region.add(line, text)
            region.plain &= plain
            if cause:
                region.fault = BadRow(line, text, cause)

    def finish(self) -> list[Region]:
        """The regions left at the end of the file. What was never closed makes a bad row."""
        for line, opening in (
            (self.comment_line, "/*"),
            (self.macro and self.macro_line, ".macro"),
        ):
            if line:
                if not self.active:
                    self.unreported.append(Region("", line, None, ""))
                self.unreported[-1].fault = BadRow(line, opening, "this is never closed")
        return self.unreported


def read_regions(lines: Iterable[Line]) -> Iterator[Region]:
    """The regions between `LLVM-MCA-BEGIN` and `-END`, in order; without any, the whole text."""
    scanner = _Scanner()
    for line, text in lines:
        # Most lines are a marker, or one instruction and perhaps a comment. Those go the short way.
        code, _, comment = text.partition("#")
        if scanner.comment_line or scanner.macro or (code and needs_lexing(code)):
            scanner.scan(line, text)
            if scanner.ended:
                break
        else:
            if code := code.strip():
                for region in scanner.active:
                    region.add(line, code)
            if "LLVM-MCA-" not in comment:
                continue
            scanner.comment(line, comment)
        if not scanner.active and not scanner.whole:
            yield from scanner.unreported
            scanner.unreported = []
    yield from scanner.finish()
