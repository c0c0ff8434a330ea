"""Compile a guard's rule, with its surrogate, to machine code for one row at a time.

On a single row, NumPy and ONNX Runtime spend nearly all their time on overheads. So the surrogate,
its error map and its failure region are written as one formula, which is exported to C and built.
The formula mirrors `GuardRule.is_sure`, and a test holds the two together.
"""

import ctypes
import math
import platform
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.store import atomic_file, cache_folder, cache_key
from surrogatelib.core.machine import cpu_name
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.numeric.export.builder import FormulaBuilder, SymbolicMatrix
from surrogatelib.numeric.export.c_source import to_c
from surrogatelib.numeric.models.surrogate import NumericSurrogate
from surrogatelib.numeric.programs.c_compiler import compile_c
from surrogatelib.techniques.analysis.guard_rule import CLEAR_OF_FAILURES, GuardRule

# Most of the time goes on the error map's sums, which gain from this CPU's widest vectors.
_FLAGS = ("-O3", "-march=native", "-fno-math-errno", "-shared", "-fPIC")

# From one row within the ranges to its outputs, or to None if the surrogate is unsure.
SureOutputs = Callable[[Sequence[float]], list[float] | None]


def compile_rule(rule: GuardRule) -> SureOutputs | None:
    """The rule as native code. It is None with no C compiler, or for a model with no form in C."""
    surrogate = rule.surrogate
    coverage = surrogate.coverage
    if type(surrogate) is not NumericSurrogate or coverage.levels or coverage.neighbourhood:
        return None
    n_inputs = len(surrogate.columns.inputs)
    n_outputs = len(surrogate.columns.outputs)
    graph = FormulaBuilder()
    results = _describe_rule(graph, surrogate, rule)
    try:
        function = _load(to_c(graph.operations, results, n_inputs, "guarded"))
    except (UserError, OSError):
        return None

    pack = struct.Struct(f"{n_inputs}d").pack  # several times as quick as an array of ctypes
    output_array = ctypes.c_double * (2 * n_outputs + 1)
    threshold = rule.threshold

    def sure_outputs(row: Sequence[float]) -> list[float] | None:
        numbers = output_array()  # a new one for each call, so that threads share nothing
        function(pack(*row), numbers)
        # These tests are false for NaN too.
        for doubt in numbers[n_outputs:-1]:
            if not abs(doubt) < threshold:
                return None
        outputs = numbers[:n_outputs]
        if numbers[-1] < CLEAR_OF_FAILURES and math.isfinite(sum(outputs)):
            return outputs
        return None

    return sure_outputs


def _describe_rule(
    graph: FormulaBuilder, surrogate: NumericSurrogate, rule: GuardRule
) -> SymbolicMatrix:
    """Write the outputs, then each one's doubt with either sign, and then the failure score."""
    outputs = surrogate.describe(graph, graph.inputs())
    coordinates = _coordinates(graph, surrogate.columns.inputs)
    bars = surrogate.calibrated_error_bars()
    error_map = bars.error_map

    query = graph.multiply(coordinates, error_map.stretch[:, None])
    weights = graph.divide(1.0, graph.add(graph.squared_distances(error_map.points, query), 1.0))
    for _ in range(2):
        weights = graph.multiply(weights, weights)
    total = graph.matmul(np.ones((1, len(error_map.points))), weights)
    doubts = graph.divide(graph.matmul((error_map.errors * rule.factors).T, weights), total)
    metric_scale = bars.calibration.metric_scale[:, None]
    if np.isnan(metric_scale).any():
        is_a_share = graph.equal(graph.ones(outputs), error_map.is_relative[:, None])
        doubts = graph.divide(doubts, graph.where(is_a_share, 1.0, outputs))
    else:
        doubts = graph.divide(doubts, metric_scale)

    failures = surrogate.coverage.failures
    if failures:
        exponents = graph.squared_distances(failures.points, coordinates, factor=-failures.gamma)
        score = graph.add(
            graph.matmul(failures.weights[None], graph.exp(exponents)), failures.offset
        )
    else:
        score = graph.multiply(graph.ones(coordinates), -math.inf)
    return graph.stack([outputs, doubts, score])


def _coordinates(graph: FormulaBuilder, box: Box) -> SymbolicMatrix:
    """Write `declared_coordinates`, for inputs within their ranges."""
    inputs = graph.inputs()
    pieces = []
    for column, limits in enumerate(box.ranges.values()):
        value = graph.take_rows(inputs, [column])
        if limits.choices:
            pieces.append(graph.where(graph.equal(value, limits.codes[:, None]), 0.5**0.5, 0.0))
        elif limits.log:
            logarithm = graph.log(graph.divide(value, limits.low))
            pieces.append(graph.divide(logarithm, math.log(limits.high / limits.low)))
        else:
            pieces.append(graph.divide(graph.subtract(value, limits.low), limits.high - limits.low))
    return graph.stack(pieces)


def _load(source: str) -> Callable[..., None]:
    """Build the C, unless the cache has it built already, and return its function."""
    key = cache_key(source, _FLAGS, platform.platform(), platform.node(), cpu_name())
    library = cache_folder("native") / f"{key}.so"
    if not library.exists():
        with TemporaryDirectory() as folder, atomic_file(library) as temporary:
            path = Path(folder, "guarded.c")
            path.write_text(source)
            compile_c(path, *_FLAGS, path, "-o", temporary, "-lm")
    function = ctypes.CDLL(str(library)).guarded
    function.restype = None
    return function
