"""Train the network of expected errors, and calibrate it. `error_bars` describes the method."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import Metric
from surrogatelib.core.nn.ragged import Ragged
from surrogatelib.core.nn.schedules import Schedule, interpolate_schedule
from surrogatelib.core.nn.training import train
from surrogatelib.core.program import Inputs
from surrogatelib.core.surrogate import Retraining
from surrogatelib.x86.bottlenecks.costs import CpuCosts
from surrogatelib.x86.models.error_bars import (
    EXPECTED,
    RATIOS,
    WEIGHTS_PREFIX,
    BlockErrorBars,
    error_features,
)
from surrogatelib.x86.models.mlp_network import ErrorNetwork

_NETWORK_VERSION = 1
_WIDTH = 48
# The keys are numbers of training examples. Schedules for other numbers are interpolated.
_SCHEDULES = {
    500: Schedule(epochs=10, batch_size=32, learning_rate=0.003),
    10_000: Schedule(epochs=10, batch_size=128, learning_rate=0.005),
    200_000: Schedule(epochs=10, batch_size=512, learning_rate=0.005),
}
# The network learns from the errors on this many training blocks at most.
_MOST_TRAINING_BLOCKS = 250_000
# The errors that it learns from are kept in this range. It need not tell tiny errors apart, and one
# huge error should not make it doubt all similar blocks.
_ERROR_RANGE = (0.001, 0.25)


class _LaplaceLoss(Metric):
    """The negative log-likelihood of an error's size, if errors have a Laplace distribution.

    It is least when the prediction is the mean size, and it treats small and large scales alike.
    """

    def losses(self, predicted: Any, true: Any) -> Any:
        """Each error's loss, given the size that was expected. Both are torch tensors."""
        return true / predicted + predicted.log()


def fit_error_bars(
    predict: Callable[[Inputs], np.ndarray],
    costs: CpuCosts,
    training: Examples,
    validation: Examples,
    how: Retraining,
) -> dict[str, np.ndarray]:
    """Make the error bars of a trained surrogate, as arrays for its weights.

    The errors on training blocks may be too small. They only show which blocks are harder than
    others, and the validation blocks then set the scale.

    Args:
        predict: The surrogate's `predict`.
        costs: The CPU's costs.
        training: The examples that the surrogate learned from.
        validation: Examples that it did not learn from.
        how: The name and the seed of the surrogate's training.
    """
    training = training.sample(_MOST_TRAINING_BLOCKS, how.seed)
    training, predicted = _with_predictions(training, predict)
    errors = np.clip(abs(training.labels / predicted - 1), *_ERROR_RANGE)
    features = error_features(list(training.inputs), predicted, costs)
    trained = train(
        partial(ErrorNetwork, len(features), _WIDTH),
        (Ragged.from_sequences(features.T), errors),
        None,
        interpolate_schedule(len(training), _SCHEDULES),
        seed=how.seed,
        name=f"{how.name}'s error bars",
        version=_NETWORK_VERSION,
        metric=_LaplaceLoss("laplace", power=1, is_fraction=False, scale=None),
    )
    weights = {WEIGHTS_PREFIX + name: array for name, array in trained.weights.items()}

    validation, predicted = _with_predictions(validation, predict)
    expected = BlockErrorBars(weights, costs).expected_errors(validation.inputs, predicted)
    weights[EXPECTED] = expected.astype(np.float32)
    weights[RATIOS] = (predicted / validation.labels).astype(np.float32)
    return weights


def _with_predictions(
    examples: Examples, predict: Callable[[Inputs], np.ndarray]
) -> tuple[Examples, np.ndarray]:
    """The examples that the surrogate answers, and its answers. It cannot decode a few blocks."""
    predicted = predict(examples.inputs)
    is_answered = np.isfinite(predicted)
    return examples.where(is_answered), predicted[is_answered]
