"""Our surrogates beside AutoEmulate's and SMT's, on five standard functions.

    sh benchmarks/peers/setup.sh ~/peers
    python benchmarks/numeric_peers.py ~/peers [--record]

Each fit has one thread, and two run at once. The peers take about two hours of CPU time, and their
results are cached as they finish. The page "Beside other libraries" shows the result.
"""

import argparse
import itertools
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from surrogatebook.benchmarks import Benchmark, library_with
from surrogatebook.records import read_record
from surrogatebook.studies.peer_scripts import run_peer, run_script
from surrogatebook.studies.standard_functions import RANGES
from surrogatebook.targets import Target, targets_table
from surrogatelib import Box
from surrogatelib.core.io.progress import progress
from surrogatelib.core.running.threads import run_jobs

SEED = 0
TEST_ROWS = 10_000
# These are the numbers of training rows, each of which is one run of the function.
SIZES = (100, 1000)
OURS = "surrogatelib"
# The peers are other surrogate-modelling libraries, installed in a virtual environment of their
# own.
PEERS = ["autoemulate", "smt"]
FITS_AT_ONCE = 2
SCRIPT = Path(__file__).parent / "peers" / "fit.py"


class FitJob(NamedTuple):
    """One library (`method`), to be fitted to `runs` training rows of a function."""

    function: Callable[..., float]
    runs: int
    method: str


def make_data(function: Callable[..., float], runs: int) -> dict[str, np.ndarray]:
    """Make the training rows, which are a Sobol sample, and random test rows."""
    box = Box(RANGES[function])
    x = box.sample(runs, SEED)
    y = np.array([function(*row) for row in x.tolist()])
    test_x = box.from_unit(np.random.default_rng(SEED + 1).random((TEST_ROWS, len(box))))
    test_y = np.array([function(*row) for row in test_x.tolist()])
    return {"x": x, "y": y, "test_x": test_x, "test_y": test_y}


def fit(environment: Path, job: FitJob) -> dict:
    """Do one job, and return its row of the results. Only a peer's may come from the cache.

    `environment` is the folder of the peers' virtual environment.
    """
    data = make_data(job.function, job.runs)
    if job.method == OURS:
        figures = run_script(Path(sys.executable), SCRIPT, job.method, data)
    else:
        figures = run_peer(environment, SCRIPT, job.method, data)
    return {"function": job.function.__name__, "runs": job.runs, "method": job.method} | figures


def recorded_peers() -> list[dict]:
    """The peers' rows of the record. They take two hours, and no change of ours affects them."""
    record = read_record("peers")
    fits = record["fits"].reset_index()
    fits["version"] = [record.run["versions"].get(name.partition("_")[0]) for name in fits.method]
    return fits[fits.method != OURS].to_dict("records")


def judge(results: pd.DataFrame) -> pd.DataFrame:
    """Build the table of targets about accuracy and speed, for each size of training set."""
    rows = []
    for runs, fits in results.groupby("runs"):
        error = fits.pivot(columns="method", values="rmse")
        speed = fits.pivot(columns="method", values="predictions_per_second")
        accuracy_target = Target(
            f"Functions on which our RMSE is no worse than both peers', with {runs:,} runs",
            "3 or more of 5",
            lambda count: count >= 3,
            "{} of 5",
        )
        speed_target = Target(
            f"Our speed over the faster peer's, at its least, with {runs:,} runs",
            "above 1×",
            lambda ratio: ratio > 1,
            "{:.1f}×",
        )
        is_no_worse = error[OURS] <= error[PEERS].min(axis=1)
        speed_ratios = speed[OURS] / speed[PEERS].max(axis=1)
        rows.append(accuracy_target.check(int(is_no_worse.sum())))
        rows.append(speed_target.check(float(speed_ratios.min())))
    return targets_table(rows)


def main() -> None:
    """Measure, print and, if asked, record."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path, help="made by peers/setup.sh")
    parser.add_argument(
        "--keep-peers",
        action="store_true",
        help="take the peers' rows from the record: fit only ours",
    )
    benchmark = Benchmark(parser, commands_of=library_with("numeric"))

    jobs = [
        FitJob(function, runs, method)
        for runs, function, method in itertools.product(SIZES, RANGES, [OURS, *PEERS])
    ]
    # Our models try logarithms of the data by themselves, so SMT is also given them, for
    # comparison.
    jobs += [FitJob(function, SIZES[0], "smt_in_logarithms") for function in RANGES]
    keeps_peers = benchmark.options.keep_peers
    if keeps_peers:
        jobs = [job for job in jobs if job.method == OURS]
    rows = recorded_peers() if keeps_peers else []
    with progress("fitting", len(jobs), "fits") as advance:
        for row in run_jobs(partial(fit, benchmark.options.environment), jobs, FITS_AT_ONCE):
            rows.append(row)
            advance(1)
    results = pd.DataFrame(rows).set_index("function")
    tables = {"fits": results.drop(columns="version"), "targets": judge(results)}
    print(tables["fits"].to_string(), tables["targets"], sep="\n\n")
    benchmark.record(
        "peers",
        tables,
        seed=SEED,
        dataset=f"Generated: five formulas, each tested on {TEST_ROWS:,} random inputs.",
        tools=results.groupby("method").version.first()[PEERS].to_dict(),
        arguments=["PEERS", "--record", *(["--keep-peers"] if keeps_peers else [])],
    )


if __name__ == "__main__":
    main()
