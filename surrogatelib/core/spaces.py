"""The spaces of a program's inputs, and of its parameters."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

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


@dataclass(frozen=True, eq=False, repr=False)
class ParameterSpace:
    """The parameters to fit: their `names`, and arrays with an entry for each.

    `ParameterSpace.of` builds one from a dict.
    """

    names: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    default: np.ndarray
    integer: np.ndarray

    @classmethod
    def of(
        cls,
        ranges: Mapping[str, tuple[float, float]],
        defaults: Mapping[str, float] | None = None,
        integers: Collection[str] = (),
    ) -> "ParameterSpace":
        """Parameters with these `(low, high)` ranges. They are real, but for those in `integers`.

        A parameter with no default starts in the middle of its range.
        """
        defaults, integers = defaults or {}, {integers} if isinstance(integers, str) else integers
        if extra := {*defaults, *integers} - ranges.keys():
            raise UserError(f"parameter {min(extra)} has no range")
        for name, ends in ranges.items():
            numbers = [*np.ravel(ends), defaults.get(name, 0)]
            if np.shape(ends) != (2,) or not all(isinstance(each, Real) for each in numbers):
                raise UserError(f"parameter {name}: need numbers for (low, high) and any default")
        integer: np.ndarray = np.array([name in integers for name in ranges], bool)
        given = np.array(list(ranges.values()), float).reshape(-1, 2).T
        low = np.where(integer, np.ceil(given[0]), given[0])
        high = np.where(integer, np.floor(given[1]), given[1])
        middle = np.where(integer, np.floor((low + high) / 2), (low + high) / 2)
        default = np.array(
            [defaults.get(*pair) for pair in zip(ranges, middle, strict=True)], float
        )
        return cls(tuple(ranges), low, high, default, integer)

    def __post_init__(self) -> None:
        if not self.names:
            raise UserError("there are no parameters to fit")
        inside = (self.low <= self.default) & (self.default <= self.high)
        whole = ~self.integer | (self.default == np.rint(self.default))
        for at in np.flatnonzero(~(inside & whole & np.isfinite(self.high - self.low)))[:1]:
            raise UserError(
                f"parameter {self.names[at]}: need a finite range that holds the default"
                f"{', a whole number' * bool(self.integer[at])}; got {self.low[at]:g} to "
                f"{self.high[at]:g}, and {self.default[at]:g}"
            )

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"ParameterSpace({len(self):,} parameters)"

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The closest values that the program can take: within range, and whole where need be."""
        return np.clip(np.where(self.integer, np.rint(values), values), self.low, self.high)

    def uniform(self, random: np.random.Generator) -> np.ndarray:
        """Values from anywhere in the space, all equally likely."""
        margin = self.integer / 2
        return self.nearest(random.uniform(self.low - margin, self.high + margin))

    def step(self, values: np.ndarray) -> np.ndarray:
        """A modest change for each parameter: a tenth of a real one's range, and for an integer 1,
        or a quarter of its value if that is more."""
        return np.where(self.integer, np.maximum(1, abs(values) / 4), (self.high - self.low) / 10)


@dataclass(frozen=True, eq=False, repr=False)
class Setting(Mapping[str, float]):
    """A value for each parameter of a space. A program may read it as a dict, or as an `array`."""

    space: ParameterSpace
    array: np.ndarray

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters' names, in the order of `array`."""
        return self.space.names

    @cached_property
    def _by_name(self) -> dict[str, float]:
        rows = zip(self.names, self.array.tolist(), self.space.integer, strict=True)
        return {name: int(value) if integer else value for name, value, integer in rows}

    def __getitem__(self, name: str) -> float:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)
