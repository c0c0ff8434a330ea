"""Find the nodes that play the same part in a program's repeated layers.

A network repeats itself: a transformer has equal layers, and an LSTM has equal steps. What is best
for one of them is best for all. So the autotuner decides once for each set of *twins*, whether they
are fused or stored. That shrinks its search, and equal layers then share their compiled kernels.
"""

from collections.abc import Hashable
from functools import lru_cache

from surrogatelib.tensor.ir.graph import Graph
from surrogatelib.tensor.ir.kernels import canonical_node

# Twins have equal surroundings up to this many edges away.
_RADIUS = 3


@lru_cache(2**7)
def twins(graph: Graph) -> dict[int, frozenset[int]]:
    """For each fusible node, the nodes with equal surroundings, among them itself.

    The method is colour refinement, or the Weisfeiler-Lehman test. Equal nodes start with one
    colour. In each round, nodes keep a common colour only if their neighbours' colours agree too.
    """
    colours = _numbered([canonical_node(node)._replace(operands=()) for node in graph.nodes])
    for _ in range(_RADIUS):
        surroundings = [
            (
                colours[node_id],
                tuple(colours[operand] for operand in node.operands),
                tuple(sorted(colours[consumer] for consumer in graph.consumers[node_id])),
            )
            for node_id, node in enumerate(graph.nodes)
        ]
        colours = _numbered(surroundings)
    by_colour: dict[int, list[int]] = {}
    for node_id in graph.fusible:
        by_colour.setdefault(colours[node_id], []).append(node_id)
    sets = {colour: frozenset(members) for colour, members in by_colour.items()}
    return {node_id: sets[colours[node_id]] for node_id in graph.fusible}


def decisions(graph: Graph) -> list[int]:
    """List the first node of each set of twins, in the graph's order."""
    return [node_id for node_id, members in twins(graph).items() if node_id == min(members)]


def flipped(graph: Graph, fused: frozenset[int], node_id: int) -> frozenset[int]:
    """Store a node and its twins if it was fused, and otherwise fuse them, legal or not."""
    members = twins(graph)[node_id]
    return fused - members if node_id in fused else fused | members


def _numbered(descriptions: list) -> list[int]:
    """Give equal descriptions the same number."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(description, len(numbers)) for description in descriptions]
