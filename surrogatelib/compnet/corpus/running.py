"""Compile many C functions, and run each on the same inputs in a confined child process.

This gives a corpus its outputs. The functions come from other people's code, so each is *confined*:
its memory and time are limited, and on Linux a seccomp filter forbids its system calls.

A batch of functions is linked with `harness.c` into one program. That *harness* forks a child for
each function, so a crash or a hang loses only that function. It runs each function on the inputs
twice, to find those whose outputs are not repeatable.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

from surrogatelib.compnet.syntax import MOST_ARGUMENTS, FunctionText
from surrogatelib.core.errors import MissingToolError, UserError
from surrogatelib.core.io.progress import progress
from surrogatelib.core.io.store import cache_key
from surrogatelib.core.machine import available_cores
from surrogatelib.core.running.caching.cache import open_cache
from surrogatelib.core.running.jobs import Answer
from surrogatelib.core.running.processes import find_c_compiler, run_tool
from surrogatelib.core.running.threads import run_jobs

_CACHE_VERSION = 1  # raise it when a change here gives other outputs
# One function may take this much CPU time, for all the rows together.
_CPU_MILLISECONDS = 2000
_COMPILE_SECONDS = 120
# The harness exits with this status if the system refuses to confine a child.
_CANNOT_CONFINE = 3
_HARNESS_SOURCE = Path(__file__).with_name("harness.c")
_HEADERS = ("float.h", "limits.h", "math.h", "stdbool.h", "stdint.h", "stdlib.h")
# No fused multiply-adds, so that the outputs do not depend on the CPU.
_FLAGS = ["-O0", "-ffp-contract=off", "-Werror=implicit-function-declaration"]


class RunStatus(IntEnum):
    """How a function's run ended. The numbers are those in `harness.c`."""

    RAN = 0
    NOT_COMPILED = 1
    CRASHED = 2
    TOO_SLOW = 3
    NOT_REPEATABLE = 4


@dataclass(frozen=True)
class FunctionRuns:
    """What `run_functions` returns.

    Fields:
        statuses: For each function, 0 if it ran; 1 if it did not compile; 2 if it crashed; 3 if it
            took over 2 seconds; or 4 if a second pass gave other outputs.
        outputs: The results as 32-bit floats, of shape (n_functions, n_rows).
    """

    statuses: np.ndarray
    outputs: np.ndarray


def compiler_version() -> str:
    """Ask the C compiler for its name and version, which is the first line of `--version`."""
    return run_tool([find_c_compiler(), "--version"]).stdout.partition("\n")[0]


def run_functions(
    functions: Sequence[FunctionText], inputs: np.ndarray, batch_size: int = 1
) -> FunctionRuns:
    """Compile C functions, and run each on all the rows, in a confined process.

    Each batch is cached as it ends, so a second call repeats no finished run.

    Args:
        functions: The functions to run.
        inputs: Of shape (n_rows, n_columns). A function takes the first `arity` columns.
        batch_size: How many functions to compile as one program. Many are far quicker, but then
            each text must define nothing besides its function.

    Returns:
        How each function's run ended, and its outputs.

    Example:
        >>> half = FunctionText("half", "float half(float x) { return x / 2; }", arity=1)
        >>> run_functions([half], np.array([[1.0], [5.0]])).outputs
        array([[0.5, 2.5]], dtype=float32)
    """
    # The harness reads nine doubles a row, whatever a function's number of arguments.
    padded_inputs = np.zeros((len(inputs), MOST_ARGUMENTS))
    padded_inputs[:, : inputs.shape[1]] = inputs
    batches = [slice(start, start + batch_size) for start in range(0, len(functions), batch_size)]
    # Each function's row holds its status, and then its outputs.
    results = np.empty((len(functions), 1 + len(inputs)), np.float32)
    with (
        open_cache(cache_key(_CACHE_VERSION, compiler_version(), padded_inputs)) as cache,
        tempfile.TemporaryDirectory() as folder,
        progress("compiling and running", len(functions), "functions") as advance,
    ):
        harness = _Harness(Path(folder), padded_inputs)
        uncached = []
        for batch in batches:
            key = _batch_key(functions[batch])
            hits = cache.get([key])
            if hits:
                # The cache stores outputs by name. A batch has one array, whose name is "".
                results[batch] = hits[key].outputs[""]
                advance(len(functions[batch]))
            else:
                uncached.append(batch)

        jobs = [functions[batch] for batch in uncached]
        finished = run_jobs(harness.run, jobs, available_cores())
        for batch, batch_results in zip(uncached, finished, strict=True):
            cache.put({_batch_key(functions[batch]): Answer.of({"": batch_results})}, durable=False)
            results[batch] = batch_results
            advance(len(batch_results))
    return FunctionRuns(statuses=results[:, 0].astype(int), outputs=results[:, 1:])


