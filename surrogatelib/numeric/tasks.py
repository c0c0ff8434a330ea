"""Turn what a user hands over (a function, ranges, a spec, a table) into what a technique takes."""

import inspect
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from surrogatelib.core.boxes import Box, Columns
from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.labelling import forget_labels
from surrogatelib.core.runs import Runs, open_runs
from surrogatelib.core.spaces import ParameterSpace, Setting
from surrogatelib.numeric.columns import place_columns
from surrogatelib.numeric.function import Function
from surrogatelib.numeric.measured import is_table, open_table, read_measured
from surrogatelib.numeric.models.model import Model
from surrogatelib.numeric.program import NumericProgram
from surrogatelib.techniques.measurements import as_examples
from surrogatelib.techniques.reports import assignments

_TRIES = 32  # runs that may all fail before the program is taken to be broken
_MOST_REPORTED = 5

_log = logging.getLogger("surrogatelib")


def is_plain(program: Any) -> bool:
    """Whether this is a function, and no `Program`."""
    return callable(program) and not hasattr(program, "identity")


def with_inputs(program: Any, inputs: Any) -> Any:
    """The program, with these inputs if they are ranges. A plain function must be given some."""
    is_ranges = isinstance(inputs, Box | Mapping)
    if is_plain(program):
        if not is_ranges:
            raise UserError('a function needs a range for each input, such as {"radius": (0, 1)}')
        return Function(program, inputs)
    if not (is_ranges and isinstance(program, NumericProgram)):
        return program
    return replace(program, space=inputs)  # type: ignore[call-arg]


def with_columns(candidates: Sequence[Any], columns: Columns, metric: str) -> list[Any]:
    """The candidates, told of the program's columns if they are ours."""
    return [
        replace(each, columns=columns, metric=metric) if isinstance(each, Model) else each
        for each in candidates
    ]


@contextmanager
def running(
    program: NumericProgram, workers: int | None, scheduler: str | None, fresh: bool
) -> Iterator[Runs]:
    """The program's runs. The first few failures are reported as they happen."""
    if workers == 0 and not (isinstance(program, Function) and program.is_in_memory):
        raise UserError("only a function given from Python can run with 0 workers")
    if fresh:
        forget_labels(program)
    with open_runs(program, workers, scheduler) as runs:

        def report() -> None:
            if len(runs.failures) <= _MOST_REPORTED:
                inputs, cause = failed_runs(runs, program)[-1]
                _log.warning("A run failed at %s: %s", assignments(inputs), cause)

        runs.on_failure = report
        yield runs
    if len(runs.failures) > _MOST_REPORTED:
        _log.warning("%s runs failed in all; the report lists them.", f"{len(runs.failures):,}")
    if runs.reused:
        _log.info("%s runs came from the cache.", f"{runs.reused:,}")


def failed_runs(runs: Runs, program: NumericProgram) -> list[tuple[dict[str, Any], str]]:
    """The inputs and parameters of each run that failed, with the cause."""
    return [(program.space.arguments(row) | given, cause) for (row, given), cause in runs.failures]


def find_columns(runs: Runs, program: NumericProgram, rows: np.ndarray) -> Columns:
    """The program's columns. It is run on these rows until it succeeds, which shows its outputs."""
    for start, end in ((0, 1), (1, _TRIES // 4), (_TRIES // 4, _TRIES)):
        if not runs.outputs:
            runs(rows[start:end])
    if not runs.outputs:
        if not runs.failures:
            raise UserError("there are no inputs")
        inputs, cause = failed_runs(runs, program)[0]
        raise UserError(
            f"all of the first {len(runs.failures)} runs failed; the first: {cause} "
            f"(at {assignments(inputs)})"
        )
    return Columns(program.space, runs.outputs)


def first_rows(box: Box, seed: int) -> np.ndarray:
    """Rows for `find_columns` with which any sample of the box begins."""
    return box.sample(_TRIES, seed)


def examples_of(measurements: Any, columns: Columns) -> Examples:
    """Measurements as examples, from a table by these names or from rows."""
    if is_table(measurements):
        return read_measured(measurements, columns.inputs, columns.outputs).examples
    examples = measurements if isinstance(measurements, Examples) else as_examples(measurements)
    given = examples.inputs
    by_name = hasattr(given, "keys") and all(name in given for name in columns.inputs.ranges)
    rows = columns.inputs.rows(given if by_name else as_examples(examples).inputs)
    labels = as_examples(examples).labels
    return Examples(rows, labels[:, 0] if labels.shape[1:] == (1,) else labels)


def to_fit(program: Any, measurements: Any, space: ParameterSpace) -> NumericProgram:
    """The program with these parameters. A plain function's other arguments are its inputs."""
    defaults = dict(Setting(space, space.default))
    if not is_plain(program):
        return replace(program, parameters={**program.parameters, **defaults})
    arguments = inspect.signature(program).parameters
    names = [n for n, each in arguments.items() if n not in defaults and each.default is each.empty]
    names = [name for name in names if arguments[name].kind != arguments[name].VAR_KEYWORD]
    if not is_table(measurements):
        examples = as_examples(measurements)
        ranges = list(Columns.unnamed(examples.inputs, examples.labels).inputs.ranges.values())
        if len(ranges) != len(names):
            raise UserError(f"each row needs a number for each of: {', '.join(names)}")
        return Function(program, Box(dict(zip(names, ranges, strict=True))), parameters=defaults)
    titles = open_table(measurements, names).titles
    taken = place_columns(titles, names, "the table")
    outputs = [title for at, title in enumerate(titles) if title and at not in taken]
    if not outputs:
        raise UserError("the table has no column beside the inputs, and so no measurements")
    box = read_measured(measurements, names, outputs, quiet=True).columns.inputs
    return Function(program, box, outputs=outputs, parameters=defaults)
