"""A multi-layer perceptron (MLP) as a surrogate: two hidden layers of SiLU units.

`Mlp` is the candidate, which trains the network with PyTorch. `MlpPart` is the trained network, as
plain arrays that are run without PyTorch. The network sees inputs scaled to -1..1, and learns each
output standardised by a `Link` (see `scaling`).

`optimize` uses an `Mlp` differently, through `Mlp.bind`. That network takes the program's
parameters as extra inputs, so that gradient descent can adjust them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.metrics import METRICS
from surrogatelib.core.nn.binding import Binding
from surrogatelib.core.nn.ragged import Ragged
from surrogatelib.core.nn.schedules import Schedule
from surrogatelib.core.program import Inputs
from surrogatelib.core.spaces.parameters import ParameterSpace
from surrogatelib.numeric.export.builder import FormulaBuilder, SymbolicMatrix
from surrogatelib.numeric.models.model import NumericModel
from surrogatelib.numeric.models.parts import Arrays, Part
from surrogatelib.numeric.models.scaling import ScaledFeatures
from surrogatelib.numeric.models.training_set import TrainingSet

if TYPE_CHECKING:
    import torch

# These are the indices of the linear layers in torch's `Sequential`. The activations are 1 and 3.
LAYER_NAMES = ("0", "2", "4")

# This is part of the cache key of training checkpoints. Raise it when the training changes.
_VERSION = 3
_BATCH = 128
_LEARNING_RATE = 0.02
# By default, the number of gradient steps is this many times the square root of the number of rows.
_STEPS_PER_ROOT_OF_ROWS = 50

# Further training, to adapt a network, takes smaller steps. A large table needs fewer epochs.
_FURTHER_LEARNING_RATE = 0.003
_FURTHER_EPOCHS = 150
_FURTHER_EPOCHS_ON_MANY_ROWS = 10
_MANY_ROWS = 100 * _BATCH


@dataclass(frozen=True)
class Mlp(NumericModel):
    """A candidate: a multi-layer perceptron with two hidden layers.

    It suits many runs, and programs with kinks. `optimize` takes an `Mlp` too, and joins the
    parameters to the inputs.

    Fields:
        width: The number of units in each hidden layer.
        epochs: The number of passes over the rows. By default it depends on the number of rows.
    """

    width: int = 32
    epochs: int | None = None

    @property
    def name(self) -> str:
        """The candidate's name in reports."""
        return f"MLP-{self.width}"

    def fit_parts(self, training: TrainingSet) -> list[Part]:
        """Train one network for all the outputs."""
        untrained = MlpPart(
            logs=training.features.logs,
            outputs=tuple(training.outputs),
            links=tuple(training.default_link(output) for output in training.outputs),
            arrays={},
        )
        arrays = _train(untrained, training, self.width, self._schedule(len(training.rows)))
        return [replace(untrained, arrays=arrays)]

    def _schedule(self, rows: int) -> Schedule:
        epochs = self.epochs
        if epochs is None:
            steps = _STEPS_PER_ROOT_OF_ROWS * math.sqrt(rows)
            epochs = math.ceil(steps / math.ceil(rows / _BATCH))
        return Schedule(epochs, _BATCH, _LEARNING_RATE)

    def bind(self, inputs: Inputs, space: ParameterSpace) -> Binding:
        """Encode the inputs for `optimize`, each as one row of its features and the parameters.

        Args:
            inputs: The measured inputs, of shape (n_rows, n_inputs).
            space: The parameters to fit.

        Returns:
            The encoded rows, and which of their cells `optimize` fills with each parameter.
        """
        try:
            rows = np.asarray(inputs, float).reshape(len(inputs), -1)
        except ValueError:
            raise UserError("an Mlp takes rows of numbers; for blocks, use x86.Bounds") from None
        if self.columns:
            rows = ScaledFeatures.declared(self.columns.inputs)(rows)
        with_parameters = np.hstack([rows, np.tile(space.default, (len(rows), 1))])
        # A `Ragged` holds sequences of rows. Here every sequence has just one row.
        encoded = Ragged.from_lengths(with_parameters, np.ones(len(rows), int))
        # The slots are the last columns of each row, and slot i takes the value of parameter i.
        slots = np.tile(np.arange(len(space)), (len(rows), 1))
        return Binding(self.name, _VERSION, encoded, slots, self._build_bound, self._schedule)

    def _build_bound(self, samples: Ragged, outputs: np.ndarray) -> "torch.nn.Module":
        from surrogatelib.numeric.models.mlp_network import StandardisedMlp

        return StandardisedMlp(self.width, samples.values, outputs)


