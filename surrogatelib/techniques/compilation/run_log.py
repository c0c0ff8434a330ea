"""Run a program within a budget, and keep count of the runs, their times and their failures."""

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import distinct_keys
from surrogatelib.core.program import Inputs, Program
from surrogatelib.core.running.labelling import label, label_again
from surrogatelib.core.running.runner import NOT_RUN
from surrogatelib.core.timing import Deadline
from surrogatelib.techniques.measurements import FEWEST_MEASUREMENTS


class RunLog:
    """The runs of one compilation that samples its own inputs.

    Args:
        program: The program to run.
        max_runs: The budget of runs, failed ones included.
        deadline: No run begins after it.
        workers: How many runs go at once.

    Attributes:
        count: How many runs there have been.
        seconds: The time of each run that succeeded, if the program times itself.
        failures: The cause of each run that failed, by the run's number.
        failed_inputs: The inputs of those runs.
    """

    def __init__(self, program: Program, max_runs: int, deadline: Deadline, workers: int) -> None:
        self.program = program
        self.max_runs = max_runs
        self.deadline = deadline
        self._workers = workers
        self._jobs: set[tuple[bytes, int]] = set()
        self.count = 0
        self.seconds: list[float] = []
        self.failures: dict[int, str] = {}
        self.failed_inputs: dict[int, np.ndarray] = {}

    @property
    def runs_left(self) -> int:
        """What remains of the budget."""
        return self.max_runs - self.count

    @property
    def distinct_count(self) -> int:
        """How many runs were really needed. In a small space, draws repeat by chance."""
        return len(self._jobs)

    def run(self, rows: np.ndarray, *, repeat: int = 0, seconds_to_spare: float = 0) -> np.ndarray:
        """The outputs for these rows, with NaN for a run that failed or that time left undone.

        Args:
            repeat: From 1 up, the number of a deliberate repeat of earlier runs.
            seconds_to_spare: How long before the deadline the runs must stop.
        """
        deadline = self.deadline.earlier_by(seconds_to_spare)
        if repeat:
            outputs = label_again(self.program, rows, repeat, self._workers, deadline)
        else:
            outputs = label(self.program, rows, workers=self._workers, deadline=deadline)
        for index, row in enumerate(rows):
            cause = outputs.errors.get(index)
            if cause == NOT_RUN:
                continue
            if cause is not None:
                self.failures[self.count] = cause
                self.failed_inputs[self.count] = row
            elif outputs.seconds is not None:
                self.seconds.append(outputs.seconds[index])
            self.count += 1
            self._jobs.add((row.tobytes(), repeat))
        return outputs.values

    def require_enough(self, usable_rows: Inputs) -> None:
        """Refuse to go on with too few different inputs, and say why there are no more."""
        count = len(distinct_keys(usable_rows))
        if count >= FEWEST_MEASUREMENTS:
            return
        if self.failures:
            first_cause = self.failures[min(self.failures)]
            ending = f"{len(self.failures)} failed, the first because {first_cause}"
        elif self.count > count:  # the box holds few different inputs
            ending = "so few are best kept in a table"
        else:
            ending = "raise it"
        raise UserError(
            f"the budget gave usable runs of only {count} different inputs, and "
            f"{FEWEST_MEASUREMENTS} are needed; {ending}"
        )
