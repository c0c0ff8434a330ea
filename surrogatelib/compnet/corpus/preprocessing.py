"""Run the C preprocessor on files whose build we know nothing of."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from surrogatelib.core.errors import UserError
from surrogatelib.core.processes import find_c_compiler, run_tool

MOST_BYTES = 8_000_000
_SECONDS = 8
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\r\n\0]+)[>"]', re.MULTILINE)
_MARKER = re.compile(r'^# \d+ "(.*)"[ \d]*$', re.MULTILINE)
# These keep names such as M_PI and isnan in the text. The harness includes the real ones.
_STANDARD = {"float.h", "limits.h", "math.h", "stdbool.h", "stdint.h", "stdio.h", "stdlib.h"}

# But an `#if` may ask these.
_LIMITS = [
    *(f"-D{n}=__{n}__" for n in ("INT_MAX", "LONG_MAX", "CHAR_BIT", "FLT_RADIX", "DBL_DIG")),
    *(f"-D{n}_MANT_DIG=__{n}_MANT_DIG__" for n in ("FLT", "DBL", "LDBL")),
    *(f"-DU{n}_MAX=(2U*__{n}_MAX__+1)" for n in ("INT", "LONG")),
]


@dataclass(frozen=True)
class Preprocessed:
    """A file without its comments and directives: its `own` lines, and those that it `included`."""

    own: str
    included: str


def write_stand_ins(files: Sequence[Path], folder: Path) -> None:
    """Fill `folder` with a header for each name that the files include.

    It leads to the one file whose path ends in that name. If there is no such file, it is empty.
    """
    by_name, wanted = defaultdict(list), set()
    for path in files:
        by_name[path.name].append(path.resolve())
        wanted.update(_INCLUDE.findall(_content(path)))
    for name in sorted(PurePosixPath(each.decode(errors="replace")) for each in wanted):
        if name.is_absolute() or ".." in name.parts:
            continue
        found = {each for each in by_name[name.name] if str(each).endswith(f"/{name}")}
        leads = len(found) == 1 and str(name) not in _STANDARD
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(f'#include "{found.pop()}"\n' if leads else "", "utf-8")
        except (OSError, UnicodeError):  # a name that no file can have
            continue


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.stat().st_size <= MOST_BYTES else b""
    except OSError:
        return b""


def preprocess(path: Path, stand_ins: Path | None = None) -> Preprocessed:
    """The text of a file, with the system's headers unless there are `stand_ins`.

    Raises `UserError` if there is no text to be had.
    """
    path = path.resolve()
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"larger than {MOST_BYTES:,} bytes")
    command: list[str | Path] = [find_c_compiler(), "-E", "-w", "-xc", path]
    if stand_ins:
        # A library that is one header shows its functions only under such a name.
        switches = set(re.findall(rb"\b[A-Z][A-Z_]*_IMPLEMENTATION\b", _content(path)))
        command += [
            "-nostdinc",
            *_LIMITS,
            "-I",
            stand_ins,
            *(f"-D{s.decode()}" for s in sorted(switches)),
        ]
    result = run_tool(command, seconds=_SECONDS)
    if fatal := re.search(r"fatal error: (.*)", result.stderr):  # after `#error`, it carries on
        raise UserError(fatal[1])
    _, *parts = _MARKER.split(result.stdout)
    texts: dict[bool, list[str]] = {True: [], False: []}
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        texts[name == parts[0]].append(re.sub(r"(?m)^\s*#.*", "", text))
    return Preprocessed("".join(texts[True]), "".join(texts[False]))
