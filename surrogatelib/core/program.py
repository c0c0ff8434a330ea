"""The program under study, as the techniques see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

Inputs = Sequence[Any] | np.ndarray


@dataclass(frozen=True)
class Outputs:
    """One row of `values` for each input. A row that failed is NaN, and `errors` says why.

    A program that times itself gives the `seconds` that each row took.
    """

    values: np.ndarray
    errors: dict[int, str] = field(default_factory=dict)
    seconds: np.ndarray | None = field(default=None, kw_only=True)


class Program(Protocol):
    """A batched function that fails row by row: one bad input never costs the others."""

    @property
    def identity(self) -> str | None:
        """Changes whenever the outputs could. Labels are cached under it; None caches nothing."""

    def __call__(self, inputs: Inputs, parameters: Mapping[str, Any] | None = None) -> Outputs:
        """Run the program on each input."""
