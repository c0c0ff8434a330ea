"""Build a tensor program's graph, node by node.

The rules in `frontend/rules/` call the builder to translate each PyTorch operator. It infers the
shapes, reuses equal nodes, merges consecutive reshapes and permutations, and at the end removes
dead code. `graph.py` lists the operations and their attributes.
"""

from collections.abc import Sequence
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from surrogatelib.tensor.ir.graph import Graph, Node, TensorProgram, number_as_attribute
from surrogatelib.tensor.ir.shapes import Shape, replace_axis


class TensorValue(NamedTuple):
    """The result of a node, with the shape that PyTorch gives it, which may have no axes."""

    node_id: int
    shape: Shape


# What the builder computes on: a node's result, a weight, or a number.
Operand = TensorValue | np.ndarray | float

_LOWEST_FLOAT = float(np.finfo(np.float32).min)


class ProgramBuilder:
    """Collects the nodes of a graph. Each method adds one operation, and returns its `TensorValue`.

    A node that equals an earlier one is not added again (common subexpression elimination).

    Attributes:
        origin: What the user calls the operator that is being translated. Checks quote it.

    Example:
        >>> builder = ProgramBuilder()
        >>> x = builder.argument((4, 8))
        >>> total = builder.reduce("sum", builder.elementwise("mul", x, 2), axes=[1])
        >>> [node.op for node in builder.finish([total]).graph.nodes]
        ['input', 'constant', 'mul', 'sum']
    """

    def __init__(self) -> None:
        self.origin = "the program"
        self._nodes: list[Node] = []
        self._node_ids: dict[Node, int] = {}
        self._arguments: dict[int, Shape] = {}
        self._argument_types: list[str] = []
        self._weights: dict[int, np.ndarray] = {}
        self._weights_by_memory: dict[tuple, TensorValue] = {}
        self._checks: dict[int, str] = {}

    def argument(self, shape: Shape, dtype: str = "float32") -> TensorValue:
        """Add an input that the program's caller supplies, as an array of this NumPy type."""
        value = self._input(shape)
        self._arguments[value.node_id] = shape
        self._argument_types.append(dtype)
        return value

    def as_value(self, operand: Operand) -> TensorValue:
        """Give an operand a node, unless it is already a `TensorValue`.

        A single number becomes a `constant` node. A larger array becomes an `input` node, and is
        recorded as a weight. A weight that is used again, as in an LSTM's steps, keeps its node.
        """
        if isinstance(operand, TensorValue):
            return operand
        array = _as_float32(operand)
        if array.size == 1:
            return self.node("constant", [], array.shape, [number_as_attribute(array.item())])
        memory = (array.ctypes.data, array.shape, array.strides)
        if memory not in self._weights_by_memory:
            value = self._input(array.shape)
            self._weights[value.node_id] = array
            self._weights_by_memory[memory] = value
        return self._weights_by_memory[memory]

    def node(
        self,
        op: str,
        operands: Sequence[TensorValue],
        shape: Sequence[int],
        attributes: Sequence[Any] = (),
    ) -> TensorValue:
        """Add a node of any operation, or reuse an equal node.

        Args:
            op: The name of the operation.
            operands: The values that it reads.
            shape: The shape of its result, which is not checked.
            attributes: The operation's options, as `graph.py` lists them.
        """
        operand_ids = tuple(operand.node_id for operand in operands)
        node = Node(op, operand_ids, _with_an_axis(shape), tuple(attributes))
        if node not in self._node_ids:
            self._node_ids[node] = len(self._nodes)
            self._nodes.append(node)
        return TensorValue(self._node_ids[node], tuple(shape))

    def elementwise(self, op: str, *operands: Operand) -> TensorValue:
        """Add an elementwise operation, whose operands broadcast as in NumPy."""
        values = [self.as_value(operand) for operand in operands]
        shapes = [value.shape for value in values]
        return self.node(op, values, np.broadcast_shapes(*shapes))

    def reshape(self, x: TensorValue, shape: Sequence[int]) -> TensorValue:
        """Give the same elements another shape. Two reshapes in a row become one."""
        producer = self._nodes[x.node_id]
        if producer.op == "reshape":
            x = self._first_operand(producer)
        if _with_an_axis(x.shape) == _with_an_axis(shape):
            return TensorValue(x.node_id, tuple(shape))
        return self.node("reshape", [x], shape)

    def permute(self, x: TensorValue, order: Sequence[int]) -> TensorValue:
        """Reorder the axes. Two permutations in a row become one.

        Args:
            x: The operand.
            order: For each axis of the result, the axis of `x` that it comes from.
        """
        order = [axis % len(order) for axis in order]
        producer = self._nodes[x.node_id]
        if producer.op == "permute":
            order = [producer.attributes[axis] for axis in order]
            x = self._first_operand(producer)
        shape = [x.shape[axis] for axis in order]
        long_axes = [axis for axis in order if x.shape[axis] > 1]
        # If only axes of length 1 change places, no element moves in memory.
        if long_axes == sorted(long_axes):
            return self.reshape(x, shape)
        return self.node("permute", [x], shape, order)

    def slice(self, x: TensorValue, axis: int, part: slice) -> TensorValue:
        """Take the `part` of one axis, as a Python slice would."""
        axis %= len(x.shape)
        kept = range(x.shape[axis])[part]
        if len(kept) == x.shape[axis]:
            return x
        shape = replace_axis(x.shape, axis, len(kept))
        return self.node("slice", [x], shape, (axis, kept.start, kept.step))

    def pad(
        self, x: TensorValue, widths: Sequence[tuple[int, int]], fill: float = 0.0
    ) -> TensorValue:
        """Add a border of one number.

        Args:
            x: The operand.
            widths: For each of the last axes, how many elements to add before and after it.
                A negative width crops.
            fill: The number in the border.
        """
        unpadded_axes = len(x.shape) - len(widths)
        widths = [(0, 0)] * unpadded_axes + list(widths)
        # First crop by the negative widths. The positive widths are then left to the `pad` node.
        for axis, (before, after) in enumerate(widths):
            start = max(-before, 0)
            stop = x.shape[axis] + min(after, 0)
            x = self.slice(x, axis, slice(start, stop))
        added_before = [max(before, 0) for before, _ in widths]
        added_after = [max(after, 0) for _, after in widths]
        shape = tuple(
            before + length + after
            for before, length, after in zip(added_before, x.shape, added_after, strict=True)
        )
        if shape == x.shape:
            return x
        fill_attribute = number_as_attribute(_as_float32(fill).item())
        return self.node("pad", [x], shape, [fill_attribute, *added_before])

    def reduce(self, op: str, x: TensorValue, axes: Sequence[int] | None) -> TensorValue:
        """Take the "sum" or the "max" over some axes, which stay in the shape with length 1.

        If `axes` is None or empty, every axis is reduced.
        """
        rank = len(x.shape)
        chosen = {axis % rank for axis in axes} if axes and rank else range(rank)
        long_axes = sorted(axis for axis in chosen if x.shape[axis] > 1)
        if not long_axes:
            return x
        shape = [1 if axis in long_axes else length for axis, length in enumerate(x.shape)]
        return self.node(op, [x], shape, long_axes)

    def mean(
        self, x: TensorValue, axes: Sequence[int] | None, correction: float = 0
    ) -> TensorValue:
        """Sum over these axes, and divide by the number of terms minus `correction`.

        A `correction` of 1 gives Bessel's correction, for a variance.
        """
        total = self.reduce("sum", x, axes)
        terms = prod(x.shape) / prod(total.shape)
        return self.elementwise("average", total, max(terms - correction, 0))

    def matmul(self, left: Operand, right: Operand) -> TensorValue:
        """Multiply matrices, which are in the last two axes. The other axes broadcast.

        A vector counts as one row on the left, and as one column on the right.
        """
        left = self.as_value(left)
        right = self.as_value(right)
        if len(left.shape) == 1:
            left = self.reshape(left, (1, *left.shape))
        if len(right.shape) == 1:
            right = self.reshape(right, (*right.shape, 1))
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        return self.node("matmul", [left, right], (*batch, left.shape[-2], right.shape[-1]))

    def gather(self, x: Operand, axis: int, positions: Operand) -> TensorValue:
        """Read `x` at these positions along one axis. The other axes of the two broadcast."""
        x = self.as_value(x)
        positions = self.as_value(positions)
        axis %= len(x.shape)
        shape = np.broadcast_shapes(replace_axis(x.shape, axis, 1), positions.shape)
        return self.node("gather", [x, positions], shape, [axis])

    def require_within(self, x: TensorValue, low: int, high: int, what: str) -> None:
        """Add a check, made in every run, that each element of `x` is from `low` to `high`.

        Args:
            x: The numbers to check.
            low: The least that is allowed.
            high: The greatest that is allowed.
            what: What a message calls one of the numbers, such as "an index".
        """
        is_high_enough = self.elementwise("less_equal", low, x)
        is_low_enough = self.elementwise("less_equal", x, high)
        is_allowed = self.elementwise("mul", is_high_enough, is_low_enough)
        # The result -inf means that all is well, so an `x` of -inf must be reported as finite.
        offenders = self.elementwise(
            "where", is_allowed, -inf, self.elementwise("maximum", x, _LOWEST_FLOAT)
        )
        worst = self.reduce("max", offenders, axes=None)
        rule = f"{what} in {self.origin} must be from {low:,} to {high:,}"
        self._checks.setdefault(worst.node_id, rule)

    def finish(
        self, results: Sequence[Operand], types: Sequence[str] | None = None
    ) -> TensorProgram:
        """Return the program with these results, after dropping the nodes that none needs.

        Args:
            results: What the program returns.
            types: The NumPy type of each result; by default float32.
        """
        values = [self.as_value(result) for result in results]
        outputs = [self._computed(value).node_id for value in values] + list(self._checks)
        live = self._needed_by(outputs) | set(self._arguments)
        new_ids = {old_id: new_id for new_id, old_id in enumerate(sorted(live))}

        nodes = []
        for old_id in sorted(live):
            node = self._nodes[old_id]
            operands = tuple(new_ids[operand] for operand in node.operands)
            nodes.append(node._replace(operands=operands))
        return TensorProgram(
            graph=Graph(tuple(nodes), tuple(new_ids[output] for output in outputs)),
            arguments={new_ids[old_id]: shape for old_id, shape in self._arguments.items()},
            weights={
                new_ids[old_id]: np.ascontiguousarray(array)
                for old_id, array in self._weights.items()
                if old_id in live
            },
            results=tuple(value.shape for value in values),
            argument_types=tuple(self._argument_types),
            result_types=tuple(types or ["float32"] * len(values)),
            checks=tuple(self._checks.values()),
        )

    def _computed(self, value: TensorValue) -> TensorValue:
        """Copy a result that is an input or a constant, since an operation must write it."""
        if self._nodes[value.node_id].operands:
            return value
        return self.elementwise("copy", value)

    def _needed_by(self, outputs: list[int]) -> set[int]:
        """The outputs, and every node that they read, directly or through other nodes."""
        needed = set(outputs)
        for node_id in reversed(range(len(self._nodes))):
            if node_id in needed:
                needed.update(self._nodes[node_id].operands)
        return needed

    def _first_operand(self, node: Node) -> TensorValue:
        operand = node.operands[0]
        return TensorValue(operand, self._nodes[operand].shape)

    def _input(self, shape: Shape) -> TensorValue:
        """Add an `input` node. It is never reused, as two inputs of one shape may differ."""
        self._nodes.append(Node("input", (), _with_an_axis(shape)))
        return TensorValue(len(self._nodes) - 1, shape)


def _with_an_axis(shape: Sequence[int]) -> Shape:
    """Turn a scalar's shape, (), into (1,), since every node has at least one axis."""
    return tuple(shape) or (1,)


def _as_float32(numbers: np.ndarray | float) -> np.ndarray:
    """Convert to float32. A number that is too large becomes infinite, as it does in PyTorch."""
    with np.errstate(over="ignore"):
        return np.asarray(numbers, np.float32)
