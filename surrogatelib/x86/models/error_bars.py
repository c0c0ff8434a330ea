"""Intervals for a surrogate of blocks, by split conformal prediction (Lei et al., 2018).

1. A second small network looks at a block's bounds, and at the surrogate's answer. It gives the
   *expected error*, as a share of that answer. It is small where one bound is far above the rest.
2. On calibration blocks that neither network learned from, each real error is divided by the
   expected one. A quantile of those *scores* turns an expected error into an interval.

`error_bar_fitting` makes the arrays, which the surrogate keeps among its weights.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surrogatelib.core.error_bars import Calibration
from surrogatelib.core.program import Inputs
from surrogatelib.x86.bottlenecks.analysis import find_bounds
from surrogatelib.x86.bottlenecks.costs import CpuCosts
from surrogatelib.x86.bottlenecks.features import largest_bound, relative_features
from surrogatelib.x86.isa.decoding import decode
from surrogatelib.x86.models.mlp import run_mlp

# The names of the arrays among a surrogate's weights start with this.
WEIGHTS_PREFIX = "error_bars."
# For each calibration block, these two hold the surrogate's answer over the truth, and the error
# that was expected.
RATIOS = f"{WEIGHTS_PREFIX}ratios"
EXPECTED = f"{WEIGHTS_PREFIX}expected"

_BLOCKS_PER_BATCH = 2048
_LARGEST_LOGIT = 30  # keeps `exp` from overflowing


@dataclass(frozen=True)
class BlockErrorBars:
    """The error bars of one surrogate.

    Fields:
        weights: The surrogate's weights, among which are those of the error bars.
        costs: The CPU's costs.
    """

    weights: Mapping[str, np.ndarray]
    costs: CpuCosts

    @staticmethod
    def are_in(weights: Mapping[str, np.ndarray]) -> bool:
        """Whether a surrogate with these weights has error bars."""
        return RATIOS in weights

    @cached_property
    def calibration(self) -> Calibration:
        """The real and the expected errors of the calibration blocks."""
        ratios = self.weights[RATIOS].astype(float)[:, np.newaxis]
        expected = self.weights[EXPECTED].astype(float)[:, np.newaxis]
        return Calibration(
            scores=abs(1 / ratios - 1) / expected,
            expected=expected,
            actual=abs(ratios - 1),
            metric_scale=np.array([np.nan]),  # which means that errors are relative
            run_count=np.array([len(ratios)]),
        )

    def expected_errors(self, blocks: Inputs, predicted: np.ndarray) -> np.ndarray:
        """The typical error of each of these answers, as a share of it. It is NaN for a NaN."""
        logits = np.empty(len(blocks))
        for first_row in range(0, len(blocks), _BLOCKS_PER_BATCH):
            rows = slice(first_row, first_row + _BLOCKS_PER_BATCH)
            features = error_features(list(blocks[rows]), predicted[rows], self.costs)
            logits[rows] = run_mlp(self.weights, f"{WEIGHTS_PREFIX}head", features)[0]
        return 1 / (1 + np.exp(np.minimum(-logits, _LARGEST_LOGIT)))

    def intervals(self, predicted: np.ndarray, expected: np.ndarray, level: float) -> np.ndarray:
        """The low and the high end for each answer, in an array of shape (n_blocks, 2)."""
        half_widths = self.calibration.factors(level) * expected * predicted
        return np.column_stack([np.maximum(predicted - half_widths, 0), predicted + half_widths])


def error_features(blocks: list[bytes], predicted: np.ndarray, costs: CpuCosts) -> np.ndarray:
    """What the network of errors reads, of shape (n_features, n_blocks)."""
    bounds = find_bounds(blocks, *decode(blocks), costs)
    log_excess = np.log(predicted / largest_bound(bounds))
    return np.vstack([relative_features(bounds), log_excess], dtype=np.float32)


def without_error_bars(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A surrogate's weights, less those of its error bars, which further training outdates."""
    return {name: array for name, array in weights.items() if not name.startswith(WEIGHTS_PREFIX)}