class MlpPart(Part):
    """A trained network. Its arrays are torch's `0.weight`, `0.bias`, `2.weight` and so on."""

    kind = "mlp"
    can_train_further = True

    @property
    def cost(self) -> float:
        """Rough nanoseconds for one row, from the numbers of weights and of hidden units."""
        return dense_cost(self)

    def export(self, graph: FormulaBuilder, features: SymbolicMatrix) -> SymbolicMatrix:
        """Write the layers in double precision, so that every exported form gives one answer."""

        def silu(values: SymbolicMatrix) -> SymbolicMatrix:
            return graph.divide(values, graph.add(graph.exp(graph.negate(values)), 1.0))

        return export_layers(graph, features, self.arrays, silu)

    def trained_further(self, training: TrainingSet) -> Self:
        """Fine-tune the network on new rows.

        A link that takes a logarithm can give outputs of only one sign, which is the sign of its
        `gain`. Rows whose outputs have the other sign are left out.
        """
        is_reachable = np.ones(len(training.rows), bool)
        for link, labels in zip(self.links, training.labels.T, strict=True):
            if link.multiply:
                is_reachable &= link.gain * labels > 0
        if not is_reachable.any():
            return self
        training = replace(
            training, rows=training.rows[is_reachable], labels=training.labels[is_reachable]
        )
        epochs = (
            _FURTHER_EPOCHS if len(training.rows) < _MANY_ROWS else _FURTHER_EPOCHS_ON_MANY_ROWS
        )
        schedule = Schedule(epochs, _BATCH, _FURTHER_LEARNING_RATE)
        hidden_units = len(self.arrays["0.bias"])
        return replace(self, arrays=_train(self, training, hidden_units, schedule))


def dense_cost(part: Part) -> float:
    """Estimate a network's nanoseconds for one row, to compare it with other candidates.

    The rough rates are 0.03 for each weight, and 2 for each unit in the width of a hidden layer.
    """
    return 0.03 * part.size + 2 * part.arrays["0.bias"].size


def export_layers(
    graph: FormulaBuilder,
    values: SymbolicMatrix,
    arrays: Arrays,
    activation: Callable[[SymbolicMatrix], SymbolicMatrix],
) -> SymbolicMatrix:
    """Write the three linear layers, with the activation between them."""
    for layer in LAYER_NAMES:
        values = graph.matmul(arrays[f"{layer}.weight"].astype(float), values)
        values = graph.add(values, arrays[f"{layer}.bias"].astype(float)[:, None])
        if layer != LAYER_NAMES[-1]:
            values = activation(values)
    return values


def _train(start: MlpPart, training: TrainingSet, width: int, schedule: Schedule) -> Arrays:
    """Train from the weights of `start`, or random ones if it has none. Return the new weights."""
    import torch

    from surrogatelib.core.nn.training import train
    from surrogatelib.numeric.models.mlp_network import mlp_layers

    features = start.feature_map(training.columns.inputs)(training.rows).astype(np.float32)
    n_rows, n_features = features.shape
    encoded = Ragged.from_lengths(features.ravel(), np.full(n_rows, n_features))
    targets = np.column_stack(
        [link.targets(labels) for link, labels in zip(start.links, training.labels.T, strict=True)]
    )

    def build() -> torch.nn.Module:
        network = mlp_layers(n_features, width, len(start.links))
        if start.arrays:
            weights = {name: torch.tensor(array) for name, array in start.arrays.items()}
            network.load_state_dict(weights)
        return network

    no_validation = None
    trained = train(
        build,
        (encoded, targets),
        no_validation,
        schedule,
        seed=training.seed,
        name=f"MLP-{width}",
        version=_VERSION,
        # A `power` of 1 means MAPE or MAE. For MAPE the targets are logarithms where possible, and
        # the absolute error of a logarithm is about the relative error of the output.
        metric=METRICS["mae" if training.metric.power == 1 else "rmse"],
    )
    return trained.weights
