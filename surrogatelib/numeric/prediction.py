"""Run a surrogate on a CSV file of inputs of any length, for `surrogatelib predict`.

The file is read and predicted a chunk of rows at a time, so memory use is bounded.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from surrogatelib.core.errors import Notice, UserError
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.numeric.guarding.guard import Guard
from surrogatelib.numeric.models.flags import flags
from surrogatelib.numeric.tables.columns import ColumnReader, ParsedRows
from surrogatelib.techniques.reporting.wording import with_location


@dataclass(frozen=True, kw_only=True)
class PredictedRows:
    """A surrogate's predictions for consecutive rows of a file.

    Fields:
        outputs: The predictions, of shape (n_rows, n_outputs). A skipped row has NaN.
        flags: For each row, the names of any inputs that lie outside the region in which the
            surrogate was validated, joined by spaces.
        skipped: The positions of the rows that are bad or empty, and so have no prediction.
        bad_rows: For each bad row, a `Notice` that names its file, its line and the cause.
        interval: If one was asked for, its low ends and its high ends, each shaped as `outputs`.
        sources: Under a guard, `surrogate` or `program` for each row. A row on which the program
            failed is skipped, and counts as bad.
    """

    outputs: np.ndarray
    flags: list[str]
    skipped: list[int]
    bad_rows: list[Notice]
    interval: tuple[np.ndarray, np.ndarray] | None = None
    sources: list[str] | None = None


def predict_file(
    surrogate: Surrogate | Guard, file: str | os.PathLike, *, interval: float | None = None
) -> Iterator[PredictedRows]:
    """Predict each row of a CSV file, in chunks of bounded size. This is `surrogatelib predict`.

    A bad or empty row keeps its place, so that the predictions line up with the file.

    Args:
        surrogate: Any surrogate that has `columns`, or a `Guard` of one.
        file: A path or a `TableFile`, with a column for each input. `-` is standard input.
        interval: The level of an interval to add, such as 0.9. An answer of a guard's program is
            both ends of its own.

    Example:
        >>> from pathlib import Path
        >>> from surrogatelib import Examples, numeric
        >>> rows = np.linspace(0, 2, 20)[:, None]
        >>> surrogate = numeric.Polynomial(1).fit(Examples(rows, 3 * rows[:, 0]), None, seed=0)
        >>> _ = Path("inputs.csv").write_text("x1\\n0.5\\ntwo\\n")
        >>> for chunk in predict_file(surrogate, "inputs.csv"):
        ...     print(chunk.outputs.round(3).tolist(), chunk.bad_rows)
        [[1.5], [nan]] ["inputs.csv:3: x1 must be a number; got 'two'"]
    """
    guard = None
    if isinstance(surrogate, Guard):
        guard = surrogate
        surrogate = guard.surrogate
    if interval is not None:
        surrogate.calibrated_error_bars().calibration.rank(interval)  # refuses a bad level early
    columns = surrogate.columns
    if columns is None:
        raise UserError(f"a {type(surrogate).__name__} has no `columns`, so it cannot read a table")
    table = ColumnReader.of_file(file, columns.inputs.ranges, columns.units)
    table.warn_of_unknown_units()
    # An input that was constant in training need not have a column. If it has one, it is read so
    # that rows with another value can be flagged.
    chunks = table.read(columns.inputs.ranges, surrogate.coverage.constants, columns.width)
    model = surrogate

    def answer(chunk: ParsedRows) -> PredictedRows:
        predicted = _predict_chunk(model, columns, table, chunk, interval)
        return _guarded(predicted, guard, columns, table, chunk) if guard else predicted

    return map(answer, chunks)


def _predict_chunk(
    surrogate: Surrogate,
    columns: Columns,
    table: ColumnReader,
    chunk: ParsedRows,
    level: float | None,
) -> PredictedRows:
    is_usable = ~np.isnan(chunk.values).any(axis=1)
    outputs = np.full((len(is_usable), columns.width), np.nan)
    interval = None if level is None else (outputs.copy(), outputs.copy())
    if is_usable.any():
        # A good row stands in for each of the others, so the surrogate never meets a NaN.
        first_usable_row = chunk.values[is_usable.argmax()]
        rows = np.where(is_usable[:, None], chunk.values, first_usable_row)
        outputs[is_usable] = _predict_rows(surrogate, rows, columns.width)[is_usable]
        if interval is not None and level is not None:
            for ends, found in zip(interval, surrogate.predict_interval(rows, level), strict=True):
                ends[is_usable] = found.reshape(outputs.shape)[is_usable]

    row_flags = flags(surrogate, _by_name(columns, chunk))
    skipped = np.flatnonzero(~is_usable).tolist()
    for row in skipped:
        row_flags[row] = ""
    bad_rows = [
        Notice(fault.kind, f"{table.location(chunk.lines[row])}: {fault}")
        for row, fault in chunk.faults.items()
    ]
    return PredictedRows(
        outputs=outputs, flags=row_flags, skipped=skipped, bad_rows=bad_rows, interval=interval
    )


def _guarded(
    predicted: PredictedRows, guard: Guard, columns: Columns, table: ColumnReader, chunk: ParsedRows
) -> PredictedRows:
    """The same rows, with the program's answers wherever the surrogate is unsure."""
    answers = guard.answer(_by_name(columns, chunk))
    outputs = answers.values.reshape(predicted.outputs.shape)
    interval = predicted.interval
    if interval is not None:
        is_exact = (answers.sources == "program")[:, None]
        low, high = (np.where(is_exact, outputs, ends) for ends in interval)
        interval = (low, high)
    failures = [
        with_location(f"{table.location(chunk.lines[row])}: the program failed", cause)
        for row, cause in sorted(answers.errors.items())
    ]
    return replace(
        predicted,
        outputs=outputs,
        skipped=sorted([*predicted.skipped, *answers.errors]),
        bad_rows=predicted.bad_rows + failures,
        interval=interval,
        sources=answers.sources.tolist(),
    )


def _by_name(columns: Columns, chunk: ParsedRows) -> dict[str, np.ndarray]:
    return dict(zip(columns.inputs.ranges, chunk.values.T, strict=True)) | chunk.optional


def _predict_rows(surrogate: Surrogate, rows: np.ndarray, n_outputs: int) -> np.ndarray:
    """Predict, and check that the shape is (n_rows, n_outputs). A user's own class may not obey."""
    predicted = np.asarray(surrogate.predict(rows), float)
    wanted = (len(rows), n_outputs)
    if predicted.ndim == 1:
        predicted = predicted[:, None]
    if predicted.shape != wanted:
        raise UserError(
            f"{type(surrogate).__name__}.predict gave an array of shape {predicted.shape}, but its "
            f"rows and outputs make {wanted}"
        )
    return predicted
