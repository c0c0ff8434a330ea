"""A numeric surrogate in the role of the program, so that `optimize` can search it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from surrogatelib.core.errors import UserError, suggest
from surrogatelib.core.running.jobs import RunError
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.numeric.programs.function import Function


def as_function(surrogate: Surrogate, parameters: Collection[str] = ()) -> Function:
    """Wrap a surrogate. A run outside its ranges fails, so that no search can settle there.

    Args:
        surrogate: A surrogate of a numeric program.
        parameters: Those of its inputs that are to be fitted, and so are inputs no longer.
    """
    if surrogate.columns is None:
        raise UserError("only a surrogate of a numeric program can stand for a program")
    ranges = surrogate.columns.inputs.ranges
    for name in parameters:
        if name not in ranges:
            raise UserError(f"the surrogate has no input {name!r} to fit; {suggest(name, ranges)}")
    inputs = {name: limits for name, limits in ranges.items() if name not in parameters}
    if not inputs:
        raise UserError("at least one input of the surrogate must be a column of the measurements")
    run = _WithinRanges(surrogate, surrogate.columns)
    return Function(run, Box(inputs), outputs=surrogate.columns.outputs)


@dataclass(frozen=True)
class _WithinRanges:
    """A surrogate as a function, which fails where the surrogate knows nothing."""

    surrogate: Surrogate
    columns: Columns

    @property
    def description(self) -> str:
        program = self.surrogate.provenance.first.program_name
        return f"a surrogate of {program}" if program else "a surrogate"

    def __call__(self, /, **inputs: Any) -> Any:
        rows = self.columns.rows(inputs)
        if self.columns.inputs.outside(rows).any():
            raise RunError("out-of-range", "it is outside the surrogate's ranges")
        box = self.surrogate.run_box
        failures = self.surrogate.coverage.failures
        if failures and failures.scores(box, rows[:, : len(box)])[0] > 0:
            raise RunError("out-of-range", "it is where the surrogate's program fails")
        by_name = self.columns.by_name(self.surrogate.predict(rows).reshape(1, -1))
        return {name: values[0] for name, values in by_name.items()}
