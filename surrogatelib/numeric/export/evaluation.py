"""Run the operations that a `FormulaBuilder` recorded, in NumPy.

A surrogate normally predicts through ONNX Runtime. This slower interpreter is the fallback for a
formula with a `call_python` step, which ONNX cannot hold. It also takes complex rows, from which a
gradient is found. As in the builder, each intermediate
matrix has the shape (n_quantities, batch).
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.numeric.export.builder import Operation, SymbolicMatrix

# `sum_of_trees` and `onnx_model` are missing here, since only ONNX Runtime can run them.
_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": np.maximum,
    "matmul": np.matmul,
    "negate": np.negative,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "sigmoid": lambda value: 1 / (1 + np.exp(-value)),
    "equal": np.equal,
    "any_row": lambda condition: condition.any(axis=0, keepdims=True),
    "where": np.where,
    "take_rows": lambda value, rows: value[rows],
    "count_reached": lambda value, thresholds: (value.real >= thresholds[:, None]).sum(axis=0)[
        None
    ],
    "look_up": lambda index, table: table[:, index.real[0].astype(int)],
    "stack": lambda *values: np.vstack(values),
    "to_float32": lambda value: value.astype(np.float32),
    "to_float64": lambda value: value.astype(np.float64),
    "call_python": lambda value, function: np.reshape(function(value.T), (value.shape[1], -1)).T,
}


def evaluate(
    operations: Sequence[Operation], result: SymbolicMatrix, rows: np.ndarray
) -> np.ndarray:
    """Compute `result` for rows of shape (n_rows, n_inputs), with the shapes of the ONNX model.

    Returns:
        An array of shape (n_rows, n_outputs), or (n_rows,) if there is only one output.
    """
    # `values[i]` is the result of operation i.
    values: list[Any] = []
    for operation in operations:
        if operation.name == "inputs":
            values.append(rows.T)
            continue
        if operation.name not in _FUNCTIONS:
            raise UserError(f"a model that uses `call_python` cannot use `{operation.name}` too")
        operands = [
            values[operand.number] if isinstance(operand, SymbolicMatrix) else operand
            for operand in operation.operands
        ]
        with np.errstate(all="ignore"):  # like ONNX Runtime, give infinity or NaN quietly
            values.append(_FUNCTIONS[operation.name](*operands, **operation.options))
    outputs = values[result.number]
    return outputs[0] if len(outputs) == 1 else outputs.T
