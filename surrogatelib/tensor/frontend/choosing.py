"""Choose the *rule* that translates a call of a PyTorch operator, or say why there is none.

The rules are in `rules/`. Our graph has only floats, so the right rule depends on the type of the
call's result: a sum of truth values is another operation than a sum of floats.
"""

from typing import Any

import torch

from surrogatelib.tensor.frontend.calls import (
    INTEGER_DTYPES,
    SUPPORTED_DTYPES,
    dtype_name,
    example_of,
    examples_of,
    is_dynamic,
    operator_name,
    working_dtype,
)
from surrogatelib.tensor.frontend.obstacles import (
    FollowsFromObstacleError,
    ObstacleError,
    OtherFloatError,
)
from surrogatelib.tensor.frontend.recurrent import unrolled_operations
from surrogatelib.tensor.frontend.rules import (
    convolutions,
    elementwise,
    indexing,
    integers,
    poolings,
    products,
    reductions,
    views,
)
from surrogatelib.tensor.frontend.rules.shared import Rule
from surrogatelib.tensor.ir.graph import MAX_AXES, MAX_NODES

RULES: dict[str, Rule] = (
    elementwise.RULES
    | views.RULES
    | indexing.RULES
    | reductions.RULES
    | products.RULES
    | convolutions.RULES
    | poolings.RULES
)

# These operators only move or choose elements. So their rules work for any type.
_MOVING = """view _unsafe_view squeeze unsqueeze clone alias detach expand repeat permute slice
    select split_with_sizes cat embedding index index_select gather flip where maximum minimum amax
    amin max min slice_scatter"""
# These give only ones and zeros, if they are given those.
_LOGICAL = """lt gt le ge eq ne logical_not bitwise_not logical_and bitwise_and logical_or
    bitwise_or logical_xor bitwise_xor mul any"""
# These give only integers that they were given, or positions.
_CHOOSING = "relu argmax argmin"

# The rules for an operator whose result is torch.bool.
_BOOLEAN_RULES: dict[str, Rule] = {name: RULES[name] for name in f"{_MOVING} {_LOGICAL}".split()}
_BOOLEAN_RULES |= {
    "add": elementwise.add_truths,
    "_to_copy": elementwise.to_truth,
    "copy": elementwise.assign_truth,
    "full_like": views.full_like_truth,
    "constant_pad_nd": views.pad_truth,
}
# Some of the rules for an operator whose result is an integer. `integers.py` has the arithmetic.
_INTEGER_RULES: dict[str, Rule] = {name: RULES[name] for name in f"{_MOVING} {_CHOOSING}".split()}


def rule_for(call: torch.fx.Node) -> Rule:
    """Find the operator's rule for the type of its result."""
    name = operator_name(call.target)
    if operations := unrolled_operations(call):
        raise ObstacleError(
            f"unrolls to about {operations:,} operations, and a whole program may have "
            f"{MAX_NODES:,}; export a shorter sequence"
        )
    reads_dynamic_size = any(map(is_dynamic, call.all_input_nodes))
    if name == "_local_scalar_dense":
        raise ObstacleError("makes a Python number of a tensor; keep it a tensor, with an axis")
    if is_dynamic(call) and not reads_dynamic_size:
        raise ObstacleError("gives a dynamic size, as a mask does; every shape must be fixed")
    if reads_dynamic_size and not any(map(examples_of, call.all_input_nodes)):
        raise FollowsFromObstacleError
    if name not in RULES and name not in integers.NAMES:
        raise ObstacleError("is not supported")
    if reads_dynamic_size:
        raise FollowsFromObstacleError
    if call.target is torch.ops.aten.view.dtype:
        raise ObstacleError("reinterprets bits, which is not supported")
    if name == "index" and _has_mask_for_index(call):
        raise ObstacleError("is not supported with a mask")
    if working_dtype(call) not in SUPPORTED_DTYPES:
        raise OtherFloatError(working_dtype(call))

    example = examples_of(call)[0]
    if example.dim() > MAX_AXES:
        raise ObstacleError(f"gives a tensor of more than {MAX_AXES} axes")
    if example.dtype == torch.bool:
        rules = _BOOLEAN_RULES
    elif example.dtype in INTEGER_DTYPES:
        rules = _INTEGER_RULES | integers.rules_for(dtype_name(example))
    else:
        rules = RULES
    if name not in rules:
        raise ObstacleError(f"is not supported where it gives {example.dtype}")
    return rules[name]


def _has_mask_for_index(call: Any) -> bool:
    indices = [example_of(index) for index in call.args[1] if index is not None]
    return any(index.dtype in (torch.bool, torch.uint8) for index in indices)
