"""Measure a random program's noise, from runs that repeat an input.

The *noise floor* is the error that the program's own mean would have against single runs. No
surrogate can score below it on single runs, however many it is trained on.
"""

from collections.abc import Iterable

import numpy as np

from surrogatelib.core.examples import Examples, rows_by_input
from surrogatelib.core.metrics import Metric

# Outputs this close count as equal, since a sum over threads may round differently in each run.
_RELATIVE_TOLERANCE = 1e-9


def differ(repeats: np.ndarray) -> bool:
    """Whether the runs of one input, which lie along the first axis, gave different outputs."""
    return not np.allclose(repeats, repeats[:1], rtol=_RELATIVE_TOLERANCE, atol=0)


def noise_floor(groups: Iterable[np.ndarray], metric: Metric) -> float | None:
    """The noise floor of the noisiest output, or None if no repeat gave another answer.

    Args:
        groups: For each input, the outputs of its runs, of shape (n_runs,) or (n_runs, n_outputs).
        metric: How an error is measured.
    """
    repeated = [runs for runs in groups if len(runs) > 1]
    if not any(map(differ, repeated)):
        return None
    means = []
    deviations = []
    for runs in repeated:
        mean = np.broadcast_to(runs.mean(axis=0), runs.shape)
        means.append(mean)
        # Runs are nearer to their own mean than to the true one, which Bessel's factor corrects.
        deviations.append((runs - mean) * np.sqrt(len(runs) / (len(runs) - 1)))
    true = np.concatenate(means)
    errors = metric.by_output(true + np.concatenate(deviations), true)
    return float(errors[np.isfinite(errors)].max(initial=0))


def repeats_in(examples: Examples) -> list[np.ndarray]:
    """The outputs of each input that occurs more than once among these rows of numbers."""
    groups = rows_by_input(np.asarray(examples.inputs))
    return [examples.labels[members] for members in groups if len(members) > 1]
