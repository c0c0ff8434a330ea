"""Read a spec file: the TOML that names a program, its inputs and its parameters.

A spec is how the `surrogatelib` command is told about a user's program. Its `[program]` section
names a command, a Python function, a C function or a table of past runs. `[inputs]` gives the range
of each input, and `[parameters]` the range of each value that `optimize` may fit.
"""

import hashlib
import json
import math
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from surrogatelib.core.errors import UserError, suggest
from surrogatelib.core.io.tables import TableFile
from surrogatelib.core.io.text import read_lines
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.core.spaces.parameters import ParameterSpace, Setting
from surrogatelib.numeric.programs.base import NumericProgram
from surrogatelib.numeric.programs.c_function import CFunction
from surrogatelib.numeric.programs.command import Command
from surrogatelib.numeric.programs.function import Function
from surrogatelib.numeric.programs.past_runs import PastRuns
from surrogatelib.numeric.programs.python_files import PythonFile
from surrogatelib.techniques.reporting.subject import bare_name

_MOST_LINES = 10_000
_SECTIONS = ("program", "inputs", "parameters")
# Every kind of program that can be run takes these keys.
_RUN_KEYS = ("outputs", "files", "timeout", "version")
# The key that names each kind of program, with the further keys that the kind takes.
_KEYS_BY_KIND = {
    "command": (*_RUN_KEYS, "along", "template", "read"),
    "function": (*_RUN_KEYS, "along"),
    "c": _RUN_KEYS,
    "table": ("outputs", "along", "decimal"),
}
_PROGRAM_KEYS = set(_KEYS_BY_KIND).union(*_KEYS_BY_KIND.values())

# These find the name that an error message is about, as in "input x: ..." or "there is no key 'x'".
_ABOUT_A_RANGE = re.compile(r"(?:input|parameter) (.+?):")
_ABOUT_A_KEY = re.compile(r"no \w+ '(.+?)'")


@dataclass(frozen=True)
class Spec:
    """What a spec file describes.

    Fields:
        program: A `Function`, `Command`, `CFunction` or `PastRuns`, with the ranges of its inputs.
        parameters: The parameters that `optimize` may fit, if there are any.
        written: The contents of the file, made safe to share. The command and the version are
            replaced by their hashes, and paths lose their folders.
        name: The file's name, without its folder. It is empty if there was no file.
    """

    program: NumericProgram | PastRuns
    parameters: ParameterSpace | None
    written: dict[str, Any]
    name: str = ""


def read_spec(file: str | os.PathLike, decimal: str | None = None) -> Spec:
    """Read and check a spec file. None of the program is run.

    Args:
        file: Its path. The paths inside it are relative to its folder.
        decimal: "point" or "comma", to override the decimal mark of its table of past runs.

    Example:
        >>> _ = Path("echo.toml").write_text('''
        ... [program]
        ... command = ["echo", "{x}"]
        ... outputs = ["y"]
        ... [inputs]
        ... x = [0, 1]
        ... ''')
        >>> read_spec("echo.toml").program.outputs
        ('y',)
    """
    lines = [text for _, text in islice(read_lines(os.fspath(file)), _MOST_LINES + 1)]
    try:
        if len(lines) > _MOST_LINES:
            raise UserError(f"a spec may have {_MOST_LINES:,} lines")
        spec = _parse(tomllib.loads("\n".join(lines)), Path(file).parent.resolve())
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{file}: not valid TOML: {error}") from None
    except UserError as error:
        line = _line_at_fault(str(error), lines)
        location = f"{file}:{line}" if line else file
        raise type(error)(f"{location}: {error}") from None

    spec = replace(spec, name=bare_name(file))
    if decimal is None:
        return spec
    if not isinstance(spec.program, PastRuns):
        raise UserError(f"{file}: has no table of past runs for --decimal to apply to")
    table = TableFile(spec.program.table, decimal)
    return replace(spec, program=replace(spec.program, table=table))


def _line_at_fault(message: str, lines: list[str]) -> int | None:
    """Find the number of the line that defines the name in an error message, if just one does.

    `tomllib` does not keep the line of a key, so the name is looked for in the text.
    """
    about = _ABOUT_A_RANGE.match(message) or _ABOUT_A_KEY.search(message)
    if not about:
        return None
    # It matches `name =`, `"name" =`, `inputs.name =` and `[inputs.name]`.
    definition = re.compile(rf"\s*\[?(\w+\.)?\"?{re.escape(about[1])}\"?\s*[=\]]")
    numbers = [number for number, line in enumerate(lines, 1) if definition.match(line)]
    return numbers[0] if len(numbers) == 1 else None


