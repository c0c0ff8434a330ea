"""The parameters of a program that `optimize` fits: their ranges, and settings of them.

A parameter is a number that is the same for all inputs, such as a latency in a CPU simulator. A
`ParameterSpace` has the range and default of each parameter, and a `Setting` has one value for
each.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.spaces.ranges import Range, is_number, read_range

# `optimize` searches a larger space than this by other methods. The number is a rough choice.
_MOST_IN_A_SMALL_SPACE = 30
# If two whole numbers share the middle of a range, this fraction of the range picks the lower.
_JUST_BELOW_HALF = 0.5 - 1e-9
# On a log scale, this stands in for a default that is 0 or negative, and so has no logarithm.
_SMALLEST_POSITIVE = 1e-300


@dataclass(frozen=True, eq=False, repr=False)
class ParameterSpace:
    """The parameters to fit, with their ranges. `ParameterSpace.of` builds one from a dict.

    Each array has the shape (n_parameters,). For the names in `logs`, the arrays hold logarithms,
    so that a search takes even steps in the logarithm.

    Fields:
        names: The parameters' names, in the order of the arrays.
        low: The least value of each parameter.
        high: The greatest value of each.
        default: The values that a fit starts from.
        integer: Which parameters take only whole numbers.
        logs: The names of the real parameters that have a log scale.
        unstated: The names that were given no default, and so have the middle of their range.

    Example:
        >>> ranges = {"rate": (0.5, 3), "setup": {"low": 0, "high": 5, "type": "int"}}
        >>> ParameterSpace.of(ranges).default
        array([1.75, 2.  ])
    """

    names: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    default: np.ndarray
    integer: np.ndarray
    logs: frozenset[str] = frozenset()
    unstated: frozenset[str] = frozenset()
    # The defaults that `with_defaults` took from the program, even if they are out of range.
    _program_defaults: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, ranges: Mapping[str, Any]) -> "ParameterSpace":
        """Parameters with these ranges, each a `(low, high)` or a dict as in a spec file.

        The dict has `low` and `high`, and may have `type="int"`, `scale="log"` and a `default`.
        A parameter with no default has the function's own, or else the middle of its range.
        """
        lows = []
        highs = []
        defaults = []
        integers = []
        logs = set()
        unstated = set()
        for name, description in ranges.items():
            allowed = read_range(f"parameter {name}", description, also=("default",))
            if allowed.choices:
                raise UserError(f"parameter {name}: only numbers can be fitted, not choices")
            if isinstance(description, Mapping) and "default" in description:
                default = description["default"]
            else:
                default = _middle(allowed)
                unstated.add(name)
            _check_default(name, default, allowed)
            numbers = np.array([allowed.low, allowed.high, default], float)
            if allowed.log and not allowed.integer:
                numbers = np.log(numbers)
                logs.add(name)
            low, high, default = numbers
            lows.append(low)
            highs.append(high)
            defaults.append(default)
            integers.append(allowed.integer)
        return cls(
            names=tuple(ranges),
            low=np.array(lows, float),
            high=np.array(highs, float),
            default=np.array(defaults, float),
            integer=np.array(integers, bool),
            logs=frozenset(logs),
            unstated=frozenset(unstated),
        )

    def __post_init__(self) -> None:
        if not self.names:
            raise UserError("there are no parameters to fit")
        is_inside = (self.low <= self.default) & (self.default <= self.high)
        is_whole_if_needed = ~self.integer | (self.default == np.rint(self.default))
        is_valid = is_inside & is_whole_if_needed & np.isfinite(self.high - self.low)
        if not is_valid.all():
            index = np.flatnonzero(~is_valid)[0]
            wanted = "the default, a whole number" if self.integer[index] else "the default"
            raise UserError(
                f"parameter {self.names[index]}: need a finite range that holds {wanted}; got "
                f"{self.low[index]:g} to {self.high[index]:g}, and {self.default[index]:g}"
            )

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"ParameterSpace({len(self):,} parameters)"

    @property
    def is_small(self) -> bool:
        """Whether there are few enough parameters to sample them all, and to try each in turn."""
        return len(self) <= _MOST_IN_A_SMALL_SPACE

    @cached_property
    def width(self) -> np.ndarray:
        """The length of each range."""
        return self.high - self.low

    @cached_property
    def movable(self) -> np.ndarray:
        """Which parameters have more than one value."""
        return self.low < self.high

    @property
    def before(self) -> dict[str, float]:
        """The values that the program has without a fit, by name.

        They are the defaults, except that a program's own default counts even if out of range.
        """
        return {**Setting(self, self.default), **self._program_defaults}

    def ranges(self, names: Iterable[str]) -> dict[str, Range]:
        """The range of each of these parameters, in its own units."""
        low = Setting(self, self.low)
        high = Setting(self, self.high)
        is_integer = dict(zip(self.names, self.integer.tolist(), strict=True))
        return {
            name: Range(low[name], high[name], log=name in self.logs, integer=is_integer[name])
            for name in names
        }

    def with_defaults(self, program_defaults: Mapping[str, Any]) -> "ParameterSpace":
        """Copy the space, taking the program's own default for each parameter that has none.

        If such a default is out of range, a fit starts from the nearest value that is in range.
        """
        default = self.default.copy()
        adopted: dict[str, float] = {}
        for name in self.unstated:
            value = program_defaults.get(name)
            if value is None or not is_number(value):
                continue
            index = self.names.index(name)
            default[index] = np.log(max(value, _SMALLEST_POSITIVE)) if name in self.logs else value
            is_whole = self.integer[index] and value == int(value)
            adopted[name] = int(value) if is_whole else float(value)
        return replace(
            self,
            default=self.nearest(default),
            unstated=self.unstated.difference(adopted),
            _program_defaults={**self._program_defaults, **adopted},
        )

    def array_of(self, by_name: Mapping[str, float]) -> np.ndarray:
        """The `array` of the `Setting` that has these values."""
        values = [math.log(by_name[n]) if n in self.logs else by_name[n] for n in self.names]
        return self.nearest(np.array(values, float))

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The closest values that the program can take: within range, and whole where need be."""
        rounded = np.where(self.integer, np.rint(values), values)
        return np.clip(rounded, self.low, self.high)

    def uniform(self, random: np.random.Generator) -> np.ndarray:
        """Draw a value for each parameter, uniformly from its range."""
        # An integer's range is widened by 0.5, so that its ends are as likely as its other values.
        margin = np.where(self.integer, 0.5, 0.0)
        return self.nearest(random.uniform(self.low - margin, self.high + margin))

    def step(self, values: np.ndarray) -> np.ndarray:
        """A step size for each parameter at these values, the unit in which searches move.

        For a real parameter it is a tenth of the range. For an integer it is a quarter of the
        value, and at least 1.
        """
        integer_step = np.maximum(1, abs(values) / 4)
        return np.where(self.integer, integer_step, self.width / 10)


