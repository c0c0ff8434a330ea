import math
import random

import pytest

from surrogatelib import UserError
from surrogatelib.core.tables import parse_numbers
from surrogatelib.x86 import timing_files
from surrogatelib.x86.timing_files import read_timings

BLOCKS = [bytes.fromhex("4801c3"), bytes.fromhex("480fafc1"), bytes.fromhex("48f7f1")]
CYCLES = [1.0, 3.25, 35.125]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return read_timings(str(tmp_path / "t.csv"))

    return read


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("4801c3,100\n480fafc1,325.0\n48f7f1,3512.5\n", "per 100 iterations (BHive"),
        ("4801c3;100\r\n480fafc1;325,0\r\n48f7f1;3.512,5\r\n", "per 100 iterations (BHive"),
        ('4801c3,100\n480fafc1,325\n48f7f1,"3,512.5"\n', "per 100 iterations (BHive"),
        ("My timings\n4801c3,100\n480fafc1,325\n48f7f1,3512.5\n", "per 100 iterations (BHive"),
        ("hex,throughput\n4801c3,100\n480fafc1,325\n48f7f1,3512.5", "per 100 iterations (by their"),
        ("4801c3,1\n480fafc1,3.25\n48f7f1,35.125\n", "per iteration (by their size"),
        (
            "block,cycles_per_iteration,spread,reason\n4801c3,1.000,0.01,\n0f05,,,refused: no\n"
            "480fafc1,3.250,0.02,\n48f7f1,35.125,0.00,\n",
            "per iteration (as the header says); 1 rows have no timing",
        ),
        (
            "\ufeffRun of May\n\nSpread;Cycles per iteration;BLOCK\n0,1;1,000;4801C3\n"
            "0,1;3,250;480FAFC1\nSpread;Cycles per iteration;BLOCK\n0,1;35,125;48F7F1\n",
            "per iteration (as the header says)",
        ),
        (
            "id\tblock\tcycles_per_100_iterations\n1\t4801c3\t100\n2\t480fafc1\t325\n"
            "3\t48f7f1\t3512.5\n",
            "per 100 iterations (as the header says)",
        ),
    ],
)
def test_each_way_of_saving_gives_the_same_timings_and_names_the_unit(text, unit, read):
    result = read(text)
    assert (result.timings.inputs, list(result.timings.labels)) == (BLOCKS, CYCLES)
    assert unit in result.note
    assert not result.bad


def test_a_stated_unit_is_obeyed_and_doubted_aloud(read):
    result = read("block,cycles_per_iteration\n4801c3,100\n")
    assert list(result.timings.labels) == [100]
    assert "although" in result.note


def test_bad_rows_are_named_and_the_rest_kept(read):
    rows = [
        "block,cycles_per_iteration",
        "4801c3,1",
        "48,1",
        "zz,1",
        "90,0",
        "90,x",
        "90,1,5",
        "90",
    ]
    result = read("\n".join([*rows, "480fafc1,3"]))
    assert result.timings.inputs == BLOCKS[:2]
    causes = ["truncated", "not hex", "positive", "positive", "comma", "positive"]
    assert [bad.line for bad in result.bad] == [3, 4, 5, 6, 7, 8]
    assert all(cause in bad.cause for cause, bad in zip(causes, result.bad, strict=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no timings"),
        ("block,cycles_per_iteration\n", "holds no timings"),
        ("4801c3\n480fafc1\n", "t.csv:1: no column of cycles"),
        ("4801c3,1,5\n480fafc1,3,25\n", "t.csv:1: columns 2 and 3 could both"),
        ('4801c3,250\n480fafc1,"1,234"\n', "t.csv:2: the comma in '1,234' could mark"),
        ("id,block\n1,4801c3\n", "t.csv:2: no column of cycles"),
        ("block,nanoseconds\n4801c3,0.3\n", "t.csv:2: no column of cycles"),
        ("block,cycles,run\n4801c3,,1\n", "holds no timings"),
        ("4801c3,0.00004\n", "column 2 cannot hold such cycles"),
        (
            "block,cycles/iter\n90,1\nblock,cycles/100 iterations\n90,25\n",
            "t.csv:3: another header",
        ),
        ("4801c3,-1\n", "t.csv:1: expected a positive"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(text, message, read):
    with pytest.raises(UserError, match=message):
        read(text)


def test_too_many_rows_are_refused(read, monkeypatch):
    monkeypatch.setattr(timing_files, "MAX_ROWS", 5)
    with pytest.raises(UserError, match="more than 5 rows"):
        read("4801c3,100\n" * 7)


def test_numbers_survive_each_locale():
    def parsed(cells):
        return parse_numbers(list(enumerate(cells)), ";", "")

    chance = random.Random(0)
    for _ in range(100):
        values = [round(10 ** chance.uniform(-1, 6), 2) for _ in range(5)]
        for group, point in [("", "."), (",", "."), ("", ","), (".", ","), (" ", ","), ("'", ".")]:
            marks = str.maketrans({",": group, ".": point})
            assert parsed([f"{value:,.2f}".translate(marks) for value in values]) == values
    assert all(map(math.isnan, parsed(["", "inf", "1_0", "1.2.3", "n/a"])))
    assert parsed(["250", "1,234"]) == [250, 1.234]
