import csv
import importlib.util
import io
import itertools
import sys
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from surrogatelib.cli import main
from surrogatelib.core.timing import using_clock
from surrogatelib.x86.datasets import load_blocks
from surrogatelib.x86.llvm.mca import LlvmMca

# Property tests draw the same few examples in every run, and never depend on the clock.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def skip_for_want_of_halide():
    """Where Halide has no wheel, a test is skipped at the point where it would be asked for."""
    with pytest.MonkeyPatch.context() as patch:
        if not importlib.util.find_spec("halide"):
            patch.setattr(
                "surrogatelib.tensor.backend.installation.MissingToolError", pytest.skip.Exception
            )
        yield


@pytest.fixture(scope="session")
def bundled():
    return load_blocks("bundled").blocks


@pytest.fixture(scope="session")
def mca():
    return LlvmMca("haswell")


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command line in this process."""

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(
            status=status, out=out, err=err, rows=list(csv.DictReader(io.StringIO(out)))
        )

    return run


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file in a working folder of its own. One that starts with #! can be run."""
    monkeypatch.chdir(tmp_path)

    def run(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        if text[:2] == "#!":
            path.chmod(0o755)
        return path

    return run


@pytest.fixture
def quick_candidates(monkeypatch):
    """Have `compile` try only polynomials by default."""
    from surrogatelib.numeric import Polynomial

    monkeypatch.setattr("surrogatelib.api.compilation.DEFAULTS", (Polynomial(2), Polynomial()))


@pytest.fixture
def drawn_figures(monkeypatch):
    """The figures that reports draw in a test. Each is checked for faults of layout."""
    from matplotlib.text import Annotation, Text

    from surrogatebook.figure_checks import layout_faults
    from surrogatelib.techniques.reporting.style import data_url

    figures = []

    def checked(figure):
        image = data_url(figure)
        assert not layout_faults(figure)
        names = [Text.get_window_extent(name) for name in figure.findobj(Annotation)]
        assert not any(one.overlaps(other) for one, other in itertools.combinations(names, 2))
        for legend in filter(None, (axes.get_legend() for axes in figure.axes)):
            assert figure.bbox.count_contains(legend.get_window_extent().get_points()) == 2
        figures.append(figure)
        return image

    monkeypatch.setattr("surrogatelib.techniques.reporting.elements.data_url", checked)
    return figures


@pytest.fixture
def clock():
    """The time as `compile` sees it: it passes by `clock.sleep`, whatever the machine's load."""

    def sleep(seconds):
        clock.now += seconds

    def perf_counter():
        sleep(0.02)  # so that nothing that is timed takes no time at all
        return clock.now

    clock = SimpleNamespace(
        now=0.0, sleep=sleep, monotonic=lambda: clock.now, perf_counter=perf_counter
    )
    with using_clock(clock):
        yield clock


@pytest.fixture
def fix_times(monkeypatch):
    """Make `tensor.tune` find these microseconds in its last timing, and run no rival."""

    def fix(**microseconds):
        import pandas as pd

        from surrogatelib.tensor import SideBySide

        rounds = pd.DataFrame([microseconds | {"eager PyTorch": 100.0}] * 3)
        monkeypatch.setattr(
            "surrogatelib.tensor.autotune.tune._time_beside_rivals",
            lambda *_: SideBySide(rounds=rounds, processor_share=1.0),
        )

    return fix
