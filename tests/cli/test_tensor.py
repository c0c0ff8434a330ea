import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import surrogatelib
from surrogatelib import tensor
from surrogatelib.core.errors import UserError
from surrogatelib.core.machine import cpu_name
from surrogatelib.tensor.autotune import tune as tuning
from surrogatelib.tensor.autotune.default import with_default_tiles
from surrogatelib.tensor.cost import adapting
from surrogatelib.tensor.cost.model import load_cost_model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 16)).eval()
    path = tmp_path_factory.mktemp("exported") / "model.pt2"
    torch.export.save(torch.export.export(module, (torch.randn(48, 32),)), path)
    return module, path


def test_predict_lists_kernels_and_names_its_cpu(cli, saved):
    result = cli("tensor", "predict", saved[1])
    assert result.out.startswith("kernel,microseconds\n1:matmul")
    assert all(0.3 < float(row["microseconds"]) < 50 for row in result.rows)
    assert load_cost_model().cpu in result.err


def test_a_tuned_program_runs_without_torch_and_refuses_damage(cli, saved, tmp_path, monkeypatch):
    module, path = saved
    result = cli("tensor", "tune", path, "--seconds", 0.6, "-o", tmp_path / "out")
    times = {row["configuration"]: float(row["microseconds"]) for row in result.rows}
    assert list(times) == ["default", "tuned", "eager PyTorch", "ONNX Runtime"]
    assert (result.status, times["tuned"] <= times["default"]) == (0, True)
    assert "data:image/png" in (tmp_path / "out" / "report.html").read_text()
    script = (
        "import sys, numpy; from surrogatelib.tensor import load_tuned;"
        "print(load_tuned(sys.argv[1])(numpy.ones((32, 48)).T).tolist());"
        "assert 'torch' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "out"])
    np.testing.assert_allclose(json.loads(printed), module(torch.ones(48, 32)).detach(), atol=1e-5)

    with pytest.raises(UserError, match=r"argument 1 has the shape \(2, 32\), not \(48, 32\)"):
        tensor.load_tuned(tmp_path / "out")(np.ones((2, 32)))
    with monkeypatch.context() as patch, pytest.raises(UserError, match="pip install"):
        patch.setitem(sys.modules, "halide", None)
        tensor.load_tuned(tmp_path / "out")(np.ones((48, 32)))
    header = json.loads((stored := tmp_path / "out" / "configuration.json").read_text())
    header["configuration"]["tiles"][0][1][0] += 1
    for change, message in [({}, "damaged"), ({"format_version": 99}, "newer")]:
        stored.write_text(json.dumps(header | change))
        with pytest.raises(UserError, match=message):
            tensor.load_tuned(tmp_path / "out")


def test_a_winner_that_loses_the_fresh_timing_is_dropped_even_after_ctrl_c(
    saved, monkeypatch, fix_times
):
    def lucky(hardware, *_):
        yield with_default_tiles(hardware.graph, frozenset()), 0.001
        raise KeyboardInterrupt

    monkeypatch.setattr(tuning, "search_with_model", lucky)
    fix_times(default=10, tuned=11)
    result = tensor.tune(saved[1])
    assert result.microseconds == result.default_microseconds == pytest.approx(10)
    assert result.kernels.equals(tensor.predict(saved[1]))


def test_a_saved_tuning_is_loaded_with_its_tables_and_its_program(
    saved, tmp_path, monkeypatch, fix_times, drawn_figures
):
    def unfused_wins(hardware, *_):
        yield with_default_tiles(hardware.graph, frozenset()), 1.0

    monkeypatch.setattr(tuning, "search_with_model", unfused_wins)
    fix_times(default=10, tuned=8)
    result = tensor.tune(saved[1])
    result.save(tmp_path / "first")
    surrogatelib.load_result(tmp_path / "first").save(tmp_path / "second")
    loaded = surrogatelib.load_result(tmp_path / "second")

    assert isinstance(loaded, tensor.Tuning)
    assert "1.25× as fast" in loaded.verdict
    assert (loaded.search, loaded.warnings) == (result.search, result.warnings)
    assert loaded.kernels.equals(result.kernels)
    assert loaded.default_kernels.equals(result.default_kernels)
    assert loaded.report() == result.report()
    assert loaded.subject.program == saved[1].name
    assert "float32" in loaded.subject.inputs
    assert str(saved[1].parent) not in loaded.report()
    assert drawn_figures
    assert loaded.program.configuration == result.program.configuration
    assert loaded.program.provenance["microseconds"] == pytest.approx(8)


def test_adapting_follows_a_slower_processor(cli, saved, tmp_path, monkeypatch):
    shipped = load_cost_model()
    monkeypatch.setattr(
        adapting, "time_kernels", lambda kernels, steady: 3 * shipped.predict(kernels)
    )
    monkeypatch.setattr("surrogatelib.techniques.adaptation.result.Adaptation.report", lambda _: "")
    curve = "surrogatelib.techniques.adaptation.learning_curve.AdaptationCurve"
    monkeypatch.setattr(f"{curve}.measure", lambda _: [])  # which would retrain ten times more
    result = cli("tensor", "adapt", "--kernels", 700, "-o", tmp_path / "slow")
    before, after = (float(row["test_mape"]) for row in result.rows)
    assert (before, after < 0.1) == (pytest.approx(2 / 3, abs=0.01), True)
    assert surrogatelib.load(tmp_path / "slow").cpu == cpu_name()
    slow, usual = (
        tensor.predict(saved[1], model=m).microseconds for m in (tmp_path / "slow", None)
    )
    assert 2 < slow.sum() / usual.sum() < 4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("predict absent.pt2", "absent.pt2: no such file"),
        ("predict notes.txt", "notes.txt: not an exported program"),
        ("predict weights.pt2", "weights.pt2: PyTorch cannot load it"),
        ("predict weights.pt2 --model kept", "not a stored surrogate"),
        ("tune weights.pt2 --seconds nan -o out", "seconds must be more than 0"),
        ("tune weights.pt2 -o kept", "holds report.html"),
        ("export kept -o model", "configuration.json"),
        ("export kept -o 2nd", "no name for a C function"),
        ("export kept -o free", "already has a meaning in C"),
        ("export kept -o mine", "mine.h"),
        ("adapt --kernels 5 -o out", "must be from"),
    ],
)
def test_bad_input_gets_a_message(cli, write, words, message):
    write("notes.txt", "text")
    write("mine.h", "int mine;")
    write("kept/report.html", "mine")
    torch.save({"weight": torch.ones(1)}, "weights.pt2")
    result = cli("tensor", *words.split())
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert "Traceback" not in result.err
