import json
import math
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from surrogatelib import Box, UserError, load

pytestmark = pytest.mark.usefixtures("quick_candidates")

SPEC = """[program]
function = "model.py:flow"
outputs = ["rate", "<b>"]
[inputs]
radius = { low = 0.05, high = 0.15 }
head = { low = 10, high = 1000, scale = "log" }
fluid = { choices = ["water", "oil"] }
[parameters]
roughness = { low = 1, high = 9, type = "int", default = 4 }
gain = { low = 0.5, high = 2, default = 1 }
"""
MODEL = """def flow(radius, head, fluid, roughness, gain):
    print("chatter")
    return gain * radius**2 * head**0.5 / (1 + (fluid == "oil")), head + 10 * roughness
"""
INPUTS = "head,fluid,radius\n100,water,0.1\n"


@pytest.fixture
def files(write):
    write("s.toml", SPEC)
    write("model.py", MODEL)
    rows = Box({"r": (0.05, 0.15), "h": (10, 1000)}).sample(24).tolist()
    lines = [f"{r};{h};water;{1.3 * r * r * math.sqrt(h)};{h + 70}" for r, h in rows]
    write("m.csv", "Bench\r\nRadius;Head;Fluid;Rate;<b>\r\n" + "\r\n".join(lines).replace(".", ","))


def test_compile_predict_and_adapt(cli, files, write):
    done = cli("compile", "s.toml", "--max-error", "0.01", "-o", "first")
    assert (done.status, sum(row["chosen"] == "True" for row in done.rows)) == (0, 1)
    assert json.loads(Path("first/surrogate.json").read_text())["spec"]["file"]["inputs"]["head"]
    Path("model.py").unlink()

    done = cli("predict", "first", "-", stdin=INPUTS + "5000,oil,0.2\n100,tar,0.1\n100,oil,0.1\n")
    assert done.status == 2
    assert [row["out_of_range"] for row in done.rows] == ["", "radius head", "", ""]
    assert [float(done.rows[at]["rate"]) for at in (0, 3)] == pytest.approx([0.1, 0.05], rel=0.01)
    assert done.rows[2]["rate"] == ""
    assert "<stdin>:4: fluid cannot be 'tar'" in done.err

    assert cli("adapt", "first", "m.csv", "-o", "second").status == 0
    (row,) = cli("predict", "second", "-", stdin=INPUTS).rows
    assert [float(row["rate"]), float(row["<b>"])] == pytest.approx([0.13, 170], rel=0.02)
    for folder, picture_count in {"first": 6, "second": 4}.items():
        report = Path(folder, "report.html").read_text()
        assert "&lt;b&gt;" in report
        assert "<b>" not in report
        assert report.count("<img") == picture_count
        assert all(part in report for part in ("Learning curve", "Worst inputs", "pays for"))


def test_a_bound_that_is_not_met_gives_status_1_and_still_a_surrogate(cli, files):
    done = cli("compile", "s.toml", "--max-error", "1e-18", "--max-runs", "50", "-o", "out")
    assert done.status == 1
    assert cli("predict", "out", "-", stdin=INPUTS).status == 0


def test_optimize_fits_parameters_and_finds_an_extreme(cli, files):
    done = cli("optimize", "s.toml", "m.csv", "-o", "p.json")
    found = json.loads(Path("p.json").read_text())["parameters"]
    assert (done.status, found) == (0, {"roughness": 7, "gain": pytest.approx(1.3, rel=1e-3)})
    assert done.rows[0]["roughness"] == "7"
    assert "Worst inputs" in Path("p.html").read_text()

    done = cli("optimize", "s.toml", "--maximize", "rate", "--max-runs", "40", "-o", "p.json")
    found = json.loads(Path("p.json").read_text())["parameters"]
    assert found == {"radius": 0.15, "head": pytest.approx(1000), "fluid": "water"}


def test_compile_from_past_runs(cli, files, write):
    write("t.toml", "[program]\ntable = 'm.csv'\noutputs = ['rate', '<b>']")
    assert cli("compile", "t.toml", "-o", "out").status == 1  # 24 runs make no bound sure
    assert float(cli("predict", "out", "-", stdin=INPUTS).rows[0]["rate"]) == pytest.approx(0.13)


