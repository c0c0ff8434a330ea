"""Time single kernels on this processor, in child processes, and cache each batch's times.

A *kernel* is a piece of a tensor program that is compiled as one function. Its measured times are
the data on which the cost model is trained and adapted.

The machine's speed drifts. The kernels of one batch are interleaved (see `interleaving.py`), so
their minimum times can be compared. But two batches may run at different speeds. To compare across
batches, ask for `steady` times. Each is then taken relative to three fixed *reference kernels*,
which are timed beside it.
"""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from surrogatelib.core.io.progress import progress
from surrogatelib.core.machine import cpu_name
from surrogatelib.core.running.jobs import RunFunction
from surrogatelib.core.running.opening import open_runs
from surrogatelib.core.running.row_programs import RowProgram
from surrogatelib.core.running.runner import Runner
from surrogatelib.tensor.backend.installation import halide_version
from surrogatelib.tensor.backend.interleaving import relative_times, time_interleaved
from surrogatelib.tensor.ir.graph import Node, compact_json
from surrogatelib.tensor.ir.kernels import Kernel

# A batch has at most this many kernels.
BATCH_SIZE = 48

# Raise this when the compiled code changes, so that cached times are not reused.
_LOWERING_VERSION = 3
# Each kernel of a batch is timed in this many passes. More passes cost time, and reduce noise.
_PASSES = 6
_STEADY_PASSES = 9

_LEFT = Node("input", (), (96, 128))
_RIGHT = Node("input", (), (128, 128))
_WIDE = Node("input", (), (64, 1024))
# These are a matrix product, a costly function, and an addition that is limited by memory traffic.
_REFERENCE_KERNELS = (
    Kernel((_LEFT, _RIGHT, Node("matmul", (0, 1), _LEFT.shape)), (96, 64)),
    Kernel((_WIDE, Node("sigmoid", (0,), _WIDE.shape)), _WIDE.shape),
    Kernel((_WIDE, _WIDE, Node("add", (0, 1), _WIDE.shape)), _WIDE.shape),
)


def time_kernels(
    kernels: Sequence[Kernel],
    *,
    repeat: int | None = 0,
    workers: int | None = None,
    steady: bool = False,
) -> np.ndarray:
    """Compile each kernel with Halide, and time it alone with warm caches, on one thread.

    The kernels are timed in batches of 48, in child processes, so a crash costs only its kernel.

    Args:
        kernels: The kernels to time.
        repeat: Times are cached under the processor and this number, so another number measures
            again. With None, nothing is cached.
        workers: How many batches to time at once; by default one for each core.
        steady: Correct for drift in the machine's speed between batches. Each time is then the
            kernel's median ratio to three fixed kernels, multiplied by their median time.
            Otherwise it is the minimum time that was seen.

    Returns:
        The microseconds of one call, of shape (n_kernels,). It is NaN for a kernel that fails.
    """
    batches = [kernels[start : start + BATCH_SIZE] for start in range(0, len(kernels), BATCH_SIZE)]
    return time_batches(batches, repeat=repeat, workers=workers, steady=steady)


def time_batches(
    batches: Iterable[Sequence[Kernel]],
    *,
    repeat: int | None = 0,
    workers: int | None = None,
    steady: bool = False,
) -> np.ndarray:
    """Time kernels as `time_kernels` does, but in batches that the caller chooses.

    Args:
        batches: The batches, each of at most `BATCH_SIZE` kernels.
        repeat: The number under which the times are cached. With None, nothing is cached.
        workers: How many batches to time at once; by default one for each core.
        steady: Whether to correct for drift between batches, by the reference kernels.

    Returns:
        The microseconds of the kernels of each batch in turn, in one flat array.
    """
    timer = _BatchTimer(_cache_identity(repeat, steady), steady)
    batches = list(batches)
    if not batches:
        return np.empty(0)
    with (
        open_runs(timer, workers) as runner,
        progress("timing kernels", len(batches), "batches") as advance,
    ):
        times, reference_times = _run_batches(runner, batches, advance)
        for number, batch in enumerate(batches):
            if np.isnan(times[number]).any() and len(batch) > 1:
                # One bad kernel fails its whole batch, so each kernel gets a batch of its own.
                single_times, more_references = _run_batches(runner, [[kernel] for kernel in batch])
                times[number] = np.concatenate(single_times)
                reference_times += more_references
    flat_times = np.concatenate(times)
    # Steady times are still ratios. One common factor turns them all into microseconds.
    if steady and np.isfinite(reference_times).any():
        return np.nanmedian(reference_times) * flat_times
    return flat_times


