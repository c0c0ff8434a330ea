"""A table of past runs, which `compile` takes when the user cannot run the program.

Each row of the table holds the inputs and outputs of one run. Reading it gives the training
examples and the range of each input, and sets aside the inputs that never vary.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError, warn
from surrogatelib.core.examples import Examples, rows_by_input
from surrogatelib.core.running.jobs import RunError
from surrogatelib.core.spaces.arrays import ArrayLayout
from surrogatelib.core.spaces.boxes import Box, has_named_columns
from surrogatelib.core.spaces.ranges import Range
from surrogatelib.numeric.programs.array_outputs import checked_run, on_a_grid
from surrogatelib.numeric.programs.base import check_axes, check_outputs
from surrogatelib.numeric.tables.array_tables import find_layout, read_array_examples
from surrogatelib.numeric.tables.reading import TableExamples, box_spanning, read_examples
from surrogatelib.techniques.reporting.wording import with_location

_log = logging.getLogger("surrogatelib")


@dataclass(frozen=True)
class PastRuns:
    """What `compile` takes in place of a program, if there is only a table.

    Args:
        table: The path of a CSV file, a pandas table or a dict of columns.
        outputs: The names of the columns to predict.
        inputs: The inputs' names; or their ranges, to declare a log scale or a list of choices. The
            ends of a range always come from the table. By default the inputs are all the other
            columns. A column that never varies is not given to the model. The surrogate records its
            value, and flags any row that has another.
        along: The column of an axis, such as `t`, if each run has a row for each point of a curve;
            or a list, for a grid. Rows with the same inputs are then one run. Without it, an array
            has the columns `name[0]`, `name[1]` and so on, or is a NumPy array in a dict.

    Example:
        >>> table = {"km": [2, 5, 9], "stops": [1, 1, 1], "minutes": [7, 12, 20]}
        >>> runs = PastRuns(table, ["minutes"]).read()
        >>> list(runs.columns.inputs.ranges), runs.constants
        (['km'], {'stops': 1.0})
    """

    table: Any
    outputs: Sequence[str]
    inputs: Any = None
    along: Sequence[str] = field(default=(), kw_only=True)

    def read(self) -> TableExamples:
        """Read the runs. Each input's range is what the table covers."""
        outputs = check_outputs(self.outputs)
        if not outputs:
            raise UserError('past runs need the names of their outputs, such as outputs = ["rate"]')
        inputs = Box(self.inputs) if has_named_columns(self.inputs) else self.inputs
        along = check_axes(self.along, outputs)
        if along:
            runs = _read_curves(self.table, inputs, outputs, along)
        elif layout := find_layout(self.table, outputs):
            runs = read_array_examples(self.table, inputs, layout)
        else:
            runs = read_examples(self.table, inputs, outputs)
        rows = np.asarray(runs.examples.inputs)
        varies = np.ptp(rows, axis=0) > 0
        if not varies.any():
            raise UserError("no input varies in the table")

        # Rows hold each choice as a numeric code, which `arguments` turns back into the choice.
        first_run = runs.columns.inputs.arguments(rows[0])
        ranges = {}
        constants = {}
        for column, (name, limits) in enumerate(runs.columns.inputs.ranges.items()):
            if varies[column]:
                _check_every_choice_is_used(name, limits, rows[:, column])
                ranges[name] = limits
            else:
                constants[name] = first_run[name]
        _report_inputs(ranges)
        return replace(
            runs,
            examples=Examples(rows[:, varies], runs.examples.labels),
            columns=replace(runs.columns, inputs=box_spanning(ranges, rows[:, varies])),
            constants=constants,
        )


def _read_curves(
    source: Any, inputs: Any, outputs: tuple[str, ...], along: tuple[str, ...]
) -> TableExamples:
    """Read a table with a row for each point, and make one example of each run."""
    # The axes are read as outputs, which keeps them out of the inputs.
    if inputs is not None:
        names = inputs.ranges if isinstance(inputs, Box) else inputs
        if clashes := set(names) & set(along):
            raise UserError(f"{min(clashes)} is an axis, so leave it out of the inputs")
    points = read_examples(source, inputs, (*along, *outputs))
    rows = np.asarray(points.examples.inputs)
    runs = {}
    bad = []
    for members in rows_by_input(rows):
        columns = dict(zip((*along, *outputs), points.examples.labels[members].T, strict=True))
        try:
            runs[members[0]] = checked_run(on_a_grid(columns, along), along)
        except RunError as error:
            bad.append(with_location(f"{points.locations[members[0]]}: in this run", error.notice))
    if not runs:
        raise UserError(f"{bad[0]}. The rows of a run must have exactly the same inputs")
    layout = ArrayLayout.of_runs(list(runs.values()), along)
    return replace(
        points,
        examples=Examples(
            rows[list(runs)], np.array([layout.row_of(run) for run in runs.values()])
        ),
        columns=replace(points.columns, outputs=outputs, layout=layout),
        locations=[points.locations[row] for row in runs],
        bad=[*points.bad, *warn(bad)],
    )


def _check_every_choice_is_used(name: str, limits: Range, values: np.ndarray) -> None:
    """Refuse a declared choice that no run has, since the model could learn nothing about it."""
    unused = set(limits.codes) - set(values)
    if unused:
        choice = limits.argument(min(unused))
        raise UserError(f"input {name}: no usable run has {choice!r}; remove it")


def _report_inputs(ranges: Mapping[str, Range]) -> None:
    """Log the inputs, since they may have been guessed and the user should see them."""
    described = [
        f"{name} {list(limits.choices)}" if limits.choices else name
        for name, limits in ranges.items()
    ]
    _log.info("The inputs are %s.", ", ".join(described))
