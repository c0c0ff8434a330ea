"""Choose the order of a kernel's loops, which Halide calls the *schedule*.

A schedule changes the speed, but no result. `lowering.py` applies it to the Halide functions of a
*kernel*, a small graph of tensor operations. The kernel's *stages* are the nodes that get loops of
their own, and a stage's *region* is the part of it that one tile needs. A *block* is the group of
elements that a stage computes at once in vector registers (`ir/vectorising.py`).

The result is cut into tiles. For each tile, every stage computes the region that the tile needs
into a scratch buffer, one `RegisterBlock` at a time. All other nodes are inlined. A last tile or
block that would overhang is moved back, so that it overlaps the one before. Only a product with
packed weights (`ir/packing.py`) lets a block overhang, since it must keep to its panels.
"""

from functools import cache
from math import prod
from typing import Any, NamedTuple

import halide as hl

from surrogatelib.tensor.backend.definitions import Func, axis_variables
from surrogatelib.tensor.ir.graph import Node
from surrogatelib.tensor.ir.kernels import Kernel
from surrogatelib.tensor.ir.regions import regions
from surrogatelib.tensor.ir.shapes import Shape
from surrogatelib.tensor.ir.vectorising import (
    LANES,
    NARROW_REGISTERS,
    WIDE_REGISTERS,
    RegisterBlock,
    RegisterBudget,
    lanes_across_terms,
    register_block,
)

# A scratch buffer that is larger than this is allocated once, and not again for each tile.
_MAX_FLOATS_ON_STACK = 4096
_MOVE_BACK = hl.TailStrategy.ShiftInwards
_X86_FEATURES = {
    hl.TargetFeature.SSE41: "sse4.1",
    hl.TargetFeature.AVX: "avx",
    hl.TargetFeature.AVX2: "avx2",
    hl.TargetFeature.FMA: "fma",
    hl.TargetFeature.AVX512: "avx512f",
    hl.TargetFeature.AVX512_Skylake: "avx512vl",
    hl.TargetFeature.AVX512_Cannonlake: "avx512vbmi",
    hl.TargetFeature.AVX512_Zen4: "avx512vbmi2",
}


class StageFunctions(NamedTuple):
    """A stage's Halide function, and the function of its accumulator if it has one."""

    result: Func
    accumulator: Func | None


@cache
def host_target() -> Any:
    """Describe this processor to Halide, with no run-time checks, since every shape is fixed.

    Halide's own variable `HL_JIT_TARGET` may name a processor with fewer features instead.
    """
    target = hl.get_jit_target_from_environment().without_feature(hl.TargetFeature.JIT)
    target = target.with_feature(hl.TargetFeature.NoAsserts)
    return target.with_feature(hl.TargetFeature.NoBoundsQuery)


def required_features() -> list[str]:
    """What an x86 processor needs to run the compiled code, as a C compiler names it."""
    return [name for feature, name in _X86_FEATURES.items() if host_target().has_feature(feature)]


def schedule_kernel(kernel: Kernel, stages: dict[int, StageFunctions]) -> None:
    """Tile and vectorise the functions of a kernel's stages, which are given by node number."""
    nodes = kernel.nodes
    output = stages[len(nodes) - 1].result
    tile_loop = _cut_into_tiles(output, kernel.shape, kernel.tile)
    # A block must fit in the stage's true region, so it is chosen for a lower bound of that.
    smallest_regions = regions(kernel, smallest=True)
    for node_id, stage in stages.items():
        _vectorise(stage, kernel, nodes[node_id], smallest_regions[node_id])
        if stage.result is not output:
            _place_scratch_stage(stage.result, output, tile_loop, smallest_regions[node_id])


def _cut_into_tiles(output: Func, shape: Shape, tile: Shape) -> Any | None:
    """Split each loop into one over tiles and one within a tile, which keeps the axis's variable.

    Returns:
        The variable of the innermost loop over tiles, or None if there is only one tile.
    """
    within_tile = axis_variables(shape)
    over_tiles = []
    for axis, variable in enumerate(within_tile):
        output.bound(variable, 0, shape[axis])
        if tile[axis] < shape[axis]:
            tile_variable = hl.Var(f"tile{axis}")
            output.split(variable, tile_variable, variable, tile[axis], _MOVE_BACK)
            over_tiles.append(tile_variable)
    # Halide lists loops from the innermost outwards.
    output.reorder(*reversed(within_tile), *reversed(over_tiles))
    return over_tiles[-1] if over_tiles else None


