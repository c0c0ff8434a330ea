"""The order of the axes of an image or a filter, in each layout of a convolution or a pooling.

`graph.py` lists the layouts. Code that works on such a node reads its shapes and indices into
PyTorch's order, works there, and writes them back. So one formula serves every layout.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from surrogatelib.tensor.ir.graph import CHANNELS_LAST, TO_CHANNELS_LAST, Node

# A length or a coordinate.
Entry = TypeVar("Entry")


class AxisOrder(NamedTuple):
    """For each axis in memory, the axis of PyTorch's that it is. It is empty for PyTorch's order.

    Example:
        >>> IMAGE_WITH_CHANNELS_LAST.write(["batch", "channel", "row", "column"])
        ('batch', 'row', 'column', 'channel')
        >>> IMAGE_WITH_CHANNELS_LAST.read((1, 56, 48, 64))
        (1, 64, 56, 48)
    """

    axes: tuple[int, ...] = ()

    def write(self, entries: Sequence[Entry]) -> tuple[Entry, ...]:
        """Put a shape or an index that is in PyTorch's order into this order."""
        if not self.axes:
            return tuple(entries)
        return tuple(entries[axis] for axis in self.axes)

    def read(self, entries: Sequence[Entry]) -> tuple[Entry, ...]:
        """Put a shape or an index that is in this order into PyTorch's order."""
        if not self.axes:
            return tuple(entries)
        return tuple(entries[self.axes.index(axis)] for axis in range(len(entries)))


AS_IN_PYTORCH = AxisOrder()
IMAGE_WITH_CHANNELS_LAST = AxisOrder((0, 2, 3, 1))

_FILTER_ORDERS = {
    None: AS_IN_PYTORCH,
    CHANNELS_LAST: AxisOrder((2, 3, 1, 0)),
    TO_CHANNELS_LAST: AxisOrder((1, 2, 3, 0)),
}


def image_order(node: Node) -> AxisOrder:
    """The order of the image that a convolution or a pooling reads."""
    return IMAGE_WITH_CHANNELS_LAST if node.layout == CHANNELS_LAST else AS_IN_PYTORCH


def result_order(node: Node) -> AxisOrder:
    """The order of the image that a convolution or a pooling writes."""
    return IMAGE_WITH_CHANNELS_LAST if node.has_channels_last else AS_IN_PYTORCH


def filter_order(node: Node) -> AxisOrder:
    """The order of a convolution's weights."""
    return _FILTER_ORDERS[node.layout]
