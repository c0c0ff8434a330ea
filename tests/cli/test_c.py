import ctypes
import io
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import surrogatelib
from surrogatelib.compnet import (
    FromText,
    LabelledRows,
    TextCompilation,
    compile_function,
    compiler,
    forward,
    labelling,
)
from surrogatelib.compnet.network import join_layers
from surrogatelib.core.running.processes import find_c_compiler

DRAG = """#include <math.h>
#define DENSITY 1.225
typedef float real;
static real square(real v) { return v * v; }
real drag(real speed, const double area, int sails) {
    return DENSITY / 2 * square(speed) * area + 20 * sails;
}
int main(void) { return 0; }
"""
# The compiler cannot read a `switch`, so its guess at this function is far off.
TARIFF = """double f(double x, int n) {
    switch (n) { case 0: return 1000 + x; default: return 1000 + 3 * x; }
}"""
RANGES = {"speed": (0, 40), "area": (-1e-3, 2), "sails": (0, 8)}
FLAGS = [
    word for name, ends in RANGES.items() for word in ("--range", name, *map("{:e}".format, ends))
]


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    """No function here hangs, so a run that reached a time limit would owe it to a busy machine."""
    monkeypatch.setattr(compiler, "SECONDS_FOR_A_RUN", 3600)
    monkeypatch.setattr(labelling, "SECONDS_FOR_ALL_RUNS", 3600)


def test_the_surrogate_predicts_adapts_and_agrees_with_its_c(cli, write, tmp_path):
    source, out = write("drag.c", DRAG), tmp_path / "out"
    for _ in range(2):  # the second replaces the first
        ran = cli("c", "compile", source, "--function", "drag", "--examples", 20, *FLAGS, "-o", out)
        assert ran.status == 0
    errors = pd.read_csv(io.StringIO(ran.out), index_col="start")
    assert errors.test_nrmse["text"] < min(0.05, errors.test_nrmse.drop("text").min() / 2)

    result = surrogatelib.load_result(out)
    assert isinstance(result, TextCompilation)
    assert result.verdict in ran.err
    assert (result.chosen, result.text_helped, result.warnings) == ("text", True, [])
    assert result.surrogate.provenance.text_helped
    assert f"The text helped, by a factor of {result.text_gain:.1f}." in ran.err
    assert result.errors.test_nrmse.tolist() == pytest.approx(errors.test_nrmse.tolist(), rel=1e-5)
    assert result.c_source == (out / "surrogate.c").read_text()
    assert not len(result.test)
    for heading in ("Predicted against true", "Speed against error", "Worst inputs", "pays for"):
        assert heading in (out / "report.html").read_text()

    surrogate = surrogatelib.load(out)
    table = pd.DataFrame(surrogate.columns.inputs.sample(64, 7), columns=list(RANGES))
    true = 1.225 / 2 * table.speed**2 * table.area + 20 * table.sails
    table.to_csv(tmp_path / "in.csv", index=False)
    predicted = pd.read_csv(io.StringIO(cli("predict", out, tmp_path / "in.csv").out)).drag
    assert (predicted - true).std() < 0.03 * true.std()

    strict = [
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-nostdinc",
        "-nostdlib",
        "-shared",
        "-fPIC",
    ]
    subprocess.run(
        [find_c_compiler(), *strict, out / "surrogate.c", "-o", tmp_path / "s.so"], check=True
    )
    function = ctypes.CDLL(str(tmp_path / "s.so")).drag_surrogate
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_double] * 3
    assert [function(*row) for row in table.to_numpy()] == pytest.approx(
        predicted, rel=1e-7, abs=1e-5
    )

    adapted = surrogatelib.adapt(surrogate, table.assign(drag=1.5 * true + 100))
    assert adapted.errors.iloc[:, 0]["after"] < 0.05


