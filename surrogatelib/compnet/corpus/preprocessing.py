"""Run the C preprocessor on files whose build flags and include paths we do not know.

This is the first step of `mining.py`, and of reading a user's file. A user's file gets the system's
headers. A mined file gets generated *stand-ins* (see `stand_ins.py`), and a header that could not
be found is *missing*. A line is *undecided* if a missing header could have changed it, for example
by defining a macro that an `#ifdef` tests.

The preprocessor's output has *line markers*, such as `# 12 "wave.h" 1`, which say where the lines
after them came from. They tell a file's own lines from those that it included. They also let
`undecided` follow the preprocessor, to find the lines that a missing header could have changed.
"""

import codecs
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from surrogatelib.compnet.corpus.directives import (
    CONDITIONALS,
    MOST_BYTES,
    SourceLine,
    headers_in,
    parse_line,
    read_lines,
)
from surrogatelib.compnet.corpus.stand_ins import StandIns
from surrogatelib.compnet.corpus.undecided import TaintTracker
from surrogatelib.core.errors import UserError
from surrogatelib.core.running.processes import find_c_compiler, run_tool

# This mark ends each undecided line. The preprocessor removes comments, so it cannot occur by
# chance.
UNDECIDED = "/* undecided */"

_TIMEOUT_SECONDS = 8
# The groups of a line marker are the line's number, the file, and one of the two flags below.
_LINE_MARKER = re.compile(r'^# (\d+) "(.*)"(?: ([12]))?[ \d]*\n', re.MULTILINE)
_ENTERS_A_FILE = "1"
_RETURNS_TO_A_FILE = "2"
# The preprocessor carries on after an `#error`, and so do we. It also carries on after
# `#include NAME` with NAME undefined, but that loses a header, so we count it as fatal.
_FATAL_ERROR = re.compile(r'(?:fatal error: |error: (?=.*"FILENAME"))(.*)')
# A single-header library defines its functions only under a macro such as STB_IMAGE_IMPLEMENTATION.
_IMPLEMENTATION_SWITCH = re.compile(rb"\b[A-Z][A-Z_]*_IMPLEMENTATION\b")
# A header may test these limits in an `#if`, and rely on the file that includes it to have included
# <limits.h> or <float.h>. So they are always defined, from the compiler's built-in values.
_LIMIT_FLAGS = [
    "-DINT_MAX=__INT_MAX__",
    "-DLONG_MAX=__LONG_MAX__",
    "-DCHAR_BIT=__CHAR_BIT__",
    "-DFLT_RADIX=__FLT_RADIX__",
    "-DDBL_DIG=__DBL_DIG__",
    "-DFLT_MANT_DIG=__FLT_MANT_DIG__",
    "-DDBL_MANT_DIG=__DBL_MANT_DIG__",
    "-DLDBL_MANT_DIG=__LDBL_MANT_DIG__",
    "-DUINT_MAX=(2U*__INT_MAX__+1)",
    "-DULONG_MAX=(2U*__LONG_MAX__+1)",
]

LinesByFile = dict[Path, tuple[SourceLine, ...]]


@dataclass(frozen=True)
class Preprocessed:
    """A file without its comments and directives, and with its macros expanded.

    Fields:
        own: The file's own lines.
        included: The lines of the headers that it included.
        missing_headers: The headers that could not be found, where they might decide a conditional.
    """

    own: str
    included: str
    missing_headers: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Segment:
    """The preprocessor's output from one line marker to the next.

    Fields:
        first_line: The number of its first line, in the file that it came from.
        file: That file's name, as the marker spells it.
        flag: `_ENTERS_A_FILE`, `_RETURNS_TO_A_FILE` or None.
        lines: The output.
    """

    first_line: int
    file: str
    flag: str | None
    lines: list[str]

    @property
    def path(self) -> Path:
        """The file's path. The marker writes it as a string of C, with escapes."""
        return Path(os.fsdecode(codecs.escape_decode(self.file.encode())[0]))

    @property
    def is_from_a_file(self) -> bool:
        """False for <built-in> and the like, which hold the compiler's own macros."""
        return not self.file.startswith("<")


def preprocess(path: Path, stand_ins: StandIns | None = None) -> Preprocessed:
    """Preprocess a C file. Raises `UserError` if it is too large, or the preprocessor fails.

    Args:
        path: The file.
        stand_ins: Headers to use in place of the system's. With these, each line that a missing
            header could have changed ends in `UNDECIDED`.
    """
    segments = _segments(_run_preprocessor(path.resolve(), stand_ins))
    missing_headers: tuple[str, ...] = ()
    if stand_ins:
        sources = _read_sources(segments)
        missing_headers = _missing_headers(sources, stand_ins)
        if missing_headers:
            segments = _mark_undecided(segments, sources, stand_ins)

    own: list[str] = []
    included: list[str] = []
    for segment in segments:
        code = [line for line in segment.lines if not line.lstrip().startswith("#")]
        # The first line marker names the file that is being preprocessed.
        if segment.file == segments[0].file:
            own += code
        else:
            included += code
    return Preprocessed(
        own="\n".join(own) + "\n",
        included="\n".join(included) + "\n",
        missing_headers=missing_headers,
    )


