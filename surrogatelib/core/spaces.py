"""Spaces from which a program's inputs are sampled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from surrogatelib.core.errors import UserError


@dataclass(frozen=True)
class Box:
    """Named real inputs, each with a `(low, high)` range."""

    ranges: Mapping[str, tuple[float, float]]

    def __post_init__(self) -> None:
        for name, (low, high) in self.ranges.items():
            if not -math.inf < low < high < math.inf:
                raise UserError(f"input {name}: need finite low < high, got {low} and {high}")

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """`count` evenly spread rows (a scrambled Sobol sequence), a column for each input."""
        from scipy.stats import qmc

        unit = qmc.Sobol(len(self.ranges), seed=seed).random_base2((count - 1).bit_length())
        low, high = np.array(list(self.ranges.values()), dtype=float).T
        return low + unit[:count] * (high - low)