def time_in_this_process(kernels: Sequence[Kernel]) -> list[float]:
    """Compile one batch of kernels here, and return the minimum microseconds of each."""
    return time_interleaved(_compiled_calls(kernels), _PASSES).min(axis=0).tolist()


def _cache_identity(repeat: int | None, steady: bool) -> str | None:
    """Name the cache for these timings, or return None. Without Halide, this raises an error."""
    halide = halide_version()
    if repeat is None:
        return None
    identity = f"tensor {_LOWERING_VERSION} {halide} {cpu_name()} sweep {repeat}"
    return f"{identity} steady" if steady else identity


def _run_batches(
    runner: Runner,
    batches: Sequence[Sequence[Kernel]],
    advance: Callable[[int], Any] = lambda _batches: None,
) -> tuple[list[np.ndarray], list[float]]:
    """Time each batch in one of the runner's child processes.

    Returns:
        The times of each batch, and the last output of each batch. For steady timings, those are
        the ratios to the reference kernels, and the reference's microseconds.
    """
    parameters = [{"kernels": compact_json([kernel.text for kernel in batch])} for batch in batches]
    # A runner makes one run for each row of inputs. The kernels travel in the parameters.
    unused_inputs = np.zeros((len(batches), 1))
    outputs = runner.run_each(unused_inputs, parameters, advance).values
    rows = outputs.reshape(len(batches), -1)
    # `resize` cuts off the padding. If every run failed, it repeats the one NaN that a row holds.
    times = [np.resize(row, len(batch)) for row, batch in zip(rows, batches, strict=True)]
    return times, rows[:, -1].tolist()


@dataclass(frozen=True)
class _BatchTimer(RowProgram):
    """The program that a child process runs to time one batch of kernels.

    The batch is its parameter `kernels`, as JSON. It ignores its input. Its outputs are cached
    under its `identity`, and a run may take `timeout` seconds.

    Every run must have the same outputs, so there are always `BATCH_SIZE` times, padded with zeros.
    If it is `steady`, the times are ratios to the reference kernels, and one more output gives the
    reference's microseconds.
    """

    identity: str | None
    steady: bool
    parameters: Mapping[str, Any] = field(default_factory=dict)
    timeout: float = 300

    def prepare(self) -> RunFunction:
        return self._time_batch

    def _time_batch(
        self, _row: list[float], parameters: dict[str, Any]
    ) -> tuple[dict[str, float], float]:
        started = time.perf_counter()
        kernels = [Kernel.parse(text) for text in json.loads(parameters["kernels"])]
        padding = [0.0] * (BATCH_SIZE - len(kernels))
        if self.steady:
            calls = _compiled_calls(kernels) + _reference_calls()
            microseconds = time_interleaved(calls, _STEADY_PASSES)
            kernel_times, reference_times = np.hsplit(microseconds, [len(kernels)])
            relative = relative_times(kernel_times, reference_times)
            values = [*relative.ratios.tolist(), *padding, relative.reference_microseconds]
        else:
            values = time_in_this_process(kernels) + padding
        outputs = {str(number): value for number, value in enumerate(values)}
        return outputs, time.perf_counter() - started


def _compiled_calls(kernels: Sequence[Kernel]) -> list[Callable[[], None]]:
    """Compile the kernels. Halide is imported only here, so that the parent need not load it."""
    from surrogatelib.tensor.backend.running import standalone_calls

    return standalone_calls(kernels)


@cache
def _reference_calls() -> list[Callable[[], None]]:
    return _compiled_calls(_REFERENCE_KERNELS)
