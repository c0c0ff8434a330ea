"""Our learned cost model: the surrogate `CostModel`, and the candidate that trains one.

The model predicts the time of a *kernel*, a compiled piece of a tensor program, so that the
autotuner need not run every one. `features.py` turns each kernel into a *table* with a row for each
node, and the graph network in `network.py` reads it. For an unfamiliar kernel, a formula takes over
(`fallback.py`). A *candidate* is the library's term for an object whose `fit` trains a surrogate. A
trained model ships in `tensor/data/cost-model`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.io.provenance import Provenance, package_versions
from surrogatelib.core.io.surrogate_folders import Header, StoredSurrogate
from surrogatelib.core.machine import cpu_name
from surrogatelib.core.nn.ragged import Ragged
from surrogatelib.core.nn.schedules import Schedule, interpolate_schedule
from surrogatelib.core.nn.surrogate import NeuralSurrogate
from surrogatelib.core.program import Inputs
from surrogatelib.core.surrogate import Retraining
from surrogatelib.tensor.cost.dataset import DATA_FOLDER
from surrogatelib.tensor.cost.fallback import FormulaFallback, Opinions
from surrogatelib.tensor.cost.features import kernel_features, stack_tables
from surrogatelib.tensor.cost.roofline import Roofline
from surrogatelib.tensor.ir.kernels import Kernel
from surrogatelib.tensor.ir.shapes import ceil_div

if TYPE_CHECKING:
    import torch

SHIPPED_MODEL = DATA_FOLDER / "cost-model"

# The network predicts at most this many kernels at once.
_PREDICTION_BATCH = 128
_LEARNING_RATE_FROM_SCRATCH = 3e-3
# The keys are numbers of training kernels. Schedules for other numbers are interpolated.
_RETRAINING_SCHEDULES = {
    100: Schedule(epochs=40, batch_size=16, learning_rate=5e-4),
    1000: Schedule(epochs=30, batch_size=32, learning_rate=1e-3),
    10_000: Schedule(epochs=15, batch_size=64, learning_rate=1e-3),
}

# What parsing a text, or counting its work, may raise if the text is not a well-formed kernel.
_MALFORMED = (UserError, ValueError, TypeError, LookupError, ArithmeticError, AttributeError)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CostModel(NeuralSurrogate):
    """A surrogate of Halide and a processor together: it predicts how long a kernel takes.

    It is a graph network that corrects the analytical counts of `count_work`. The less a kernel is
    like those it learned, the more it falls back on the calibrated formula, a `Roofline`. Get one
    from `load_cost_model`, or train one with `Corrector`.

    Fields:
        cpu: The processor whose timings it learned.
        width: The length of the vector that the network keeps for each node.
        reach: The novelty at which the network and the formula have equal weights. With None, the
            model has no formula, and the network answers alone.
    """

    # These two name the kind of surrogate: how it reads an input, and the model that follows.
    encoder = "kernel-graph"
    network = "corrector"
    # These axes of a batch may have any size.
    free_axes = ("kernels", "rows")
    # Raise this when the network's `forward` changes.
    network_version = 1

    cpu: str
    width: int = 64
    reach: float | None = None

    @property
    def origin(self) -> str:
        """A sentence that names its processor, with advice if this machine has another."""
        if self.cpu == cpu_name():
            return f"The cost model was trained for {self.cpu}, which is this processor."
        return (
            f"The cost model was trained for {self.cpu}, and this is {cpu_name()}. To fit it to "
            "this processor, run `surrogatelib tensor adapt -o DIR`, and then add `--model DIR`."
        )

    def predict(self, inputs: Inputs) -> np.ndarray:
        """Predict the time of one call of each kernel, on one thread and with warm caches.

        Args:
            inputs: Kernels, each as a `Kernel` or as its `text`.

        Returns:
            Microseconds, of shape (n_kernels,). It is NaN for an input that is not a kernel.
        """
        inputs = list(inputs)
        microseconds = np.full(len(inputs), np.nan)
        for start in range(0, len(inputs), _PREDICTION_BATCH):
            batch = enumerate(inputs[start : start + _PREDICTION_BATCH], start)
            valid = {row: kernel for row, given in batch if (kernel := _kernel_if_valid(given))}
            if valid:
                microseconds[list(valid)] = self._predict_kernels(list(valid.values()))
        return microseconds

    def _predict_kernels(self, kernels: list[Kernel]) -> np.ndarray:
        if self.reach is None:
            return self._run_network([kernel_features(kernel) for kernel in kernels])
        return self.opinions(kernels).blend(self.reach)

    def opinions(self, kernels: Sequence[Kernel]) -> Opinions:
        """Give the network's and the formula's predictions apart, with each kernel's novelty."""
        tables = [kernel_features(kernel) for kernel in kernels]
        formula = self._fallback.formula.predict(kernels)
        return Opinions(self._run_network(tables), formula, self._fallback.novelty(tables))

    @cached_property
    def _fallback(self) -> FormulaFallback:
        if self.reach is None:
            raise UserError("this cost model has no formula to fall back on")
        return FormulaFallback.from_arrays(self.weights)

    def _run_network(self, unstacked: list[np.ndarray]) -> np.ndarray:
        """Run the network on batches of tables of similar length, which need little padding."""
        tables = stack_tables(unstacked)
        microseconds = np.empty(len(tables))
        by_length = np.argsort(tables.lengths, kind="stable")
        for batch in np.array_split(by_length, ceil_div(len(tables), _PREDICTION_BATCH)):
            microseconds[batch] = self._run_graph(tables.padded(batch))
        return microseconds

    def retrain(self, training: Examples, validation: Examples | None, how: Retraining) -> Self:
        """Train a copy further, after shifting one bias to match the processor's overall speed.

        Otherwise training would distort the other weights to make up that one factor. The formula
        is calibrated afresh. What is familiar stays so, since the network still knows it.
        """
        from surrogatelib.tensor.cost.network import KERNEL_GAIN

        kernels = [_as_kernel(kernel) for kernel in training.inputs]
        predicted = self._run_network([kernel_features(kernel) for kernel in kernels])
        log_slowdown = np.median(np.log(training.labels / predicted))
        # The layer `whole`, times `KERNEL_GAIN`, gives the logarithm of a factor on every time.
        bias = self.weights["whole.bias"] + np.float32(log_slowdown / KERNEL_GAIN)
        weights = self.weights | {"whole.bias": bias}
        if self.reach is not None:
            formula = Roofline.fit(kernels, training.labels)
            weights |= replace(self._fallback, formula=formula).to_arrays()
        return NeuralSurrogate.retrain(replace(self, weights=weights), training, validation, how)

    def build_network(self) -> "torch.nn.Module":
        """Build the network, with random weights."""
        from surrogatelib.tensor.cost.network import CorrectorNetwork

        return CorrectorNetwork(self.width)

    def encode(self, inputs: Inputs) -> Ragged:
        """Turn each kernel into its table of features."""
        return stack_tables([kernel_features(_as_kernel(kernel)) for kernel in inputs])

    def retraining_schedule(self, rows: int, from_scratch: bool) -> Schedule:
        """Choose the epochs, batch size and learning rate for retraining on `rows` kernels."""
        schedule = interpolate_schedule(rows, _RETRAINING_SCHEDULES)
        if from_scratch:
            return replace(schedule, learning_rate=_LEARNING_RATE_FROM_SCRATCH)
        return schedule

    def _with_own_fields(self, header: Header) -> Header:
        """Add this class's fields to the header that is saved with the model."""
        settings = {"width": self.width, "reach": self.reach}
        return header | {"input_space": {"cpu": self.cpu}, "settings": settings}

    @classmethod
    def _read_own_fields(cls, stored: StoredSurrogate) -> dict[str, Any]:
        settings = stored.header["settings"]
        cpu = stored.header["input_space"]["cpu"]
        return {"cpu": cpu, "width": settings["width"], "reach": settings.get("reach")}


