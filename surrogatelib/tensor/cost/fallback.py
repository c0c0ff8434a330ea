"""Fall back from the cost model's network on the calibrated formula, for an unfamiliar kernel.

The network corrects the formula's counts well for a *kernel* (a compiled piece of a program) like
those it was trained on. For any other kernel its correction is a guess, while the formula is about
as good as ever. So each kernel gets a *novelty*: its distance from the nearest of some
hundreds of *landmarks*, which stand for the training kernels. The network's weight in the answer
falls from 1 towards 0 as the novelty grows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surrogatelib.tensor.cost.features import LAYOUT
from surrogatelib.tensor.cost.roofline import Roofline
from surrogatelib.tensor.ir.kernels import Kernel

_LANDMARKS = 512
# A descriptor that hardly varies in training is scaled as if it varied by this much.
_MIN_SPREAD = 0.05
# A surrogate's arrays are stored together, so those of the fallback begin with this.
_PREFIX = "fallback."


class Opinions(NamedTuple):
    """What the network and the formula each predict for some kernels, in microseconds.

    Fields:
        network: The network's predictions, of shape (n_kernels,).
        formula: The formula's.
        novelty: Each kernel's distance from the nearest landmark, in standard deviations of a
            typical descriptor.
    """

    network: np.ndarray
    formula: np.ndarray
    novelty: np.ndarray

    def network_weights(self, reach: float) -> np.ndarray:
        """The network's weight for each kernel. It is one half where the novelty equals `reach`."""
        return 1 / (1 + (self.novelty / reach) ** 2)

    def blend(self, reach: float) -> np.ndarray:
        """The geometric mean of the two predictions, by the `network_weights`."""
        weights = self.network_weights(reach)
        return self.network**weights * self.formula ** (1 - weights)


@dataclass(frozen=True)
class FormulaFallback:
    """The calibrated formula, with the means to tell when it is needed.

    Fields:
        formula: The analytical model.
        spread: The standard deviation of each descriptor of the training kernels.
        landmarks: Descriptors over their `spread`, of shape (n_landmarks, n_descriptors).
    """

    formula: Roofline
    spread: np.ndarray
    landmarks: np.ndarray

    @classmethod
    def fit(
        cls, kernels: Sequence[Kernel], tables: Sequence[np.ndarray], microseconds: np.ndarray
    ) -> "FormulaFallback":
        """Calibrate the formula, and place the landmarks by k-means.

        Args:
            kernels: The training kernels.
            tables: The `kernel_features` of each.
            microseconds: Their times, of shape (n_kernels,).
        """
        from sklearn.cluster import MiniBatchKMeans

        descriptors = _describe(tables)
        spread = np.maximum(descriptors.std(axis=0), _MIN_SPREAD)
        landmarks = descriptors / spread
        if len(landmarks) > _LANDMARKS:
            clusters = MiniBatchKMeans(_LANDMARKS, random_state=0).fit(landmarks)
            landmarks = clusters.cluster_centers_
        return cls(Roofline.fit(kernels, microseconds), spread, landmarks)

    def novelty(self, tables: Sequence[np.ndarray]) -> np.ndarray:
        """Each kernel's root mean square difference from the nearest landmark."""
        points = _describe(tables) / self.spread
        # |p - l|² = |p|² - 2 p·l + |l|², which needs no array of all the differences.
        squares = (self.landmarks**2).sum(axis=1) - 2 * points @ self.landmarks.T
        nearest = squares.min(axis=1) + (points**2).sum(axis=1)
        return np.sqrt(np.maximum(nearest, 0) / points.shape[1])

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Its arrays by name, to keep among a surrogate's weights."""
        arrays = {
            "formula": self.formula.log_cycle_microseconds,
            "spread": self.spread,
            "landmarks": self.landmarks,
        }
        return {_PREFIX + name: array.astype(np.float32) for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "FormulaFallback":
        """The inverse of `to_arrays`."""
        formula, spread, landmarks = (
            arrays[_PREFIX + name].astype(float) for name in ("formula", "spread", "landmarks")
        )
        return cls(Roofline(formula), spread, landmarks)


def _describe(tables: Sequence[np.ndarray]) -> np.ndarray:
    """Summarise each kernel's table in one row: its tile, and the mean of its nodes.

    The nodes are weighted by their shares of the counted cycles. So an operation counts as far as
    it takes time.
    """
    rows = []
    for table in tables:
        nodes = table[1:]
        shares = nodes[:, -1]
        opcodes = np.bincount(nodes[:, 0].astype(int), shares, minlength=LAYOUT.opcodes)
        features = shares @ nodes[:, 1 + LAYOUT.operands :]
        rows.append(np.concatenate([table[0, : LAYOUT.tile_features], opcodes, features]))
    return np.array(rows)
