import numpy as np
import pytest
import torch

from surrogatelib.core import training
from surrogatelib.core.ragged import Ragged
from surrogatelib.core.training import Schedule, train

ROWS = np.random.default_rng(0).uniform(1, 2, (64, 2)).astype(np.float32)
DATA = Ragged.of_lengths(ROWS.ravel(), np.full(64, 2)), ROWS @ [3.0, 0.5]


class Line(torch.nn.Linear):
    calls, stop_at = 0, None

    def forward(self, rows):
        Line.calls += 1
        if Line.calls == Line.stop_at:
            raise KeyboardInterrupt
        return super().forward(rows)[:, 0]


def fit(epochs=20, validation=DATA, version=1, stop_at=None):
    Line.calls, Line.stop_at = 0, stop_at
    schedule = Schedule(epochs, 16, 0.2)
    return train(
        lambda: Line(2, 1, False), DATA, validation, schedule, seed=0, name="line", version=version
    )


def test_finds_the_known_weights():
    assert fit(100).weights["weight"][0] == pytest.approx([3, 0.5], abs=0.03)


def test_keeps_the_epoch_that_validates_best():
    labels = DATA[1] / 2
    trained = fit(validation=(DATA[0], labels))
    errors = [row["validation_mape"] for row in trained.history]
    assert min(errors) < errors[-1] / 2
    assert np.mean(abs(ROWS @ trained.weights["weight"][0] / labels - 1)) == pytest.approx(
        min(errors), abs=1e-5
    )


def test_an_interrupted_run_resumes_and_ends_as_an_unbroken_one_does(monkeypatch):
    monkeypatch.setattr(training, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    unbroken = fit(version=2)
    with pytest.raises(KeyboardInterrupt):
        fit(stop_at=8 * 12 + 3)
    resumed = fit()
    assert Line.calls == 8 * 8
    assert np.array_equal(resumed.weights["weight"], unbroken.weights["weight"])


def test_a_finished_run_is_not_repeated_unless_its_checkpoint_is_damaged(cache):
    first = fit()
    assert (fit().history, Line.calls) == (first.history, 0)
    next(cache.glob("training/*")).write_bytes(b"junk")
    assert np.array_equal(fit().weights["weight"], first.weights["weight"])
    assert Line.calls > 0
