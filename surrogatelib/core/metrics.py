"""Measures of prediction error (MAPE, NRMSE, RMSE and MAE), rank correlation and intervals.

The plain functions score arrays of predictions. A `Metric` is one of the four errors as an object,
so that training and reports can use whichever the user chose.
"""

import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError

_BOOTSTRAP_RESAMPLES = 1000
# The bootstrap works on this many resamples at a time, which bounds its memory.
_RESAMPLES_AT_ONCE = 100
_TINY_FRACTION = 0.001  # below this, two decimals of a percentage would hide the error
# An output counts as constant if its standard deviation is below this share of its magnitude, since
# rounding alone can give that much.
_CONSTANT_TOLERANCE = 1e-14


def relative_errors(predicted: Any, true: Any) -> Any:
    """The relative error of each prediction, `abs(predicted - true) / abs(true)`.

    Args:
        predicted: A NumPy array, a pandas column or a torch tensor.
        true: The true values, of the same shape. None of them may be 0.

    Returns:
        The errors as fractions, in the same shape and type.

    Example:
        >>> relative_errors(np.array([11.0, 3.0]), np.array([10.0, 4.0]))
        array([0.1 , 0.25])
    """
    return abs(predicted - true) / abs(true)


def mape(predicted: Any, true: Any) -> float:
    """The mean absolute percentage error (MAPE), as a fraction, so that 0.03 is 3%.

    Args:
        predicted: An array or a list, of shape (n_rows,) or (n_rows, n_outputs).
        true: The true values, of the same shape. None of them may be 0.

    Example:
        >>> mape([11, 3], [10, 4])
        0.175
    """
    return float(np.mean(relative_errors(np.asarray(predicted), np.asarray(true))))


def kendall_tau(predicted: Any, true: Any) -> float:
    """Kendall's rank correlation τ-b, which says how well the predictions order the rows.

    Args:
        predicted: An array or a list, of shape (n_rows,) or (n_rows, n_outputs).
        true: The true values, of the same shape.

    Returns:
        1 for the true order, 0 for an unrelated order and -1 for the reverse. With several
        outputs it is the mean over them. With fewer than two rows it is NaN.

    Example:
        >>> round(kendall_tau([1, 2, 4, 3], [10, 20, 30, 40]), 2)
        0.67
    """
    from scipy.stats import kendalltau

    if len(true) < 2:
        return float("nan")
    columns = zip(_as_table(predicted).T, _as_table(true).T, strict=True)
    taus = [kendalltau(predictions, truths).statistic for predictions, truths in columns]
    return float(np.mean(taus))


def mean_with_interval(values: Any, seed: int = 0) -> tuple[float, float, float]:
    """A mean with its 95% confidence interval, by the percentile bootstrap.

    Args:
        values: Independent observations, such as each row's error, of shape (n_rows,).
        seed: Fixes the 1,000 resamples.

    Returns:
        The mean, the low end of the interval and the high end.

    Example:
        >>> mean, low, high = mean_with_interval(range(101))
        >>> mean, 43 < low < 46, 54 < high < 57
        (50.0, True, True)
    """
    from scipy.stats import bootstrap

    values = np.asarray(values)
    result = bootstrap(
        (values,),
        np.mean,
        n_resamples=_BOOTSTRAP_RESAMPLES,
        batch=_RESAMPLES_AT_ONCE,
        method="percentile",
        random_state=seed,
    )
    low, high = result.confidence_interval
    return float(values.mean()), float(low), float(high)


