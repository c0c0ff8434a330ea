"""What commands print: results to standard output, and messages apart from them."""

import csv
import io
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def say(message: str) -> None:
    """Tell the user, on standard error so that the results stay clean."""
    print(message, file=sys.stderr)


def print_rows(rows: Iterable[Iterable[Any]]) -> None:
    """Print rows as CSV, in one write: a write for each takes longer than a surrogate does."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    print(text.getvalue(), end="", flush=True)


def print_table(table: "pd.DataFrame | pd.Series", form: str = "%.6g") -> None:
    """Print a table as CSV, with its index as the first column."""
    table.to_csv(sys.stdout, float_format=form, lineterminator="\n")
