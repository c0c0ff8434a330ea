"""Integer and boolean arguments, and indices, against PyTorch."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from surrogatelib.core.errors import UserError
from surrogatelib.tensor import TunedProgram, default_configuration, import_program
from tests.tensor.frontend.modules import Function

TABLE = torch.randn(9, 5, 3, generator=torch.Generator().manual_seed(0))


def compiled(module, *example):
    module = module if isinstance(module, nn.Module) else Function(module)
    program = import_program(torch.export.export(module, example))
    return TunedProgram(program, default_configuration(program.graph))


def integers(n, keep, x):
    return (
        (n * 3 - 7) // 4 + n % 5 - torch.div(n, -3, rounding_mode="trunc") + n.abs().fmod(4),
        keep.cumsum(1) * keep + (n > 2).sum(0) + n.clamp(-1, 2**40),
        1 / (x * 0.3).int().float(),
        torch.where(keep & n.bool(), n, -n).amax(1),
        functional.one_hot(n.abs(), 9),
        torch.full_like(n, 2.5) * 1.0 + (n.abs().to(torch.uint8) > -252),
        TABLE[n] * n.float().mean(),
        TABLE[n, :, keep.long()],
        x[torch.arange(2)[:, None], n % 4],
        x.gather(1, n.abs()[:1] % 4),
    )


def test_integer_arithmetic_and_indexing_give_pytorchs_values_and_types():
    torch.manual_seed(0)
    arguments = torch.randint(-8, 9, (2, 19)), torch.randn(2, 19) > 0, 9 * torch.randn(2, 4)
    results = compiled(integers, *arguments)(*arguments)
    for ours, theirs in zip(results, integers(*arguments), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.numpy().dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)


@pytest.fixture(scope="module")
def embedding():
    return compiled(nn.Sequential(nn.Embedding(10, 4)), torch.zeros(3, dtype=torch.int64))


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([0, 10, 2], r"`embedding` \(at Embedding 0\) must be from 0 to 9; got 10$"),
        ([-1, 1, 2], "from 0 to 9; got -1$"),
        ([0, 1, 2**40], "argument 1 is int64, .* got 1,099,511,627,776"),
        ([0, 1.5, 2], "whole numbers .* got 1.5"),
        ([0, np.nan, 2], "whole numbers .* got nan"),
    ],
)
def test_an_index_out_of_range_is_an_error_and_the_next_call_works(embedding, ids, message):
    with pytest.raises(UserError, match=message):
        embedding(ids)
    (weights,) = embedding.source.weights.values()
    np.testing.assert_array_equal(embedding([9, 0, 3]), weights[[9, 0, 3]])


def test_a_wild_index_reads_only_the_table_even_before_its_check_is_seen():
    program = compiled(lambda x: TABLE[:, 0, 0].gather(0, x.long()), torch.ones(32))
    wild = np.resize([np.nan, np.inf, -np.inf, 3e38, -3e9, 2**31, 9, -1], 32)
    with pytest.raises(UserError, match="must be from"):
        program(wild)
    graph = program.source.graph
    unchecked = replace(program.source, graph=replace(graph, outputs=graph.outputs[:1]), checks=())
    assert np.isin(TunedProgram(unchecked, program.configuration)(wild), TABLE[:, 0, 0]).all()


@pytest.mark.parametrize(
    ("function", "fine", "too_large"),
    [
        (lambda n: n * n, torch.tensor([4095, 3]), [4097, 3]),
        (lambda n: n.sum(), torch.tensor([5, -5, 1]), [2**24 - 1, 2, 3 - 2**24]),
        (lambda n: n + 200, torch.tensor([55, 0], dtype=torch.uint8), [56, 0]),
    ],
)
def test_an_integer_that_would_be_rounded_or_wrapped_is_an_error(function, fine, too_large):
    program = compiled(function, fine)
    assert program(fine).tolist() == function(fine).tolist()
    with pytest.raises(UserError, match="an integer in"):
        program(too_large)
