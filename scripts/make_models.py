"""Make shipped surrogates: `python scripts/make_models.py compiled|pretrained|adapted [CPU...]`.

It needs BHive on disk and LLVM 22. The compiled and the pretrained models copy llvm-mca on all of
BHive's blocks, the bundled ones, training blocks generated from those, the bundled training loops
and every opcode. The adapted models are the pretrained ones after training on BHive's timings.
Blocks are split by the usual hash and loops by their source, so no shipped model has trained on a
test block or a test loop.
"""

import argparse
import random
from dataclasses import replace

import numpy as np

import surrogatelib
from surrogatelib.core.examples import take
from surrogatelib.core.machine import available_cores
from surrogatelib.x86 import Bottleneck, Flow, LlvmMca, Table, load_blocks, load_model, load_table
from surrogatelib.x86.bottlenecks.analysis import find_bounds
from surrogatelib.x86.bottlenecks.packing import costs_of
from surrogatelib.x86.datasets import bhive_blocks, bundled_loops
from surrogatelib.x86.features.addresses import NO_STORE, follow_addresses
from surrogatelib.x86.features.blocks import block_features
from surrogatelib.x86.isa.decoding import decoding_error
from surrogatelib.x86.models.shipped import SHIPPED_FOLDER, SHIPPED_MODELS
from surrogatelib.x86.models.wide_coverage import known_blocks, with_wide_coverage
from surrogatelib.x86.simulator.probing.enumeration import examples

# These three are for `blocks_to_remember`. Longer loops would slow the training.
MOST_REPEATS = 12
MOST_LOOP_INSTRUCTIONS = 24
CLEAR_LEAD = 1.25  # of the ports' or the chain's bound over that of dispatch
DRIFT_PENALTY = 0.1
# Our excerpt has other blocks for each CPU. So some models first learn from others' timings.
FIRST_TIMINGS = {"haswell": (), "skylake": ("haswell",), "ivybridge": ("haswell", "skylake")}


# A surrogate here predicts the cycles that an x86 basic block takes, as LLVM's simulator llvm-mca
# does. BHive is a published dataset of such blocks, with their times on real CPUs. `Bottleneck` is
# the fast architecture, and `Flow` is the one from which adaptation to real timings starts.
def candidate_for(model: str, table: Table) -> surrogatelib.Candidate:
    """The architecture and the training of the "compiled" or the "pretrained" model."""
    if model == "compiled":
        return Bottleneck(table, width=48, epochs=60)
    return Flow(width=32, epochs=6, table=table)


def copy_llvm_mca(model: str, cpu: str) -> tuple[surrogatelib.Surrogate, str]:
    """Train the "compiled" or the "pretrained" surrogate on llvm-mca's predictions for this CPU.

    Returns:
        The surrogate, and a description of its training inputs, for its provenance.
    """
    blocks = bhive_blocks() + load_blocks("bundled").blocks
    valid_blocks = [block for block in blocks if not decoding_error(block)]
    table = load_table("default", cpu)
    result = surrogatelib.compile(
        LlvmMca(cpu),
        with_wide_coverage(valid_blocks, table),
        [candidate_for(model, table)],
        max_error=0.03,
        workers=available_cores(),
    )
    print(f"{cpu}: {result}", flush=True)
    inputs = (
        "BHive (Chen et al., IISWC 2019; an excerpt); the bundled blocks; "
        "training blocks generated from both; the bundled training loops; every opcode in the table"
    )
    return result.surrogate, inputs


def blocks_to_remember(table: Table) -> list[bytes]:
    """Blocks of kinds that BHive lacks, and on which llvm-mca can be trusted.

    They are loops, and runs of one instruction, that the ports or a chain clearly limit. So the
    front end, which llvm-mca ignores, matters little. Nor does any of them load what it has stored.
    Without them, fine-tuning on BHive's scalar code lowers the cost of vector instructions.
    """
    generator = random.Random(0)
    runs = [generator.randint(1, MOST_REPEATS) * code for code in examples().values()]
    blocks = known_blocks(runs[::3] + bundled_loops("train"), table)
    features = block_features(blocks)
    bounds = find_bounds(blocks, features.records, features.starts, costs_of(table))
    is_kept = bounds.largest >= CLEAR_LEAD * bounds.summaries["dispatch"]
    is_kept &= bounds.summaries["instructions"] <= MOST_LOOP_INSTRUCTIONS
    sources = follow_addresses(features, equal_pointers=True).source
    is_kept[features.blocks_of(np.flatnonzero(sources != NO_STORE))] = False
    return list(take(blocks, np.flatnonzero(is_kept)))


def adapt_to_bhive(cpu: str) -> tuple[surrogatelib.Surrogate, str]:
    """Fine-tune this CPU's pretrained surrogate on BHive's measured timings.

    Returns:
        The surrogate, and a description of its training inputs, for its provenance.
    """
    data = load_blocks("bhive", cpu)
    remembered = blocks_to_remember(load_table("default", cpu))
    surrogate: surrogatelib.Surrogate = load_model("pretrained", cpu)
    for timed_cpu in (*FIRST_TIMINGS[cpu], cpu):
        result = surrogatelib.adapt(
            surrogate,
            load_blocks("bhive", timed_cpu).timings,
            program=LlvmMca(timed_cpu),
            remember=remembered,
            drift_penalty=DRIFT_PENALTY,
            from_scratch=False,  # which skips the baseline that is trained on the timings alone
        )
        surrogate = result.surrogate
    print(f"{cpu}: {surrogate.metrics['validation_mape']:.2%} in validation. {result}", flush=True)
    if not FIRST_TIMINGS[cpu]:
        return surrogate, data.description
    first = " and ".join(FIRST_TIMINGS[cpu])
    return surrogate, f"{data.description} Before that, the timings of {first}."


def main() -> None:
    """Replace the shipped models that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=SHIPPED_MODELS)
    parser.add_argument("cpus", nargs="*")
    options = parser.parse_args()

    for cpu in options.cpus or SHIPPED_MODELS[options.model]:
        if options.model == "adapted":
            surrogate, inputs = adapt_to_bhive(cpu)
        else:
            surrogate, inputs = copy_llvm_mca(options.model, cpu)
        command = f"python scripts/make_models.py {options.model} {cpu}"
        provenance = replace(surrogate.provenance, command=command, inputs=inputs)
        replace(surrogate, provenance=provenance).save(SHIPPED_FOLDER / options.model / cpu)


if __name__ == "__main__":
    main()
