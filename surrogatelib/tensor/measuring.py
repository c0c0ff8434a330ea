"""Time kernels on this processor, in child processes that keep each batch's answer."""

import importlib.util
import json
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np

from surrogatelib.core.errors import MissingToolError
from surrogatelib.core.progress import progress
from surrogatelib.core.provenance import cpu_name
from surrogatelib.core.rows import Run
from surrogatelib.core.runs import open_runs
from surrogatelib.tensor.graph import compact
from surrogatelib.tensor.kernels import Kernel

BATCH = 48

_LOWERING_VERSION = 1
_PASSES = 6
_TURN_SECONDS = 3e-4


def halide_version() -> str:
    """The version of Halide, or an error that says how to install it."""
    if importlib.util.find_spec("halide") is None:
        raise MissingToolError("Halide is needed; install it: pip install 'surrogatelib[halide]'")
    return metadata.version("halide")


def least_seconds(works: Sequence[Callable[[], object]], passes: int = _PASSES) -> list[float]:
    """Each call's least time. They take turns of two calls or more, so that caches are warm."""
    least = [math.inf] * len(works)
    for _ in range(passes):
        for at, work in enumerate(works):
            ticks = [time.perf_counter()]
            while len(ticks) < 3 or ticks[-1] - ticks[0] < _TURN_SECONDS:
                work()
                ticks.append(time.perf_counter())
            least[at] = min(least[at], float(np.diff(ticks).min()))
    return least


def time_here(kernels: Sequence[Kernel]) -> list[float]:
    """Compile these kernels in this process, and return the microseconds of a call to each."""
    from surrogatelib.tensor.lowering import compile_kernel
    from surrogatelib.tensor.running import Arena, as_buffer

    stored = [[n for n in each.nodes if n.op == "input"] + [each.nodes[-1]] for each in kernels]
    sizes = [[node.size for node in nodes] for nodes in stored]
    # Results go to an arena of their own, so that no kernel changes what another reads.
    read, written = (Arena(max(map(Arena.room_for, sizes))) for _ in range(2))
    works = []
    for kernel, nodes, size in zip(kernels, stored, sizes, strict=True):
        arrays = read.lay_out(size[:-1]) + written.lay_out(size[-1:], len(size) - 1)
        buffers = map(as_buffer, arrays, (node.shape for node in nodes))
        works.append(partial(compile_kernel(kernel), *buffers))
    return [1e6 * seconds for seconds in least_seconds(works)]


@dataclass(frozen=True)
class _Stopwatch:
    """A `RowProgram` whose one parameter is a batch of kernels."""

    identity: str | None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    timeout: float = 300

    def prepare(self) -> Run:
        def run(_: list[float], given: dict[str, Any]) -> tuple[dict[str, float], float]:
            began = time.perf_counter()
            times = time_here([Kernel.parse(text) for text in json.loads(given["kernels"])])
            padded = times + [0.0] * (BATCH - len(times))
            return {str(at): value for at, value in enumerate(padded)}, time.perf_counter() - began

        return run


def measure_batches(
    batches: Iterable[Sequence[Kernel]], sweep: int | None = 0, workers: int | None = None
) -> np.ndarray:
    """Microseconds for the kernels of each batch in turn; NaN for one that fails or crashes.

    A batch has at most `BATCH` kernels, which meet the same noise. Answers are cached under the
    processor and the number of the `sweep`; with None they are measured afresh.
    """
    identity = f"tensor {_LOWERING_VERSION} {halide_version()} {cpu_name()} sweep {sweep}"
    batches = list(batches)
    with (
        open_runs(_Stopwatch(None if sweep is None else identity), workers) as runs,
        progress("timing kernels", len(batches), "batches") as advance,
    ):

        def run(groups: Sequence[Sequence[Kernel]], advance: Callable = int) -> list[np.ndarray]:
            given = [{"kernels": compact([each.text for each in group])} for group in groups]
            rows = runs.each(np.zeros((len(groups), 1)), given, advance).values
            return [np.resize(row, len(group)) for row, group in zip(rows, groups, strict=True)]

        times = run(batches, advance) if batches else []
        for at, batch in enumerate(batches):
            if np.isnan(times[at]).any() and len(batch) > 1:
                times[at] = np.concatenate(run([[kernel] for kernel in batch]))
    return np.concatenate([[], *times])


def measure(
    kernels: Sequence[Kernel], sweep: int | None = 0, workers: int | None = None
) -> np.ndarray:
    """The microseconds of each kernel, as `measure_batches` gives them."""
    size = min(BATCH, max(len(kernels) // 2, 8))
    batches = (kernels[at : at + size] for at in range(0, len(kernels), size))
    return measure_batches(batches, sweep, workers)
