"""What the first release stored opens whole, and answers as it did. `make.py` stored it."""

import copy
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import surrogatelib
from surrogatelib import compnet, tensor, x86

STORED = Path(__file__).with_name("0.1.0")
ANSWERS = json.loads((STORED / "answers.json").read_text())
BLOCKS = [bytes.fromhex(block) for block in ANSWERS["blocks"]]
# For each surrogate, some inputs and the release's answers.
SURROGATES = {
    **{name: (each["inputs"], each["outputs"]) for name, each in ANSWERS["numeric"].items()},
    **{name: (BLOCKS, cycles) for name, cycles in ANSWERS["x86"].items()},
    "cost-model": (ANSWERS["cost-model"]["inputs"], ANSWERS["cost-model"]["outputs"]),
}


def test_every_kind_of_part_is_stored():
    kinds = {kind for each in ANSWERS["numeric"].values() for kind in each["parts"]}
    assert kinds == {"polynomial", "gaussian-process", "trees", "mlp", "sigmoid-mlp"}
    assert len(ANSWERS["numeric"]["adapted"]["parts"]) > len(
        ANSWERS["numeric"]["gaussian-process"]["parts"]
    )


@pytest.mark.parametrize("name", SURROGATES)
def test_a_surrogate_answers_as_it_did(name):
    inputs, outputs = SURROGATES[name]
    assert np.isfinite(outputs).all()
    assert_allclose(surrogatelib.load(STORED / name).predict(inputs), outputs, rtol=1e-5)


@pytest.mark.parametrize("name", ANSWERS["numeric"])
def test_a_numeric_surrogate_keeps_its_parts_and_its_ranges(name):
    surrogate, then = surrogatelib.load(STORED / name), ANSWERS["numeric"][name]
    assert [part.kind for part in surrogate.parts] == then["parts"]
    assert surrogate.outside(then["inputs"]).tolist() == then["outside"]
    rebuilt = surrogate.with_parts(surrogate.parts)  # as adapting it does
    assert_allclose(rebuilt.predict(then["inputs"]), then["outputs"], rtol=1e-5)


def test_the_command_line_reads_one_too(cli, write):
    write("trips.csv", "km,vehicle,stops,load\n3.7,bike,2,25\n")
    (row,) = cli("predict", STORED / "adapted", "trips.csv").rows
    answers = [float(row["minutes"]), float(row["cost"])]
    assert_allclose(answers, ANSWERS["numeric"]["adapted"]["outputs"][1], rtol=1e-6)


@pytest.mark.parametrize("name", SURROGATES)
def test_a_surrogate_is_saved_over_itself_with_every_field(name, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    surrogatelib.load(folder).save(folder)
    before, after = (
        json.loads((f / "surrogate.json").read_text()) for f in (STORED / name, folder)
    )
    for field in (
        "provenance",
        "spec",
        "settings",
    ):  # these gain a default that the release left out
        assert after.pop(field).items() >= before.pop(field).items()
    assert {field: after[field] for field in before} == before


@pytest.mark.parametrize("name", SURROGATES)
def test_a_surrogate_that_has_predicted_is_pickled_and_copied(name):
    surrogate, (inputs, _) = surrogatelib.load(STORED / name), SURROGATES[name]
    answers = surrogate.predict(inputs)
    for twin in (pickle.loads(pickle.dumps(surrogate)), copy.deepcopy(surrogate)):
        assert_array_equal(twin.predict(inputs), answers)
        assert twin.provenance == surrogate.provenance


def test_the_table_holds_and_simulates_what_it_did():
    table = x86.load_table(STORED / "table.csv")
    assert table.values.tolist() == ANSWERS["table"]["values"]
    assert x86.Simulator(table)(BLOCKS).values.tolist() == ANSWERS["table"]["cycles"]
    assert ANSWERS["table"]["cycles"][0] == pytest.approx(table["IMUL64rr.latency"], abs=0.1)


def test_the_corpus_holds_what_it_did():
    corpus, then = compnet.load_corpus(STORED / "corpus"), ANSWERS["corpus"]
    assert [[each.name, each.arity, each.text] for each in corpus.functions] == then["functions"]
    assert corpus.funnel == then["funnel"]
    assert_allclose(corpus.outputs.sum(1, dtype=float), then["sums"])
    square = [each.name for each in corpus.functions].index("square")
    assert_allclose(corpus.outputs[square], corpus.inputs[:, 0] ** 2, rtol=1e-6)


def test_the_tuned_program_and_its_pickle_answer_as_it_did():
    tuned, then = tensor.load_tuned(STORED / "tuned"), ANSWERS["tuned"]
    assert_allclose(tuned(then["inputs"]), then["outputs"], rtol=1e-5)
    assert_allclose(pickle.loads(pickle.dumps(tuned))(then["inputs"]), then["outputs"], rtol=1e-5)
    assert not tuned.warnings


def test_a_masked_attention_that_was_compiled_wrongly_is_now_right():
    q = np.random.default_rng(0).normal(size=(3, 4))
    weights = np.exp(q @ q[:2].T)  # the third key is masked
    tuned = tensor.load_tuned(STORED / "tuned-masked")
    wanted = weights / weights.sum(1, keepdims=True) @ q[:2]
    assert_allclose(tuned(q[None, None], [1, 1, 0])[0, 0], wanted, atol=1e-5)
    assert not tuned.warnings


def test_a_program_that_was_translated_wrongly_names_each_cause(caplog):
    (warning,) = tensor.load_tuned(STORED / "tuned-shortcuts").warnings
    assert (warning.kind, warning in caplog.text) == ("outdated-program", True)
    for cause in ("1e30", "all masked", "expm1", "log1p", "NaN", "is unused", "failed its check"):
        assert cause in warning
