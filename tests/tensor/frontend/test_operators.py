"""Every operator against PyTorch, on infinities, NaN, zeros, and very large and small numbers."""

import itertools
from functools import cache
from math import inf, nan

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from surrogatelib.core.errors import UserError
from surrogatelib.tensor import TunedProgram, legal_fusions, with_default_tiles
from surrogatelib.tensor.frontend.choosing import RULES
from surrogatelib.tensor.frontend.importing import decompose, import_program, translate

LOWEST = torch.finfo(torch.float32).min
SIZES = [
    0.0,
    1e-42,
    1e-20,
    1e-8,
    1e-3,
    0.5,
    1,
    2,
    3,
    7.3,
    41,
    88.5,
    95,
    1e9,
    1e35,
    -LOWEST,
    inf,
    nan,
]
AWKWARD = torch.tensor([sign * size for size in SIZES for sign in (1, -1)])
PAIRS = torch.cartesian_prod(AWKWARD, AWKWARD).T.contiguous()


class Cases(nn.Module):
    def __init__(self, cases):
        super().__init__()
        self.cases = cases

    def forward(self, *arguments):
        return tuple(self.cases(*arguments).values())


def spoiled(*shape):
    """Along the first axis: ordinary numbers, and then the same with one awkward value in each."""
    generator = torch.Generator().manual_seed(0)
    values = [0.0, inf, -inf, nan, -nan, 1e-30, -1e9]
    x = torch.randn(len(values) * 2, *shape, generator=generator)
    for row, value in enumerate(values * 2):
        x[row].view(-1)[torch.randint(x[row].numel(), (), generator=generator)] = value
    return x


def exact(x, y):
    """These must give PyTorch's very bits."""
    return {
        "arithmetic": (x + y) * y - x / y,
        "mask": x + (1 - y) * -1e9,
        "absorbed": (x + 1e9) - 1e9,
        "down and up": x * 1e-20 * 1e35,
        "up and down": x * 1e35 * 1e-35,
        "too large a constant": x * 1e39,
        "self": (x - x) + (y / y) + y * 0,
        "thirds": x / 3,
        "sign of zero": 1 / -x + 1 / (y * -0.0) + 1 / (y * 0.0),
        "floor": x.abs().floor(),
        "whole powers": x**2 + y**3 + x**-1 + y**-2 + x**1,
        "maximum": torch.maximum(x, y),
        "minimum": torch.minimum(x, y),
        "relu": x.relu(),
        "leaky_relu": functional.leaky_relu(x, 0.1),
        "hardtanh": functional.relu6(x),
        "clamp": x.clamp(y, y + 1),
        "clamp at infinity": x.clamp(-inf, 1e35),
        "orders": (x < y) + 2.0 * (x <= y) + 4.0 * (x > y) + 8.0 * (x >= y) + 16.0 * (x == y),
        "nan test": torch.where(x != x, 0, x),
        "tests": (x == inf) + 2.0 * y.isfinite() + 4.0 * (x >= -inf),
        "nan constant": torch.where(x > y, nan, x).masked_fill(y == 1, -inf),
        "logic": x.logical_and(y) + 2.0 * x.logical_or(y) + 4.0 * x.logical_not(),
        "xor": ((x > 0) ^ (y > 0)) + 2.0 * x.logical_xor(y),
        "bitwise": ~(x > 0) & (y > 0) | (x < -1),
        "sum of truths": ((x > 0) + (y > 0)).float(),
        "filled truth": torch.full_like(x, 5, dtype=torch.bool) * y,
        "padded truth": functional.pad(x > 0, (1, -1), value=3.0) * y,
        "padded": functional.pad(x, (2, 1), value=-inf),
    }


def functions(x, y):
    names = "exp expm1 log log1p tanh sigmoid erf sin cos sqrt rsqrt"
    return {name: getattr(x, name)() for name in names.split()} | {
        "pow": x**y,
        "pow of numbers": torch.cat([2**x, x**1.7, x**-3, x**0, x**0.5, x**-0.5, x**4]),
        "expm1 over x": x.expm1() / x,
        "log of exp": x.clamp(min=-95).exp().log().clamp(max=-1),
        "elu": functional.elu(x),
        "selu": functional.selu(x.clamp(max=1e35)),
        "softplus": functional.softplus(x),
        "alpha": torch.sub(x.clamp(max=1e9), y.abs().clamp(max=1e9), alpha=-2),
        "nan out of a function": torch.where(x.log() != x.log(), 5.0, x.exp() == inf),
    }


