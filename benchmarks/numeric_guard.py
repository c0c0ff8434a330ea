"""Does a surrogate know when it is wrong? The guard, failures, noise, sensitivity and speed.

    python benchmarks/numeric_guard.py [--record]

Each figure is taken on fresh inputs, with the default candidates, for each of three seeds. It needs
a C compiler and this repository's history, and takes about five minutes. Times are of the CPU.
"""

import argparse
import io
import logging
import math
import subprocess
import sys
import tarfile
import time
import timeit
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import surrogatelib
from surrogatebook.benchmarks import Benchmark
from surrogatebook.records import checkout
from surrogatebook.studies import desk, ignition
from surrogatebook.studies.rough_functions import PROGRAMS
from surrogatebook.studies.standard_functions import RANGES, borehole, ishigami
from surrogatebook.targets import at_least, at_most, targets_table
from surrogatelib import Box, Surrogate
from surrogatelib.core import mape, relative_errors
from surrogatelib.core.io.progress import progress
from surrogatelib.numeric import Function
from surrogatelib.numeric.programs.c_compiler import compile_c

SEEDS = range(3)
FRESH_RUNS = 4000
TOLERANCE = 0.05
UNREACHABLE = 1e-9  # a bound that makes `compile` spend its whole budget
FIRST_RELEASE = "f850c5b"
TIMED_CALLS = 2000

# Ishigami's first-order and total indices, from the formulas for its partial variances.
_FIRST = (1 + 0.1 * math.pi**4 / 5) ** 2 / 2
_SECOND = 7**2 / 8
_JOINT = 0.1**2 * math.pi**8 * (1 / 18 - 1 / 50)
ISHIGAMI_INDICES = np.array([[_FIRST, _FIRST + _JOINT], [_SECOND, _SECOND], [0, _JOINT]]) / (
    _FIRST + _SECOND + _JOINT
)

# It prints the nanoseconds of one call. Each call's input depends on the last one's output.
C_TIMER = """
#include <stdio.h>
#include <time.h>
void surrogate(const double *inputs, double *outputs);
int main(void) {
    double inputs[] = {%s}, outputs[1];
    clock_t started = clock();
    for (int call = 0; call < 2000000; call++) {
        surrogate(inputs, outputs);
        inputs[0] += 1e-30 * outputs[0];
    }
    printf("%%g", 1e9 * (clock() - started) / CLOCKS_PER_SEC / 2000000);
}
"""
# The first release compiles the same function, and prints the seconds of `predict` on one row.
OLD_TIMER = """
import runpy, sys, time, timeit, surrogatelib
names = runpy.run_path(sys.argv[1])
ranges = names["RANGES"][names["borehole"]]
surrogate = surrogatelib.compile(names["borehole"], ranges, max_error=0.01, workers=0).surrogate
row = surrogatelib.Box(ranges).sample(1)
timer = timeit.Timer(lambda: surrogate.predict(row), timer=time.process_time)
print(min(timer.repeat(5, 2000)) / 2000)
"""


TARGETS = {
    "ignition_runs": at_most("Runs to compile ignition to 2%", 1200, "{:,.0f}"),
    "ignition_mape": at_most("Its error on fresh inputs", 0.02, "{:.2%}"),
    "ignition_answered": at_least("Ignition, 2,000 runs: the surrogate answers", 0.8, "{:.1%}"),
    "ignition_beyond": at_most("Ignition: answers beyond 5%", 0.01, "{:.2%}"),
    "jump_answered": at_least("A jump, 2,000 runs: the surrogate answers", 0.7, "{:.1%}"),
    "jump_beyond": at_most("A jump: answers beyond 5%", 0.01, "{:.2%}"),
    "failures_flagged": at_least("Inputs that fail and are flagged", 0.9, "{:.1%}"),
    "others_flagged": at_most("Other inputs that are flagged", 0.05, "{:.1%}"),
    "queue_mape": at_most("The queue's error against its true mean, 1,000 runs", 0.05, "{:.1%}"),
    "queue_is_noisy": at_least("Verdicts that call the queue noisy", 1, "{:.0%}"),
    "ishigami_miss": at_most("Largest error of Ishigami's indices, 500 runs", 0.02, "{:.3f}"),
    "c_difference": at_most("Exported C against predict, for every candidate", 1e-9, "{:.0e}"),
    "c_microseconds": at_most("One call of the borehole surrogate in C", 1, "{:.2f} µs"),
    "guarded_share": at_most("A guarded call, over predict in version 0.1.0", 1 / 3, "{:.2f}×"),
}


