"""The `goal` and `metrics` of a `Surrogate`: what it was trained for, and what was measured of it.

Both are saved with the surrogate, and shown in reports. `metrics.py` computes the errors
themselves.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, cast

# One row of a training history: the epoch's number, its seconds and its errors, by name.
Epoch = dict[str, int | float]


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What a surrogate was trained for.

    Fields:
        metric: The name of the error that it was trained and judged by.
        max_error: The largest error that `compile` was asked to accept.
        drift_penalty: The weight that `adapt` gave to staying close to the original surrogate.
        file: The contents of the spec file that it was compiled from, without paths or commands.
    """

    metric: str = "mape"
    max_error: float | None = None
    drift_penalty: float | None = None
    file: dict[str, Any] | None = None


class TriedCorrection(TypedDict):
    """A correction that `adapt` tried, with its error on the validation rows.

    A correction is a small model that is fitted on top of an existing surrogate's predictions.
    """

    name: str
    validation_error: float


class Metrics(TypedDict, total=False):
    """What was measured of a surrogate, by name. A figure that was not measured is absent.

    Fields:
        validation_mape: Its error on the validation rows, or the like for another metric.
        test_mape: Its error on the test rows, or the like for another metric.
        test_p95: The error that 95% of the test rows are within, each by its worst output.
        test_worst: The largest error of any test row.
        noise_floor: For a random program, the error that its true mean has against single runs.
        kendall_tau: Its rank correlation with the measurements of the test rows.
        drift: Its error against the surrogate that it was adapted from.
        weights: The number of its weights.
        inputs_per_second: Its speed on a batch, on one core.
        speed_up: That speed over the program's.
        program_seconds: The time of one run of the program.
        call_seconds: The time of one prediction on its own.
        cost_seconds: The time of all the runs and training that made it.
        history: A row for each epoch of its last training, with the `validation_mape` or the like.
        corrections: A row for each correction that its last adaptation tried.
    """

    validation_mape: float
    validation_rmse: float
    validation_nrmse: float
    validation_mae: float
    test_mape: float
    test_rmse: float
    test_nrmse: float
    test_mae: float
    test_p95: float
    test_worst: float
    noise_floor: float
    kendall_tau: float
    drift: float
    weights: int
    inputs_per_second: float
    speed_up: float
    program_seconds: float
    call_seconds: float
    cost_seconds: float
    history: list[Epoch]
    corrections: list[TriedCorrection]


def error_entry(split: Literal["validation", "test"], metric: str, error: float) -> Metrics:
    """One error as an entry of `Metrics`, whose key names both the split and the metric."""
    return cast(Metrics, {f"{split}_{metric}": float(error)})


def tail_entries(percentile: float, worst: float) -> Metrics:
    """The two figures of `Metric.tail` as entries of `Metrics`, unless they are not finite."""
    entries = {"test_p95": percentile, "test_worst": worst}
    return cast(Metrics, {name: value for name, value in entries.items() if math.isfinite(value)})
