"""Translate the operations that a `FormulaBuilder` recorded into one file of C99.

The C function computes one example. So a matrix of the builder, of shape (n_quantities, batch),
becomes an array of n_quantities numbers, and an operation becomes a loop over such arrays. The file
includes only `math.h`, and allocates nothing.
"""

import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.numeric.export.builder import Operation, SymbolicMatrix

# The expression for one element of each result, from those of its operands.
_ELEMENTWISE = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "maximum": "{0} > {1} ? {0} : {1}",
    "negate": "-{0}",
    "exp": "exp({0})",
    "log": "log({0})",
    "sqrt": "sqrt({0})",
    "sigmoid": "1 / (1 + exp(-{0}))",
    "equal": "{0} == {1}",
    "where": "{0} ? {1} : {2}",
    "to_float32": "(float){0}",
    "to_float64": "{0}",
}
_LINE_WIDTH = 100

_MATRIX_PRODUCT = """\
for (int i = 0; i < {rows}; i++) {result}[i] = 0;
for (int j = 0; j < {columns}; j++)
    for (int i = 0; i < {rows}; i++) {result}[i] += {matrix}[j * {rows} + i] * {vector}[j];"""

# A sum waits for each addition before it can begin the next, so four sums go side by side.
_DOT_PRODUCT = """\
{{
    double sums[4] = {{0, 0, 0, 0}};
    for (int j = 0; j < {in_fours}; j += 4)
        for (int k = 0; k < 4; k++) sums[k] += {matrix}[j + k] * {vector}[j + k];
    for (int j = {in_fours}; j < {columns}; j++) sums[0] += {matrix}[j] * {vector}[j];
    {result}[0] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
}}"""

# ONNX Runtime compares and adds in single precision, so this does too.
_SUM_OF_TREES = """\
{{
    float sum = 0;
    for (int tree = 0; tree < {trees}; tree++) {{
        int root = {roots}[tree];
        int node = root;
        while ({left}[node] >= 0) {{
            int goes_left = (float){features}[{feature}[node]] <= {threshold}[node];
            node = root + (goes_left ? {left}[node] : {right}[node]);
        }}
        sum += {value}[node];
    }}
    {result}[0] = sum;
}}"""

_BINARY_SEARCH = """\
{{
    int low = 0, high = {count};
    while (low < high) {{
        int middle = (low + high) / 2;
        if ({table}[middle] <= {value}) low = middle + 1; else high = middle;
    }}
    {result} = low;
}}"""

_FUNCTION = """\
#include <math.h>

{constants}

void {name}(const double *inputs, double *outputs);

void {name}(const double *inputs, double *outputs)
{{
{body}
}}
"""


@dataclass(frozen=True)
class _Array:
    """A C array of doubles."""

    name: str
    length: int

    @property
    def element(self) -> str:
        """Its element in a loop over `i`. An array of one number is broadcast."""
        return f"{self.name}[i]" if self.length > 1 else f"{self.name}[0]"


def to_c(operations: Sequence[Operation], result: SymbolicMatrix, inputs: int, name: str) -> str:
    """Write `void name(const double *inputs, double *outputs)`, which computes `result`.

    Every output is NaN if an input is not finite.

    Args:
        operations: All that the builder recorded, in order.
        result: The matrix of outputs.
        inputs: The number of inputs.
        name: The function's name, which also begins that of each table of constants.
    """
    writer = _CWriter(name, _Array("inputs", inputs))
    last_uses = _last_uses(operations, result)
    arrays: dict[int, _Array] = {}  # by the number of the operation that computes each
    for number, operation in enumerate(operations):
        operands = [
            arrays[operand.number] if isinstance(operand, SymbolicMatrix) else operand
            for operand in operation.operands
        ]
        arrays[number] = writer.translate(operation, operands)
        for finished in last_uses[number]:
            writer.release(arrays[finished])

    outputs = arrays[result.number]
    statements = [
        *writer.declarations,
        "int is_valid = 1;",
        f"for (int i = 0; i < {inputs}; i++) is_valid = is_valid && isfinite(inputs[i]);",
        *writer.statements,
        _loop(_Array("outputs", outputs.length), f"is_valid ? {outputs.element} : NAN"),
    ]
    body = textwrap.indent("\n".join(statements), "    ")
    return _FUNCTION.format(constants="\n".join(writer.constants), name=name, body=body)


