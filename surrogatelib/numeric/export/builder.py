"""Describe a computation as a list of named operations, which no file format is tied to.

A model writes its formula once, by calling the methods of a `FormulaBuilder`. An exporter then
translates the list, one operation at a time: `onnx_graph` into ONNX, `c_source` into C, or
`evaluation` into NumPy.

Matrices here are transposed from the usual layout. Each *column* is one example of the batch, and
each row is one quantity, such as a feature or a hidden unit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_ONLY_REAL = ("sum_of_trees", "onnx_model", "call_python", "to_float32", "to_float64")


@dataclass(frozen=True)
class SymbolicMatrix:
    """A matrix that a graph computes, with a column for each example of the batch."""

    # This is the index, in `FormulaBuilder.operations`, of the operation that computes the matrix.
    number: int


Operand = SymbolicMatrix | ArrayLike


@dataclass(frozen=True)
class Operation:
    """One step of a graph.

    Fields:
        name: The method of `FormulaBuilder` that added the step.
        operands: The results of earlier steps, and constants.
        options: Whatever else the step needs, by name.
    """

    name: str
    operands: tuple[SymbolicMatrix | np.ndarray, ...]
    options: dict[str, Any] = field(default_factory=dict)


class FormulaBuilder:
    """Records a formula, so that it can be exported.

    Each method adds one operation, and returns a `SymbolicMatrix` that stands for its result. Such
    a matrix holds doubles, and has the shape (n_quantities, batch): a row for each feature, unit or
    term, which makes picking features cheap. An operand may also be a number or an array, which
    becomes a constant. Shapes broadcast as in NumPy, so a constant for each row has shape (n, 1).
    """

    def __init__(self) -> None:
        self.operations: list[Operation] = []

    def inputs(self) -> SymbolicMatrix:
        """The program's inputs in its own units, of shape (n_inputs, batch)."""
        return self._record("inputs")

    def add(self, left: Operand, right: Operand) -> SymbolicMatrix:
        """`left + right`."""
        return self._record("add", left, right)

    def subtract(self, left: Operand, right: Operand) -> SymbolicMatrix:
        """`left - right`."""
        return self._record("subtract", left, right)

    def multiply(self, left: Operand, right: Operand) -> SymbolicMatrix:
        """`left * right`, element by element."""
        return self._record("multiply", left, right)

    def divide(self, left: Operand, right: Operand) -> SymbolicMatrix:
        """`left / right`."""
        return self._record("divide", left, right)

    def maximum(self, left: Operand, right: Operand) -> SymbolicMatrix:
        """The greater of the two, element by element."""
        return self._record("maximum", left, right)

    def matmul(self, left: Operand, right: Operand) -> SymbolicMatrix:
        """The matrix product `left @ right`."""
        return self._record("matmul", left, right)

    def negate(self, value: SymbolicMatrix) -> SymbolicMatrix:
        """`-value`."""
        return self._record("negate", value)

    def exp(self, value: SymbolicMatrix) -> SymbolicMatrix:
        """The exponential of each element."""
        return self._record("exp", value)

    def log(self, value: SymbolicMatrix) -> SymbolicMatrix:
        """The natural logarithm of each element."""
        return self._record("log", value)

    def sqrt(self, value: SymbolicMatrix) -> SymbolicMatrix:
        """The square root of each element."""
        return self._record("sqrt", value)

    def sigmoid(self, value: SymbolicMatrix) -> SymbolicMatrix:
        """`1 / (1 + exp(-value))`, which the runtime may approximate."""
        return self._record("sigmoid", value)

    def equal(self, left: Operand, right: Operand) -> SymbolicMatrix:
        """The condition `left == right`, for `where`."""
        return self._record("equal", left, right)

    def any_row(self, condition: SymbolicMatrix) -> SymbolicMatrix:
        """Whether the condition holds in any of its rows, of shape (1, batch)."""
        return self._record("any_row", condition)

    def where(
        self, condition: SymbolicMatrix, if_true: Operand, if_false: Operand
    ) -> SymbolicMatrix:
        """One of two operands, element by element."""
        return self._record("where", condition, if_true, if_false)

    def take_rows(self, value: SymbolicMatrix, rows: Sequence[int] | np.ndarray) -> SymbolicMatrix:
        """`value[rows]`."""
        return self._record("take_rows", value, rows=np.asarray(rows, np.int64))

    def count_reached(self, thresholds: np.ndarray, value: SymbolicMatrix) -> SymbolicMatrix:
        """How many of the rising thresholds are at most the value. Both are of shape (1, batch)."""
        return self._record("count_reached", value, thresholds=np.asarray(thresholds, float))

    def look_up(self, table: np.ndarray, index: SymbolicMatrix) -> SymbolicMatrix:
        """The column of a table that each example's index names. An index must be in range."""
        return self._record("look_up", index, table=np.asarray(table, float))

    def stack(self, values: Sequence[SymbolicMatrix]) -> SymbolicMatrix:
        """The rows of all the values, one under another."""
        if len(values) == 1:
            return values[0]
        return self._record("stack", *values)

    def ones(self, like: SymbolicMatrix) -> SymbolicMatrix:
        """A row of ones, of shape (1, batch). `like` is any matrix, and gives the batch size."""
        zeros = self.multiply(self.take_rows(like, [0]), 0.0)
        return self.add(zeros, 1.0)

    def squared_distances(
        self, centres: np.ndarray, point: SymbolicMatrix, factor: float = 1.0
    ) -> SymbolicMatrix:
        """The squared distance from a point to each centre, times a factor.

        For a point a and a centre b, ‖a - b‖² = -2 a·b + ‖a‖² + ‖b‖². That is the dot product of
        [-2 b, 1, ‖b‖²] with [a, ‖a‖², 1], so one matrix multiplication serves for all centres.

        Args:
            centres: Constants, of shape (n_centres, n_coordinates).
            point: Its coordinates, of shape (n_coordinates, batch).
            factor: What each result is multiplied by, at no cost.
        """
        norm = self.matmul(np.ones((1, centres.shape[1])), self.multiply(point, point))
        left = np.column_stack([-2 * centres, np.ones(len(centres)), (centres**2).sum(axis=1)])
        return self.matmul(factor * left, self.stack([point, norm, self.ones(point)]))

    def to_float32(self, value: SymbolicMatrix) -> SymbolicMatrix:
        """The value in single precision. Constants that meet it must be `float32` arrays too."""
        return self._record("to_float32", value)

    def to_float64(self, value: SymbolicMatrix) -> SymbolicMatrix:
        """The value in double precision."""
        return self._record("to_float64", value)

    def sum_of_trees(
        self, features: SymbolicMatrix, nodes: dict[str, np.ndarray]
    ) -> SymbolicMatrix:
        """The sum of regression trees, computed in single precision, of shape (1, batch).

        Args:
            features: What the trees compare.
            nodes: Arrays with an entry for each node: its `tree`, its number `node` in that tree,
                the `feature` and `threshold` that it compares, the nodes `left` (taken if the
                feature is at most the threshold) and `right`, and the `value` of a leaf. A leaf's
                `left` is negative.
        """
        return self._record("sum_of_trees", features, nodes=nodes)

    def onnx_model(self, features: SymbolicMatrix, model: bytes) -> SymbolicMatrix:
        """Run an ONNX model that another library exported. The result has the shape (1, batch).

        Args:
            features: The model's one input, which it gets as (batch, n_features).
            model: The serialised model. It gives one number for each example.
        """
        return self._record("onnx_model", features, model=model)

    def call_python(
        self, features: SymbolicMatrix, function: Callable[[np.ndarray], np.ndarray]
    ) -> SymbolicMatrix:
        """Call any function, for a model that the other operations cannot express.

        A surrogate with such a step runs in NumPy, and has no ONNX graph.

        Args:
            features: The function's argument, which it gets as an array of (batch, n_features).
            function: It returns an array of shape (batch,) or (batch, n_results).

        Returns:
            Its results, of shape (n_results, batch).
        """
        return self._record("call_python", features, function=function)

    @property
    def calls_python(self) -> bool:
        """Whether any step is a `call_python`."""
        return any(operation.name == "call_python" for operation in self.operations)

    @property
    def is_smooth(self) -> bool:
        """Whether every step takes complex numbers, so that a complex step can differentiate it."""
        return not any(operation.name in _ONLY_REAL for operation in self.operations)

    def _record(self, name: str, *operands: Operand, **options: Any) -> SymbolicMatrix:
        self.operations.append(Operation(name, tuple(map(_as_operand, operands)), options))
        return SymbolicMatrix(len(self.operations) - 1)


def _as_operand(operand: Operand) -> SymbolicMatrix | np.ndarray:
    """Turn a constant into an array of floats, since no exporter mixes floats with integers."""
    if isinstance(operand, SymbolicMatrix):
        return operand
    constant = np.asarray(operand)
    return constant if constant.dtype.kind == "f" else constant.astype(float)
