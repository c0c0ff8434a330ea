"""The x86 tools on hot loops, beside llvm-mca: `python benchmarks/x86_loops.py [--record]`.

It tests the shipped surrogates with their intervals and guard, the loop finder with its
bottlenecks, and `x86 adapt --host`. It needs BHive, LLVM 22, gcc and OpenSSL's libcrypto. It takes
about a quarter of an hour, and wants an idle machine.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from surrogatebook.benchmarks import Benchmark, library_with, time_and_memory
from surrogatebook.studies.hot_loops import (
    build_kernels,
    latency_bounds,
    mca_pressures,
    single_block_loops,
)
from surrogatebook.targets import at_least, at_most, targets_table
from surrogatelib import Examples
from surrogatelib.core import (
    available_cores,
    kendall_tau,
    label,
    mape,
    mean_with_interval,
    relative_errors,
)
from surrogatelib.x86 import (
    SHIPPED_MODELS,
    BlockGuard,
    LlvmMca,
    Profiler,
    Simulator,
    adapt_to_host,
    bundled_loops,
    explain_block,
    list_loops,
    load_blocks,
    load_model,
    load_table,
)
from surrogatelib.x86.isa.control_flow import without_closing_jumps
from surrogatelib.x86.models.wide_coverage import known_blocks

TOLERANCE = 0.05
LEVEL = 0.9
FAR_OUT = 0.15
TARGET_CPUS = ["haswell", "skylake", "znver4"]
# llvm-mca blames a cycle on both resources and dependences if both hold something up. We take it to
# name one of them only if their shares of the cycles differ by more than this many points.
CLEAR_LEAD = 5

BHIVE = "BHive"
KERNELS = "everyday kernels"


def simulated(mca: LlvmMca, blocks: Sequence[bytes]) -> Examples:
    """Label blocks with llvm-mca. Those that its CPU cannot run have no truth, and are left out."""
    cycles = label(mca, blocks, workers=available_cores()).values
    return Examples(blocks, cycles).where(np.isfinite(cycles))


def score_compiled(cpu: str, blocks: Sequence[bytes]) -> dict[str, Any]:
    """Test one compiled surrogate, its intervals and its guard, on every row that has a truth."""
    test = simulated(LlvmMca(cpu), blocks)
    model = load_model("compiled", cpu)
    answers = model.explain(test.inputs)
    errors = relative_errors(answers.values, test.labels)
    mean, low, high = mean_with_interval(errors)
    interval_low, interval_high = model.predict_interval(test.inputs, LEVEL)
    guarded = BlockGuard(model, TOLERANCE)(test.inputs)
    assert guarded.is_simulated is not None
    bounds = latency_bounds(list(test.inputs), load_table("default", cpu))
    return {
        "rows": len(test),
        "mape": mean,
        "low": low,
        "high": high,
        "far_out": np.mean(errors > FAR_OUT),
        "unseen": len(answers.unseen),
        "under_bound": np.max(1 - answers.values / np.maximum(bounds, answers.values)),
        "coverage": np.mean((interval_low <= test.labels) & (test.labels <= interval_high)),
        "simulated": np.mean(guarded.is_simulated),
        "beyond": np.mean(relative_errors(guarded.values, test.labels) > TOLERANCE),
    }


def compiled_errors(test_sets: Mapping[str, Sequence[bytes]]) -> pd.DataFrame:
    """A row for each shipped CPU and each set of blocks."""
    rows = []
    for cpu in SHIPPED_MODELS["compiled"]:
        for name, blocks in test_sets.items():
            rows.append({"cpu": cpu, "blocks": name, **score_compiled(cpu, blocks)})
    return pd.DataFrame(rows).set_index("cpu")


def adapted_errors() -> pd.DataFrame:
    """llvm-mca and each shipped adapted surrogate, against BHive's timings of its test blocks."""
    rows = []
    for cpu in SHIPPED_MODELS["adapted"]:
        _, _, test = load_blocks("bhive", cpu).timings.split()
        mca_cycles = label(LlvmMca(cpu), test.inputs, workers=available_cores()).values
        test = test.where(np.isfinite(mca_cycles))
        mca_cycles = mca_cycles[np.isfinite(mca_cycles)]
        model = load_model("adapted", cpu)
        predicted = model.predict(test.inputs)
        mean, low, high = mean_with_interval(relative_errors(predicted, test.labels))
        interval_low, interval_high = model.predict_interval(test.inputs, LEVEL)
        rows.append(
            {
                "CPU": cpu,
                "blocks": len(test),
                "mca_mape": mape(mca_cycles, test.labels),
                "mca_tau": kendall_tau(mca_cycles, test.labels),
                "mape": mean,
                "low": low,
                "high": high,
                "tau": kendall_tau(predicted, test.labels),
                "coverage": np.mean((interval_low <= test.labels) & (test.labels <= interval_high)),
            }
        )
    return pd.DataFrame(rows).set_index("CPU")


