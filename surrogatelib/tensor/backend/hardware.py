"""Time whole programs on this processor, in a child process.

A *configuration* says how a program is cut into *kernels*, the pieces that are compiled, and gives
the tile of each (`ir/fusion.py`). The autotuner times configurations in two ways:

- During its search, `HardwareEvaluator` times each kernel within its program, on a budget.
- Afterwards, `time_configurations` compares the winner with the default, with more care.
"""

import json
import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.program import Outputs
from surrogatelib.core.running.jobs import RunFunction
from surrogatelib.core.running.opening import open_runs
from surrogatelib.core.running.row_programs import RowProgram
from surrogatelib.core.running.runner import Runner
from surrogatelib.tensor.backend.installation import require_halide
from surrogatelib.tensor.backend.interleaving import RelativeTimes, relative_times, time_interleaved
from surrogatelib.tensor.ir.fusion import Configuration, kernels_of
from surrogatelib.tensor.ir.graph import Graph, Node, compact_json
from surrogatelib.tensor.ir.kernels import Kernel

if TYPE_CHECKING:
    from surrogatelib.tensor.backend.running import Executable

# During a search, a configuration is timed for at least this long and this often.
_PROFILE_MICROSECONDS = 12_000
_MIN_PROFILE_PASSES = 3

# `time_configurations` times each configuration in this many separate allocations of its buffers.
_LAYOUTS = 7
_PASSES_PER_LAYOUT = 8

_WARM_UP_KERNEL = Kernel((Node("input", (), (1,)), Node("neg", (0,), (1,))), (1,))


@dataclass
class HardwareEvaluator:
    """Times the configurations of one program, within a budget for compiling and timing.

    It remembers the time of every kernel. So a configuration is run only if it has a new kernel,
    and no kernel is compiled twice.

    Fields:
        graph: The program's graph.
        runner: Runs a `_KernelProfiler` of that graph, in a child process.
        budget_seconds: How long it may compile and time, in all.
        on_progress: Called after each run, with the number of further whole seconds spent.
        spent_seconds: How much of the budget is used.
        evaluations: How many configurations have been run.
        samples: The microseconds of each kernel, from every run that it was part of.
    """

    graph: Graph
    runner: Runner
    budget_seconds: float
    on_progress: Callable[[int], Any] | None = None
    spent_seconds: float = 0.0
    evaluations: int = 0
    samples: dict[Kernel, list[float]] = field(default_factory=dict)
    # The baseline is the first configuration. This is its time in the first run.
    _baseline_microseconds: float = 0.0

    @property
    def seconds_left(self) -> float:
        """What remains of the budget. It is negative once a run has ended late."""
        return self.budget_seconds - self.spent_seconds

    @property
    def has_time_left(self) -> bool:
        """Whether another run may begin."""
        return self.spent_seconds < self.budget_seconds

    def kernel_microseconds(self, kernel: Kernel) -> float:
        """The median time of a kernel that has been timed."""
        return statistics.median(self.samples[kernel])

    def total_microseconds(self, kernels: Iterable[Kernel]) -> float:
        """The sum of the times of kernels that have been timed."""
        return sum(self.kernel_microseconds(kernel) for kernel in kernels)

    def evaluate(self, configuration: Configuration) -> float:
        """Return the total microseconds of a configuration's kernels, running it if any is new.

        The time is infinite if that run fails, or does not end within the budget. The first
        configuration is the exception: it always counts, and its failure is a `UserError`.
        """
        kernels = kernels_of(self.graph, configuration)
        if any(kernel not in self.samples for kernel in kernels.values()):
            outputs = self._run_within_budget(configuration)
            if outputs is None:
                return math.inf
            self._record(kernels, outputs)
        return self.total_microseconds(kernels.values())

    def _run_within_budget(self, configuration: Configuration) -> np.ndarray | None:
        """Run the profiler and return its outputs, or None if the run fails or is over budget."""
        is_first = not self.samples
        if not is_first and not self.has_time_left:
            return None
        result = self._run_and_charge(configuration)
        if is_first:
            _check_ran(result)
        elif result.errors or self.seconds_left < 0:
            return None
        return result.values[0]

    def _run_and_charge(self, configuration: Configuration) -> Outputs:
        """Profile one configuration, and charge the time that it took to the budget."""
        started = time.perf_counter()
        parameters = {"configuration": compact_json(configuration.to_json())}
        result = self.runner(_unused_input(), parameters)
        whole_seconds_before = int(self.spent_seconds)
        if result.errors or result.seconds is None:
            self.spent_seconds += time.perf_counter() - started
        else:  # The child's own count leaves out the time that the process took to start.
            self.spent_seconds += result.seconds[0]
        if self.on_progress:
            whole_seconds = int(min(self.spent_seconds, self.budget_seconds))
            self.on_progress(whole_seconds - whole_seconds_before)
        return result

    def _record(self, kernels: dict[int, Kernel], outputs: np.ndarray) -> None:
        """Store each kernel's time from the outputs of a `_KernelProfiler`.

        The outputs are ratios to the baseline. They are always multiplied by the baseline's first
        time, so that later drift in the machine's speed cancels.
        """
        if self.evaluations == 0:
            self._baseline_microseconds = outputs[-1]
        self.evaluations += 1
        for root, kernel in kernels.items():
            self.samples.setdefault(kernel, []).append(self._baseline_microseconds * outputs[root])


