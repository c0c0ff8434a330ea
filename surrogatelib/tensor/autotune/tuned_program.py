"""The program that `tune` returns, which is called on arrays as the PyTorch model was.

It holds the model's graph and weights, and a *configuration*, which says how to cut the graph into
compiled kernels and how to tile their loops (`ir/fusion.py`).
"""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypedDict, runtime_checkable

import numpy as np

from surrogatelib.core.errors import Notice, UserError
from surrogatelib.tensor.backend.installation import require_halide
from surrogatelib.tensor.ir.fusion import Configuration
from surrogatelib.tensor.ir.graph import TensorProgram, integer_range

if TYPE_CHECKING:
    from surrogatelib.tensor.backend.running import Executable


class TuningProvenance(TypedDict, total=False):
    """Where a program was tuned, and with what result. It is empty for a program made by hand.

    Fields:
        cpu: The processor.
        halide: The version of Halide.
        layout: The layout of its tensors, such as "channels last".
        microseconds: The time of the tuned configuration on that processor.
        default_microseconds: The time of the default configuration.
    """

    cpu: str
    halide: str
    layout: str
    microseconds: float
    default_microseconds: float


@runtime_checkable
class _Detachable(Protocol):
    """A PyTorch tensor, recognised without importing PyTorch."""

    def detach(self) -> Any:
        """The same numbers without their gradient, which NumPy can read."""


class _BoundProgram(NamedTuple):
    """The compiled program, with views of its buffers: results with types, checks with rules."""

    executable: "Executable"
    arguments: list[np.ndarray]
    results: list[tuple[np.ndarray, str]]
    checks: list[tuple[np.ndarray, str]]


@dataclass(frozen=True, eq=False, repr=False)
class TunedProgram:
    """A compiled model. Call it on arrays, as you would the model itself.

    The first call compiles it for this processor, with Halide. It returns an array, or a tuple of
    them if the model has several results. An integer result keeps its type, and any other is
    float32. Nested inputs and results are flattened, in order. Infinity and NaN are handled as
    PyTorch handles them. An index that is out of range is a `UserError`.

    Fields:
        source: The graph and the weights.
        configuration: Which operations are fused into one kernel, and each kernel's tile.
        provenance: Where it was tuned, and with what result.
        warnings: Any warnings that `load_tuned` gave when it opened the program.
    """

    source: TensorProgram
    configuration: Configuration
    provenance: TuningProvenance = field(default_factory=lambda: TuningProvenance())
    warnings: list[Notice] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def __reduce__(self) -> tuple[type, tuple]:
        """A copy or a pickle has a lock of its own, and compiles afresh."""
        return type(self), (self.source, self.configuration, self.provenance, self.warnings)

    def __repr__(self) -> str:
        kernel_count = len(self.configuration.tiles)
        shapes = ", ".join(str(shape) for shape in self.source.arguments.values())
        return f"<tuned program: {kernel_count} kernels, on arrays of {shapes}>"

    def __call__(self, *arrays: Any) -> Any:
        """Run the program. It has one set of buffers, so calls from several threads take turns."""
        arguments = self._checked_arguments(arrays)
        with self._lock:
            bound = self._bound
            for buffer, argument in zip(bound.arguments, arguments, strict=True):
                buffer[...] = argument
            bound.executable()
            for buffer, rule in bound.checks:
                if buffer[0] != -math.inf:
                    raise UserError(f"{rule}; got {buffer[0]:,.0f}")
            # `astype` copies the results, since the next call overwrites their buffers.
            results = [buffer.astype(dtype) for buffer, dtype in bound.results]
        return tuple(results) if len(results) > 1 else results[0]

    def _checked_arguments(self, arrays: Sequence[Any]) -> list[np.ndarray]:
        """Check the arguments' shapes and types, which the compiled code does not do."""
        shapes = self.source.arguments.values()
        if len(arrays) != len(shapes):
            raise UserError(f"the program takes {len(shapes)} arrays; got {len(arrays)}")
        arguments: list[np.ndarray] = []
        for array, shape, dtype in zip(arrays, shapes, self.source.argument_types, strict=True):
            number = len(arguments) + 1
            argument = _as_argument(array, dtype, number)
            if argument.shape != shape:
                raise UserError(f"argument {number} has the shape {argument.shape}, not {shape}")
            arguments.append(argument)
        for pair in self.source.tied:
            first, second = sorted(pair)
            if not np.array_equal(arguments[first], arguments[second], equal_nan=True):
                raise UserError(
                    f"arguments {first + 1} and {second + 1} differ, but the model was exported "
                    "with one tensor for both; export it with a tensor for each, and tune it again"
                )
        return arguments

    @cached_property
    def _bound(self) -> _BoundProgram:
        # This error says how to install Halide, where the import below would only fail.
        require_halide()
        from surrogatelib.tensor.backend.running import Executable

        source = self.source
        executable = Executable(source.graph, self.configuration, source.weights)
        arrays = executable.arrays
        results = zip(source.result_nodes, source.results, source.result_types, strict=True)
        checks = zip(source.check_nodes, source.checks, strict=True)
        return _BoundProgram(
            executable,
            arguments=[arrays[node].reshape(shape) for node, shape in source.arguments.items()],
            results=[(arrays[node].reshape(shape), dtype) for node, shape, dtype in results],
            checks=[(arrays[node], rule) for node, rule in checks],
        )


def _as_argument(array: Any, dtype: str, number: int) -> np.ndarray:
    """Convert an argument to float32, and refuse one that its own type could not hold."""
    # A NumPy array is tested for first, since the test for a protocol takes some microseconds.
    if not isinstance(array, np.ndarray) and isinstance(array, _Detachable):
        array = array.detach()
    try:
        floats = np.asarray(array, np.float32)
    except (TypeError, ValueError):
        raise UserError(f"argument {number} is no array of numbers") from None
    if dtype == "float32":
        return floats
    low, high = integer_range(dtype)
    is_allowed = np.rint(floats).clip(low, high) == floats
    if not is_allowed.all():
        offender = np.asarray(array)[~is_allowed][0]
        raise UserError(
            f"argument {number} is {dtype}, and must hold whole numbers from {low:,} to {high:,}; "
            f"got {offender:,}"
        )
    return floats
