"""ONNX graphs: export a network as one, and run one without torch."""

import io
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch


def export_graph(network: "torch.nn.Module", example: np.ndarray, *free_axes: str) -> bytes:
    """The network as an ONNX graph from `input` to `output`, free in size along its first axes."""
    import torch

    file = io.BytesIO()
    with warnings.catch_warnings():
        # The newer exporter takes seconds for each graph and needs a further package.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network,
            (torch.from_numpy(example),),
            file,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=["output"],
            dynamic_axes={"input": dict(enumerate(free_axes)), "output": {0: free_axes[0]}},
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()


def load_graph(graph: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """A function that runs the graph in ONNX Runtime, on one thread."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(["output"], {"input": batch})[0]