def reductions(x):
    row = x[:, 0]
    return {
        "sum": torch.cat([x.sum(1), x.sum(2), x[..., :3].sum(2)], 1),
        "sum of logarithms": x[..., :4].abs().log().sum(2) + x[..., :2].log().sum(2),
        "count": (x > 0).sum(2, dtype=torch.float32),
        "mean": x.mean((1, 2)),
        "mean of ones": (x == x).float().mean(2) == 1,
        "var": x.var(2),
        "norms": torch.linalg.vector_norm(x, 1, 2) + torch.linalg.vector_norm(x, 2, 2),
        "amax": torch.cat([x.amax(1), x.amax(2)], 1),
        "amin": x.amin((1, 2)),
        "max and min": x.max(1).values + x.min(1).values + x[0].max(),
        "max of the lowest": torch.stack([(row * 0 - inf).amax(1), (row * 0 + LOWEST).amax(1)]),
        "any": (x > 2).amax(2) + x.any(1).any(1, keepdim=True),
        "argmax": torch.cat([x.argmax(2), x.floor().argmin(1), (x * 0).argmax(2)], 1),
        "position of the max": x.max(2).indices + x.min(2).indices + x[0].argmax(),
        "softmax": x.softmax(2),
        "log_softmax": x.log_softmax(1),
        "layer_norm": functional.layer_norm(x, x.shape[2:]),
        "group_norm": functional.group_norm(x, 2),
        "instance_norm": functional.instance_norm(x),
        "batch_norm": functional.batch_norm(x, torch.arange(4.0), torch.arange(4.0)),
        "max_pool": functional.max_pool2d(x, 3, 2, 1),
        "max_pool of the lowest": functional.max_pool2d(x * 0 + LOWEST, 3, 2, 1),
        "avg_pool": functional.avg_pool2d(x, 3, 2, 1),
        "adaptive_pool": functional.adaptive_avg_pool2d(x, (2, 1)),
        "adaptive_max_pool": functional.adaptive_max_pool2d(x, (2, 1)),
        "gelu": functional.gelu(x.clamp(-50, 50)) + functional.gelu(x, approximate="tanh"),
    }


def products(x):
    weight, square = torch.arange(-3.0, 13).view(4, 4), x[:, :, :4]
    product = functional.linear(square, weight)
    return {
        "relu of a product": product.relu(),
        "nan in a product": torch.where(product != product, 7.0, product == inf),
        "product of logarithms": square.log() @ weight,
        "by a lone zero": x[:, :, :1] @ torch.zeros(1, 1),
        "by a lone infinity": x[:, :, :1] @ torch.full((1, 1), inf),
        "bmm": torch.bmm(x, x.mT.tanh()),
        "mm": torch.mm(x[:, 0], x[0].T),
        "addmm": torch.addmm(square[:, 0], square[:, 1], weight, beta=2, alpha=3),
        "addmm without its start": torch.addmm(square[:, 0] * nan, square[:, 1], weight, beta=0),
        "convolution": functional.conv1d(x, weight.view(2, 4, 2), padding=1).relu(),
    }


def views(x):
    first, rest = x.split([1, 3], 1)
    order = torch.tensor([2, 0, 2])
    assigned = x.clone()
    assigned[:, 1:3] = first
    assigned[..., -1] = 7
    return {
        "moved": torch.cat([rest, first], 1).permute(2, 0, 1).reshape(-1)[::2],
        "repeated": first.squeeze(1).repeat(1, 2).unsqueeze(0).expand(2, -1, -1).clone(),
        "upsampled": functional.interpolate(x[None], scale_factor=2),
        "alias": torch.ops.aten.alias(x),
        "assigned": assigned,
        "with nothing": torch.cat([x[:0], x[:1].expand(0, 4, 5).sum(0) + x, x.repeat(0, 1, 1)]),
        "reflected": functional.pad(x, (2, 1), mode="reflect").flip(0),
        "selected": x.index_select(1, order).gather(0, order.expand(2, 5, 3).mT),
        "embedded": functional.embedding(order, x[2]),
        "halved": functional.interpolate(x[None, :1], size=(2, 3), mode="bilinear") > -inf,
    }


