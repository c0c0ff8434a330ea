"""Lower a kernel to a Halide pipeline, and compile it for this processor and one thread.

A *kernel* is a small graph of tensor operations with one result (`ir/kernels.py`). Its *stages* are
the nodes that get loops of their own. To *lower* it is to translate it into Halide, a compiler that
keeps what is computed apart from the order in which it is computed:

1. Each node becomes a Halide function (`definitions.py`).
2. The functions of the stages are tiled and vectorised (`scheduling.py`).
3. Halide compiles the pipeline to machine code.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import halide as hl

from surrogatelib.tensor.backend.definitions import (
    Func,
    Read,
    broadcasting_reader,
    define_accumulating,
    define_pointwise,
    panel_reader,
)
from surrogatelib.tensor.backend.floats import ZERO
from surrogatelib.tensor.backend.scheduling import (
    StageFunctions,
    host_target,
    register_budget,
    schedule_kernel,
)
from surrogatelib.tensor.ir.graph import ACCUMULATING, PRODUCTS, Node
from surrogatelib.tensor.ir.kernels import Kernel, stages
from surrogatelib.tensor.ir.packing import packed_shape, panel_widths
from surrogatelib.tensor.ir.shapes import Shape
from surrogatelib.tensor.ir.vectorising import register_block

# Takes a `halide.Buffer` for each of a kernel's inputs, and one more for its result.
CompiledKernel = Callable[..., None]


class HalidePipeline(NamedTuple):
    """The scheduled function of a kernel's result, and the parameter of each input in turn."""

    output: Func
    inputs: list[Func]


@lru_cache(2**10)
def compile_kernel(kernel: Kernel) -> CompiledKernel:
    """Compile a kernel to machine code, in this process, unless that was done recently."""
    pipeline = lower(kernel)
    compiled = pipeline.output.compile_to_callable([ZERO, *pipeline.inputs], host_target())
    # The first argument is `ZERO`, a zero that is hidden from the optimiser (see `floats.opaque`).
    return partial(compiled, 0)


def compile_kernel_to_object(kernel: Kernel, name: str, path: Path) -> None:
    """Compile a kernel to an object file, as a function of this name, without Halide's library."""
    pipeline = lower(kernel)
    target = host_target().with_feature(hl.TargetFeature.NoRuntime)
    pipeline.output.compile_to_object(str(path), [ZERO, *pipeline.inputs], name, target)


def lower(kernel: Kernel) -> HalidePipeline:
    """Define and schedule the Halide functions of a kernel."""
    if not all(1 <= size <= length for size, length in zip(kernel.tile, kernel.shape, strict=True)):
        raise ValueError(f"the tile {kernel.tile} does not fit in {kernel.shape}")
    kernel = _with_unpadded_result(kernel)
    nodes = kernel.nodes
    widths = panel_widths(kernel, register_budget())
    products = [node for node in nodes if node.op in PRODUCTS]
    product_operands = {operand for node in products for operand in node.operands}
    inputs: list[Func] = []
    reads: list[Read] = []  # This list is indexed by node number.
    stage_functions: dict[int, StageFunctions] = {}

    for node_id, node in enumerate(nodes):
        if node.op == "input":
            shape = packed_shape(node.shape, widths.get(node_id))
            function = hl.ImageParam(hl.Float(32), len(shape), f"input_{len(inputs)}")
            _require_row_major(function, shape)
            inputs.append(function)
        else:
            function = hl.Func(f"{node.op}_{node_id}")
            operands = [reads[operand] for operand in node.operands]
            accumulator = None
            if node.op in ACCUMULATING:
                accumulator = define_accumulating(function, nodes, node, operands)
            else:
                feeds_product = node_id in product_operands
                define_pointwise(function, nodes, node, operands, feeds_product)
            if node_id in stages(nodes):
                stage_functions[node_id] = StageFunctions(function, accumulator)
        if node_id in widths:
            reads.append(panel_reader(function, widths[node_id]))
        else:
            reads.append(broadcasting_reader(function, node.shape))

    schedule_kernel(kernel, stage_functions)
    output = stage_functions[len(nodes) - 1].result
    _require_row_major(output.output_buffer(), kernel.shape)
    return HalidePipeline(output, inputs)


def _with_unpadded_result(kernel: Kernel) -> Kernel:
    """End a kernel with a copy, if its result is a product whose panels would overhang a tile."""
    result_id = len(kernel.nodes) - 1
    result = kernel.nodes[result_id]
    if not result.has_packed_weights:
        return kernel
    width = register_block(result, kernel.tile, kernel.block, register_budget()).width
    if kernel.tile[-1] % width == 0 and kernel.shape[-1] % width == 0:
        return kernel
    return kernel._replace(nodes=(*kernel.nodes, Node("copy", (result_id,), kernel.shape)))


def _require_row_major(buffer: Any, shape: Shape) -> None:
    """Tell Halide a buffer's bounds and strides, so that they are constants in the machine code."""
    # Halide numbers its dimensions from the innermost, and NumPy its axes from the outermost.
    for dimension, axis in enumerate(reversed(range(len(shape)))):
        stride = prod(shape[axis + 1 :])
        buffer.dim(dimension).set_bounds(0, shape[axis]).set_stride(stride)
