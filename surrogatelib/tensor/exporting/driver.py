"""Write the C around a program's compiled kernels: the driver that calls them, and a header.

The driver does what `TunedProgram` does in Python, from the same plan of memory. It copies the
arguments in, calls each kernel, looks at the range checks, and copies the results out. The slots of
the plan lie in two arrays: the `weights`, which are constant, and the `work` of one call.
"""

from collections.abc import Sequence
from functools import cache
from math import prod
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from surrogatelib.tensor.backend.memory import Contents, MemoryPlan, Place
from surrogatelib.tensor.ir.graph import TensorProgram, integer_range
from surrogatelib.tensor.ir.kernels import Kernel
from surrogatelib.tensor.ir.packing import pack
from surrogatelib.tensor.ir.shapes import Shape, ceil_div
from surrogatelib.tensor.ir.vectorising import LANES

_C_TYPES = {"float32": "float", "bool": "bool"}


class _CArray(NamedTuple):
    """An argument or a result of the C function, and where its floats `start` in the work array."""

    name: str
    dtype: str
    shape: Shape
    start: int

    @property
    def c_type(self) -> str:
        return _C_TYPES.get(self.dtype, f"{self.dtype}_t")

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def limits(self) -> tuple[int, int] | None:
        """The range that its elements must keep to, if they are integers."""
        return None if self.dtype in _C_TYPES else integer_range(self.dtype)

    @property
    def rule(self) -> str:
        low, high = integer_range(self.dtype)
        return f"{self.name} must hold numbers from {low:,} to {high:,}"


class Driver:
    """The C side of one exported program.

    Args:
        name: The name of its function.
        program: The graph and the weights.
        plan: Its plan of memory.

    Attributes:
        kernel_names: The name by which the driver calls each distinct kernel.
    """

    def __init__(self, name: str, program: TensorProgram, plan: MemoryPlan) -> None:
        self._name = name
        self._program = program
        self._plan = plan
        kernels = dict.fromkeys(call.kernel for call in plan.calls.values())
        self.kernel_names: dict[Kernel, str] = {
            kernel: f"surrogatelib_{name}_kernel{number}" for number, kernel in enumerate(kernels)
        }
        self._weight_slots = {
            slot: contents
            for contents, slot in plan.slot_of.items()
            if contents.node_id in program.weights
        }
        # Each slot starts on a whole vector, after the last slot of its own array.
        self._floats = {"_weights": 0, "work": 0}
        self._starts = []
        for slot, size in enumerate(plan.slot_sizes):
            self._starts.append(self._floats[self._array_of(slot)])
            self._floats[self._array_of(slot)] += ceil_div(size, LANES) * LANES
        self._arguments = self._c_arrays(
            "input",
            list(program.arguments),
            list(program.arguments.values()),
            program.argument_types,
        )
        self._results = self._c_arrays(
            "output", program.result_nodes, program.results, program.result_types
        )

    def weights(self) -> np.ndarray:
        """All the weights in one flat array, packed as the kernels read them."""
        floats = np.zeros(self._floats["_weights"] + LANES, np.float32)
        for slot, (node_id, panel_width) in self._weight_slots.items():
            packed = pack(self._program.weights[node_id], panel_width).ravel()
            floats[self._starts[slot] :][: len(packed)] = packed
        return floats

    def header(self, target: str) -> str:
        """The text of the header, which names the `target` that the kernels were compiled for."""
        return self._render("header.h.jinja", target=target)

    def source(self, weights_file: Path, features: Sequence[str]) -> str:
        """The text of the driver.

        Args:
            weights_file: Where the assembler will find the bytes of `weights`.
            features: What the processor must support, as `__builtin_cpu_supports` names it.
        """
        program = self._program
        messages = ["no error"]

        def status(message: str) -> int:
            """Number an error, so that the driver can also say what the number means."""
            messages.append(message)
            return len(messages) - 1

        pairs = [[self._arguments[position] for position in pair] for pair in program.tied]
        calls = [
            (self.kernel_names[kernel], [self._pointer(place) for place in places])
            for kernel, places in self._plan.calls.values()
        ]
        return self._render(
            "driver.c.jinja",
            weights_file=str(weights_file),
            work_floats=self._floats["work"],
            features=features,
            kernels=self.kernel_names.values(),
            calls=calls,
            tied=[(a, b, f"{a.name} and {b.name} must be equal") for a, b in pairs],
            checks=zip(map(self._start_of, program.check_nodes), program.checks, strict=True),
            status=status,
            messages=messages,
        )

    def _render(self, template: str, **values: object) -> str:
        parameters = [f"const {array.c_type} *{array.name}" for array in self._arguments]
        parameters += [f"{array.c_type} *{array.name}" for array in self._results]
        return (
            _templates()
            .get_template(template)
            .render(
                name=self._name,
                arguments=self._arguments,
                results=self._results,
                parameters=", ".join(parameters),
                **values,
            )
        )

    def _c_arrays(
        self, role: str, node_ids: Sequence[int], shapes: Sequence[Shape], dtypes: Sequence[str]
    ) -> list[_CArray]:
        """Name the arrays by their role, and number them from 1 if there are several."""
        arrays: list[_CArray] = []
        for node_id, shape, dtype in zip(node_ids, shapes, dtypes, strict=True):
            name = f"{role}{len(arrays) + 1}" if len(node_ids) > 1 else role
            arrays.append(_CArray(name, dtype, shape, self._start_of(node_id)))
        return arrays

    def _array_of(self, slot: int) -> str:
        return "_weights" if slot in self._weight_slots else "work"

    def _start_of(self, node_id: int) -> int:
        return self._starts[self._plan.slot_of[Contents(node_id)]]

    def _pointer(self, place: Place) -> str:
        return f"{self._array_of(place.slot)} + {self._starts[place.slot] + place.start}"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["c_text"] = _c_text
    return environment


def _c_text(text: str) -> str:
    """Escape every byte for a string literal, since a message may quote a user's own names."""
    return "".join(f"\\{byte:03o}" for byte in text.encode())
