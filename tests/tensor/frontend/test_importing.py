"""The importer and the lowering together, against PyTorch."""

import random
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from surrogatebook.studies.tensor import zoo
from surrogatebook.studies.tensor.architectures import ARCHITECTURES
from surrogatelib.core.errors import UserError
from surrogatelib.tensor import TunedProgram, default_configuration, import_program, load_graphs
from surrogatelib.tensor.ir.fusion import kernels_of, legal_fusions, with_kernels
from surrogatelib.tensor.ir.kernels import Kernel
from surrogatelib.tensor.ir.layouts import LAYOUTS, laid_out
from surrogatelib.tensor.ir.shapes import ceil_div
from tests.tensor.frontend.modules import Function


def any_configuration(graph, seed, chance=0.85):
    """Tiles and blocks of any size, so that most overhang."""
    rng = random.Random(seed)
    fused = legal_fusions(graph, {node_id for node_id in graph.fusible if rng.random() < chance})

    def any_kernel(nodes):
        tile = tuple(rng.randint(ceil_div(length, 5), length) for length in nodes[-1].shape)
        return Kernel(nodes, tile, rng.choice([(), (rng.randint(1, 5), rng.randint(1, 3))]))

    return with_kernels(graph, fused, any_kernel)


def assert_agrees(module, arguments, program, configuration):
    with torch.no_grad():
        expected = module(*arguments)
    results = TunedProgram(program, configuration)(*arguments)
    if not isinstance(expected, tuple):
        expected = [expected]
        results = [results]
    for ours, theirs in zip(results, expected, strict=True):
        theirs = (theirs.float() if theirs.dtype == torch.bool else theirs).numpy()
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * abs(theirs).max())


def views(x):
    turned = x.permute(2, 0, 1).reshape(5, -1)[1:, ::2]
    joined = torch.cat([x[0], x[-1].exp(), x[1, :2]], 0).flatten()
    padded = functional.pad(x, (2, -1, 0, 3), value=0.5).unsqueeze(0).expand(2, -1, -1, -1)
    return turned, joined, padded, x, x.chunk(2, 2)[1].amin((0, 2))


def arithmetic(x, y):
    chosen = torch.where((x > y) | (x < -1), x.sin(), (y.abs() + 1).log1p()).clamp(max=0.8)
    rest = (2 - x) / (y * y + 1) + (x >= 0).float() * y.cos() + (y.abs() + 0.1) ** 1.5
    masked = x.masked_fill(torch.ones(6, 37).triu(2).bool(), -torch.inf).softmax(-1)
    return chosen, torch.add(rest, functional.gelu(x, approximate="tanh"), alpha=3), masked


def reductions(x, v):
    return x.var(1), x.sum(), x.mean((0, 2), keepdim=True), x @ v, v @ v, (90 * x).tanh().amax(2)


def corners(x):
    mask = torch.ones(4, 4).tril().bool() & (torch.arange(4) > 0)  # its first row is all masked
    attended = functional.scaled_dot_product_attention(x, x, x, mask)
    normal = functional.normalize(functional.selu(x), dim=1) + functional.instance_norm(x)
    return attended, normal, ((x > 0) + (x > -1)) * x.max(), x.min(1).values.repeat(2, 1, 3)


def poolings(x):
    return (
        functional.max_pool2d(x, 3, 2, ceil_mode=True),
        functional.max_pool2d(x, 2, 3, 1, ceil_mode=True),
        functional.avg_pool2d(x, (3, 2), 2, 1, ceil_mode=True),
        functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
    )


def convolutions():
    return nn.Sequential(
        nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2),
        nn.MaxPool2d(3, 2, 1),
        nn.Upsample(scale_factor=3),
        nn.AvgPool2d(2, padding=1),
        nn.Flatten(2),
        nn.Conv1d(6, 3, 4, stride=3),
    )


