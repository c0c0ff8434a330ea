"""Programs that take one row at a time, and what one run gives."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

Job = tuple[list[float], dict[str, Any]]  # a row of inputs, and the parameters
Run = Callable[[list[float], dict[str, Any]], tuple[dict[str, float], float]]


class RunError(Exception):
    """One run failed. The message says how."""


class RowProgram(Protocol):
    """A program that can be sent to a worker."""

    @property
    def identity(self) -> str | None:
        """Changes whenever the outputs could. Runs are cached under it; None caches nothing."""

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The values that a run has unless it is given others."""

    @property
    def timeout(self) -> float:
        """The seconds after which a run is stopped."""

    def prepare(self) -> Run:
        """In the worker, make a function that gives a job's outputs by name, and its seconds."""


@dataclass(frozen=True)
class Answer:
    """The outputs of one run, or why there are none."""

    outputs: dict[str, float]
    seconds: float = math.nan
    error: str = ""


def attempt(run: Run, job: Job) -> Answer:
    """Do one job, whatever it raises."""
    try:
        outputs, seconds = run(*job)
    except RunError as error:
        return Answer({}, error=str(error))
    except (Exception, SystemExit) as error:
        return Answer({}, error=f"{type(error).__name__}: {error}")
    for name, value in outputs.items():
        if not math.isfinite(value):
            return Answer({}, seconds, f"{name} is {value}")
    return Answer(outputs, seconds)
