import random

import pytest

from surrogatebook.studies.tensor.sampling import random_fusion
from surrogatelib.tensor import load_graphs
from surrogatelib.tensor.ir.building import ProgramBuilder
from surrogatelib.tensor.ir.fusion import MAX_OPERATIONS, MAX_STAGES, legal_fusions, partition
from surrogatelib.tensor.ir.graph import Node
from surrogatelib.tensor.ir.kernels import Kernel, stages
from surrogatelib.tensor.ir.regions import regions
from surrogatelib.tensor.ir.shapes import reshape_groups
from surrogatelib.tensor.ir.twins import flipped, twins


def product(n):
    square = Node("input", (), (n, n))
    return square, square, Node("matmul", (0, 1), (n, n))


def test_a_fused_node_is_repeated_in_each_kernel_that_needs_it():
    builder = ProgramBuilder()
    shared = builder.elementwise("exp", builder.argument((8,)))
    graph = builder.finish(
        [builder.elementwise("neg", shared), builder.elementwise("abs", shared)]
    ).graph
    subgraphs = partition(graph, {shared.node_id}).values()
    ops = [[node.op for node in subgraph.nodes] for subgraph in subgraphs]
    assert ops == [["input", "exp", "neg"], ["input", "exp", "abs"]]
    assert len(partition(graph, set())) == 3


def test_a_sum_is_not_fused_through_padding():
    builder = ProgramBuilder()
    total = builder.reduce("sum", builder.argument((8, 8)), [0])
    padded = builder.pad(total, [(1, 1)])
    graph = builder.finish([builder.elementwise("neg", padded)]).graph
    assert legal_fusions(graph, graph.fusible) == {padded.node_id}


@pytest.mark.parametrize("name", list(load_graphs())[::8])
def test_random_fusions_give_kernels_that_can_run_in_turn(name):
    graph = load_graphs()[name]
    rng = random.Random(0)
    for _ in range(20):
        fused = random_fusion(graph, rng)
        ready = {node_id for node_id, node in enumerate(graph.nodes) if node.op == "input"}
        for root, (nodes, sources) in partition(graph, fused).items():
            assert ready >= {source.node_id for source in sources}
            assert sum(bool(node.operands) for node in nodes) <= MAX_OPERATIONS
            assert len(stages(nodes)) <= MAX_STAGES + 1
            ready.add(root)
        assert ready >= set(graph.outputs)


def test_regions_are_those_worked_out_by_hand():
    assert regions(Kernel(product(64), (4, 16))) == [(4, 64), (64, 16), (4, 16)]
    image, weights = Node("input", (), (1, 8, 21, 21)), Node("input", (), (6, 8, 3, 3))
    strided = Node("conv", (0, 1), (1, 6, 10, 10), (2, 2, 1, 1, 1))
    sizes = regions(Kernel((image, weights, strided), (1, 2, 1, 5)))
    assert sizes[:2] == [(1, 8, 3, 11), (2, 8, 3, 3)]
    assert reshape_groups((6, 1, 4, 5), (2, 3, 20)) == [([0], [0, 1]), ([2, 3], [2])]


def test_a_slice_of_whole_rows_is_read_in_place():
    builder = ProgramBuilder()
    rows = builder.slice(builder.argument((8, 5)), 0, slice(2, 4))
    columns = builder.slice(rows, 1, slice(1, 3))
    graph = builder.finish([builder.elementwise("neg", columns)]).graph
    ((nodes, sources),) = partition(graph, graph.fusible).values()
    assert ([node.op for node in nodes], sources) == (["input", "slice", "neg"], ((0, 10),))


def test_the_middle_layers_of_a_stack_are_twins():
    builder = ProgramBuilder()
    layers = [builder.argument((8,))]
    for _ in range(12):
        layers.append(builder.elementwise("exp", layers[-1]))
    graph = builder.finish(layers[-1:]).graph
    assert twins(graph)[6] == set(range(4, 10))
    assert flipped(graph, frozenset({1, 5}), 5) == {1}
