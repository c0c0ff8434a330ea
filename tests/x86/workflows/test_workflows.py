"""What the functions behind the `x86` commands give a Python caller. tests/cli has the rest."""

import numpy as np
import pytest

from surrogatelib import UserError, x86
from surrogatelib.x86.workflows import compilation

MULTIPLY = "480fafc1"
BRANCHING = "74034801c34801c3"  # a jump over the first of two additions


@pytest.mark.parametrize(
    "answer",
    [
        x86.predict_file,
        x86.simulate_file,
        lambda path: x86.simulate_file(path, engine="builtin"),
    ],
    ids=["surrogate", "llvm-mca", "builtin"],
)
def test_each_row_of_a_file_has_an_answer_or_a_cause(answer, write):
    (answers,) = answer(write("blocks.hex", f"{MULTIPLY}\n\nzz\n48\n{BRANCHING}\n"))
    assert answers.outputs.values[0] == pytest.approx(3.03, rel=0.05)
    assert np.isnan(answers.outputs.values[1:]).all()
    assert {row: (bad.line, bad.text) for row, bad in answers.bad_rows.items()} == {
        1: (3, "zz"),
        2: (4, "48"),
        3: (5, BRANCHING),
    }
    assert answers.bad_rows[1].message("blocks.hex") == "blocks.hex:3: not hex ('zz')"
    assert answers.bad_rows[3].cause.kind == "not-a-basic-block"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda path: x86.predict_file(path.with_name("absent.hex")), "No such file"),
        (lambda path: x86.predict_file(path, file_format="text"), "unknown format 'text'"),
        (lambda path: x86.simulate_file(path, engine="iaca"), "unknown engine 'iaca'"),
        (lambda path: x86.adapt_to_timings(path, unit="ns"), "unknown unit 'ns'"),
        (lambda path: x86.compile_for_cpu("haswell", path), "1 distinct blocks are too few"),
        (lambda path: x86.fit_table(path, output=path), "exists and is not a table"),
    ],
)
def test_a_bad_argument_is_an_error_at_the_call(call, message, write):
    with pytest.raises(UserError, match=message):
        call(write("blocks.hex", f"{MULTIPLY}\n"))


def test_compiling_returns_the_rows_that_the_reader_or_llvm_mca_refused(
    bundled, write, monkeypatch, caplog
):
    monkeypatch.setattr(compilation, "default_candidates", lambda *_: [x86.Bag(8, 1)])
    avx_512 = "62f17c4858c1"
    rows = ["zz", avx_512, *(block.hex() for block in bundled[:200])]
    path = write("blocks.hex", "\n".join(rows))

    compiled = x86.compile_for_cpu("btver2", path)

    assert [(bad.line, bad.text) for bad in compiled.bad_rows[:2]] == [(1, "zz"), (2, avx_512)]
    assert f"{path}:2: llvm-mca found an unsupported instruction" in caplog.text
    assert compiled.result.surrogate.cpu == "btver2"
    assert compiled.result.subject.program.endswith(" for btver2")
    assert compiled.result.subject.inputs == "the blocks in blocks.hex, and generated ones"
