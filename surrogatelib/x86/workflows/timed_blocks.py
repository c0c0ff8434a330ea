"""Get real timings of basic blocks, from a file or by measuring this machine's CPU.

`adaptation.py` fine-tunes a surrogate on them, and `table_fitting.py` fits a simulator to them.
"""

import logging
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples, splits
from surrogatelib.core.io.text import source_name
from surrogatelib.core.running.labelling import label
from surrogatelib.techniques.measurements import FEWEST_MEASUREMENTS
from surrogatelib.x86.datasets import bundled_loops, bundled_sample
from surrogatelib.x86.files.timing_files import TimingFile, read_timings
from surrogatelib.x86.profiler.timing import Profiler

# How many blocks and loops to measure on this machine. So many take about five minutes. Loops vary
# far more than short blocks do, and so a model needs more of them.
_HOST_BLOCKS = 8000
_HOST_TRAINING_LOOPS = 20_000
_HOST_TEST_LOOPS = 1000

_log = logging.getLogger("surrogatelib")


def read_enough_timings(file: str | Path, unit: str | None, decimal: str | None) -> TimingFile:
    """Read a file of timings, and log its bad rows and its unit. Too few good rows are an error.

    Args:
        file: A table of blocks in hex and their cycles, or `-` for standard input.
        unit: "cycles_per_iteration" or "cycles_per_100_iterations"; None to infer it.
        decimal: The decimal mark, "point" or "comma"; None to infer it.
    """
    name = source_name(str(file))
    timing_file = read_timings(file, unit, decimal)
    for bad_row in timing_file.bad_rows:
        _log.warning(bad_row.message(name))
    is_doubtful = timing_file.note.kind == "doubtful-unit"
    _log.log(logging.WARNING if is_doubtful else logging.INFO, timing_file.note)
    distinct_count = len(set(timing_file.timings.inputs))
    if distinct_count < FEWEST_MEASUREMENTS:
        raise UserError(
            f"{name}: {distinct_count} distinct timed blocks are too few; "
            f"need {FEWEST_MEASUREMENTS}"
        )
    return timing_file


class HostTimings(NamedTuple):
    """What `time_on_host` measured.

    Fields:
        training: Blocks and loops to learn from.
        test_blocks: Other blocks.
        test_loops: Loops from other source files than those of the training loops.
    """

    training: Examples
    test_blocks: Examples
    test_loops: Examples


def time_on_host(profiler: Profiler) -> HostTimings:
    """Measure a sample of the blocks and loops that ship with the library, and keep those that ran.

    `label` caches the timings as they come, so that an interrupted measurement can resume.
    """
    choose = random.Random(0).sample
    blocks = bundled_sample(_HOST_BLOCKS)
    training_loops = choose(bundled_loops("train"), _HOST_TRAINING_LOOPS)
    test_loops = choose(bundled_loops("test"), _HOST_TEST_LOOPS)
    inputs = blocks + training_loops + test_loops
    _log.info(
        f"Measuring {len(blocks):,} blocks and {len(inputs) - len(blocks):,} loops, less any from "
        "a stopped run. Leave the machine idle."
    )
    timings = Examples(inputs, label(profiler, inputs).values)
    has_run = np.isfinite(timings.labels)
    _log.info(f"{has_run.sum():,} of them ran; their timings are in cycles per iteration.")

    roles = np.array(
        ["test block" if split == "test" else "training" for split in splits(blocks)]
        + ["training"] * len(training_loops)
        + ["test loop"] * len(test_loops)
    )
    return HostTimings(
        training=timings.where(has_run & (roles == "training")),
        test_blocks=timings.where(has_run & (roles == "test block")),
        test_loops=timings.where(has_run & (roles == "test loop")),
    )
