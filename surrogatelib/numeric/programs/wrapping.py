"""Turn the arguments of `compile` and `optimize` into a `NumericProgram` that can be run.

A user may pass a plain Python function, which says nothing about the ranges of its inputs. These
functions wrap it in a `Function`, with ranges that the user gave or that the measurements span. A
program that is already wrapped only has its ranges or parameters updated.
"""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.spaces.boxes import Box, Columns, has_named_columns
from surrogatelib.core.spaces.headings import find_columns
from surrogatelib.core.spaces.parameters import ParameterSpace, Setting
from surrogatelib.core.spaces.ranges import Range
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.numeric.programs.base import NumericProgram, check_axes
from surrogatelib.numeric.programs.command import Command
from surrogatelib.numeric.programs.function import Function
from surrogatelib.numeric.programs.past_runs import PastRuns
from surrogatelib.numeric.tables.array_tables import titles_of, without_arrays
from surrogatelib.numeric.tables.reading import is_table, open_table, read_examples
from surrogatelib.techniques.measurements import as_examples


def is_plain_function(program: Any) -> bool:
    """Whether this is an ordinary callable. A `Program` also has an `identity`, its cache key."""
    return callable(program) and not hasattr(program, "identity")


def with_inputs(program: Any, inputs: Any) -> Any:
    """Give the program the ranges in `inputs`, which a plain function cannot do without.

    If `inputs` is not a `Box` or a dict of ranges, any other program is returned unchanged.
    """
    are_ranges = isinstance(inputs, Box | Mapping)
    if is_plain_function(program):
        if not are_ranges:
            raise UserError('a function needs a range for each input, such as {"radius": (0, 1)}')
        return Function(program, inputs)
    if are_ranges and isinstance(program, NumericProgram):
        return replace(program, space=inputs)  # type: ignore[call-arg]
    return program


def with_columns_of(program: Any, surrogate: Surrogate) -> Any:
    """Wrap a plain function as the program that a surrogate copies. Keep any other program."""
    if not is_plain_function(program):
        return program
    assert surrogate.columns is not None
    along = list(surrogate.columns.inputs.ranges)[len(surrogate.run_box) :]
    # Undeclared, a few numbers would be taken for an output each.
    has_arrays = along or surrogate.columns.layout
    outputs = surrogate.columns.outputs if has_arrays else ()
    ranges = {**surrogate.run_box.ranges, **_constants_taken(program, surrogate.coverage.constants)}
    return Function(program, Box(ranges), outputs=outputs, along=along)


def _constants_taken(function: Callable, constants: Mapping[str, Any]) -> dict[str, Range]:
    """A range for each input that never varied in some past runs, if the function takes it."""
    arguments = inspect.signature(function).parameters if constants else {}
    takes_any = any(argument.kind == argument.VAR_KEYWORD for argument in arguments.values())
    return {
        name: Range(choices=(value,)) if isinstance(value, str) else Range(value - 1, value + 1)
        for name, value in constants.items()
        if takes_any or name in arguments
    }


def with_axes(program: Any, along: Any) -> Any:
    """Give a program the axes that the caller named, if any."""
    if along is None:
        return program
    if not isinstance(program, Function | Command | PastRuns):
        raise UserError("`along` applies to a function, a command or past runs")
    return replace(program, along=along)


def with_parameters(
    program: Any, measurements: Any, space: ParameterSpace, along: Any = None
) -> NumericProgram:
    """Make the program that `optimize` will fit, with each parameter at its default.

    Args:
        program: A `NumericProgram` or a plain function.
        measurements: A table or examples, which give a plain function its inputs and their ranges.
        space: The parameters to fit.
        along: The names of any axes that the program returns.
    """
    defaults = dict(Setting(space, space.default))
    if isinstance(program, NumericProgram):
        return with_axes(replace(program, parameters={**program.parameters, **defaults}), along)
    names = _input_names(program, measurements, parameters=defaults)
    if along is not None:
        names = [name for name in names if name not in check_axes(along, ())]
    box = _measured_ranges(measurements, names) if names else Box.empty()
    function = Function(program, box, parameters=defaults, along=along or ())
    if names or not is_table(measurements):
        return function
    # With no inputs, what it returns is matched to the table's other columns.
    titles = [title for title in titles_of(measurements, function.along) if title]
    axes = {index for name in function.along for index in find_columns(titles, name)}
    others = [title for index, title in enumerate(titles) if index not in axes]
    return _with_array_output(function, others[0]) if len(others) == 1 else function


def _with_array_output(function: Function, name: str) -> Function:
    """Have a function's bare array, or its tuple of axes and an array, taken as this one output."""
    return replace(function, function=_NamedOutput(function.function, (*function.along, name)))


@dataclass(frozen=True)
class _NamedOutput:
    """A function that returns a dict with these names, unless it has names of its own."""

    __wrapped__: Callable[..., Any]
    names: tuple[str, ...]

    def __call__(self, **keywords: Any) -> Any:
        returned = self.__wrapped__(**keywords)
        if has_named_columns(returned) or hasattr(returned, "_fields"):
            return returned
        values = [returned] if len(self.names) == 1 else returned
        return dict(zip(self.names, values, strict=True))


def _input_names(function: Callable, measurements: Any, parameters: Collection[str]) -> list[str]:
    """Decide which of the function's arguments are inputs. A parameter never is.

    If the measurements are a table, the inputs are the arguments that have a column in it.
    Otherwise they are the arguments that have no default.
    """
    arguments = [
        argument
        for argument in inspect.signature(function).parameters.values()
        if argument.name not in parameters and argument.kind != argument.VAR_KEYWORD
    ]
    names = [argument.name for argument in arguments if argument.default is argument.empty]
    if is_table(measurements):
        titles = titles_of(measurements, names)
        names = [argument.name for argument in arguments if find_columns(titles, argument.name)]
    return names


def _measured_ranges(measurements: Any, names: list[str]) -> Box:
    """Find the range that each input spans. An input with only whole values is an integer."""
    if is_table(measurements):
        table = read_examples(without_arrays(measurements), names, (), quiet=True)
        rows = table.examples.inputs
        spanned = table.columns.inputs
    else:
        examples = as_examples(measurements)
        rows = examples.inputs
        spanned = Columns.unnamed(rows, examples.labels).inputs
        if len(spanned) != len(names):
            raise UserError(f"each row needs a number for each of: {', '.join(names)}")

    ranges = {}
    values_by_input = np.asarray(rows, float).T
    for name, limits, values in zip(names, spanned.ranges.values(), values_by_input, strict=True):
        ranges[name] = replace(limits, integer=bool((values % 1 == 0).all()))
    return Box(ranges)


def name_output_from_table(columns: Columns, table: Any) -> Columns:
    """Name a plain function's only output after the table's one column that is not an input.

    With several outputs, or several such columns, the names stay as they are.
    """
    inputs = list(columns.inputs.ranges)
    titles = open_table(table, inputs).titles
    input_indices = {index for name in inputs for index in find_columns(titles, name)}
    others = tuple(
        title for index, title in enumerate(titles) if title and index not in input_indices
    )
    if len(others) == 1 and len(columns.outputs) == 1:
        return replace(columns, outputs=others)
    return columns
