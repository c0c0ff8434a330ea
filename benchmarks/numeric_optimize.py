"""Does `optimize` find the best basin? `python benchmarks/numeric_optimize.py [--record]`.

Each problem is a small formula. A seed draws its true parameters, its inputs and its noise, and
the search starts in the middle of the ranges. A fit has reached the best basin if its error is
about as low as that of the true parameters. Lists of stages are compared on the first few seeds.

Each finished fit is cached under the source of the library, so an interrupted run resumes.
"""

import argparse
import json
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import surrogatelib
from surrogatelib.core.metrics import metric_named
from surrogatelib.core.program import Inputs, Outputs
from surrogatelib.core.progress import progress
from surrogatelib.core.store import atomic_file, cache_folder, cache_key
from surrogatelib.publishing.benchmarks import Benchmark
from surrogatelib.publishing.claims import claims_table, target

FIRST_SEED = 1000  # the search was developed on seeds below 100
SOURCE = "benchmark of optimize"
STAGES: dict[str, dict[str, Any]] = {
    "search": {"rounds": 0},
    "three rounds, then search": {"rounds": 3},
    "three rounds": {"rounds": 3, "search": False},
}
SLACK, FLOOR = 1.02, 1e-4  # how much worse than the true parameters' error a fit's may be


def whole(low: int, high: int) -> dict[str, Any]:
    """A range of integers."""
    return {"low": low, "high": high, "type": "int"}


def decades(low: float, high: float) -> dict[str, Any]:
    """A range on a log scale."""
    return {"low": low, "high": high, "scale": "log"}


@dataclass(frozen=True)
class Problem:
    """A formula of arrays as a `Program`, with its ranges and how it is measured.

    A problem that is `held_out` was added after the search was written, and never tuned on.
    """

    name: str
    kind: str
    formula: Callable[..., np.ndarray]
    inputs: Mapping[str, Any]
    parameters: Mapping[str, Any]
    noise: float = 0.0
    rows: int = 40
    metric: str = "mape"
    held_out: bool = False

    identity = None

    def __call__(self, inputs: Inputs, parameters: Mapping[str, Any] | None = None) -> Outputs:
        """The formula on all rows at once."""
        return Outputs(self.formula(*np.asarray(inputs, float).T, **(parameters or {})))

    def draw(self, seed: int) -> tuple[dict[str, float], surrogatelib.Examples]:
        """True parameters from all but the very ends of their ranges, and measurements."""
        random = np.random.default_rng([seed, *self.name.encode()])
        space, box = surrogatelib.Box(self.parameters), surrogatelib.Box(self.inputs)
        truth = space.arguments(space.from_unit(random.uniform(0.05, 0.95, (1, len(space))))[0])
        rows = box.from_unit(random.random((self.rows, len(box))))
        values = self(rows, truth).values
        scale = abs(values) if self.metric == "mape" else values.std()
        labels = values + self.noise * scale * random.normal(size=self.rows)
        return truth, surrogatelib.Examples(rows, labels)


def power_law(x: Any, y: Any, gain: float, a: float, b: float) -> Any:
    return gain * x**a * y**b


def enzyme(s: Any, top: float, half: float, inhibition: float) -> Any:
    return top * s / (half + s + s**2 / inhibition)


def two_decays(t: Any, a: float, fast: float, b: float, slow: float) -> Any:
    return a * np.exp(-fast * t) + b * np.exp(-slow * t)


def delivery(n: Any, van: int, speed: float) -> Any:
    return 5 + np.ceil(n / van) * 60 / speed + 0.2 * n


def vector_loop(items: Any, size: Any, lanes: int, latency: int, rate: float, setup: float) -> Any:
    return setup + np.ceil(items / lanes) * latency + rate * size


