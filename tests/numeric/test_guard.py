import subprocess
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import surrogatelib
from surrogatelib import Box, UserError
from surrogatelib.core.error_bars import Calibration, ErrorBars
from surrogatelib.core.running.caching.fingerprints import fingerprint
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.numeric import BoostedTrees, Function, PastRuns, Polynomial
from surrogatelib.numeric.guarding.native import compile_rule
from surrogatelib.techniques.analysis.guard_rule import GuardRule

BOX = Box({"x": (0, 1), "y": {"low": 1, "high": 10, "scale": "log"}})
FRESH = BOX.from_unit(np.random.default_rng(7).random((2000, 2)))
SPEC = '[program]\nfunction = "model.py:f"\n[inputs]\nx = [0, 1]\nmetal = ["iron", "tin"]\n'
MODEL = """
def f(x, metal):
    if x > 5:
        raise ValueError("too far")
    return (2 + x) * (3 if metal == "tin" else 1)
"""


def jump(x, y):
    return (5 + x + 0.2 * np.log(y)) * np.where(x > 0.6, 2, 1)


def compile_here(program, box=BOX, model=None, **options):
    options = {"max_error": 1e-6, "max_runs": 600} | options
    return surrogatelib.compile(program, box, [model or BoostedTrees(60)], workers=0, **options)


@pytest.fixture(scope="module")
def surrogate():
    return compile_here(jump).surrogate


def test_the_program_answers_near_a_jump_and_out_of_range(surrogate):
    guard = surrogatelib.guard(surrogate, jump, tolerance=0.05)
    answers = guard.answer(FRESH)
    errors = abs(answers.values / jump(*FRESH.T) - 1)
    assert np.mean(errors > 0.05) <= 0.01
    assert np.mean(answers.sources == "surrogate") > 0.7
    assert not errors[answers.sources == "program"].any()
    assert sum(guard.counts.values()) == len(FRESH)
    odd = guard.answer([[0.2, 3], [0.2, 30], [np.nan, 3]])
    assert odd.sources.tolist() == ["surrogate", "program", ""]
    assert guard(x=0.2, y=30) == jump(0.2, 30)
    assert guard(0.2, y=3) == pytest.approx(surrogate(0.2, 3), rel=1e-9)
    assert guard(x=[0.2, 2], y=3)[1] == jump(2, 3)
    with pytest.raises(UserError, match="no input 'z'"):
        guard(x=0.2, z=3)


def test_a_guard_serves_several_threads(surrogate):
    rows = FRESH[:60] * [2, 1]
    guard = surrogatelib.guard(surrogate, Function(jump, BOX, version="1"), tolerance=0.05)
    with guard, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(guard, *rows.T)) == pytest.approx(jump(*rows.T), rel=0.05)


@pytest.mark.parametrize("metric", ["mape", "nrmse"])
def test_native_code_decides_as_numpy_does(metric):
    def mixed(x, y, count, metal):
        if y > 8:
            raise ValueError
        size = 1 + abs(x - 0.3) * count / 4
        return {"size": size, "swing": np.sin(4 * x) * y * (2 if metal == "tin" else 1)}

    box = Box(
        BOX.ranges | {"count": {"low": 1, "high": 4, "type": "int"}, "metal": ["iron", "tin"]}
    )
    surrogate = compile_here(mixed, box, Polynomial(4), metric=metric, max_runs=400).surrogate
    rows = box.sample(300, seed=5)
    predicted = surrogate.predict(rows)
    rule = GuardRule.calibrated(surrogate, 0.1)
    doubts = rule.factors * surrogate.error_bars.calibration.expected
    rule = replace(rule, threshold=np.median(doubts.max(axis=1)))
    is_sure = rule.is_sure(rows, predicted)
    native = list(map(compile_rule(rule), rows.tolist()))
    assert [outputs is not None for outputs in native] == is_sure.tolist()
    assert 0.2 < is_sure.mean() < 0.6
    np.testing.assert_allclose([row for row in native if row], predicted[is_sure], rtol=1e-9)


