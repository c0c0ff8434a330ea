"""A shipped surrogate beside llvm-mca, on one core: `python benchmarks/x86_speed.py [--record]`.

It takes about ten minutes, and wants an idle machine. `--model adapted` leaves out the
slower way to run llvm-mca, and the million blocks. So does `--model builtin`, which times the
built-in simulator. The page "Speed" of the book explains each row.

Blocks are real and distinct: BHive's where it is on disk, and the bundled ones.
Where those are too few, as for the million, pairs of them are joined into new distinct blocks.
"""

import argparse
import collections
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from surrogatebook.benchmarks import Benchmark, library_with, time_and_memory
from surrogatebook.targets import Target, targets_table
from surrogatelib.core.machine import available_cores
from surrogatelib.core.timing import on_one_core, time_call
from surrogatelib.x86.datasets import bhive_blocks, has_bhive, load_blocks
from surrogatelib.x86.files.reading import read_blocks
from surrogatelib.x86.isa.decoding import decoding_error, instructions
from surrogatelib.x86.llvm.mca import SUMMARY_ONLY, LlvmMca, as_regions
from surrogatelib.x86.llvm.tools import disassemble
from surrogatelib.x86.models.guard import BlockGuard
from surrogatelib.x86.models.shipped import load_model
from surrogatelib.x86.simulator.builtin import Simulator
from surrogatelib.x86.workflows.prediction import Predictor, predict_batch

SEED = 0
TOLERANCE = 0.05  # of the guarded route

# The routes from a file of blocks to their cycles, by their names in the record.
MCA = "llvm-mca, one process"
# llvm-mca's time grows faster than the number of regions in a file, so short files suit it better.
BLOCKS_PER_PART = 2000
MCA_IN_PARTS = f"llvm-mca, {BLOCKS_PER_PART:,} blocks a process"
DECODING = "decoding alone"
STEADY = "surrogate from hex, steady state"
GUARDED = "guarded surrogate from hex, steady state"
PROCESS = "surrogate from hex, whole process"
ASSEMBLY = "surrogate from assembly, whole process"

# A predictor first answers this many blocks, so that its compiled loops are loaded.
_WARM_UP_BLOCKS = 100

Route = Callable[[], object]

# For each model, the least speed-up over llvm-mca that each route should reach.
TARGETS = {
    "compiled": {STEADY: 250, PROCESS: 100, GUARDED: 50, ASSEMBLY: 20},
    "adapted": {STEADY: 10, PROCESS: 10},
    "builtin": {STEADY: 10},
}
RECORDS = {"compiled": "speed", "adapted": "speed-adapted", "builtin": "speed-builtin"}


def real_blocks() -> tuple[list[bytes], list[str]]:
    """All the distinct blocks at hand that decode, shuffled; and the names of their datasets."""
    blocks = []
    datasets = []
    if has_bhive():
        blocks += bhive_blocks()
        datasets.append("BHive")
    blocks += load_blocks("bundled").blocks
    datasets.append("the bundled dataset")
    valid = [block for block in dict.fromkeys(blocks) if not decoding_error(block)]
    random.Random(SEED).shuffle(valid)
    return valid, datasets


def distinct_blocks(real: list[bytes], count: int) -> list[bytes]:
    """`count` distinct blocks: the real ones, then joined pairs of them."""
    choose = random.Random(SEED).choice
    blocks = dict.fromkeys(real[:count])
    while len(blocks) < count:
        blocks[choose(real) + choose(real)] = None
    return list(blocks)


def hex_file(path: Path, blocks: list[bytes]) -> Path:
    """Write blocks one a line."""
    path.write_text("".join(f"{block.hex()}\n" for block in blocks))
    return path


def predict_command(file: Path, model: str = "compiled") -> list[str]:
    """What a user would type."""
    words = ["simulate", "--engine"] if model == "builtin" else ["predict", "--model"]
    return [sys.executable, "-m", "surrogatelib", "x86", *words, model, str(file)]


