"""Count the work in a kernel without running it, by an analytical model of a processor.

A *kernel* is a small graph of tensor operations that computes its result one *tile* at a time. Its
*stages* are the nodes with loops of their own. A stage computes a *block* of elements at once in
vector registers. In a sum or a *product* (a matrix multiplication or a convolution), each element
accumulates many *terms*. A *step* is one iteration of a stage's innermost loop.
`surrogatelib/tensor/__init__.py` has the full glossary.

Counts are in rough cycles of a core that does one vector operation a cycle. The method is:

1. Find the region of each node that one tile needs (`ir/regions.py`).
2. For each stage, count the steps of its innermost loop, and the cycles of one step
   (`loop_bodies.py`).
3. Count the traffic between the caches (`traffic.py`).
4. Combine computing and traffic as the roofline model does (Williams et al., 2009).

Stored cost models were trained on these counts, so those of an existing kernel must not change.
"""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from surrogatelib.tensor.cost.loop_bodies import BodyNode, loop_bodies
from surrogatelib.tensor.cost.traffic import memory_cycles
from surrogatelib.tensor.ir.graph import POOLINGS, PRODUCTS, REDUCTIONS, Node
from surrogatelib.tensor.ir.kernels import Kernel
from surrogatelib.tensor.ir.regions import regions
from surrogatelib.tensor.ir.shapes import Shape, ceil_div
from surrogatelib.tensor.ir.vectorising import (
    ADD_LATENCY,
    LANES,
    lanes_across_terms,
    register_block,
    term_loops,
)

KERNEL_KINDS = ("elementwise", "reduction", "pooling", "matmul", "convolution", "depthwise")

# This is the cost of calling a kernel from Python.
CALL_CYCLES = 3000.0

# A vector that is at most half full costs this fraction of a full vector.
_HALF_VECTOR_COST = 0.6
# This is the cost of adding up the lanes (the elements) of one vector.
_LANE_SUM_CYCLES = 12
# These are the costs of starting a stage's loops for one tile, and of starting a row of blocks.
_STAGE_SETUP_CYCLES = 4
_ROW_SETUP_CYCLES = 2


class StageLoop(NamedTuple):
    """How the innermost loop of a stage runs.

    Fields:
        width: The elements along the vectors that one step takes.
        rows: The rows of such vectors that one step takes.
        blocks: The number of blocks of that shape, over all the tiles.
        steps_per_block: One step for each term, or for each vector of terms.
        overhead: The cycles of the loops around it, over all the tiles.
    """

    width: int
    rows: int
    blocks: int
    steps_per_block: int
    overhead: float

    @property
    def steps(self) -> int:
        """The number of steps in all."""
        return self.blocks * self.steps_per_block

    @property
    def vectors(self) -> int:
        """The number of vectors in one row."""
        return ceil_div(self.width, LANES)


class KernelWork(NamedTuple):
    """The counted cycles of one call of a kernel, by cause.

    Fields:
        overhead: The cycles of the call itself, and of starting loops.
        arithmetic: The cycles of vector operations, loads and stores.
        gathering: The cycles of loading lanes one by one, where they are apart in memory.
        memory: The cycles of moving data between caches.
        tiles: The number of tiles.
        regions: The size of the region of each node that one tile needs.
        loops: How each node that has loops of its own runs, by the node's number.
        node_cycles: Each node's part of the arithmetic, the gathering and the memory traffic.
    """

    overhead: float
    arithmetic: float
    gathering: float
    memory: float
    tiles: int
    regions: list[Shape]
    loops: dict[int, StageLoop]
    node_cycles: list[float]

    @property
    def cycles(self) -> float:
        """The total, in which computing and moving data overlap, so that the slower one dominates.

        The two are combined as the root of their sum of squares. That is a smooth version of the
        roofline model's maximum.
        """
        computing = self.arithmetic + self.gathering
        return self.overhead + (computing**2 + self.memory**2) ** 0.5


@lru_cache(2**8)  # The features and the formula ask for a batch of kernels in turn.
def count_work(kernel: Kernel) -> KernelWork:
    """Count the cycles of one call of a kernel, by an analytical model of a core and its caches.

    The kernel's data are taken to be in the nearest cache that is large enough for them.

    Args:
        kernel: The kernel, with its tile.

    Example:
        >>> matrix = Node("input", (), (192, 192))
        >>> product = (matrix, matrix, Node("matmul", (0, 1), (192, 192)))
        >>> wide = count_work(Kernel(product, tile=(48, 64)))
        >>> narrow = count_work(Kernel(product, tile=(48, 1)))
        >>> narrow.cycles > 5 * wide.cycles
        True
    """
    nodes = kernel.nodes
    node_regions = regions(kernel)
    tiles = prod(
        ceil_div(length, size) for length, size in zip(kernel.shape, kernel.tile, strict=True)
    )
    loops = {}
    node_cycles = [0.0] * len(nodes)
    overhead = CALL_CYCLES
    arithmetic = 0.0
    gathering = 0.0

    for stage_id, body in loop_bodies(nodes).items():
        stage = nodes[stage_id]
        loop = _stage_loop(kernel, stage, node_regions[stage_id], tiles)
        if stage.op in PRODUCTS:
            computing, gathered = _product_step(stage, loop, body)
        else:
            computing, gathered = _other_step(loop, body)
        # The body lists the stage's own node, the nodes inlined into it, and its loads.
        for position, member in enumerate(body):
            node_cycles[member.node_id] += loop.steps * (computing[position] + gathered[position])
        # Each vector of each block is stored once, at one cycle.
        stores = loop.blocks * loop.vectors * loop.rows
        arithmetic += loop.steps * sum(computing) + stores
        gathering += loop.steps * sum(gathered)
        overhead += loop.overhead
        loops[stage_id] = loop

    memory = 0.0
    for node_id, cycles in memory_cycles(nodes, node_regions, tiles, stage_ids=loops).items():
        node_cycles[node_id] += cycles
        memory += cycles
    return KernelWork(
        overhead=overhead,
        arithmetic=arithmetic,
        gathering=gathering,
        memory=memory,
        tiles=tiles,
        regions=node_regions,
        loops=loops,
        node_cycles=node_cycles,
    )


