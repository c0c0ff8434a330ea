"""Time whole programs on this processor, in a child process."""

import json
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.rows import Run
from surrogatelib.core.runs import Runs, open_runs
from surrogatelib.tensor.graph import Graph, Node, compact
from surrogatelib.tensor.kernels import Configuration, Kernel, kernels_of
from surrogatelib.tensor.measuring import halide_version, least_seconds

_PROFILE_SECONDS, _FEWEST_RUNS = 0.015, 4
_LAYOUTS, _PASSES = 5, 12
_WARM_UP = Kernel((Node("input", (), (1,)), Node("neg", (0,), (1,))), (1,))


@dataclass(frozen=True)
class _Profiler:
    """A `RowProgram` that gives each node's microseconds, as its kernel runs among the others."""

    graph: Graph
    identity = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    timeout: float = 900

    def prepare(self) -> Run:
        from surrogatelib.tensor.lowering import compile_kernel
        from surrogatelib.tensor.running import Executable

        compile_kernel(_WARM_UP)  # Halide's run-time library, which every method needs alike
        compiler = cache(compile_kernel)

        def run(_: list[float], given: dict[str, Any]) -> tuple[dict[str, float], float]:
            began = time.perf_counter()
            configuration = Configuration.from_json(json.loads(given["configuration"]))
            program, runs = Executable(self.graph, configuration, compiler), list[list[float]]()
            while len(runs) < _FEWEST_RUNS or np.sum(runs) < _PROFILE_SECONDS:
                runs.append(program.time_kernels())
            least = dict(zip(program.calls, np.min(runs, 0).tolist(), strict=True))
            times = {str(at): 1e6 * least.get(at, 0) for at in range(len(self.graph.nodes))}
            return times, time.perf_counter() - began

        return run


@dataclass
class Hardware:
    """A budget of seconds for compiling and timing. A kernel is compiled only once."""

    graph: Graph
    runs: Runs
    budget: float
    spent: float = 0.0
    evaluations: int = 0
    samples: dict[Kernel, list[float]] = field(default_factory=dict)
    on_spent: Callable[[int], Any] = int  # told of each further whole second

    def known(self, kernel: Kernel) -> float | None:
        """The kernel's microseconds, if it has been timed."""
        return statistics.median(self.samples[kernel]) if kernel in self.samples else None

    def time(self, configuration: Configuration) -> float:
        """The sum of its kernels' microseconds. Only one with a new kernel is run.

        It is infinite if the run failed, or ended past the budget and was not the first.
        """
        kernels = kernels_of(self.graph, configuration)
        if not self.samples.keys() >= set(kernels.values()):
            if self.samples and self.spent >= self.budget:
                return math.inf
            began, given = time.perf_counter(), {"configuration": compact(configuration.to_json())}
            answer = self.runs(np.zeros((1, 1)), given)
            before = self.spent
            self.spent += time.perf_counter() - began if answer.errors else answer.seconds[0]
            self.on_spent(int(min(self.spent, self.budget)) - int(before))
            if answer.errors and not self.samples:
                raise UserError(f"the program could not be run: {answer.errors[0]}")
            if answer.errors or (self.samples and self.spent > self.budget):
                return math.inf
            self.evaluations += 1
            for at, kernel in kernels.items():
                self.samples.setdefault(kernel, []).append(answer.values[0, at])
        return sum(statistics.median(self.samples[kernel]) for kernel in kernels.values())


@contextmanager
def open_hardware(graph: Graph, seconds: float) -> Iterator[Hardware]:
    """A fresh child process, with this budget."""
    halide_version()
    with open_runs(_Profiler(graph), workers=1) as runs:
        yield Hardware(graph, runs, seconds)


@dataclass(frozen=True)
class _Race:
    """A `RowProgram` with one run, in which some configurations take turns."""

    graph: Graph
    configurations: Sequence[Configuration]
    identity = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    timeout: float = 3600

    def prepare(self) -> Run:
        from surrogatelib.tensor.lowering import compile_kernel
        from surrogatelib.tensor.running import Executable

        def run(*_: Any) -> tuple[dict[str, float], float]:
            compiler, times = cache(compile_kernel), []
            # Where its pages happen to lie changes a program's time, so each is laid out anew.
            for _layout in range(_LAYOUTS):
                programs = [Executable(self.graph, each, compiler) for each in self.configurations]
                times.append(least_seconds(programs, _PASSES))
            return {str(at): 1e6 * t for at, t in enumerate(np.median(times, 0).tolist())}, 0.0

        return run


def race(graph: Graph, configurations: Sequence[Configuration]) -> np.ndarray:
    """The microseconds of the whole program in each configuration, measured afresh."""
    halide_version()
    keys = [compact(each.to_json()) for each in configurations]
    distinct = dict(zip(keys, configurations, strict=True))
    with open_runs(_Race(graph, list(distinct.values())), workers=1) as runs:
        answer = runs(np.zeros((1, 1)))
    if answer.errors:
        raise UserError(f"the program could not be run: {answer.errors[0]}")
    times = dict(zip(distinct, answer.values.ravel(), strict=True))
    return np.array([times[key] for key in keys])
