"""Run an exported model in the two ways that a user would otherwise: PyTorch and ONNX Runtime.

`tune` times these beside its own program, so that it can say whether tuning was worth anything.
Each is a function of no arguments, which runs the model once on one thread.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import partial

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from surrogatelib.core.io.onnx_runtime import open_session
from surrogatelib.tensor.frontend.loading import silenced

Call = Callable[[], object]


@contextmanager
def inference_on_one_thread() -> Iterator[None]:
    """A `with` block in which PyTorch keeps to one thread, and records no gradients."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(threads)


def eager_call(exported: ExportedProgram, arguments: Sequence[np.ndarray]) -> Call:
    """Run the model's operators one by one, as eager PyTorch does.

    It calls the bare graph. `exported.module()` would check its inputs first, which takes longer
    than a small model does, and so would flatter us.
    """
    weights = exported.state_dict | exported.constants
    given = (torch.tensor(argument) for argument in arguments)
    tensors = [
        next(given) if spec.kind == InputKind.USER_INPUT else weights[spec.target]
        for spec in exported.graph_signature.input_specs
    ]
    return partial(exported.graph_module.forward, *tensors)


def onnx_runtime_call(exported: ExportedProgram, arguments: Sequence[np.ndarray]) -> Call | None:
    """Run the model in ONNX Runtime, with all its optimisations, or return None if it cannot be."""
    try:
        with silenced(), redirect_stdout(io.StringIO()):
            converted = torch.onnx.export(exported, dynamo=True, verbose=False)
        assert converted is not None
        session = open_session(converted.model_proto.SerializeToString())
        names = [argument.name for argument in session.get_inputs()]
        call = partial(session.run, None, dict(zip(names, arguments, strict=True)))
        call()
    except Exception:  # The exporter and the runtime each have many errors, with no common base.
        return None
    return call