def kernel_kind(kernel: Kernel) -> str:
    """Classify a kernel by its heaviest operation.

    Returns:
        "convolution", "depthwise" (a convolution in groups), "matmul", "pooling", "reduction" or
        "elementwise": the first of these that the kernel has.
    """
    ops = {node.op for node in kernel.nodes}
    if "conv" in ops:
        is_dense = any(node.op == "conv" and node.groups == 1 for node in kernel.nodes)
        return "convolution" if is_dense else "depthwise"
    if "matmul" in ops:
        return "matmul"
    if ops.intersection(POOLINGS):
        return "pooling"
    if ops.intersection(REDUCTIONS):
        return "reduction"
    return "elementwise"


def _stage_loop(kernel: Kernel, stage: Node, region: Shape, tiles: int) -> StageLoop:
    """Describe the loop of a stage that computes a region of this size for each tile."""
    nodes = kernel.nodes
    terms = prod(term_loops(nodes, stage))
    elements = prod(region)
    lanes = lanes_across_terms(nodes, stage)
    # A reduction along contiguous memory fills its vectors with the terms of one element. So each
    # element is a block of its own.
    if lanes:
        return StageLoop(
            width=lanes,
            rows=1,
            blocks=tiles * elements,
            steps_per_block=ceil_div(terms, lanes),
            overhead=_LANE_SUM_CYCLES * tiles * elements,
        )

    block = register_block(stage, region, kernel.block)
    # Along the vector axis, and then along the unrolled axis, count blocks in place of elements.
    length = region[block.axis]
    blocks_per_row = ceil_div(length, block.width)
    if stage.has_packed_weights and length < stage.shape[block.axis] and length % block.width:
        blocks_per_row += 1  # A tile may start in the middle of a panel.
    blocks_per_tile = elements // length * blocks_per_row
    if block.rows > 1:
        height = region[block.row_axis]
        blocks_per_tile = blocks_per_tile // height * ceil_div(height, block.rows)
    row_setup = _ROW_SETUP_CYCLES * elements / length / block.rows
    return StageLoop(
        width=block.width,
        rows=block.rows,
        blocks=tiles * blocks_per_tile,
        steps_per_block=terms,
        overhead=tiles * (_STAGE_SETUP_CYCLES + row_setup),
    )


def _product_step(
    stage: Node, loop: StageLoop, body: list[BodyNode]
) -> tuple[list[float], list[float]]:
    """Count one step of a product: the cycles of computing and of gathering, for each body node.

    Multiply-adds and loads run side by side, so the slower of the two sets the pace.
    """
    multiply_adds = loop.vectors * loop.rows * _vector_cost(loop)
    # In a grouped convolution, each row of the block loads vectors of its own.
    rows_share_vectors = stage.op == "matmul" or stage.groups == 1
    if rows_share_vectors:
        loaded_rows = 1
        # Each row loads only one number to broadcast, which counts as half a load.
        loads = loop.vectors + loop.rows / 2
    elif stage.has_channels_last:
        # Neighbouring windows share most of their pixels, which stay in registers.
        loaded_rows = loop.rows
        loads = loop.vectors * (1 + loop.rows * stage.strides[1] / 2)
    else:
        loaded_rows = loop.rows
        loads = loop.vectors * loop.rows + 1
    computing = [0.0] * len(body)
    # All the computing is charged to the product's own node, which is first in the body.
    computing[0] = max(multiply_adds, loads, ADD_LATENCY)
    gathered = [member.gathered_share * loop.width * loaded_rows for member in body]
    return computing, gathered


def _other_step(loop: StageLoop, body: list[BodyNode]) -> tuple[list[float], list[float]]:
    """Count one step of any other stage: the cycles of computing and of gathering, for each node.

    Here the cycles of the body's nodes add up.
    """
    vectors = loop.vectors
    vector_cost = _vector_cost(loop)
    computing = [member.cycles * vectors * loop.rows * vector_cost for member in body]
    accumulates = loop.steps_per_block > 1
    fewest_cycles = ADD_LATENCY if accumulates else 1
    # A step takes at least `fewest_cycles`. Any shortfall is charged to the stage's own node.
    computing[0] += max(fewest_cycles - sum(computing), 0)
    gathered = [member.gathered_share * loop.width * loop.rows for member in body]
    return computing, gathered


def _vector_cost(loop: StageLoop) -> float:
    return 1.0 if loop.width > LANES // 2 else _HALF_VECTOR_COST
