"""Targets that a benchmark holds our own code to. They are no findings, and on no scorecard."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Target:
    """A figure that a change to the library should not lose.

    Fields:
        statement: What is measured.
        rule: In words, what `test` checks.
        test: Whether a value meets the target.
        form: The format of a value, such as `{:.1%}`.
    """

    statement: str
    rule: str
    test: Callable[[float], bool]
    form: str

    def check(
        self, value: float, low: float | None = None, high: float | None = None
    ) -> dict[str, str]:
        """The target's row of `targets_table`. `low` and `high` are shown beside the value."""
        measured = self.form.format(value)
        if low is not None:
            measured += f" ({self.form.format(low)} to {self.form.format(high)})"
        return {
            "quantity": self.statement,
            "target": self.rule,
            "measured": measured,
            "outcome": "met" if self.test(value) else "not met",
        }


def at_most(statement: str, limit: float, form: str) -> Target:
    """A target whose figure must be within a limit."""
    rule = f"{form.format(limit)} or less" if limit else "none"
    return Target(statement, rule, lambda value: value <= limit, form)


def at_least(statement: str, limit: float, form: str) -> Target:
    """A target whose figure must reach a limit."""
    return Target(statement, f"{form.format(limit)} or more", lambda value: value >= limit, form)


def targets_table(rows: Iterable[dict[str, str]]) -> pd.DataFrame:
    """Checked targets, as the table that a benchmark records under the name `targets`."""
    return pd.DataFrame(rows).set_index("quantity")
