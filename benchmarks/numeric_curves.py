"""Curves, fields, calibration and design: a battery, a heated plate and an amplifier.

    sh benchmarks/peers/setup.sh ~/peers
    pip install pybamm
    python benchmarks/numeric_curves.py ~/peers [--record]

It needs ngspice too, and takes about ten minutes. Times are of the CPU, on one thread.
"""

import argparse
import logging
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import battery_cell
import emcee
import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from threadpoolctl import threadpool_limits

import surrogatelib
from surrogatebook.benchmarks import Benchmark
from surrogatebook.studies import plate
from surrogatebook.studies.circuits import ngspice_version, write_circuits
from surrogatebook.studies.peer_scripts import run_peer
from surrogatebook.targets import at_least, at_most, targets_table
from surrogatelib import Box, ParameterSpace
from surrogatelib.core import mape
from surrogatelib.core.spaces.parameters import Setting

PEER_SCRIPT = Path(__file__).parent / "peers" / "arrays.py"
PARTS_AT_ONCE = 2
FRESH_RUNS = 100
BATTERY_RUNS = 64
FIELD_RUNS = 200
FIELD_CELLS = 100
FIELD_POINTS = 100
LARGER_FIELD_POINTS = 316  # ten times as many in all
TRUTH = {
    "anode_diffusivity": 2e-14,
    "cathode_diffusivity": 6e-15,
    "anode_share": 0.7,
    "contact_ohms": 0.015,
}
NOISE_VOLTS = 0.005
MEASURED_POINTS = 60
NOISE_DRAWS = 40
WALKERS = 16
CHAIN_STEPS = 800
BURN_IN_STEPS = 100

TARGETS = {
    "battery_mape": at_most("A discharge, from 64 runs: MAPE on fresh curves", 0.002, "{:.2%}"),
    "battery_seconds": at_most("Seconds to fit it", 30, "{:.0f}"),
    "field_nrmse": at_most("A field of 100 by 100, from 200 runs: NRMSE", 0.03, "{:.1%}"),
    "field_megabytes": at_most("Its peak memory, in MB", 1000, "{:,.0f}"),
    "time_growth": at_most("Its time with ten times the points", 10, "{:.1f}×"),
    "memory_growth": at_most("Its memory with ten times the points", 10, "{:.1f}×"),
    "error_ratio": at_most("Our error over AutoEmulate's, the worse of the two", 1, "{:.2f}×"),
    "speed_ratio": at_least("Our speed over AutoEmulate's, the worse of the two", 1, "{:.1f}×"),
    "most_solves": at_most("Solves to fit four parameters, at most of 40 fits", 100, "{:.0f}"),
    "residual_ratio": at_most("Residual over SciPy's, at most", 1.02, "{:.3f}×"),
    "coverage": at_least("95% intervals that hold the truth", 0.88, "{:.1%}"),
    "posterior_runs": at_most("Runs for a fit and its posterior", 500, "{:.0f}"),
    "mean_offset": at_most("Its means from real MCMC's, in standard deviations", 0.25, "{:.2f}"),
    "width_offset": at_most("Its widths from real MCMC's", 0.2, "{:.0%}"),
    "good_designs": at_least("Seeds of five with a gain of 6.4 in 40 runs", 4, "{:.0f}"),
}


def fresh_rows(box: Box) -> np.ndarray:
    """Random inputs that no compilation has drawn."""
    return box.from_unit(np.random.default_rng(1234).random((FRESH_RUNS, len(box))))


def runs_per_second(predict: Callable[[], Any]) -> float:
    """The speed of a call that predicts all the fresh runs, at its best of a few tries."""
    seconds = []
    for _ in range(5):
        started = time.process_time()
        predict()
        seconds.append(time.process_time() - started)
    return FRESH_RUNS / min(seconds)


def in_logarithms(box: Box, rows: np.ndarray) -> np.ndarray:
    """The peer is told of the log scales too."""
    is_log = [limits.log for limits in box.ranges.values()]
    return np.where(is_log, np.log(rows), rows)


