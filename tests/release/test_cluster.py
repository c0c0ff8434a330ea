"""Labelling on a real Dask scheduler and workers, all on this machine."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.release

SPEC = "[program]\ncommand = ['./run', '{x}']\noutputs = 'y'\ntimeout = 20\n[inputs]\nx = [1, 2]"
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
ONE_THREAD = ["--nthreads", "1", "--no-nanny"]
# While the file `hold` exists, runs after the fortieth wait, and so are unfinished at a kill.
RUN = """#!/bin/sh
cd ..
while [ -e hold ] && [ $(wc -l < log) -ge 40 ]; do touch waiting-$NAME; sleep 0.1; done
case $1 in 1.9[0-4]*) echo broken >&2; exit 1;; esac
echo $1 $NAME >> log
echo $1
"""


def wait_for(*names):
    deadline = time.monotonic() + 60
    while not all(Path(name).exists() for name in names):
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def start(write, monkeypatch):
    started = []

    def run(*words, name=""):
        monkeypatch.setenv("NAME", name)
        started.append(subprocess.Popen([sys.executable, "-m", *words]))
        return started[-1]

    yield run
    for process in reversed(started):
        process.kill()
        process.wait()


@pytest.fixture
def address(start):
    start("dask", "scheduler", *LOCAL, "--port", "0", "--scheduler-file", "at.json")
    wait_for("at.json")
    time.sleep(0.2)
    return json.loads(Path("at.json").read_text())["address"]


def test_a_worker_with_another_executable_gives_no_row(start, address, write, cli, monkeypatch):
    write("model/s.toml", SPEC.replace("./run", "solver"))
    theirs = write("theirs/solver", "#!/bin/sh\necho 2")
    ours = write("ours/solver", "#!/bin/sh\necho 1")
    monkeypatch.setenv("PATH", str(theirs.parent), prepend=":")
    start("dask", "worker", address, *LOCAL, *ONE_THREAD)
    monkeypatch.setenv("PATH", str(ours.parent), prepend=":")
    done = cli("compile", "model/s.toml", "--scheduler", address, "-o", "out")
    assert done.status == 2
    assert "solver is missing or differs" in done.err


def test_a_lost_worker_and_a_killed_client_lose_no_finished_run(start, address, write, cli):
    write("model/s.toml", SPEC), write("model/run", RUN)
    log, hold = write("log", ""), write("hold", "")
    workers = {
        name: start("dask", "worker", address, *LOCAL, *ONE_THREAD, name=name) for name in "abc"
    }
    words = ["compile", "model/s.toml", "--scheduler", address, "-o"]
    client = start("surrogatelib", *words, "cluster")
    wait_for("waiting-a", "waiting-b", "waiting-c")
    workers["a"].kill()
    time.sleep(1)
    hold.unlink()
    while len(log.read_text().splitlines()) < 100:
        assert client.poll() is None
        time.sleep(0.01)

    for name in "bc":
        Path(f"waiting-{name}").unlink()
    hold.touch()
    wait_for("waiting-b", "waiting-c")
    client.kill()
    time.sleep(2)
    hold.unlink()
    done = cli(*words, "cluster")
    assert done.status == 0
    assert "stderr: broken" in done.err
    inputs = [line.split()[0] for line in log.read_text().splitlines()]
    assert len(set(inputs)) > 280
    # Two cached rows are checked, and three runs are repeated to look for noise.
    assert len(inputs) == len(set(inputs)) + 2 + 3
    assert {line.split()[1] for line in log.read_text().splitlines()} <= set("abc")

    assert cli("compile", "model/s.toml", "--fresh", "-o", "local").status == 0
    assert Path("cluster/network.onnx").read_bytes() == Path("local/network.onnx").read_bytes()
