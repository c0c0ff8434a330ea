"""A result is saved and loaded again, and its folder discloses only what it should."""

import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import surrogatelib
from surrogatelib import Adaptation, Box, Compilation, Examples, Notice, Result, UserError
from surrogatelib.numeric import Polynomial
from surrogatelib.techniques import Paragraph, ReportTable, storable
from surrogatelib.techniques.reporting.sections import shareable_failures

RELEASED_SURROGATE = Path(__file__).parents[2] / "stored" / "0.1.0" / "trees"
RANGES = {"a": (1, 4), "b": (1, 5)}


def area(a, b):
    return a * b if a < 3 else math.nan


@pytest.fixture(scope="module")
def compiled():
    candidates = [Polynomial(1), Polynomial(2)]
    return surrogatelib.compile(area, RANGES, candidates, max_error=0.05, workers=0)


@pytest.fixture(scope="module")
def compiled_folder(compiled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "model"
    compiled.save(folder)
    return folder


@storable("note of a test")
@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Finding(Result):
    """A kind of result from outside the library, which holds whatever it is given."""

    kind = "finding of a test"
    title = "A <finding>"

    value: Any = None

    @property
    def verdict(self):
        return "It is <b>so</b>."

    def sections(self):
        table = ReportTable(["<th>"], [["<script>"], [1 / 3]])
        return {"<h1>": [Paragraph("a < b"), table], "Empty": []}


def saved_and_loaded(value, folder):
    Finding(value=value).save(folder / "finding")
    return surrogatelib.load_result(folder / "finding").value


def test_a_compilation_comes_back_with_its_verdict_tables_and_report(compiled, compiled_folder):
    loaded = surrogatelib.load_result(compiled_folder)
    assert type(loaded) is Compilation
    assert repr(loaded) == repr(compiled)
    assert (loaded.met, loaded.limit) == (compiled.met, compiled.limit)
    assert [warning.kind for warning in loaded.warnings] == [w.kind for w in compiled.warnings]
    pd.testing.assert_frame_equal(loaded.candidates, compiled.candidates)
    pd.testing.assert_frame_equal(loaded.curve, compiled.curve)
    assert loaded.report() == (compiled_folder / "report.html").read_text()
    assert "<img" in loaded._repr_html_()
    for surrogate in (loaded.surrogate, surrogatelib.load(compiled_folder)):
        assert surrogate.predict([[2, 3]]) == compiled.surrogate.predict([[2, 3]])


def test_by_default_no_rows_and_no_other_candidates_are_saved(compiled, compiled_folder):
    record = (compiled_folder / "result.json").read_text()
    loaded = surrogatelib.load_result(compiled_folder)
    assert '"surrogate","value"' not in record
    assert list(loaded.surrogates) == [compiled.chosen]
    assert (len(loaded.test), len(loaded.test_predictions), loaded.failed_inputs) == (0, 0, {})
    assert list(loaded.failures) == list(compiled.failures)
    first_cause = next(iter(compiled.failures.values()))
    assert record.count(first_cause.public) == 50 < len(compiled.failures)


def test_no_cause_is_kept_that_the_report_may_not_list():
    failures = {7: Notice("outlier", "the measurement 12.5 is an outlier")}
    assert shareable_failures(failures, bad_rows=["a bad row"] * 50) == failures
    [cause] = shareable_failures(failures, bad_rows=["a bad row"] * 51).values()
    assert cause.kind == "outlier"
    assert "12.5" not in cause


def test_with_its_rows_a_result_comes_back_whole(compiled, compiled_folder, tmp_path):
    compiled.save(tmp_path / "model", with_rows=True)
    (tmp_path / "model" / "report.html").unlink()
    loaded = surrogatelib.load_result(tmp_path / "model")
    assert_array_equal(loaded.test.inputs, compiled.test.inputs)
    assert loaded.failures == compiled.failures
    for name, surrogate in compiled.surrogates.items():
        assert loaded.surrogates[name].predict([[2, 3]]) == surrogate.predict([[2, 3]])
    assert loaded.report() == (compiled_folder / "report.html").read_text()


def test_an_adaptation_comes_back_and_can_be_saved_again(compiled, tmp_path):
    rows = Box(RANGES).sample(12)
    measured = Examples(rows, 1.3 * rows.prod(axis=1))
    adapted = surrogatelib.adapt(compiled.surrogate, measured, from_scratch=False)
    adapted.save(tmp_path / "first")
    surrogatelib.load_result(tmp_path / "first").save(tmp_path / "second", with_rows=True)
    loaded = surrogatelib.load_result(tmp_path / "second")
    assert type(loaded) is Adaptation
    assert (loaded.verdict, loaded.test_error) == (adapted.verdict, adapted.test_error)
    assert (len(loaded.test), loaded.predictions, loaded.models) == (0, {}, {})
    pd.testing.assert_frame_equal(loaded.errors, adapted.errors)
    assert "Worst inputs" in loaded.report()
    assert "<table" in loaded._repr_html_()


def test_an_edited_report_is_not_passed_off_as_the_results(compiled_folder, tmp_path):
    folder = shutil.copytree(compiled_folder, tmp_path / "model")
    (folder / "report.html").write_text("<script>alert(1)</script>")
    report = surrogatelib.load_result(folder).report()
    assert "<script>" not in report
    assert "is the cheapest candidate" in report


def test_a_result_replaces_a_folder_of_the_release(compiled_folder, tmp_path):
    folder = shutil.copytree(RELEASED_SURROGATE, tmp_path / "model")
    with pytest.raises(UserError, match=r"no result\.json.*surrogatelib\.load"):
        surrogatelib.load_result(folder)
    result = surrogatelib.load_result(compiled_folder)
    result.save(folder)
    assert surrogatelib.load_result(folder).verdict == result.verdict
    result.surrogate.save(folder)
    assert not (folder / "result.json").exists()


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, 0.1, -math.inf, "é", b"\x00\xff"],
        {1: ("a", 2), "type": frozenset({"x"}), (3, 4): {"value": []}},
        Note("mine"),
    ],
)
def test_plain_values_come_back_as_they_were(value, tmp_path):
    assert saved_and_loaded(value, tmp_path) == value


