"""Progressive sampling: run the program on a sample of inputs, which doubles within a budget.

Training inputs follow a Sobol sequence, which spreads them evenly. Validation and test inputs are
drawn at random from the same ranges, since a confidence limit needs independent draws.
"""

import math
from typing import NamedTuple

import numpy as np

from surrogatelib.core.examples import Examples
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.techniques.compilation.run_log import RunLog
from surrogatelib.techniques.measurements import finite_rows

# The first round has this many training rows, and at least as many for validation and for a test.
_FIRST_ROWS = 64
# A rare kind of input with large errors shows only if it is drawn, so the test draws more rows.
_TEST_ROWS = 192
# Later, the validation set and the test set each have a quarter as many rows as the training set.
_TRAINING_ROWS_PER_HELD_OUT = 4
# Each of the three sets needs this many rows, once failed runs are left out.
_FEWEST_USABLE_ROWS = 30
# If the budget cannot pay for a doubling, this many smaller sizes are tried, down to the least
# growth that is worth training the candidates again for.
_SIZES_TRIED = 64
_LEAST_GROWTH = 9 / 8


class _GrowthPlan(NamedTuple):
    """How many rows the next round adds to each set."""

    training: int
    validation: int
    test: int


class GrowingSample:
    """The runs of one compilation, in three sets that grow.

    Args:
        log: Runs the program, and counts the runs.
        box: The ranges of its inputs.
        seed: Fixes all the inputs.
        pilot: The usable runs among the first `pilot_count` rows of the Sobol sequence.

    Attributes:
        training: The examples to train on.
        validation: The examples to choose a candidate by.
        test: The examples to test that choice on.
    """

    def __init__(self, log: RunLog, box: Box, seed: int, pilot: Examples, pilot_count: int) -> None:
        self.log = log
        self.box = box
        self._seed = seed
        self._random = np.random.default_rng([seed, 1])
        self._sobol_count = pilot_count  # how much of the Sobol sequence has been used

        self._no_examples = Examples(np.empty((0, len(box))), np.empty(0))
        self.training = pilot
        self.validation = self._no_examples
        self.test = self._no_examples

    def draw_first_round(self) -> bool:
        """Draw until each set has enough usable rows. Return whether the budget allowed that."""
        while min(len(self.training), len(self.validation), len(self.test)) < _FEWEST_USABLE_ROWS:
            training_count = _FIRST_ROWS - self._sobol_count % _FIRST_ROWS
            if self._runs_left < training_count + 2 * _FIRST_ROWS or self.log.deadline.has_passed:
                return False
            self.training = joined(self.training, self._run_sobol_rows(training_count))
            self.validation = joined(self.validation, self._run_random_rows(_FIRST_ROWS))
            test_count = min(self._target_test_rows, self._runs_left)
            self.test = joined(self.test, self._run_random_rows(test_count))
        return True

    def draw_the_rest(self) -> Examples:
        """Spend what is left of the budget, and return all the examples as one set."""
        count = 0 if self.log.deadline.has_passed else self._runs_left
        self.training = joined(
            self.training, self.validation, self.test, self._run_sobol_rows(count)
        )
        self.validation = self._no_examples
        self.test = self._no_examples
        self.log.require_enough(self.training.inputs)
        return self.training

    def draw_more(self, count: int, seconds_to_spare: float) -> Examples:
        """Add so many runs to the training rows, as far as the budget allows, and return those."""
        if not self.log.deadline.earlier_by(seconds_to_spare).has_passed:
            more = self._run_sobol_rows(min(count, self._runs_left), seconds_to_spare)
            self.training = joined(self.training, more)
        return self.training

    def move_test_rows_to_validation(self) -> None:
        """Leave the test set empty, so that the next round draws a new one."""
        self.validation = joined(self.validation, self.test)
        self.test = self._no_examples

    def double(self, seconds_to_spare: float) -> bool:
        """Double the training rows, or come as near as the budget allows, and top up the others.

        Args:
            seconds_to_spare: How long before the deadline the runs must stop.

        Returns:
            Whether there are new training rows and enough test rows, for another round.
        """
        plan = self._plan_growth()
        if plan is None or self.log.deadline.earlier_by(seconds_to_spare).has_passed:
            return False
        rows_before = len(self.training)
        # The test rows come first: without them, a round that time cuts short would be of no use.
        self.test = joined(self.test, self._run_random_rows(plan.test, seconds_to_spare))
        self.training = joined(self.training, self._run_sobol_rows(plan.training, seconds_to_spare))
        self.validation = joined(
            self.validation, self._run_random_rows(plan.validation, seconds_to_spare)
        )
        return len(self.test) >= _FEWEST_USABLE_ROWS and len(self.training) > rows_before

    @property
    def _runs_left(self) -> int:
        return self.log.runs_left

    @property
    def _target_test_rows(self) -> int:
        """The size of the first test set: `_TEST_ROWS`, or fewer if the budget is small."""
        affordable = max(_FIRST_ROWS, self.log.max_runs // _TRAINING_ROWS_PER_HELD_OUT)
        return min(_TEST_ROWS, affordable)

    def _plan_growth(self) -> _GrowthPlan | None:
        """The largest growth that the budget can pay for, up to a doubling; None if too small."""
        size = self._sobol_count
        step = max(1, size // _SIZES_TRIED)
        for new_size in range(2 * size, int(_LEAST_GROWTH * size), -step):
            held_out = new_size // _TRAINING_ROWS_PER_HELD_OUT
            plan = _GrowthPlan(
                training=new_size - size,
                validation=self._runs_to_fill(self.validation, max(_FIRST_ROWS, held_out)),
                test=self._runs_to_fill(self.test, max(self._target_test_rows, held_out)),
            )
            if sum(plan) <= self._runs_left:
                return plan
        return None

    def _runs_to_fill(self, examples: Examples, size: int) -> int:
        """How many more runs should bring a set to this size, given how often runs fail."""
        success_rate = 1 - len(self.log.failures) / self.log.count
        return max(0, math.ceil((size - len(examples)) / success_rate))

    def _run_sobol_rows(self, count: int, seconds_to_spare: float = 0) -> Examples:
        """Run the next rows of the Sobol sequence."""
        start = self._sobol_count
        self._sobol_count += count
        return self._run(self.box.sample(self._sobol_count, self._seed)[start:], seconds_to_spare)

    def _run_random_rows(self, count: int, seconds_to_spare: float = 0) -> Examples:
        """Run new random rows."""
        rows = self.box.from_unit(self._random.random((count, len(self.box))))
        return self._run(rows, seconds_to_spare)

    def _run(self, rows: np.ndarray, seconds_to_spare: float) -> Examples:
        """Run the program on these rows, and return the runs that succeeded."""
        values = self.log.run(rows, seconds_to_spare=seconds_to_spare)
        return Examples(rows, values).where(finite_rows(values))


def joined(first: Examples, *others: Examples | None) -> Examples:
    """The examples of all the parts. Empty parts are skipped, since their labels have no shape."""
    filled = [part for part in (first, *others) if part]
    if not filled:
        return first
    inputs = np.vstack([part.inputs for part in filled])
    labels = np.concatenate([part.labels for part in filled])
    return Examples(inputs, labels)
