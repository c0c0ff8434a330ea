"""Run a saved surrogate's ONNX graph with ONNX Runtime, so that predicting needs no torch."""

from collections.abc import Callable
from typing import Any

import numpy as np

# At this severity level, ONNX Runtime logs errors but no warnings.
_ERRORS_ONLY = 3


def load_graph(graph: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """Load a serialised ONNX graph as a function from a batch to its predictions, on one thread."""
    session = open_session(graph)
    return lambda batch: session.run(["output"], {"input": batch})[0]


def open_session(graph: bytes) -> Any:
    """Load a serialised ONNX graph as an `onnxruntime.InferenceSession` on one thread."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = _ERRORS_ONLY
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