def peer_fit(environment: Path, box: Box, labels: np.ndarray, components: int) -> dict:
    """AutoEmulate on the same Sobol sample. Its `predicted` are for the fresh rows."""
    data = {
        "x": in_logarithms(box, box.sample(len(labels))),
        "y": labels,
        "test_x": in_logarithms(box, fresh_rows(box)),
        "components": np.array(components),
    }
    return run_peer(environment, PEER_SCRIPT, "autoemulate", data)


def battery_rows(environment: Path) -> list[dict[str, Any]]:
    """Both libraries on the discharge. Each is asked for the volts at the true curves' times."""
    box = Box(battery_cell.RANGES)
    rows = fresh_rows(box)
    fresh = [battery_cell.discharge(*row) for row in rows]
    true = np.concatenate([curve["volts"] for curve in fresh])
    times = np.concatenate([curve["t"] for curve in fresh])
    points = np.column_stack([np.repeat(rows, battery_cell.POINTS, axis=0), times])

    started = time.process_time()
    result = surrogatelib.compile(
        battery_cell.discharge, box, along="t", max_error=0.002, max_runs=BATTERY_RUNS, workers=0
    )
    ours = {
        "model": result.chosen,
        "fit_seconds": time.process_time() - started,
        "error": mape(result.surrogate.predict(points), true),
        "runs_per_second": runs_per_second(partial(result.surrogate.predict, points)),
    }

    # AutoEmulate has no axes. It gets the logarithm of each curve's length as one more output.
    runs = [battery_cell.discharge(*row) for row in box.sample(BATTERY_RUNS)]
    labels = np.array([[*curve["volts"], np.log(curve["t"][-1])] for curve in runs])
    peer = peer_fit(environment, box, labels, 12)
    predicted = [
        np.interp(curve["t"], np.linspace(0, np.exp(row[-1]), battery_cell.POINTS), row[:-1])
        for curve, row in zip(fresh, peer.pop("predicted"), strict=True)
    ]
    peer["error"] = mape(np.concatenate(predicted), true)
    return side_by_side("battery", ours, peer)


def side_by_side(program: str, ours: dict, peer: dict) -> list[dict[str, Any]]:
    """A row for each library."""
    methods = {"surrogatelib": ours, "autoemulate": peer}
    return [{"program": program, "method": name} | row for name, row in methods.items()]


def nrmse(predicted: np.ndarray, true: np.ndarray) -> float:
    """The root mean square error, over the standard deviation of all the true numbers."""
    return float(np.sqrt(np.mean((predicted - true) ** 2)) / true.std())


def fields(rows: np.ndarray, points: int) -> np.ndarray:
    """The plate's temperatures, with a row for each run."""
    program = partial(plate.temperature, cells=FIELD_CELLS, points=points)
    return np.array([program(*row).ravel() for row in rows])


def compile_field(points: int) -> dict[str, Any]:
    """Compile the plate. A new process runs this, so that the peak of memory is its own."""
    box = Box(plate.RANGES)
    program = partial(plate.temperature, cells=FIELD_CELLS, points=points)
    options: dict[str, Any] = {"metric": "nrmse", "max_runs": FIELD_RUNS, "workers": 0}
    started = time.process_time()
    result = surrogatelib.compile(program, box, max_error=0.03, **options)
    seconds = time.process_time() - started
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
    rows = fresh_rows(box)
    return {
        "model": result.chosen,
        "fit_seconds": seconds,
        "megabytes": peak / 1e6,
        "error": nrmse(result.surrogate.predict(rows), fields(rows, points)),
        "runs_per_second": runs_per_second(partial(result.surrogate.predict, rows)),
    }


def peer_field(environment: Path) -> dict[str, Any]:
    """AutoEmulate on the plate, with as many components as we may keep."""
    box = Box(plate.RANGES)
    peer = peer_fit(environment, box, fields(box.sample(FIELD_RUNS), FIELD_POINTS), 48)
    peer["error"] = nrmse(np.array(peer.pop("predicted")), fields(fresh_rows(box), FIELD_POINTS))
    return peer


