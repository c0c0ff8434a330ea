"""Run the system's C compiler, to preprocess and build the file of a `CFunction`."""

from pathlib import Path

from surrogatelib.core.errors import UserError
from surrogatelib.core.running.processes import find_c_compiler, run_tool

# An error quotes at most this many lines of the compiler's messages.
_MESSAGE_LINES = 12


def compile_c(source: Path, *arguments: str | Path) -> str:
    """Run the C compiler, and return its standard output.

    Args:
        source: The user's file, which an error message blames. It is not passed to the compiler.
        *arguments: The compiler's flags and files.
    """
    # `-xc` treats the files as C, whatever their extensions.
    result = run_tool([find_c_compiler(), "-xc", *arguments])
    if result.returncode:
        message = "\n".join(result.stderr.splitlines()[:_MESSAGE_LINES])
        raise UserError(f"{source} does not compile:\n{message}")
    return result.stdout