def loops_of(objects: Sequence[Path]) -> list[bytes]:
    """The distinct loops of these files that are one basic block."""
    loops = [loop for file in objects for loop in list_loops(file).loops]
    return list(dict.fromkeys(loop.block for loop in loops if "inside" not in loop.bottleneck))


def finder_figures(objects: Sequence[Path], library: Path) -> pd.DataFrame:
    """How many of the kernels' loops `x86 loops` finds, and how long it takes on a library."""
    figures: Counter[str] = Counter()
    for file in objects:
        assembly = file.with_suffix(".s")
        expected = single_block_loops(assembly.read_text())
        figures["loops"] += expected.total()
        for kind, path in {"found in objects": file, "found in assembly": assembly}.items():
            found = Counter((loop.function, loop.instructions) for loop in list_loops(path).loops)
            figures[kind] += (expected & found).total()
    command = [sys.executable, "-m", "surrogatelib", "x86", "loops", str(library)]
    seconds, _ = time_and_memory(command, os.devnull)
    library_figures = {"library seconds": seconds, "library loops": len(list_loops(library).loops)}
    return pd.Series(dict(figures) | library_figures).rename_axis("figure").to_frame("value")


def bottleneck_agreement(loops: Sequence[bytes]) -> pd.DataFrame:
    """How often our bottleneck is llvm-mca's: where it has a clear one, and wherever it has any."""
    rows = []
    for cpu in TARGET_CPUS:
        simulator = Simulator(load_table("default", cpu))
        blocks = known_blocks(loops, simulator.table)
        resources, dependences = mca_pressures(blocks, LlvmMca(cpu)).T
        is_chain = np.array(
            ["chain" in explain_block(each, simulator).bottleneck for each in blocks]
        )
        agrees = is_chain == (dependences > resources)
        is_clear = abs(dependences - resources) > CLEAR_LEAD
        has_any = np.isfinite(resources)
        rows.append(
            {
                "cpu": cpu,
                "loops": len(blocks),
                "clear": is_clear.sum(),
                "clear_agreement": agrees[is_clear].mean(),
                "any": has_any.sum(),
                "any_agreement": agrees[has_any].mean(),
            }
        )
    return pd.DataFrame(rows).set_index("cpu")


def host_errors(kernels: Sequence[bytes]) -> pd.DataFrame:
    """Adapt to this machine, and test on its held-out blocks and loops, and on the kernels."""
    adapted = adapt_to_host()
    assert adapted.llvm_mca and adapted.loop_errors is not None
    cycles = Profiler()(kernels).values
    timed = Examples(without_closing_jumps(kernels), cycles).where(np.isfinite(cycles))
    predictions = {name: each.predict(timed.inputs) for name, each in adapted.result.models.items()}
    predictions["program"] = adapted.llvm_mca(timed.inputs).values
    errors = pd.DataFrame(
        {name: relative_errors(each, timed.labels) for name, each in predictions.items()}
    ).dropna()
    return (
        adapted.result.errors[["test_mape"]]
        .join(adapted.loop_errors)
        .assign(kernel_mape=errors.mean(), kernel_median=errors.median(), kernels=len(errors))
        .assign(cpu=adapted.llvm_mca.cpu)
    )