@contextmanager
def open_hardware(
    graph: Graph, seconds: float, on_progress: Callable[[int], Any] | None = None
) -> Iterator[HardwareEvaluator]:
    """Open an evaluator with a budget of `seconds`, in a new process with nothing compiled."""
    require_halide()
    with open_runs(_KernelProfiler(graph), workers=1) as runner:
        yield HardwareEvaluator(graph, runner, seconds, on_progress)


def time_configurations(graph: Graph, configurations: Sequence[Configuration]) -> np.ndarray:
    """Compile a program in several configurations, and time each whole, on one thread.

    The runs are interleaved, so that drift in the machine's speed affects all of them alike.
    Nothing is cached, so the times are free of the selection bias of a search, whose winner tends
    to have been measured too fast.

    Args:
        graph: The program's graph.
        configurations: The configurations to compare. Equal ones get equal times.

    Returns:
        The microseconds of one call of the program, of shape (n_configurations,).
    """
    require_halide()
    keys = [compact_json(configuration.to_json()) for configuration in configurations]
    distinct = dict(zip(keys, configurations, strict=True))
    with open_runs(_ProgramTimer(graph, list(distinct.values())), workers=1) as runner:
        result = runner(_unused_input())
    _check_ran(result)
    microseconds = dict(zip(distinct, result.values.ravel(), strict=True))
    return np.array([microseconds[key] for key in keys])


def _unused_input() -> np.ndarray:
    """Make one dummy row of inputs, since a runner makes one run for each row."""
    return np.zeros((1, 1))


def _check_ran(result: Outputs) -> None:
    if result.errors:
        raise UserError(f"the program could not be run: {result.errors[0]}")


@dataclass(frozen=True)
class _KernelProfiler(RowProgram):
    """Times each kernel of a configuration, as it runs among the program's other kernels.

    Its parameter `configuration` is JSON. The first configuration that it is given becomes the
    *baseline*, with which every configuration is interleaved. There is an output for each node:
    its kernel's time over the baseline's, or 0 if it has no kernel. The last output is the
    baseline's microseconds.
    """

    graph: Graph
    identity = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    timeout: float = 900

    def prepare(self) -> RunFunction:
        from surrogatelib.tensor.backend.lowering import compile_kernel
        from surrogatelib.tensor.backend.running import Executable

        # The first kernel also compiles Halide's run-time library, which no search should pay for.
        compile_kernel(_WARM_UP_KERNEL)
        baseline: Executable | None = None

        def run(_row: list[float], parameters: dict[str, Any]) -> tuple[dict[str, float], float]:
            nonlocal baseline
            started = time.perf_counter()
            configuration = Configuration.from_json(json.loads(parameters["configuration"]))
            program = Executable(self.graph, configuration)
            if baseline is None:
                baseline = program
            relative = _profile(program, baseline)
            outputs = {str(node_id): 0.0 for node_id in range(len(self.graph.nodes))}
            for root, ratio in zip(program.roots, relative.ratios.tolist(), strict=True):
                outputs[str(root)] = ratio
            outputs["baseline"] = relative.reference_microseconds
            return outputs, time.perf_counter() - started

        return run


def _profile(program: "Executable", baseline: "Executable") -> RelativeTimes:
    """Time each of the program's kernels, relative to the time of the whole baseline."""
    # Each pass lists microseconds: first the baseline's, and then each kernel's.
    passes: list[list[float]] = []
    while len(passes) < _MIN_PROFILE_PASSES or np.sum(passes) < _PROFILE_MICROSECONDS:
        baseline_microseconds = time_interleaved([baseline], passes=1).item()
        program()  # This untimed run warms the caches.
        kernel_microseconds = [1e6 * seconds for seconds in program.kernel_seconds()]
        passes.append([baseline_microseconds, *kernel_microseconds])
    table = np.array(passes)
    return relative_times(table[:, 1:], references=table[:, :1])


@dataclass(frozen=True)
class _ProgramTimer(RowProgram):
    """Interleaves some configurations, and has an output for the microseconds of each."""

    graph: Graph
    configurations: Sequence[Configuration]
    identity = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    timeout: float = 3600

    def prepare(self) -> RunFunction:
        return self._time_all

    def _time_all(
        self, _row: list[float], _parameters: dict[str, Any]
    ) -> tuple[dict[str, float], float]:
        from surrogatelib.tensor.backend.running import Executable

        times_by_layout = []
        # A program's time depends on where its memory pages lie, so allocate its buffers anew.
        for _layout in range(_LAYOUTS):
            programs = [
                Executable(self.graph, configuration) for configuration in self.configurations
            ]
            times_by_layout.append(time_interleaved(programs, _PASSES_PER_LAYOUT))
        times = np.vstack(times_by_layout)
        # Each pass is divided by its own geometric mean, which cancels drift between passes.
        relative = relative_times(times, references=times)
        microseconds = relative.reference_microseconds * relative.ratios
        outputs = {str(number): value for number, value in enumerate(microseconds.tolist())}
        return outputs, 0.0  # The second value is the run's duration, which no caller reads.
