"""Find and call outside tools, such as a compiler, with no shell and with a limit on their time."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from surrogatelib.core.errors import MissingToolError, UserError


class ToolTimeoutError(UserError):
    """An outside program passed its time limit, and was stopped."""


def run_tool(
    command: Sequence[str | Path],
    text: str = "",
    seconds: float | None = 600,
    environment: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    r"""Run an outside program, with no shell, and capture what it prints.

    Args:
        command: The program and its arguments.
        text: What the program gets on its standard input.
        seconds: The limit on its time, or None for no limit.
        environment: Variables to add to the environment.

    Returns:
        The ended process, with `stdout`, `stderr` and a `returncode` for the caller to check.

    Raises:
        UserError: If the program cannot be started, or does not finish in time. The latter is a
            `ToolTimeoutError`.

    Example:
        >>> import sys
        >>> run_tool([sys.executable, "-c", "print(input().upper())"], "hello").stdout
        'HELLO\n'
    """
    try:
        return subprocess.run(
            command,
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
            env={**os.environ, **(environment or {})},
        )
    except subprocess.TimeoutExpired:
        raise ToolTimeoutError(f"{command[0]} did not finish within {seconds:g} seconds") from None
    except OSError as error:
        raise MissingToolError(f"cannot run {command[0]}: {error.strerror}") from error


def find_tool(description: str, names: Sequence[str]) -> str:
    """Find the first of these commands that is on `PATH`, or raise a `MissingToolError`.

    Args:
        description: What the error calls the tool, such as "a linker".
        names: Two or more commands that would serve, the best first.
    """
    for name in names:
        if path := shutil.which(name):
            return path
    choices = f"{', '.join(names[:-1])} or {names[-1]}"
    raise MissingToolError(f"this needs {description}; put {choices} on PATH")


def find_c_compiler() -> str:
    """Return the path of a C compiler."""
    return find_tool("a C compiler", ["cc", "gcc", "clang"])
