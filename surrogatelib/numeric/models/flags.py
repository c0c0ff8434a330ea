"""Flag the inputs at which a surrogate's measured error does not apply.

An input is flagged if it is outside the range that the surrogate was trained on. A surrogate made
from a table of past runs has a `Coverage` too, which may flag inputs that the table did not
explore. `NumericSurrogate.flags` and `surrogatelib predict` both use this module.
"""

from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.spaces.boxes import Columns, has_named_columns
from surrogatelib.core.spaces.coverage import Coverage
from surrogatelib.core.spaces.headings import place_columns
from surrogatelib.core.surrogate import Surrogate


def flags(surrogate: Surrogate, inputs: Any) -> list[str]:
    """For each row, give the names of the flagged inputs, joined by spaces."""
    masks = flag_masks(surrogate, inputs)
    names = np.array(list(masks))
    is_flagged = np.column_stack(list(masks.values()))
    texts = [""] * len(is_flagged)
    for row in np.flatnonzero(is_flagged.any(axis=1)).tolist():
        texts[row] = " ".join(names[is_flagged[row]])
    return texts


def flag_masks(surrogate: Surrogate, inputs: Any) -> dict[str, np.ndarray]:
    """For each possible flag, give a boolean mask of the rows that have it.

    Args:
        surrogate: Any surrogate that has `columns`.
        inputs: Rows, or a table or dict of columns. Only a table can hold the constant inputs.
    """
    columns = surrogate.columns
    coverage = surrogate.coverage
    assert columns is not None
    unvouched = surrogate.unvouched(columns.rows(inputs))
    if coverage.constants and has_named_columns(inputs):
        unvouched |= coverage.moved_constants(columns_by_name(columns, coverage, inputs))
    # A column of one value stands for every row.
    lengths = {np.size(mask) for mask in unvouched.values()} - {1}
    if len(lengths) > 1:
        raise UserError("the columns of the table must all have the same length")
    masks = np.broadcast_arrays(*unvouched.values())
    return dict(zip(unvouched, masks, strict=True))


def columns_by_name(columns: Columns, coverage: Coverage, table: Any) -> dict[str, Any]:
    """Find the table's column for each input, and for any input that was constant in training."""
    by_title = {str(title): values for title, values in table.items()}
    titles = list(by_title)
    places = place_columns(
        titles, columns.inputs.ranges, "the table", columns.units, coverage.constants
    )
    return {name: by_title[titles[place]] for name, place in places.items()}
