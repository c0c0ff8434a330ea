"""The profiler's accuracy, reach, noise and speed: `python benchmarks/x86_profiler.py [--record]`.

It runs the commands `x86 measure` and `x86 adapt --host` as a user would, with an empty cache. It
takes about ten minutes, and wants an idle machine. The chapter "Your own CPU" shows the result.
"""

import argparse
import io
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from surrogatebook.benchmarks import Benchmark, library_with
from surrogatebook.targets import Target, targets_table
from surrogatelib.core.metrics import relative_errors
from surrogatelib.core.running.processes import run_tool
from surrogatelib.x86 import assemble, bundled_sample, find_llvm

SEED = 2
# Instructions whose latency in cycles is the same on every recent CPU.
KNOWN_LATENCIES = {"add rax, rbx": 1, "imul rax, rbx": 3}

CheckedTarget = dict[str, str]


def run_command(*words: str | Path, stdin: str = "") -> tuple[pd.DataFrame, float]:
    """The table that an `x86` command prints, and the seconds from its start to its exit."""
    command = [sys.executable, "-m", "surrogatelib", "x86", *words]
    with tempfile.TemporaryDirectory() as cache:
        started = time.monotonic()
        result = run_tool(command, stdin, seconds=None, environment={"SURROGATELIB_CACHE": cache})
    seconds = time.monotonic() - started
    if not result.stdout:
        raise SystemExit(result.stderr)
    return pd.read_csv(io.StringIO(result.stdout), index_col=0), seconds


def measure(blocks: list[bytes]) -> tuple[pd.Series, float]:
    """Each block's cycles per iteration, NaN if it did not run, and the seconds for all."""
    hex_text = "".join(f"{block.hex()}\n" for block in blocks)
    table, seconds = run_command("measure", "-", stdin=hex_text)
    return table.cycles_per_iteration, seconds


def judge_accuracy() -> list[CheckedTarget]:
    """Measure chains of instructions whose latency is known."""
    measured, _ = measure([assemble(text) for text in KNOWN_LATENCIES])
    return [
        judge_chain(text, cycles) for text, cycles in zip(KNOWN_LATENCIES, measured, strict=True)
    ]


def judge_chain(text: str, measured_cycles: float) -> CheckedTarget:
    """Compare one chain's measured cycles with its known latency."""
    known_cycles = KNOWN_LATENCIES[text]
    target = Target(
        f"Cycles of a chain of {text.split()[0]}",
        f"within 5% of {known_cycles}",
        lambda cycles: abs(cycles / known_cycles - 1) <= 0.05,
        "{:.3f}",
    )
    return target.check(measured_cycles)


def judge_measuring(blocks: list[bytes]) -> list[CheckedTarget]:
    """Measure real blocks twice, to see how many run, how well they repeat, and how fast."""
    first, seconds = measure(blocks)
    second, _ = measure(blocks)
    reach = Target("Bundled blocks that run", "95% or more", lambda share: share >= 0.95, "{:.1%}")
    noise = Target(
        "Median difference of two measurements",
        "2.5% or less",
        lambda difference: difference <= 0.025,
        "{:.2%}",
    )
    speed = Target("Blocks measured a second", "40 or more", lambda rate: rate >= 40, "{:.0f}")
    return [
        reach.check(first.notna().mean()),
        noise.check(relative_errors(first, second).median()),
        speed.check(first.count() / seconds),
    ]


def judge_adapting(errors: pd.DataFrame, seconds: float) -> list[CheckedTarget]:
    """Judge a run of `x86 adapt --host`, by the table that it printed and the time that it took."""
    duration = Target(
        "Time of x86 adapt --host", "under 300 s", lambda taken: taken < 300, "{:.0f} s"
    )
    gain = Target(
        "Test error of x86 adapt --host over llvm-mca's",
        "below 1×",
        lambda ratio: ratio < 1,
        "{:.2f}×",
    )
    return [
        duration.check(seconds),
        gain.check(errors.test_mape["after"] / errors.test_mape["program"]),
    ]


def main() -> None:
    """Measure, print and, if asked, record."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=5000)
    benchmark = Benchmark(parser, commands_of=library_with("x86"))

    blocks = bundled_sample(benchmark.options.blocks, SEED)
    targets = judge_accuracy()
    targets += judge_measuring(blocks)
    with tempfile.TemporaryDirectory() as folder:
        host_errors, host_seconds = run_command("adapt", "--host", "-o", Path(folder, "model"))
    targets += judge_adapting(host_errors, host_seconds)

    tables = {"host": host_errors, "targets": targets_table(targets)}
    print(host_errors, tables["targets"], sep="\n\n")
    benchmark.record(
        "profiler",
        tables,
        seed=SEED,
        dataset=f"{len(blocks):,} of the bundled blocks, at random, measured twice.",
        tools={"llvm-mca": find_llvm().version},
    )


if __name__ == "__main__":
    main()