def run(command: list[str], output: Path) -> subprocess.CompletedProcess:
    """Run a command to its end, with what it prints going to a file."""
    with output.open("wb") as file:
        return subprocess.run(command, stdout=file, stderr=subprocess.DEVNULL, check=True)


def make_routes(
    mca: LlvmMca, model: str, blocks: list[bytes], rounds: int, folder: Path
) -> dict[str, Route]:
    """Write the blocks in each route's format, and return a function that runs each route.

    llvm-mca's answers go to `.txt` files in the folder, and those of our commands to `.csv` files.
    """
    hex_path = hex_file(folder / "blocks.hex", blocks)
    texts = list(map(str, disassemble(blocks, mca.llvm)))
    assembly_path = folder / "blocks.s"
    assembly_path.write_text(as_regions(texts))
    part_paths = []
    for start in range(0, len(texts), BLOCKS_PER_PART):
        part_path = folder / f"{start}.s"
        part_path.write_text(as_regions(texts[start : start + BLOCKS_PER_PART]))
        part_paths.append(part_path)

    def steady_route(make_predictor: Callable[[], Predictor]) -> Route:
        # Each round gets a predictor of its own, which has not seen these blocks' instructions.
        predictors = [make_predictor() for _ in range(rounds)]
        for predict in predictors:
            predict(blocks[:_WARM_UP_BLOCKS])

        def run_next() -> object:
            predict = predictors.pop()
            return [predict_batch(predict, batch) for batch in read_blocks(hex_path)]

        return run_next

    def run_mca(paths: list[Path]) -> None:
        for path in paths:
            run(mca.command(*SUMMARY_ONLY, str(path)), path.with_suffix(".txt"))

    routes: dict[str, Route] = {
        MCA: partial(run_mca, [assembly_path]),
        MCA_IN_PARTS: partial(run_mca, part_paths),
        ASSEMBLY: partial(run, predict_command(assembly_path, model), folder / "assembly.csv"),
        PROCESS: partial(run, predict_command(hex_path, model), folder / "hex.csv"),
        STEADY: steady_route(
            Simulator if model == "builtin" else lambda: load_model(model).explain
        ),
        DECODING: lambda: collections.deque(instructions(blocks), maxlen=0),  # keeps nothing
    }
    if model == "compiled":
        routes[GUARDED] = steady_route(lambda: BlockGuard(load_model(model), TOLERANCE))
    else:
        del routes[MCA], routes[DECODING]
    return routes


def time_routes(routes: dict[str, Route], rounds: int) -> pd.DataFrame:
    """Seconds, with a row a round and a column a route. The routes take turns, to share noise."""
    rows = []
    for number in range(rounds):
        row = {}
        for name, route in routes.items():
            if name == MCA and number > 0:  # it takes minutes, and is never the faster way
                continue
            row[name] = time_call(route)
            print(f"{name}: {row[name]:.2f} s", file=sys.stderr)
        rows.append(row)
    return pd.DataFrame(rows)


def check_answer_counts(folder: Path, block_count: int, mca_route_count: int) -> None:
    """Stop unless every command answered every block, since a route that skips work is no rival."""
    counts = [pd.read_csv(path).cycles_per_iteration.count() for path in folder.glob("*.csv")]
    simulated = sum(path.read_text().count("Total Cycles") for path in folder.glob("*.txt"))
    counts.append(simulated / mca_route_count)
    if counts != [block_count] * 3:  # our command from assembly, ours from hex, and llvm-mca
        raise SystemExit(f"expected {block_count} answers from each route, got {counts}")


def compare(
    mca: LlvmMca, model: str, blocks: list[bytes], rounds: int, folder: Path
) -> pd.DataFrame:
    """Each route's speed, and its speed-up over the faster way to run llvm-mca."""
    seconds = time_routes(make_routes(mca, model, blocks, rounds, folder), rounds)
    mca_seconds = seconds.filter([MCA, MCA_IN_PARTS])
    check_answer_counts(folder, len(blocks), len(mca_seconds.columns))
    speed_ups = seconds.rdiv(mca_seconds.min(axis=1), axis=0)
    speeds = pd.DataFrame(
        {
            "blocks": len(blocks),
            "seconds": seconds.median(),
            "blocks_per_second": len(blocks) / seconds.median(),
            "speed_up": mca_seconds.median().min() / seconds.median(),
            "least": speed_ups.min(),
            "greatest": speed_ups.max(),
        }
    )
    if MCA in seconds:
        speeds["over_one_process"] = seconds[MCA].median() / seconds.median()
    return speeds.rename_axis("route")


