"""A multi-layer perceptron as a surrogate of a numeric program."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.binding import Binding
from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.neural import NeuralSurrogate
from surrogatelib.core.program import Inputs
from surrogatelib.core.ragged import Ragged
from surrogatelib.core.schedules import Schedule, for_rows
from surrogatelib.core.spaces import ParameterSpace
from surrogatelib.core.surrogate import Retraining, Surrogate

if TYPE_CHECKING:
    import torch

_WARM = {20: Schedule(100, 32, 0.003), 10_000: Schedule(100, 128, 0.01)}
_COLD = {20: Schedule(300, 32, 0.02), 10_000: Schedule(100, 128, 0.02)}


class MlpSurrogate(NeuralSurrogate):
    """A trained `Mlp`. Its ONNX graph includes the normalisation."""

    encoder = "standardised"
    network = "mlp"
    network_version = 2
    free_axes = ("rows",)

    def _build(self) -> "torch.nn.Module":
        from surrogatelib.numeric.mlp_network import MlpNetwork

        return MlpNetwork(self.settings["width"], **self.normalisation)

    def _encode(self, inputs: Inputs) -> Ragged:
        rows = np.asarray(inputs, float)
        return Ragged.of_lengths(rows.ravel(), np.full(len(rows), rows.shape[1]))

    def _schedule(self, rows: int, from_scratch: bool) -> Schedule:
        return for_rows(rows, _COLD if from_scratch else _WARM)

    def predict(self, inputs: Inputs) -> np.ndarray:
        """The prediction for each row of numbers."""
        rows, columns = np.asarray(inputs, float), len(self.input_space["low"])
        if rows.ndim != 2 or rows.shape[1] != columns:
            raise UserError(
                f"expected rows of {columns} numbers, got an array of shape {rows.shape}"
            )
        return self._run_graph(rows)


@dataclass(frozen=True)
class Mlp:
    """A candidate: two hidden layers of `width` units, on standardised inputs.

    `optimize` takes one too, and joins the parameters to the inputs.
    """

    width: int = 32
    epochs: int = 100

    @property
    def name(self) -> str:
        """What reports call it."""
        return f"MLP-{self.width}"

    def fit(self, training: Examples, validation: Examples, seed: int) -> Surrogate:
        """Train from random weights."""
        rows = np.asarray(training.inputs, float)
        normalisation = _normalisation(rows, training.labels)
        space = {"kind": "numbers", "low": rows.min(0).tolist(), "high": rows.max(0).tolist()}
        blank = MlpSurrogate(space, {"width": self.width}, {}, normalisation=normalisation)
        schedule = Schedule(self.epochs, 128, learning_rate=0.02)
        how = Retraining(self.name, seed)
        return blank._train(blank._build, training, validation, schedule, how)

    def bind(self, inputs: Inputs, space: ParameterSpace) -> Binding:
        """Each row of numbers as one step, followed by all the parameters."""
        try:
            rows = np.asarray(inputs, float).reshape(len(inputs), -1)
        except ValueError:
            raise UserError("an Mlp takes rows of numbers; for blocks, use x86.Bounds") from None
        joined = np.hstack([rows, np.tile(space.default, (len(rows), 1))])
        slots = np.tile(np.arange(len(space)), (len(rows), 1))
        encoded = Ragged.of_lengths(joined, np.ones(len(rows), int))
        return Binding(self.name, 1, encoded, slots, self._parametric, self._schedule)

    def _parametric(self, samples: Ragged, outputs: np.ndarray) -> "torch.nn.Module":
        import torch

        from surrogatelib.numeric.mlp_network import MlpNetwork

        network = MlpNetwork(self.width, **_normalisation(samples.values, outputs))
        return torch.nn.Sequential(torch.nn.Flatten(), network)

    def _schedule(self, rows: int) -> Schedule:
        return Schedule(max(1, round(self.epochs * min(1, 1000 / rows))), 128, learning_rate=0.02)


def _normalisation(rows: np.ndarray, outputs: np.ndarray) -> dict:
    found = {}
    for side, values in (("input", rows), ("output", outputs)):
        spread = values.std(0)
        found[f"{side}_mean"] = values.mean(0).tolist()
        found[f"{side}_scale"] = np.where(spread > 0, spread, 1).tolist()
    return found