def parcels(
    kilos: Any, km: Any, box: int, zone: float, tariff: float, fee: float, fuel: float
) -> Any:
    boxes = np.ceil(kilos / box)
    return boxes * (1 + km // zone) * tariff + fee * np.ceil(boxes / 8) + fuel * km


def print_shop(
    pages: Any, copies: Any, up: int, packs: int, speed: float, refill: float, warm_up: float
) -> Any:
    sheets = np.ceil(pages / up) * copies
    return warm_up + sheets / speed + sheets // (50 * packs) * refill


def sine(t: Any, w: float, a: float) -> Any:
    return 3.5 + a * np.sin(w * t)


def ringing(t: Any, a: float, decay: float, w: float, phase: float) -> Any:
    return a * np.exp(-decay * t) * np.cos(w * t + phase)


def spectral_line(x: Any, base: float, height: float, centre: float, width: float) -> Any:
    return base + height / (1 + ((x - centre) / width) ** 2)


def ripple(x: Any, slope: float, a: float, w: float) -> Any:
    return 10 + slope * x + a * np.sin(w * x)


TIME = {"t": (0, 10)}
POWER_LAW = (
    power_law,
    {"x": (1, 20), "y": (0.1, 5)},
    {"gain": decades(0.01, 100), "a": (-2, 2), "b": (0, 3)},
)
ENZYME = (
    enzyme,
    {"s": decades(0.05, 100)},
    {"top": (1, 100), "half": (0.1, 10), "inhibition": (5, 200)},
)
DELIVERY = delivery, {"n": whole(1, 200)}, {"van": whole(2, 60), "speed": (5, 100)}
LOOP = (
    vector_loop,
    {"items": whole(1, 100), "size": (1, 50)},
    {"lanes": whole(1, 16), "latency": whole(1, 12), "rate": (0.1, 5), "setup": (0, 50)},
)
SINE = sine, TIME, {"w": (0.1, 20), "a": (0.1, 3)}

PROBLEMS = [
    Problem("power law", "smooth", *POWER_LAW),
    Problem("enzyme", "smooth", *ENZYME),
    Problem(
        "two decays",
        "smooth",
        two_decays,
        TIME,
        {"a": (1, 10), "fast": (0.8, 5), "b": (1, 10), "slow": (0.02, 0.5)},
    ),
    Problem("delivery", "stepped", *DELIVERY),
    Problem("vector loop", "stepped", *LOOP),
    Problem(
        "parcels",
        "stepped",
        parcels,
        {"kilos": (5, 400), "km": (10, 600)},
        {
            "box": whole(5, 30),
            "zone": (50, 300),
            "tariff": (0.5, 8),
            "fee": (0, 100),
            "fuel": (0, 1),
        },
    ),
    Problem(
        "print shop",
        "stepped",
        print_shop,
        {"pages": whole(1, 60), "copies": whole(1, 80)},
        {
            "up": whole(1, 8),
            "packs": whole(1, 10),
            "speed": (10, 120),
            "refill": (0, 10),
            "warm_up": (0, 5),
        },
    ),
    Problem("sine", "many basins", *SINE, rows=20),
    Problem(
        "ringing",
        "many basins",
        ringing,
        TIME,
        {"a": (0.5, 5), "decay": (0, 0.5), "w": (0.5, 12), "phase": (-np.pi, np.pi)},
        metric="nrmse",
    ),
    Problem(
        "spectral line",
        "many basins",
        spectral_line,
        {"x": (0, 100)},
        {"base": (1, 5), "height": (1, 20), "centre": (0, 100), "width": (0.5, 4)},
    ),
    Problem(
        "ripple",
        "many basins",
        ripple,
        {"x": (0, 10)},
        {"slope": (0, 5), "a": (0, 1), "w": (1, 15)},
    ),
    Problem("noisy power law", "noisy", *POWER_LAW, noise=0.1),
    Problem("noisy enzyme", "noisy", *ENZYME, noise=0.03),
    Problem("noisy delivery", "noisy", *DELIVERY, noise=0.02),
    Problem("noisy vector loop", "noisy", *LOOP, noise=0.02),
    Problem("noisy sine", "noisy", *SINE, noise=0.03, rows=30),
]


def fit(problem: Problem, seed: int, stages: Mapping[str, Any]) -> dict[str, Any]:
    """One fit, judged on all the rows against the parameters that made them."""
    truth, data = problem.draw(seed)
    started = time.process_time()
    result = surrogatelib.optimize(
        problem, data, problem.parameters, metric=problem.metric, seed=seed, **stages
    )
    seconds = time.process_time() - started
    metric = metric_named(problem.metric).on(data.labels)
    error, true_error = (
        metric.error(problem(data.inputs, values).values, data.labels)
        for values in (result.parameters, truth)
    )
    return {
        "error": error,
        "true_error": true_error,
        "reached": error <= SLACK * true_error + FLOOR,
        "met": result.met,
        "rows_left_out": len(result.failures),
        "runs": result.evaluations,
        "cpu_seconds": seconds,
    }


def cached_fits(jobs: list[tuple[Problem, int, str]]) -> pd.DataFrame:
    """A row for each problem, seed and list of stages."""
    sources = [Path(__file__), *sorted(Path(surrogatelib.__file__).parent.rglob("*.py"))]
    folder = cache_folder("benchmarks") / cache_key(*(path.read_text() for path in sources))
    rows = []
    with progress("fitting", len(jobs), "fits") as advance:
        for problem, seed, stages in jobs:
            path = folder / f"{cache_key(problem.name, seed, stages)}.json"
            if not path.exists():
                found = fit(problem, seed, STAGES[stages])
                with atomic_file(path) as temporary:
                    temporary.write_text(json.dumps(found))
            about = {"kind": problem.kind, "held_out": problem.held_out, "exact": not problem.noise}
            job = {"problem": problem.name, "seed": seed, "stages": stages}
            rows.append(job | about | json.loads(path.read_text()))
            advance(1)
    fits = pd.DataFrame(rows)
    return fits.assign(
        missed_silently=~fits.reached & fits.met, false_alarm=fits.reached & ~fits.met
    )


def summary(fits: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Counts of the outcomes, and median costs."""
    return fits.groupby(by, sort=False).agg(
        fits=("reached", "size"),
        reached=("reached", "sum"),
        missed_silently=("missed_silently", "sum"),
        false_alarms=("false_alarm", "sum"),
        rows_left_out=("rows_left_out", "sum"),
        runs=("runs", "median"),
        cpu_seconds=("cpu_seconds", "median"),
    )


def main() -> None:
    """Measure, print and, if asked, record."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--seeds", type=int, default=20, help="for the search alone")
    parser.add_argument("--round-seeds", type=int, default=1, help="for the lists with rounds")
    parser.add_argument("--only", default="", help="the problems whose name holds this")
    benchmark = Benchmark(parser)
    options = benchmark.options
    logging.getLogger("surrogatelib").setLevel(logging.ERROR)

    seeds = range(options.first_seed, options.first_seed + options.seeds)
    compared = seeds[: options.round_seeds]
    fits = cached_fits(
        [
            (problem, seed, stages)
            for stages in STAGES
            for problem in PROBLEMS
            for seed in (seeds if stages == "search" else compared)
            if options.only in problem.name
        ]
    )
    default = fits[fits.stages == "search"]
    share = target(
        SOURCE, "Fits that reach the best basin", "95% or more", lambda x: x >= 0.95, "{:.1%}"
    )
    silent = target(
        SOURCE,
        "Fits that miss it on exact data, and exit with 0",
        "none",
        lambda x: x == 0,
        "{:.0f}",
    )
    claims = [
        share.judge(default.reached.mean()),
        silent.judge(default.missed_silently[default.exact].sum()),
    ]
    tables = {
        "problems": summary(default, ["problem", "kind", "held_out"]).reset_index(
            ["kind", "held_out"]
        ),
        "stages": summary(fits[fits.seed.isin(compared)], ["stages"]),
        "fits": fits.set_index("problem"),
        "claims": claims_table(claims),
    }
    odd = default[~(default.reached & default.met)]
    shown = [odd[["problem", "seed", "error", "true_error", "met", "runs"]], tables["problems"]]
    for table in [*shown, tables["stages"], tables["claims"][["ours", "verdict"]]]:
        print(table.to_string(), end="\n\n")
    benchmark.record(
        "optimize",
        tables,
        seed=options.first_seed,
        dataset=f"Generated from formulas, with the seeds {seeds[0]} to {seeds[-1]}.",
        tools={},
    )


if __name__ == "__main__":
    main()
