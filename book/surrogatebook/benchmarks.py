"""What the scripts in `benchmarks/` share."""

import argparse
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from surrogatebook.records import Recorder

# A child's peak memory starts from its parent's, so a small process stands between.
_PRINT_PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "w"), check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Benchmark:
    """One run of a script. Its `options` are those of the parser, and `--record`.

    Args:
        parser: The script's own options.
        commands_of: As for `Recorder`.
    """

    def __init__(self, parser: argparse.ArgumentParser, commands_of: Sequence[str] = ()) -> None:
        parser.add_argument("--record", action="store_true", help="write to book/results")
        self.options = parser.parse_args()
        self._recorder = Recorder(Path(sys.argv[0]), commands_of)

    def record(
        self,
        name: str,
        tables: Mapping[str, pd.DataFrame],
        *,
        seed: int,
        dataset: str,
        tools: Mapping[str, str],
        files: Mapping[str, bytes] | None = None,
        arguments: Sequence[str] = (),
    ) -> None:
        """Record the tables as `Recorder.write` does, if `--record` was given.

        The recorded command has the `arguments`, or by default those that were typed.
        """
        if self.options.record:
            script = f"benchmarks/{Path(sys.argv[0]).name}"
            self._recorder.write(
                name,
                tables,
                command=shlex.join(["python", script, *(arguments or sys.argv[1:])]),
                seed=seed,
                dataset=dataset,
                tools=tools,
                files=files,
            )


def library_with(*domains: str) -> list[str]:
    """The folders whose code a command of these domains may run, for `commands_of`."""
    parts = ["core", "techniques", "api", "cli", *domains]
    return [f"surrogatelib/{part}" for part in parts]


def time_and_memory(
    command: Sequence[str], output: str | Path, **options: Any
) -> tuple[float, float]:
    """Run a command, and measure it.

    Args:
        command: The program and its arguments.
        output: The file that its standard output goes to.
        options: Further arguments of `subprocess.Popen`.

    Returns:
        Its seconds, and its peak memory in megabytes.
    """
    measuring_command = [sys.executable, "-c", _PRINT_PEAK_MEMORY, output, *command]
    started = time.perf_counter()
    peak_memory = int(subprocess.check_output(measuring_command, **options))
    seconds = time.perf_counter() - started
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024  # of `ru_maxrss`
    return seconds, peak_memory * bytes_per_unit / 1e6
