"""Time the trained candidates against the program, on one core."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from surrogatelib.core.errors import Notice
from surrogatelib.core.program import Inputs, Program
from surrogatelib.core.scores import Metrics
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.core.timing import best_seconds, time_call, timing_batch
from surrogatelib.techniques.reporting.wording import format_duration

_LONG_ENOUGH_SECONDS = 2  # a batch that takes the program this long is timed fairly
_BATCH_GROWTH = 4  # each batch that is tried is this many times the last


@dataclass(frozen=True)
class Speeds:
    """The time for one input, as part of a batch.

    Fields:
        candidate_seconds: The time of each candidate, by its name.
        program_seconds: The time of the program; NaN if there is no program.
    """

    candidate_seconds: dict[str, float]
    program_seconds: float

    def metrics(self, name: str) -> Metrics:
        """The entries of one candidate's metrics that are about speed."""
        seconds = self.candidate_seconds[name]
        metrics: Metrics = {"inputs_per_second": 1 / seconds}
        if math.isfinite(self.program_seconds):
            metrics["speed_up"] = self.program_seconds / seconds
            metrics["program_seconds"] = self.program_seconds
        return metrics


def measure_speeds(
    surrogates: Mapping[str, Surrogate],
    inputs: Inputs,
    program: Program | None = None,
    run_seconds: Sequence[float] = (),
) -> Speeds:
    """Time the surrogates and the program in turns, on the same batch.

    Args:
        surrogates: The trained candidates, by name.
        inputs: The inputs to make the batch from.
        program: The program, if there is one.
        run_seconds: The time of each of its runs, if it timed them itself. It is then not run
            again, and their median is its time.
    """
    batch = timing_batch(inputs, max(model.output_width for model in surrogates.values()))
    if program is None or run_seconds:
        seconds = best_seconds(*(partial(model.predict, batch) for model in surrogates.values()))
        program_seconds = float(np.median(run_seconds)) if run_seconds else math.nan
    else:
        batch = _affordable_batch(program, batch)
        predictions = [partial(model.predict, batch) for model in surrogates.values()]
        *seconds, program_batch_seconds = best_seconds(*predictions, partial(program, batch))
        program_seconds = program_batch_seconds / len(batch)
    per_input = [batch_seconds / len(batch) for batch_seconds in seconds]
    return Speeds(dict(zip(surrogates, per_input, strict=True)), program_seconds)


def _affordable_batch(program: Program, inputs: Inputs) -> Inputs:
    """Enough of the inputs to time fairly, but few if the program is slow."""
    count = 1
    # Once the next trial would take all of the inputs, there is no need to try it.
    while _BATCH_GROWTH * count < len(inputs):
        if time_call(partial(program, inputs[:count])) > _LONG_ENOUGH_SECONDS:
            return inputs[:count]
        count *= _BATCH_GROWTH
    return inputs


def measure_call_seconds(surrogate: Surrogate, inputs: Inputs) -> float:
    """The time of a prediction for the first of these inputs on its own."""
    [seconds] = best_seconds(partial(surrogate.predict, inputs[:1]))
    return seconds


def slowness_warnings(metrics: Metrics) -> list[Notice]:
    """A warning if a surrogate with these metrics is slower than the program, in a batch or not.

    Args:
        metrics: Those of `Speeds.metrics`, and `call_seconds` from `measure_call_seconds`.
    """
    if "program_seconds" not in metrics:
        return []
    if metrics["speed_up"] < 1:
        text = (
            f"The surrogate is slower than the program ({metrics['speed_up']:.2g}× its speed), "
            "even on a batch. Keep the program."
        )
        return [Notice("slower", text)]
    if metrics["call_seconds"] > metrics["program_seconds"]:
        text = (
            f"For one input at a time, the surrogate ({format_duration(metrics['call_seconds'])}) "
            f"is slower than the program ({format_duration(metrics['program_seconds'])}). It gains "
            "only on batches."
        )
        return [Notice("slower-alone", text)]
    return []