def fresh_rows(box: Box) -> np.ndarray:
    """Random inputs that no compilation has drawn."""
    return box.from_unit(np.random.default_rng(1234).random((FRESH_RUNS, len(box))))


def compiled(function: Callable[..., float], ranges: Any, **options: Any) -> Any:
    """Compile with the default candidates, in this process."""
    return surrogatelib.compile(function, ranges, workers=0, **options)


def guard_figures(
    name: str, function: Callable[..., float], box: Box, true: np.ndarray, seed: int
) -> dict[str, float]:
    """The share of fresh inputs that a surrogate answers, and the share that it answers wrongly."""
    surrogate = compiled(function, box, max_error=UNREACHABLE, max_runs=2000, seed=seed).surrogate
    rows = fresh_rows(box)
    is_sure = surrogatelib.guard(surrogate, function, tolerance=TOLERANCE).is_sure(rows)
    is_beyond = relative_errors(surrogate.predict(rows), true) > TOLERANCE
    return {f"{name}_answered": is_sure.mean(), f"{name}_beyond": np.mean(is_sure & is_beyond)}


def ignition_figures() -> Iterator[dict[str, float]]:
    """For each seed: the runs that it takes, the guard, and the region of failure."""
    box = Box(ignition.RANGES)
    rows = fresh_rows(box)
    delays = np.array([ignition.delay(*row) for row in rows])
    fails = ~np.isfinite(Function(ignition.delay_within_10_ms, box)(rows).values)
    for seed in SEEDS:
        result = compiled(ignition.delay, box, max_error=0.02, seed=seed)
        impatient = compiled(ignition.delay_within_10_ms, box, max_error=0.02, seed=seed)
        is_flagged = impatient.surrogate.outside(rows)
        yield {
            "ignition_runs": result.runs if result.met else math.inf,
            "ignition_mape": mape(result.surrogate.predict(rows), delays),
            **guard_figures("ignition", ignition.delay, box, delays, seed),
            "failures_flagged": is_flagged[fails].mean(),
            "others_flagged": is_flagged[~fails].mean(),
        }


def other_figures() -> Iterator[dict[str, float]]:
    """For each seed: the guard at a jump, the noisy queue and Ishigami's indices."""
    jump = PROGRAMS["island"]
    heights = jump.run(fresh_rows(jump.box), seed=0)
    # The true mean of 300 customers is a little under the steady state's, so it is simulated.
    queue = PROGRAMS["queue"]
    settings = queue.box.sample(128, seed=9)
    means = queue.run(np.repeat(settings, 2000, axis=0), seed=0).reshape(128, -1).mean(axis=1)
    for seed in SEEDS:
        noisy = compiled(desk.mean_stay, queue.box, max_error=0.05, max_runs=1000, seed=seed)
        wavy = compiled(
            ishigami, RANGES[ishigami], max_error=0.02, metric="nrmse", max_runs=500, seed=seed
        )
        indices = surrogatelib.sensitivity(wavy.surrogate).sort_values("input")
        yield {
            **guard_figures("jump", jump.function, jump.box, heights, seed),
            "queue_mape": mape(noisy.surrogate.predict(settings), means),
            "queue_is_noisy": float("noisy" in noisy.verdict),
            "ishigami_miss": abs(indices[["first_order", "total"]] - ISHIGAMI_INDICES).max(
                axis=None
            ),
        }


