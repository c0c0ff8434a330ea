"""Turn a block's bounds into the inputs of a network, for `Bottleneck` and for the error bars."""

import numpy as np

from surrogatelib.x86.bottlenecks.analysis import BlockBounds
from surrogatelib.x86.bottlenecks.layout import SUMMARY

_FIELD_COUNT = len(SUMMARY.descr)
_BOUND_COUNT = 3  # the bounds are the first fields of a `SUMMARY`
_LEAST_BOUND_CYCLES = 0.01  # an empty block's bound is 0, which we cannot divide by
_LOG_OFFSET = 0.1  # a ratio may be 0, which has no logarithm
_LOG_SCALE = 0.5  # brings the logarithms near the range of the other features


def feature_count(port_set_count: int) -> int:
    """How many features `relative_features` gives on a CPU with this many sets of ports."""
    return _FIELD_COUNT + _BOUND_COUNT + 2 * port_set_count + 2


def largest_bound(bounds: BlockBounds) -> np.ndarray:
    """The largest of each block's bounds in cycles, kept above 0."""
    return np.maximum(bounds.largest, _LEAST_BOUND_CYCLES)


def relative_features(bounds: BlockBounds) -> np.ndarray:
    """Describe each block relative to its largest bound, so that its size matters little.

    Returns:
        A float32 array of shape (n_features, n_blocks). In that order, NumPy works on long rows,
        which is several times quicker.
    """
    largest = largest_bound(bounds)
    summaries = bounds.summaries.view(np.float32).reshape(len(largest), _FIELD_COUNT).T
    set_count = bounds.port_loads.shape[1]
    features = np.empty((feature_count(set_count), len(largest)), np.float32)
    rival_count = _BOUND_COUNT + set_count
    rivals, close_rivals, others, sizes = np.split(features, [rival_count, 2 * rival_count, -2])

    # Each bound, and the load of each set of ports, as a share of the largest bound.
    rivals[:_BOUND_COUNT] = summaries[:_BOUND_COUNT]
    rivals[_BOUND_COUNT:] = bounds.port_loads.T
    rivals /= largest
    # Only a rival near 1 causes delays. The eighth power spreads out that end of the range.
    np.square(rivals, out=close_rivals)
    np.square(close_rivals, out=close_rivals)
    np.square(close_rivals, out=close_rivals)

    others[:] = summaries[_BOUND_COUNT:]
    others[:] = _LOG_SCALE * np.log(others / largest + _LOG_OFFSET)
    sizes[0] = _LOG_SCALE * np.log(largest)
    sizes[1] = 1 / np.maximum(bounds.summaries["instructions"], 1)
    return features
