"""Run compiled kernels, alone or as a whole program, on buffers that are laid out once.

A *kernel* is a piece of a tensor program that is compiled as one function, and reads and writes
buffers in memory. `standalone_calls` prepares single kernels for `measuring.py` to time.
`Executable` runs all the kernels of a program, for the autotuner and for a tuned program.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

import halide as hl
import numpy as np

from surrogatelib.tensor.backend.lowering import CompiledKernel, compile_kernel
from surrogatelib.tensor.backend.memory import buffer_shapes, plan_memory
from surrogatelib.tensor.backend.scheduling import register_budget
from surrogatelib.tensor.ir.fusion import Configuration
from surrogatelib.tensor.ir.graph import Graph
from surrogatelib.tensor.ir.kernels import Kernel
from surrogatelib.tensor.ir.packing import pack
from surrogatelib.tensor.ir.shapes import Shape, ceil_div

# A page of memory has 4,096 bytes.
_PAGE_FLOATS = 1024
# Each buffer starts five cache lines further into its page than the one before, so that the starts
# fall in different cache sets.
_STAGGER_FLOATS = 80
# This many random numbers are drawn, and then repeated to fill an arena.
_PATTERN_FLOATS = 4093


class Arena:
    """One allocation from which buffers are cut, so that their timings are repeatable.

    The memory is written before use, so no page fault is timed along with a kernel. It starts on a
    page boundary, so a buffer's alignment does not depend on the allocator. It is filled with
    numbers near 1, which are valid arguments for every operation.

    Args:
        floats: Its size, as `room_for` gives it.
    """

    def __init__(self, floats: int) -> None:
        pattern = np.random.default_rng(0).uniform(0.5, 1.5, _PATTERN_FLOATS).astype(np.float32)
        memory = np.resize(pattern, floats)
        floats_to_next_page = (-memory.ctypes.data // memory.itemsize) % _PAGE_FLOATS
        self._memory = memory[floats_to_next_page:]

    @staticmethod
    def room_for(sizes: list[int]) -> int:
        """The floats that buffers of these sizes may take, with the gaps that align them."""
        # Each buffer may lose up to a page to alignment, and another to staggering. The arena's own
        # start must be aligned too.
        return sum(sizes) + 2 * _PAGE_FLOATS * (len(sizes) + 1)

    def lay_out(self, sizes: list[int], first_number: int = 0) -> list[np.ndarray]:
        """Cut flat buffers from the start of the arena.

        Each begins in a page of its own, on a cache line that depends on the buffer's number.

        Args:
            sizes: The floats in each buffer.
            first_number: The number of the first buffer. The others count on from it.
        """
        buffers = []
        end = 0
        for number, size in enumerate(sizes, first_number):
            next_page = ceil_div(end, _PAGE_FLOATS) * _PAGE_FLOATS
            start = next_page + (number * _STAGGER_FLOATS) % _PAGE_FLOATS
            end = start + size
            buffers.append(self._memory[start:end])
        return buffers


def standalone_calls(kernels: Sequence[Kernel]) -> list[Callable[[], None]]:
    """Compile each kernel, and bind it to buffers of arbitrary numbers, so that it can be timed."""
    shapes_by_kernel = [buffer_shapes(kernel, register_budget()) for kernel in kernels]
    floats = max(Arena.room_for(list(map(prod, shapes))) for shapes in shapes_by_kernel)
    # Results go to an arena of their own, so that no kernel changes what another reads.
    input_arena = Arena(floats)
    result_arena = Arena(floats)
    calls: list[Callable[[], None]] = []
    for kernel, shapes in zip(kernels, shapes_by_kernel, strict=True):
        *input_sizes, result_size = map(prod, shapes)
        arrays = input_arena.lay_out(input_sizes)
        arrays += result_arena.lay_out([result_size], first_number=len(input_sizes))
        calls.append(partial(compile_kernel(kernel), *map(_halide_buffer, arrays, shapes)))
    return calls


class Executable:
    """A program in one configuration, compiled and ready to run.

    Args:
        graph: The program's graph.
        configuration: How it is cut into kernels, and the tile of each kernel.
        weights: The array of each weight, by its node's number. With None, the weights are
            arbitrary numbers, which is enough for timing.

    Attributes:
        arrays: The flat buffer of each argument and each stored node, by the node's number. Write
            the arguments there before a call, and read the results after it.
        roots: The number of the node that each kernel stores, in the order in which they run.
    """

    def __init__(
        self,
        graph: Graph,
        configuration: Configuration,
        weights: Mapping[int, np.ndarray] | None = None,
    ) -> None:
        plan = plan_memory(graph, configuration, register_budget())
        slots = Arena(Arena.room_for(plan.slot_sizes)).lay_out(plan.slot_sizes)
        self.arrays = {}
        for (node_id, panel_width), slot in plan.slot_of.items():
            if weights and node_id in weights:
                slots[slot][:] = pack(weights[node_id], panel_width).ravel()
            else:
                self.arrays[node_id] = slots[slot][: graph.nodes[node_id].size]
        self.roots = list(plan.calls)
        self._calls: list[tuple[CompiledKernel, list[Any]]] = []
        for kernel, places in plan.calls.values():
            buffers = [_halide_buffer(slots[slot][start:], shape) for slot, start, shape in places]
            self._calls.append((compile_kernel(kernel), buffers))

    def __call__(self) -> None:
        """Run every kernel."""
        for function, buffers in self._calls:
            function(*buffers)

    def kernel_seconds(self) -> list[float]:
        """Run every kernel, and return the seconds that each took."""
        readings = [time.perf_counter()]
        for function, buffers in self._calls:
            function(*buffers)
            readings.append(time.perf_counter())
        return np.diff(readings).tolist()


def _halide_buffer(array: np.ndarray, shape: Shape) -> Any:
    return hl.Buffer(array[: prod(shape)].reshape(shape))