def _batch_key(functions: Sequence[FunctionText]) -> bytes:
    contents = [(function.name, function.text, function.arity) for function in functions]
    return cache_key(contents).encode()


class _Harness:
    """The compiled harness and the file of inputs, which all the batches share."""

    def __init__(self, folder: Path, inputs: np.ndarray) -> None:
        self._folder = folder
        self._n_rows = len(inputs)
        self._inputs_file = folder / "inputs"
        self._object_file = folder / "harness.o"
        inputs.tofile(self._inputs_file)
        compiled = run_tool([find_c_compiler(), "-c", _HARNESS_SOURCE, "-o", self._object_file])
        if compiled.returncode:
            raise MissingToolError(f"the C compiler cannot build the harness:\n{compiled.stderr}")

    def run(self, functions: Sequence[FunctionText]) -> np.ndarray:
        """Compile and run a batch. Each function gets a row: its status, then its outputs.

        A batch that does not compile is bisected, to find the functions that are at fault.
        """
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            program = Path(folder, "program")
            did_compile = self._compile(functions, program)
            if did_compile:
                return self._execute(program).reshape(len(functions), 1 + self._n_rows)
        if len(functions) == 1:
            return np.full((1, 1 + self._n_rows), RunStatus.NOT_COMPILED, np.float32)
        middle = len(functions) // 2
        return np.vstack([self.run(functions[:middle]), self.run(functions[middle:])])

    def _compile(self, functions: Sequence[FunctionText], program: Path) -> bool:
        """Link the functions with the harness, and return whether that worked."""
        command: list[str | Path] = [find_c_compiler(), *_FLAGS, self._object_file]
        command += ["-xc", "-", "-o", program, "-lm"]  # the C comes on the standard input
        try:
            status = run_tool(command, _batch_source(functions), _COMPILE_SECONDS).returncode
        except UserError:  # it took too long
            return False
        # A negative status means a signal, such as Ctrl-C, which is no fault of the functions.
        if status < 0:
            raise KeyboardInterrupt
        return status == 0

    def _execute(self, program: Path) -> np.ndarray:
        """Run the linked harness, and read its statuses and outputs as one flat array."""
        outputs_file = program.with_name("outputs")
        command: list[str | Path] = [program, self._inputs_file, outputs_file]
        command += [str(self._n_rows), str(_CPU_MILLISECONDS)]
        status = run_tool(command, seconds=None).returncode  # the harness keeps its own time limits
        if status == _CANNOT_CONFINE:
            raise UserError(
                "the C functions were not run, since they cannot be confined: this system "
                "refuses a seccomp filter, as emulators and some sandboxes do"
            )
        if status:
            raise UserError(f"the harness that runs C functions failed, with status {status}")
        return np.fromfile(outputs_file, np.float32)


def _batch_source(functions: Sequence[FunctionText]) -> str:
    """Write the functions as one C file, with the table through which the harness calls them."""
    lines = [f"#include <{header}>" for header in _HEADERS]
    callers = []
    for number, function in enumerate(functions):
        # A macro renames each function, since two may have one name, or one of libm's.
        new_name = f"sl_{number}"
        caller = f"sl_call_{number}"
        arguments = ", ".join(f"x[{column}]" for column in range(function.arity))
        lines += [
            f"#undef {function.name}",
            f"#define {function.name} {new_name}",
            function.text,
            f"#undef {function.name}",
            f"static double {caller}(const double *x) {{ return {new_name}({arguments}); }}",
        ]
        callers.append(caller)
    table = ", ".join([*callers, "0"])  # a null pointer ends it
    lines.append(f"double (*const sl_functions[])(const double *) = {{{table}}};")
    return "\n".join(lines) + "\n"