class MeasuredDischarge:
    """One discharge with known parameters, to which noise is added."""

    def __init__(self, seed: int) -> None:
        self.space = ParameterSpace.of(battery_cell.PARAMETERS)
        end = battery_cell.discharge(**TRUTH)["t"][-1]
        self.times = np.linspace(0, 0.97 * end, MEASURED_POINTS)
        noise = np.random.default_rng(seed).normal(0, NOISE_VOLTS, MEASURED_POINTS)
        self.volts = self.simulated(TRUTH) + noise

    def simulated(self, parameters: Any) -> np.ndarray:
        """The program's volts at the measured times."""
        curve = battery_cell.discharge(**parameters)
        return np.interp(self.times, curve["t"], curve["volts"])

    def misses(self, unit: np.ndarray) -> np.ndarray:
        """The residuals at a point of the unit cube, which stands for the ranges."""
        space = self.space
        return self.simulated(Setting(space, space.low + unit * space.width)) - self.volts

    def unit(self, parameters: Any) -> np.ndarray:
        """The point of the unit cube for these parameters."""
        return (self.space.array_of(parameters) - self.space.low) / self.space.width

    def fit(self, **options: Any) -> Any:
        """Our calibration."""
        table = {"t": self.times, "volts": self.volts}
        return surrogatelib.optimize(
            battery_cell.discharge, table, battery_cell.PARAMETERS, along="t", workers=0, **options
        )


def calibration_row(seed: int) -> dict[str, Any]:
    """Our fit to one noisy curve, beside SciPy's from the same start."""
    measured = MeasuredDischarge(seed)
    result = measured.fit()
    start = measured.unit(result.defaults)
    scipy_fit = least_squares(measured.misses, start, bounds=(0, 1), diff_step=1e-3)
    ours = np.linalg.norm(measured.misses(measured.unit(result.parameters)))
    holds = {name: low <= TRUTH[name] <= high for name, (low, high) in result.intervals.items()}
    return {
        "solves": result.evaluations,
        "scipy_solves": scipy_fit.nfev + len(start) * scipy_fit.njev,
        "residual_ratio": ours / np.linalg.norm(scipy_fit.fun),
        "met": result.met,
        **holds,
    }


def posterior_table() -> tuple[pd.DataFrame, int]:
    """Our posterior beside that of emcee on the real program, and the runs that ours took."""
    measured = MeasuredDischarge(0)
    result = measured.fit(samples=4000)

    def log_density(unit: np.ndarray) -> float:
        if unit.min() < 0 or unit.max() > 1:
            return -np.inf
        return -MEASURED_POINTS / 2 * np.log(np.sum(measured.misses(unit) ** 2))

    np.random.seed(0)
    moves = [(emcee.moves.DEMove(), 0.7), (emcee.moves.StretchMove(), 0.3)]
    sampler = emcee.EnsembleSampler(WALKERS, len(TRUTH), log_density, moves=moves)
    start = [measured.unit(row) for row in result.posterior.samples.to_dict("records")[:WALKERS]]
    sampler.run_mcmc(start, CHAIN_STEPS)
    space = measured.space
    chain = space.low + sampler.get_chain(discard=BURN_IN_STEPS, flat=True) * space.width
    real = pd.DataFrame([dict(Setting(space, values)) for values in chain])
    ours = result.posterior.samples
    table = pd.DataFrame(
        {
            "real_mean": real.mean(),
            "real_deviation": real.std(),
            "mean_offset": (ours.mean() - real.mean()) / real.std(),
            "width_offset": ours.std() / real.std() - 1,
        }
    )
    return table.rename_axis("parameter"), result.evaluations


