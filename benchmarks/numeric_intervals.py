"""Do 90% intervals hold 90% of fresh runs? Ours, for each kind of model, beside two peers'.

    sh benchmarks/peers/setup.sh ~/peers
    python benchmarks/numeric_intervals.py ~/peers [--record]

Every library gets the same table of each of ten programs. Ours are also compiled from a sample
that they draw themselves, and adapted to a changed program. It takes about half an hour.
"""

import argparse
import itertools
import logging
import operator
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import surrogatelib
from surrogatebook.benchmarks import Benchmark
from surrogatebook.studies.peer_scripts import run_peer
from surrogatebook.studies.rough_functions import PROGRAMS, SampleProgram
from surrogatebook.targets import Target, targets_table
from surrogatelib import Examples, numeric
from surrogatelib.core.io.progress import progress

LEVEL = 0.9
SEEDS = range(3)
TABLE_RUNS = 200
SAMPLE_RUNS = 600
MEASUREMENTS = 100
FRESH_RUNS = 2000
PEERS = ("autoemulate", "smt")
SCRIPT = Path(__file__).parent / "peers" / "intervals.py"
MODELS = (
    numeric.Polynomial(),
    numeric.GaussianProcess(),
    numeric.BoostedTrees(),
    numeric.Mlp(16),
)

Interval = tuple[np.ndarray, np.ndarray]


def random_runs(program: SampleProgram, count: int, seed: int) -> Examples:
    """Runs on inputs that are drawn at random from the program's ranges."""
    rows = program.box.from_unit(np.random.default_rng(seed).random((count, len(program.box))))
    return Examples(rows, program.run(rows, seed))


def table_of(program: SampleProgram, seed: int) -> Examples:
    """The runs that every library gets: a Sobol sample."""
    rows = program.box.sample(TABLE_RUNS, seed)
    return Examples(rows, program.run(rows, seed))


def fresh_runs(program: SampleProgram, seed: int) -> Examples:
    """The runs that every interval is tested on."""
    return random_runs(program, FRESH_RUNS, 1000 + seed)


def peer_interval(
    environment: Path, peer: str, program: SampleProgram, seed: int
) -> dict[str, Any]:
    """A peer's `low` and `high` ends for the fresh runs, and its `version`."""
    table = table_of(program, seed)
    data = {
        "x": np.asarray(table.inputs),
        "y": table.labels,
        "test_x": np.asarray(fresh_runs(program, seed).inputs),
        "is_noisy": np.array(program.kind == "noisy"),
    }
    return run_peer(environment, SCRIPT, peer, data)


def score(interval: Interval, fresh: Examples) -> dict[str, float]:
    """The share of the fresh runs inside, and the mean width over the runs' standard deviation."""
    low, high = map(np.asarray, interval)
    is_inside = (low <= fresh.labels) & (fresh.labels <= high)
    return {"coverage": is_inside.mean(), "width": np.mean(high - low) / fresh.labels.std()}


def changed(runs: Examples, program: SampleProgram) -> Examples:
    """The runs of a program that has drifted, by a factor that bends along its first input."""
    limits = next(iter(program.box.ranges.values()))
    position = (np.asarray(runs.inputs)[:, 0] - limits.low) / (limits.high - limits.low)
    return Examples(runs.inputs, runs.labels * (1.2 + 0.2 * np.sin(3 * position)))


def as_past_runs(runs: Examples, program: SampleProgram) -> numeric.PastRuns:
    """The runs as a table with named columns."""
    columns = dict(zip(program.box.ranges, np.asarray(runs.inputs).T, strict=True))
    return numeric.PastRuns(columns | {"output": runs.labels}, ["output"])


def our_rows(program: SampleProgram, seed: int) -> Iterator[dict[str, Any]]:
    """For each kind of model, a row for each source of runs."""
    fresh = fresh_runs(program, seed)
    table = as_past_runs(table_of(program, seed), program)
    measured = changed(random_runs(program, MEASUREMENTS, 2000 + seed), program)
    # No model meets this bound, so the whole budget is spent.
    options: dict[str, Any] = {"max_error": 1e-12, "metric": program.metric, "seed": seed}
    for model in MODELS:
        from_table = surrogatelib.compile(table, None, [model], **options)
        from_sample = surrogatelib.compile(
            program.function, program.box, [model], max_runs=SAMPLE_RUNS, workers=0, **options
        )
        trials = {"sample": (from_sample.surrogate, fresh), "table": (from_table.surrogate, fresh)}
        if isinstance(model, numeric.GaussianProcess):
            adapted = surrogatelib.adapt(
                from_sample.surrogate, measured, from_scratch=False, seed=seed
            )
            trials["set of measurements"] = (adapted.surrogate, changed(fresh, program))
        for source, (surrogate, runs) in trials.items():
            interval = surrogate.predict_interval(runs.inputs, LEVEL)
            yield {"source": source, "method": model.name} | score(interval, runs)


def judge(cases: pd.DataFrame) -> pd.DataFrame:
    """For each source of runs, count the pairs of a program and a model that cover rightly."""
    rows = []
    for source, ours in cases[~cases.method.isin(PEERS)].groupby("source", sort=False):
        coverage = ours.groupby(["program", "method"]).coverage.mean()
        target = Target(
            f"Programs and models whose 90% intervals cover 86% to 95%, from a {source}",
            f"all {len(coverage)}",
            partial(operator.eq, len(coverage)),
            "{:.0f}",
        )
        rows.append(target.check(coverage.between(0.86, 0.95).sum()))
    return targets_table(rows)


def main() -> None:
    """Measure, print and, if asked, record."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path, help="made by peers/setup.sh")
    benchmark = Benchmark(parser)
    logging.getLogger("surrogatelib").setLevel(logging.ERROR)

    rows = []
    versions = {}
    with progress("fitting", len(PROGRAMS) * len(SEEDS), "tables") as advance:
        for (name, program), seed in itertools.product(PROGRAMS.items(), SEEDS):
            case = {"program": name, "kind": program.kind, "inputs": len(program.box), "seed": seed}
            rows += [case | row for row in our_rows(program, seed)]
            for peer in PEERS:
                ends = peer_interval(benchmark.options.environment, peer, program, seed)
                figures = score((ends["low"], ends["high"]), fresh_runs(program, seed))
                rows.append(case | {"source": "table", "method": peer} | figures)
                versions[peer] = ends["version"]
            advance(1)
    cases = pd.DataFrame(rows)
    tables = {"cases": cases.set_index("program"), "targets": judge(cases)}
    coverage = cases.pivot_table("coverage", "program", ["source", "method"])
    print(coverage.round(2).to_string(), tables["targets"].to_string(), sep="\n\n")
    benchmark.record(
        "intervals",
        tables,
        seed=SEEDS[0],
        dataset=f"Generated: ten programs, each tested on {FRESH_RUNS:,} random inputs.",
        tools=versions,
        arguments=["PEERS", "--record"],
    )


if __name__ == "__main__":
    main()
