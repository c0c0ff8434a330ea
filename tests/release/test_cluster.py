"""Labelling on a real Dask scheduler and workers, all on this machine."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.release

SPEC = "[program]\ncommand = ['./run', '{x}']\noutputs = 'y'\ntimeout = 20\n[inputs]\nx = [1, 2]"
# While the file `hold` exists, runs after the fortieth wait, and so are unfinished at a kill.
RUN = """#!/bin/sh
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


def test_a_lost_worker_and_a_killed_client_repeat_no_finished_run(start, write, cli):
    write("s.toml", SPEC), write("run", RUN)
    log, hold = write("log", ""), write("hold", "")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    start("dask", "scheduler", *local, "--port", "0", "--scheduler-file", "at.json")
    wait_for("at.json")
    time.sleep(0.2)
    address = json.loads(Path("at.json").read_text())["address"]
    workers = {
        name: start("dask", "worker", address, *local, "--nthreads", "1", "--no-nanny", name=name)
        for name in "abc"
    }
    words = ["compile", "s.toml", "--scheduler", address, "-o"]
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
    assert len(inputs) == len(set(inputs)) > 280
    assert {line.split()[1] for line in log.read_text().splitlines()} <= set("abc")

    assert cli("compile", "s.toml", "--fresh", "-o", "local").status == 0
    assert Path("cluster/network.onnx").read_bytes() == Path("local/network.onnx").read_bytes()
