import ctypes
import json
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from sklearn.linear_model import Ridge

import surrogatelib
from surrogatelib import Box, Examples, Retraining, UserError
from surrogatelib.core.running.processes import find_c_compiler
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.numeric import BoostedTrees, GaussianProcess, Mlp, NumericSurrogate, Polynomial
from surrogatelib.numeric.models.recipes import Recipe
from surrogatelib.numeric.models.sigmoid_mlp import SigmoidMlpPart
from surrogatelib.numeric.models.sklearn_regressor import SklearnRegressor

BOX = Box(
    {
        "mass */ ??/ é": (-1, 3),
        "speed": {"low": 0.01, "high": 100, "scale": "log"},
        "gear": {"low": 1, "high": 5, "type": "int"},
        "road": ["dry", "wet", "/* ice\\"],
    }
)
COLUMNS = Columns(BOX, ("drag", "lift"))
FRESH = BOX.sample(200, seed=1)
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2", "-shared", "-fPIC"]


def examples(count):
    rows = BOX.sample(count)
    mass, speed, gear, road = rows.T
    drag = (2 + np.sin(mass)) * speed**0.7 * (1 + road)
    return Examples(rows, np.column_stack([drag, 20 + mass * gear - road]))


def fitted(kind, *settings):
    return kind(*settings, columns=COLUMNS).fit(examples(128), None, seed=0)


def sigmoid_network():
    random = np.random.default_rng(0)
    layers = [random.normal(size=shape) for shape in [(7, 4), (5, 4), (5, 2)]]
    parts = [SigmoidMlpPart.of_layers(layers)]
    return NumericSurrogate.of_parts(parts, columns=COLUMNS, model=Recipe("Mlp", {}), metric="mape")


def process_of_noisy_runs():
    exact = examples(128)
    noise = np.random.default_rng(0).lognormal(0, 0.01, exact.labels.shape)
    noisy = Examples(exact.inputs, exact.labels * noise)
    return GaussianProcess(columns=COLUMNS).fit(noisy, None, seed=0)


def adapted():
    measured = examples(64)
    measured = Examples(measured.inputs, measured.labels * (1.5 + 0.1 * measured.inputs[:, [0]]))
    surrogate = fitted(Polynomial, 2).retrain(measured, None, Retraining("adapted"))
    assert len(surrogate.parts) > 2
    return surrogate


KINDS = {
    "polynomial": lambda: fitted(Polynomial, 3),
    "process": lambda: fitted(GaussianProcess),
    "process of noisy runs": process_of_noisy_runs,
    "trees": lambda: fitted(BoostedTrees, 30),
    "network": lambda: fitted(Mlp, 8, 3),
    "sigmoid network": sigmoid_network,
    "adapted by a process": adapted,
}


@pytest.fixture(scope="module")
def polynomial():
    return fitted(Polynomial, 2)


def run_c(source, rows, name="surrogate"):
    library = source.with_suffix(".so")
    subprocess.run([find_c_compiler(), *STRICT, source, "-o", library, "-lm"], check=True)
    function = getattr(ctypes.CDLL(str(library)), name)
    function.argtypes = [np.ctypeslib.ndpointer(float)] * 2
    outputs = np.empty((len(rows), 2))
    for row, row_of_outputs in zip(rows, outputs, strict=True):
        function(row.copy(), row_of_outputs)
    return outputs


@pytest.mark.parametrize("kind", KINDS)
def test_c_gives_the_answers_of_predict(kind, tmp_path, cli):
    KINDS[kind]().save(tmp_path / "model")
    assert cli("export", tmp_path / "model", "--to", "c", "-o", tmp_path / "m.c").status == 0
    invalid = [[np.nan, 1, 1, 0], [1, np.inf, 1, 0], [1, 1, 1, 7]]
    rows = np.vstack([FRESH, [[3.5, 150, 1, 0]], invalid])
    expected = surrogatelib.load(tmp_path / "model").predict(rows)
    assert np.isfinite(expected[:-3]).all()
    # A process of a smooth function sums huge weights that cancel, which magnifies rounding.
    tolerance = 1e-5 if kind in ("process", "adapted by a process") else 1e-9
    np.testing.assert_allclose(run_c(tmp_path / "m.c", rows), expected, rtol=tolerance)


def test_the_function_can_be_renamed_and_its_comment_gives_the_codes(polynomial, tmp_path):
    surrogatelib.export(polynomial, tmp_path / "m.c", to="c", name="drag_2")
    assert run_c(tmp_path / "m.c", FRESH, "drag_2") == pytest.approx(polynomial.predict(FRESH))
    assert 'inputs[3]: "road", 0 for "dry", 1 for "wet"' in (tmp_path / "m.c").read_text()


@pytest.mark.parametrize("name", ["", "2x", "a b", "f(){}", "int", "main", "exp", "é", "a\n"])
def test_a_name_that_c_cannot_take_is_refused(polynomial, tmp_path, name):
    with pytest.raises(UserError, match=r"no name for a C function|already has a meaning"):
        surrogatelib.export(polynomial, tmp_path / "m.c", to="c", name=name)


def test_onnx_runs_without_the_library_and_names_its_columns(polynomial, tmp_path):
    surrogatelib.export(polynomial, tmp_path / "m.onnx", to="onnx")
    onnx.checker.check_model(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert session.run(None, {"input": FRESH})[0] == pytest.approx(polynomial.predict(FRESH))
    properties = session.get_modelmeta().custom_metadata_map
    assert list(json.loads(properties["inputs"])) == list(BOX.ranges)


@pytest.mark.parametrize("to", ["c", "onnx"])
def test_only_an_unedited_export_is_replaced(polynomial, tmp_path, to):
    path = tmp_path / "model"
    surrogatelib.export(sigmoid_network(), path, to=to)
    surrogatelib.export(polynomial, path, to=to)
    for content in (path.read_bytes().replace(b"drag", b"Drag"), b"int main() {}"):
        path.write_bytes(content)
        with pytest.raises(UserError, match="choose another name"):
            surrogatelib.export(polynomial, path, to=to)
        assert path.read_bytes() == content


def test_a_regressor_of_scikit_learn_is_sent_to_onnx(tmp_path):
    surrogate = fitted(SklearnRegressor, Ridge(), "Ridge")
    with pytest.raises(UserError, match="export it to ONNX"):
        surrogatelib.export(surrogate, tmp_path / "m.c", to="c")
    assert not (tmp_path / "m.c").exists()