def test_text_that_does_not_help_is_not_kept_and_every_output_says_so(cli, write, tmp_path):
    out = tmp_path / "out"
    ran = cli("c", "compile", write("f.c", TARIFF), "--function", "f", "--examples", 150, "-o", out)
    assert ran.status == 0
    errors = pd.read_csv(io.StringIO(ran.out), index_col="start")
    assert errors.index.tolist() == ["text", "examples", "random"]
    assert errors.test_nrmse["examples"] < 0.02 < errors.test_nrmse["text"]
    kept = errors.chosen.idxmax()
    assert kept != "text"

    result = surrogatelib.load_result(out)
    assert (result.chosen, result.text_helped) == (kept, False)
    assert result.warnings[-1].kind == "text-did-not-help"
    for output in (ran.err, (out / "report.html").read_text(), repr(result)):
        assert "The text did not help" in output
        assert f"is kept, at {errors.test_nrmse[kept]:.2%}, since it validated best" in output

    surrogate = surrogatelib.load(out)
    assert (surrogate.provenance.start, surrogate.provenance.text_helped) == (kept, False)
    assert surrogate.predict({"x": 0.5, "n": 1}) == pytest.approx([1001.5], abs=0.05)


def test_the_test_runs_do_not_affect_the_choice(write, monkeypatch):
    source = write("f.c", TARIFF)
    honest = compile_function(source, "f", examples=150)

    def label_in_favour_of_the_text(program, examples, seed):
        runs = labelling.label_function(program, examples, seed)
        network = FromText(source, "f").tune(program.space, runs.training, seed)
        labels = forward(join_layers(network.layers()), runs.test.rows)
        return replace(runs, test=LabelledRows(runs.test.rows, labels))

    monkeypatch.setattr(compiler, "label_function", label_in_favour_of_the_text)
    misled = compile_function(source, "f", examples=150)
    assert misled.errors.test_nrmse.idxmin() == "text"
    assert misled.chosen == honest.chosen != "text"
    assert misled.c_source == honest.c_source


@pytest.mark.parametrize("examples", [1, 2, 5])
def test_a_few_examples_do_not_displace_a_good_start_from_the_text(write, examples):
    result = compile_function(write("drag.c", DRAG), "drag", examples=examples, ranges=RANGES)
    assert (result.chosen, result.text_helped, result.warnings) == ("text", True, [])
    assert result.errors.test_nrmse["text"] < 0.1


def test_with_a_few_examples_a_poor_start_from_the_text_is_kept_with_advice(write):
    # The function is a line. The compiler sees only the wave, and not the part that cancels it.
    text = """#include <math.h>
    double f(double x) { double v, *p = &v; *p = x - sin(5 * x); return v + sin(5 * x); }"""
    result = compile_function(write("f.c", text), "f", examples=5)
    assert (result.chosen, result.text_helped) == ("text", False)
    assert "did not show that another is better" in result.verdict
    assert "With 10 examples or more" in result.warnings[-1]


def test_with_no_examples_the_weights_owe_nothing_to_the_runs(write, monkeypatch):
    source = write("drag.c", "\ufeff" + DRAG.replace("\n", "\r\n"))
    honest = compile_function(source, "drag", examples=0, ranges=RANGES)
    assert honest.errors.test_nrmse["text"] < 0.05
    assert honest.errors.index.tolist() == ["text", "random"]
    assert (honest.chosen, honest.text_gain, honest.text_helped) == ("text", None, None)
    assert not honest.warnings

    def label_wrongly(*arguments):
        runs = labelling.label_function(*arguments)
        return replace(runs, test=LabelledRows(runs.test.rows, 5 - runs.test.labels))

    monkeypatch.setattr(compiler, "label_function", label_wrongly)
    misled = compile_function(source, "drag", examples=0, ranges=RANGES)
    assert misled.c_source == honest.c_source
    assert misled.warnings[0].kind == "poor-surrogate"


