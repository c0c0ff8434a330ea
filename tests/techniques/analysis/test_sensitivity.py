from dataclasses import dataclass

import numpy as np
import pytest

import surrogatelib
from surrogatelib import Box, Surrogate, UserError
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.numeric import PastRuns, Polynomial


@dataclass(frozen=True, kw_only=True)
class Exact(Surrogate):
    function: object

    def predict(self, inputs):
        return np.transpose(self.function(*self.columns.rows(inputs).T))


def indices_of(function, ranges, outputs=("y",)):
    surrogate = Exact(function=function, columns=Columns(Box(ranges), outputs))
    return surrogatelib.sensitivity(surrogate).set_index(["output", "input"])


def ishigami(a, b, c):
    return np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


def test_ishigamis_indices_are_the_analytic_ones():
    table = indices_of(ishigami, dict.fromkeys("abc", (-np.pi, np.pi))).loc["y"]
    assert list(table.index) == ["a", "b", "c"]
    for index, known in {
        "first_order": [0.3139, 0.4424, 0],
        "total": [0.5576, 0.4424, 0.2437],
    }.items():
        assert table[index].to_numpy() == pytest.approx(known, abs=0.01)
        assert (table[f"{index}_low"] <= known).all()
        assert (table[f"{index}_high"] >= known).all()


def test_choices_logarithms_and_a_constant_output():
    ranges = {"wood": ["oak", "ash"], "size": {"low": 1, "high": 1000, "scale": "log"}}

    def outputs(wood, size):
        return [wood + np.log10(size), np.full(len(size), 0.1)]

    table = indices_of(outputs, ranges, ("price", "fee"))
    # The variances are 1/4 for a coin, and 9/12 for a uniform range of 3.
    assert table.total["price"].to_dict() == pytest.approx({"size": 0.75, "wood": 0.25}, abs=0.01)
    assert (table.loc["fee"] == 0).all(axis=None)


def test_one_input_causes_everything_and_nan_is_refused():
    assert indices_of(lambda x: x**2, {"x": (0, 1)}).total.item() == pytest.approx(1, abs=0.01)
    with pytest.raises(UserError, match="not finite"):
        indices_of(lambda x: np.where(x > 0.5, np.nan, x), {"x": (0, 1)})


def test_the_command_and_the_report_warn_of_related_inputs(cli, tmp_path):
    x = np.linspace(1, 2, 200)
    z = x + np.random.default_rng(0).normal(0, 0.01, 200)
    runs = PastRuns({"x": x, "$z": z, "y": x + 3 * z}, outputs=["y"])
    surrogatelib.compile(runs, None, [Polynomial(1)], max_error=0.1).save(tmp_path / "model")
    result = cli("sensitivity", tmp_path / "model")
    assert result.status == 0
    assert result.out.startswith("output,input,first_order,total,")
    assert [row["input"] for row in result.rows] == ["$z", "x"]
    report = (tmp_path / "model" / "report.html").read_text()
    assert "Which inputs matter" in report
    for text in (result.err, report):
        assert "was not validated on" in text
