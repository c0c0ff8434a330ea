"""Read the measurements that `adapt` and `optimize` are given, and warn of their defects.

Measurements are inputs with the outputs that were observed in the real system. They may come as a
table or as `Examples`. The warnings cover rows that are out of range, rows that were left out, and
input ranges that the measurements cover only in part.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from surrogatelib.core.errors import Notice, warn
from surrogatelib.core.examples import Examples
from surrogatelib.core.spaces.boxes import Box, Columns, has_named_columns
from surrogatelib.core.spaces.headings import find_columns
from surrogatelib.core.spaces.ranges import Range
from surrogatelib.numeric.models.scaling import ScaledFeatures
from surrogatelib.numeric.tables.array_tables import read_array_examples
from surrogatelib.numeric.tables.reading import (
    MOST_REPORTED,
    TableExamples,
    is_table,
    read_examples,
)
from surrogatelib.techniques.measurements import as_examples
from surrogatelib.techniques.reporting.wording import with_location

# Measurements that span less than this share of an input's range get a warning. It is a rough
# choice.
_LEAST_SHARE_COVERED = 0.5

_log = logging.getLogger("surrogatelib")


def read_measurements(measurements: Any, columns: Columns) -> TableExamples:
    """Read the measurements as rows of numbers, in the order of `columns`.

    Args:
        measurements: A table that has these columns, or `Examples`.
        columns: The inputs and outputs of the program or the surrogate.
    """
    if is_table(measurements):
        if columns.layout:
            table = read_array_examples(measurements, columns.inputs, columns.layout, columns.units)
        else:
            table = read_examples(
                measurements, columns.inputs, columns.outputs, units=columns.units
            )
        out_of_range = warn(_out_of_range_warnings(table, columns.inputs))
        return replace(table, warnings=table.warnings + out_of_range)

    examples = as_examples(measurements)
    labels = examples.labels
    if columns.layout:
        labels = labels.reshape(len(labels), -1)
    elif labels.shape[1:] == (1,):
        labels = labels[:, 0]
    # The inputs of examples may be a table too. It is read by name if it has every name.
    inputs = measurements.inputs
    if not _has_every_input(inputs, columns.inputs):
        inputs = examples.inputs
    return TableExamples(examples=Examples(columns.rows(inputs), labels), columns=columns)


def _has_every_input(inputs: Any, box: Box) -> bool:
    if not has_named_columns(inputs):
        return False
    titles = list(map(str, inputs.keys()))
    return all(find_columns(titles, name) for name in box.ranges)


def _out_of_range_warnings(table: TableExamples, box: Box) -> list[Notice]:
    outside = np.flatnonzero(box.outside(table.examples.inputs).any(axis=1))
    if not outside.size:
        return []
    first = table.locations[outside[0]]
    if len(outside) == 1:
        text = f"1 row is out of range, at {first}."
    else:
        text = f"{len(outside):,} rows are out of range, the first at {first}."
    return [Notice("out-of-range", text)]


def report_bad_rows(table: TableExamples, failures: Mapping[int, str]) -> list[str]:
    """Log the rows that a fit left out. Return the messages for unreadable rows, then for these.

    Args:
        table: The measurements. Their unreadable rows were reported as they were read.
        failures: Why the fit left out each row, by its position among the good rows.
    """
    left_out = []
    if table.locations:
        left_out = [with_location(table.locations[row], failures[row]) for row in sorted(failures)]
    for message in left_out[:MOST_REPORTED]:
        _log.warning("%s", message)
    return [*table.bad, *left_out]


def coverage_warnings(table: TableExamples) -> list[Notice]:
    """Return a warning if the measurements leave much of some input's range untouched."""
    ranges = table.columns.inputs.ranges
    values_by_input = np.asarray(table.examples.inputs).T
    names = [
        name
        for name, values in zip(ranges, values_by_input, strict=True)
        if _share_covered(name, ranges[name], values) < _LEAST_SHARE_COVERED
    ]
    if not names:
        return []
    text = (
        f"The measurements cover only part of the range of {', '.join(names)}. Elsewhere the "
        "correction is a guess, and the reported error does not hold."
    )
    return [Notice("partial-coverage", text)]


def _share_covered(name: str, limits: Range, values: np.ndarray) -> float:
    """Find the share of a range that the values span, in logarithms if it has a log scale.

    The share is 0 for a categorical input if any of its choices was never measured.
    """
    feature_map = ScaledFeatures.declared(Box({name: limits}))
    features = feature_map(values[np.isfinite(values), None])
    return np.ptp(features, axis=0).min() / 2  # a feature runs from -1 to 1
