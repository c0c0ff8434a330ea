"""Ask a program that gives curves about single points, at the cost of one run for each curve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from surrogatelib.core.errors import Notice, UserError
from surrogatelib.core.examples import rows_by_input
from surrogatelib.core.program import Inputs, Outputs
from surrogatelib.core.running.jobs import Answer
from surrogatelib.core.running.labelling import open_runner
from surrogatelib.core.running.runner import Advance, Runner, ignore_progress
from surrogatelib.core.spaces.arrays import at_points, is_past_an_end
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.core.spaces.ranges import Range
from surrogatelib.numeric.programs.base import NumericProgram
from surrogatelib.numeric.programs.command import Command
from surrogatelib.numeric.programs.function import Function

_ANY_PLACE = Range(-1e300, 1e300)


@dataclass(frozen=True)
class CurvePoints:
    """Points of a program's curves, as rows of its inputs followed by a place on each axis.

    Fields:
        rows: The points, of shape (n_points, n_inputs + n_axes).
        along: The names of the axes.
        outputs: The names of the outputs to read.
    """

    rows: np.ndarray
    along: Sequence[str]
    outputs: Sequence[str]

    @cached_property
    def _runs(self) -> tuple[np.ndarray, list[np.ndarray]]:
        inputs = self.rows[:, : -len(self.along)]
        groups = rows_by_input(inputs) if inputs.size else [np.arange(len(inputs))]
        return inputs[[members[0] for members in groups]], groups

    @property
    def run_rows(self) -> np.ndarray:
        """The inputs of each run that the points need."""
        return self._runs[0]

    @property
    def run_numbers(self) -> np.ndarray:
        """For each point, the position of its run among those."""
        numbers = np.empty(len(self.rows), int)
        for number, members in enumerate(self._runs[1]):
            numbers[members] = number
        return numbers

    def run(
        self,
        runner: Runner,
        parameters: Mapping[str, Any] | None = None,
        advance: Advance = ignore_progress,
    ) -> Outputs:
        """Do those runs, and `read` them."""
        jobs = runner.jobs(self.run_rows, [parameters or {}] * len(self.run_rows))
        return self.read(runner.answers(jobs, advance))

    def read(self, answers: Sequence[Answer], *, extends: bool = False) -> Outputs:
        """The outputs at each point, of shape (n_points, n_outputs), by linear interpolation.

        Args:
            answers: The answer for each of the `run_rows`.
            extends: Whether a curve keeps its last value past its end. If not, such a point fails.
        """
        values = np.full((len(self.rows), len(self.outputs)), np.nan)
        errors: dict[int, str] = {}
        for answer, members in zip(answers, self._runs[1], strict=True):
            if answer.error is not None:
                errors |= dict.fromkeys(members.tolist(), answer.error)
                continue
            arrays = answer.outputs
            axes = [arrays[name] for name in self.along]
            places = self.rows[members, -len(axes) :]
            for column, name in enumerate(self.outputs):
                array = arrays[name]
                values[members, column] = at_points(axes, array, places) if array.ndim else array
            if not extends:
                errors |= self._past_an_end(axes, places, members)
        values[list(errors)] = np.nan
        return Outputs(values, errors)

    def _past_an_end(
        self, axes: Sequence[np.ndarray], places: np.ndarray, members: np.ndarray
    ) -> dict[int, str]:
        errors: dict[int, str] = {}
        for name, axis, column in zip(self.along, axes, places.T, strict=True):
            is_past = is_past_an_end(axis, column)
            cause = Notice("out-of-range", f"its {name} runs from {axis[0]:g} to {axis[-1]:g}")
            errors |= dict.fromkeys(members[is_past].tolist(), cause)
        return errors


@dataclass(frozen=True)
class AtPoints:
    """A program of curves as a `Program` of single points, whose rows end with the axes."""

    program: NumericProgram
    outputs: Sequence[str]
    identity = None  # the runs themselves are cached

    def __call__(self, inputs: Inputs, parameters: Mapping[str, Any] | None = None) -> Outputs:
        """Run each curve that the points lie on."""
        points = CurvePoints(np.asarray(inputs, float), self.program.along, self.outputs)
        with open_runner(self.program) as runner:
            outputs = points.run(runner, parameters)
        return (
            Outputs(outputs.values.squeeze(1), outputs.errors)
            if len(self.outputs) == 1
            else outputs
        )


def point_box(program: NumericProgram) -> Box:
    """The ranges of a program's inputs, and then of its axes, which take any number."""
    return Box(program.space.ranges | dict.fromkeys(program.along, _ANY_PLACE))


def curve_at(
    program: Function | Command, points: Any, parameters: Mapping[str, Any] | None = None
) -> np.ndarray:
    """Run a program that has `along`, and read its curves at some points.

    Args:
        program: The program, which must name its `outputs`.
        points: A table with a column for each input and axis. Rows with equal inputs share a run.
        parameters: Values to use in place of its own.

    Returns:
        The outputs, in the shape that `predict` gives. They are NaN past the end of a curve, and
        where a run failed.
    """
    if not (program.along and program.outputs):
        raise UserError("`curve_at` needs a program with `along` and `outputs`")
    return AtPoints(program, program.outputs)(point_box(program).rows(points), parameters).values
