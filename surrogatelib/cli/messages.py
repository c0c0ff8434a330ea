"""Printing for all the commands: results go to standard output, and messages to standard error.

Results are CSV, so that they can be piped to another program. A cell that a spreadsheet would take
for a formula is escaped.
"""

import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.formulas import csv_text, escape_csv

if TYPE_CHECKING:
    import pandas as pd

# The exit statuses. "Not met" means that a surrogate missed its error bound, that a fit's
# parameters cannot be used, or that no run met the constraints.
DONE = 0
NOT_MET = 1
BAD_ROWS = 2


def say(message: str) -> None:
    """Print a message for the user, on standard error so that it does not mix with the results."""
    print(message, file=sys.stderr)


def print_text(text: str) -> None:
    """Write text to standard output, and flush it along with anything that is still buffered."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        # Python flushes again as it exits, and would then print a raw error. Pointing standard
        # output at the null device lets that last flush succeed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise UserError(f"cannot write to standard output: {error.strerror}") from error


def print_rows(rows: Iterable[Iterable[Any]]) -> None:
    """Print rows as CSV in one write, since a write for each row is slower than predicting it."""
    print_text(csv_text(rows))


def print_table(table: "pd.DataFrame | pd.Series", form: str = "%.6g") -> None:
    """Print a table as CSV, with its index as the first column. `form` is the format of floats."""
    print_text(escape_csv(table.to_csv(float_format=form, lineterminator="\n")))
