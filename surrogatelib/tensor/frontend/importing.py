"""Translate a PyTorch program from `torch.export` into our graph (`ir/graph.py`).

This is the first step of both `predict` and `tune`. It has two parts:

1. `decompose` has PyTorch rewrite the program in its small set of core operators.
2. `translate` visits those calls in order, and adds our nodes for each. Whatever depends on the
   weights alone is computed there, once (constant folding).

Translation goes on past what it cannot handle, so that one refusal names every obstacle.
"""

from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from surrogatelib.core.errors import UserError
from surrogatelib.tensor.frontend.calls import SUPPORTED_DTYPES, dtype_name, example_of, is_dynamic
from surrogatelib.tensor.frontend.loading import UNNAMED, cause_of, prefix_errors, silenced
from surrogatelib.tensor.frontend.obstacles import Obstacles
from surrogatelib.tensor.frontend.operators import Translator, tensors_to_numpy
from surrogatelib.tensor.frontend.recurrent import RECURRENT_OPERATORS, unrolled_operations
from surrogatelib.tensor.ir.graph import MAX_AXES, MAX_INTEGER, MAX_NODES, Graph, TensorProgram

# This limit is on all of a program's tensors together, and amounts to 1 GB of float32.
MAX_ELEMENTS = 2**28
# PyTorch would take too long to decompose a program with more calls than this.
_MAX_CALLS = 2 * MAX_NODES

# These operators have translations of their own in `rules/`, so PyTorch must not decompose them.
_NOT_DECOMPOSED = (
    torch.ops.aten.linear.default,
    torch.ops.aten.matmul.default,
    torch.ops.aten._safe_softmax.default,
    torch.ops.aten.upsample_nearest2d.vec,
    torch.ops.aten.upsample_bilinear2d.vec,
)


def import_program(exported: ExportedProgram, name: str = UNNAMED) -> TensorProgram:
    """Translate a PyTorch program into a graph of our few operations.

    If it has operators, types or shapes that are not supported, a `UserError` names them all.

    Args:
        exported: What `torch.export.export` returned.
        name: The words that begin the message of an error.

    Returns:
        The graph, with its weights and the shapes of its arguments and results.
    """
    with prefix_errors(name):
        return translate(decompose(exported))


def decompose(exported: ExportedProgram) -> ExportedProgram:
    """Rewrite a program in PyTorch's core operators, except for a few that we translate whole."""
    calls = sum(node.op == "call_function" for node in exported.graph.nodes)
    if calls > _MAX_CALLS:
        raise UserError(f"it has more than the {MAX_NODES:,} operations that can be tuned")
    kept_whole = list(_NOT_DECOMPOSED)
    # Unrolling a long recurrence takes minutes. `translate` refuses one that is still whole.
    if sum(map(unrolled_operations, exported.graph.nodes)) > MAX_NODES:
        kept_whole += RECURRENT_OPERATORS
    decompositions = torch.export.default_decompositions()
    for operator in kept_whole:
        decompositions.pop(operator, None)
    try:
        with silenced():
            return exported.run_decompositions(decompositions)
    except Exception as error:
        raise UserError(
            f"PyTorch cannot rewrite it in its core operators ({cause_of(error)})"
        ) from None


def translate(decomposed: ExportedProgram) -> TensorProgram:
    """Build our graph for a program that `decompose` returned."""
    obstacles = Obstacles()
    _check_signature(decomposed, obstacles)
    translator = Translator(obstacles)
    weights = decomposed.state_dict | decomposed.constants
    # A placeholder is PyTorch's node for an argument or a weight. Each has one spec, in order.
    input_specs = iter(decomposed.graph_signature.input_specs)
    *body, output = decomposed.graph.nodes

    for node in body:
        if node.op != "placeholder":
            translator.add_call(node)
            continue
        spec = next(input_specs)
        if spec.kind == InputKind.USER_INPUT:
            _check_argument(node, obstacles)
            translator.add_argument(node)
        else:
            translator.translated[node] = _weight_on_cpu(weights[spec.target], spec.target)

    results = output.args[0]
    _check_results(results, translator, obstacles)
    obstacles.raise_if_any()
    values = [tensors_to_numpy(translator.translated[result]) for result in results]
    # A result of torch.bool is given as the float 1 or 0.
    types = [dtype_name(example_of(result)).replace("bool", "float32") for result in results]
    program = translator.builder.finish(values, types)
    _check_size(program.graph, obstacles)
    obstacles.raise_if_any()
    return program


def _check_signature(decomposed: ExportedProgram, obstacles: Obstacles) -> None:
    """Refuse arguments by keyword, and a program that writes to an input or to its own state.

    `torch.export` lists each tensor that is written to as an extra output, of a special kind.
    """
    _positional, by_keyword = decomposed.call_spec.in_spec.children()
    for keyword in by_keyword.context:
        obstacles.add(f"it takes {keyword} by keyword; export with inputs by position")
    for spec in decomposed.graph_signature.output_specs:
        if spec.kind == OutputKind.USER_INPUT_MUTATION:
            obstacles.add("it changes an input in place; work on a copy", spec.target)
        elif spec.kind != OutputKind.USER_OUTPUT:
            obstacles.add("it changes its state as it runs; export after model.eval()", spec.target)


def _check_argument(node: torch.fx.Node, obstacles: Obstacles) -> None:
    example = example_of(node)
    if example is None:
        obstacles.add(f"the input {node.name} is no tensor; make it one, or fix it in the model")
    elif example.dtype not in SUPPORTED_DTYPES:
        obstacles.add(f"the input {node.name} is {example.dtype}; floats must be torch.float32")
    elif not is_dynamic(node) and example.numel() == 0:
        obstacles.add(f"the input {node.name} is empty; export the model without it")
    if example is not None and is_dynamic(node):
        axis = next(axis for axis, size in enumerate(example.shape) if not isinstance(size, int))
        obstacles.add(
            f"axis {axis} of {node.name} has a dynamic size; export without dynamic_shapes"
        )


def _check_results(results: list[Any], translator: Translator, obstacles: Obstacles) -> None:
    """Refuse a result that is no tensor, or is a constant that float32 cannot stand for."""
    if not results or any(example_of(result) is None for result in results):
        obstacles.add("it must return tensors, and nothing else")
        return
    for result in results:
        constant = translator.translated[result]
        if not isinstance(constant, torch.Tensor):
            continue
        if constant.dtype not in SUPPORTED_DTYPES:
            obstacles.add(f"a result is {constant.dtype}; floats must be torch.float32")
        elif not constant.is_floating_point() and (constant.long().abs() > MAX_INTEGER).any():
            obstacles.add(f"a result has an integer beyond {MAX_INTEGER:,}")


def _weight_on_cpu(weight: Any, name: str | None) -> torch.Tensor:
    if weight.is_meta:
        raise UserError(f"{name} has no values, since it is on the meta device")
    return weight.detach().cpu()


def _check_size(graph: Graph, obstacles: Obstacles) -> None:
    elements = sum(node.size for node in graph.nodes)
    if len(graph.nodes) > MAX_NODES or elements > MAX_ELEMENTS:
        obstacles.add(
            f"it is too large, with {len(graph.nodes):,} operations and {elements:,} elements in "
            f"all its tensors; the limits are {MAX_NODES:,} and {MAX_ELEMENTS:,}"
        )
    for node in graph.nodes:
        if node.size == 0:
            obstacles.add(f"it computes with an empty tensor, of shape {node.shape}")
        elif len(node.shape) > MAX_AXES:
            obstacles.add(f"a tensor of shape {node.shape} has more than {MAX_AXES} axes")
