"""A multi-layer perceptron as a surrogate of a numeric program."""

from dataclasses import dataclass

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.graphs import export_graph
from surrogatelib.core.program import Inputs
from surrogatelib.core.ragged import Ragged
from surrogatelib.core.surrogate import Surrogate


class MlpSurrogate(Surrogate):
    """A trained `Mlp`. Its ONNX graph includes the normalisation."""

    encoder = "standardised"
    network = "mlp"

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
    """A candidate: two hidden layers of `width` units, on standardised inputs."""

    width: int = 32
    epochs: int = 100

    @property
    def name(self) -> str:
        """What reports call it."""
        return f"MLP-{self.width}"

    def fit(self, training: Examples, validation: Examples, seed: int) -> Surrogate:
        """Train from random weights."""
        from surrogatelib.core.training import Schedule, train
        from surrogatelib.numeric.mlp_network import MlpNetwork

        def encode(examples: Examples) -> tuple[Ragged, np.ndarray]:
            rows = np.asarray(examples.inputs, float)
            return Ragged.of_lengths(
                rows.ravel(), np.full(len(rows), rows.shape[1])
            ), examples.labels

        rows = np.asarray(training.inputs, float)
        normalisation = {}
        for side, values in (("input", rows), ("output", training.labels)):
            spread = values.std(0)
            normalisation[f"{side}_mean"] = values.mean(0).tolist()
            normalisation[f"{side}_scale"] = np.where(spread > 0, spread, 1).tolist()
        trained = train(
            lambda: MlpNetwork(self.width, **normalisation),
            encode(training),
            encode(validation),
            Schedule(self.epochs, 128, learning_rate=0.02),
            seed=seed,
            name=self.name,
            version=2,
        )
        return MlpSurrogate(
            {"kind": "numbers", "low": rows.min(0).tolist(), "high": rows.max(0).tolist()},
            {"width": self.width},
            trained.weights,
            export_graph(trained.network, rows[:1], "rows"),
            normalisation,
            {"history": trained.history},
        )
