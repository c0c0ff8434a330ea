"""Programs that give curves and fields."""

import ctypes
import io
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import surrogatelib
from surrogatelib import Box, Examples, Retraining, UserError
from surrogatelib.numeric import Command, Function, PastRuns, Polynomial, curve_at
from surrogatelib.numeric.arrays.bases import ArrayBasis
from surrogatelib.numeric.programs.c_compiler import compile_c

BOX = Box({"a": (1, 2), "b": (1, 3)})
FRESH = BOX.from_unit(np.random.default_rng(3).random((200, 2)))
X, Y = np.meshgrid(np.linspace(0, 1, 12), np.linspace(0, 1, 10), indexing="ij")


def field(a, b):
    return 2 + a * np.sin(3 * X) + np.exp(b / 3) * Y**2


def peak(a, b):
    return b * np.exp(-(((X - 0.6 * a + 0.4) ** 2 + (Y - b / 4) ** 2) / 0.03))


def decay(a, b):
    t = np.linspace(0, 4 / b, int(30 + 10 * a))
    return {"t": t, "v": 1 + a * np.exp(-b * t)}


def rows_of(function, rows):
    return np.array([function(*row).ravel() for row in rows])


def compile_here(program, model=None, **options):
    options = {"max_error": 0.01, "max_runs": 64, "workers": 0} | options
    return surrogatelib.compile(program, BOX, [model or Polynomial(2)], **options)


@pytest.fixture(scope="module")
def of_field():
    return compile_here(field)


@pytest.fixture(scope="module")
def of_decay():
    return compile_here(decay, along="t")


def test_a_field_is_predicted_in_its_own_shape(of_field):
    assert of_field.met
    assert of_field.surrogate(a=1.5, b=2) == pytest.approx(field(1.5, 2), rel=0.01)
    assert of_field.surrogate.predict(FRESH) == pytest.approx(rows_of(field, FRESH), rel=0.02)


def test_intervals_hold_most_numbers_of_fresh_fields(of_field):
    low, high = of_field.surrogate.predict_interval(FRESH, 0.9)
    true = rows_of(field, FRESH)
    assert 0.8 < np.mean((low <= true) & (true <= high)) < 0.98


def test_the_axis_is_an_input_and_is_flagged_past_the_end(of_decay):
    points = {"a": 1.5, "b": 2, "t": [0, 0.7, 1.9, 2.3]}
    true = 1 + 1.5 * np.exp(-2 * np.array([0, 0.7, 1.9]))
    assert of_decay.surrogate.predict(points)[:3] == pytest.approx(true, rel=0.01)
    assert of_decay.surrogate.outside(points).tolist() == [False, False, False, True]


def test_a_place_before_a_logarithmic_axis_is_flagged():
    hertz = np.geomspace(1e-3, 1e9, 50)
    result = compile_here(
        lambda a, b: {"f": hertz, "v": a + b / (1 + hertz)}, along="f", max_runs=20
    )
    points = {"a": 1.5, "b": 2, "f": [-500, 1e-6, 1e-3, 1e9]}
    assert result.surrogate.outside(points).tolist() == [True, True, False, False]


def test_the_guard_runs_the_program_for_a_whole_array_or_a_point(of_field, of_decay):
    guard = surrogatelib.guard(of_field.surrogate, field, tolerance=0.05)
    answers = guard.answer([[1.5, 2], [7, 2]])
    assert answers.sources.tolist() == ["surrogate", "program"]
    assert answers.values[1] == pytest.approx(field(7, 2).ravel())

    guard = surrogatelib.guard(of_decay.surrogate, decay, tolerance=0.05)
    answers = guard.answer({"a": [1.5, 4], "b": 2, "t": 0})
    assert answers.sources.tolist() == ["surrogate", "program"]
    assert answers.values == pytest.approx([2.5, 5], rel=0.01)


def test_sobol_indices_share_out_the_variance_of_all_points(of_field):
    variances = np.array(
        [
            np.mean(np.sin(3 * X) ** 2) / 12,
            np.mean(Y**4) * np.exp(np.linspace(1, 3, 1000) / 3).var(),
        ]
    )
    indices = surrogatelib.sensitivity(of_field.surrogate).sort_values("input")
    assert indices.total.to_numpy() == pytest.approx(variances / variances.sum(), abs=0.03)


def exported_answers(surrogate, rows, folder):
    surrogatelib.export(surrogate, folder / "s.c", to="c")
    compile_c(folder / "s.c", "-shared", "-fPIC", folder / "s.c", "-o", folder / "s.so", "-lm")
    function = ctypes.CDLL(str(folder / "s.so")).surrogate
    by_c = np.empty((len(rows), surrogate.output_width))
    for row, outputs in zip(np.ascontiguousarray(rows), by_c, strict=True):
        function(row.ctypes, outputs.ctypes)
    surrogatelib.export(surrogate, folder / "s.onnx", to="onnx")
    by_onnx = onnxruntime.InferenceSession(folder / "s.onnx").run(None, {"input": rows})[0]
    return by_c.ravel(), by_onnx.ravel()


@pytest.mark.parametrize("kind", ["field", "curve", "levelled", "adapted field", "adapted curve"])
def test_every_form_gives_the_answers_of_predict(kind, of_field, of_decay, tmp_path):
    rows = FRESH[:20]
    surrogate = of_field.surrogate
    if "curve" in kind:
        rows = np.column_stack([rows, np.linspace(0, 1.2, 20)])
        surrogate = of_decay.surrogate
    if kind == "levelled":
        surrogate = compile_here(peak, metric="nrmse").surrogate
        assert surrogate.components.bases[0].floor is not None
    if "adapted" in kind:
        measured = 1.2 * surrogate.predict(rows) + 0.1
        surrogate = surrogate.retrain(
            Examples(rows, measured), Examples(rows, measured), Retraining("all")
        )
        assert surrogate.predict(rows) == pytest.approx(measured, rel=0.02)
    surrogate.save(tmp_path / "saved")
    expected = surrogate.predict(rows).ravel()
    loaded = surrogatelib.load(tmp_path / "saved").predict(rows).ravel()
    for answers in (loaded, *exported_answers(surrogate, rows, tmp_path)):
        assert answers == pytest.approx(expected, rel=1e-9, abs=1e-12)


