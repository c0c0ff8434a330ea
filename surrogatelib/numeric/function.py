"""A Python function as a program."""

import inspect
import sys
import time
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surrogatelib.core.boxes import Box
from surrogatelib.core.errors import UserError, suggest
from surrogatelib.core.program import Inputs, Outputs
from surrogatelib.core.rows import Run, RunError
from surrogatelib.core.runs import open_runs
from surrogatelib.numeric.program import MOST_OUTPUTS, NumericProgram
from surrogatelib.numeric.python_files import PythonFile


@dataclass(frozen=True)
class Function(NumericProgram):
    """A Python function, called with its inputs and parameters as keywords.

    Args:
        function: It returns a number, a sequence of numbers, or a dict of them.
        space: A `Box`, or the dict of ranges for one.
        outputs: Their names. By default, the dict's keys, or else the function's name.
        parameters: Further keywords. `optimize` overrides those that it fits.
        timeout: The seconds after which a run in a worker is stopped.
        version: Runs are cached only if you give one. Change it whenever the results change.
    """

    function: Callable[..., Any]
    space: Box

    @property
    def name(self) -> str:
        """The function's name."""
        name = getattr(self.function, "__name__", "")
        return name if name.isidentifier() else "output"

    @property
    def is_in_memory(self) -> bool:
        """Whether it was given as a function, and not named in a spec."""
        return not isinstance(self.function, PythonFile)

    def _sources(self) -> Sequence[Any] | None:
        if isinstance(self.function, PythonFile):
            return self.function.sources()
        bound = [getattr(self.function, part, None) for part in ("args", "keywords")]  # a partial's
        return [self.name, *bound] if self.version else None

    def __call__(self, inputs: Inputs, parameters: Mapping[str, Any] | None = None) -> Outputs:
        """Call the function on each row, in this process and with no cache."""
        if not self.is_in_memory:
            return super().__call__(inputs, parameters)
        with open_runs(replace(self, version=None), workers=0) as runs:
            return runs(self.space.rows(inputs), parameters)

    def prepare(self) -> Run:
        """Load the function if it is in a file, and check that it takes these keywords."""
        function = self.function.load() if isinstance(self.function, PythonFile) else self.function
        self._check(function)

        def run(row: list[float], parameters: dict[str, Any]) -> tuple[dict[str, float], float]:
            keywords = self.space.arguments(row) | parameters
            started = time.perf_counter()
            returned = function(**keywords)
            seconds = time.perf_counter() - started
            return self._named(returned), seconds

        return run

    def _check(self, function: Callable) -> None:
        try:
            taken = inspect.signature(function).parameters
        except (TypeError, ValueError):
            return
        if all(each.kind != each.VAR_KEYWORD for each in taken.values()):
            given = {*self.space.ranges, *self.parameters}
            for name in sorted(given - taken.keys()):
                hint = suggest(name, taken.keys() - given or taken)
                raise UserError(f"the function {self.name} has no argument {name!r}; {hint}")

    def _named(self, returned: Any) -> dict[str, float]:
        if hasattr(returned, "_asdict") and set(self.outputs) <= set(returned._fields):
            returned = returned._asdict()
        if hasattr(returned, "keys"):
            for name in (name for name in self.outputs if name not in returned):
                raise RunError(f"it returned no {name!r}; {suggest(name, map(str, returned))}")
            return {str(name): float(returned[name]) for name in self.outputs or returned.keys()}
        if returned is None or isinstance(returned, str | complex):
            raise RunError(f"it returned {returned!r:.60}, which is no real number")
        values = [returned] if isinstance(returned, float) else np.ravel(returned).tolist()
        numbered = [f"{self.name}_{at + 1}" for at in range(len(values))]
        names = self.outputs or ([self.name] if len(values) == 1 else numbered)
        if len(values) != len(names) or not 0 < len(values) <= MOST_OUTPUTS:
            wanted = ", ".join(self.outputs) or f"1 to {MOST_OUTPUTS} outputs"
            raise RunError(f"it returned {len(values)} values, for {wanted}")
        return dict(zip(names, map(float, values), strict=True))

    def __reduce__(self) -> tuple[Callable, tuple]:
        """A worker may not be able to import the function's module, so its code goes along."""
        import cloudpickle

        module = sys.modules.get(getattr(self.function, "__module__", ""))
        path = getattr(module, "__file__", None) or ""
        own = isinstance(self.function, types.FunctionType) and "site-packages" not in path
        if not (module and own) or module.__name__ in cloudpickle.list_registry_pickle_by_value():
            return _unpacked, (cloudpickle.dumps(vars(self)),)
        cloudpickle.register_pickle_by_value(module)
        try:
            return _unpacked, (cloudpickle.dumps(vars(self)),)
        finally:
            cloudpickle.unregister_pickle_by_value(module)


def _unpacked(packed: bytes) -> Function:
    import cloudpickle

    return Function(**cloudpickle.loads(packed))
