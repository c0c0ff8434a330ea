"""A claim: one published result, with the way to read ours from a recorded run."""

from collections.abc import Callable
from dataclasses import dataclass

from surrogatebook.claims.rule import Expectation
from surrogatebook.estimates import Estimate


@dataclass(frozen=True)
class Paper:
    """A paper that the book follows.

    Fields:
        authors: Its short name.
        same_setting: Whether we had its kind of data and of machine. This is decided once, for
            all of its claims.
    """

    authors: str
    same_setting: bool


RENDA = Paper("Renda et al.", same_setting=True)  # BHive's timings of a Haswell, and llvm-mca
WEBER = Paper("Weber et al.", same_setting=False)  # we lack its corpus of real C
KAUFMAN = Paper("Kaufman et al.", same_setting=False)  # we lack a TPU and its compiler


@dataclass(frozen=True, kw_only=True)
class Claim:
    """One published figure or headline number. It has one row of the scorecard.

    Fields:
        paper: Whose claim it is.
        label: Where the paper makes it, such as "Figure 3".
        chapter: The page that discusses it, without the file's ending.
        anchor: The label in that page, or the id of its heading, at our figure or table.
        statement: What is measured.
        published: The paper's value, as text.
        expectation: That value as the rule reads it.
        is_absolute: Whether it is a figure in itself, and no comparison of two methods.
        measure: Reads our value from the recorded runs. It must be quick.
        form: The format of our value, such as `{:.1%}`.
        differences: How our protocol differs from the paper's.
        remark: For a claim that is inconclusive or not reproduced: the cause, or the experiment
            that would settle it.
    """

    paper: Paper
    label: str
    chapter: str
    anchor: str
    statement: str
    published: str
    expectation: Expectation
    is_absolute: bool = False
    measure: Callable[[], Estimate]
    form: str
    differences: str
    remark: str = ""