class Images(nn.Module):
    """Wide enough to have its channels last, with each operation that can keep them there."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 20, 3, stride=2, padding=1, padding_mode="reflect")
        self.depthwise = nn.Conv2d(20, 20, (3, 5), stride=(1, 2), padding=2, groups=20)
        self.dense = nn.Conv2d(20, 35, (2, 3), padding=(1, 2), dilation=(1, 2), bias=False)
        self.mix = nn.Linear(35, 35)
        self.up = nn.ConvTranspose2d(35, 10, 3, stride=2, padding=1, output_padding=1)

    def forward(self, x):
        dense = self.dense(self.depthwise(self.stem(x).relu()).tanh())
        mixed = self.mix(dense.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) * dense.mean((2, 3), True)
        pooled = functional.max_pool2d(torch.cat([mixed, dense[:, 3:9]], 1), 3, 2, 1)
        resized = functional.interpolate(pooled, scale_factor=1.7, mode="bilinear")
        return self.up(mixed), resized, functional.interpolate(dense, scale_factor=2).amax(1)


def transposed_convolutions():
    return nn.Sequential(
        nn.ConvTranspose2d(4, 6, (4, 3), (2, 3), padding=(1, 0), output_padding=(0, 2), groups=2),
        nn.ConvTranspose2d(6, 3, 2, stride=(3, 1), padding=(0, 1), dilation=2),
        nn.Flatten(2),
        nn.ConvTranspose1d(3, 2, 5, stride=4, padding=3, output_padding=1),
    )


def resizing(x):
    resize = functional.interpolate
    return (
        resize(x, size=(9, 4), mode="bilinear", align_corners=True),
        resize(x, size=(3, 20), mode="bilinear"),
        resize(x, size=(7, 5)),
        resize(x, scale_factor=2.1),
        functional.pad(x, (2, 1, 0, 3), mode="reflect").flip(1, 3),
        functional.pad(x, (1, 4, 2, 0), mode="replicate").roll(2, -1),
    )


CASES = {
    "images": (Images, [(2, 3, 17, 30)]),
    "transposed convolutions": (transposed_convolutions, [(2, 4, 3, 5)]),
    "resizing": (lambda: Function(resizing), [(2, 3, 5, 7)]),
    "poolings": (lambda: Function(poolings), [(1, 2, 8, 5)]),
    "views": (lambda: Function(views), [(3, 4, 5)]),
    "arithmetic": (lambda: Function(arithmetic), [(6, 37), (37,)]),
    "reductions": (lambda: Function(reductions), [(3, 5, 277), (277,)]),
    "corners": (lambda: Function(corners), [(2, 4, 6)]),
    "convolutions": (convolutions, [(2, 4, 13, 19)]),
    "transformer": (lambda: nn.TransformerEncoderLayer(12, 2, 20, batch_first=True), [(2, 7, 12)]),
}


@pytest.mark.parametrize("case", CASES)
def test_operators_at_awkward_shapes_agree_with_pytorch(case):
    torch.manual_seed(0)
    make, shapes = CASES[case]
    module = make().eval()
    arguments = tuple(torch.randn(shape) for shape in shapes)
    program = laid_out(import_program(torch.export.export(module, arguments)), LAYOUTS[-1])
    assert_agrees(module, arguments, program, any_configuration(program.graph, 0))


@pytest.mark.parametrize("name", ["gru-2", "image-2"])
def test_the_default_agrees_with_pytorch(name):
    program = import_program(zoo.export(name))
    assert_agrees(*zoo.make(name), program, default_configuration(program.graph))


@pytest.mark.release
@pytest.mark.parametrize("name", zoo.NAMES[::8])
def test_each_family_agrees_with_pytorch_in_a_random_configuration(name):
    program = laid_out(import_program(zoo.export(name)), LAYOUTS[-1])
    assert_agrees(*zoo.make(name), program, any_configuration(program.graph, name))


def test_the_zoo_is_what_was_shipped():
    assert tuple(load_graphs()) == (*zoo.NAMES, *ARCHITECTURES)
    shapes = [[n.shape for n in g.nodes] for g in load_graphs().values()]
    assert len(set(map(tuple, shapes))) > 90
    made = import_program(zoo.export("mixer-1")).graph
    assert made.nodes[-1].shape == load_graphs()["mixer-1"].nodes[-1].shape


@pytest.mark.parametrize(
    ("module", "argument", "message"),
    [
        (Function(lambda x: x.cumsum(0)), torch.ones(4), "`cumsum` is not supported"),
        (Function(lambda x: x[x > 0] + 1), torch.ones(4), "`indexing` gives a dynamic size"),
        (Function(lambda x: x + 1), torch.ones(4).double(), "torch.float64"),
        (nn.Sequential(nn.Conv3d(1, 1, 1)), torch.ones(1, 1, 2, 2, 2), "`conv3d`.*at Conv3d 0"),
        (nn.LSTM(2, 2), torch.ones(150, 1, 2), "`lstm` unrolls to about 2,550 operations"),
        (Function(lambda x: x[x.argmax()]), torch.ones(4), "makes a Python number"),
        (Function(lambda x: x.sum()), torch.ones(0, 4), "the input .* is empty"),
        (Function(lambda x: x + torch.ones(3)[torch.arange(4)]), torch.ones(4), "fails in PyTorch"),
        (nn.ReLU(inplace=True), torch.ones(4), "an input in place"),
        (nn.BatchNorm1d(4), torch.ones(2, 4), r"model\.eval"),
        (Function(lambda x: x + torch.rand(4)), torch.ones(4), "is random"),
        (Function(lambda x: x.expand(10**5, 10**4) + 1), torch.ones(1, 1), "too large"),
    ],
)
def test_what_is_not_supported_is_named(module, argument, message):
    with pytest.raises(UserError, match=f"(?s)^m.pt2: .*{message}"):
        import_program(torch.export.export(module, (argument,)), "m.pt2")


def test_a_refusal_lists_every_obstacle_once_by_the_name_that_was_written():
    class Awkward(nn.Module):
        def forward(self, x, wide):
            ranked = x.sort().values + x.topk(2).values.sum() + torch.sort(-x).values
            return ranked.exp() + torch.fft.rfft(x).abs().sum() + x.median() + (wide * 2).float()

    exported = torch.export.export(Awkward(), (torch.ones(4), torch.ones(4).double()))
    with pytest.raises(UserError) as refusal:
        import_program(exported)
    message = str(refusal.value)
    assert re.findall("`(.*)`", message) == ["sort", "topk", "fft.rfft", "median"]
    assert "torch.float64" in message
    assert "test_importing.py line" in message


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_image_is_transposed_only_where_it_enters_and_leaves(layout):
    layers = [nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 8, 1)]
    exported = torch.export.export(nn.Sequential(*layers), (torch.ones(1, 8, 6, 6),))
    ops = [node.op for node in laid_out(import_program(exported), layout).graph.nodes]
    assert ops.count("permute") == (2 if layout == "channels last" else 0)


def test_the_steps_of_a_recurrence_share_their_weights_and_their_kernels():
    program = import_program(torch.export.export(nn.LSTM(8, 16), (torch.ones(24, 1, 8),)))
    kernels = kernels_of(program.graph, default_configuration(program.graph))
    assert len(program.weights) < 10
    assert len(set(kernels.values())) < 18


def test_inputs_by_keyword_are_refused_since_their_order_is_not_the_functions():
    with pytest.raises(UserError, match="takes input by keyword"):
        import_program(torch.export.export(nn.ReLU(), (), {"input": torch.ones(2)}))


def test_a_dynamic_shape_is_named():
    dynamic = ({0: torch.export.Dim("batch")},)
    exported = torch.export.export(nn.Linear(3, 3), (torch.ones(5, 3),), dynamic_shapes=dynamic)
    with pytest.raises(UserError, match=r"^the program: axis 0 of input has a dynamic size"):
        import_program(exported)
