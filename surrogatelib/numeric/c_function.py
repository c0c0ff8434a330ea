"""A C function as a program."""

import ctypes
import json
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from surrogatelib.core.boxes import Box
from surrogatelib.core.errors import UserError, suggest
from surrogatelib.core.processes import find_c_compiler, run_tool
from surrogatelib.core.rows import Run
from surrogatelib.numeric.program import MOST_OUTPUTS, NumericProgram
from surrogatelib.numeric.sources import digests

_ARGUMENT = re.compile(r"(?P<type>.*?[\s*])(?P<name>\w+)\s*(?P<array>\[[^\]]*\])?", re.DOTALL)
_QUALIFIERS = re.compile(r"\b(const|register|volatile|_*restrict_*)\b|\*")
_MESSAGE_LINES = 12

# The user's file is included, so its static functions can be called, and C converts each number to
# the argument's own type. Names here begin with `sl_` to keep clear of the user's.
_WRAPPER = """#define main sl_main
#include {path}
#include <time.h>
__attribute__((visibility("default")))
double sl_run(const double *sl_in, double *sl_out) {{
    struct timespec sl_start, sl_end;
    {before}
    clock_gettime(CLOCK_MONOTONIC, &sl_start);
    {call};
    clock_gettime(CLOCK_MONOTONIC, &sl_end);
    {after}
    return (sl_end.tv_sec - sl_start.tv_sec) + 1e-9 * (sl_end.tv_nsec - sl_start.tv_nsec);
}}
"""


@dataclass(frozen=True)
class CFunction(NumericProgram):
    """The `function` in the C file at `path`. It also takes the keywords of `Function`.

    {doc}`specs` says how its arguments are matched to inputs and outputs.
    """

    path: Path
    function: str
    space: Box
    _: KW_ONLY
    files: Sequence[Path] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "outputs", self.outputs or (self.function,))
        super().__post_init__()
        object.__setattr__(self, "path", Path(self.path).absolute())
        if not self.path.is_file():
            raise UserError(f"{self.path}: no such file")

    @property
    def name(self) -> str:
        """The function's name."""
        return self.function

    def _compile(self, *arguments: str | Path) -> str:
        result = run_tool([find_c_compiler(), *arguments])
        if result.returncode:
            message = "\n".join(result.stderr.splitlines()[:_MESSAGE_LINES])
            raise UserError(f"{self.path} does not compile:\n{message}")
        return result.stdout

    def _sources(self) -> Sequence[Any]:
        return [
            self.function,
            self._compile("-E", "-P", self.path),
            *digests(map(Path, self.files)),
        ]

    def _arguments(self) -> list[re.Match]:
        text = self._compile("-E", "-P", self.path)
        defined = dict(re.findall(r"(\w+)\s*\(([^(){};]*)\)\s*\{", text))
        if self.function not in defined:
            self._compile("-fsyntax-only", self.path)
            hint = suggest(self.function, defined.keys() - {"if", "while", "switch"})
            raise UserError(f"{self.path}: no function {self.function!r}; {hint}")
        parts = [part.strip() for part in defined[self.function].split(",")]
        return [match for part in parts if (match := _ARGUMENT.fullmatch(part))]

    def _wrapper(self, given: list[str]) -> str:
        """C that calls the function with the numbers `given`, and collects its outputs."""
        arguments = self._arguments()
        names = [each["name"] for each in arguments]
        for name in (name for name in given if name not in names):
            hint = suggest(name, set(names) - set(given) or names)
            raise UserError(f"{self.path}: {self.function} has no argument {name!r}; {hint}")
        left = [name for name in self.outputs if name not in names]
        before, passed, after = [], [], []
        for name, kind, array in (each.group("name", "type", "array") for each in arguments):
            pointer = "*" in kind or bool(array)
            if name in given:
                passed.append(self._input(name, f"sl_in[{given.index(name)}]", pointer))
                continue
            # A pointer takes the output with its name, or else all that are left.
            taken, left = ([name], left) if name in self.outputs else (left, [])
            if not (pointer and taken) or kind.startswith("const"):
                raise UserError(
                    f"{self.path}: the argument {name} of {self.function} is no input or "
                    "parameter, and no pointer to an output"
                )
            before.append(f"{_QUALIFIERS.sub('', kind)} sl_at_{name}[{MOST_OUTPUTS}] = {{0}};")
            passed.append(f"sl_at_{name}")
            after += [
                f"sl_out[{self.outputs.index(output)}] = sl_at_{name}[{at}];"
                for at, output in enumerate(taken)
            ]
        if len(left) > 1:
            raise UserError(
                f"{self.path}: {self.function} can return only one of {', '.join(left)}; give it a "
                "pointer argument named for each of the others"
            )
        result = f"sl_out[{self.outputs.index(left[0])}] = " if left else ""
        return _WRAPPER.format(
            path=f'"{self.path}"',
            before=" ".join(before),
            call=f"{result}{self.function}({', '.join(passed)})",
            after=" ".join(after),
        )

    def _input(self, name: str, number: str, pointer: bool) -> str:
        if not pointer:
            return number
        choices = self.space.ranges[name].choices if name in self.space.ranges else ()
        if not choices or not all(isinstance(choice, str) for choice in choices):
            raise UserError(f"{self.path}: the input {name} is a pointer; pass it by value")
        texts = ", ".join(json.dumps(choice, ensure_ascii=False) for choice in choices)
        return f"((char *[]){{{texts}}})[(int){number}]"

    def prepare(self) -> Run:
        """Compile the file into a library, and load that."""
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(folder, "wrapper.c"), Path(folder, "program.so")
            source.write_text(self._wrapper([*self.space.ranges, *self.parameters]), "utf-8")
            flags = ["-O2", "-shared", "-fPIC", "-fvisibility=hidden"]
            self._compile(*flags, source, "-o", library, "-lm")
            try:
                function = ctypes.CDLL(str(library)).sl_run
            except OSError as error:
                cause = str(error).removeprefix(f"{library}: ")
                raise UserError(f"{self.path}: {cause}; it must need only libm") from None
        function.restype = ctypes.c_double
        os.chdir(self.path.parent)

        def run(row: list[float], parameters: dict[str, Any]) -> tuple[dict[str, float], float]:
            self.space.arguments(row)  # refuses a number that is none of the choices
            numbers = [*row, *(parameters[name] for name in self.parameters)]
            outputs = (ctypes.c_double * len(self.outputs))()
            seconds = function((ctypes.c_double * len(numbers))(*numbers), outputs)
            return dict(zip(self.outputs, outputs, strict=True)), seconds

        return run
