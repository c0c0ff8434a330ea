"""Cut an assembly file into regions, as llvm-mca does. Each region becomes one basic block.

A region runs from a comment `LLVM-MCA-BEGIN` to a comment `LLVM-MCA-END`. Those comments are called
markers. `OSACA-BEGIN` and `OSACA-END`, which the analyser OSACA uses, work too. Regions may overlap
if their names differ. A file with no marker is one region.
"""

import re
from collections.abc import Iterable, Iterator

from surrogatelib.core.errors import Notice, warn
from surrogatelib.core.io.text import Line
from surrogatelib.x86.files.assembly.directives import DirectiveTracker, KeptStatement
from surrogatelib.x86.files.batch import MAX_STATEMENTS, BadRow, Region
from surrogatelib.x86.isa.statements import needs_lexing, split_comments, split_statements

_MARKER = re.compile(r"(?i)[\s#;/]*(?:LLVM-MCA|OSACA)-(?P<kind>BEGIN|END|LATENCY)(?P<name>.*)")
# `disassembly.py` puts these before doubtful lines. The user never wrote them, so errors omit them.
_OUR_OWN_DIRECTIVE = re.compile(r"^\.(unlisted|unordered) ")


def read_regions(lines: Iterable[Line], *, heed_markers: bool = True) -> Iterator[Region]:
    """Yield the marked regions in the order in which they begin, or else the whole text as one."""
    directives = DirectiveTracker()
    cutter = _RegionCutter(directives, heed_markers)
    for line, text in lines:
        code, _, comment = text.partition("#")
        is_in_comment_or_macro = cutter.comment_line or directives.open_macro
        if is_in_comment_or_macro or (code and needs_lexing(code)):
            cutter.read_line(line, text)
            if directives.has_ended:
                break
        else:
            # Most lines are a marker, or one instruction and perhaps a comment. This is quicker.
            if instruction := code.strip():
                for region in cutter.open_regions:
                    region.add(line, instruction)
            if "-" not in comment:  # every marker has a hyphen
                continue
            cutter.read_comment(line, comment)
        # Hand regions over only when none is open, so that overlapping regions stay in order.
        if cutter.has_markers and not cutter.open_regions:
            yield from cutter.take_regions()
    cutter.refuse_unclosed()
    yield from cutter.take_regions()


class _RegionCutter:
    """The state of the reading: the regions that have begun, and which of them are still open."""

    def __init__(self, directives: DirectiveTracker, heed_markers: bool) -> None:
        whole_file = Region(name="", line=1)  # the one region, unless a BEGIN is found
        self.has_markers = False
        self.open_regions = [whole_file]
        # The line on which an unclosed `/*` began, or 0 outside such a comment.
        self.comment_line = 0
        self._directives = directives
        self._heed_markers = heed_markers
        self._untaken = [whole_file]
        self._began_in_control = False  # whether the latest region began inside `.if` or `.rept`

    def take_regions(self) -> list[Region]:
        """Remove and return the regions that have begun since the last call."""
        regions = self._untaken
        self._untaken = []
        return regions

    def read_line(self, line: int, text: str) -> None:
        """Read a line that may have labels, directives, several statements and any comments."""
        code, comments, ends_in_comment = split_comments(text, in_comment=bool(self.comment_line))
        if not ends_in_comment:
            self.comment_line = 0
        elif not self.comment_line:
            self.comment_line = line
        for labels, statement, maybe_comment in split_statements(code):
            for region in self.open_regions:
                region.labels += [(label, len(region.statements)) for label in labels]
            if not statement:
                continue
            if kept := self._directives.read(line, statement, maybe_comment):
                for region in self.open_regions:
                    _add_statement(region, line, kept, maybe_comment)
        for comment in comments:
            self.read_comment(line, comment)

    def read_comment(self, line: int, comment: str) -> None:
        """Begin or end a region, if this comment is a marker."""
        marker = _MARKER.match(comment)
        if not marker or not self._heed_markers:
            return
        kind = marker["kind"].upper()
        if kind == "BEGIN":
            self._begin(line, marker["name"].strip())
        elif kind == "END":
            self._end(line, marker["name"].strip())
        else:
            warn([Notice("latency-ignored", f"line {line}: LLVM-MCA-LATENCY is ignored")])

    def _begin(self, line: int, name: str) -> None:
        if not self.has_markers:  # so the file is not one region after all
            self.has_markers = True
            self.open_regions = []
            self._untaken = []
        for earlier in self.open_regions:
            if earlier.name == name:
                cause = f"no LLVM-MCA-END before the BEGIN on line {line}"
                earlier.error = _bad_region(earlier.line, name, cause)
                self._close(name)

        directives = self._directives
        region = Region(name, line, directives.syntax, directives.definitions, is_marked=True)
        self._began_in_control = directives.depth > 0
        if self._began_in_control:
            region.error = _bad_region(line, name, "a region cannot begin inside .if or .rept")
        self.open_regions.append(region)
        self._untaken.append(region)

    def _end(self, line: int, name: str) -> None:
        regions = self.open_regions
        if len(regions) == 1 and (not name or not regions[0].name):
            self.open_regions = []  # with one region open, the markers need not both name it
        elif any(region.name == name for region in regions):
            self._close(name)
        else:
            for region in regions:
                region.error = _bad_region(line, name, "this END names none of the open regions")
            self.open_regions = []
        left_control_open = self._directives.depth > 0 and not self._began_in_control
        if left_control_open and not self.open_regions:
            # The region left an `.if` or `.rept` open, so it will fail. Later regions should not.
            self._directives.abandon_open_controls()

    def _close(self, name: str) -> None:
        self.open_regions = [region for region in self.open_regions if region.name != name]

    def refuse_unclosed(self) -> None:
        """At the end of the file, make a bad row of a comment or a macro that was never closed."""
        if self.comment_line:
            self._refuse_opening(self.comment_line, "/*")
        if self._directives.open_macro:
            self._refuse_opening(self._directives.macro_line, ".macro")

    def _refuse_opening(self, line: int, opening: str) -> None:
        if not self.open_regions:  # it is outside every region, and so needs a row of its own
            self._untaken.append(Region(name="", line=line))
        self._untaken[-1].error = _bad_region(line, opening, "this is never closed")


def _add_statement(region: Region, line: int, kept: KeptStatement, maybe_comment: bool) -> None:
    if maybe_comment and len(region.statements) < MAX_STATEMENTS:
        region.maybe_comments.append(len(region.statements))
    region.add(line, kept.text)
    if not kept.is_plain:
        region.is_plain = False
    if kept.is_bytes or "addr32" in kept.text:  # `addr32` may be a marker; see `inline_bytes.py`
        region.has_bytes = True
    if kept.refusal:
        region.error = BadRow(line, _OUR_OWN_DIRECTIVE.sub("", kept.text), kept.refusal)


def _bad_region(line: int, text: str, cause: str) -> BadRow:
    return BadRow(line, text, Notice("bad-region", cause))
