"""`tune` gives PyTorch's results on fresh inputs, or refuses before it searches."""

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

from surrogatelib import tensor
from surrogatelib.core.errors import UserError
from surrogatelib.tensor.autotune import tune as tuning
from surrogatelib.tensor.autotune.default import with_default_tiles
from surrogatelib.tensor.frontend import choosing
from surrogatelib.tensor.frontend.checking import MismatchError
from tests.tensor.frontend.modules import Function


def export(function, *example):
    return torch.export.export(Function(function), example)


def kinds(result):
    return [each.kind for each in result.warnings if each.kind != "other-processor"]


@pytest.fixture(autouse=True)
def searched(monkeypatch, fix_times):
    """The graphs that were searched. The times are made up, and the unfused configuration wins."""
    graphs = []

    def search(hardware, *_):
        graphs.append(hardware.graph)
        yield with_default_tiles(hardware.graph, frozenset()), 1.0

    torch.manual_seed(0)
    monkeypatch.setattr(tuning, "search_with_model", search)
    fix_times(default=2, tuned=1)
    return graphs


def test_masked_attention_exported_on_zeros_is_right_on_fresh_inputs():
    def attention(q, keep):
        return (q @ q.mT / 4 + (1 - keep[:, None]) * -1e9).softmax(-1) @ q

    result = tensor.tune(export(attention, torch.zeros(2, 8, 16), torch.ones(2, 8)))
    q, keep = torch.randn(2, 8, 16), torch.randint(2, (2, 8)).float()
    np.testing.assert_allclose(result.program(q, keep), attention(q, keep), atol=1e-5)
    assert not kinds(result)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda b, x: b.elementwise("copy", x),  # right at zero, which is all that the example has
        lambda b, x: b.elementwise(
            "sub", b.elementwise("exp", x), 1
        ),  # wrong only in small results
    ],
)
def test_a_wrong_program_is_neither_searched_nor_saved(cli, tmp_path, monkeypatch, searched, wrong):
    monkeypatch.setitem(choosing.RULES, "expm1", wrong)
    torch.export.save(export(torch.expm1, torch.zeros(50)), tmp_path / "m.pt2")
    result = cli("tensor", "tune", tmp_path / "m.pt2", "-o", tmp_path / "out")
    assert (result.status, searched, (tmp_path / "out").exists()) == (2, [], False)
    assert "where PyTorch gives" in result.err


def test_a_winner_that_is_wrong_gives_way_to_the_default(monkeypatch):
    call = tensor.TunedProgram.__call__

    def wrong_if_unfused(program, *arrays):
        return call(program, *arrays) + (not program.configuration.fused)

    monkeypatch.setattr(tensor.TunedProgram, "__call__", wrong_if_unfused)
    result = tensor.tune(export(lambda x: 2 * x + 1, torch.zeros(50)))
    assert kinds(result) == ["winner-failed-check"]
    assert result.program(np.ones(50)).tolist() == [3] * 50


def test_sums_that_cancel_here_and_there_are_not_taken_for_a_fault():
    result = tensor.tune(export(lambda x: x.sum(1), torch.randn(20_000, 40)))
    assert (kinds(result), result.difference < 1e-6) == ([], True)


def test_a_model_whose_results_are_mostly_rounding_is_refused():
    def variance(x):
        return (x * x).mean(1) - x.mean(1) ** 2

    with pytest.raises(MismatchError, match="magnifies the rounding"):
        tensor.tune(export(variance, 1000 + torch.randn(8, 500)))


def test_a_step_that_rounding_tips_now_and_then_is_saved_with_status_1(cli, tmp_path):
    exported = export(lambda x: (300 * x.sum(1)).floor().cos(), torch.randn(20_000, 40))
    torch.export.save(exported, tmp_path / "m.pt2")
    result = cli("tensor", "tune", tmp_path / "m.pt2", "-o", tmp_path / "out")
    assert (result.status, (tmp_path / "out").exists()) == (1, True)


def test_one_tensor_given_twice_is_named_and_then_required(tmp_path):
    x = torch.randn(5)
    torch.export.save(export(lambda a, b: a - 2 * b, x, x), tmp_path / "m.pt2")
    result = tensor.tune(tmp_path / "m.pt2")
    assert kinds(result) == ["tensor-given-twice"]
    result.save(tmp_path / "out")
    tuned = tensor.load_tuned(tmp_path / "out")
    assert tuned(np.ones(5), np.ones(5)).tolist() == [-1] * 5
    with pytest.raises(UserError, match="arguments 1 and 2 differ"):
        tuned(np.ones(5), np.zeros(5))


def test_token_ids_that_were_all_zero_in_the_example_are_tuned_saved_and_checked(tmp_path):
    table = torch.randn(50, 4)

    def likeliest(ids, keep):
        return (table[ids] * keep[:, None]).argmax(1)

    example = torch.zeros(6, dtype=torch.int32), torch.ones(6, dtype=torch.bool)
    tensor.tune(export(likeliest, *example)).save(tmp_path / "out")
    tuned = tensor.load_tuned(tmp_path / "out")
    ids, keep = torch.randint(50, (6,)), torch.randn(6) > 0
    np.testing.assert_array_equal(tuned(ids, keep), likeliest(ids, keep).numpy(), strict=True)
    with pytest.raises(UserError, match="must be from -50 to 49; got 50"):
        tuned([0, 1, 2, 3, 50, 5], keep)


def test_a_model_that_takes_only_some_inputs_is_still_checked_on_random_ones(monkeypatch):
    tables = torch.randn(100), torch.randn(3)

    def priced(categories, x):
        bucket = x.log().long().clamp(0, 2)  # a negative x has no integer logarithm
        return tables[0][categories[0]] + tables[1][categories[1]] + tables[1][bucket] + x.expm1()

    exported = export(priced, torch.tensor([[99] * 8, [2] * 8]), torch.ones(8))
    assert tensor.tune(exported).difference < 1e-6
    monkeypatch.setitem(choosing.RULES, "expm1", lambda b, x: b.elementwise("mul", x, np.e - 1))
    with pytest.raises(MismatchError):
        tensor.tune(exported)


def test_predict_names_an_argument_that_is_never_read(caplog):
    tensor.predict(export(lambda a, b: a + 1, torch.ones(5), torch.ones(5)))
    warnings = [record.args[0] for record in caplog.records if record.name == "surrogatelib"]
    assert [each.kind for each in warnings] == ["unused-argument"]


def test_a_model_exported_on_cuda_is_refused_before_the_search(searched):
    with FakeTensorMode():  # whose tensors have a device, and need no card
        x = torch.empty(5, device="cuda")
    with pytest.raises(UserError, match="exported on cuda"):
        tensor.tune(export(lambda x: x + 1, x))
    assert not searched
