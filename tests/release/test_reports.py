"""Reports in a real browser with no network, and the memory of `predict`."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import surrogatelib
from surrogatelib.numeric import Function, PastRuns, Polynomial
from surrogatelib.techniques import ReportTable
from surrogatelib.techniques.reporting.pages import Opening, render_for_notebook, render_page

pytestmark = pytest.mark.release
INPUT, OUTPUT = "<script>", "</td><script>document.title='run'</script>$^$"
SPACE = {INPUT: (1, 2), "kind": ["<img src=x>", "b"]}


def program(gain=1.0, **inputs):
    if inputs[INPUT] > 1.97:
        raise ValueError("<script>alert(1)</script>")
    return {OUTPUT: gain * inputs[INPUT] * len(inputs["kind"])}


# How far the page, or any table, reaches beyond the room that it has.
OVERFLOW = """Math.max(...[document.documentElement, ...document.querySelectorAll('.report-table')]
    .map(box => box.scrollWidth - box.clientWidth))"""
A4_PIXELS = 718  # within the usual margins


def assert_nothing_is_cut_off(page):
    for media, width in [("screen", 1280), ("print", A4_PIXELS), ("screen", 600), ("screen", 375)]:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(OVERFLOW) == 0, (media, width)


@pytest.mark.parametrize("columns", [1, 4, 9, 40])
def test_a_table_of_any_width_fits_the_page_and_the_notebook(browser, columns):
    names = ["WAVEMODE", "a_long_name_with_many_words_in_it", "x" * 70, "幅の広い名前", "a b"]
    titles = [names[column % len(names)] for column in range(columns)]
    tables = [
        ReportTable(titles, [[-1.2345e-100] * columns]),
        ReportTable(range(columns), [["WAVEMODE"] * columns]),
    ]
    page = browser.new_page(offline=True)
    opening = Opening("A verdict.", names={"Spec": "x" * 70})
    for html in render_page("Wide", opening, {"All": tables}), render_for_notebook(opening, tables):
        page.set_content(html)
        assert_nothing_is_cut_off(page)
        assert page.locator("td:visible").count() == 2 * columns
    page.close()


def test_each_report_shows_its_plots_and_keeps_names_as_text(browser, tmp_path):
    function = Function(program, SPACE)
    rows = function.space.from_unit(np.random.default_rng(0).uniform(0, 0.9, (20, 2)))
    data = surrogatelib.Examples(rows, function(rows, {"gain": 1.5}).values)
    compiled = surrogatelib.compile(function, None, [Polynomial(2)], max_error=0.01)
    results = [
        (compiled, 4),
        (surrogatelib.adapt(compiled.surrogate, data), 3),
        (surrogatelib.optimize(function, data, {"gain": (1, 3)}, rounds=0), 2),
        (surrogatelib.optimize(function, minimize=OUTPUT, budget=24), 2),
    ]
    for result, plots in results:
        (path := tmp_path / "report.html").write_text(result.report())
        page, requests = browser.new_page(offline=True), []
        page.on("request", lambda request, requests=requests: requests.append(request.url))
        page.goto(path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        widths = page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)")
        assert len(widths) == plots
        assert min(widths) > 300
        assert page.locator("script").count() == 0
        assert INPUT in page.locator("th").all_inner_texts()
        assert OUTPUT in page.locator("td").all_inner_texts()
        assert "Program: the function program" in page.locator(".subject").inner_text()
        assert_nothing_is_cut_off(page)
        page.close()


def test_predict_streams_a_million_rows(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (1000, 3)), columns=[*"abc"])
    runs = PastRuns(table.assign(y=table.a * table.b + table.c), "y")
    surrogatelib.compile(runs, None, [Polynomial(2)], max_error=0.1).surrogate.save(tmp_path / "m")
    header, rows = table.to_csv(index=False).split("\n", 1)
    script = (
        "import re, sys; from surrogatelib.cli import main; main(sys.argv[1:]);"
        "print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
    )
    line = [sys.executable, "-c", script, "predict", tmp_path / "m", "-"]
    printed = subprocess.check_output(line, input=f"{header}\n{rows * 1000}", text=True).split()
    assert len(printed) == 1_000_002
    assert int(printed[-1]) * 1024 < 500e6
