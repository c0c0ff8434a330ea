"""Plan where each tensor of a program lies in memory, for running it here and for exporting it.

A *kernel* is a piece of the program that is compiled as one function. It is known by its *root*,
the node that it stores, and it reads its *sources*. A *slot* is a flat buffer, which several nodes
may use in turn.
"""

from math import prod
from typing import NamedTuple

from surrogatelib.tensor.ir.fusion import Configuration, partition
from surrogatelib.tensor.ir.graph import Graph
from surrogatelib.tensor.ir.kernels import Kernel
from surrogatelib.tensor.ir.packing import packed_shape, panel_widths
from surrogatelib.tensor.ir.shapes import Shape
from surrogatelib.tensor.ir.vectorising import RegisterBudget


class Contents(NamedTuple):
    """What a slot holds: a node, in panels of some width if it is a weight that is packed."""

    node_id: int
    panel_width: int | None = None


class Place(NamedTuple):
    """An array of this shape, which begins at the element `start` of a slot."""

    slot: int
    start: int
    shape: Shape


class KernelCall(NamedTuple):
    """A kernel, with the place of each of its inputs, and last of its result."""

    kernel: Kernel
    places: list[Place]


class MemoryPlan(NamedTuple):
    """The buffers of a program in one configuration, and the calls that use them.

    Fields:
        slot_sizes: The floats in each slot.
        slot_of: The slot of each input and of each stored node.
        calls: The call of each kernel, by its root, in the order in which they run.
    """

    slot_sizes: list[int]
    slot_of: dict[Contents, int]
    calls: dict[int, KernelCall]


def buffer_shapes(kernel: Kernel, budget: RegisterBudget) -> list[Shape]:
    """The shape in memory of each of a kernel's inputs, and last of its result."""
    inputs = [node for node in kernel.nodes if node.op == "input"]
    widths = _input_widths(kernel, budget)
    shapes = [packed_shape(node.shape, width) for node, width in zip(inputs, widths, strict=True)]
    return [*shapes, kernel.shape]


def plan_memory(graph: Graph, configuration: Configuration, budget: RegisterBudget) -> MemoryPlan:
    """Give a slot to each input and each stored node, as a register allocator would.

    A slot is used again as soon as its last reader has run, while it is still in the cache. The
    slots of the program's inputs and results are never given away.
    """
    subgraphs = partition(graph, configuration.fused)
    # Kernels are listed in running order, so the last reader overwrites the others here.
    last_reader = {
        source.node_id: root for root, subgraph in subgraphs.items() for source in subgraph.sources
    }
    plan = MemoryPlan(slot_sizes=[], slot_of={}, calls={})
    free_slots: list[int] = []

    for root, (nodes, sources) in subgraphs.items():
        kernel = configuration.kernel(root, nodes)
        *input_shapes, result_shape = buffer_shapes(kernel, budget)
        widths = _input_widths(kernel, budget)
        places = []
        for (node_id, offset), width, shape in zip(sources, widths, input_shapes, strict=True):
            slot = _slot_for(plan, graph, Contents(node_id, width), free_slots=[])
            places.append(Place(slot, offset, shape))
        places.append(Place(_slot_for(plan, graph, Contents(root), free_slots), 0, result_shape))
        plan.calls[root] = KernelCall(kernel, places)
        # Free the sources only now, so that a kernel never writes over its own input.
        for node_id in dict.fromkeys(source.node_id for source in sources):
            is_intermediate = node_id in subgraphs and node_id not in graph.outputs
            if is_intermediate and last_reader[node_id] == root:
                free_slots.append(plan.slot_of[Contents(node_id)])

    for node_id, node in enumerate(graph.nodes):
        if node.op == "input" and node_id not in last_reader:  # It is an unused argument.
            _slot_for(plan, graph, Contents(node_id), free_slots=[])
    return plan


def _slot_for(plan: MemoryPlan, graph: Graph, contents: Contents, free_slots: list[int]) -> int:
    """Find the slot that has these contents, or else give them a free one or a new one."""
    if contents not in plan.slot_of:
        if free_slots:
            slot = free_slots.pop()
        else:
            slot = len(plan.slot_sizes)
            plan.slot_sizes.append(0)
        shape = packed_shape(graph.nodes[contents.node_id].shape, contents.panel_width)
        plan.slot_sizes[slot] = max(plan.slot_sizes[slot], prod(shape))
        plan.slot_of[contents] = slot
    return plan.slot_of[contents]


def _input_widths(kernel: Kernel, budget: RegisterBudget) -> list[int | None]:
    """The width of the panels of each of a kernel's inputs, or None if it is not packed."""
    widths = panel_widths(kernel, budget)
    return [widths.get(node_id) for node_id, node in enumerate(kernel.nodes) if node.op == "input"]