def test_a_function_that_cannot_be_read_still_gets_a_surrogate_and_nans_are_reported(write):
    text = (
        "#include <math.h>\ndouble f(double x) { double v, *p = &v; *p = log(x + .9); return v; }"
    )
    result = compile_function(write("f.c", text), "f", examples=300)
    assert [each.kind for each in result.warnings[:2]] == ["failed-runs", "unread-code"]
    assert "cannot read a pointer expression" in result.warnings[1]
    assert "runs gave no number; with x = -0.9" in result.warnings[0]
    assert result.surrogate.predict({"x": 0.5}) == pytest.approx([np.log(1.4)], abs=0.05)

    result.save("whole", with_rows=True)
    loaded = surrogatelib.load_result("whole")
    assert loaded.failures == result.failures
    assert np.array_equal(loaded.test.labels, result.test.labels)
    assert "Failed runs" in loaded.report()


def test_what_a_failed_run_printed_is_not_saved(write, tmp_path):
    text = (
        "#include <stdio.h>\n#include <stdlib.h>\n"
        'double f(double x) { if (x > 0.998) { fputs("hunter2", stderr); abort(); } return x; }'
    )
    result = compile_function(write("f.c", text), "f", examples=0)
    assert result.warnings[0].kind == "failed-runs"
    assert "hunter2" in result.warnings[0]
    result.save("out", with_rows=True)
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "out").iterdir())


def test_a_function_that_always_crashes_is_given_up_after_a_few_runs(write, tmp_path):
    tally = write("tally.txt", "")
    text = (
        "#include <stdio.h>\n#include <stdlib.h>\n"
        f'double f(double x) {{ fputc(46, fopen("{tally}", "a")); fflush(0); abort(); }}'
    )
    with pytest.raises(surrogatelib.UserError):
        compile_function(write("code/f.c", text), "f")
    assert 0 < len(tally.read_text()) < 20


def test_an_ordinary_file_with_more_in_it_and_a_few_examples_that_belie_the_guess(write):
    text = """typedef int count; void plot(double);
    static double time(double d __attribute__((unused)), count n) {
        switch (n) { case 0: return 1000 + d; default: return 1000 + 50 * d; }
    }
    int main(void) { plot(time(1, 1)); }"""
    assert compile_function(write("T.C", text), "time", examples=9).errors.test_nrmse["text"] < 2


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("float f(float *x) { return *x; }", [], "takes a pointer, x"),
        ("float f(float x[2]) { return *x; }", [], "takes a pointer, x"),
        ("typedef float *row; float f(row x) { return *x; }", [], "x is a row; use float"),
        ("struct p { int a; }; float f(struct p x) { return x.a; }", [], "x is a struct p"),
        ("void f(float x) {}", [], "returns void"),
        ("float f(void) { return 1; }", [], "has 0 arguments"),
        (
            f"float f({', '.join(f'float x{n}' for n in range(10))}) {{ return 1; }}",
            [],
            "has 10 arguments",
        ),
        ("float f(float x) {\n return x +; }", [], "f.c:2:"),
        ('#include "config.h"\nfloat f(float x) { return x; }', [], "config.h"),
        ("float ff(float x) { return x; }", [], "did you mean 'ff'"),
        ("float f(float rate) { return 1; }", ["--range", "rat", 0, 1], "did you mean 'rate'"),
        ("float f(float x) { return x; }", ["--range", "x", 1, 0], "swap low and high"),
        ("float f(float x) { return x; }", ["--range", "x", "a", 0], "expected two numbers"),
        ("float f(float x) { return x; }", ["--examples", 10**6], "0 to 100,000"),
        ("float f(unsigned n) { return n; }", ["--range", "n", -1, 5], "n is unsigned"),
        ("double f(double x) { return 1e200 * x; }", [], "scale it down"),
        ("float f(float x) { return x / 0.0; }", [], "Check the ranges"),
    ],
)
def test_bad_input_gets_a_message(cli, write, tmp_path, text, flags, message):
    ran = cli("c", "compile", write("f.c", text), "--function", "f", *flags, "-o", tmp_path / "o")
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
    assert not (tmp_path / "o").exists()
