import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import surrogatelib
from surrogatelib import Examples, UserError
from surrogatelib.core import mape, relative_errors
from surrogatelib.x86 import (
    SHIPPED_MODELS,
    BlockGuard,
    Bottleneck,
    Flow,
    Simulator,
    assemble,
    bundled_loops,
    load_model,
    load_table,
)
from surrogatelib.x86.models.error_bars import without_error_bars
from surrogatelib.x86.models.wide_coverage import known_blocks
from surrogatelib.x86.simulator.probing.enumeration import examples


@pytest.fixture(scope="module")
def loops():
    blocks = bundled_loops("test")[::5]
    return Examples(blocks, Simulator()(blocks).values)


@pytest.mark.parametrize("name", ["compiled", "pretrained"])
def test_shipped_models_are_close_on_loops_from_other_sources(name, loops):
    assert mape(load_model(name).predict(loops.inputs), loops.labels) < 0.02


@pytest.mark.parametrize("name", ["compiled", "pretrained"])
@pytest.mark.parametrize(("cpu", "latency"), [("haswell", 5), ("skylake", 4), ("znver4", 4)])
def test_a_chain_is_never_quicker_than_its_latencies(name, cpu, latency):
    counts = np.array([1, 2, 4, 16, 300])
    blocks = [assemble("vfmadd213ps ymm0, ymm1, ymm2") * count for count in counts]
    ratios = load_model(name, cpu).predict(blocks) / (latency * counts)
    assert ((ratios > 0.98) & (ratios < 1.1)).all()


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_only_what_the_cpu_lacks_is_unseen(name):
    instructions = list(examples().values())
    known = known_blocks(instructions, load_table("default", "skylake"))
    plain = [code for code in known if len(code) > 3][::7]
    assert len(plain) > 300
    assert len(load_model(name, "skylake").explain(plain).unseen) < 5  # a few are jumps or calls
    wide = [assemble("vmulps zmm0, zmm0, zmm1")]
    assert load_model(name, "skylake").explain(wide).unseen == {0: ["vmulps"]}


def test_intervals_hold_about_their_share_and_are_not_wide(loops):
    low, high = load_model().predict_interval(loops.inputs, 0.9)
    assert 0.82 < np.mean((low <= loops.labels) & (loops.labels <= high)) < 0.97
    assert np.median((high - low) / loops.labels) < 0.02


def test_the_guard_leaves_few_rows_beyond_its_tolerance(loops):
    model = load_model()
    assert np.mean(relative_errors(model.predict(loops.inputs), loops.labels) > 0.05) > 0.02
    answers = BlockGuard(model, tolerance=0.05, interval=0.9)([*loops.inputs, b"\x48"])
    is_simulated = answers.is_simulated[:-1]
    assert np.mean(relative_errors(answers.values[:-1], loops.labels) > 0.05) <= 0.01
    assert 0.02 < is_simulated.mean() < 0.4
    assert (loops.labels[is_simulated] == answers.interval[:-1][is_simulated].T).all()
    assert (list(answers.errors), answers.is_simulated[-1]) == ([len(loops)], False)


def test_the_command_adds_its_columns_and_keeps_bad_rows_in_place(cli):
    text = "480fafc1\nzz\n4801c3\n"
    result = cli("x86", "predict", "-", "--interval", 0.99, "--tolerance", 0.05, stdin=text)
    good, bad, _ = result.rows
    assert float(good["cycles_per_iteration_low"]) < 3.03 < float(good["cycles_per_iteration_high"])
    assert (good["source"], result.status) == ("surrogate", 2)
    assert list(bad.values()) == ["zz", "", "", "", "", ""]
    strict = cli("x86", "predict", "-", "--tolerance", 1e-9, stdin=text).rows[0]
    assert (strict["source"], strict["cycles_per_iteration"]) == ("program", "3.030")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--interval", 90], "between 0 and 1"),
        (["--tolerance", 0], "must be a positive number"),
        (["--tolerance", 0.05, "--model", "adapted"], "not one that was adapted"),
    ],
)
def test_a_request_that_cannot_be_met_prints_no_row(options, message, cli):
    result = cli("x86", "predict", "-", *options, stdin="4801c3\n")
    assert (result.status, result.out, message in result.err) == (2, "", True)


def test_a_surrogate_without_error_bars_says_how_to_get_them():
    model = load_model()
    with pytest.raises(UserError, match="no error bars"):
        replace(model, weights=without_error_bars(model.weights)).predict_interval([b"\x90"])


@pytest.mark.parametrize("kind", [Bottleneck, Flow])
def test_a_model_with_a_table_is_stored_whole_and_can_learn_a_quicker_cpu(kind, bundled, tmp_path):
    table = load_table()
    blocks = [block for block in bundled[:900] if len(block) < 30]
    training, validation, test = Examples(blocks, Simulator(table)(blocks).values).split()
    trained = kind(table=table, width=16, epochs=15).fit(training, validation, 0)
    trained.save(tmp_path / "model")
    loaded = surrogatelib.load(tmp_path / "model")
    assert mape(loaded.predict(test.inputs), test.labels) < 0.1
    assert np.array_equal(
        loaded.predict_interval(test.inputs), trained.predict_interval(test.inputs)
    )

    halved = [Examples(part.inputs, part.labels / 2) for part in (training, validation, test)]
    quicker = loaded.retrain(*halved[:2], surrogatelib.Retraining("quicker", stop=12))
    assert mape(quicker.predict(test.inputs), halved[2].labels) < 0.15


def test_predicting_from_hex_imports_no_heavy_package(write):
    load_model().predict([b"\x90"])  # which compiles its kernels, if nothing has yet
    script = (
        "import sys; from surrogatelib.cli import main; main(['x86', 'predict', sys.argv[1]]);"
        "print({'numba', 'torch', 'pandas', 'onnxruntime'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, write("blocks.hex", "480fafc1\n")]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert printed.splitlines()[-1] == "set()"
