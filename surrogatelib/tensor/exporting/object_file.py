"""Compile a tuned program ahead of time, and link it into one object file with its weights.

1. Halide compiles each distinct kernel to an object file, without its run-time library.
2. The system's C compiler compiles the driver (`driver.py`), and joins all of them into one.
"""

import re
import tempfile
from pathlib import Path

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.c_files import c_checksum, check_c_name
from surrogatelib.core.io.progress import progress
from surrogatelib.core.io.replacing import check_sealed
from surrogatelib.core.io.store import atomic_file
from surrogatelib.core.running.processes import find_c_compiler, run_tool
from surrogatelib.tensor.autotune.tuned_folders import load_tuned
from surrogatelib.tensor.autotune.tuned_program import TunedProgram
from surrogatelib.tensor.backend.installation import require_halide
from surrogatelib.tensor.backend.memory import plan_memory
from surrogatelib.tensor.exporting.driver import Driver

_SUFFIXES = (".o", ".h")
# The header is for C++ too, whose likeliest keywords these are.
_TAKEN_NAMES = re.compile(
    r"class|new|delete|template|this|try|public|private|export|halide_.*|.*_t"
)


def export(program: TunedProgram | str | Path, name: str | Path) -> tuple[Path, Path]:
    """Write a tuned program as `NAME.o` and `NAME.h`, for this processor.

    A C or C++ program that links with them needs only the maths library. The header declares
    `int NAME(const float *input, float *output)`, with a pointer for each argument and each result.
    Exporting needs Halide and a C compiler. Only an unedited export is replaced.

    Args:
        program: A tuned program, or its folder.
        name: The path of both files, without a suffix. Its last part names the function, with `_`
            for any hyphen, dot or space.

    Returns:
        The paths of the object file and of the header.
    """
    stem = re.sub(r"\.[oh]$", "", Path(name).name)
    function_name = re.sub(r"[-. ]", "_", stem)
    check_c_name(function_name)
    if _TAKEN_NAMES.fullmatch(function_name):
        raise UserError(f"{function_name!r} already has a meaning in C++, or in the exported code")
    object_path, header_path = (Path(name).with_name(stem + suffix) for suffix in _SUFFIXES)
    for path in (object_path, header_path):
        check_sealed(path, c_checksum, "`tensor export`, or has been edited")
    tuned = program if isinstance(program, TunedProgram) else load_tuned(program)

    machine_code, header = _compile(tuned, function_name)
    # A linker ignores whatever follows the last section of an object file, so that is sealed too.
    with atomic_file(object_path) as new_object, atomic_file(header_path) as new_header:
        new_object.write_bytes(machine_code + c_checksum(machine_code))
        new_header.write_bytes(header + c_checksum(header))
    return object_path, header_path


def _compile(tuned: TunedProgram, name: str) -> tuple[bytes, bytes]:
    """Return the contents of the object file and of the header."""
    compiler = find_c_compiler()
    require_halide()
    from surrogatelib.tensor.backend import scheduling
    from surrogatelib.tensor.backend.lowering import compile_kernel_to_object

    plan = plan_memory(tuned.source.graph, tuned.configuration, scheduling.register_budget())
    driver = Driver(name, tuned.source, plan)
    with (
        tempfile.TemporaryDirectory() as temporary,
        progress("compiling", len(driver.kernel_names), "kernels") as advance,
    ):
        folder = Path(temporary)
        parts = [folder / "driver.c"]
        for kernel, kernel_name in driver.kernel_names.items():
            parts.append(folder / f"{kernel_name}.o")
            compile_kernel_to_object(kernel, kernel_name, parts[-1])
            advance(1)
        weights_file = folder / "weights.bin"
        driver.weights().tofile(weights_file)
        parts[0].write_text(driver.source(weights_file, scheduling.required_features()))

        # `-r` links the parts into another object file, and not into a program.
        linked = folder / "linked.o"
        result = run_tool([compiler, "-O3", "-fPIC", "-r", "-nostdlib", *parts, "-o", linked])
        if result.returncode:
            raise UserError(f"{compiler} could not link the kernels:\n{result.stderr}")
        return linked.read_bytes(), driver.header(str(scheduling.host_target())).encode()