def test_a_call_needs_no_compiler(surrogate, monkeypatch):
    monkeypatch.setenv("PATH", "")
    guard = surrogatelib.guard(surrogate, jump, tolerance=0.05)
    assert guard(0.2, 3) == surrogate(0.2, 3)
    assert guard.counts == {"surrogate": 1, "program": 0}


def test_the_threshold_stops_short_of_the_first_wrong_calibration_row(surrogate):
    expected = np.arange(1, 200)[:, None] / 10_000
    actual = np.where(np.isin(np.arange(1, 200), [120, 180]), 0.5, 0)[:, None]
    calibration = Calibration(
        scores=np.ones((199, 1)),
        expected=expected,
        actual=actual,
        metric_scale=np.ones(1),
        run_count=[199],
    )
    bars = ErrorBars(surrogate.error_bars.error_map, calibration)
    rule = GuardRule.calibrated(replace(surrogate, error_bars=bars), 0.05)
    assert (rule.threshold, rule.risk, rule.expected_share) == (0.012, 0.005, 119 / 199)


def test_the_next_compilation_trains_on_the_guards_runs_but_is_not_tested_on_them():
    seen = []

    class Watched:
        name = "watched"

        def fit(self, training, validation, seed):
            seen.append(training.inputs)
            return Polynomial(2, columns=Columns(BOX, ("jump",))).fit(training, validation, seed)

    program = Function(jump, BOX, version="1")
    first = compile_here(program, model=Watched(), max_runs=400)
    asked = np.vstack([FRESH[:100], first.test.inputs, first.test.inputs.round(5), [[7, 7]]])
    with surrogatelib.guard(first.surrogate, program, tolerance=1e-9) as guard:
        assert set(guard.answer(asked).sources) == {"program"}

    seen.clear()
    second = compile_here(program, model=Watched(), max_runs=400)
    assert second.surrogate.provenance.examples["guarded"] == 100
    assert "100 runs that a guard made" in second.verdict
    np.testing.assert_array_equal(second.test.inputs, first.test.inputs)
    trained_on = {tuple(row.round(4)) for rows in seen for row in rows}
    assert trained_on >= {tuple(row.round(4)) for row in FRESH[:100]}
    assert not trained_on & {tuple(row.round(4)) for row in second.test.inputs}


def test_the_command_says_where_each_answer_came_from(write, cli, quick_candidates):
    write("model.py", MODEL)
    write("spec.toml", SPEC)
    write("in.csv", "x,metal\n0.5,tin\n2,iron\n9,tin\n0.5,gold\n")
    surrogatelib.compile("spec.toml", max_error=0.01, workers=1).surrogate.save("out")
    guarded = ("predict", "out", "in.csv", "--guard", "spec.toml", "--workers", "1")
    assert "go together" in cli(*guarded).err
    assert "positive number" in cli(*guarded, "--tolerance", "0").err

    done = cli(*guarded, "--tolerance", "0.05", "--interval", "0.9")
    assert [row["source"] for row in done.rows] == ["surrogate", "program", "program", ""]
    assert float(done.rows[0]["f"]) == pytest.approx(7.5, rel=0.01)
    assert list(done.rows[1].values()) == ["4.0", "4.0", "4.0", "x", "program"]
    assert done.rows[2]["f"] == ""
    assert done.status == 2
    assert "in.csv:4: the program failed: ValueError: too far" in done.err

    write("model.py", MODEL.replace("2 + x", "3 + x"))
    stale = cli(*guarded, "--tolerance", "0.05")
    assert (stale.status, stale.out) == (2, "")
    assert "it has changed" in stale.err


