"""What a search is for: an output to make least or greatest, and limits on any outputs."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np

from surrogatelib.core.errors import UserError, suggest

_COMPARISON = re.compile(r"\s*(<=|>=|<|>|≤|≥)\s*")
_SPELLINGS = {"≤": "<=", "≥": ">="}
_MIRRORED = str.maketrans("<>", "><")


@dataclass(frozen=True)
class Constraint:
    """A limit on one output, such as `bw >= 1e6`. The `comparison` is `<`, `<=`, `>` or `>=`."""

    output: str
    comparison: str
    limit: float

    @classmethod
    def parsed(cls, text: str) -> list[Self]:
        """Read `name >= 5`, `5 <= name` or `1 < name < 2`. The text is never run as code."""
        parts = _COMPARISON.split(text.strip()) if isinstance(text, str) else []
        constraints = []
        for place in range(1, len(parts), 2):
            left, comparison, right = parts[place - 1 : place + 2]
            comparison = _SPELLINGS.get(comparison, comparison)
            if _number(right) is None:
                left, comparison, right = right, comparison.translate(_MIRRORED), left
            limit = _number(right)
            if limit is not None and left and _number(left) is None:
                constraints.append(cls(left, comparison, limit))
        if len(parts) not in (3, 5) or len(constraints) != len(parts) // 2:
            raise UserError(
                f"cannot read the constraint {text!r:.80}; compare an output with a number, by "
                '<=, >=, < or >, as in "bw >= 1e6"'
            )
        return constraints

    def __str__(self) -> str:
        return f"{self.output} {self.comparison} {self.limit:.12g}"

    @property
    def sign(self) -> int:
        """1 for a lower limit, and -1 for an upper one."""
        return 1 if self.comparison.startswith(">") else -1

    def holds(self, values: np.ndarray) -> np.ndarray:
        """Which of these values of the output meet it. NaN does not."""
        margins = self.sign * (values - self.limit)
        return margins >= 0 if self.comparison.endswith("=") else margins > 0


def _number(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


@dataclass(frozen=True, kw_only=True)
class SearchGoal:
    """The output to minimize or maximize, and any constraints.

    Its methods take *outputs*, which have a row for each run and a column for each of the
    `columns`.

    Fields:
        columns: Where each output that is a single number is among the program's, by name.
        name: The output to search.
        maximizes: Whether to make it greatest, and not least.
        constraints: The limits that the result must keep to.
    """

    columns: dict[str, int]
    name: str
    maximizes: bool
    constraints: Sequence[Constraint] = ()

    def __post_init__(self) -> None:
        for name in (self.name, *(constraint.output for constraint in self.constraints)):
            if name not in self.columns:
                raise UserError(f"there is no output {name!r}; {suggest(name, self.columns)}")
        for lower, upper in permutations(self.constraints, 2):
            are_opposite = lower.output == upper.output and lower.sign > upper.sign
            if are_opposite and lower.limit > upper.limit:
                raise UserError(f"no run can meet both {lower} and {upper}")

    @property
    def sign(self) -> int:
        """The factor that turns the output into a score, and back."""
        return -1 if self.maximizes else 1

    def place(self, name: str) -> int:
        """The position of an output in a row of outputs."""
        return list(self.columns).index(name)

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        """What the search minimizes."""
        return self.sign * outputs[:, self.place(self.name)]

    def is_feasible(self, outputs: np.ndarray) -> np.ndarray:
        """Which runs succeeded, and meet every constraint."""
        holds = [each.holds(outputs[:, self.place(each.output)]) for each in self.constraints]
        return np.all([np.isfinite(self.scores(outputs)), *holds], axis=0)

    def best_first(self, outputs: np.ndarray) -> np.ndarray:
        """The runs in order: the feasible by their scores, the others by their misses, then NaN."""
        misses = np.where(np.isnan(self.scores(outputs)), np.inf, 0)
        for constraint in self.constraints:
            values = outputs[:, self.place(constraint.output)]
            scale = abs(constraint.limit) or np.nanmax(abs(values)) or 1
            misses += np.fmax(0, constraint.sign * (constraint.limit - values)) / scale
        return np.lexsort([self.scores(outputs), misses, ~self.is_feasible(outputs)])
