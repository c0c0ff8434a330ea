"""A C file as its preprocessor reads it: logical lines, without comments."""

import re
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

MOST_BYTES = 8_000_000
CONDITIONALS = ("if", "ifdef", "ifndef", "elif", "elifdef", "elifndef")

_STRING_OR_COMMENT = re.compile(
    r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|/\*.*?\*/|//(?:\\\n|[^\n])*""", re.DOTALL
)
_DIRECTIVE = re.compile(r"\s*#\s*(\w+)\s*(.*)")
_NAME = re.compile(r"\b[A-Za-z_]\w*")
_MACRO = re.compile(r"(\w*)(\([^)]*\))?(.*)")
_HEADER = r"""[<"]([^>"\0]+)[>"]"""


class Line(NamedTuple):
    """A directive's `keyword` and the text after it, or a line of code with an empty keyword."""

    keyword: str
    text: str


def parse_line(text: str) -> Line:
    """One logical line that has no comment."""
    directive = _DIRECTIVE.match(text)
    return Line(directive[1], directive[2].strip()) if directive else Line("", text.strip())


@lru_cache(2**7)
def _parsed(content: bytes) -> tuple[Line, ...]:
    def without_comment(match: re.Match[str]) -> str:
        return " " + "\\\n" * match[0].count("\n") if match[0].startswith("/") else match[0]

    # The compiler takes the file as bytes, and a header's name must reach the file system as those.
    text = b"\n".join(content.splitlines()).decode("utf-8-sig", "surrogateescape")
    lines = []
    for logical in re.split(r"(?<!\\)\n", _STRING_OR_COMMENT.sub(without_comment, text)):
        parts = logical.split("\\\n")
        whole = parse_line("".join(parts))
        if whole.keyword:
            blanks = [Line("", "")] * len(parts)
            start = next(at for at, part in enumerate(parts) if part.strip())
            lines += [*blanks[:start], whole, *blanks[start + 1 :]]
        else:
            lines += [Line("", part.strip()) for part in parts]
    return tuple(lines)


def read_lines(path: Path) -> tuple[Line, ...]:
    """A `Line` for each line of the file. A directive of several lines is all on its first."""
    if path.stat().st_size > MOST_BYTES:
        raise OSError(f"{path} is larger than {MOST_BYTES:,} bytes")
    return _parsed(path.read_bytes())


def names_in(text: str) -> set[str]:
    """The identifiers in some text."""
    return set(_NAME.findall(text))


def macro_of(definition: str) -> tuple[str, set[str]]:
    """From what follows `#define` or `#undef`: the macro's name, and the names that it uses."""
    name, parameters, body = _MACRO.findall(definition)[0]
    return name, names_in(body) - names_in(parameters)


def headers_in(line: Line) -> list[str]:
    """The headers that a directive includes, or asks about with `__has_include`."""
    if line.keyword == "include":
        names = re.findall(f"^{_HEADER}", line.text)
    elif line.keyword in CONDITIONALS:
        names = re.findall(rf"__has_include\s*\(\s*{_HEADER}", line.text)
    else:
        return []
    return [PurePosixPath(name).as_posix() for name in names]


def reachable(names: set[str], uses: dict[str, set[str]]) -> set[str]:
    """These names, and all that they lead to through the macros that `uses` describes."""
    found, waiting = set(names), list(names)
    while waiting:
        new = uses.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found