@pytest.fixture
def compile_runs(cli, write):
    """Compile a table whose output is `y` into the folder `out`."""

    def run(text, *flags, more=""):
        write("runs.csv", text)
        write("runs.toml", f"[program]\ntable = 'runs.csv'\noutputs = ['y']\n{more}")
        return cli("compile", "runs.toml", *flags, "-o", "out")

    return run


def line(header, mark=",", rule=lambda x: 2 * x + 5):
    """Runs at scattered values of one input."""
    values = (Box({"x": (1, 900)}).sample(80)[:, 0]).round(2).tolist()
    return header + "\n" + "".join(f"{x}{mark}{rule(x)}\n" for x in values)


def answers(done):
    return [float(row["y"]) if row["y"] else None for row in done.rows]


@pytest.mark.parametrize("inputs", ["", "[inputs]\nlength = [1, 900]"])
def test_a_unit_is_remembered_and_another_is_refused(inputs, cli, compile_runs, write):
    compile_runs(line("length (mm),y (N)"), more=inputs)
    for header in ("length (mm)", "length", "LENGTH [MM]"):
        assert answers(cli("predict", "out", "-", stdin=f"{header}\n50\n")) == pytest.approx([105])
        assert load("out").predict({header: [50]}) == pytest.approx([105])
    for header in ("length (cm)", "length (log10)"):
        done = cli("predict", "out", "-", stdin=f"{header}\n50\n")
        assert (done.status, done.out, "must be in mm" in done.err) == (2, "", True)
        with pytest.raises(UserError, match="must be in mm"):
            load("out").predict({header: [50]})
    for header, unit in [("length (cm),y", "mm"), ("length,y (kN)", "N")]:
        done = cli("adapt", "out", write("m.csv", line(header)), "-o", "adapted")
        assert (done.status, f"must be in {unit};" in done.err) == (2, True)


def test_adapt_remembers_the_units_of_its_measurements(cli, compile_runs, write):
    compile_runs(line("head,y"))
    assert cli("predict", "out", "-", stdin="head (log10)\n2\n").status == 2
    measured = write("m.csv", line("head (m),y", rule=lambda x: 3 * x))
    assert cli("adapt", "out", measured, "-o", "adapted").status == 0
    assert load("adapted").columns.units == {"head": "m"}
    assert cli("predict", "adapted", "-", stdin="head (ft)\n2\n").status == 2


def test_decimal_settles_an_ambiguous_table_for_each_command(cli, compile_runs, write):
    text = "x;y\n" + "".join(f"{x:,};{2 * x:,}\n" for x in range(50, 3000, 37)).replace(",", ".")
    write("model.py", "def y(x, gain):\n    return gain * x")
    spec = "[program]\nfunction = 'model.py:y'\n[inputs]\nx = [1, 3000]\n[parameters]\n"
    write("s.toml", spec + "gain = [1, 4]")
    refused = compile_runs(text)
    assert (refused.status, "runs.csv:28: '1.012' is ambiguous" in refused.err) == (2, True)
    for flags, more in [(["--decimal", "comma"], ""), ([], "decimal = 'comma'")]:
        compile_runs(text, *flags, more=more)
        assert load("out").predict([[1200]]) == pytest.approx([2400])
    for words in ("predict out runs.csv", "adapt out runs.csv -o a"):
        assert "--decimal" in cli(*words.split()).err
        assert cli(*words.split(), "--decimal", "comma").status == 0
    words = ["optimize", "s.toml", "runs.csv", "--max-runs", "1", "-o", "p.json"]  # it only reads
    assert "--decimal" in cli(*words).err
    assert "--decimal" not in cli(*words, "--decimal", ",").err


def test_predict_keeps_the_place_of_an_empty_row(cli, compile_runs):
    compile_runs(line("x,y"))
    done = cli("predict", "out", "-", stdin="x,note,z\n10,a,\n,,\n\n20,b,\n,,\n,,\n")
    assert (done.status, answers(done)) == (0, pytest.approx([25, None, 45]))
    assert done.rows[1]["out_of_range"] == ""


def test_predict_prints_digits_that_round_trip(cli, compile_runs):
    compile_runs(line("t,y", rule=lambda t: 9192631770 + 0.3 * t))
    printed = answers(cli("predict", "out", "-", stdin="t\n10\n11\n"))
    assert printed == load("out").predict([[10], [11]]).tolist()
    assert printed[1] - printed[0] == pytest.approx(0.3, rel=0.01)


