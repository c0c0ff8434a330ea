import csv
import io
import random

import pytest

from surrogatelib import UserError
from surrogatelib.core.tables import MAX_LINE_CHARACTERS, find_delimiter, read_lines, split_rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings(tmp_path, encoding, ending):
    (tmp_path / "f").write_bytes(ending.join(["é", "", "b"]).encode(encoding))
    assert list(read_lines(str(tmp_path / "f"))) == [(1, "é"), (2, ""), (3, "b")]


def test_lines_are_whole_across_chunks(tmp_path):
    lines = [str(number) * 9 for number in range(60000)]
    (tmp_path / "f").write_text("\n".join(lines) + "\n")
    assert list(read_lines(str(tmp_path / "f"))) == list(enumerate(lines, 1))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x7fELF\x02", "x86 extract"),
        (b"PK\x03\x04", "save it as CSV"),
        (bytes(100), "not a text file"),
        (b"90\n" + b"9" * (MAX_LINE_CHARACTERS + 1), "f:2: line longer"),
    ],
    ids=["elf", "zip", "zeros", "long"],
)
def test_what_is_not_text_is_refused(tmp_path, content, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(read_lines(str(tmp_path / "f")))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_reads_whatever_the_csv_module_writes(delimiter):
    chance = random.Random(0)
    rows = [
        ["x" + "".join(chance.choices('a1,;\t"\n ', k=chance.randrange(6))) for _ in range(3)]
        for _ in range(500)
    ]
    csv.writer(file := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
    lines = enumerate(file.getvalue().split("\n")[:-1], 1)
    assert [[c.rstrip() for c in cells] for _, cells in split_rows(lines, delimiter)] == [
        [cell.rstrip() for cell in row] for row in rows
    ]


def test_an_unclosed_quote_swallows_nothing():
    rows = split_rows(enumerate(['"a,1', "b,2", '"c",3'], 1), ",")
    assert list(rows) == [(1, ['"a', "1"]), (2, ["b", "2"]), (3, ["c", "3"])]


def test_a_decimal_comma_is_no_delimiter():
    assert find_delimiter(["90;1,5", "c3;2,5"]) == ";"
    assert find_delimiter(['90,"a;b"']) == ","