def _place_scratch_stage(
    function: Func, output: Func, tile_loop: Any | None, region: Shape
) -> None:
    """Compute a stage once for each tile of the output."""
    if tile_loop is None:
        function.compute_root()
        return
    function.compute_at(output, tile_loop)
    if prod(region) > _MAX_FLOATS_ON_STACK:
        function.hoist_storage_root()


@cache
def register_budget() -> RegisterBudget:
    """How many vectors a block may keep in the registers of this processor."""
    has_wide_vectors = host_target().natural_vector_size(hl.Float(32)) >= LANES
    return WIDE_REGISTERS if has_wide_vectors else NARROW_REGISTERS


def _vectorise(stage: StageFunctions, kernel: Kernel, node: Node, region: Shape) -> None:
    """Compute a stage one block at a time, with the block's accumulators in registers."""
    loops = axis_variables(node.shape)
    if stage.accumulator is not None and lanes_across_terms(kernel.nodes, node):
        # This reduction runs along contiguous memory, and `definitions.py` has vectorised it.
        stage.accumulator.compute_at(stage.result, loops[-1])
        return
    block = register_block(node, region, kernel.block, register_budget())
    # Each block must start where a panel does. `lowering.py` has seen to that for the result.
    # No block passes the last panel, though Halide's own bounds are too loose to prove it.
    if node.has_packed_weights and node is not kernel.nodes[-1]:
        stage.result.align_bounds(loops[block.axis], block.width)
    innermost_loop = _cut_into_blocks(stage.result, loops, block, node.has_packed_weights)
    if stage.accumulator is None:
        return
    stage.accumulator.compute_at(stage.result, innermost_loop).store_in(hl.MemoryType.Stack)
    _accumulate_whole_block(stage.accumulator, loops, block)
    if node.op == "conv" and node.has_channels_last and node.groups > 1:
        # Neighbouring windows overlap. Unrolling the loop across one lets them share their loads.
        input_channel, across, _down = stage.accumulator.rvars()
        stage.accumulator.update().unroll(input_channel).unroll(across)


def _cut_into_blocks(
    function: Func, loops: list[Any], block: RegisterBlock, by_panels: bool
) -> Any:
    """Make a block the innermost loops: a vector along one axis, unrolled along another.

    Args:
        function: A stage's function.
        loops: The variable of each of its axes.
        block: The block.
        by_panels: Whether the blocks are as wide as the panels of packed weights. Each panel is
            then finished with, while it is in the cache, before the next is taken.

    Returns:
        The variable of the innermost loop over blocks.
    """
    lane = hl.Var("lane")
    within_block = [lane]
    along = loops[block.axis]
    over_blocks = loops[::-1]  # Halide lists loops from the innermost outwards.
    if by_panels:
        function.split(along, along, lane, block.width, hl.TailStrategy.RoundUp)
        over_blocks = [*over_blocks[1:], along]
    else:
        function.split(along, along, lane, block.width, _MOVE_BACK)
    if block.rows > 1:
        row = hl.Var("row")
        within_block.append(row)
        function.split(loops[block.row_axis], loops[block.row_axis], row, block.rows, _MOVE_BACK)
        function.unroll(row)
    function.reorder(*within_block, *over_blocks).vectorize(lane)
    return over_blocks[0]


def _accumulate_whole_block(accumulator: Func, loops: list[Any], block: RegisterBlock) -> None:
    """Put the loops over the terms outside the block, so that each step updates all of it."""
    within_block = [loops[block.axis]]
    if block.rows > 1:
        within_block.append(loops[block.row_axis])
    update = accumulator.update()
    update.reorder(*within_block, *accumulator.rvars())
    # An accumulator has two definitions: its starting value, and the update that adds a term.
    for definition in (accumulator, update):
        definition.vectorize(loops[block.axis])
        if block.rows > 1:
            definition.unroll(loops[block.row_axis])
