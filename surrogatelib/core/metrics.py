"""How far predictions are from the truth."""

from typing import Any

import numpy as np


def relative_errors(predicted: Any, true: Any) -> Any:
    """|predicted - true| / |true| for each row, of arrays or of tensors."""
    return abs(predicted - true) / abs(true)


def mape(predicted: Any, true: Any) -> float:
    """Mean absolute percentage error, as a fraction: 0.03 is 3%."""
    return float(np.mean(relative_errors(np.asarray(predicted), np.asarray(true))))


def kendall_tau(predicted: Any, true: Any) -> float:
    """Kendall's τ-b: 1 if the predictions put the rows in the true order, 0 if unrelated.

    With several outputs, it is the mean over them.
    """
    from scipy.stats import kendalltau

    columns = (np.reshape(values, (len(values), -1)).T for values in (predicted, true))
    return float(np.mean([kendalltau(*pair).statistic for pair in zip(*columns, strict=True)]))


def mean_with_interval(values: Any, seed: int = 0) -> tuple[float, float, float]:
    """The mean of `values`, and the ends of its 95% bootstrap interval."""
    from scipy.stats import bootstrap

    values = np.asarray(values)
    low, high = bootstrap(
        (values,), np.mean, n_resamples=1000, batch=100, method="percentile", random_state=seed
    ).confidence_interval
    return float(values.mean()), float(low), float(high)
