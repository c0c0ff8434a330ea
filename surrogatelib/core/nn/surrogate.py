"""The base class of surrogates that are torch networks.

It connects a `Surrogate` to the training loop in `training.py`. The trained network is kept twice:
as weights, from which it can be fine-tuned, and as an ONNX graph, which predicts without torch.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from surrogatelib.core.examples import Examples
from surrogatelib.core.nn.onnx_export import export_graph
from surrogatelib.core.nn.ragged import Ragged
from surrogatelib.core.nn.schedules import Schedule
from surrogatelib.core.program import Inputs
from surrogatelib.core.surrogate import Retraining, Surrogate

if TYPE_CHECKING:
    import torch


class NeuralSurrogate(Surrogate):
    """A surrogate that is a torch network. This class trains it and exports it to ONNX.

    A subclass supplies three methods: `build_network`, `encode` and `retraining_schedule`. It then
    has `retrain`, and so can be adapted. For the first training, a `Candidate` (the recipe for a
    model) makes an instance with no weights, and calls `train_network` on that.
    """

    # Names for the first axes of a batch, such as "rows", which may have any size in the ONNX
    # graph.
    free_axes: ClassVar[tuple[str, ...]]
    # Raise this number when the network's `forward` changes, so that no cached training is reused.
    network_version: ClassVar[int]

    @abstractmethod
    def build_network(self) -> "torch.nn.Module":
        """Build the network, with random weights."""

    @abstractmethod
    def encode(self, inputs: Inputs) -> Ragged:
        """Encode each input as the sequence of numbers that the network reads."""

    @abstractmethod
    def retraining_schedule(self, rows: int, from_scratch: bool) -> Schedule:
        """How to retrain on this many rows, from the present weights or from random ones."""

    def retrain(self, training: Examples, validation: Examples | None, how: Retraining) -> Self:
        """Train a copy further: fine-tune these weights, or start again from random ones."""
        build = self.build_network if how.from_scratch else self._trained_network
        schedule = self.retraining_schedule(how.rows or len(training), how.from_scratch)
        schedule = replace(schedule, stop=how.stop)
        return self.train_network(build, training, validation, schedule, how)

    def train_network(
        self,
        build: Callable[[], "torch.nn.Module"],
        training: Examples,
        validation: Examples | None,
        schedule: Schedule,
        how: Retraining,
    ) -> Self:
        """Train a network, and return a copy of this surrogate with its weights and ONNX graph.

        Args:
            build: Makes the network with its initial weights.
            training: The examples to learn from.
            validation: The examples that choose which epoch to keep. With None, the last is kept.
            schedule: The epochs, the size of a batch and the learning rate.
            how: The training's name and seed, and any anchors: examples whose loss is added with
                the weight `drift_penalty`, to keep the network near its earlier predictions.
        """
        from surrogatelib.core.nn.training import train

        encoded_inputs, labels = self._encode_examples(training)
        encoded_validation = self._encode_examples(validation) if validation else None
        penalty = None
        if how.anchors:
            penalty = (how.drift_penalty, self._encode_examples(how.anchors))
        trained = train(
            build,
            (encoded_inputs, labels),
            encoded_validation,
            schedule,
            seed=how.seed,
            name=how.name,
            version=self.network_version,
            penalty=penalty,
        )
        # The exporter needs an example batch to trace the network on.
        first_input = encoded_inputs.padded(np.array([0]))
        graph = export_graph(trained.network, first_input, *self.free_axes)
        weights = self.weights | trained.weights
        return replace(self, weights=weights, graph=graph, metrics={"history": trained.history})

    def _encode_examples(self, examples: Examples) -> tuple[Ragged, np.ndarray]:
        return self.encode(examples.inputs), examples.labels

    def _trained_network(self) -> "torch.nn.Module":
        """The network, with this surrogate's weights."""
        import torch

        network = self.build_network()
        # The surrogate may have further arrays, which are not the network's.
        tensors = {name: torch.tensor(self.weights[name]) for name in network.state_dict()}
        network.load_state_dict(tensors)
        return network