def test_names_and_choices_that_look_like_formulas_stay_text(cli, write):
    write("model.py", "def f(**inputs):\n    return {'@y': inputs['=x'] - len(inputs['k'])}")
    spec = "[program]\nfunction = 'model.py:f'\n[inputs]\n'=x' = [-2, -1]\nk = ['=1+1', 'a']"
    write("s.toml", spec)
    best = cli("optimize", "s.toml", "--minimize", "@y", "--max-runs", "30", "-o", "p.json").out
    assert best.splitlines()[0] == "'=x,k,'@y"
    assert best.splitlines()[1].split(",")[1] == "'=1+1"
    cli("compile", "s.toml", "-o", "out")
    done = cli("predict", "out", "-", stdin=best + "5,a,\n")
    assert [float(row["'@y"]) for row in done.rows] == pytest.approx([-6, 4], abs=0.1)
    assert [row["out_of_range"] for row in done.rows] == ["", "'=x"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("x86 table >&-", "standard output is closed"),
        ("x86 table >/dev/full", "standard output: No space left"),
        ("--version >/dev/full", "standard output: No space left"),
        ("predict nowhere - 2>&-", None),
    ],
)
def test_a_closed_or_full_stream_gives_status_2_and_no_raw_error(words, cause, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = ["sh", "-c", f'"$0" -m surrogatelib {words}', sys.executable]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert [cause in line for line in done.stderr.splitlines()] == ([True] if cause else [])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compile absent.toml -o out", "absent.toml: No such file"),
        ("compile s.toml -o model.py", "is a file"),
        ("compile s.toml -o out --workers -1", "number of workers"),
        ("compile s.toml -o out --max-error 0", "positive fraction"),
        ("optimize s.toml m.csv -o m.csv", "was not written by optimize"),
        ("optimize s.toml s.toml -o p.json", "no column 'radius'"),
        ("optimize s.toml --minimize rat -o p.json", "did you mean 'rate'"),
        ("compile s.toml -o out --decimal comma", "has no table of past runs"),
        ("predict . m.csv", "not a stored surrogate"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(words, message, cli, files):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = cli(*words.split())
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def living(processes):
    """The names of those that have not ended."""
    names = []
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            names += [each.name()] * (each.status() != psutil.STATUS_ZOMBIE)
    return names


def test_after_a_kill_no_process_is_left_and_no_finished_run_is_lost(cli, write, monkeypatch):
    write(
        "model/run",
        "#!/bin/sh\n[ -e ../slow ] && [ $(wc -l < ../log) -ge 40 ] && sleep 300\n"
        "echo $1 | tee -a ../log",
    )
    write(
        "model/s.toml", "[program]\ncommand = ['./run', '{x}']\noutputs = 'y'\n[inputs]\nx = [1, 2]"
    )
    log, slow = write("log", ""), write("slow", "")
    words = ["compile", "model/s.toml", "--workers", "2", "-o"]
    first = psutil.Popen([sys.executable, "-m", "surrogatelib", *words, "out"])
    while living(below := first.children(recursive=True)).count("sleep") < 2:
        assert first.poll() is None
        time.sleep(0.1)
    first.kill()
    first.wait()
    deadline = time.monotonic() + 60  # only a failure waits for it
    while left := living(below):
        assert time.monotonic() < deadline, left
        time.sleep(0.1)

    slow.unlink()
    assert cli(*words, "out").status == 0
    lines = log.read_text().split()
    assert len(set(lines)) == 320
    assert len(lines) == 323 + 2  # three rows are repeated, and two cached rows are checked
    assert cli(*words, "whole", "--fresh").status == 0
    assert len(log.read_text().split()) == 2 * 323 + 2
    assert Path("out/network.onnx").read_bytes() == Path("whole/network.onnx").read_bytes()


def test_predict_and_load_import_no_torch_and_no_other_domain(cli, files):
    cli("compile", "s.toml", "-o", "out")
    script = (
        "import sys; from surrogatelib.cli import main; status = main(['predict', 'out', 'm.csv']);"
        "import surrogatelib; surrogatelib.load('out');"
        "heavy = {'torch', 'sklearn', 'pandas', 'surrogatelib.tensor', 'surrogatelib.x86'};"
        "sys.exit(status or bool(heavy & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