def speed_figures(folder: Path) -> Iterator[dict[str, float]]:
    """For each seed: the borehole surrogates in C, and one guarded call."""
    old_seconds = first_release_seconds(folder)
    box = Box(RANGES[borehole])
    rows = fresh_rows(box)[:500]
    for seed in SEEDS:
        result = compiled(borehole, box, max_error=0.01, seed=seed)
        differences = [
            relative_errors(by_c(surrogate, rows, folder), surrogate.predict(rows)).max()
            for surrogate in result.surrogates.values()
        ]
        guarded = surrogatelib.guard(result.surrogate, borehole, tolerance=TOLERANCE)
        inputs = box.arguments(rows[guarded.is_sure(rows)][0])
        names = {"guarded": guarded, "inputs": inputs}
        timer = timeit.Timer("guarded(**inputs)", timer=time.process_time, globals=names)
        seconds = min(timer.repeat(5, TIMED_CALLS)) / TIMED_CALLS
        yield {
            "c_difference": max(differences),
            "c_microseconds": c_microseconds(result.surrogate, rows[0], folder),
            "guarded_microseconds": 1e6 * seconds,
            "old_microseconds": 1e6 * old_seconds,
            "guarded_share": seconds / old_seconds,
        }


def by_c(surrogate: Surrogate, rows: np.ndarray, folder: Path) -> np.ndarray:
    """What the exported C gives for these rows."""
    source = folder / "surrogate.c"
    surrogatelib.export(surrogate, source, to="c")
    library = folder / f"{len(list(folder.iterdir()))}.so"
    compile_c(source, "-O2", "-shared", "-fPIC", source, "-o", library, "-lm")
    function = np.ctypeslib.load_library(library.name, folder).surrogate
    outputs = np.empty((len(rows), 1))
    for row, output in zip(np.ascontiguousarray(rows), outputs, strict=True):
        function(row.ctypes, output.ctypes)
    return outputs[:, 0]


def c_microseconds(surrogate: Surrogate, row: np.ndarray, folder: Path) -> float:
    """The time of one call of the exported C, built with -O2."""
    source = folder / "surrogate.c"
    surrogatelib.export(surrogate, source, to="c")
    timer = folder / "timer.c"
    timer.write_text(C_TIMER % ", ".join(map(repr, row.tolist())))
    compile_c(source, "-O2", source, timer, "-o", folder / "timer", "-lm")
    return float(subprocess.check_output([folder / "timer"])) / 1000


def first_release_seconds(folder: Path) -> float:
    """The time of `predict` on one row of the borehole function, in version 0.1.0."""
    command = ["git", "archive", FIRST_RELEASE, "surrogatelib"]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(command, cwd=checkout()))) as tar:
        tar.extractall(folder, filter="data")
    functions = checkout() / "book/surrogatebook/studies/standard_functions.py"
    # With `-c`, Python looks in the working folder first, and so finds that release.
    printed = subprocess.check_output([sys.executable, "-c", OLD_TIMER, functions], cwd=folder)
    return float(printed)


def judge(figures: pd.DataFrame) -> pd.DataFrame:
    """Each target by its worst seed, with the range over the seeds."""
    rows = []
    for name, target in TARGETS.items():
        low, high = figures[name].min(), figures[name].max()
        rows.append(target.check(high if target.rule.endswith("less") else low, low, high))
    return targets_table(rows)


def main() -> None:
    """Measure, print and, if asked, record."""
    benchmark = Benchmark(argparse.ArgumentParser(description=__doc__))
    logging.getLogger("surrogatelib").setLevel(logging.ERROR)
    rows = []
    with TemporaryDirectory() as folder, progress("measuring", len(SEEDS), "seeds") as advance:
        parts = zip(speed_figures(Path(folder)), ignition_figures(), other_figures(), strict=True)
        for speeds, of_ignition, others in parts:
            rows.append(of_ignition | others | speeds)
            advance(1)
    figures = pd.DataFrame(rows, index=pd.Index(SEEDS, name="seed"))
    tables = {"figures": figures, "targets": judge(figures)}
    print(figures.T.to_string(), tables["targets"].to_string(), sep="\n\n")
    benchmark.record(
        "guard",
        tables,
        seed=SEEDS[0],
        dataset=f"Simulated by Cantera and SimPy, and formulas; {FRESH_RUNS:,} fresh inputs each.",
        tools={name: version(name) for name in ("cantera", "simpy")},
    )


if __name__ == "__main__":
    main()