def _run_preprocessor(path: Path, stand_ins: StandIns | None) -> str:
    """Run the C preprocessor alone (-E), without warnings (-w), and return its output."""
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"larger than {MOST_BYTES:,} bytes")
    command: list[str | Path] = [find_c_compiler(), "-E", "-w", "-xc", path]
    if stand_ins:
        # -dD keeps each `#define` in the output, where the `TaintTracker` reads it. -nostdinc hides
        # the system's headers, so that the stand-ins are found in their place.
        command += ["-dD", "-nostdinc", *_LIMIT_FLAGS, "-I", stand_ins.folder]
        switches = set(_IMPLEMENTATION_SWITCH.findall(path.read_bytes()))
        command += [f"-D{switch.decode()}" for switch in sorted(switches)]
    result = run_tool(command, seconds=_TIMEOUT_SECONDS)
    if fatal := _FATAL_ERROR.search(result.stderr):
        raise UserError(fatal[1])
    return result.stdout


def _segments(output: str) -> list[_Segment]:
    # Splitting gives each marker's three groups, and then the text up to the next marker.
    """Split the preprocessor's output at its line markers."""
    pieces = _LINE_MARKER.split(output)[1:]
    segments = []
    for start in range(0, len(pieces), 4):
        number, file, flag, text = pieces[start : start + 4]
        lines = text.split("\n")[:-1]
        segments.append(_Segment(first_line=int(number), file=file, flag=flag, lines=lines))
    return segments


def _read_sources(segments: list[_Segment]) -> LinesByFile:
    """Read the original lines of each file that the preprocessor entered."""
    beginnings = segments[:1] + [segment for segment in segments if segment.flag == _ENTERS_A_FILE]
    paths = dict.fromkeys(segment.path for segment in beginnings if segment.is_from_a_file)
    return {path: read_lines(path) for path in paths}


def _missing_headers(sources: LinesByFile, stand_ins: StandIns) -> tuple[str, ...]:
    """List the missing headers that the files include, or test for with `__has_include`.

    The list is empty if the files have no conditional, since then no branch can depend on a header.
    """
    directives = [line for lines in sources.values() for line in lines if line.keyword]
    conditionals = [line for line in directives if line.keyword in CONDITIONALS]
    included = [stand_ins.header_name(path) for path in sources]
    asked_about = [name for line in conditionals for name in headers_in(line)]
    missing = [name for name in dict.fromkeys(included + asked_about) if name in stand_ins.missing]
    if not missing or not conditionals:
        return ()
    # `#line 40` and `# 40` renumber the lines, so the output can't be matched with the source.
    if any(line.keyword == "line" or line.keyword.isdigit() for line in directives):
        raise UserError(f"{missing[0]} is missing, and #line hides which branches it would decide")
    return tuple(missing)


def _mark_undecided(
    segments: list[_Segment], sources: LinesByFile, stand_ins: StandIns
) -> list[_Segment]:
    """Replay the preprocessor's output through a `TaintTracker`, and mark the undecided lines.

    Each such line gets `UNDECIDED` at its end. Where the preprocessor left out undecided lines, a
    line with only the mark takes their place, so that the definition around them is marked too.
    """
    tracker = TaintTracker(stand_ins.missing)
    tracker.enter_file(sources[segments[0].path])
    marked: list[_Segment] = []
    next_line = 0  # the number of the line after the last segment, in that segment's file
    for segment in segments:
        if segment.flag == _ENTERS_A_FILE:
            # The line after the last segment is the `#include` that enters this file.
            any_undecided = tracker.advance_to(next_line)
            if any_undecided:
                marked[-1].lines.append(UNDECIDED)
            tracker.line_kept(SourceLine("include", ""))
            tracker.enter_file(sources.get(segment.path, ()))
            if stand_ins.header_name(segment.path) in stand_ins.missing:
                tracker.meet_missing_header()
        elif segment.flag == _RETURNS_TO_A_FILE:
            rest_was_undecided = tracker.leave_file()
            if rest_was_undecided:
                marked[-1].lines.append(UNDECIDED)
        marked.append(replace(segment, lines=_marked_lines(segment, tracker)))
        next_line = segment.first_line + len(segment.lines) if segment.is_from_a_file else 0
    return marked


def _marked_lines(segment: _Segment, tracker: TaintTracker) -> list[str]:
    """Pass a segment's lines through the tracker, and return them with marks and without blanks."""
    lines = []
    for number, text in enumerate(segment.lines, segment.first_line):
        if not text.strip():
            continue
        if segment.is_from_a_file:
            left_out_undecided_lines = tracker.advance_to(number - 1)
            if left_out_undecided_lines:
                lines.append(UNDECIDED)
            tracker.advance_to(number)
        is_undecided = tracker.line_kept(parse_line(text))
        lines.append(f"{text} {UNDECIDED}" if is_undecided else text)
    return lines
