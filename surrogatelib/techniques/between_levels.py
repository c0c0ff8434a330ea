"""Test a candidate between the levels of a grid, by leaving inner levels out.

A random fold of a grid is surrounded by training rows on the very same levels, so it says nothing
of what lies between them. With a whole level left out, the model must bridge twice the real gap.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from surrogatelib.core.examples import Examples, folds
from surrogatelib.core.metrics import Metric
from surrogatelib.core.surrogate import Candidate
from surrogatelib.techniques.confidence import Losses
from surrogatelib.techniques.designs import Design

# With four levels, a symmetric bump between the inner two passes the test unseen.
FEWEST_LEVELS = 5
LEVEL_FOLDS = 3  # so that no two neighbouring levels are left out together


def testable(design: Design) -> list[str]:
    """The inputs of the grid that have enough levels to leave some out."""
    return [name for name, levels in design.grid.items() if len(levels) >= FEWEST_LEVELS]


def leave_levels_out(
    candidate: Candidate,
    examples: Examples,
    design: Design,
    name: str,
    metric: Metric,
    seed: int,
    advance: Callable[[int], object],
) -> Losses:
    """The losses on the inner levels of one input, each predicted without that level."""
    rows = np.asarray(examples.inputs)
    levels = design.grid[name]
    level = levels.nearest(rows[:, list(design.box.ranges).index(name)])
    is_inner = (level > 0) & (level < len(levels) - 1)
    # A run that spans levels, as a curve does, must be left out of training too.
    spans_levels = len(np.unique(design.runs * len(levels) + level)) > design.run_count
    run_fold = folds(design.representatives(rows), LEVEL_FOLDS, seed)

    predicted = np.empty_like(examples.labels)
    is_tested = np.zeros(len(rows), bool)
    for number in range(LEVEL_FOLDS):
        held = is_inner & (level % LEVEL_FOLDS == number)
        training = ~held
        if spans_levels:
            training &= run_fold != number
            held &= run_fold == number
        if held.any() and training.any():
            fitted = candidate.fit(examples.where(training), None, seed)
            predicted[held] = fitted.predict(rows[held])
            is_tested |= held
        advance(1)
    labels = examples.labels[is_tested]
    return Losses.of(metric, predicted[is_tested], labels, design.runs[is_tested])


@dataclass(frozen=True)
class LevelErrors:
    """One candidate's errors on the levels of a grid, and between those of each tested input.

    Fields:
        error: Its validation error, which is on the levels.
        limit: The upper confidence limit of that.
        between: Its losses on left-out levels, by input.
    """

    error: float
    limit: float
    between: dict[str, Losses]

    def limit_between(self, names: Collection[str]) -> float:
        """The limit of the error for a row that is between the levels of all these inputs.

        Each input adds the rise in error that leaving its levels out brought.
        """
        rises = [max(0.0, self.between[name].error - self.error) for name in names]
        limits = [self.between[name].limit for name in names]
        return max(self.limit, self.error + sum(rises), *limits)

    def bridged(self, bound: float) -> list[str]:
        """As many inputs as can be between levels at once, with the error within the bound."""
        names: list[str] = []
        for name in sorted(self.between, key=lambda name: self.between[name].error):
            if self.limit_between([*names, name]) <= bound:
                names.append(name)
        return [name for name in self.between if name in names]
