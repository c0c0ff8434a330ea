"""Read what PyTorch knows of a node of its graph: its operator, and its shapes and types."""

from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

# Our graph holds an integer as the float that equals it, and a boolean as the float 1 or 0.
INTEGER_DTYPES = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
SUPPORTED_DTYPES = (torch.float32, torch.bool, *INTEGER_DTYPES)

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def operator_name(target: Any) -> str:
    """The name of the operator that a call runs, such as "add". It is "" for a Python function."""
    if not isinstance(target, OpOverload):
        return ""
    without_overload = target.name().partition(".")[0]
    return without_overload.removeprefix("aten::")


def example_of(node: Any) -> Any:
    """A tensor without values that has a node's shape and type, or None if it gives no tensor."""
    example = node.meta.get("val") if isinstance(node, torch.fx.Node) else None
    return example if isinstance(example, torch.Tensor) else None


def examples_of(node: torch.fx.Node) -> list[torch.Tensor]:
    """The example of each tensor that a node gives."""
    return [leaf for leaf in tree_leaves(node.meta.get("val")) if isinstance(leaf, torch.Tensor)]


def dtype_name(tensor: torch.Tensor) -> str:
    """The name of a tensor's type, as NumPy has it."""
    return str(tensor.dtype).removeprefix("torch.")


def is_dynamic(node: torch.fx.Node) -> bool:
    """Whether a node is a size that is known only as the model runs, or has such a size."""
    sizes = [size for example in examples_of(node) for size in example.shape]
    return any(isinstance(size, torch.SymInt) for size in [node.meta.get("val"), *sizes])


def is_empty(node: torch.fx.Node) -> bool:
    return example_of(node) is not None and not is_dynamic(node) and 0 in example_of(node).shape


def working_dtype(call: torch.fx.Node) -> torch.dtype:
    """The type that a call works in. That is its result's, unless the result is a truth value."""
    name = operator_name(call.target)
    if name in COMPARISONS or name.startswith("logical_"):
        operands: Any = torch.fx.node.map_arg(call.args, lambda operand: operand.meta["val"])
        return torch.result_type(operands[0], operands[-1])
    return examples_of(call)[0].dtype