@dataclass(frozen=True)
class Corrector:
    """The candidate that trains a `CostModel`: a graph network that corrects counted cycles.

    Fields:
        width: The length of the vector that the network keeps for each node.
        epochs: The number of passes over the training kernels.
        cpu: The processor on which the kernels were timed; by default this one.
        reach: The model's `reach`, beyond which it mostly follows the formula.
    """

    width: int = 64
    epochs: int = 30
    cpu: str | None = None
    reach: float = 1.0

    @property
    def name(self) -> str:
        """What reports call it."""
        return f"corrector-{self.width}"

    def fit(self, training: Examples, validation: Examples | None, seed: int) -> CostModel:
        """Train from random weights, to minimise the mean absolute percentage error.

        Args:
            training: Kernels with their microseconds, as `kernel_examples` gives them.
            validation: The examples that choose which epoch to keep. With None, the last is kept.
            seed: Fixes the initial weights and the order of the batches.
        """
        kernels = [_as_kernel(kernel) for kernel in training.inputs]
        tables = [kernel_features(kernel) for kernel in kernels]
        untrained = CostModel(
            cpu=self.cpu or cpu_name(),
            width=self.width,
            reach=self.reach,
            weights=FormulaFallback.fit(kernels, tables, training.labels).to_arrays(),
        )
        schedule = Schedule(
            self.epochs, batch_size=64, learning_rate=_LEARNING_RATE_FROM_SCRATCH, weight_decay=0.02
        )
        how = Retraining(self.name, seed)
        trained = untrained.train_network(
            untrained.build_network, training, validation, schedule, how
        )
        provenance = Provenance(measurements=len(training), versions=package_versions())
        return replace(trained, provenance=provenance)


def load_cost_model(folder: str | Path | None = None) -> CostModel:
    """Open a cost model. Its predictions need neither PyTorch nor Halide.

    Args:
        folder: A folder that `tensor adapt` or `CostModel.save` wrote; by default the shipped one.

    Example:
        >>> from surrogatelib.tensor import Kernel, Node
        >>> matrix = Node("input", (), (256, 256))
        >>> product = (matrix, matrix, Node("matmul", (0, 1), (256, 256)))
        >>> kernels = [Kernel(product, tile=(64, 64)), Kernel(product, tile=(64, 1))]
        >>> wide, narrow = load_cost_model().predict(kernels)
        >>> bool(wide < narrow)
        True
    """
    return CostModel.load(folder or SHIPPED_MODEL)


def kernel_examples(kernels: Sequence[Kernel], microseconds: np.ndarray) -> Examples:
    """Pair kernels with their times, to train or to adapt a cost model.

    Args:
        kernels: The kernels. The examples hold the `text` of each.
        microseconds: The time of one call of each, of shape (n_kernels,).
    """
    return Examples([kernel.text for kernel in kernels], np.asarray(microseconds, float))


def _as_kernel(kernel: Kernel | str) -> Kernel:
    return kernel if isinstance(kernel, Kernel) else Kernel.parse(kernel)


def _kernel_if_valid(given: Any) -> Kernel | None:
    """Parse an input, or return None if it is no kernel whose features can be made."""
    try:
        kernel = _as_kernel(given)
        kernel_features(kernel)
    except _MALFORMED:
        return None
    return kernel