def test_a_table_is_guarded_by_a_program_with_other_orders_and_more_inputs():
    def weight(metal, volume, gravity):
        return {"other": 0, "weight": volume * gravity * {"iron": 7.9, "tin": 7.3}[metal]}

    volumes = np.random.default_rng(0).uniform(1, 2, 200)
    table = {"volume": volumes, "metal": ["iron", "tin"] * 100, "gravity": [9.8] * 200}
    table["weight"] = volumes * 9.8 * np.tile([7.9, 7.3], 100)
    runs = PastRuns(table, ["weight"])
    surrogate = surrogatelib.compile(runs, None, [Polynomial(2)], max_error=0.01).surrogate
    program = Function(weight, {"metal": ["tin", "iron"], "volume": (1, 2), "gravity": (1, 20)})
    guard = surrogatelib.guard(surrogate, program, tolerance=0.01)
    answers = guard.answer({"volume": [1.5, 1.5, 5], "metal": "tin", "gravity": [9.8, 1.6, 9.8]})
    assert answers.sources.tolist() == ["surrogate", "program", "program"]
    assert answers.values == pytest.approx(7.3 * np.array([1.5 * 9.8, 1.5 * 1.6, 5 * 9.8]))
    with pytest.raises(UserError, match="no input 'volume'"):
        surrogatelib.guard(surrogate, Function(weight, {"size": (1, 2)}), tolerance=0.01)


Pair = namedtuple("Pair", "total product")


@pytest.mark.parametrize(
    "pack",
    [
        lambda a, b: a,
        lambda a, b: (a, b),
        lambda a, b: {"total": a, "product": b},
        lambda a, b: np.array([a, b]),
        Pair,
    ],
)
def test_an_accelerated_function_returns_what_it_did(pack, quick_candidates):
    def function(x, y):
        return pack(x + y, x * y)

    for _ in ("compiled", "loaded"):
        fast = surrogatelib.accelerate({"y": (1, 2), "x": (3, 4)}, tolerance=0.01)(function)
        for _ in range(2):
            returned = fast(3.5, y=1.5)
            assert type(returned) is type(function(3.5, 1.5))
            assert returned == pytest.approx(function(3.5, 1.5), rel=0.01)
        assert fast.guard.counts["surrogate"] >= 1


def test_an_accelerated_function_runs_itself_for_whatever_was_not_learned(quick_candidates):
    @surrogatelib.accelerate({"x": (0, 1)}, tolerance=0.01, max_runs=400)
    def power(x, exponent=2):
        """Doubles past a half."""
        if x is None:
            raise KeyError("its own error")
        return (1 + x) ** exponent * np.where(x > 0.5, 2, 1) if exponent else power(x, 1)

    assert (power.__name__, power.__doc__) == ("power", "Doubles past a half.")
    assert (power(0.25, 3), power(0.25, exponent=0), power(3)) == (1.25**3, 1.25, 32)
    assert power(np.array([0.0, 1.0])).tolist() == [1, 8]
    with pytest.raises(KeyError):
        power(None)
    near_the_jump = np.linspace(0.45, 0.55, 20).tolist()
    assert [power(x) for x in near_the_jump] == list(map(power.__wrapped__, near_the_jump))
    power.recompile()
    assert power.guard.surrogate.provenance.examples["guarded"] >= 5
    with pytest.raises(UserError, match="'y' of jump needs a range or a default"):
        surrogatelib.accelerate({"x": (0, 1)}, tolerance=0.01)(jump)


SCRIPT = """
import surrogatelib.numeric
import surrogatelib.api.compilation
surrogatelib.api.compilation.DEFAULTS = [surrogatelib.numeric.Polynomial(2)]
FACTOR = {}
calls = []

@surrogatelib.accelerate(dict(x=(1, 2)), tolerance=0.01)
def line(x):
    calls.append(x)
    return FACTOR * x

print(round(line(1.5), 3), len(calls) > 0)
"""


def test_an_accelerated_function_is_stored_between_processes_until_it_is_edited(write):
    def run(factor):
        script = write("script.py", SCRIPT.format(factor))
        return subprocess.run([sys.executable, script], capture_output=True, text=True).stdout

    assert [run(2), run(2), run(4)] == ["3.0 True\n", "3.0 False\n", "6.0 True\n"]


