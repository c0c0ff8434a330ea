import numpy as np
import pandas as pd
import pytest

from surrogatelib import Box, UserError
from surrogatelib.numeric import PastRuns
from surrogatelib.numeric.columns import Table

RANGES = Box({"pipe_radius": (0, 1), "head": (0, 5000), "fluid": ["water", "oil"]}).ranges
CLEAN = "pipe_radius,head,fluid\n0.5,1200.25,water\n0.125,3,oil\n"
VALUES = [[0.5, 1200.25, 0], [0.125, 3, 1]]


def read(path, ranges=RANGES):
    parts = list(Table.of_file(str(path), ranges).read(ranges))
    faults = {rows.lines[row]: fault for rows in parts for row, fault in rows.faults.items()}
    return np.vstack([rows.values for rows in parts]).tolist(), faults


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\nRuns, 1;;\n;;\nPipe Radius (m);HEAD;fluid\n0,5;1.200,25;Water\n;;\n0,125;3; OIL\n",
        'fluid,note,head,pipe-radius,,\nwater,"a, b","1,200.25",5e-1,,\noil,,3,.125,,',
        'pipe_radius,head,fluid\n"0,5","1200,25",water\npipe_radius,head,fluid\n"0,125",3,oil\n',
        "# " + CLEAN + "# the end\n",
    ],
)
def test_a_file_as_spreadsheets_save_it_gives_the_clean_files_rows(text, write):
    assert read(write("t.csv", text)) == (VALUES, {})


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_come_back_exactly_in_any_dialect(seed, write, monkeypatch):
    monkeypatch.setattr("surrogatelib.numeric.columns._CELLS_AT_ONCE", 20)
    random = np.random.default_rng(seed)
    values = random.normal(size=(40, seed % 3 + 1)) * 10.0 ** random.integers(-9, 9, (40, 1))
    table = pd.DataFrame(values, columns=list("abc")[: values.shape[1]])
    mark, point = [(",", "."), (";", ","), ("\t", ","), ("|", ".")][seed % 4]
    path = write("t.csv", table[table.columns[::-1]].to_csv(sep=mark, decimal=point, index=False))
    assert read(path, Box(dict.fromkeys(table, (0, 1))).ranges) == (values.tolist(), {})


def test_a_later_part_keeps_the_decimal_mark_of_the_first(write, monkeypatch):
    monkeypatch.setattr("surrogatelib.numeric.columns._CELLS_AT_ONCE", 3)
    path = write("t.csv", "pipe_radius;head;fluid\n0,5;2;oil\n1;1.200;oil\n")
    assert read(path)[0][1] == [1, 1200, 1]


def test_a_bad_row_costs_only_itself(write):
    values, faults = read(
        write("t.csv", CLEAN + "x,1,oil\n1,,oil\n1,1,oli\n0,5,3,oil\n1,inf,oil\n1,2,oil")
    )
    assert values[:2] + values[-1:] == [*VALUES, [1, 2, 1]]
    assert faults == {
        4: "pipe_radius must be a number; got 'x'",
        5: "head is empty",
        6: "fluid cannot be 'oli'; did you mean 'oil'?",
        7: "more cells than the header has; is a comma astray?",
        8: "head must be a number; got 'inf'",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "t.csv: is empty"),
        ("Title\n" + CLEAN.replace("head", "haed"), "t.csv:2: .* no column 'head'; .* 'haed'"),
        ("0.5,3,oil\n", "no column 'pipe_radius'; add one"),
        ("pipe_radius,head,fluid,head\n", "which column is 'head'"),
        ('pipe_radius,head,fluid\n1,"1,200",oil\n', "t.csv:2: .* thousands or decimals"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(text, message, write):
    with pytest.raises(UserError, match=message):
        read(write("t.csv", text))


def test_past_runs_take_their_inputs_from_the_columns_that_vary():
    table = pd.DataFrame({"x": range(8), "same": 1, "kind": ["a", "B", "b", "a"] * 2, "y": 2.5})
    table.loc[3, "y"] = np.nan
    runs = PastRuns(table, "y").read()
    assert runs.columns.inputs.written == {
        "x": {"low": 0, "high": 7},
        "kind": {"choices": ["a", "B"]},
    }
    assert runs.bad == ["row 3 of the table: y is empty"]
    assert runs.examples.inputs[:3].tolist() == [[0, 0], [1, 1], [2, 1]]