def judge(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Our targets. Each is held against the worst CPU, with all the held-out loops together."""
    compiled = tables["compiled"].loc[TARGET_CPUS]
    bhive = compiled[compiled.blocks == BHIVE]
    sets = compiled[compiled.blocks != BHIVE]
    totals = sets[["mape", "far_out", "beyond"]].mul(sets.rows, axis=0).groupby("cpu").sum()
    loops = totals.div(sets.rows.groupby("cpu").sum(), axis=0)
    beyond = max(loops.beyond.max(), bhive.beyond.max())
    finder = tables["finder"].value
    found = min(finder["found in objects"], finder["found in assembly"]) / finder["loops"]
    medians = tables["host"][["loop_median", "kernel_median"]]
    host_ratio = (medians.loc["after"] / medians.loc["program"]).max()
    agreement = tables["bottlenecks"].clear_agreement.min()
    checks = [
        (at_most("Error on loops", 0.03, "{:.1%}"), loops.mape.max()),
        (at_most(f"Loops with an error over {FAR_OUT:.0%}", 0.03, "{:.1%}"), loops.far_out.max()),
        (at_most("Error on BHive", 0.01, "{:.2%}"), bhive.mape.max()),
        (at_most("Furthest under the latency bound", 0.02, "{:.1%}"), compiled.under_bound.max()),
        (at_most("Guarded rows beyond the tolerance", 0.01, "{:.2%}"), beyond),
        (at_most("The worst set of loops alone: error", 0.03, "{:.1%}"), sets.mape.max()),
        (at_most(f"The worst set: over {FAR_OUT:.0%}", 0.03, "{:.1%}"), sets.far_out.max()),
        (at_most("The worst set: beyond the tolerance", 0.01, "{:.1%}"), sets.beyond.max()),
        (at_most("Seconds to list libcrypto's loops", 10, "{:.1f}"), finder["library seconds"]),
        (at_least("Single-block loops that are found", 1, "{:.0%}"), found),
        (at_least("Agreement with llvm-mca's bottleneck", 0.9, "{:.0%}"), agreement),
        (at_most("This machine's loops: our error over llvm-mca's", 0.5, "{:.2f}"), host_ratio),
        (at_most("Adapted models' error on BHive", 0.04, "{:.1%}"), tables["adapted"].mape.max()),
    ]
    return targets_table(target.check(value) for target, value in checks)


def main() -> None:
    """Measure, print and, if asked, record."""
    parser = argparse.ArgumentParser(description=__doc__)
    default_kernels = Path(__file__).with_name("loops") / "kernels.c"
    parser.add_argument("--kernels", type=Path, default=default_kernels, help="a file of C")
    default_library = Path("/usr/lib/x86_64-linux-gnu/libcrypto.so.3")
    parser.add_argument("--library", type=Path, default=default_library, help="libcrypto")
    benchmark = Benchmark(parser, commands_of=library_with("x86"))
    options = benchmark.options

    with tempfile.TemporaryDirectory() as folder:
        objects = build_kernels(options.kernels, Path(folder))
        kernels = loops_of(objects)
        tables = {"finder": finder_figures(objects, options.library)}
    bhive = load_blocks("bhive")
    test_sets = {
        BHIVE: list(bhive.timings.split()[2].inputs),
        "gcc's loops": bundled_loops("test", "gcc"),
        "clang's loops": bundled_loops("test", "clang"),
        "libraries' loops": bundled_loops("test", "Debian"),
        KERNELS: kernels,
    }
    tables["compiled"] = compiled_errors(test_sets)
    tables["adapted"] = adapted_errors()
    tables["bottlenecks"] = bottleneck_agreement(kernels)
    tables["host"] = host_errors(kernels)
    tables["targets"] = judge(tables)
    for table in tables.values():
        print(table.round(4).to_string(), end="\n\n")
    benchmark.record(
        "loops",
        tables,
        seed=0,
        dataset=f"the bundled test loops, gcc's builds of {options.kernels.name}, and "
        f"{bhive.description}",
        tools={"llvm-mca": LlvmMca().llvm.version},
    )


if __name__ == "__main__":
    main()
