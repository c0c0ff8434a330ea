"""Build a control-flow graph from a list of jumps, and find its innermost loops.

The method is Steensgaard's loop-nesting forest, with one header for each loop. A loop is a strongly
connected component of the graph: a set of nodes, each of which can reach all the others. Its
*header* is the node by which it is entered. Without the header, any components that are left are
the loops inside it. A loop with none is innermost. The terms are in `loops/__init__.py`.
"""

from collections.abc import Collection, Iterable, Iterator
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
    """

    end: int
    target: int | None
    falls_through: bool


class GraphLoop(NamedTuple):
    """An innermost loop. Each node is given as the range of its places.

    Fields:
        nodes: All of its nodes, in the order of their places.
        paths: The nodes of each way round the loop; none if there are more than `MAX_PATHS`.
    """

    nodes: list[range]
    paths: list[list[range]]


def innermost_loops(jumps: Iterable[Jump], functions: Collection[int] = ()) -> list[GraphLoop]:
    """Find the loops that hold no other loop, in the order of their places.

    Args:
        jumps: Every jump of some code.
        functions: The places at which functions start. No code falls through into one.
    """
    graph = _control_flow_graph(jumps, set(functions))
    loops = [_with_paths(loop) for loop in _innermost_components(graph)]
    return sorted(loops, key=lambda loop: loop.nodes[0].start)


def _control_flow_graph(jumps: Iterable[Jump], functions: set[int]) -> nx.DiGraph:
    """Make a graph whose nodes are ranges of places, with an edge wherever the CPU can go."""
    jump_ending_at = {jump.end: jump for jump in jumps}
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
    """The first node by which the loop is entered or, if none is known, its first node."""
    entries = [node for node in loop if graph.in_degree(node) > loop.in_degree(node)]
    return min(entries or loop, key=_start)


def _with_paths(loop: nx.DiGraph) -> GraphLoop:
    """List a loop's simple cycles, each starting from its earliest node."""
    cycles = list(islice(nx.simple_cycles(loop), MAX_PATHS + 1))
    paths = []
    if len(cycles) <= MAX_PATHS:
        for cycle in cycles:
            first = cycle.index(min(cycle, key=_start))
            paths.append(cycle[first:] + cycle[:first])
    paths.sort(key=lambda path: list(map(_start, path)))
    return GraphLoop(sorted(loop, key=_start), paths)


def _start(node: range) -> int:
    return node.start