@dataclass(frozen=True)
class Metric:
    """A measure of error, which serves both to train a model and to judge it.

    Every metric here is a power mean of scaled errors. One prediction's *loss* is
    `(abs(predicted - true) / scale) ** power`, and the *error* is the `power`-th root of the mean
    loss. `METRICS` has the four that the library uses.

    Fields:
        name: `mape`, `nrmse`, `rmse` or `mae`.
        power: 1 for a mean absolute error, and 2 for a root mean square.
        is_fraction: Whether the error has no unit, and so is shown as a percentage.
        scale: What each output's errors are divided by. None divides each error by its own true
            value, as MAPE does.

    Example:
        >>> true = np.array([10.0, 30.0])
        >>> nrmse = METRICS["nrmse"].scaled_to(true)
        >>> nrmse.format(nrmse.error(true + 1, true))
        '10.00%'
    """

    name: str
    power: int
    is_fraction: bool
    scale: tuple[float, ...] | None = (1.0,)

    @property
    def title(self) -> str:
        """What reports call the metric."""
        return self.name.upper()

    @property
    def form(self) -> str:
        """The format string for an error of ordinary size."""
        return "{:.2%}" if self.is_fraction else "{:.3g}"

    def format(self, error: float) -> str:
        """An error as text, with enough digits to tell it from 0."""
        if self.is_fraction and 0 < error < _TINY_FRACTION:
            return f"{100 * error:.2g}%"
        return self.form.format(error)

    def scaled_to(self, labels: np.ndarray) -> "Metric":
        """Set the metric's `scale` from these labels, in a copy. Only NRMSE is changed.

        NRMSE divides each output's errors by the output's standard deviation. An output that never
        varies is scaled by its magnitude instead, or by 1 if it is always 0.

        Args:
            labels: True values, of shape (n_rows,) or (n_rows, n_outputs).
        """
        if self.name != "nrmse":
            return self
        table = _as_table(labels)
        deviation = table.std(axis=0)
        magnitude = abs(table).max(axis=0)
        is_constant = deviation <= _CONSTANT_TOLERANCE * magnitude
        scale_if_constant = np.where(magnitude > 0, magnitude, 1)
        scale = np.where(is_constant, scale_if_constant, deviation)
        return replace(self, scale=tuple(scale.tolist()))

    def losses(self, predicted: Any, true: Any) -> Any:
        """The loss of each prediction, for NumPy arrays or for torch tensors of one shape."""
        if self.scale is None:
            return relative_errors(predicted, true)
        scale = true.new_tensor(self.scale) if _is_tensor(true) else np.array(self.scale)
        return (abs(predicted - true) / scale) ** self.power

    def mean_squares(self, squares: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Squared errors in the metric's scale. For MAPE, the prediction stands for the truth."""
        scale = abs(predicted) if self.scale is None else np.array(self.scale)
        with np.errstate(all="ignore"):
            return np.where(squares == 0, 0, squares / scale**2)

    def root(self, loss: Any) -> Any:
        """Convert a mean loss to an error, by taking its `power`-th root."""
        return loss ** (1 / self.power)

    def error(self, predicted: np.ndarray, true: np.ndarray) -> float:
        """The error over all rows and outputs, for two arrays of one shape."""
        return float(self.root(np.mean(self.losses(predicted, true))))

    def defined(self, true: np.ndarray) -> np.ndarray:
        """Which true values an error can be taken against: finite ones, and for MAPE not 0."""
        if self.scale is None:
            return np.isfinite(true) & (true != 0)
        return np.isfinite(true)

    def row_errors(self, predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
        """The error of each output of each row: 0 where it is not defined, and infinite for NaN."""
        true = _as_table(true)
        with np.errstate(all="ignore"):
            errors = self.root(self.losses(np.reshape(predicted, true.shape), true))
        return np.nan_to_num(np.where(self.defined(true), errors, 0), nan=np.inf, posinf=np.inf)

    def tail(self, predicted: np.ndarray, true: np.ndarray) -> tuple[float, float]:
        """The 95th percentile and the largest of the rows' errors, each by its worst output."""
        errors = self.row_errors(predicted, true).max(axis=1)
        return float(np.quantile(errors, 0.95, method="inverted_cdf")), float(errors.max())

    def by_output(self, predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
        """Each output's error, over the rows where it is defined.

        Returns:
            An array of shape (n_outputs,). An output with no such row, or with a prediction that
            is NaN, has an infinite error.
        """
        predicted = np.reshape(predicted, (len(true), -1))
        true = _as_table(true)
        is_defined = self.defined(true)
        with np.errstate(all="ignore"):
            losses = np.where(is_defined, self.losses(predicted, true), 0)
            mean_losses = losses.sum(axis=0) / is_defined.sum(axis=0)
        # Without `posinf`, NumPy would replace infinity by the largest finite number.
        return self.root(np.nan_to_num(mean_losses, nan=np.inf, posinf=np.inf))


# The mean absolute percentage error, as a `Metric`. It is the default everywhere.
MAPE = Metric("mape", power=1, is_fraction=True, scale=None)

# Each `Metric` by its name: `mape`, `nrmse` (the RMSE over the standard deviation), `rmse`, `mae`.
METRICS = {
    "mape": MAPE,
    "nrmse": Metric("nrmse", power=2, is_fraction=True),
    "rmse": Metric("rmse", power=2, is_fraction=False),
    "mae": Metric("mae", power=1, is_fraction=False),
}


def metric_named(name: str) -> Metric:
    """The metric that a user names, in any letter case."""
    if str(name).lower() not in METRICS:
        raise UserError(f"there is no metric {name!r}; choose from: {', '.join(METRICS)}")
    return METRICS[name.lower()]


def _as_table(values: Any) -> np.ndarray:
    """The values in the shape (n_rows, n_outputs), even if there is one output."""
    return np.reshape(values, (len(values), -1))


def _is_tensor(values: Any) -> bool:
    """Whether this is a torch tensor.

    This does not import torch, which is slow. If nothing else has imported it, no tensor can exist.
    """
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(values, torch.Tensor)