def test_arrays_and_tables_keep_their_types(tmp_path):
    array = np.arange(6, dtype=np.float32).reshape(2, 3).T
    columns = {"count": [1, 2], "error": [0.5, math.nan], "shape": [(1, 2), ()], "kept": [True] * 2}
    table = pd.DataFrame(columns, pd.Index(["a", "b"], name="model"))
    loaded_array, loaded_table = saved_and_loaded((array, table), tmp_path)
    assert_array_equal(loaded_array, array, strict=True)
    pd.testing.assert_frame_equal(loaded_table, table)


def test_what_is_not_plain_data_is_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(UserError, match="holds a function, which is not plain data"):
        Finding(value=area).save(tmp_path / "finding")
    assert not (tmp_path / "finding").exists()


@pytest.mark.parametrize("with_rows", [False, True])
def test_a_private_ending_is_in_no_file(with_rows, tmp_path):
    notice = Notice("exception", "it failed", private=": password hunter2")
    Finding(value={0: notice}, warnings=[notice]).save(tmp_path / "finding", with_rows=with_rows)
    assert not any("hunter2" in path.read_text() for path in (tmp_path / "finding").iterdir())
    [warning] = surrogatelib.load_result(tmp_path / "finding").warnings
    assert (warning, warning.kind) == ("it failed", "exception")


def test_a_report_escapes_its_text_and_leaves_empty_sections_out():
    report = Finding().report()
    for text in ("A &lt;finding&gt;", "&lt;b&gt;so", "&lt;h1&gt;", "a &lt; b", "&lt;script&gt;"):
        assert text in report
    assert ">0.33333</td>" in report
    assert "Empty" not in report


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "newer than this release"),
        ({"kind": "os.system"}, "no result of kind 'os.system' is known"),
        ({"fields": {"value": 1}}, "damaged"),
        ({"encoders": 3}, "damaged"),
    ],
)
def test_a_changed_record_gets_a_clear_error(change, message, tmp_path):
    Finding().save(tmp_path / "finding")
    path = tmp_path / "finding" / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UserError, match=message):
        surrogatelib.load_result(tmp_path / "finding")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format_version": 1, "parameters": {}}', "read its `parameters` as JSON"),
        ("[]", "not a saved result"),
        ("x,y\n1,2", "damaged"),
    ],
)
def test_a_file_that_is_no_result_gets_a_clear_error(text, message, write):
    with pytest.raises(UserError, match=message):
        surrogatelib.load_result(write("file.json", text))


def test_a_cached_result_is_made_once_for_each_key(tmp_path, monkeypatch):
    monkeypatch.setenv("SURROGATELIB_CACHE", str(tmp_path))
    calls = []

    def make():
        calls.append(None)
        return Finding(value=len(calls))

    first, first_seconds = surrogatelib.cached_result(["one"], make)
    again, seconds = surrogatelib.cached_result(["one"], make)
    assert (first.value, again.value, seconds) == (1, 1, first_seconds)
    assert surrogatelib.cached_result(["two"], make)[0].value == 2

    for path in tmp_path.glob("results/*/result/result.json"):
        path.write_text("{")
    assert surrogatelib.cached_result(["one"], make)[0].value == 3
