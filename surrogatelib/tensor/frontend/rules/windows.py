"""Arithmetic on the window that slides over an image, for convolutions and poolings."""

from collections.abc import Sequence

# PyTorch takes an option of a window as one number for both axes, or as a list of up to two.
WindowOption = int | Sequence[int]


def pair(option: WindowOption, default: int = 1) -> list[int]:
    """Expand an option into its values for the height and for the width."""
    if isinstance(option, int):
        return [option, option]
    if len(option) == 0:
        return [default, default]
    if len(option) == 1:
        return [option[0], option[0]]
    return list(option[:2])


def output_length(length: int, window: int, stride: int, dilation: int = 1) -> int:
    """Count the places in which a window fits along an axis of this length."""
    reach = (window - 1) * dilation + 1
    return (length - reach) // stride + 1
