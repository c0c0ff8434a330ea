"""Join a surrogate's parts (its fitted models) into one graph from raw inputs to raw outputs.

For each part in turn, the graph scales the inputs into features, applies the part's formula, and
passes the result through a `Link`, which undoes the standardisation of the output. The graph is
exported to ONNX or, if a part calls Python, is run in NumPy.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.numeric.export.builder import FormulaBuilder, SymbolicMatrix
from surrogatelib.numeric.export.evaluation import evaluate
from surrogatelib.numeric.models.parts import Part
from surrogatelib.numeric.models.scaling import FeatureMap

# These operations take only real numbers.
_NOT_ARITHMETIC = ("sum_of_trees", "onnx_model", "call_python", "to_float32", "to_float64")


def describe(graph: FormulaBuilder, columns: Columns, parts: Sequence[Part]) -> SymbolicMatrix:
    """Write the whole surrogate: each part's features, then its formula, then its links.

    Returns:
        The outputs, of shape (n_outputs, batch).
    """
    inputs = graph.inputs()
    # Parts that have the same feature map share one computation of the features.
    features: dict[FeatureMap, SymbolicMatrix] = {}
    outputs: dict[int, SymbolicMatrix] = {}
    for part in parts:
        feature_map = part.feature_map(columns.inputs)
        if feature_map not in features:
            features[feature_map] = feature_map.export(graph, inputs)
        numbers = part.export(graph, features[feature_map])
        for row, (output, link) in enumerate(zip(part.outputs, part.links, strict=True)):
            z = graph.take_rows(numbers, [row])
            # A link updates the output so far, which is defined to be 1 before the first part.
            so_far = outputs.get(output, 1.0)
            outputs[output] = link.export(graph, z, before=so_far)

    if sorted(outputs) != list(range(len(columns.outputs))):
        raise UserError(
            f"the parts of a model must set every output ({', '.join(columns.outputs)}), numbered "
            f"from 0; these set {sorted(outputs)}"
        )
    predictions = graph.stack([outputs[output] for output in sorted(outputs)])
    return _nan_for_unknown_choices(graph, inputs, columns.inputs, predictions)


def _nan_for_unknown_choices(
    graph: FormulaBuilder, inputs: SymbolicMatrix, box: Box, predictions: SymbolicMatrix
) -> SymbolicMatrix:
    """Replace the predictions by NaN wherever a categorical input is none of its choices."""
    for column, limits in enumerate(box.ranges.values()):
        if limits.choices:
            matches = graph.equal(graph.take_rows(inputs, [column]), limits.codes[:, None])
            predictions = graph.where(graph.any_row(matches), predictions, math.nan)
    return predictions


def onnx_graph(columns: Columns, parts: Sequence[Part]) -> bytes | None:
    """Export the surrogate as a serialised ONNX model, or return None if a part calls Python."""
    from surrogatelib.numeric.export.onnx_graph import to_onnx

    graph = FormulaBuilder()
    predictions = describe(graph, columns, parts)
    if graph.calls_python:
        return None
    return to_onnx(graph.operations, predictions, len(columns.inputs), len(columns.outputs))


def is_smooth(columns: Columns, parts: Sequence[Part]) -> bool:
    """Whether the surrogate is all plain arithmetic, which a complex step can differentiate."""
    graph = FormulaBuilder()
    describe(graph, columns, parts)
    return not any(operation.name in _NOT_ARITHMETIC for operation in graph.operations)


def numpy_function(columns: Columns, parts: Sequence[Part]) -> Callable[[np.ndarray], np.ndarray]:
    """Make a NumPy function from rows to predictions, with the same shapes as the ONNX model."""
    graph = FormulaBuilder()
    predictions = describe(graph, columns, parts)
    return partial(evaluate, graph.operations, predictions)