def scale(real: list[bytes], count: int, rounds: int, folder: Path) -> pd.DataFrame:
    """The whole process's median time and peak memory, on `count` blocks and ten times as many.

    Each is timed on one core, and on all of them.
    """
    many = distinct_blocks(real, 10 * count)
    random.Random(SEED).shuffle(many)
    files = {size: hex_file(folder / f"{size}.hex", many[:size]) for size in (count, 10 * count)}
    rows = []
    for _ in range(rounds):
        for size, file in files.items():
            command = predict_command(file)
            measure = partial(time_and_memory, command, os.devnull, stderr=subprocess.DEVNULL)
            with on_one_core():
                seconds, megabytes = measure()
            all_cores_seconds, _ = measure()
            rows.append([size, seconds, all_cores_seconds, megabytes])
    runs = pd.DataFrame(rows, columns=["blocks", "seconds", "all_cores", "peak_megabytes"])
    summaries = {"seconds": "median", "all_cores": "median", "peak_megabytes": "max"}
    return runs.groupby("blocks").agg(summaries).assign(cores=available_cores())


def title(route: str, model: str) -> str:
    """What a route is called in the record."""
    return route.replace("surrogate", "built-in simulator") if model == "builtin" else route


def judge_speed(speeds: pd.DataFrame, model: str, route: str) -> dict[str, str]:
    """Our target for one route's speed, as a row of the table."""
    wanted = TARGETS[model][route]
    owner = "our adapted" if model == "adapted" else "our"
    target = Target(
        f"Speed-up of {owner} {title(route, model)}",
        f"{wanted}× or more",
        lambda speed_up: speed_up >= wanted,
        "{:.0f}×",
    )
    measured = speeds.loc[route]
    return target.check(measured["speed_up"], measured["least"], measured["greatest"])


def judge_scaling(scaling: pd.DataFrame) -> list[dict[str, str]]:
    """Our targets for large files, as rows of the table."""
    few, many = scaling.index
    growth = Target(
        f"Time for {many:,} blocks over that for {few:,}",
        "10× or less",
        lambda ratio: ratio <= 10,
        "{:.1f}×",
    )
    memory = Target(
        f"Peak memory for {many:,} blocks",
        "under 500 MB",
        lambda megabytes: megabytes < 500,
        "{:.0f} MB",
    )
    return [
        growth.check(scaling.seconds[many] / scaling.seconds[few]),
        memory.check(scaling.peak_megabytes[many]),
    ]


def main() -> None:
    """Measure, print and, if asked, record."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=TARGETS, default="compiled")
    parser.add_argument("--blocks", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    benchmark = Benchmark(parser, commands_of=library_with("x86"))
    options = benchmark.options
    model = options.model
    mca = LlvmMca()

    real, datasets = real_blocks()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        blocks = distinct_blocks(real, options.blocks)
        with on_one_core():
            speeds = compare(mca, model, blocks, options.rounds, Path(folder))
        targets = [judge_speed(speeds, model, route) for route in TARGETS[model]]
        tables = {"speeds": speeds.rename(lambda route: title(route, model))}
        if model == "compiled":
            tables["scaling"] = scale(real, options.blocks, options.rounds, Path(folder))
            targets += judge_scaling(tables["scaling"])
    for table in tables.values():
        print(table.round(2).to_string(), end="\n\n")
    tables["targets"] = targets_table(targets)
    print(tables["targets"].to_string())
    benchmark.record(
        RECORDS[model],
        tables,
        seed=SEED,
        dataset=f"sampled from {len(real):,} distinct blocks of {' and '.join(datasets)}.",
        tools={"llvm-mca": mca.llvm.version},
    )


if __name__ == "__main__":
    main()
