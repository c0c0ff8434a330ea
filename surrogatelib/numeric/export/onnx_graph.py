"""Translate the operations that a `FormulaBuilder` recorded into an ONNX model.

ONNX is the portable format in which a surrogate is saved, and ONNX Runtime runs it to predict. The
model takes and returns a row for each example. The builder's matrices have a column for each
example, so the graph transposes at both ends.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from surrogatelib.numeric.export.builder import Operation, SymbolicMatrix

# These fix the version of each set of ONNX operators. The empty name is the standard set, and
# `ai.onnx.ml` has the trees.
OPSETS = {"": 17, "ai.onnx.ml": 3}
# This is the version of the ONNX file format itself.
_IR_VERSION = 8

# The operations that are a single ONNX operator, with the same operands.
_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "maximum": "Max",
    "matmul": "MatMul",
    "negate": "Neg",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
    "sigmoid": "Sigmoid",
    "equal": "Equal",
    "where": "Where",
}


def to_onnx(
    operations: Sequence[Operation], result: SymbolicMatrix, inputs: int, outputs: int
) -> bytes:
    """Build and serialise an ONNX model that computes `result`.

    The model's `input` has the shape (rows, inputs). Its `output` has the shape (rows, outputs), or
    (rows,) if there is only one. Both hold doubles.

    Args:
        operations: All that the builder recorded, in order.
        result: The matrix of outputs.
        inputs: The number of inputs.
        outputs: The number of outputs.
    """
    writer = _OnnxWriter()
    # `names[i]` is the ONNX name of the result of operation i.
    names: list[str] = []
    for operation in operations:
        operands = [
            names[operand.number] if isinstance(operand, SymbolicMatrix) else operand
            for operand in operation.operands
        ]
        names.append(writer.translate(operation, operands))

    row_shape = [outputs] if outputs > 1 else []
    by_row = writer.node("Transpose", names[result.number])
    writer.node("Reshape", by_row, np.array([-1, *row_shape], np.int64), name="output")
    graph = helper.make_graph(
        writer.nodes,
        "surrogate",
        [helper.make_tensor_value_info("input", TensorProto.DOUBLE, ["rows", inputs])],
        [helper.make_tensor_value_info("output", TensorProto.DOUBLE, ["rows", *row_shape])],
        writer.constants,
    )
    opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return model.SerializeToString()


class _OnnxWriter:
    """The nodes and constants of an ONNX graph, as they are added."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def translate(self, operation: Operation, operands: Sequence[Any]) -> str:
        """Add the nodes for one operation, and return the name of its result."""
        match operation.name:
            case "inputs":
                return self.node("Transpose", "input")
            case "take_rows":
                return self.node("Gather", operands[0], operation.options["rows"])
            case "count_reached":
                return self._count_reached(operands[0], operation.options["thresholds"])
            case "look_up":
                indices = self.node("Cast", operands[0], to=TensorProto.INT64)
                indices = self.node("Reshape", indices, np.array([-1], np.int64))
                return self.node("Gather", operation.options["table"], indices, axis=1)
            case "stack":
                return self.node("Concat", *operands, axis=0)
            case "to_float32":
                return self.node("Cast", operands[0], to=TensorProto.FLOAT)
            case "to_float64":
                return self.node("Cast", operands[0], to=TensorProto.DOUBLE)
            case "any_row":
                return self._any_row(operands[0])
            case "sum_of_trees":
                return self._sum_of_trees(operands[0], operation.options["nodes"])
            case "onnx_model":
                return self._embed(operands[0], operation.options["model"])
            case _:
                return self.node(_OPERATORS[operation.name], *operands)

    def node(
        self, operator: str, *operands: str | np.ndarray, name: str = "", **attributes: Any
    ) -> str:
        """Add one node, and return the name of its result. An array becomes a constant."""
        names = [
            operand if isinstance(operand, str) else self._constant(operand) for operand in operands
        ]
        name = name or f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, array: np.ndarray) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def _count_reached(self, value: str, thresholds: np.ndarray) -> str:
        """Add a comparison with each threshold, and their sum. The last is never reached."""
        is_reached = self.node(
            "Greater", value, np.append(np.nextafter(thresholds, -np.inf), np.inf)[:, None]
        )
        as_numbers = self.node("Cast", is_reached, to=TensorProto.DOUBLE)
        return self.node("ReduceSum", as_numbers, np.zeros(1, np.int64))

    def _any_row(self, condition: str) -> str:
        """Add a logical OR over the rows. In this opset, ReduceMax does not take booleans."""
        as_numbers = self.node("Cast", condition, to=TensorProto.FLOAT)
        greatest = self.node("ReduceMax", as_numbers, axes=[0])
        return self.node("Greater", greatest, np.zeros((), np.float32))

    def _sum_of_trees(self, features: str, nodes: dict[str, np.ndarray]) -> str:
        """Add a tree ensemble. `FormulaBuilder.sum_of_trees` describes the arrays in `nodes`."""
        # A leaf has no feature and no children, which negative numbers mark. Below, `clip(0)`
        # replaces them with a valid index that is never used.
        is_leaf = nodes["left"] < 0
        single = self.node("Cast", features, to=TensorProto.FLOAT)
        total = self.node(
            "TreeEnsembleRegressor",
            self.node("Transpose", single),
            domain="ai.onnx.ml",
            n_targets=1,
            nodes_treeids=nodes["tree"].tolist(),
            nodes_nodeids=nodes["node"].tolist(),
            nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
            nodes_featureids=nodes["feature"].clip(0).tolist(),
            nodes_values=nodes["threshold"].tolist(),
            nodes_truenodeids=nodes["left"].clip(0).tolist(),
            nodes_falsenodeids=nodes["right"].clip(0).tolist(),
            target_treeids=nodes["tree"][is_leaf].tolist(),
            target_nodeids=nodes["node"][is_leaf].tolist(),
            target_ids=[0] * int(is_leaf.sum()),
            target_weights=nodes["value"][is_leaf].tolist(),
        )
        return self.node("Cast", self.node("Transpose", total), to=TensorProto.DOUBLE)

    def _embed(self, features: str, serialised: bytes) -> str:
        """Copy another model's nodes into this graph, under names that no other node has."""
        model = onnx.load_model_from_string(serialised)
        graph = compose.add_prefix_graph(model.graph, f"m{len(self.nodes)}_")
        (model_input,) = graph.input
        # Flatten changes nothing. It stops ONNX Runtime from fusing the Transpose into a
        # matrix-vector multiplication, which it then computes wrongly.
        by_row = self.node("Flatten", self.node("Transpose", features))
        # Naming this result after the embedded model's input connects the two graphs.
        self.node("Cast", by_row, to=model_input.type.tensor_type.elem_type, name=model_input.name)
        self.nodes.extend(graph.node)
        self.constants.extend(graph.initializer)
        predictions = self.node("Cast", graph.output[0].name, to=TensorProto.DOUBLE)
        return self.node("Reshape", predictions, np.array([1, -1], np.int64))
