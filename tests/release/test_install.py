"""The package works from a wheel and from a git URL, away from the checkout."""

import os
import re
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.release
ROOT = Path(__file__).parents[2]
USERS_PROGRAM = """
import numpy as np
import surrogatelib
from surrogatelib import x86
from surrogatelib.core import mape

result = surrogatelib.compile(abs, {"x": (1, 2)}, max_error=0.01)
reveal_type(result)
reveal_type(result.met)
reveal_type(surrogatelib.optimize(abs, space={"x": (1, 2)}, minimize=True))
reveal_type(x86.load_model())
reveal_type(mape(np.ones(2), np.ones(2)))
surrogatelib.compiel
"""
# Reading these would take mypy most of a minute, and none of the types above comes from them.
MYPY_SETTINGS = """
[mypy]
[mypy-torch.*,onnx.*,onnxscript.*,matplotlib.*,numba.*]
follow_imports = skip
follow_imports_for_stubs = True
"""


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_a_git_url_installs_the_same_files_as_the_wheel(wheel, tmp_path):
    """It fails while a new file is not yet committed."""
    options = ["--quiet", "--no-deps", "--no-compile", "--target", tmp_path]
    run(sys.executable, "-m", "pip", "install", *options, f"git+{ROOT.as_uri()}")
    installed = {path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert set(map(Path, archive.namelist())) <= installed
    assert Path("bin/surrogatelib") in installed


def test_predicts_straight_after_installation(wheel, tmp_path):
    # A link, as `python -m venv` makes: conda's torch finds MKL from where the interpreter lies.
    venv.create(tmp_path / "env", with_pip=True, symlinks=True)
    python = tmp_path / "env" / "bin" / "python"
    # Every dependency comes from the wheel's own list. Only torch is held to the locked release,
    # so that a build without CUDA's gigabytes is used if pip knows of one.
    pin = re.search(r"^torch==.*", (ROOT / "requirements.lock").read_text(), re.MULTILINE)[0]
    (tmp_path / "torch.txt").write_text(pin)
    options = ["--quiet", "--no-compile", "--constraint", tmp_path / "torch.txt"]
    run(python, "-m", "pip", "install", *options, wheel)

    away = {"cwd": tmp_path, "env": {"HOME": str(tmp_path), "PATH": os.devnull}}
    for cpu in ("haswell", "skylake", "ivybridge", "znver4"):
        command = python.with_name("surrogatelib"), "x86", "predict", "-", "--cpu", cpu
        row = run(*command, input="480fafc1\n", **away).split()[1]
        assert float(row.split(",")[1]) == pytest.approx(3.03, rel=0.05)
    row = run(*command[:4], "--model", "adapted", input="480fafc1\n", **away).split()[1]
    assert float(row.split(",")[1]) == pytest.approx(3, rel=0.1)
    assert next(tmp_path.glob("env/lib/python*/site-packages/surrogatelib/x86/profiler/harness.c"))
    table = run(*command[:2], "table", "--table", "learned", **away)
    assert "\nIMUL64rr," in table
    (tmp_path / "c").mkdir()
    (tmp_path / "c" / "f.c").write_text("float f(float x) { return x * x; }")
    with_cc = {"cwd": tmp_path, "env": {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}}
    words = ["c", "compile", "c/f.c", "--function", "f", "--examples", "0", "-o", "f"]
    assert float(run(command[0], *words, **with_cc).split()[1].split(",")[2]) < 0.05
    assert run(command[0], "c", "mine", "c", "-o", "corpus", **with_cc).endswith(",1\n")
    script = """
from surrogatelib import x86
from surrogatebook.claims.scorecard import scorecard
from surrogatelib.tensor import load_cost_model, load_timings
assert load_cost_model().predict(load_timings().split("random").kernel[:1]) > 0
print(x86.__file__, len(x86.load_blocks().blocks), len(scorecard()))
"""
    file, blocks, claims = run(python, "-c", script, **away).split()
    assert Path(file).is_relative_to(tmp_path)
    assert int(blocks) >= 40_000
    assert int(claims) > 0
    check_types_from_outside(python, tmp_path)


def check_types_from_outside(python, folder):
    """mypy, in a user's own folder, knows the type of what the installed package gives."""
    (folder / "user.py").write_text(USERS_PROGRAM)
    (folder / "mypy.ini").write_text(MYPY_SETTINGS)
    command = [sys.executable, "-m", "mypy", "--python-executable", python, "user.py"]
    mypy = subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True)
    revealed = re.findall(r'Revealed type is "(?:\w+\.)*(\w+)"', mypy.stdout)
    assert revealed == ["Compilation", "bool", "Optimum", "BlockSurrogate", "float"], mypy.stdout
    assert re.findall(r"error: .*\[(.+)\]", mypy.stdout) == ["attr-defined"], mypy.stdout
