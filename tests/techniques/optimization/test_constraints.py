"""A search for an extreme, within limits on the outputs."""

import json
import random
from pathlib import Path

import pytest

import surrogatelib
from surrogatelib import UserError
from surrogatelib.techniques.optimization.extremes.goal import Constraint

RANGES = {"x": (0, 4), "y": (0, 4)}
MODEL = "def pen(x, y):\n    return {'area': x * y, 'fence': x + 2 * y}\n"
SPEC = '[program]\nfunction = "model.py:pen"\n[inputs]\nx = [1, 4]\ny = [1, 4]\n'


def pen(x, y):
    if x > 3.5:
        raise ValueError("into the river")
    return {"area": x * y, "fence": x + 2 * y}


def test_the_best_design_lies_on_the_limit_where_lagrange_says():
    best = surrogatelib.optimize(
        pen, space=RANGES, maximize="area", subject_to="fence <= 4", budget=24, workers=0
    )
    assert best.met and best.evaluations <= 24
    assert best.outputs == pytest.approx({"area": 2, "fence": 4}, abs=0.03)
    assert best.outputs["fence"] <= 4


def test_with_no_feasible_run_the_command_shows_the_nearest_and_exits_with_1(cli, write):
    write("model.py", MODEL)
    write("spec.toml", SPEC)
    done = cli(
        *["optimize", "spec.toml", "--maximize", "area", "--max-runs", "20", "-o", "best.json"],
        "--subject-to",
        "fence<2",
    )
    saved = json.loads(Path("best.json").read_text())
    assert done.status == 1 and done.out.startswith("x,y,area,fence\n")
    assert not saved["met"] and saved["outputs"]["fence"] < 4
    assert "breaks fence < 2" in done.err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("bw>=1e6", ["bw >= 1000000"]),
        (" -3 > top speed ", ["top speed < -3"]),
        ("5 ≤ mw <= 15", ["mw >= 5", "mw <= 15"]),
    ],
)
def test_a_constraint_is_parsed(text, expected):
    assert list(map(str, Constraint.parsed(text))) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fence == 4", "cannot read"),
        ("fence <= area", "cannot read"),
        ("fence <= 2 * 2", "cannot read"),
        ("fence <= nan", "cannot read"),
        ("5 < fence < 4", "no run can meet both"),
        ("1 < 2", "cannot read"),
        ("print('run') < 4", "there is no output"),
        ("x <= 2", "x is an input"),
    ],
)
def test_any_other_text_is_refused_and_never_run(text, message, capsys):
    with pytest.raises(UserError, match=message):
        surrogatelib.find_extreme(pen, RANGES, maximize="area", subject_to=[text], workers=0)
    assert not capsys.readouterr().out


@pytest.mark.parametrize("seed", range(4))
def test_a_few_noisy_choices_are_told_apart_by_repeats(seed):
    def lottery(kind):
        return random.gauss({"a": 1, "b": 1.5}[kind], 1)

    best = surrogatelib.find_extreme(
        lottery, {"kind": ["a", "b"]}, minimize=True, budget=400, seed=seed, workers=0
    )
    assert best.inputs == {"kind": "a"} and best.evaluations <= 400
