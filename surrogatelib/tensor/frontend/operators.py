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

from surrogatelib.tensor.frontend.calls import (
    COMPARISONS,
    INTEGER_DTYPES,
    dtype_name,
    example_of,
    examples_of,
    is_dynamic,
    is_empty,
    operator_name,
    working_dtype,
)
from surrogatelib.tensor.frontend.choosing import rule_for
from surrogatelib.tensor.frontend.loading import cause_of
from surrogatelib.tensor.frontend.obstacles import (
    FollowsFromObstacleError,
    ObstacleError,
    Obstacles,
    OtherFloatError,
    written_name,
    written_place,
)
from surrogatelib.tensor.frontend.rules.shared import UnsupportedUseError
from surrogatelib.tensor.ir.building import ProgramBuilder, TensorValue
from surrogatelib.tensor.ir.graph import MAX_INTEGER

# A large number is harmless as one of these operators' bounds. What `clamp` gives is checked.
_BOUNDED = ("slice", "slice_scatter", "clamp")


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
        except OtherFloatError as error:
            # Each later call in that type has the same obstacle, so no function is named.
            reason = f"it works in {error}; floats must be torch.float32"
            self._obstacles.add(reason, written_place(call))
        except ObstacleError as error:
            culprit = call.all_input_nodes[0] if call.target is operator.getitem else call
            self._obstacles.add(f"`{written_name(culprit)}` {error}", written_place(culprit))
        except FollowsFromObstacleError:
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
                raise ObstacleError("is supported only for its first result")
            result = results[index]
        elif not isinstance(target, OpOverload):
            if examples_of(call):
                raise ObstacleError("is not supported")
            # It is arithmetic on a dynamic size, or a subgraph of a call that is noted next.
            raise FollowsFromObstacleError
        elif operator_name(target).startswith(("_assert", "sym_")):
            return self._stand_in(call) if is_dynamic(call) else None
        elif is_empty(call):  # It has no values that could depend on the inputs.
            return torch.empty(example_of(call).shape, dtype=example_of(call).dtype)
        elif any(_depends_on_inputs(self.translated[node]) for node in call.all_input_nodes):
            result = self._apply_rule(call, _in_schema_order(target, arguments, keywords))
        elif torch.Tag.nondeterministic_seeded in target.tags:
            raise ObstacleError("is random; export after model.eval()")
        else:
            return _run_now(target, arguments, keywords)

        # A rule need only get the order of the elements right. The exact shape is set here.
        example = example_of(call)
        if isinstance(result, TensorValue) and example is not None and not is_dynamic(call):
            return self.builder.reshape(result, tuple(example.shape))
        return result

    def _apply_rule(self, call: torch.fx.Node, arguments: list[Any]) -> Any:
        rule = rule_for(call)
        if operator_name(call.target) in COMPARISONS:
            arguments = [_as_compared(argument, working_dtype(call)) for argument in arguments]
        if examples_of(call)[0].dtype in INTEGER_DTYPES:
            _check_integers_are_exact(call, arguments)
        place = written_place(call)
        self.builder.origin = f"`{written_name(call)}`" + (f" (at {place})" if place else "")
        try:
            return rule(self.builder, *tensors_to_numpy(arguments))
        except UnsupportedUseError as error:
            raise ObstacleError(f"is not supported with {error}") from None
        except ZeroDivisionError:  # a rule divided by a count of elements, which was 0
            raise ObstacleError("has too few elements to work on") from None


def tensors_to_numpy(argument: Any) -> Any:
    """Turn a tensor, or each tensor in a list, into a float32 array. Anything else stays."""
    if isinstance(argument, list):
        return [tensors_to_numpy(item) for item in argument]
    if isinstance(argument, torch.Tensor):
        return argument.float().cpu().numpy()
    return argument


def _run_now(target: OpOverload, arguments: tuple, keywords: dict[str, Any]) -> Any:
    """Run a call that depends on the weights alone. Exporting never ran it, so it may yet fail."""
    try:
        return target(*arguments, **keywords)
    except (RuntimeError, IndexError) as error:
        raise ObstacleError(f"fails in PyTorch too: {cause_of(error)}") from None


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


def _as_compared(operand: Any, dtype: torch.dtype) -> Any:
    """Convert a constant to the integer type of a comparison, in which -1 may become 255."""
    if dtype in INTEGER_DTYPES and not isinstance(operand, TensorValue):
        return torch.as_tensor(operand).to(dtype)
    return operand


def _check_integers_are_exact(call: torch.fx.Node, arguments: list[Any]) -> None:
    """Refuse integer arithmetic on a constant that no float32 equals."""
    if operator_name(call.target) in _BOUNDED:
        return
    for constant in tree_leaves(arguments, is_leaf=lambda item: isinstance(item, TensorValue)):
        is_number = isinstance(constant, int | torch.Tensor)
        if is_number and (torch.as_tensor(constant).double().abs() > MAX_INTEGER).any():
            raise ObstacleError(f"is not supported with an integer beyond {MAX_INTEGER:,}")
