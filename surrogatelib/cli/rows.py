"""Print the results of `x86 predict`, `simulate` and `measure` as CSV.

Each basic block of the input file gets one row, with the block in hex, its cycles per iteration and
a note. A block that failed keeps its row, with no cycles, and gets a message on standard error.
"""

from collections.abc import Iterable

import numpy as np

from surrogatelib.cli.messages import BAD_ROWS, DONE, print_rows, say
from surrogatelib.core.io.progress import progress
from surrogatelib.core.io.text import source_name
from surrogatelib.core.program import Outputs
from surrogatelib.x86.predictions import Predictions
from surrogatelib.x86.workflows.answers import BlockAnswers


def print_answers(
    file: str, batches: Iterable[BlockAnswers], note_column: str, *, with_reasons: bool = False
) -> int:
    """Print the results for a file of blocks, a batch at a time as they come.

    Args:
        file: The input file, which messages name.
        batches: The cycles, notes and failures of each batch of its blocks.
        note_column: The heading of the third column, which has each row's note.
        with_reasons: Whether to add a column that says why a row has no cycles.

    Returns:
        The exit status, which is 2 if any row has no cycles.
    """
    name = source_name(file)
    status = 0
    with progress("answering", None, "blocks") as advance:
        for number, answers in enumerate(batches):
            status = max(status, report_problems(name, answers))
            columns = _columns(answers, note_column, with_reasons)
            if number == 0:
                print_rows([columns.keys()])
            print_rows(zip(*columns.values(), strict=True))
            advance(len(answers.notes))
    return status


def report_problems(name: str, answers: BlockAnswers) -> int:
    """Print a batch's warnings and bad rows. Return the exit status, which is 2 for a bad row."""
    for warning in answers.batch.warnings.values():
        say(f"Warning: {warning.message(name)}")
    bad_rows = answers.bad_rows
    for bad_row in bad_rows.values():
        say(bad_row.message(name))
    return BAD_ROWS if bad_rows else DONE


def _columns(answers: BlockAnswers, note_column: str, with_reasons: bool) -> dict[str, list[str]]:
    """Format the cells of each column, keyed by its heading.

    Whole columns are formatted at once, and the few bad rows are patched afterwards. Testing each
    row would take a large share of the time that the surrogate itself needs.
    """
    batch = answers.batch
    blocks = list(map(bytes.hex, batch.blocks))
    # A row that could not be read has no machine code, so its original text is shown.
    for row, bad_row in batch.bad_rows.items():
        blocks[row] = bad_row.text.encode("ascii", "backslashreplace").decode()
    outputs = answers.outputs
    cycles = _blank_if_failed(_as_cycles(outputs.values), outputs)
    columns = {"block": blocks, "cycles_per_iteration": cycles, note_column: answers.notes}
    if with_reasons:
        columns["reason"] = [""] * len(blocks)
        for row, bad_row in answers.bad_rows.items():
            columns["reason"][row] = bad_row.cause
    # Only assembly input has regions, which are the named stretches of the file that are its
    # blocks.
    if batch.regions:
        columns["region"] = [region.name for region in batch.regions]
    if isinstance(outputs, Predictions):
        columns |= _guard_columns(outputs)
    return columns


def _guard_columns(predictions: Predictions) -> dict[str, list[str]]:
    """The columns that `--interval` and `--tolerance` add, if they were given."""
    columns = {}
    if predictions.interval is not None:
        columns["cycles_per_iteration_low"] = _as_cycles(predictions.interval[:, 0])
        columns["cycles_per_iteration_high"] = _as_cycles(predictions.interval[:, 1])
    if predictions.is_simulated is not None:
        columns["source"] = np.where(predictions.is_simulated, "program", "surrogate").tolist()
    return {heading: _blank_if_failed(cells, predictions) for heading, cells in columns.items()}


def _as_cycles(values: np.ndarray) -> list[str]:
    return list(map("{:.3f}".format, values.tolist()))


def _blank_if_failed(cells: list[str], outputs: Outputs) -> list[str]:
    for row in outputs.errors:
        cells[row] = ""
    return cells
