"""scripts/make_env.sh, with stand-ins for conda, Python and pip that write down their calls."""

import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

ROOT = Path(__file__).parents[2]
PYTHON = """#!/bin/sh
echo "python $*" | head -n 1 >> calls
case "$*" in
    "-m venv"*) mkdir -p .venv/bin; touch .venv/pyvenv.cfg; cp "$0" .venv/bin/python ;;
    *find_spec*) [ "$3" != "$LACKS" ] ;;
esac
"""
CONDA = """#!/bin/sh
echo "conda $*" >> calls
mkdir -p .venv/bin .venv/conda-meta
cp tools/python3.11 .venv/bin/python
[ "$LACKS" != network ]
"""


@pytest.fixture
def make_env(write, tmp_path):
    write("tools/python3.11", PYTHON)
    write("tools/conda", CONDA)
    for name in ("environment.yml", "requirements.lock"):
        shutil.copy(ROOT / name, tmp_path)

    def run(conda="conda", lacks="", machine="x86_64"):
        write("tools/uname", f'#!/bin/sh\nif [ "$1" ]; then echo {machine}; else echo Linux; fi\n')
        write("calls", "")
        variables = {"PATH": f"{tmp_path}/tools:/usr/bin:/bin", "CONDA": conda, "LACKS": lacks}
        done = subprocess.run(
            ["sh", ROOT / "scripts" / "make_env.sh"], env=variables, capture_output=True, text=True
        )
        calls = Path("calls").read_text().splitlines()
        return SimpleNamespace(
            status=done.returncode,
            err=done.stderr,
            conda=[call.split()[1:] for call in calls if call.startswith("conda")],
            pip=[call.partition("--quiet ")[2] for call in calls if "-m pip install" in call],
        )

    return run


def test_conda_gets_every_package_and_no_other_channel(make_env):
    first, second = make_env(), make_env()
    packages = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    (call,) = first.conda
    assert call[0] == "create"
    assert call[call.index("--override-channels") + 1 :] == ["--channel", "conda-forge", *packages]
    assert (first.status, second.status, second.conda) == (0, 0, [])


def test_the_first_releases_environment_is_updated_in_place(make_env, write):
    write(".venv/environment.yml", "name: surrogatelib\ndependencies:\n  - python=3.11\n")
    write(".venv/conda-meta/history", "")
    added = write(".venv/bin/added-by-the-user", "")
    result = make_env()
    assert (result.status, result.conda[0][0], added.exists()) == (0, "install", True)


@pytest.mark.parametrize("conda", ["conda", "none"])
@pytest.mark.parametrize("names", [["conda-meta/history", "environment.yml"], ["notes.txt"]])
def test_a_users_own_prefix_is_left_alone(make_env, write, conda, names):
    files = [write(f".venv/{name}", "name: mine\n") for name in names]
    result = make_env(conda)
    assert (result.status, result.conda, result.pip) == (2, [], [])
    assert all(path.read_text() == "name: mine\n" for path in files)


def test_a_failed_start_is_removed_but_a_failed_update_is_not(make_env, write):
    assert make_env(lacks="network").status != 0
    assert not Path(".venv").exists()
    assert make_env().status == 0
    write("environment.yml", Path("environment.yml").read_text() + "  - zlib\n")
    assert make_env(lacks="network").status != 0
    assert Path(".venv/bin/python").exists()
    assert make_env().conda[0][-1] == "zlib"


def test_a_venv_gets_a_newer_pip_before_anything_else(make_env):
    result = make_env("none", lacks="torch")
    assert result.pip[0] == "--upgrade pip"
    assert result.pip[1].endswith("+cpu")
    assert "--editable" in result.pip[2]
    assert make_env().conda == []  # a venv stays one, whatever is installed later


def test_it_goes_on_without_halide(make_env):
    result = make_env(lacks="halide")
    assert (result.status, "recorded runs" in result.err) == (0, True)


def test_on_arm_it_brings_rust_and_builds_the_decoder(make_env):
    result = make_env(lacks="iced_x86", machine="arm64")
    assert result.conda[0][-1] == "rust"
    assert result.pip[-1].endswith("iced-x86")