def _middle(allowed: Range) -> float:
    fraction = _JUST_BELOW_HALF if allowed.integer else 0.5
    return float(allowed.from_unit(np.array(fraction)))


def _check_default(name: str, default: Any, allowed: Range) -> None:
    if not (is_number(default) and allowed.contains(np.array(default, float))):
        noun = "whole number" if allowed.integer else "number"
        raise UserError(
            f"parameter {name}: the default must be a {noun} from {allowed.low:g} to "
            f"{allowed.high:g}; got {default!r}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Setting(Mapping[str, float]):
    """A value for each parameter of a space. A program may read it as a dict, or as an `array`.

    Fields:
        space: The parameters.
        array: Their values, of shape (n_parameters,), with logarithms for the space's `logs`. The
            dict has the values themselves.
    """

    space: ParameterSpace
    array: np.ndarray

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters' names, in the order of `array`."""
        return self.space.names

    @cached_property
    def _by_name(self) -> dict[str, float]:
        rows = zip(self.names, self.array.tolist(), self.space.integer, strict=True)
        values = {name: int(value) if integer else value for name, value, integer in rows}
        for name in self.space.logs:
            # Rounding to 12 digits brings a default or an end of the range back as it was written.
            values[name] = float(f"{math.exp(values[name]):.12g}")
        return values

    def __getitem__(self, name: str) -> float:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)
