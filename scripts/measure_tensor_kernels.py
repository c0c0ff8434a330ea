"""Make the shipped graphs and timings of tensor kernels. It resumes where it was stopped.

Run it on an otherwise idle machine, and then run `make_cost_model.py`.
"""

import argparse

import torch

from surrogatebook.studies.tensor import zoo
from surrogatebook.studies.tensor.architectures import ARCHITECTURES
from surrogatebook.studies.tensor.collecting import collect_timings
from surrogatelib.core.io.progress import progress
from surrogatelib.tensor import Graph, default_layout, import_program, load_graphs
from surrogatelib.tensor.cost.dataset import DATA_FOLDER, program_subsets, save_graphs

# The programs are the PyTorch models of `zoo.py` and `architectures.py`, which are both in
# `surrogatebook/studies/tensor`. A *kernel* is a part of a program's graph that is compiled as one
# unit. This many are sampled from each program and timed, as data for the cost model.
KERNELS_PER_PROGRAM = 190
# This many of those kernels also get a *sweep*, which times one kernel with several tile sizes. A
# tile is the piece of its output that a kernel computes at a time.
SWEEPS_PER_PROGRAM = 12


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--export", action="store_true", help="first make the graphs anew")
    if parser.parse_args().export:
        save_graphs(export_programs(), DATA_FOLDER)
    # Some kernels of the test programs are timed twice, to show the noise of the measurements.
    timings = collect_timings(
        load_graphs(), KERNELS_PER_PROGRAM, SWEEPS_PER_PROGRAM, timed_twice=tested_programs()
    )
    timings.save(DATA_FOLDER)


def export_programs() -> dict[str, Graph]:
    """Export each model from PyTorch, and return its graph in its default layout, by its name."""
    names = [*zoo.NAMES, *ARCHITECTURES]
    graphs = {}
    with progress("exporting", len(names), "programs") as advance:
        for name in names:
            module, arguments = (
                ARCHITECTURES[name].make() if name in ARCHITECTURES else zoo.make(name)
            )
            program = import_program(torch.export.export(module, arguments), name)
            graphs[name] = default_layout(program).graph
            advance(1)
    return graphs


def tested_programs() -> set[str]:
    """Name the programs that are in the test set of either way to split the programs."""
    names: set[str] = set()
    for split in ("random", "dissimilar"):
        names.update(name for name, subset in program_subsets(split).items() if subset == "test")
    return names


if __name__ == "__main__":
    main()
