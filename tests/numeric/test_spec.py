from pathlib import Path

import numpy as np
import pytest

import surrogatelib
from surrogatelib import UserError
from surrogatelib.numeric import Function, Polynomial
from surrogatelib.numeric.spec import read_spec

SPEC = """[program]
command = ["./flow", "{radius}", "{head}", "{roughness}"]
outputs = ["rate"]

[inputs]
radius = { low = 0.05, high = 0.15 }
head = { low = 10, high = 1000, scale = "log" }

[parameters]
roughness = { low = 1, high = 9, type = "int", default = 4 }
"""


def test_paths_are_relative_to_the_spec_and_parameters_have_their_defaults(write):
    write("deep/flow", "#!/bin/sh\necho $3")
    spec = read_spec(write("deep/s.toml", "\ufeff" + SPEC.replace("\n", "\r\n")))
    assert spec.program([[0.1, 20]]).values.tolist() == [4]
    assert spec.parameters.names == ("roughness",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[inputs]", "[input]", "s.toml:5: there is no section 'input'; did you mean 'inputs'"),
        ("outputs =", "ouputs =", "s.toml:3: there is no key 'ouputs' .* did you mean 'outputs'"),
        ("high = 0.15", "hihg = 0.15", "s.toml:6: input radius: .* 'hihg'; did you mean 'high'"),
        ("low = 0.05", "min = 0.05", "did you mean 'low'"),
        ("low = 0.05", "low = 0.5", "s.toml:6: input radius: .* is empty; swap low and high"),
        ("low = 0.05", "low = 0.15", "is empty; widen it"),
        ("low = 0.05", 'low = "0.05"', "low must be a finite number"),
        ("low = 0.05, ", "", "low is missing"),
        ("low = 10,", "low = 0,", "s.toml:7: input head: a log scale needs a low above 0"),
        ('"log"', '"lg"', "no scale 'lg'; did you mean 'log'"),
        ('"int"', '"itn"', "parameter roughness: there is no type 'itn'; did you mean 'int'"),
        ("default = 4", "default = 4.5", "s.toml:10: .* whole number from 1 to 9"),
        ("low = 0.05, high = 0.15", "choices = []", "choices must list 2 to 100"),
        ("{radius}", "{raduis}", "radius is in neither .* is {raduis} a misspelling"),
        ('outputs = ["rate"]', "", "needs the names of its outputs"),
        ('["rate"]', '["head"]', "head is an input"),
        ('["rate"]', '["rate"]\ntimeout = -1', "timeout must be a positive"),
        ('["rate"]', '["rate"]\ntemplate = "in.txt"', "in.txt: No such file"),
        ('["rate"]', '["rate"]\nc = "k.c:f"', "exactly one of"),
        ('["./flow", "{radius}", "{head}", "{roughness}"]', '"./flow {radius}"', "list of words"),
        ("0.15", "0,15", "not valid TOML: .* line 6"),
    ],
)
def test_a_mistake_is_named_and_its_fix_suggested(old, new, message, write):
    with pytest.raises(UserError, match=message):
        read_spec(write("s.toml", SPEC.replace(old, new)))


@pytest.mark.parametrize(
    ("target", "source", "message"),
    [
        ("modle.py:f", "", "did you mean 'model.py'"),
        ("model.py", "", "must be a file and a name"),
        ("model.py:flw", "def flow(x): ...", "no function 'flw'; did you mean 'flow'"),
        ("model.py:f", "def f(xs): ...", "no argument 'x'; did you mean 'xs'"),
        ("model.py:f", "\ndef f(x)", "model.py:2: expected ':'"),
        ("model.py:f", "\nimport absent", "model.py:2: ModuleNotFoundError"),
    ],
)
def test_a_function_that_cannot_be_loaded_says_why(target, source, message, write):
    write("model.py", source)
    spec = write("s.toml", f"[program]\nfunction = '{target}'\n[inputs]\nx = [0, 1]")
    with pytest.raises(UserError, match=message):
        read_spec(spec).program([[0.5]])


SECRETIVE = """[program]
command = ["./run", "--key=hunter2", "{x}", "{gain}"]
outputs = "y"
version = "licence hunter2"
files = ["hunter2/data"]
timeout = inf
[inputs]
x = [1, 2]
[parameters]
gain = [1, 3]
"""
CHATTY = """#!/bin/sh
case $2 in
  1.[78]*) echo "no licence for $TOKEN" >&2; exit 1;;
  1.9*) echo "no licence for $TOKEN";;
  *) awk "BEGIN { print $2 * $3 }";;
esac
"""
MEASURED = "x,y\n" + "".join(f"{1 + at / 20},{2.5 + at / 8}\n" for at in range(20))


@pytest.mark.usefixtures("quick_candidates")
@pytest.mark.parametrize(
    "words",
    [
        "compile s.toml --max-runs 30 -o out/model",
        "optimize s.toml --maximize y --max-runs 20 -o out/p.json",
        "optimize s.toml m.csv --max-runs 300 -o out/p.json",
    ],
)
def test_no_secret_reaches_the_files_that_people_share(words, cli, write, cache, monkeypatch):
    monkeypatch.setenv("TOKEN", "swordfish")
    write("s.toml", SECRETIVE)
    write("run", CHATTY)
    write("hunter2/data", "")
    write("m.csv", MEASURED)
    done = cli(*words.split(), "--workers", "1")
    assert "swordfish" in done.err
    shared = b"".join(path.read_bytes() for path in Path("out").rglob("*.*"))
    assert b"exited with status 1" in shared
    assert b"Spec:</strong> s.toml" in shared
    assert b"Program:</strong> the command run<" in shared
    assert b"swordfish" not in shared
    assert b"hunter2" not in shared
    (log,) = cache.rglob("*.log")
    assert "swordfish" in log.read_text()
    assert log.stat().st_mode & 0o077 == 0


def test_no_secret_reaches_an_adapted_surrogate(write, monkeypatch):
    monkeypatch.setenv("TOKEN", "swordfish")
    spec = write("s.toml", SECRETIVE)
    write("run", CHATTY)
    write("hunter2/data", "")
    compiled = surrogatelib.compile(spec, None, [Polynomial(1)], max_error=0.1, max_runs=30)
    surrogatelib.adapt(compiled.surrogate, write("m.csv", MEASURED), program=spec).save("out")
    shared = b"".join(path.read_bytes() for path in Path("out").iterdir())
    assert b"swordfish" not in shared
    assert b"hunter2" not in shared


def test_a_fixed_parameter_is_not_listed_with_the_failed_runs():
    def gain(x, key, k):
        return k * x if x < 1.8 else None

    program = Function(gain, {"x": (1, 2)}, outputs="y", parameters={"key": "hunter2"})
    measured = {"x": np.linspace(1, 2, 20), "y": np.linspace(2, 4, 20)}
    result = surrogatelib.optimize(program, measured, {"k": (1, 4)}, rounds=0, workers=0)
    assert {tuple(inputs) for inputs, _ in result.failed_runs} == {("x", "k")}
