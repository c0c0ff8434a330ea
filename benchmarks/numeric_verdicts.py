"""Are the verdicts of `compile` on past runs true?

It draws tables of five designs from ten functions, and compiles each to three bounds. Where the
verdict is that a bound is met, the surrogate is tried on fresh inputs that it does not flag.

The baseline is plain validation: five folds of single rows, and the mean error plus three standard
errors. It judges the very same candidates, and flags only what is out of range.

It takes about an hour. Each fit is cached, so a stopped run soon carries on.
"""

import argparse
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import surrogatelib
from surrogatebook.benchmarks import Benchmark
from surrogatebook.studies import standard_functions as standard
from surrogatelib import Box, Examples, Surrogate
from surrogatelib.core.examples import folds
from surrogatelib.core.io.progress import progress
from surrogatelib.core.io.store import cache_folder, cache_key
from surrogatelib.core.metrics import Metric, metric_named
from surrogatelib.core.spaces.boxes import sobol
from surrogatelib.numeric import PastRuns
from surrogatelib.numeric.models.candidates import DEFAULTS, with_columns
from surrogatelib.numeric.models.model import NumericModel
from surrogatelib.techniques.analysis.cross_validation import FOLDS
from surrogatelib.techniques.compilation.selection import choose_candidate, cross_validate

# A *verdict* is `compile`'s statement of whether a surrogate meets a *bound*, the error allowed.
# A *design* is the pattern in which a table's inputs were chosen, such as a grid. A surrogate
# *flags* an input at which its verdict does not apply. A *case* is one table with one bound.

FEWEST_ROWS = 30
MOST_ROWS = 2000
# This share of the tables is judged by MAPE, a relative error, and the rest by NRMSE.
SHARE_RELATIVE = 0.7
BOUNDS = {"mape": (0.005, 0.02, 0.08), "nrmse": (0.02, 0.06, 0.2)}
# This is part of the key of cached fits. Raise it when a candidate model changes.
FITS_VERSION = 2
FRESH_INPUTS = 5000
# The true error is estimated only from at least this many unflagged inputs.
FEWEST_JUDGED = 100


def branin(x: float, y: float) -> float:
    """A smooth valley with three minima."""
    valley = y - 5.1 * x**2 / (4 * math.pi**2) + 5 * x / math.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 20


def ignition(kelvin: float, bar: float, ratio: float) -> float:
    """An Arrhenius law that bends sharply from one regime into another."""
    cool = 1e-9 * math.exp(18_000 / kelvin) / bar**0.3
    hot = 2e-7 * math.exp(8000 / kelvin) / bar**0.8
    share = 1 / (1 + math.exp((kelvin - 950 - 4 * bar) / 15))
    return (share * cool + (1 - share) * hot) / ratio**0.4


def tariff(usage: float, peak: float, discount: float) -> float:
    """A bill with a kink and a jump."""
    surcharge = 25 if peak > 6.3 else 0
    return (40 + 0.1 * usage + 0.2 * max(0, usage - 430) + surcharge) * (1 - discount)


def resonance(frequency: float, damping: float, force: float) -> float:
    """A driven oscillator, whose peak is narrow where the damping is low."""
    return force / math.hypot(1 - frequency**2, 2 * damping * frequency)


def queue(load: float, service: float) -> float:
    """The wait in a queue, which has a pole just past the end of its range."""
    return service * (1 + 0.02 * load / (1 - load))


RANGES: dict[Callable[..., float], dict[str, tuple[float, float]]] = standard.RANGES | {
    branin: {"x": (-5, 10), "y": (0, 15)},
    ignition: {"kelvin": (850, 1500), "bar": (1, 40), "ratio": (0.4, 2)},
    tariff: {"usage": (100, 900), "peak": (2, 10), "discount": (0, 0.3)},
    resonance: {"frequency": (0.2, 2), "damping": (0.05, 0.4), "force": (1, 3)},
    queue: {"load": (0.1, 0.999), "service": (1, 5)},
}


# Each design returns about `rows` points of the unit cube, in an array with `dimensions` columns.


def random_design(rows: int, dimensions: int, random: np.random.Generator) -> np.ndarray:
    return random.random((rows, dimensions))