def masks(q, keep):
    scores = q @ q.mT / 4
    added = {f"{low:g}": scores + (1 - keep) * low for low in (-1e4, -1e9, LOWEST)}
    filled = {f"filled {low:g}": scores.masked_fill(keep == 0, low) for low in (LOWEST, -inf)}
    attend = functional.scaled_dot_product_attention
    return {name: each.softmax(-1) for name, each in (added | filled).items()} | {
        "attention, true or false": attend(q, q, q, keep == 1),
        "attention, lowest": attend(q, q, q, (1 - keep) * LOWEST),
        "attention, infinite": attend(q, q, q, keep.log()),
    }


# Whole numbers, so that the scores are exact, and adding -1e4 rounds them alike.
QUERIES = torch.randint(-2, 3, (1, 2, 6, 8), generator=torch.Generator().manual_seed(0)).float()
GROUPS = {  # each with its arguments, and the relative and absolute tolerances
    exact: (tuple(PAIRS), 0, 0),
    functions: (tuple(PAIRS), 1e-5, 3e-45),
    reductions: ((spoiled(4, 41),), 1e-4, 1e-5),
    products: ((spoiled(4, 5),), 1e-4, 1e-5),
    views: ((spoiled(4, 5),), 0, 0),
    masks: ((QUERIES, torch.ones(6, 6).tril(-1)), 1e-4, 1e-6),  # the first row is all masked
}


@cache
def decomposed(cases):
    return decompose(torch.export.export(Cases(cases), GROUPS[cases][0]))


@pytest.mark.parametrize("cases", GROUPS)
def test_awkward_values_give_what_pytorch_gives(cases):
    arguments, relative, absolute = GROUPS[cases]
    program = translate(decomposed(cases))
    # The more that is fused, the more the compiler could reorder.
    fused = with_default_tiles(program.graph, legal_fusions(program.graph, program.graph.fusible))
    found = TunedProgram(program, fused)(*arguments)
    wrong = {}
    for ours, (name, theirs) in zip(found, cases(*arguments).items(), strict=True):
        assert ours.shape == theirs.shape
        off = ~np.isclose(ours, theirs.float().numpy(), relative, absolute, equal_nan=True)
        if off.any():
            wrong[name] = ours[off][:4].tolist(), theirs.numpy()[off][:4].tolist()
    assert not wrong


def test_those_cases_reach_every_rule():
    nodes = itertools.chain(*(decomposed(cases).graph.nodes for cases in GROUPS))
    reached = {str(node.target).removeprefix("aten.").partition(".")[0] for node in nodes}
    assert RULES.keys() - reached <= {"detach", "_unsafe_view"}  # which PyTorch itself rewrites


def test_a_power_that_is_a_whole_number_is_exact():
    x, y = torch.cartesian_prod(torch.arange(-10.0, 11), torch.arange(7.0)).T.contiguous()
    program = import_program(torch.export.export(Cases(lambda x, y: {"": x**y}), (x, y)))
    found = TunedProgram(program, with_default_tiles(program.graph, frozenset()))(x, y)
    assert found.tolist() == [a**b for a, b in zip(x.tolist(), y.tolist(), strict=True)]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.sum(dtype=torch.bool), "`sum`.* gives torch.bool"),
        (lambda x: x.int() & 3, "gives torch.int32"),
        (lambda x: x.long() * 2**30, "an integer beyond"),
        (lambda x: x.half().float(), "works in torch.float16"),
        (lambda x: x.view(torch.bool), "reinterprets bits"),
        (lambda x: x < torch.full((4,), 0.1, dtype=torch.float64), "works in torch.float64"),
        (lambda x: torch.add(x > 0, x > 1, alpha=-1), "an alpha"),
        (lambda x: torch.arange(4) + 2**30, "a result has an integer beyond"),
    ],
)
def test_what_float32_cannot_stand_for_is_refused(function, message):
    exported = torch.export.export(Cases(lambda x: {"": function(x)}), (torch.ones(4),))
    with pytest.raises(UserError, match=message):
        import_program(exported)
