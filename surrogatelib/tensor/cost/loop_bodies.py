"""List what the innermost loop of each stage does for one vector: its operations and its loads.

`work.py` counts a kernel's cycles from these lists. A *kernel* is a small graph of tensor
operations. Its *stages* are the nodes with loops and a buffer of their own, and its other
operations are inlined into them. A *lane* is one position in a SIMD vector.

A stage's body holds the stage's own node, and every node that is inlined into it. To find those,
start at the stage and walk back through the operands, as far as the buffers that are loaded.

A load is cheap if the lanes of the vector lie side by side in memory. Otherwise they must be
*gathered*, or loaded one by one. To tell which, the walk carries a *footprint*: the size of the
rectangular part of each node that covers what two neighbouring lanes read.
"""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from surrogatelib.tensor.ir.graph import LEAVES, VIEWS, Node, Nodes
from surrogatelib.tensor.ir.kernels import stages
from surrogatelib.tensor.ir.regions import operand_regions
from surrogatelib.tensor.ir.shapes import Shape, inner_axis, replace_axis
from surrogatelib.tensor.ir.vectorising import lanes_across_terms

# The cost models have no opcodes for these operations. They price each key as its value, an
# operation that takes about as long.
PRICED_AS = {
    "expm1": "exp",
    "log1p": "log",
    "less_equal": "less",
    "unequal": "less",
    "average": "mul",
    "keep": "mul",
    "argmax": "max",
    "gather": "concat",
}

# Rough cycles for one vector. Halide does not vectorise `sin` and `cos`.
_CYCLES = dict.fromkeys((*LEAVES, *VIEWS, "copy"), 0.0) | {
    "concat": 1.0,
    "pad": 2.0,
    "div": 6.0,
    "sqrt": 9.0,
    "rsqrt": 12.0,
    "exp": 14.0,
    "log": 16.0,
    "erf": 16.0,
    "sigmoid": 20.0,
    "tanh": 21.0,
    "pow": 40.0,
    "sin": 300.0,
    "cos": 300.0,
}
# Any other operation costs this much as the stage's own node, and a little less if it is inlined.
_SIMPLE_STAGE_CYCLES = 1.0
_SIMPLE_INLINED_CYCLES = 0.7
_LOAD_CYCLES = 0.5

# Two lanes span 2 elements of memory if they read neighbours, and 3 if they skip one element.
_NEIGHBOURS_SPAN = 2
_STRIDE_2_SPAN = 3
# A load with a stride of 2 takes two whole vectors and a shuffle. That costs about as much as
# gathering this share of the lanes.
_STRIDE_2_GATHERED_SHARE = 0.2


class BodyNode(NamedTuple):
    """A node in the innermost loop of a stage.

    Fields:
        node_id: Its number in the kernel.
        cycles: Its cost for one vector.
        gathered_share: For a load, the share of the lanes that must be loaded one by one.
    """

    node_id: int
    cycles: float = 0.0
    gathered_share: float = 0.0


class _Access(NamedTuple):
    """How a stage reads a node.

    Fields:
        node_id: The node that is read.
        footprint: The size of the part of it that covers what two neighbouring lanes read.
        is_clamped: Whether padding or concatenation clamps the index, which rules out a plain load.
    """

    node_id: int
    footprint: Shape
    is_clamped: bool


@lru_cache(2**12)
def loop_bodies(nodes: Nodes) -> dict[int, list[BodyNode]]:
    """Find the body of each stage, by the stage's number. The stage's own node comes first."""
    return {stage_id: _loop_body(nodes, stage_id) for stage_id in stages(nodes)}


def _loop_body(nodes: Nodes, stage_id: int) -> list[BodyNode]:
    stage_ids = stages(nodes)
    body = [BodyNode(stage_id, _cycles(nodes[stage_id], _SIMPLE_STAGE_CYCLES))]
    pending = _operand_accesses_of_stage(nodes, nodes[stage_id])
    visited = set()
    while pending:
        access = pending.pop()
        node = nodes[access.node_id]
        if access in visited or node.op == "constant":
            continue
        visited.add(access)
        is_loaded = node.op == "input" or access.node_id in stage_ids
        # If all lanes read the same element, the cost is negligible.
        if max(access.footprint) <= 1:
            body.append(BodyNode(access.node_id))
        elif is_loaded:
            body.append(BodyNode(access.node_id, _LOAD_CYCLES, _gathered_share(node, access)))
        else:
            body.append(BodyNode(access.node_id, _cycles(node, _SIMPLE_INLINED_CYCLES)))
        if not is_loaded:
            pending += _operand_accesses(nodes, access)
    return body


def _cycles(node: Node, otherwise: float) -> float:
    return _CYCLES.get(PRICED_AS.get(node.op, node.op), otherwise)


def _operand_accesses_of_stage(nodes: Nodes, stage: Node) -> list[_Access]:
    """How a stage reads its own operands, in one step of its innermost loop."""
    if lanes_across_terms(nodes, stage):
        (operand,) = stage.operands
        return [_Access(operand, _two_lanes(nodes[operand].shape), is_clamped=False)]
    # One iteration reads one term for each lane, though an element may have many terms. So the
    # footprint is one element, plus whatever a second lane adds to the operand's region.
    for_one_lane = operand_regions(nodes, stage, (1,) * len(stage.shape))
    for_two_lanes = operand_regions(nodes, stage, _two_lanes(stage.shape))
    accesses = []
    for operand, smaller, larger in zip(stage.operands, for_one_lane, for_two_lanes, strict=True):
        footprint = tuple(1 + two - one for one, two in zip(smaller, larger, strict=True))
        accesses.append(_Access(operand, footprint, _clamps_lanes(nodes, stage)))
    return accesses


def _operand_accesses(nodes: Nodes, access: _Access) -> list[_Access]:
    """Work out how the operands of an inlined node are read, from how the node is read."""
    node = nodes[access.node_id]
    is_clamped = access.is_clamped or _clamps_lanes(nodes, node)
    footprints = operand_regions(nodes, node, access.footprint)
    return [
        _Access(operand, footprint, is_clamped)
        for operand, footprint in zip(node.operands, footprints, strict=True)
    ]


def _two_lanes(shape: Shape) -> Shape:
    """The region of two elements that are neighbours in memory."""
    axis = inner_axis(shape)
    return replace_axis((1,) * len(shape), axis, min(shape[axis], 2))


def _clamps_lanes(nodes: Nodes, node: Node) -> bool:
    """Whether the node pads, concatenates or gathers along the last axis."""
    if node.op == "gather":
        return node.attributes[0] == inner_axis(node.shape)
    return node.op in ("pad", "concat") and node.shape[-1] > nodes[node.operands[0]].shape[-1]


def _gathered_share(node: Node, access: _Access) -> float:
    """The share of a load's lanes that are fetched one by one."""
    span = access.footprint[inner_axis(node.shape)]
    is_along_memory = prod(access.footprint) == span
    if is_along_memory and span <= _NEIGHBOURS_SPAN and not access.is_clamped:
        return 0.0
    if is_along_memory and span == _STRIDE_2_SPAN:
        return _STRIDE_2_GATHERED_SHARE
    return 1.0
