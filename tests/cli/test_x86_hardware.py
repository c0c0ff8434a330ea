import platform
import sys

import pytest

from surrogatelib.core.metrics import mape
from surrogatelib.core.running.caching.cache import open_cache
from surrogatelib.x86 import LlvmMca, Profiler, load_blocks, load_model
from surrogatelib.x86.datasets import has_bhive
from surrogatelib.x86.models import flow
from surrogatelib.x86.models.shipped import SHIPPED_MODELS, load_start
from surrogatelib.x86.workflows import timed_blocks

on_x86_linux = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it runs machine code"
)


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    for name in ("_WARM_START_SCHEDULES", "_FROM_SCRATCH_SCHEDULES"):
        monkeypatch.setattr(flow, name, {10: flow.Schedule(5, 32, 0.004)})


@pytest.fixture(scope="module")
def timed():
    return load_blocks("timed")


@on_x86_linux
def test_measure_answers_each_row_in_its_place(cli):
    result = cli("x86", "measure", "-", stdin="480fafc1\n0f05\nzz\n31c948f7f1\n4801c3\n")
    assert list(result.rows[0]) == ["block", "cycles_per_iteration", "spread", "reason"]
    assert [bool(row["cycles_per_iteration"]) for row in result.rows] == [1, 0, 0, 0, 1]
    assert [bool(row["spread"]) for row in result.rows] == [1, 0, 0, 0, 1]
    assert [row["reason"][:7] for row in result.rows] == ["", "refused", "not hex", "crashed", ""]
    assert "<stdin>:2: refused: a system call" in result.err
    assert result.status == 2


@on_x86_linux
def test_measure_drops_a_closing_jump_and_refuses_any_other(cli):
    loop = "480fafc1ffc975f8"  # imul rax, rcx; dec ecx; jne to the start
    result = cli("x86", "measure", "-", stdin=f"{loop}\n7500{loop}\nebfe\n")
    assert (result.rows[0]["block"], result.rows[0]["reason"]) == (loop, "")
    assert float(result.rows[0]["cycles_per_iteration"]) > 0
    assert [row["reason"][:17] for row in result.rows[1:]] == ["refused: a branch"] * 2


@on_x86_linux
def test_adapt_host_measures_adapts_and_reports(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(timed_blocks, "_HOST_BLOCKS", 500)
    monkeypatch.setattr(timed_blocks, "_HOST_TRAINING_LOOPS", 150)
    monkeypatch.setattr(timed_blocks, "_HOST_TEST_LOOPS", 30)
    result = cli("x86", "adapt", "--host", "--cpu", "znver2", "-o", tmp_path / "model")
    assert result.status == 0
    assert [row["model"] for row in result.rows] == ["program", "before", "after", "from scratch"]
    assert load_model(tmp_path / "model").cpu == "znver2"
    assert all(0 < float(row["loop_median"]) != float(row["test_mape"]) for row in result.rows)
    assert "held-out loops, the median error is" in result.err
    # Only llvm-mca's labels are kept: the next run measures afresh.
    with open_cache(LlvmMca("znver2").identity) as labels:
        assert labels.sample(1)
    with open_cache(Profiler().identity) as timings:
        assert not timings.sample(1)


def test_both_formats_give_one_surrogate_that_predict_can_use(cli, timed, tmp_path):
    sample = timed.timings.sample(900, 0)
    rows = [
        (block.hex(), round(8 * cycles) / 8 + 0.125)
        for block, cycles in zip(sample.inputs, sample.labels, strict=True)
    ]
    texts = {
        "per iteration": "block,cycles_per_iteration\n" + "".join(f"{b},{c}\n" for b, c in rows),
        "per 100 iterations": "".join(f"{b},{100 * c}\n" for b, c in rows) + "48,100\n",
    }
    results = []
    for unit, text in texts.items():
        results.append(
            cli("x86", "adapt", "-", "--cpu", "znver3", "-o", tmp_path / unit, stdin=text)
        )
        assert f"took 900 timings in column 2 as cycles {unit}" in results[-1].err
    assert [result.status for result in results] == [0, 2]
    assert "<stdin>:901: the instruction at byte 0 is truncated" in results[1].err
    assert results[0].out == results[1].out
    errors = {row["model"]: float(row["test_mape"]) for row in results[0].rows}
    assert errors["after"] < 0.8 * min(errors["before"], errors["program"])

    answer = cli("x86", "predict", "-", "--model", tmp_path / unit, stdin="480fafc1\n")
    assert float(answer.rows[0]["cycles_per_iteration"]) == pytest.approx(3, rel=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "<stdin>: 9 distinct timed blocks are too few"),
        (["--cpu", "haswel"], "no CPU called 'haswel'"),
        (["--unit", "cycles_per_iteration", "--model", "nowhere"], "as cycles per iteration"),
        (["--drift-penalty", "nan"], "0 or more"),
        (["--model", "nowhere"], "not a shipped model"),
    ],
)
def test_adapt_refuses_before_it_trains(options, message, cli, tmp_path):
    rows = "".join(f"4883c0{n:02x},100\n" for n in range(10 if options else 9))
    result = cli("x86", "adapt", "-", *options, "-o", tmp_path / "m", stdin=2 * rows)
    assert (result.status, message in result.err) == (2, True)
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("model", "cpu", "start"),
    [
        ("pretrained", None, "haswell"),
        ("pretrained", "znver5", "znver4"),
        ("pretrained", "broadwell", "haswell"),
        ("pretrained", "alderlake", "skylake"),
        ("compiled", "znver2", "znver3"),
        ("adapted", "znver3", "skylake"),
    ],
)
def test_adaptation_starts_from_the_most_similar_cpu(model, cpu, start):
    assert load_start(model, cpu).cpu == start


@pytest.mark.parametrize("cpu", SHIPPED_MODELS["adapted"])
def test_adapted_models_know_chains_through_memory(cpu, cli):
    # On these CPUs an addition to memory takes about six cycles to come round; llvm-mca says one.
    # A copy from [rdi] to [rsi] is such a chain too when timed, but one to the stack is not.
    blocks = "48830701\n488b07488906\n488b0748890424\n"
    result = cli("x86", "predict", "-", "--model", "adapted", "--cpu", cpu, stdin=blocks)
    cycles = [float(row["cycles_per_iteration"]) for row in result.rows]
    assert cycles == pytest.approx([6, 5, 1], rel=0.3)


@pytest.mark.skipif(not has_bhive(), reason="it needs BHive")
@pytest.mark.parametrize("cpu", SHIPPED_MODELS["adapted"])
def test_adapted_models_halve_llvm_mcas_error(cpu):
    test = load_blocks("bhive", cpu).timings.split()[2].sample(1000, 0)
    simulated = LlvmMca(cpu)(test.inputs).values
    test = test.where(simulated > 0)
    simulated = simulated[simulated > 0]
    adapted = load_model("adapted", cpu).predict(test.inputs)
    assert mape(adapted, test.labels) < mape(simulated, test.labels) / 2


def test_the_shipped_timings_are_of_bundled_blocks(timed, bundled):
    assert len(set(timed.blocks) & set(bundled)) == len(timed.blocks) >= 30_000
    assert timed.cycles_per_iteration.min() > 0
    assert timed.cpu in timed.description
