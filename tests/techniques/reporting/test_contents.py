"""A report says what it is about, and on which rows; and nothing in its plots collides."""

import html
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import same_color

import surrogatelib
from surrogatelib.numeric import Polynomial
from surrogatelib.techniques import COLOURS, Picture, log_axis, plot_candidates

SPEC = """[program]
function = "model.py:cost"
[inputs]
km = { low = 1, high = 50, scale = "log" }
vehicle = { choices = ["van", "bike"] }
[parameters]
rate = { low = 0.5, high = 8, scale = "log" }
"""
MODEL = "def cost(km, vehicle, rate=2.0):\n    return rate * km * len(vehicle)\n"


def trips(rate):
    rows = [f"{km},{['van', 'bike'][km % 2]},{rate * km * (3 + km % 2)}\n" for km in range(1, 12)]
    return f"km (km),vehicle,cost (€)\n60,van,{rate * 180}\n5,van,unknown\n" + "".join(rows)


def words_of(page, figures=()):
    """What a reader sees of a page and its figures."""
    from matplotlib.text import Text

    text = re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL)
    labels = [label.get_text() for figure in figures for label in figure.findobj(Text)]
    return " ".join(html.unescape(" ".join([text, *labels])).split())


@pytest.fixture
def spec(write):
    write("private/model.py", MODEL)
    return write("private/trips.toml", SPEC)


def test_a_small_compilation_and_its_adaptation_are_cross_validated(
    spec, write, tmp_path, drawn_figures
):
    compiled = surrogatelib.compile(spec, None, [Polynomial(2)], max_error=0.1, max_runs=30)
    words = words_of(compiled.report(), drawn_figures)
    assert "Spec: trips.toml Program: the function cost in model.py" in words
    assert "km 1 to 50, on a log scale vehicle one of van, bike" in words
    assert "rate 2 0.5 to 8, on a log scale" in words
    assert "cross-validated MAPE" in words
    assert not re.search(r"\btest|validation MAPE", words, re.IGNORECASE)
    lines = [line for figure in drawn_figures for line in figure.axes[0].lines]
    bounds = [line.get_color() for line in lines if line.get_label() == "error bound"]
    assert same_color(bounds, [COLOURS["bound"]] * 2)

    compiled.surrogate.save("model")
    measured = write("private/measured.csv", trips(rate=2))
    adapted = surrogatelib.adapt(surrogatelib.load("model"), measured, from_scratch=False)
    adapted.save("adapted", with_rows=True)
    report = surrogatelib.load_result("adapted").report()
    assert report == (tmp_path / "adapted/report.html").read_text()
    words = words_of(report, drawn_figures)
    assert "Spec: trips.toml" in words
    assert "Outputs: cost (€) Measurements: measured.csv" in words
    assert "km (km) 1 to 50" in words
    assert "measured.csv:2" in words
    assert "measured.csv:3" in words
    assert not re.search(r"\btest", words, re.IGNORECASE)
    assert not any(b"private" in path.read_bytes() for path in (tmp_path / "adapted").iterdir())


def test_a_fit_that_holds_nothing_out_calls_its_rows_fitted(spec, write, drawn_figures):
    fit = surrogatelib.optimize(spec, write("private/measured.csv", trips(rate=3)), workers=1)
    words = words_of(fit.report(), drawn_figures)
    assert "MAPE on the fitted rows" in words
    assert "rate 0.5 to 8, on a log scale 2 3" in words
    assert "private" not in words
    assert not re.search(r"\btest|validat|held.out", words, re.IGNORECASE)
    assert str(fit).startswith("Spec: trips.toml\n")

    tested = replace(fit, has_test_rows=True, has_validation_rows=True)
    words = words_of(tested._repr_html_(), drawn_figures[-1:])
    assert "km (km) 1 to 50" in words
    assert "test MAPE" in words
    assert "on the validation rows" in words


def test_ranges_that_came_from_the_rows_are_not_saved_with_the_parameters():
    def fare(km, rate=1.0):
        return rate * km

    table = {"km": range(1, 13), "fare": range(3, 39, 3)}
    later = {"km": range(13, 25), "fare": range(39, 75, 3)}
    fit = surrogatelib.optimize(fare, table, {"rate": (1, 5)}, test=later, workers=0)
    assert fit.subject.ranges == {"km": "1 to 12, whole numbers"}
    assert not fit.without_rows().subject.ranges
    assert (fit.has_test_rows, fit.has_validation_rows) == (True, False)


def test_names_of_crowded_points_do_not_collide(drawn_figures):
    names = [f"candidate_$^$_with_a_long_name_{number}" for number in range(3)] + [*"abcdef"]
    table = pd.DataFrame({"validation_mape": 0.02, "speed_up": np.linspace(50, 60, 9)}, names)
    Picture.drawn(partial(plot_candidates, table=table, max_error=0.021), "Crowded")
    assert len(drawn_figures[0].axes[0].texts) == len(names)


@pytest.mark.parametrize("ends", [(1e6, 1.5e8), (1e-5, 9e-5), (123_456, 123_999)])
@pytest.mark.parametrize("is_log", [False, True])
def test_long_numbers_get_fewer_ticks(ends, is_log, drawn_figures):
    def draw(axes):
        axes.plot(ends, ends)
        if is_log:
            log_axis(axes.xaxis)

    Picture.drawn(draw, "Long numbers", width_inches=3, height_inches=1)
    assert len(drawn_figures[0].axes[0].get_xticks()) >= 2
