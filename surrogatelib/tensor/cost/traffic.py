"""Estimate the cycles that a kernel spends moving data, in a model of three levels of cache.

This is the memory part of `work.count_work`. A *kernel* reads its inputs and writes its result,
which are its *stored* tensors, one *tile* of the result at a time. A node's *region* is the part of
it that one tile needs. A *stage* is a node with loops of its own, and each stage but the result
keeps its region in a *scratch* buffer.
"""

from collections.abc import Collection
from math import prod

from surrogatelib.tensor.ir.graph import Nodes
from surrogatelib.tensor.ir.shapes import Shape, ceil_div

# A cache line has 64 bytes, the first level 32 kB, and the second level 1 MB.
_LINE_FLOATS = 16
_LEVEL_1_FLOATS = 2**13
_LEVEL_2_FLOATS = 2**18

# Rough cycles to fetch one line from each level.
_LEVEL_1_CYCLES = 1.0
_LEVEL_2_CYCLES = 2.0
_LEVEL_3_CYCLES = 3.5

# This much of a line is taken to be wasted wherever a region jumps to another place in memory.
_LINES_PER_BREAK = 0.5


def memory_cycles(
    nodes: Nodes, regions: list[Shape], tile_count: int, stage_ids: Collection[int]
) -> dict[int, float]:
    """Count the cycles of the traffic to and from each of a kernel's buffers.

    A stored tensor first comes from the cache that can hold all of the kernel's tensors. Tiles may
    then read its lines again, from a nearer cache if the data are small enough. A scratch buffer
    lives in the cache that can hold what one tile touches.

    Args:
        nodes: The kernel's graph.
        regions: The size of each node's region, for one tile.
        tile_count: The number of tiles.
        stage_ids: The numbers of the kernel's stages.

    Returns:
        The cycles of each input, of the result and of each scratch buffer, by node number.
    """
    result_id = len(nodes) - 1
    inputs = [node_id for node_id, node in enumerate(nodes) if node.op == "input"]
    stored = [*inputs, result_id]
    scratch = [node_id for node_id in stage_ids if node_id != result_id]

    tile_lines = {node_id: _lines_in(regions[node_id], nodes[node_id].shape) for node_id in stored}
    for node in nodes:
        if node.has_packed_weights:  # Their panels are read from end to end, with no waste.
            tile_lines[node.operands[1]] = prod(regions[node.operands[1]]) / _LINE_FLOATS
    for node_id in scratch:
        # The factor 2 is because each line of a scratch buffer is written, and then read.
        tile_lines[node_id] = prod(regions[node_id]) / _LINE_FLOATS * 2
    stored_floats = sum(nodes[node_id].size for node_id in stored)
    floats_per_tile = _LINE_FLOATS * sum(tile_lines.values())
    first_touch_cost = _cycles_per_line(stored_floats)
    within_tile_cost = _cycles_per_line(floats_per_tile)

    cycles = {}
    for node_id in stored:
        floats = nodes[node_id].size
        touched_lines = tile_lines[node_id] * tile_count
        first_touches = min(floats / _LINE_FLOATS, touched_lines)
        repeat_cost = within_tile_cost
        if tile_lines[node_id] * _LINE_FLOATS < floats:
            # Other tiles pass through the rest of the tensor before one returns to a line.
            repeat_cost = max(within_tile_cost, _cycles_per_line(floats))
        repeats = touched_lines - first_touches
        cycles[node_id] = first_touch_cost * first_touches + repeats * repeat_cost
    for node_id in scratch:
        cycles[node_id] = tile_lines[node_id] * tile_count * within_tile_cost
    return cycles


def _lines_in(region: Shape, shape: Shape) -> float:
    """Count the cache lines in a region of a tensor of this shape, with the waste at each jump."""
    # A run is a stretch of the region that is contiguous in memory.
    run_length = 1
    for length, size in zip(reversed(shape), reversed(region), strict=True):
        run_length *= size
        if size < length:
            break
    run_count = prod(region) / run_length
    return run_count * (ceil_div(run_length, _LINE_FLOATS) + _LINES_PER_BREAK)


def _cycles_per_line(floats: float) -> float:
    """The cost of a line from the nearest cache that can hold this many floats."""
    if floats <= _LEVEL_1_FLOATS:
        return _LEVEL_1_CYCLES
    if floats <= _LEVEL_2_FLOATS:
        return _LEVEL_2_CYCLES
    return _LEVEL_3_CYCLES
