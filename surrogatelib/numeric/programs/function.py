"""A Python function as a program that `compile` and `optimize` can run.

The function is either a Python object that the user passed, or a `PythonFile`, which is a reference
from a spec file that only worker processes import. This module calls it with the inputs as
keywords, and turns whatever it returns into named outputs.
"""

import inspect
import sys
import time
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError, suggest
from surrogatelib.core.program import Inputs, Outputs
from surrogatelib.core.running.caching.fingerprints import fingerprint, generators_of
from surrogatelib.core.running.jobs import RandomRun, RunError, RunFunction, run_here
from surrogatelib.core.running.runner import Runner
from surrogatelib.core.running.seeding import Streams
from surrogatelib.core.spaces.boxes import Box, has_named_columns
from surrogatelib.numeric.programs.array_outputs import as_output, checked_run
from surrogatelib.numeric.programs.base import MOST_OUTPUTS, NumericProgram, TimedOutputs
from surrogatelib.numeric.programs.python_files import PythonFile
from surrogatelib.techniques.reporting.subject import bare_name, describe_program


@dataclass(frozen=True)
class Function(NumericProgram):
    """A Python function, called with its inputs and parameters as keywords.

    Args:
        function: It returns a number, a sequence of numbers, or a dict of them. An output may be
            an array.
        space: A `Box`, or the dict of ranges for one. It is `{}` if there are only parameters.
        outputs: The names of the outputs. By default, the dict's keys, or else the function's name.
        along: The name of an axis that it returns too, such as `t`; or a list, for a grid.
        parameters: Further keywords. `optimize` overrides those that it fits.
        timeout: The seconds after which a run in a worker is stopped.
        version: Runs are cached only if you give one. The cache key covers the function's code and
            the values that it holds. Change the version when anything else changes its results.

    Example:
        >>> def area(width, height):
        ...     return width * height
        >>> program = Function(area, {"width": (1, 5), "height": (1, 5)})
        >>> program([[2, 3], [4, 5]]).values
        array([ 6., 20.])
    """

    function: Callable[..., Any]
    space: Box

    @property
    def name(self) -> str:
        """The function's name, or "output" for a nameless one such as a lambda or a `partial`."""
        if isinstance(self.function, PythonFile):
            return self.function.name
        name = getattr(self.function, "__name__", "")
        return name if name.isidentifier() else "output"

    @property
    def description(self) -> str:
        """What a report calls it."""
        if isinstance(self.function, PythonFile):
            return f"the function {self.function.name} in {bare_name(self.function.path)}"
        return describe_program(self.function)

    @property
    def can_run_in_process(self) -> bool:
        """Whether it is a Python object, which can run in this process, and not a spec's file."""
        return not isinstance(self.function, PythonFile)

    @property
    def shared_folder(self) -> Path:
        """The spec's folder, or else the working folder."""
        return self.function.folder if isinstance(self.function, PythonFile) else Path()

    def digests(self) -> dict[Path, str]:
        """Hash each of the function's files. Only a function that a spec names has any."""
        return self.function.digests() if isinstance(self.function, PythonFile) else {}

    def _sources(self) -> Sequence[Any] | None:
        if isinstance(self.function, PythonFile):
            return [self.name, self.function.folder]
        if self.version:
            return [self.name, fingerprint(self.function)]
        return None

    def __call__(self, inputs: Inputs, parameters: Mapping[str, Any] | None = None) -> Outputs:
        """Call the function on each row, in this process, with no cache and no seed.

        A function that a spec names is the exception: it runs in worker processes.
        """
        if not self.can_run_in_process:
            return super().__call__(inputs, parameters)
        self._check_keywords(self.function)
        run = partial(self._run, self.function)
        no_cache = None
        runner = Runner(partial(run_here, run), no_cache, self.parameters)
        return runner(self.space.rows(inputs), parameters)

    def prepare(self) -> RunFunction:
        """Load the function, check its keywords, and return the function that does one run."""
        function = self._load()
        self._check_keywords(function)
        # These are the random number generators that the function may use, to be seeded for each
        # run.
        streams = Streams.of_python(generators_of(function))
        return RandomRun(partial(self._run, function), streams)

    def _load(self) -> Callable[..., Any]:
        if not isinstance(self.function, PythonFile):
            return self.function
        # Random numbers that a file draws as it is imported are a part of the program, so they
        # must be the same in every worker.
        with Streams.of_python().seeded(0):
            return self.function.load()

    def _check_keywords(self, function: Callable) -> None:
        """Refuse an input or a parameter for which the function has no argument."""
        try:
            arguments = inspect.signature(function).parameters
        except (TypeError, ValueError):  # a built-in function may have no signature
            return
        if any(argument.kind == argument.VAR_KEYWORD for argument in arguments.values()):
            return
        keywords = {*self.space.ranges, *self.parameters}
        unknown = keywords - arguments.keys()
        if unknown:
            name = min(unknown)
            unused = arguments.keys() - keywords
            hint = suggest(name, unused or arguments)
            raise UserError(f"the function {self.name} has no argument {name!r}; {hint}")

    def _run(
        self, function: Callable, row: list[float], parameters: dict[str, Any]
    ) -> TimedOutputs:
        keywords = self.space.arguments(row) | parameters
        started = time.perf_counter()
        returned = function(**keywords)
        seconds = time.perf_counter() - started
        return self.outputs_by_name(returned), seconds

    def outputs_by_name(self, returned: Any) -> dict[str, Any]:
        """Read whatever the function returned: a named tuple, a dict, a number or a sequence."""
        if _is_named_tuple(returned) and {*self.along, *self.outputs} <= set(returned._fields):
            returned = returned._asdict()
        if has_named_columns(returned):
            values = self._pick_outputs(returned)
        elif returned is None or isinstance(returned, str | complex):
            raise RunError("no-output", "it returned no real number", f", but {returned!r:.60}")
        elif isinstance(returned, float) and len(self.outputs) < 2 and not self.along:
            return {self.outputs[0] if self.outputs else self.name: float(returned)}
        else:
            values = self._name_values(returned)
        is_along = bool(self.along)
        outputs = {
            name: as_output(name, value, is_along=is_along) for name, value in values.items()
        }
        return checked_run(outputs, self.along)

    def _pick_outputs(self, returned: Mapping) -> dict[str, Any]:
        """Take the declared outputs from a returned dict, or all of it if none are declared."""
        for name in (*self.along, *self.outputs):
            if name not in returned:
                hint = suggest(name, map(str, returned))
                raise RunError("no-output", f"it returned no {name!r}", f"; {hint}")
        names = (*self.along, *self.outputs) if self.outputs else returned.keys()
        return {str(name): returned[name] for name in names}

    def _name_values(self, returned: Any) -> dict[str, Any]:
        """Name what was returned by the declared outputs, or else after the function.

        With none declared, up to `MOST_OUTPUTS` numbers are an output each, and more are one array.
        """
        names = [*self.along, *(self.outputs or [self.name])]
        is_sequence = isinstance(returned, tuple | list)
        if len(names) > 1:
            values = list(returned) if is_sequence else list(np.atleast_1d(returned))
            if len(values) != len(names) and not is_sequence:
                values = np.ravel(returned).tolist()
            if len(values) != len(names):
                raise RunError(
                    "no-output", f"it returned {len(values)} values, for {', '.join(names)}"
                )
            return dict(zip(names, values, strict=True))

        value = as_output(names[0], returned)
        if self.outputs or not 1 < np.size(value) <= MOST_OUTPUTS:
            return {names[0]: value}
        numbers = np.ravel(value).tolist()
        return {f"{self.name}_{place}": number for place, number in enumerate(numbers, 1)}

    def __reduce__(self) -> tuple[Callable, tuple]:
        """Pickle the function's code too, since a worker may be unable to import its module."""
        import cloudpickle

        module = _users_module(self.function)
        if module is None or module.__name__ in cloudpickle.list_registry_pickle_by_value():
            return _unpickled, (cloudpickle.dumps(vars(self)),)
        # The registration is global, so it is undone afterwards.
        cloudpickle.register_pickle_by_value(module)
        try:
            return _unpickled, (cloudpickle.dumps(vars(self)),)
        finally:
            cloudpickle.unregister_pickle_by_value(module)


def _is_named_tuple(value: Any) -> bool:
    """Named tuples have no base class. Python documents `_asdict` and `_fields` as their marks."""
    return hasattr(value, "_asdict")


def _users_module(function: Callable) -> types.ModuleType | None:
    """Find the module that defines a plain function, unless an installed package owns it."""
    if not isinstance(function, types.FunctionType):
        return None
    module = sys.modules.get(function.__module__)
    if module is None or "site-packages" in (vars(module).get("__file__") or ""):
        return None
    return module


def _unpickled(pickled_fields: bytes) -> Function:
    import cloudpickle

    return Function(**cloudpickle.loads(pickled_fields))
