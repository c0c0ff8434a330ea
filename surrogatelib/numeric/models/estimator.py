"""The library's numeric models as a regressor of scikit-learn, for its pipelines and searches."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from surrogatelib.core.examples import Examples
from surrogatelib.numeric.models.gaussian_process import GaussianProcess
from surrogatelib.numeric.models.model import NumericModel

_SEEDS = 2**31


class SurrogateRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A scikit-learn estimator that fits one of the library's models.

    After `fit`, its `surrogate_` is a `NumericSurrogate`, which can be saved and exported. Unlike
    `compile`, it validates nothing: use scikit-learn's cross-validation for that.

    Args:
        model: A candidate such as `Polynomial()`. By default, `GaussianProcess()`.
        metric: The error to minimise, as for `compile`.
        random_state: Fixes whatever is random in the fit.

    Example:
        >>> from surrogatelib.numeric import Polynomial
        >>> rows = np.linspace(0, 2, 20)[:, None]
        >>> SurrogateRegressor(Polynomial(2)).fit(rows, rows[:, 0] ** 2).predict([[1.5]]).round(3)
        array([2.25])
    """

    def __init__(
        self, model: NumericModel | None = None, *, metric: str = "nrmse", random_state: Any = 0
    ) -> None:
        self.model = model
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to rows of shape (n_rows, n_inputs), with one output or several."""
        rows, labels = validate_data(
            self, X, y, dtype=float, multi_output=True, y_numeric=True, ensure_min_samples=2
        )
        model = GaussianProcess() if self.model is None else self.model
        seed = int(check_random_state(self.random_state).randint(_SEEDS))
        examples = Examples(rows, labels.astype(float))
        self.surrogate_ = replace(model, metric=self.metric).fit(examples, None, seed)
        self._output_shape = labels.shape[1:]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict for rows of shape (n_rows, n_inputs)."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=float, reset=False)
        return self.surrogate_.predict(rows).reshape(len(rows), *self._output_shape)
