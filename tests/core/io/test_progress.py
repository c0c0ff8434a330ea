"""A progress bar shows only what is known."""

import io
import itertools
import sys

import pytest

import surrogatelib
from surrogatelib.core import progress


class KernelStream(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def shown_on(monkeypatch):
    """Send progress to a stream. A tenth of a second passes whenever the bar reads the clock."""

    def use(stream):
        ticks = itertools.count()
        monkeypatch.setattr("tqdm.std.time", lambda: next(ticks) / 10)
        monkeypatch.delenv("SURROGATELIB_PROGRESS", raising=False)
        monkeypatch.setattr(sys, "stderr", stream)
        return stream

    return use


def count_to(count, **options):
    with progress("counting", 1000, "numbers", **options) as advance:
        advance.show_stage("upwards")
        for _ in range(count):
            advance(1)


def test_a_limit_has_no_percentage_and_no_forecast(shown_on):
    stream = shown_on(io.StringIO())
    count_to(100, may_end_early=True)
    last = stream.getvalue().split("\r")[-1].strip()
    assert last == "counting (upwards): 100 of at most 1,000 numbers [00:10]"
    count_to(100)
    assert "10%" in stream.getvalue().split("\r")[-1]


def test_short_work_is_silent(shown_on):
    stream = shown_on(KernelStream())
    count_to(3)
    assert not stream.getvalue()


@pytest.mark.parametrize(("kind", "refreshes"), [(KernelStream, 30), (io.StringIO, 3)])
def test_a_notebook_is_refreshed_each_second_and_a_log_seldom(shown_on, kind, refreshes):
    stream = shown_on(kind())
    with progress("outer", 2, "steps"):
        count_to(300)
    assert stream.getvalue().count("counting") == pytest.approx(refreshes, rel=0.2, abs=1)
    assert "\x1b" not in stream.getvalue()


def test_a_fit_shows_its_stage_and_its_budget_as_a_limit(shown_on):
    def fare(km, rate=1.0):
        return rate * km

    stream = shown_on(KernelStream())
    table = {"km": range(1, 13), "fare": range(3, 39, 3)}
    surrogatelib.optimize(fare, table, {"rate": (1, 5)}, budget=5000, workers=0)
    assert "optimizing (MultiStart): " in stream.getvalue()
    assert " of at most 5,000 evaluations [" in stream.getvalue()
    assert "%" not in stream.getvalue()
