"""Join a surrogate's parts (its fitted models) into one graph from raw inputs to raw outputs.

For each part in turn, the graph scales the inputs into features, applies the part's formula, and
passes the result through a `Link`, which undoes the standardisation of the output.
"""

import math
from collections.abc import Mapping, Sequence

from surrogatelib.core.errors import UserError
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.numeric.export.builder import FormulaBuilder, SymbolicMatrix
from surrogatelib.numeric.models.parts import Part
from surrogatelib.numeric.models.scaling import FeatureMap


def describe(
    graph: FormulaBuilder,
    inputs: SymbolicMatrix,
    columns: Columns,
    parts: Sequence[Part],
    so_far: Mapping[int, SymbolicMatrix] | None = None,
) -> SymbolicMatrix:
    """Write each part's features, then its formula, then its links.

    `so_far` has the outputs that the first part corrects, by their numbers, if there are any.

    Returns:
        The outputs, of shape (n_outputs, batch).
    """
    # Parts that have the same feature map share one computation of the features.
    features: dict[FeatureMap, SymbolicMatrix] = {}
    outputs = dict(so_far or {})
    for part in parts:
        feature_map = part.feature_map(columns.inputs)
        if feature_map not in features:
            features[feature_map] = feature_map.export(graph, inputs)
        numbers = part.export(graph, features[feature_map])
        for row, (output, link) in enumerate(zip(part.outputs, part.links, strict=True)):
            z = graph.take_rows(numbers, [row])
            # A link updates the output so far, which is defined to be 1 before the first part.
            outputs[output] = link.export(graph, z, before=outputs.get(output, 1.0))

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
