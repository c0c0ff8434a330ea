"""The records that pass between a `Runner` and the executors that do its runs.

A *run* is one execution of a program on one input. A `Job` asks for a run, and an `Answer` holds
its outputs or its failure. An `Executor` turns jobs into answers, and `attempt` does one job. A
*study* is all the runs that one runner is asked for.
"""

import math
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from surrogatelib.core.errors import Notice
from surrogatelib.core.running.seeding import Streams, run_seed

# A run that is quicker than this costs less than storing its answer, and cannot have started a
# process. So caching and watching for changed files are done for many such runs at once.
QUICK_SECONDS = 2e-4

# A function that does one run. It takes a row (one input) and the parameters. It returns the
# outputs by name, each a number or an array, and the seconds that the run took.
RunFunction = Callable[[list[float], dict[str, Any]], tuple[Mapping[str, Any], float]]


class Job(NamedTuple):
    """One run to do.

    Attributes:
        key: What identifies the input and the parameters in the cache.
        input: Bytes, text or a row of numbers.
        parameters: The value of every parameter, by name.
        seed: The seed of the whole study, or None to leave random numbers alone.
        repeat: How often the study has asked for the same input and parameters before. A
            negative number marks a *replicate*, which is run even if the program seems not to be
            random, to find out whether it is.
    """

    key: bytes
    input: Any
    parameters: Mapping[str, Any]
    seed: int | None = None
    repeat: int = 0


class Output(NamedTuple):
    """The name, shape and unit of one of a run's outputs. The shape of a single number is `()`."""

    name: str
    shape: tuple[int, ...] = ()
    unit: str = ""


class Quantity(float):
    """A number that a program gave with a `unit`."""

    unit: str

    def __new__(cls, number: float, unit: str) -> Self:
        quantity = super().__new__(cls, number)
        quantity.unit = unit
        return quantity


class Answer(NamedTuple):
    """The outputs of one run, or the `error` that says why there are none.

    Attributes:
        layout: What `numbers` holds, in order.
        numbers: Every output, flattened and joined, as little-endian doubles.
        seconds: The time that the run took, or NaN if it is not known.
        error: Why the run failed, or None if it succeeded.
        seed: The seed of the study that did the run.
        is_random: Whether the run drew any of the random numbers that were seeded for it.
        changed: For a run on a cluster, the files that changed on its machine during the run.
    """

    layout: tuple[Output, ...] = ()
    numbers: bytes = b""
    seconds: float = math.nan
    error: Notice | None = None
    seed: int | None = None
    is_random: bool = False
    changed: frozenset[Path] = frozenset()

    @classmethod
    def of(cls, outputs: Mapping[str, Any], seconds: float = math.nan) -> Self:
        """Pack these outputs into an answer. Each is a number, a `Quantity` or an array."""
        layout = []
        numbers = []
        for name, value in outputs.items():
            unit = value.unit if isinstance(value, Quantity) else ""
            array = np.asarray(value, "<f8")
            layout.append(Output(name, array.shape, unit))
            numbers.append(array.tobytes())
        return cls(tuple(layout), b"".join(numbers), seconds)

    @property
    def is_quick(self) -> bool:
        """Whether the run is known to have taken less than `QUICK_SECONDS`."""
        return self.seconds < QUICK_SECONDS

    @property
    def values(self) -> np.ndarray:
        """Every number of every output, in one row."""
        return np.frombuffer(self.numbers, "<f8")

    @property
    def outputs(self) -> dict[str, np.ndarray]:
        """Each output by name, in its own shape."""
        arrays = {}
        start = 0
        for output in self.layout:
            end = start + math.prod(output.shape)
            arrays[output.name] = self.values[start:end].reshape(output.shape)
            start = end
        return arrays


# Some jobs that have ended, each with its answer.
Finished = list[tuple[Job, Answer]]
FinishedStream = Generator[Finished, None, None]
# An executor does jobs (in this process, in workers or on a cluster), and yields them as they end.
# It takes a job only when it can begin it, so the caller can stop the work by ending the iterator.
Executor = Callable[[Iterator[Job]], FinishedStream]


class RunError(Exception):
    """Raised by a `RunFunction` to fail one run with a stated cause.

    Args:
        kind: A short name for what happened, such as `crash`.
        public: The cause, as it may go into a report.
        private: An ending for the terminal only, since it may hold a secret.
    """

    def __init__(self, kind: str, public: str, private: str = "") -> None:
        self.notice = Notice(kind, public, private)
        super().__init__(self.notice)


@dataclass(frozen=True)
class RandomRun:
    """A `RunFunction` together with the random generators that `attempt` should seed for it."""

    run: RunFunction
    streams: Streams

    def __call__(
        self, row: list[float], parameters: dict[str, Any]
    ) -> tuple[Mapping[str, Any], float]:
        """Do one run, with the streams as they stand."""
        return self.run(row, parameters)


def attempt(run: RunFunction, job: Job) -> Answer:
    """Do one job, with its random numbers seeded. Whatever it raises becomes a failure."""
    if job.seed is None or not isinstance(run, RandomRun):
        return _call_safely(run, job)._replace(seed=job.seed)
    seed = run_seed(job.seed, job.input, job.repeat)
    with run.streams.seeded(seed) as were_drawn:
        answer = _call_safely(run, job)
        return answer._replace(seed=job.seed, is_random=were_drawn())


def _call_safely(run: RunFunction, job: Job) -> Answer:
    """Do one run. An exception, or an output that is not finite, becomes a failed answer."""
    try:
        outputs, seconds = run(job.input, dict(job.parameters))
        answer = Answer.of(outputs, seconds)
    except RunError as error:
        return Answer(error=error.notice)
    except (Exception, SystemExit) as error:
        return Answer(error=Notice("exception", type(error).__name__, private=f": {error}"))
    if np.isfinite(answer.values).all():
        return answer
    return Answer(seconds=answer.seconds, error=Notice("not-finite", _first_not_finite(answer)))


def _first_not_finite(answer: Answer) -> str:
    """Words such as `gain is nan`, for an answer that has a number which is not finite."""
    outputs = answer.outputs
    name = next(name for name, array in outputs.items() if not np.isfinite(array).all())
    array = outputs[name]
    index = int(np.argmin(np.isfinite(array)))
    return f"{name}[{index}] is {array.flat[index]}" if array.ndim else f"{name} is {array}"


def run_here(run: RunFunction, jobs: Iterator[Job]) -> FinishedStream:
    """Do jobs in this process, and then restore its random state. This is an `Executor`."""
    preserving = run.streams.preserved() if isinstance(run, RandomRun) else nullcontext()
    with preserving:
        for job in jobs:
            yield [(job, attempt(run, job))]
