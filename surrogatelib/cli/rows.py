"""Write one CSV row for each block of a file, and a message for each bad one."""

import csv
import io
import sys
from collections.abc import Iterable

from surrogatelib.core.progress import progress
from surrogatelib.core.tables import source_name
from surrogatelib.x86.answers import Answers
from surrogatelib.x86.batch import Batch

_SHOWN_CHARACTERS = 60


def report_bad_rows(file: str, batch: Batch, errors: dict[int, str]) -> None:
    """Print the file, line and cause of each row that the reader or a later step refused."""
    for row in sorted(errors.keys() | batch.bad.keys()):
        if bad := batch.bad.get(row):
            line, text, cause = bad.line, bad.text, bad.cause
        else:
            line, text, cause = batch.lines[row], batch.blocks[row].hex(), errors[row]
        shown = text[:_SHOWN_CHARACTERS] + "..." * (len(text) > _SHOWN_CHARACTERS)
        print(
            f"{source_name(file)}:{line}: {cause}" + f" ({shown!r})" * bool(text), file=sys.stderr
        )


def write_answers(file: str, answers: Iterable[Answers], column: str) -> int:
    """Print each block with its cycles and one further column. Return the exit status."""
    status = 0
    with progress("answering", None, "blocks") as advance:
        for number, (batch, outputs, notes) in enumerate(answers):
            blocks = list(map(bytes.hex, batch.blocks))
            cycles = list(map("{:.3f}".format, outputs.values.tolist()))
            for row in outputs.errors:
                cycles[row], status = "", 2
            for row, bad in batch.bad.items():
                blocks[row] = bad.text.encode("ascii", "backslashreplace").decode()
            report_bad_rows(file, batch, outputs.errors)
            columns = {"block": blocks, "cycles_per_iteration": cycles, column: notes}
            if batch.regions:
                columns["region"] = [region.name for region in batch.regions]
            # One write a batch: on its own, csv would take longer than the surrogate does.
            writer = csv.writer(text := io.StringIO(), lineterminator="\n")
            if number == 0:
                writer.writerow(columns)
            writer.writerows(zip(*columns.values(), strict=True))
            print(text.getvalue(), end="", flush=True)
            advance(len(blocks))
    return status