def test_a_basis_finds_the_rank_and_levels_only_a_moving_peak():
    plain = ArrayBasis.plain_or_levelled(rows_of(field, FRESH), 1e-9)
    assert (len(plain.patterns), plain.floor) == (2, None)
    peaks = rows_of(peak, BOX.sample(60))
    levelled = ArrayBasis.plain_or_levelled(peaks, 1e-3)
    assert levelled.floor is not None
    assert levelled.arrays(levelled.scores(peaks)) == pytest.approx(peaks, abs=0.2)


def test_adapt_corrects_a_field(of_field):
    def measured(a, b):
        return 1.1 * field(a, b) + a * X

    table = {"a": FRESH[:12, 0], "b": FRESH[:12, 1], "field": rows_of(measured, FRESH[:12])}
    result = surrogatelib.adapt(of_field.surrogate, table, from_scratch=False)
    assert result.surrogate.predict(FRESH) == pytest.approx(rows_of(measured, FRESH), rel=0.02)


@pytest.mark.parametrize(
    ("bad", "kind", "cause"),
    [
        ([[1, 2], [3]], "bad-array", "ragged"),
        ([], "bad-array", "empty"),
        (np.full(X.shape, np.nan), "not-finite", "nan"),
        (np.ones(7), "other-outputs", "shape"),
    ],
)
def test_a_bad_array_costs_only_its_own_run(bad, kind, cause):
    first = BOX.sample(1)[0, 0]  # even the very first run may be the bad one
    result = compile_here(lambda a, b: {"v": bad if a == first else field(a, b)}, max_runs=30)
    [failure] = result.failures.values()
    assert failure.kind == kind and cause in failure.lower()
    assert result.surrogate(a=1.5, b=2) == pytest.approx(field(1.5, 2), rel=0.01)


def test_each_round_has_its_own_place_on_the_learning_curve():
    result = compile_here(field, max_error=1e-9, max_runs=128)
    assert result.curve.reset_index().rows.tolist() == pytest.approx([51, 100], abs=2)


def test_too_many_numbers_are_refused():
    with pytest.raises(UserError, match="the limit is 1,000,000"):
        compile_here(lambda a, b: np.ones(1_000_001))


def test_past_runs_in_long_format_may_come_in_any_order():
    tables = [pd.DataFrame(decay(a, b) | {"a": a, "b": b}) for a, b in BOX.sample(30)]
    table = pd.concat(tables).sample(frac=1, random_state=0)
    result = surrogatelib.compile(
        PastRuns(table, ["v"], along="t"), None, [Polynomial(2)], max_error=0.01
    )
    assert result.surrogate(a=1.5, b=2, t=0.5) == pytest.approx(1 + 1.5 / np.e, rel=0.01)


@pytest.mark.parametrize(
    ("read", "code"),
    [
        (
            "out.csv",
            "open('out.csv', 'w').write('v;T\\r\\n1,5;0\\r\\n{a};2,0\\r\\n'.replace('.', ','))",
        ),
        ("out.txt", "open('out.txt', 'w').write('0 1.5\\n2 {a}\\n')"),
        (None, "print('t,v\\n0,1.5\\n2,{a}')"),
        ("out.npy", "import numpy; numpy.save('out.npy', [[0, 1.5], [2, {a}]])"),
    ],
)
def test_a_command_gives_its_curve_as_a_table_or_a_numpy_file(read, code, tmp_path):
    words = [sys.executable, "-c", code]
    command = Command(words, {"a": (0, 9)}, outputs=["v"], along="t", read=read, folder=tmp_path)
    volts = curve_at(command, {"a": 3.5, "t": [0, 1, 3]})
    assert volts == pytest.approx([1.5, 2.5, np.nan], nan_ok=True)


@pytest.mark.usefixtures("drawn_figures")
def test_the_commands_name_an_array_by_its_indices_and_a_curve_by_its_axis(
    of_field, of_decay, cli, write
):
    write("points.csv", "a,b,t\n1.5,2,0.5\n1.5,2,9\n")
    of_field.save("field")
    of_decay.save("decay")
    wide = pd.read_csv(io.StringIO(cli("predict", "field", "points.csv", "--interval", 0.9).out))
    assert wide["field[13]"][0] == pytest.approx(field(1.5, 2)[1, 3], rel=0.01)
    assert wide["field[13]_low"][0] < wide["field[13]"][0]
    long = pd.read_csv(
        io.StringIO(cli("predict", "decay", "points.csv").out), keep_default_na=False
    )
    assert long.out_of_range.tolist() == ["", "t"]
    assert "worst cross-validated run" in surrogatelib.load_result("field").report().lower()


def test_an_extreme_is_of_a_single_number_beside_the_arrays():
    def both(a, b):
        return {"field": field(a, b), "cost": (a - 1.3) ** 2 + b}

    best = surrogatelib.find_extreme(both, BOX, Polynomial(2), minimize=True, budget=24, workers=0)
    assert best.inputs == pytest.approx({"a": 1.3, "b": 1}, abs=0.03)
    with pytest.raises(UserError, match="field is an array"):
        surrogatelib.find_extreme(Function(both, BOX), minimize="field", workers=0)
