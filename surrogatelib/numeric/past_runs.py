"""A table of past runs, for someone who cannot run the program."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surrogatelib.core.boxes import Box, Columns
from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.numeric.measured import Measured, read_measured, spanning
from surrogatelib.numeric.program import check_outputs


@dataclass(frozen=True)
class PastRuns:
    """What `compile` takes in place of a program, if there is only a table.

    Args:
        table: The path of a CSV file, a pandas table or a dict of columns.
        outputs: The names of the columns to predict.
        inputs: The inputs' names, or their ranges if you want to give scales and choices. By
            default they are all the other columns. One that never varies is no input to the
            model, which keeps its value and flags any other.
    """

    table: Any
    outputs: Sequence[str]
    inputs: Any = None

    def read_with_constants(self) -> tuple[Measured, dict[str, float | str]]:
        """The runs, and the value of each input that never varies in them.

        Each other input's range is what the table covers.
        """
        if not (outputs := check_outputs(self.outputs)):
            raise UserError('past runs need the names of their outputs, such as outputs = ["rate"]')
        given = Box(self.inputs) if hasattr(self.inputs, "keys") else self.inputs
        read = read_measured(self.table, given, outputs)
        rows, ranges = np.asarray(read.examples.inputs), read.columns.inputs.ranges
        if not (varied := np.ptp(rows, 0) > 0).any():
            raise UserError("no input varies in the table")
        first = read.columns.inputs.arguments(rows[0])
        constants = {name: first[name] for at, name in enumerate(first) if not varied[at]}
        ranges = dict(pair for pair, keep in zip(ranges.items(), varied, strict=True) if keep)
        rows = rows[:, varied]
        for (name, each), values in zip(ranges.items(), rows.T, strict=True):
            for code in set(each.codes) - set(values):
                raise UserError(
                    f"input {name}: no usable run has {each.argument(code)!r}; remove it"
                )
        listed = (
            name + f" {list(each.choices)}" * bool(each.choices) for name, each in ranges.items()
        )
        logging.getLogger("surrogatelib").info("The inputs are %s.", ", ".join(listed))
        columns = Columns(spanning(ranges, rows), outputs, read.columns.units)
        examples = Examples(rows, read.examples.labels)
        return replace(read, examples=examples, columns=columns), constants
