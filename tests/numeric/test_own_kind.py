"""A model that is defined outside the package gets all that the library's own models have."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import surrogatelib
from surrogatelib import Box, Examples, UserError, numeric
from surrogatelib.core import Columns
from surrogatelib.numeric.export.evaluation import evaluate

SOURCE = Path(__file__).with_name("outside") / "bumps.py"
own = SimpleNamespace(**runpy.run_path(str(SOURCE)))

RANGES = {"km": {"low": 1, "high": 20, "scale": "log"}, "vehicle": ["van", "bike"]}
ROWS = Box(RANGES).sample(24, seed=5)
TEST_ROWS = Box(RANGES).sample(24, seed=6)


def trip(km, vehicle):
    minutes = 5 + km**0.9 * {"van": 1, "bike": 3}[vehicle]
    return {"minutes": minutes, "cost": 2 + 0.3 * km}


@pytest.fixture(scope="module", params=[False, True], ids=["in ONNX", "in NumPy"])
def compiled(request):
    candidate = own.Bumps(16, in_numpy=request.param)
    return surrogatelib.compile(trip, RANGES, [candidate], max_error=0.01, workers=0)


def test_it_is_compiled_saved_and_loaded(compiled, tmp_path):
    assert compiled.met
    compiled.save(tmp_path / "model")
    loaded = surrogatelib.load(tmp_path / "model")
    assert_array_equal(loaded.predict(ROWS), compiled.surrogate.predict(ROWS))
    assert loaded.predict({"km": 4, "vehicle": "bike"})[0] == pytest.approx(
        list(trip(4, "bike").values()), rel=0.02
    )
    assert loaded.flags({"km": [4, 40], "vehicle": "van"}) == ["", "km"]

    graph = tmp_path / "model" / "network.onnx"
    assert graph.exists() != loaded.model.arguments["in_numpy"]
    if graph.exists():
        bare = onnxruntime.InferenceSession(graph).run(None, {"input": ROWS})[0]
        assert_allclose(bare, loaded.predict(ROWS))


def test_it_is_adapted_and_fitted_again_from_scratch(compiled, tmp_path):
    compiled.surrogate.save(tmp_path / "model")
    loaded = surrogatelib.load(tmp_path / "model")
    measured = Examples(ROWS, 1.3 * loaded.predict(ROWS))
    test = Examples(TEST_ROWS, 1.3 * loaded.predict(TEST_ROWS))
    result = surrogatelib.adapt(loaded, measured, test=test)
    assert result.test_error < 1e-6 < result.errors.test_mape["from scratch"] < 0.1
    result.surrogate.save(tmp_path / "adapted")
    assert_allclose(surrogatelib.load(tmp_path / "adapted").predict(ROWS), measured.labels)


def test_a_fresh_process_finds_it_only_through_an_installed_entry_point(write, tmp_path):
    result = surrogatelib.compile(trip, RANGES, [own.Bumps(16)], max_error=0.01, workers=0)
    result.surrogate.save("model")
    write("trips.csv", "km,vehicle\n4,bike\n40,van\n")
    (tmp_path / "site").mkdir()
    shutil.copy(SOURCE, tmp_path / "site")
    search_path = os.pathsep.join([str(tmp_path / "site"), *sys.path])

    def predict():
        command = [sys.executable, "-m", "surrogatelib", "predict", "model", "trips.csv"]
        environment = os.environ | {"PYTHONPATH": search_path}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    # The module could be imported by the kind's name, but a stored name never causes an import.
    refused = predict()
    assert refused.returncode != 0
    assert "model: no numeric model of kind 'bumps' is known" in refused.stderr

    write("site/bumps-1.dist-info/METADATA", "Name: bumps\nVersion: 1\n")
    write("site/bumps-1.dist-info/entry_points.txt", "[surrogatelib.kinds]\nbumps = bumps\n")
    header, inside, outside = predict().stdout.splitlines()
    assert header == "minutes,cost,out_of_range"
    expected = result.surrogate.predict([[4, "bike"]])[0]
    assert [float(cell) for cell in inside.split(",")[:2]] == pytest.approx(expected)
    assert outside.endswith(",km")


def test_a_surrogate_is_corrected_even_if_its_candidate_is_unknown(tmp_path):
    labels = ROWS[:, 0] + 1
    numeric.Polynomial(1).fit(Examples(ROWS, labels), None, 0).save(tmp_path / "model")
    header_file = tmp_path / "model" / "surrogate.json"
    header = json.loads(header_file.read_text())
    header["settings"]["model"] = {"class": "Elsewhere"}
    header_file.write_text(json.dumps(header))

    result = surrogatelib.adapt(surrogatelib.load(tmp_path / "model"), Examples(ROWS, 2 * labels))
    assert result.improved
    (warning,) = [warning for warning in result.warnings if warning.kind == "no-baseline"]
    assert "no numeric candidate of kind 'Elsewhere' is known" in warning


def test_mistakes_in_a_kind_are_explained(tmp_path):
    class Nameless(own.BumpsPart):
        pass

    surrogate = own.Bumps(3).fit(Examples(ROWS, ROWS + 1), None, 0)
    with pytest.raises(UserError, match=r"must set every output \(y1, y2\)"):
        surrogate.with_parts(surrogate.parts[:1])
    nameless = surrogate.with_parts([Nameless(**vars(part)) for part in surrogate.parts])
    with pytest.raises(UserError, match="Nameless cannot be saved until its class has a `kind`"):
        nameless.save(tmp_path / "model")
    with pytest.raises(UserError, match="Give it another name"):

        class Impostor(own.BumpsPart):
            kind = "polynomial"


def test_predict_takes_any_surrogate_that_has_columns(cli, write):
    write("inputs.csv", "x\n0.25\nnone\n3\n")
    own.Doubling(columns=Columns(Box({"x": (0, 1)}), ("y",))).save("one")
    result = cli("predict", "one", "inputs.csv")
    assert (result.status, result.out) == (2, "y,out_of_range\n0.5,\n,\n6.0,x\n")

    own.Doubling(columns=Columns(Box({"x": (0, 1)}), ("y", "z"))).save("two")
    assert (
        "Doubling.predict gave an array of shape (3, 1)" in cli("predict", "two", "inputs.csv").err
    )

    own.Doubling().save("none")
    assert "numbers/doubling cannot be used here" in cli("predict", "none", "inputs.csv").err


def test_numpy_and_onnx_give_one_formula_the_same_values():
    columns = Columns(Box(RANGES), ("y",))
    examples = Examples(ROWS, np.sqrt(ROWS[:, 0]) + ROWS[:, 1])
    rows = np.vstack([ROWS, [3, 7]])  # the last is none of the choices
    for model in (numeric.Polynomial, numeric.GaussianProcess):
        surrogate = model(columns=columns).fit(examples, None, 0)
        graph, outputs = surrogate.formula()
        in_numpy = evaluate(graph.operations, outputs, rows)
        assert_allclose(in_numpy, surrogate.predict(rows), rtol=1e-6)


def test_a_part_with_a_field_of_its_own_is_refused_and_not_saved_without_it(compiled, tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Amplified(type(compiled.surrogate.parts[0])):
        kind = "amplified"
        gain: float = 1.0

    parts = tuple(Amplified(**vars(part), gain=2.0) for part in compiled.surrogate.parts)
    with pytest.raises(UserError, match="its field 'gain' would be lost"):
        replace(compiled.surrogate, parts=parts).save(tmp_path)