def _parse(written: dict[str, Any], folder: Path) -> Spec:
    """Build the spec from a file's parsed TOML, whose paths are relative to `folder`."""
    _check_sections(written)
    options = dict(written.get("program", {}))
    kind = _kind_of_program(options)
    # The target says what to run or read: a command's words, `file:name` or a table's path.
    target = options.pop(kind)
    _check_keys(options, _KEYS_BY_KIND[kind], noun="key", where=f" for a {kind}")
    if kind != "command" and not isinstance(target, str):
        raise UserError(f"{kind} must be text in quotes; got {target!r}")

    space = ParameterSpace.of(written["parameters"]) if written.get("parameters") else None
    inputs = written.get("inputs")
    program: NumericProgram | PastRuns
    if kind == "table":
        table = TableFile(folder / target, options.get("decimal"))
        box = Box(inputs) if inputs else None
        program = PastRuns(table, options.get("outputs", ()), box, along=options.get("along", ()))
    elif not (inputs or space):
        raise UserError("[inputs] needs a line such as: radius = { low = 0.05, high = 0.15 }")
    else:
        keywords = _program_keywords(options, space)
        program = _runnable_program(
            kind, target, Box(inputs) if inputs else Box.empty(), folder, keywords
        )
    return Spec(program, space, _shareable(written))


def _check_sections(written: Mapping[str, Any]) -> None:
    _check_keys(written, _SECTIONS, noun="section")
    for section, value in written.items():
        if not isinstance(value, dict):
            raise UserError(f"{section} must be a section: write [{section}] on a line of its own")


def _check_keys(
    table: Mapping[str, Any], known: Collection[str], *, noun: str, where: str = ""
) -> None:
    """Refuse an unknown key in a TOML table. `noun` and `where` are words for the message."""
    for key in table:
        if key not in known:
            raise UserError(f"there is no {noun} {key!r}{where}; {suggest(key, known)}")


def _kind_of_program(section: Mapping[str, Any]) -> str:
    _check_keys(section, _PROGRAM_KEYS, noun="key", where=" in [program]")
    kinds = [kind for kind in _KEYS_BY_KIND if kind in section]
    if len(kinds) != 1:
        raise UserError("[program] needs exactly one of command, function, c and table")
    return kinds[0]


def _program_keywords(options: Mapping[str, Any], space: ParameterSpace | None) -> dict[str, Any]:
    """Check the other keys of `[program]`, and turn them into keywords for the program's class."""
    keywords = dict(options)
    for key in ("template", "files"):
        if key in options:
            keywords[key] = _file_names(key, options[key])
    if "read" in options:
        # This call is only a check. The extra list makes it refuse anything but a single name.
        _file_names("read", [options["read"]])
    keywords["version"] = str(options.get("version", ""))
    keywords["parameters"] = dict(Setting(space, space.default)) if space else {}
    return keywords


def _file_names(key: str, value: Any) -> list[str]:
    """Check that a key's value is a file name or a list of them, and return it as a list."""
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) and name and "\0" not in name for name in names):
        raise UserError(f"{key} must name files, in quotes; got {value!r}")
    return names


def _runnable_program(
    kind: str, target: Any, box: Box, folder: Path, keywords: dict[str, Any]
) -> NumericProgram:
    """Build the program. `target` is a command's words, or `file:name` for a function."""
    if kind == "command":
        if not isinstance(target, list):
            raise UserError('a command is a list of words, such as ["./flow", "{radius}"]')
        return Command(target, box, folder=folder, **keywords)

    file, _, name = target.rpartition(":")
    if not (file and name.isidentifier()):
        example = "model.py:flow" if kind == "function" else "kernel.c:flow"
        raise UserError(f'{kind} must be a file and a name, such as "{example}"; got {target!r}')
    path = folder / file
    if not path.is_file():
        neighbours = [neighbour.name for neighbour in path.parent.glob(f"*{path.suffix}")]
        raise UserError(f"there is no file {path}; {suggest(path.name, neighbours)}")
    files = tuple(folder / other for other in keywords.pop("files", ()))
    if kind == "c":
        return CFunction(path, name, box, files=files, **keywords)
    return Function(PythonFile(path, name, folder, files), box, **keywords)


def _shareable(written: dict[str, Any]) -> dict[str, Any]:
    """Copy the spec without its free text, which may reveal a password or a machine's folders."""
    program = {key: _shareable_value(key, value) for key, value in written["program"].items()}
    return written | {"program": program}


def _shareable_value(key: str, value: Any) -> Any:
    """Hash a command or a version, and strip the folders from a path, for one `[program]` key."""
    if key in ("command", "version"):
        text = json.dumps(value, default=str)
        return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
    if key == "timeout":
        return value if math.isfinite(value) else str(value)  # JSON has no infinity
    if key in ("outputs", "along"):
        return value
    if isinstance(value, list):
        return [Path(path).name for path in value]
    return Path(value).name
