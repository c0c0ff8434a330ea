"""Build a control-flow graph from a list of jumps, and find its innermost loops.

The method is Steensgaard's loop-nesting forest, with one header for each loop. A loop is a strongly
connected component of the graph: a set of nodes, each of which can reach all the others. Its
*header* is the node by which it is entered. Without the header, any components that are left are
the loops inside it. A loop with none is innermost. The terms are in `loops/__init__.py`.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice, pairwise
from typing import NamedTuple

import networkx as nx

# Each `if` doubles the paths round a loop. With more than this many, they are not listed.
MAX_PATHS = 64


class Jump(NamedTuple):
    """An instruction after which the CPU may not go on to the next, such as a jump or a return.

    Fields:
        end: The place after the instruction.
        target: The place that it goes to, if that is known and is in the same function.
        falls_through: Whether it may also go on to the next instruction.
        is_indirect: Whether it takes its target from a register or a table, as a `switch` does.
    """

    end: int
    target: int | None
    falls_through: bool
    is_indirect: bool = False


class GraphLoop(NamedTuple):
    """An innermost loop. Each node is given as the range of its places.

    Fields:
        nodes: All of its nodes, in the order of their places.
        paths: The nodes of each way round the loop; none if there are more than `MAX_PATHS`.
        has_switch: Whether it can leave by an indirect jump, which may well lead back into it.
    """

    nodes: list[range]
    paths: list[list[range]]
    has_switch: bool


def innermost_loops(jumps: Iterable[Jump], functions: Collection[int] = ()) -> list[GraphLoop]:
    """Find the loops that hold no other loop, in the order of their places.

    Args:
        jumps: Every jump of some code.
        functions: The places at which functions start. No code falls through into one.
    """
    jump_ending_at = {jump.end: jump for jump in jumps}
    graph = _control_flow_graph(jump_ending_at, set(functions))
    switch_ends = {end for end, jump in jump_ending_at.items() if jump.is_indirect}
    loops = []
    for loop in _innermost_components(graph):
        has_switch = any(exit_node.stop in switch_ends for _, exit_node in graph.edges(loop))
        loops.append(GraphLoop(sorted(loop, key=_start), _paths(loop), has_switch))
    return sorted(loops, key=lambda loop: loop.nodes[0].start)


def _control_flow_graph(jump_ending_at: Mapping[int, Jump], functions: set[int]) -> nx.DiGraph:
    """Make a graph whose nodes are ranges of places, with an edge wherever the CPU can go."""
    targets = {jump.target for jump in jump_ending_at.values() if jump.target is not None}
    boundaries = sorted({0} | functions | targets | jump_ending_at.keys())
    node_at = {start: range(start, end) for start, end in pairwise(boundaries)}

    edges = []
    for node in node_at.values():
        jump = jump_ending_at.get(node.stop, Jump(node.stop, target=None, falls_through=True))
        if jump.target in node_at:
            edges.append((node, node_at[jump.target]))
        if jump.falls_through and node.stop in node_at and node.stop not in functions:
            edges.append((node, node_at[node.stop]))
    return nx.DiGraph(edges)


def _innermost_components(graph: nx.DiGraph) -> Iterator[nx.DiGraph]:
    """Yield each innermost loop, as a graph of its own."""
    to_search = _loops_in(graph)
    while to_search:
        loop = to_search.pop()
        # A node that jumps to itself is a loop even if it is the header of a larger one too.
        tight_nodes = list(nx.nodes_with_selfloops(loop))
        for node in tight_nodes:
            yield nx.DiGraph([(node, node)])
        header = _header(loop, graph)
        inner_loops = _loops_in(_subgraph(loop, set(loop) - {header, *tight_nodes}))
        to_search += inner_loops
        if not inner_loops and not tight_nodes:
            yield loop


def _loops_in(graph: nx.DiGraph) -> list[nx.DiGraph]:
    """The outermost loops, which are the strongly connected components that have an edge."""
    loops = []
    for nodes in nx.strongly_connected_components(graph):
        some_node = next(iter(nodes))
        if len(nodes) > 1 or graph.has_edge(some_node, some_node):
            loops.append(_subgraph(graph, nodes))
    return loops


def _subgraph(graph: nx.DiGraph, nodes: set[range]) -> nx.DiGraph:
    """Copy the edges among these nodes. NetworkX's own view of them is far slower to search."""
    in_order = sorted(nodes, key=_start)
    return nx.DiGraph([edge for edge in graph.edges(in_order) if edge[1] in nodes])


def _header(loop: nx.DiGraph, graph: nx.DiGraph) -> range:
    """The first node by which the loop is entered or, if none is known, its first node.

    A node that nothing leads to, and that only falls into the loop, may be the padding that aligns
    some block inside it. So an entry from such a node counts only if there is no other.
    """
    ways_in = [(source, node) for source, node in graph.in_edges(loop) if source not in loop]
    entries = [node for _, node in ways_in]
    sure_entries = [
        node
        for source, node in ways_in
        if graph.in_degree(source) or graph.out_degree(source) > 1 or source.stop != node.start
    ]
    return min(sure_entries or entries or loop, key=_start)


def _paths(loop: nx.DiGraph) -> list[list[range]]:
    """List a loop's simple cycles, each from its earliest node; or none, if there are too many."""
    cycles = list(islice(nx.simple_cycles(loop), MAX_PATHS + 1))
    if len(cycles) > MAX_PATHS:
        return []
    paths = []
    for cycle in cycles:
        first = cycle.index(min(cycle, key=_start))
        paths.append(cycle[first:] + cycle[:first])
    return sorted(paths, key=lambda path: list(map(_start, path)))


def _start(node: range) -> int:
    return node.start
