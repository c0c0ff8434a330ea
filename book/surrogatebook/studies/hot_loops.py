"""What `benchmarks/x86_loops.py` checks the tools for loops against, each found independently."""

import re
import subprocess
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from surrogatelib.core.running.processes import run_tool
from surrogatelib.x86 import SUMMARY_ONLY, LlvmMca, Simulator, Table, as_regions
from surrogatelib.x86.simulator.machine import machine_of
from surrogatelib.x86.simulator.pipeline import total_cycles
from surrogatelib.x86.simulator.tables.schema import FIRST_RESOURCE_COLUMN, MAX_VALUE, MICRO_OPS

# Without the first, `sqrt` is a call. Without the second, a loop that copies becomes one.
_COMMON_FLAGS = ["-fno-math-errno", "-fno-tree-loop-distribute-patterns"]
FLAG_SETS = (
    "-O2 -fno-tree-vectorize",
    "-O3",
    "-O3 -march=haswell",
    "-O3 -march=haswell -ffast-math",
    "-O3 -march=haswell -ffast-math -funroll-loops",
    "-O3 -march=skylake-avx512 -mprefer-vector-width=512 -ffast-math",
)
# The iterations between these two counts give a chain's length. Their number has many divisors.
_ITERATIONS = (40, 100)
_PRESSURES = re.compile(r"Resource Pressure +\[ ([\d.]+)%.*?Data Dependencies: +\[ ([\d.]+)%", re.S)


def build_kernels(source: Path, folder: Path) -> list[Path]:
    """Compile a C file with gcc at each of `FLAG_SETS`. Each object file has a `.s` beside it."""
    objects = []
    for number, flags in enumerate(FLAG_SETS):
        assembly = folder / f"{source.stem}-{number}.s"
        objects.append(assembly.with_suffix(".o"))
        options = [*_COMMON_FLAGS, *flags.split()]
        subprocess.run(["gcc", *options, "-S", source, "-o", assembly], check=True)
        subprocess.run(["gcc", "-c", assembly, "-o", objects[-1]], check=True)
    return objects


def single_block_loops(assembly: str) -> Counter[tuple[str, int]]:
    """Count, by function and length, the loops in gcc's text that have one jump and no call."""
    loops: Counter[tuple[str, int]] = Counter()
    function = ""
    lengths: dict[str, int] = {}  # the instructions since each label that no jump has followed yet
    for line in assembly.splitlines():
        word, *operands = line.split() or ["."]
        if word.endswith(":"):
            function = function if word.startswith(".") else word[:-1]
            lengths[word[:-1]] = 0
        elif not word.startswith((".", "#")):
            lengths = {label: length + 1 for label, length in lengths.items()}
            if word.startswith(("j", "call", "ret")):
                if word.startswith("j") and operands[0] in lengths:
                    loops[function, lengths[operands[0]]] += 1
                lengths = {}
    return loops


def latency_bounds(blocks: Sequence[bytes], table: Table) -> np.ndarray:
    """Each block's cycles per iteration on a CPU with these latencies and no other limit.

    It is found by running the built-in simulator, and so not as the surrogates find their bounds.
    """
    limits = dict.fromkeys(["retire_width", "load_queue", "store_queue"], 0)
    ideal = table.with_parameters(limits | {"dispatch_width": 500, "reorder_buffer": MAX_VALUE})
    ideal = replace(ideal, schedulers={})
    ideal.rows[:, MICRO_OPS] = 1
    ideal.rows[:, FIRST_RESOURCE_COLUMN:] = 0
    simulator = Simulator(ideal)
    decoded = simulator.decode(blocks)
    arguments = (np.ones(len(blocks), bool), machine_of(ideal, ideal.values), simulator.structure)
    few, many = (
        total_cycles(decoded.instructions, decoded.starts, *arguments, iterations)
        for iterations in _ITERATIONS
    )
    return (many - few) / (_ITERATIONS[1] - _ITERATIONS[0])


def mca_pressures(blocks: Sequence[bytes], mca: LlvmMca) -> np.ndarray:
    """Run llvm-mca's own bottleneck analysis, on blocks that it supports.

    Returns:
        The percentage of cycles that it blames on resources and on dependences, of shape
        (n_blocks, 2). Both are NaN for a block in which it finds no bottleneck.
    """
    command = mca.command(*SUMMARY_ONLY, "--bottleneck-analysis")
    printed = run_tool(command, as_regions(mca.texts(blocks)), seconds=None).stdout
    found = [_PRESSURES.search(report) for report in printed.split("Code Region")[1:]]
    assert len(found) == len(blocks)
    return np.array([match.groups() if match else ("nan", "nan") for match in found], float)