def sobol_design(rows: int, dimensions: int, random: np.random.Generator) -> np.ndarray:
    return sobol(rows, dimensions, int(random.integers(2**31)))


def grid_design(rows: int, dimensions: int, random: np.random.Generator) -> np.ndarray:
    """A grid with 2 to 8 values of each input. Once it is large enough, the rest are constant."""
    while True:  # draw grids until one has an allowed number of rows
        axes = [np.array([0.5])] * dimensions
        size = 1
        for axis in random.permutation(dimensions):
            if size < max(rows / 2, FEWEST_ROWS):
                axes[axis] = np.linspace(0, 1, random.integers(2, 9))
                size *= len(axes[axis])
        if FEWEST_ROWS <= size <= MOST_ROWS:
            return np.stack(np.meshgrid(*axes), axis=-1).reshape(size, dimensions)


def cluster_design(rows: int, dimensions: int, random: np.random.Generator) -> np.ndarray:
    """Clusters of 2 to 10 rows, from as tight as finite differences to a twentieth of the range."""
    size = random.integers(2, 11)
    centres = random.random((math.ceil(rows / size), dimensions))
    spread = random.choice([1e-7, 1e-4, 3e-3, 0.015, 0.05])
    points = np.repeat(centres, size, axis=0)[:rows]
    return np.clip(points + spread * random.normal(size=points.shape), 0, 1)


