"""Match a numeric program's runs to a table of measurements, number by number, for a calibration.

The table has one of three forms:

- With `along`, it has a row for each point, with a column for each axis.
- Otherwise it has a row for each run. An array then has a column for each of its numbers.
- If the program has no inputs, its arrays may instead run down the table, in order.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.running.jobs import Answer
from surrogatelib.core.running.runner import Advance, Runner
from surrogatelib.core.spaces.arrays import ArrayLayout
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.core.spaces.headings import find_columns
from surrogatelib.numeric.programs.base import NumericProgram
from surrogatelib.numeric.programs.pointwise import CurvePoints, point_box
from surrogatelib.numeric.tables.array_tables import find_layout, titles_of
from surrogatelib.numeric.tables.measurements import read_measurements
from surrogatelib.numeric.tables.reading import TableExamples, is_table, read_examples
from surrogatelib.techniques.optimization.calibration.points import MeasuredPoints

_log = logging.getLogger("surrogatelib")


@dataclass(frozen=True)
class MatchedRuns:
    """The runs that give a program's value for each measured number.

    Fields:
        runner: Does the runs.
        table: The measurements, as they were read.
        points: Their numbers.
        run_rows: The inputs of each run that one setting of the parameters needs.
        read: Gives a value for each point, from the answers of those runs.
    """

    runner: Runner
    table: TableExamples
    points: MeasuredPoints
    run_rows: np.ndarray
    read: Callable[[Sequence[Answer]], np.ndarray]

    def answers(self, settings: Sequence[Mapping[str, float]], advance: Advance) -> list[Answer]:
        """The answers for each setting in turn. All the runs go side by side."""
        count = len(self.run_rows)
        parameters = [each for setting in settings for each in [dict(setting)] * count]
        jobs = self.runner.jobs(np.tile(self.run_rows, (len(settings), 1)), parameters)
        return self.runner.answers(jobs, advance)

    def __call__(self, settings: Sequence[Mapping[str, float]], advance: Advance) -> np.ndarray:
        """The values, of shape (n_settings, n_points), with NaN where a run failed."""
        answers = self.answers(settings, advance)
        count = len(self.run_rows)
        starts = range(0, len(answers), count)
        return np.array([self.read(answers[start : start + count]) for start in starts])


def match_curves(runner: Runner, program: NumericProgram, measurements: Any) -> MatchedRuns:
    """For a program with `along`. A curve that ends early keeps its last value, as a miss."""
    box = point_box(program)
    outputs = _measured_outputs(measurements, program.outputs, list(box.ranges))
    table = read_measurements(measurements, Columns(box, outputs))
    rows = np.asarray(table.examples.inputs, float)
    curves = CurvePoints(rows, program.along, outputs)
    points = _points(
        table.examples,
        outputs=np.arange(len(outputs)),
        runs=curves.run_numbers,
        places=np.repeat(rows[:, len(program.space) :], len(outputs), axis=0),
        names=(outputs, tuple(program.along)),
    )

    runner.answers(runner.jobs(curves.run_rows[:1], [{}]))  # the fit's first run shows the shapes
    numbers = [each.name for each in runner.layout if not each.shape]
    keep = _without_repeats(points, np.isin(outputs, numbers)[points.outputs])

    def read(answers: Sequence[Answer]) -> np.ndarray:
        return curves.read(answers, extends=True).values.ravel()[keep]

    return MatchedRuns(runner, table, points.where(keep), curves.run_rows, read)


def _without_repeats(points: MeasuredPoints, is_single_number: np.ndarray) -> np.ndarray:
    """A mask of the points to keep. A single number that is copied down a column counts once."""
    keys = np.column_stack([points.outputs, points.runs, points.values])
    keep = ~is_single_number
    keep[np.unique(keys, axis=0, return_index=True)[1]] = True
    return keep


def match_rows(runner: Runner, table: TableExamples) -> MatchedRuns:
    """For a table with a row for each run."""
    columns = table.columns
    layout = columns.layout or ArrayLayout(columns.outputs, ((),) * len(columns.outputs))
    rows = np.asarray(table.examples.inputs, float).reshape(len(table.examples), -1)
    run_rows, runs = np.unique(rows, axis=0, return_inverse=True)
    indices = np.concatenate([np.arange(size) for size in layout.sizes])
    points = _points(
        table.examples,
        outputs=np.repeat(np.arange(len(layout.outputs)), layout.sizes),
        runs=runs.ravel(),
        places=np.tile(indices, len(rows))[:, None].astype(float),
        names=(layout.outputs, ("index",)),
    )

    def read(answers: Sequence[Answer]) -> np.ndarray:
        return np.array([_as_row(answer, layout) for answer in answers])[runs.ravel()].ravel()

    return MatchedRuns(runner, table, points, run_rows, read)


def match_one_run(runner: Runner, columns: Columns, measurements: Any) -> MatchedRuns:
    """For a program with neither inputs nor `along`, whose measurements are all of one run."""
    if not is_table(measurements):
        raise UserError("for a program with no inputs, give the measurements as a table or a dict")
    layout = columns.layout
    if layout is None or find_layout(measurements, layout.outputs):
        return match_rows(runner, read_measurements(measurements, columns))

    outputs = _measured_outputs(measurements, layout.outputs, [])
    table = read_examples(measurements, Box.empty(), outputs)
    places = [layout.places[layout.outputs.index(name)] for name in outputs]
    for name, place in zip(outputs, places, strict=True):
        size = place.stop - place.start
        if table.bad or len(table.examples) != size:
            raise UserError(
                f"the program gives {size:,} numbers for {name}, but the table has "
                f"{len(table.examples):,} good rows. To match them by a time or a place, have the "
                "program return that too, and name it in `along`"
            )
    count = len(table.examples)
    points = _points(
        table.examples,
        outputs=np.arange(len(outputs)),
        runs=np.zeros(count, int),
        places=np.repeat(np.arange(count, dtype=float), len(outputs))[:, None],
        names=(outputs, ("index",)),
    )

    def read(answers: Sequence[Answer]) -> np.ndarray:
        row = _as_row(answers[0], layout)
        return np.column_stack([row[place] for place in places]).ravel()

    return MatchedRuns(runner, table, points, np.empty((1, 0)), read)


def _measured_outputs(
    measurements: Any, outputs: Sequence[str], inputs: Sequence[str]
) -> tuple[str, ...]:
    """The outputs that have a column. If none has, all: the reader then says what it expected."""
    if not is_table(measurements) or len(outputs) == 1:
        return tuple(outputs)
    titles = titles_of(measurements, inputs)
    found = tuple(name for name in outputs if find_columns(titles, name)) or tuple(outputs)
    if missing := [name for name in outputs if name not in found]:
        _log.info(
            "The measurements have no column for %s, which is not fitted.", ", ".join(missing)
        )
    return found


def _as_row(answer: Answer, layout: ArrayLayout) -> np.ndarray:
    """One run's numbers, or NaN if it failed or has other shapes."""
    arrays = [] if answer.error else list(answer.outputs.values())
    if [array.size for array in arrays] != layout.sizes:
        return np.full(layout.width, np.nan)
    return np.concatenate([array.ravel() for array in arrays])


def _points(
    examples: Examples,
    *,
    outputs: np.ndarray,
    runs: np.ndarray,
    places: np.ndarray,
    names: tuple[tuple[str, ...], tuple[str, ...]],
) -> MeasuredPoints:
    """The labels, row after row.

    Args:
        outputs: For each column of the labels, the position of its output.
        runs: For each row, the number of its run.
        places: For each label, its place.
        names: Those of the outputs, and those of the axes.
    """
    if examples.labels.size != len(examples) * len(outputs):
        raise UserError(f"each measurement needs {len(outputs):,} numbers")
    if not np.isfinite(examples.labels).all():
        raise UserError("a measurement is not a finite number")
    return MeasuredPoints(
        values=examples.labels.ravel(),
        outputs=np.tile(outputs, len(examples)),
        runs=np.repeat(runs, len(outputs)),
        places=places,
        rows=np.repeat(np.arange(len(examples)), len(outputs)),
        output_names=names[0],
        axis_names=names[1],
    )