def _last_uses(operations: Sequence[Operation], result: SymbolicMatrix) -> dict[int, list[int]]:
    """For each operation, the earlier ones whose results it is the last to read."""
    last_reader = {}
    for number, operation in enumerate(operations):
        for operand in operation.operands:
            if isinstance(operand, SymbolicMatrix) and operand != result:
                last_reader[operand.number] = number
    last_uses = defaultdict(list)
    for read, reader in last_reader.items():
        last_uses[reader].append(read)
    return last_uses


class _CWriter:
    """The tables, the declarations and the statements of a C function, as they are added."""

    def __init__(self, name: str, inputs: _Array) -> None:
        self._name = name
        self._inputs = inputs
        self._free: dict[int, list[_Array]] = defaultdict(list)  # by length
        self._table_names: dict[tuple[str, bytes], str] = {}
        self.constants: list[str] = []
        self.declarations: list[str] = []
        self.statements: list[str] = []

    def translate(self, operation: Operation, operands: Sequence[_Array | np.ndarray]) -> _Array:
        """Add the statements for one operation, and return the array that holds its result."""
        match operation.name, operands:
            case "inputs", _:
                return self._inputs
            case name, _ if name in _ELEMENTWISE:
                return self._elementwise(_ELEMENTWISE[name], operands)
            case "matmul", [np.ndarray() as matrix, _Array() as vector]:
                return self._matrix_product(matrix, vector)
            case "take_rows", [_Array() as value]:
                return self._take(value, operation.options["rows"])
            case "count_reached", [_Array() as value]:
                return self._count_reached(value, operation.options["thresholds"])
            case "look_up", [_Array() as index]:
                table = operation.options["table"]
                result = self._new_array(len(table))
                row = "i" if len(table) > 1 else "0"
                place = f"(int){index.element} * {len(table)} + {row}"
                self.statements.append(_loop(result, f"{self._table(table.T)}[{place}]"))
                return result
            case "stack", _:
                return self._stack([self._as_array(operand) for operand in operands])
            case "any_row", [_Array() as condition]:
                return self._any(condition)
            case "sum_of_trees", [_Array() as features]:
                return self._sum_of_trees(features, operation.options["nodes"])
            case "onnx_model", _:
                raise UserError("a regressor of scikit-learn has no form in C; export it to ONNX")
            case name, _:
                raise UserError(f"a model that uses `{name}` in this way has no form in C")

    def release(self, array: _Array) -> None:
        """Let a later result use an array that is no longer read. This keeps the stack small."""
        if array != self._inputs:
            self._free[array.length].append(array)

    def _new_array(self, length: int) -> _Array:
        if self._free[length]:
            return self._free[length].pop()
        array = _Array(f"v{len(self.declarations)}", length)
        self.declarations.append(f"double {array.name}[{length}];")
        return array

    def _table(self, values: np.ndarray, c_type: str = "double") -> str:
        """Add a table of constants unless it is there already, and return its name."""
        key = (c_type, values.tobytes())
        if key in self._table_names:
            return self._table_names[key]
        name = self._table_names[key] = f"{self._name}_c{len(self.constants)}"
        literals = [_literal(value, c_type) for value in values.ravel().tolist()]
        lines = textwrap.wrap(", ".join(literals), _LINE_WIDTH - 4, break_on_hyphens=False)
        table = textwrap.indent("\n".join(lines), "    ")
        self.constants.append(f"static const {c_type} {name}[{values.size}] = {{\n{table}\n}};")
        return name

    def _as_array(self, operand: _Array | np.ndarray) -> _Array:
        if isinstance(operand, _Array):
            return operand
        return _Array(self._table(operand), operand.size)

    def _elementwise(self, expression: str, operands: Sequence[_Array | np.ndarray]) -> _Array:
        elements = []
        length = 1
        for operand in operands:
            if isinstance(operand, np.ndarray) and operand.size == 1:
                elements.append(f"({_literal(operand.item(), 'double')})")
            else:
                array = self._as_array(operand)
                elements.append(array.element)
                length = max(length, array.length)
        result = self._new_array(length)
        self.statements.append(_loop(result, expression.format(*elements)))
        return result

    def _matrix_product(self, matrix: np.ndarray, vector: _Array) -> _Array:
        """The matrix is stored by columns, so that a compiler can vectorise the inner loop."""
        rows, columns = matrix.shape
        result = self._new_array(rows)
        template = _DOT_PRODUCT if rows == 1 else _MATRIX_PRODUCT
        self.statements.append(
            template.format(
                rows=rows,
                columns=columns,
                in_fours=columns - columns % 4,
                matrix=self._table(matrix.T),
                vector=vector.name,
                result=result.name,
            )
        )
        return result

    def _take(self, value: _Array, rows: np.ndarray) -> _Array:
        rows = rows % value.length  # a negative row counts from the end, as in NumPy
        index = str(rows[0]) if len(rows) == 1 else f"{self._table(rows, 'int')}[i]"
        result = self._new_array(len(rows))
        self.statements.append(_loop(result, f"{value.name}[{index}]"))
        return result

    def _stack(self, pieces: Sequence[_Array]) -> _Array:
        result = self._new_array(sum(piece.length for piece in pieces))
        offset = 0
        for piece in pieces:
            copy = f"{result.name}[{offset} + i] = {piece.name}[i];"
            self.statements.append(f"for (int i = 0; i < {piece.length}; i++) {copy}")
            offset += piece.length
        return result

    def _count_reached(self, value: _Array, thresholds: np.ndarray) -> _Array:
        result = self._new_array(1)
        table = self._table(np.append(thresholds, np.inf))  # C has no empty array
        self.statements.append(
            _BINARY_SEARCH.format(
                count=len(thresholds), table=table, value=value.element, result=result.element
            )
        )
        return result

    def _any(self, condition: _Array) -> _Array:
        result = self._new_array(1)
        update = f"if ({condition.name}[i]) {result.element} = 1;"
        self.statements.append(f"{result.element} = 0;")
        self.statements.append(f"for (int i = 0; i < {condition.length}; i++) {update}")
        return result

    def _sum_of_trees(self, features: _Array, nodes: dict[str, np.ndarray]) -> _Array:
        """`FormulaBuilder.sum_of_trees` describes the arrays in `nodes`."""
        in_order = np.lexsort((nodes["node"], nodes["tree"]))
        nodes = {name: array[in_order] for name, array in nodes.items()}
        roots = np.flatnonzero(nodes["node"] == 0)
        result = self._new_array(1)
        self.statements.append(
            _SUM_OF_TREES.format(
                trees=len(roots),
                roots=self._table(roots, "int"),
                **{name: self._table(nodes[name], "int") for name in ("feature", "left", "right")},
                **{name: self._table(nodes[name], "float") for name in ("threshold", "value")},
                features=features.name,
                result=result.name,
            )
        )
        return result


def _loop(result: _Array, expression: str) -> str:
    """The statement that sets each element of an array."""
    assignment = f"{result.element} = {expression};"
    if result.length == 1:
        return assignment
    return f"for (int i = 0; i < {result.length}; i++) {assignment}"


def _literal(value: float, c_type: str) -> str:
    """A number as C reads it, with all its digits."""
    if c_type == "int":
        return str(value)
    if math.isnan(value):
        return "NAN"
    if math.isinf(value):
        return "INFINITY" if value > 0 else "-INFINITY"
    return f"{float(value)!r}f" if c_type == "float" else repr(float(value))