SQUARE = {"x": (1, 2), "y": (1, 2)}


@pytest.fixture
def quick_accelerate(monkeypatch):
    from surrogatelib.api import acceleration

    def with_one_model(program, **options):
        return surrogatelib.compile(program, None, [Polynomial(2)], **options)

    monkeypatch.setattr(acceleration, "compile", with_one_model)
    return surrogatelib.accelerate(SQUARE, tolerance=0.05, max_runs=64)


def test_a_changed_parameter_or_another_plain_function_is_refused():
    def scaled(x, y, k=1):
        return k * x * y

    program = Function(scaled, SQUARE, parameters={"k": 1}, version="1")
    copy = compile_here(program, None, Polynomial(2), max_error=0.01).surrogate
    for other in (replace(program, parameters={"k": 100}), lambda x, y: 100 * x * y):
        with pytest.raises(UserError, match="not the program"):
            surrogatelib.guard(copy, other, tolerance=0.05)


def test_a_function_is_given_the_constants_of_past_runs():
    x = np.linspace(1, 2, 80)
    runs = PastRuns({"x": x, "k": np.full(80, 2), "z": 2 * x}, ["z"])
    copy = surrogatelib.compile(runs, None, [Polynomial(1)], max_error=0.01).surrogate
    guard = surrogatelib.guard(copy, lambda x, k=1: k * x, tolerance=0.05)
    assert guard(3) == 6
    assert guard.predict({"x": [1.5], "k": 5}) == [7.5]


def test_a_run_that_failed_is_tried_again(surrogate):
    outages = [OSError("the licence server is down")]

    def flaky(x, y):
        if x > 2 and outages:
            raise outages.pop()
        return jump(x, y)

    guard = surrogatelib.guard(surrogate, flaky, tolerance=0.05)
    assert np.isnan(guard.predict([[5, 1]])).all()
    assert guard.predict([[5, 1]]) == [20]


def test_recompiling_after_a_change_does_not_spoil_the_earlier_surrogate(quick_accelerate):
    settings = {"factor": 1}

    def product(x, y):
        return settings["factor"] * x * y

    fast = quick_accelerate(product)
    assert fast(1.5, 1.5) == pytest.approx(2.25)
    settings["factor"] = 100
    fast.recompile()
    assert fast(1.5, 1.5) == pytest.approx(225)
    settings["factor"] = 1
    assert quick_accelerate(product)(1.5, 1.5) == pytest.approx(2.25)


def test_an_accelerated_function_keeps_its_types_and_keys(quick_accelerate):
    fast = quick_accelerate(lambda x, y: {0.5: int(1000 * x * y), np.int64(2): x + y})
    answer = fast(1.5, 1.5)
    assert fast.guard.counts["surrogate"] == 1
    assert answer == pytest.approx({0.5: 2250, 2: 3}, rel=0.001)
    assert [type(value) for value in answer.values()] == [int, float]


@pytest.mark.parametrize(
    "source",
    [
        "import own_package.part\ndef f(x): return own_package.part.g(x)",
        "def f(x):\n    from own_package.part import g\n    return g(x)",
        "def f(x):\n    import own_package.part as part\n    return part.g(x)",
    ],
)
def test_an_edit_to_a_helper_in_another_module_is_seen(source, tmp_path, monkeypatch):
    (tmp_path / "own_package").mkdir()
    (tmp_path / "own_package/__init__.py").touch()
    (tmp_path / "own_package/part.py").write_text("def g(x): return x")
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "__main__", "__package__": None}
    exec(source, names)
    before = fingerprint(names["f"])
    assert fingerprint(names["f"]) == before
    exec("def g(x): return 100 * x", vars(sys.modules["own_package.part"]))
    after = fingerprint(names["f"])
    del sys.modules["own_package.part"], sys.modules["own_package"]
    assert after != before
