"""Derivatives of a function of rows: exactly by a complex step, or roughly by a secant.

Both return an array of shape (n_rows, n_outputs, n_inputs). An input with choices has no
derivative, and gets NaN.
"""

from collections.abc import Callable

import numpy as np

from surrogatelib.core.spaces.boxes import Box

RowFunction = Callable[[np.ndarray], np.ndarray]

# Each step is a share of its input's range.
_COMPLEX_STEP = 1e-30
_SECANT_STEP = 0.01


def complex_step(function: RowFunction, box: Box, rows: np.ndarray) -> np.ndarray:
    """The complex-step derivative (Squire and Trapp, 1998), for a formula that takes complex rows.

    For a tiny h, the imaginary part of f(x + ih) is h f'(x). Nothing is subtracted, so the result
    is exact to rounding, unlike a finite difference.
    """
    slopes = []
    for column, limits in enumerate(box.ranges.values()):
        step = np.nan if limits.choices else _COMPLEX_STEP * (limits.high - limits.low)
        shifted = rows.astype(complex)
        if not limits.choices:
            shifted[:, column] += 1j * step
        outputs = function(shifted).reshape(len(rows), -1)
        slopes.append(np.where(np.isnan(outputs), np.nan, outputs.imag / step))
    return np.stack(slopes, axis=-1)


def secant(function: RowFunction, box: Box, rows: np.ndarray) -> np.ndarray:
    """The central difference, over a hundredth of each range on either side.

    The step is long, since it serves for models such as trees, which are flat between small jumps.
    """
    slopes = []
    for column, limits in enumerate(box.ranges.values()):
        step = np.full(len(rows), _SECANT_STEP * (limits.high - limits.low))
        if limits.log:
            step = _SECANT_STEP * np.log(limits.high / limits.low) * rows[:, column]
        if limits.choices:
            step[:] = np.nan
        shift = np.zeros_like(rows)
        shift[:, column] = np.nan_to_num(step)
        rise = (function(rows + shift) - function(rows - shift)).reshape(len(rows), -1)
        slopes.append(rise / (2 * step[:, None]))
    return np.stack(slopes, axis=-1)
