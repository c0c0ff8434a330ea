import subprocess
import sys

import numpy as np
import pytest

from surrogatelib import Box
from surrogatelib.core.labelling import label
from surrogatelib.numeric import Function

SPACE = Box({"x": (0, 1)})
INPUTS = np.arange(3500.0)[:, None]


def doubler(calls, identity="double"):
    return Function(lambda x: calls.append(x) or 2 * x, SPACE, version=identity)


@pytest.mark.parametrize("workers", [1, 3])
def test_each_input_is_run_once_however_often_it_is_asked_for(workers):
    calls = []
    label(doubler(calls), INPUTS[:1200], workers=workers)
    twice = np.vstack([INPUTS, INPUTS[::-1]])
    assert np.array_equal(label(doubler(calls), twice, workers=workers).values, 2 * twice[:, 0])
    assert sorted(calls) == list(INPUTS[:, 0])


@pytest.mark.parametrize("identities", [("a", "b"), (None, None)])
def test_labels_are_not_shared_without_the_same_identity(identities):
    calls = []
    for identity in identities:
        label(doubler(calls, identity), INPUTS[:5])
    assert len(calls) == 10


def test_a_failure_costs_its_own_row_and_is_not_cached():
    outputs = label(Function(lambda x: 1 / (x - 1), SPACE, version="same"), INPUTS[:3])
    np.testing.assert_array_equal(outputs.values, [-1, np.nan, 1])
    assert list(outputs.errors) == [1]
    assert "ZeroDivisionError" in outputs.errors[1]
    assert list(label(doubler([], "same"), INPUTS[:3]).values) == [-1, 2, 1]


def test_a_killed_run_keeps_its_finished_batches():
    script = """
import os, numpy as np
from surrogatelib import Box
from surrogatelib.core.labelling import label
from surrogatelib.numeric import Function
double = lambda x: os.kill(os.getpid(), 9) if x == 2500 else 2 * x
label(Function(double, Box({"x": (0, 1)}), version="double"), np.arange(3500.0)[:, None])
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    calls = []
    assert np.array_equal(label(doubler(calls), INPUTS).values, 2 * INPUTS[:, 0])
    assert calls == list(range(2000, 3500))