def long_design(rows: int, dimensions: int, random: np.random.Generator) -> np.ndarray:
    """Random settings, in each of which one input sweeps through 4 to 30 steps."""
    # The number of steps is log-uniform, and is capped so that there are at least six settings.
    steps = min(int(np.exp(random.uniform(np.log(4), np.log(31)))), rows // 6)
    settings = max(rows // steps, math.ceil(FEWEST_ROWS / steps))
    points = np.repeat(random.random((settings, dimensions)), steps, axis=0)
    points[:, random.integers(dimensions)] = np.tile(np.linspace(0, 1, steps), settings)
    return points


DESIGNS = {
    "random": random_design,
    "Sobol": sobol_design,
    "grid": grid_design,
    "clusters": cluster_design,
    "long format": long_design,
}


@dataclass(frozen=True)
class CachedCandidate:
    """A candidate that fits each set of rows once, however many bounds it is judged by."""

    model: NumericModel

    @property
    def name(self) -> str:
        return self.model.name

    def fit(self, training: Examples, validation: Examples | None, seed: int) -> Surrogate:
        rows = np.asarray(training.inputs)
        key = cache_key(FITS_VERSION, self.name, self.model.metric, rows, training.labels, seed)
        folder = cache_folder("sweeps") / "verdicts" / key
        if not folder.exists():
            self.model.fit(training, validation, seed).save(folder)
        return surrogatelib.load(folder)


def fresh_inputs(table: pd.DataFrame, random: np.random.Generator) -> list[pd.DataFrame]:
    """Draw three sets of test inputs, in which none, half and all of the values are the table's.

    The other values are uniform over the table's ranges. The later sets are needed for a surrogate
    that flags all of the first, as it may between the values of a grid.
    """
    uniform = random.uniform(table.min(), table.max(), (FRESH_INPUTS, table.shape[1]))
    tabulated = np.column_stack([random.choice(table[name], FRESH_INPUTS) for name in table])
    draws = random.random(uniform.shape)
    mixtures = (np.where(draws < share, tabulated, uniform) for share in (0, 0.5, 1))
    return [pd.DataFrame(rows, columns=table.columns) for rows in mixtures]


@dataclass(frozen=True)
class FreshRuns:
    """Inputs that no surrogate has seen, with the function's true outputs."""

    inputs: pd.DataFrame
    outputs: np.ndarray


def true_error(surrogate: Any, fresh: list[FreshRuns], metric: Metric) -> float:
    """Measure the error on the unflagged inputs of the first set that has enough of them."""
    for runs in fresh:
        is_unflagged = ~surrogate.outside(runs.inputs)
        if is_unflagged.sum() >= FEWEST_JUDGED:
            outputs = runs.outputs[is_unflagged]
            predicted = surrogate.predict(runs.inputs[is_unflagged])
            return metric.scaled_to(outputs).error(predicted, outputs)
    return math.nan


def trial(number: int, seed: int) -> list[dict[str, Any]]:
    """Draw one table, and judge the verdict on it at each bound."""
    random = np.random.default_rng([seed, number])
    # Successive numbers cycle through the functions, and then through the designs.
    function = list(RANGES)[number % len(RANGES)]
    design = list(DESIGNS)[number // len(RANGES) % len(DESIGNS)]
    # The Ishigami function crosses zero, where a relative error means nothing.
    is_relative = function is not standard.ishigami and random.random() < SHARE_RELATIVE
    metric = metric_named("mape" if is_relative else "nrmse")
    size = round(FEWEST_ROWS * (MOST_ROWS / FEWEST_ROWS) ** random.random())  # log-uniform
    box = Box(RANGES[function])
    rows = box.from_unit(DESIGNS[design](size, len(box), random))
    table = pd.DataFrame(rows, columns=list(box.ranges))
    runs = PastRuns(table.assign(out=[function(*row) for row in rows]), "out")
    fresh = [
        FreshRuns(inputs, np.array([function(*row) for row in inputs.to_numpy()]))
        for inputs in fresh_inputs(table, random)
    ]

    # The baseline is plain k-fold_of_row cross-validation, which is the same for every bound. A
    # candidate's "limit" is the upper confidence limit on its error.
    read = runs.read()
    models = with_columns(DEFAULTS, read.columns, metric.name)
    candidates = [CachedCandidate(model) for model in models]
    examples = read.examples
    fold_of_row = folds(examples.inputs, FOLDS, seed=0)
    plain = cross_validate(candidates, examples, fold_of_row, metric, seed=0)
    plain_limits = {name: plain.validation_losses(name).normal_limit for name in plain.surrogates}
    costs = {name: model.operations or 0 for name, model in plain.surrogates.items()}

    cases = []
    for bound in BOUNDS[metric.name]:
        result = surrogatelib.compile(runs, None, candidates, max_error=bound, metric=metric.name)
        plain_choice = choose_candidate(plain_limits, costs, bound)
        surrogate: Any = result.surrogate
        cases.append(
            {
                "table": number,
                "design": design,
                "function": function.__name__,
                "rows": len(rows),
                "metric": metric.name,
                "bound": bound,
                "chosen": result.chosen,
                "met": result.met,
                "error": true_error(surrogate, fresh, metric),
                "flagged": float(surrogate.outside(fresh[0].inputs).mean()),
                "plain_met": plain_limits[plain_choice] <= bound,
                "plain_error": true_error(plain.surrogates[plain_choice], fresh, metric),
            }
        )
    return cases


def summary(cases: pd.DataFrame) -> pd.DataFrame:
    """Count, by design and overall, the cases said to meet their bound, and the share that do."""
    is_ordinary = cases.design.isin(["random", "Sobol"]) & (cases.rows >= 60)
    groups = {design: cases[cases.design == design] for design in DESIGNS}
    groups |= {"all": cases, "random and Sobol, 60 rows or more": cases[is_ordinary]}
    rows = {}
    for name, group in groups.items():
        met = group[group.met]
        judged = met.dropna(subset="error")
        plain_met = group[group.plain_met]
        rows[name] = {
            "tables": group.table.nunique(),
            "cases": len(group),
            "met": len(met),
            "judged": len(judged),
            "true": (judged.error <= judged.bound).mean(),
            "flagged": met.flagged.mean(),
            "plain_met": len(plain_met),
            "plain_true": (plain_met.plain_error <= plain_met.bound).mean(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("design")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    benchmark = Benchmark(parser)
    options = benchmark.options
    logging.getLogger("surrogatelib").setLevel(logging.ERROR)
    rows = []
    with progress("compiling", options.tables, "tables") as advance:
        for number in range(options.tables):
            rows += trial(number, options.seed)
            advance(1)
    cases = pd.DataFrame(rows)
    tables = {"designs": summary(cases), "cases": cases.set_index("table")}
    print(tables["designs"].to_string())
    dataset = "Tables generated from ten formulas."
    benchmark.record("verdicts", tables, seed=options.seed, dataset=dataset, tools={})


if __name__ == "__main__":
    main()
