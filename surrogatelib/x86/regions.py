"""Cut an assembly file into blocks, as llvm-mca does."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from surrogatelib.core.tables import Line
from surrogatelib.x86.batch import BadRow

MAX_STATEMENTS = 200_000
ATT, INTEL = ".att_syntax", ".intel_syntax noprefix"

_NOT_PLAIN = re.compile(r"[;:./=\"']").search
_MARKER = re.compile(r"\s*LLVM-MCA-(BEGIN|END)(.*)")
_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|\'.\'|(#|//|/\*|^\s*;)')
_LABELS = re.compile(r'\s*(?:(?![c-gs]s\s*:)(?:[\w.$@?]+|"[^"]*")\s*:\s*)*')
_ASSIGNMENT = re.compile(r"(?i)[\w.$]+\s*=|\.(set|equ|equiv)\s")
_CONTROL = re.compile(r"\.(rept|irpc?|endr|if\w*|else|elseif|endif)")


@dataclass(slots=True)
class Region:
    """One block's statements with their line numbers, free of comments, labels and data.

    `syntax` is None if no directive came before. `definitions` are the constants and macros that
    did. In a `plain` region each statement can be assembled alone. `maybe_comments` are the
    statements that follow " ;", which is a separator to LLVM and a comment to other assemblers.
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
            self.fault = BadRow(
                line, statement, f"a block holds at most {MAX_STATEMENTS:,} instructions"
            )


class _Scanner:
    """What the lines so far have left open or defined."""

    def __init__(self) -> None:
        self.syntax: str | None = None
        self.definitions = ""
        self.in_comment = False
        self.macro: list[str] = []
        self.whole: Region | None = Region("", 1, None, "")  # the block, until a marker is found
        self.active = [self.whole]
        self.unreported = [self.whole]

    def comment(self, line: int, text: str) -> None:
        if not (marker := _MARKER.match(text)):
            return
        name = marker[2].strip()
        if marker[1] == "END":
            alone = len(self.active) == 1 and (not name or not self.active[0].name)
            self.active = [] if alone else [each for each in self.active if each.name != name]
            return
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
        self.active.append(region)
        self.unreported.append(region)

    def split_comment(self, text: str) -> tuple[str, str]:
        code = ""
        while True:
            if self.in_comment:
                _, closed, text = text.partition("*/")
                self.in_comment = not closed
            start = next((found for found in _COMMENT.finditer(text) if found[1]), None)
            if start is None:
                return code + text, ""
            code, text = f"{code}{text[: start.start()]} ", text[start.end() :]
            if start[1] != "/*":
                return code, text
            self.in_comment = True

    def scan(self, line: int, text: str) -> None:
        code, comment = self.split_comment(text)
        if code:
            maybe_comment = False
            for piece in re.sub(r'"(?:[^"\\]|\\.)*"', lambda s: s[0].replace(";", ""), code).split(
                ";"
            ):
                if statement := piece[_LABELS.match(piece).end() :].strip():  # type: ignore[union-attr]
                    self.statement(line, statement, maybe_comment)
                maybe_comment |= piece[-1:].isspace()
        self.comment(line, comment)

    def statement(self, line: int, text: str, maybe_comment: bool) -> None:
        word = text.split(None, 1)[0].lower()
        plain = True
        if self.macro or word == ".macro":
            if word[0] != "." or _CONTROL.fullmatch(word) or word in (".macro", ".endm", ".set"):
                self.macro.append(text)
            if word != ".endm":
                return
            text, self.macro, plain = "\n".join(self.macro), [], False
            self.definitions += text + "\n"
        elif _ASSIGNMENT.match(text):
            self.definitions += "" if maybe_comment else text + "\n"
            plain = False
        elif word in (".intel_syntax", ".att_syntax"):
            text = self.syntax = ATT if word == ATT else INTEL
            plain = False
        elif _CONTROL.fullmatch(word) or word == ".include":
            plain = False
        elif word[0] == ".":
            return  # data, alignment and debugging information, which llvm-mca passes over too
        for region in self.active:
            if maybe_comment:
                region.maybe_comments.append(len(region.lines))
            region.add(line, text)
            region.plain &= plain
            if word == ".include":
                region.fault = BadRow(line, text, "other files are not read; paste its text in")
            elif word == ".rept" and re.search(r"\d{7}", text):
                region.fault = BadRow(
                    line, text, f"a block holds at most {MAX_STATEMENTS:,} instructions"
                )


def read_regions(lines: Iterable[Line]) -> Iterator[Region]:
    """The regions between `LLVM-MCA-BEGIN` and `-END`, in order; without any, the whole text."""
    scanner = _Scanner()
    for line, text in lines:
        # Most lines are a marker, or one instruction and perhaps a comment. Those go the short way.
        code, _, comment = text.partition("#")
        if scanner.in_comment or scanner.macro or _NOT_PLAIN(code):
            scanner.scan(line, text)
        else:
            if code := code.strip():
                for region in scanner.active:
                    region.add(line, code)
            if not comment:
                continue
            scanner.comment(line, comment)
        if not scanner.active and not scanner.whole:
            yield from scanner.unreported
            scanner.unreported = []
    yield from scanner.unreported
