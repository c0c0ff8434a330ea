"""Write a stand-in for each header that a folder's C files include.

Mined files come without their build, so we do not know where their headers are. A *stand-in* is a
small generated file with the header's name. `mining.py` writes them all into a temporary folder,
and the preprocessor searches there in place of the system's folders. There are three kinds:

- If one file of the folder has a path that ends in the header's name, the stand-in includes it.
- If no file has, the stand-in holds those macros of the system's header that an `#if` may test.
- If several files have, or the system lacks the header too, the stand-in is empty, and the header
  is *missing*. `undecided.py` finds the code that such a header could have changed.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from surrogatelib.compnet.corpus.directives import (
    CONDITIONALS,
    headers_in,
    names_in,
    parse_macro,
    reachable,
    read_lines,
)
from surrogatelib.core.machine import available_cores
from surrogatelib.core.running.processes import find_c_compiler, run_tool
from surrogatelib.core.running.threads import run_jobs

# For these headers the system's version is used even if the folder has a file of that name, since a
# mined function is later compiled with the system's.
_STANDARD_HEADERS = {
    "float.h", "limits.h", "math.h", "stdbool.h", "stdint.h", "stdio.h", "stdlib.h",
}  # fmt: skip
# No `#if` can do arithmetic on these macros, so their values are not needed. Each is defined as
# itself, which lets `#ifdef` see it, and leaves a name such as `M_PI` in the function's text.
_KEPT_IN_TEXT = re.compile(
    r"M_[A-Z\d_]+|NAN|INFINITY|HUGE_VAL[FL]?|(FLT|L?DBL)_(MAX|MIN|EPSILON)"
    r"|is[a-z]+|signbit|fpclassify"
)


@dataclass(frozen=True)
class StandIns:
    """The stand-ins for one folder of C.

    Fields:
        folder: Where they are.
        missing: The names of the headers whose stand-ins are empty.
    """

    folder: Path
    missing: frozenset[str]

    def header_name(self, path: Path) -> str:
        """Name the header that this file stands in for, or return "" if it is no stand-in."""
        if not path.is_relative_to(self.folder):
            return ""
        return path.relative_to(self.folder).as_posix()


def write_stand_ins(files: Sequence[Path], folder: Path) -> StandIns:
    """Fill the empty `folder` with a stand-in for each header that the `files` name."""
    named_headers, tested_macros = _survey(files)
    files_by_name = defaultdict(list)
    for path in files:
        files_by_name[path.name].append(path.resolve())

    def stand_in_text(header: str) -> str:
        """Write one stand-in, of one of the three kinds. A missing header's is ""."""
        same_name = files_by_name[PurePosixPath(header).name]
        matches = {path for path in same_name if str(path).endswith(f"/{header}")}
        if not matches or header in _STANDARD_HEADERS:
            return _system_macros(header, tested_macros) if header.isascii() else ""
        if len(matches) > 1:
            return ""
        return f'#include "{matches.pop()}"\n'

    headers = sorted(header for header in named_headers if _stays_inside(PurePosixPath(header)))
    texts = dict(zip(headers, run_jobs(stand_in_text, headers, available_cores()), strict=True))
    for header, text in texts.items():
        with suppress(OSError, UnicodeError):  # the header's name may not be a valid file name
            (folder / header).parent.mkdir(parents=True, exist_ok=True)
            (folder / header).write_text(text, "utf-8")
    missing = frozenset(header for header, text in texts.items() if not text)
    return StandIns(folder, missing)


def _stays_inside(header: PurePosixPath) -> bool:
    """Whether a stand-in of this name would be written inside the folder of stand-ins."""
    return not header.is_absolute() and ".." not in header.parts


def _survey(files: Sequence[Path]) -> tuple[set[str], set[str]]:
    """Find the headers that the files name, and the macros that their conditionals may test.

    The macros include those that a tested macro expands to.
    """
    headers: set[str] = set()
    tested: set[str] = set()
    uses: dict[str, set[str]] = defaultdict(set)
    for path in files:
        try:
            lines = read_lines(path)
        except OSError:
            continue  # the file is reported when it is preprocessed
        for line in lines:
            headers.update(headers_in(line))
            if line.keyword in CONDITIONALS:
                tested |= names_in(line.text)
            elif line.keyword == "define":
                macro = parse_macro(line.text)
                uses[macro.name] |= macro.uses
    return headers, reachable(tested, uses)


def _system_macros(header: str, tested: set[str]) -> str:
    """Cut the system's header down to the `tested` macros, and the macros that those use.

    Returns "" if the system has no such header.
    """
    # -E -dM prints every macro that is defined after the standard input (-) is preprocessed.
    list_macros = [find_c_compiler(), "-E", "-dM", "-w", "-xc", "-"]
    result = run_tool(list_macros, f"#include <{header}>\n")
    if result.returncode:
        return ""
    definitions = {}
    uses = {}
    for definition in re.findall(r"^#define (.*)", result.stdout, re.MULTILINE):
        macro = parse_macro(definition)
        if _KEPT_IN_TEXT.fullmatch(macro.name):
            definitions[macro.name] = f"{macro.name} {macro.name}"
        else:
            definitions[macro.name] = definition
            uses[macro.name] = macro.uses
    needed = reachable(tested & definitions.keys(), uses) & definitions.keys()
    return "#pragma once\n" + "".join(f"#define {definitions[name]}\n" for name in sorted(needed))
