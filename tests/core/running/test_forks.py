import os
import subprocess
import sys

import psutil
import pytest

from surrogatelib import UserError
from surrogatelib.core.running import forks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture(autouse=True)
def fork_at_once(monkeypatch):
    monkeypatch.setattr(forks, "_SECONDS_ALONE", -1)


def test_results_come_in_order_from_other_processes():
    results = list(forks.run_forked(lambda job: (job, os.getpid()), range(40), workers=2))
    assert [job for job, _ in results] == list(range(40))
    assert [pid == os.getpid() for _, pid in results] == [True] + [False] * 39


def test_a_bad_line_does_not_cost_the_jobs_before_it():
    def jobs():
        yield from range(9)
        raise UserError("line 10 is too long")

    results = []
    with pytest.raises(UserError, match="line 10"):
        results.extend(forks.run_forked(abs, jobs(), workers=2))
    assert results == list(range(9))


def test_no_worker_outlives_a_killed_parent():
    script = (
        "import itertools, os; from surrogatelib.core.running.forks import run_forked\n"
        "for pid in run_forked(lambda _: os.getpid(), itertools.count(), 2):\n"
        "    if pid != os.getpid(): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        parent.stdout.readline()
        assert len(psutil.Process(parent.pid).children()) == 2
        parent.kill()
        # The workers hold the pipe too, so it ends only when they have.
        assert parent.communicate(timeout=20)[0] == b""
