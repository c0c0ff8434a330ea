"""A user's C function as a program that `compile` and `optimize` can run.

Each worker process compiles the user's file into a shared library, together with a generated
wrapper (`c_wrapper`) that gives every function the same signature. It loads the library with
ctypes, and then each run is one call of the wrapper. `c_timing` measures how long a call takes.
"""

import ctypes
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from surrogatelib.core.errors import UserError
from surrogatelib.core.running.jobs import RandomRun, RunFunction
from surrogatelib.core.running.seeding import Stream, Streams
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.numeric.programs.base import NumericProgram, TimedOutputs
from surrogatelib.numeric.programs.c_compiler import compile_c
from surrogatelib.numeric.programs.c_timing import Stopwatch, load_wrapper
from surrogatelib.numeric.programs.c_wrapper import CLOCK_SOURCE, read_prototype, wrapper_source
from surrogatelib.numeric.programs.sources import digests
from surrogatelib.techniques.reporting.subject import bare_name

# The preprocessor marks each file that it reads with a line such as `# 1 "model.h" 1`. A system
# header has a further flag, 3, and so does not match.
_INCLUDED = re.compile(r'^# \d+ "([^<"][^"]*)"(?: [12])?$', re.MULTILINE)

_FLAGS = ["-O2", "-shared", "-fPIC", "-fvisibility=hidden"]
if sys.platform == "linux":
    # Drop the code that the function never calls, which may need other libraries.
    _FLAGS += ["-ffunction-sections", "-Wl,--gc-sections"]


@dataclass(frozen=True)
class CFunction(NumericProgram):
    """A function in a C file.

    Its arguments are matched to the inputs, parameters and outputs by name. An output is the return
    value, or is written through a pointer argument.

    Args:
        path: The C file. It may need no library but libm.
        function: The function's name, which is also the default name of its output.
        space: A `Box`, or the dict of ranges for one.
        files: The files that it reads. An edit to one of them invalidates the cached runs.
        outputs: The names of the outputs.
        parameters: Numbers for further arguments, by name. `optimize` overrides those that it fits.
        timeout: The seconds after which a run is stopped.
        version: Any text. Changing it invalidates the cached runs.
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
    def description(self) -> str:
        """What a report calls it."""
        return f"the C function {self.function} in {bare_name(self.path)}"

    @property
    def shared_folder(self) -> Path:
        """The folder of the C file."""
        return self.path.parent

    def digests(self) -> dict[Path, str]:
        """Hash the C file, each of the user's headers that it includes, and its `files`."""
        preprocessed = compile_c(self.path, "-E", self.path)
        included = {Path(name) for name in _INCLUDED.findall(preprocessed)}
        headers = sorted(path for path in included if path.is_file())
        return digests([self.path, *headers, *map(Path, self.files)])

    def _sources(self) -> Sequence[Any]:
        # `-E -P` gives the preprocessed source, without the lines that mark files.
        return [self.path, self.function, compile_c(self.path, "-E", "-P", self.path)]

    def prepare(self) -> RunFunction:
        """Compile and load the library, and return the function that does one run."""
        with tempfile.TemporaryDirectory() as folder:
            library = self._build_library(Path(folder))
            try:
                wrapper = load_wrapper(library)
                stopwatch = Stopwatch.of(library)
            except OSError as error:
                cause = str(error).removeprefix(f"{library}: ")
                raise UserError(f"{self.path}: {cause}; it must need only libm") from None
        os.chdir(self.path.parent)

        def run(row: list[float], parameters: dict[str, Any]) -> TimedOutputs:
            self.space.arguments(row)  # refuses a number that is none of the choices
            numbers = list(row) + [parameters[name] for name in self.parameters]
            inputs = (ctypes.c_double * len(numbers))(*numbers)
            outputs = (ctypes.c_double * len(self.outputs))()
            n_calls = 1
            seconds = wrapper(inputs, outputs, n_calls)
            # Copy the outputs now, since the stopwatch's further calls overwrite the array.
            by_name = dict(zip(self.outputs, outputs, strict=True))
            return by_name, stopwatch.per_call(inputs, outputs, seconds)

        return RandomRun(run, _streams_of_libc())

    def _build_library(self, folder: Path) -> Path:
        prototype = read_prototype(self.path, self.function)
        source = wrapper_source(prototype, self.space, self.parameters, self.outputs)
        wrapper = folder / "wrapper.c"
        wrapper.write_text(source, "utf-8")
        clock = folder / "clock.c"
        clock.write_text(CLOCK_SOURCE, "utf-8")
        library = folder / "program.so"
        compile_c(self.path, *_FLAGS, wrapper, clock, "-o", library, "-lm")
        return library


def _streams_of_libc() -> Streams:
    """Wrap the C library's three random number generators, so that each run can be seeded."""
    libc = ctypes.CDLL(None)
    return Streams(
        [
            Stream(libc.srand, libc.rand),
            Stream(libc.srandom, libc.random),
            Stream(lambda seed: libc.srand48(ctypes.c_long(seed)), libc.lrand48),
        ]
    )