def design_table() -> pd.DataFrame:
    """The amplifier's best design in 40 runs, for five seeds."""
    rows = []
    with TemporaryDirectory() as folder:
        _, spec = write_circuits(Path(folder))
        for seed in range(5):
            best = surrogatelib.find_extreme(
                spec, maximize="gain", subject_to=["bw >= 1e6", "mw <= 15"], budget=40, seed=seed
            )
            rows.append(best.outputs | {"met": best.met})
    return pd.DataFrame(rows).rename_axis("seed")


def judge(tables: dict[str, pd.DataFrame], posterior_runs: int) -> pd.DataFrame:
    """Each target, with its figure."""
    fits, calibrations, designs = tables["fits"], tables["calibrations"], tables["designs"]
    ours = fits[fits.method == "surrogatelib"]
    peers = fits[fits.method == "autoemulate"]
    figures = {
        "battery_mape": ours.error["battery"],
        "battery_seconds": ours.fit_seconds["battery"],
        "field_nrmse": ours.error["field"],
        "field_megabytes": ours.megabytes["field"],
        "time_growth": ours.fit_seconds["larger field"] / ours.fit_seconds["field"],
        "memory_growth": ours.megabytes["larger field"] / ours.megabytes["field"],
        "error_ratio": (ours.error / peers.error).max(),
        "speed_ratio": (ours.runs_per_second / peers.runs_per_second).min(),
        "most_solves": calibrations.solves.max(),
        "residual_ratio": calibrations.residual_ratio.max(),
        # A fit that cannot be used has its whole ranges as intervals, which must not count.
        "coverage": calibrations[list(TRUTH)].mul(calibrations.met, axis=0).mean(axis=None),
        "posterior_runs": posterior_runs,
        "mean_offset": tables["posterior"].mean_offset.abs().max(),
        "width_offset": tables["posterior"].width_offset.abs().max(),
        "good_designs": (designs.met & (designs.gain >= 6.4)).sum(),
    }
    return targets_table(target.check(figures[name]) for name, target in TARGETS.items())


def calibration_table() -> pd.DataFrame:
    """A row for each draw of the noise."""
    return pd.DataFrame(map(calibration_row, range(NOISE_DRAWS))).rename_axis("seed")


def run_part(part: Callable[[], Any]) -> Any:
    """Do one part of the benchmark on one thread, and print its result at once."""
    logging.getLogger("surrogatelib").setLevel(logging.ERROR)
    with threadpool_limits(1):
        result = part()
    print(result, file=sys.stderr)
    return result


def main() -> None:
    """Measure, print and, if asked, record."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path, help="made by peers/setup.sh")
    benchmark = Benchmark(parser)
    environment = benchmark.options.environment
    parts: list[Callable[[], Any]] = [
        partial(battery_rows, environment),
        partial(compile_field, LARGER_FIELD_POINTS),
        partial(peer_field, environment),
        partial(compile_field, FIELD_POINTS),
        posterior_table,
        calibration_table,
        design_table,
    ]
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(PARTS_AT_ONCE, spawning, max_tasks_per_child=1) as pool:
        battery, larger, peer, ours, drawn, calibrations, designs = pool.map(run_part, parts)
    larger_row = {"program": "larger field", "method": "surrogatelib"} | larger
    fits = pd.DataFrame([*battery, *side_by_side("field", ours, peer), larger_row])
    posterior, posterior_runs = drawn
    tables = {
        "fits": fits.drop(columns="version").set_index("program"),
        "calibrations": calibrations,
        "posterior": posterior,
        "designs": designs,
    }
    tables["targets"] = judge(tables, posterior_runs)
    print(*(table.to_string() for table in tables.values()), sep="\n\n")
    tools = {name: version(name) for name in ("pybamm", "scikit-fem", "emcee")}
    benchmark.record(
        "curves",
        tables,
        seed=0,
        dataset="Simulated by PyBaMM, scikit-fem and ngspice, with noise added for calibration.",
        tools=tools | {"autoemulate": fits.version.dropna().iloc[0], "ngspice": ngspice_version()},
        arguments=["PEERS", "--record"],
    )


if __name__ == "__main__":
    main()
