"""Translate each call of a PyTorch operator into nodes of our graph.

`importing.py` passes the calls of an exported model to a `Translator`, in order. A call whose
arguments depend on the weights alone is simply run, once (constant folding), so it may be of any
operator. Any other call needs a *rule*: a function in `rules/` that adds the nodes for that
operator.
"""

import operator
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map

from surrogatelib.tensor.frontend.obstacles import Obstacles, written_name, written_place
from surrogatelib.tensor.frontend.recurrent import unrolled_operations
from surrogatelib.tensor.frontend.rules import (
    elementwise,
    indexing,
    integers,
    reductions,
    views,
    windowed,
)
from surrogatelib.tensor.frontend.rules.shared import Rule, UnsupportedUseError
from surrogatelib.tensor.ir.building import ProgramBuilder, TensorValue
from surrogatelib.tensor.ir.graph import MAX_AXES, MAX_INTEGER, MAX_NODES

# Our graph holds an integer as the float that equals it, and a boolean as the float 1 or 0.
_INTEGER_DTYPES = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
SUPPORTED_DTYPES = (torch.float32, torch.bool, *_INTEGER_DTYPES)

RULES: dict[str, Rule] = (
    elementwise.RULES | views.RULES | indexing.RULES | reductions.RULES | windowed.RULES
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

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
# A large number is harmless as one of these operators' bounds. What `clamp` gives is checked.
_BOUNDED = ("slice", "slice_scatter", "clamp")


class _ObstacleError(Exception):
    """A call cannot be translated. The message goes on from the name of its function."""


class _FollowsFromObstacleError(Exception):
    """A call cannot be translated only because of an obstacle that has been noted already."""


class _OtherFloatError(Exception):
    """A call works in a type of float that is not float32. The message is that type."""


class Translator:
    """Translates the nodes of PyTorch's graph, one by one.

    Args:
        obstacles: Where to note each call that cannot be translated.

    Attributes:
        builder: Our graph so far.
        translated: What each of PyTorch's nodes has become. One that depends on the model's inputs
            is a `TensorValue`, which is a value in our graph. One that depends on the weights alone
            is a constant tensor. An operator with several results gives a list of either.
    """

    def __init__(self, obstacles: Obstacles) -> None:
        self.builder = ProgramBuilder()
        self.translated: dict[torch.fx.Node, Any] = {}
        self._obstacles = obstacles

    def add_argument(self, node: torch.fx.Node) -> None:
        """Add one of the model's inputs."""
        example = example_of(node)
        if example is None or is_dynamic(node):
            self.translated[node] = self._stand_in(node)
        else:
            self.translated[node] = self.builder.argument(tuple(example.shape), dtype_name(example))

    def add_call(self, call: torch.fx.Node) -> None:
        """Add the nodes for one call. If that cannot be done, note why, and add a stand-in."""
        try:
            self.translated[call] = self._translate(call)
            return
        except _OtherFloatError as error:
            # Each later call in that type has the same obstacle, so no function is named.
            reason = f"it works in {error}; floats must be torch.float32"
            self._obstacles.add(reason, written_place(call))
        except _ObstacleError as error:
            culprit = call.all_input_nodes[0] if call.target is operator.getitem else call
            self._obstacles.add(f"`{written_name(culprit)}` {error}", written_place(culprit))
        except _FollowsFromObstacleError:
            pass
        self.translated[call] = self._stand_in(call)

    def _stand_in(self, node: torch.fx.Node) -> Any:
        """Make values of the shapes that a node has, so that the later calls can be tried too."""

        def value_like(example: Any) -> TensorValue:
            sizes = example.shape if isinstance(example, torch.Tensor) else ()
            shape = tuple(size if isinstance(size, int) else 1 for size in sizes)
            return self.builder.argument(shape)

        example = node.meta.get("val")
        return tree_map(value_like, list(example) if isinstance(example, tuple) else example)

    def _translate(self, call: torch.fx.Node) -> Any:
        """Return what a call becomes. An assertion becomes None."""
        arguments: Any = torch.fx.node.map_arg(call.args, self.translated.get)
        keywords: Any = torch.fx.node.map_arg(call.kwargs, self.translated.get)
        target = call.target
        if target is operator.getitem:  # The call picks one result of an operator that has several.
            results, index = arguments
            if index >= len(results):
                raise _ObstacleError("is supported only for its first result")
            result = results[index]
        elif not isinstance(target, OpOverload):
            # Arithmetic on a dynamic size follows from that size, and a subgraph from its caller.
            raise (
                _ObstacleError("is not supported") if _examples(call) else _FollowsFromObstacleError
            )
        elif operator_name(target).startswith(("_assert", "sym_")):
            return self._stand_in(call) if is_dynamic(call) else None
        elif _is_empty(call):  # It has no values that could depend on the inputs.
            return torch.empty(example_of(call).shape, dtype=example_of(call).dtype)
        elif any(_depends_on_inputs(self.translated[node]) for node in call.all_input_nodes):
            result = self._apply_rule(call, _in_schema_order(target, arguments, keywords))
        elif torch.Tag.nondeterministic_seeded in target.tags:
            raise _ObstacleError("is random; export after model.eval()")
        else:
            return target(*arguments, **keywords)  # It depends on the weights alone, so run it now.

        # A rule need only get the order of the elements right. The exact shape is set here.
        example = example_of(call)
        if isinstance(result, TensorValue) and example is not None and not is_dynamic(call):
            return self.builder.reshape(result, tuple(example.shape))
        return result

    def _apply_rule(self, call: torch.fx.Node, arguments: list[Any]) -> Any:
        rule = _rule_for(call)
        if operator_name(call.target) in _COMPARISONS:
            arguments = [_as_compared(argument, _working_dtype(call)) for argument in arguments]
        if _examples(call)[0].dtype in _INTEGER_DTYPES:
            _check_integers_are_exact(call, arguments)
        place = written_place(call)
        self.builder.origin = f"`{written_name(call)}`" + (f" (at {place})" if place else "")
        try:
            return rule(self.builder, *tensors_to_numpy(arguments))
        except UnsupportedUseError as error:
            raise _ObstacleError(f"is not supported with {error}") from None
        except ZeroDivisionError:  # a rule divided by a count of elements, which was 0
            raise _ObstacleError("has too few elements to work on") from None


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


def dtype_name(tensor: torch.Tensor) -> str:
    """The name of a tensor's type, as NumPy has it."""
    return str(tensor.dtype).removeprefix("torch.")


def is_dynamic(node: torch.fx.Node) -> bool:
    """Whether a node is a size that is known only as the model runs, or has such a size."""
    sizes = [size for example in _examples(node) for size in example.shape]
    return any(isinstance(size, torch.SymInt) for size in [node.meta.get("val"), *sizes])


def tensors_to_numpy(argument: Any) -> Any:
    """Turn a tensor, or each tensor in a list, into a float32 array. Anything else stays."""
    if isinstance(argument, list):
        return [tensors_to_numpy(item) for item in argument]
    if isinstance(argument, torch.Tensor):
        return argument.float().cpu().numpy()
    return argument


def _examples(node: torch.fx.Node) -> list[torch.Tensor]:
    """The example of each tensor that a node gives."""
    return [leaf for leaf in tree_leaves(node.meta.get("val")) if isinstance(leaf, torch.Tensor)]


def _is_empty(node: torch.fx.Node) -> bool:
    return example_of(node) is not None and not is_dynamic(node) and 0 in example_of(node).shape


def _depends_on_inputs(translation: Any) -> bool:
    if isinstance(translation, list):
        return any(_depends_on_inputs(item) for item in translation)
    return isinstance(translation, TensorValue)


def _in_schema_order(target: OpOverload, arguments: tuple, keywords: dict[str, Any]) -> list[Any]:
    """List all of a call's arguments by position, with the defaults filled in."""
    # The schema is the operator's signature. PyTorch has no public name for it.
    remaining = target._schema.arguments[len(arguments) :]
    filled_in = [keywords.get(formal.name, formal.default_value) for formal in remaining]
    return [*arguments, *filled_in]


def _rule_for(call: torch.fx.Node) -> Rule:
    """Find the operator's rule for the type of its result."""
    name = operator_name(call.target)
    if operations := unrolled_operations(call):
        raise _ObstacleError(
            f"unrolls to about {operations:,} operations, and a whole program may have "
            f"{MAX_NODES:,}; export a shorter sequence"
        )
    reads_dynamic_size = any(map(is_dynamic, call.all_input_nodes))
    if name == "_local_scalar_dense":
        raise _ObstacleError("makes a Python number of a tensor; keep it a tensor, with an axis")
    if is_dynamic(call) and not reads_dynamic_size:
        raise _ObstacleError("gives a dynamic size, as a mask does; every shape must be fixed")
    if reads_dynamic_size and not any(map(_examples, call.all_input_nodes)):
        raise _FollowsFromObstacleError
    if name not in RULES and name not in integers.NAMES:
        raise _ObstacleError("is not supported")
    if reads_dynamic_size:
        raise _FollowsFromObstacleError
    if call.target is torch.ops.aten.view.dtype:
        raise _ObstacleError("reinterprets bits, which is not supported")
    if name == "index" and _has_mask_for_index(call):
        raise _ObstacleError("is not supported with a mask")
    if _working_dtype(call) not in SUPPORTED_DTYPES:
        raise _OtherFloatError(_working_dtype(call))

    example = _examples(call)[0]
    if example.dim() > MAX_AXES:
        raise _ObstacleError(f"gives a tensor of more than {MAX_AXES} axes")
    if example.dtype == torch.bool:
        rules = _BOOLEAN_RULES
    elif example.dtype in _INTEGER_DTYPES:
        rules = _INTEGER_RULES | integers.rules_for(dtype_name(example))
    else:
        rules = RULES
    if name not in rules:
        raise _ObstacleError(f"is not supported where it gives {example.dtype}")
    return rules[name]


def _has_mask_for_index(call: Any) -> bool:
    indices = [example_of(index) for index in call.args[1] if index is not None]
    return any(index.dtype in (torch.bool, torch.uint8) for index in indices)


def _working_dtype(call: torch.fx.Node) -> torch.dtype:
    """The type that a call works in. That is its result's, unless the result is a truth value."""
    name = operator_name(call.target)
    if name in _COMPARISONS or name.startswith("logical_"):
        operands: Any = torch.fx.node.map_arg(call.args, lambda operand: operand.meta["val"])
        return torch.result_type(operands[0], operands[-1])
    return _examples(call)[0].dtype


def _as_compared(operand: Any, dtype: torch.dtype) -> Any:
    """Convert a constant to the integer type of a comparison, in which -1 may become 255."""
    if dtype in _INTEGER_DTYPES and not isinstance(operand, TensorValue):
        return torch.as_tensor(operand).to(dtype)
    return operand


def _check_integers_are_exact(call: torch.fx.Node, arguments: list[Any]) -> None:
    """Refuse integer arithmetic on a constant that no float32 equals."""
    if operator_name(call.target) in _BOUNDED:
        return
    for constant in tree_leaves(arguments, is_leaf=lambda item: isinstance(item, TensorValue)):
        is_number = isinstance(constant, int | torch.Tensor)
        if is_number and (torch.as_tensor(constant).double().abs() > MAX_INTEGER).any():
            raise _ObstacleError(f"is not supported with an integer beyond {MAX_INTEGER:,}")
