"""The bookkeeping of a fit: run the program with trial parameters, and keep the results.

`fit.optimize` opens one `Trials`, and hands it to each stage, or method of search, in turn. A stage
runs the program only through it, and reports good parameters by marking them as a `Milestone`.
`Trials` counts every evaluation against the budget, and caches the outputs, so that a fit that is
interrupted need not run them again.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples, take
from surrogatelib.core.io.progress import ProgressBar, progress
from surrogatelib.core.metrics import MAPE, Metric
from surrogatelib.core.running.labelling import open_runner
from surrogatelib.core.running.runner import Runner
from surrogatelib.core.spaces.parameters import ParameterSpace, Setting
from surrogatelib.techniques.optimization.problem import FitProblem

FAILURE_ERROR = 10.0  # a run that fails counts as 1,000% wrong

# The report runs its rows with up to three settings of the parameters: those before the fit, those
# after any surrogate descent, and the final ones.
REPORTED_SETTINGS = 3
# `mark_if_due` spaces its milestones so that the curve of progress has about this many points.
_CURVE_POINTS = 20
# It also waits until the search has spent this many times what a milestone costs to score. So the
# curve takes at most a tenth of the budget.
_LEAST_SPENDING_PER_MARK_COST = 10

# The values of all parameters, and the numbers of the rows to run with them.
TrialBatch = tuple[np.ndarray, np.ndarray]


def row_errors(outputs: np.ndarray, labels: np.ndarray, metric: Metric = MAPE) -> np.ndarray:
    """Each row's loss, averaged over its outputs. A row that failed gets a fixed, large loss."""
    losses = metric.losses(outputs, labels).reshape(len(labels), -1)
    errors = losses.mean(1)
    return np.where(np.isfinite(errors), errors, FAILURE_ERROR**metric.power)


@dataclass(frozen=True, kw_only=True)
class Milestone:
    """Parameters that a stage has reached, and the program's validation errors with them.

    Fields:
        stage: The milestone's name in the result's `history`.
        evaluations: How many evaluations the fit had spent by then.
        values: The parameters, of shape (n_parameters,). The array is read-only.
        errors: The loss on each validation row, of shape (n_validation_rows,). It is the relative
            error for MAPE, and the scaled, squared error for NRMSE.
        notes: Further numbers for the `history`, by the name of their column.
    """

    stage: str
    evaluations: int
    values: np.ndarray
    errors: np.ndarray
    notes: dict[str, float]

    @property
    def loss(self) -> float:
        """The mean of `errors`. This is the MAPE, or the square of the NRMSE."""
        return float(self.errors.mean())


@dataclass(frozen=True)
class Convergence:
    """What `MultiStart` learned about local minima. `assessment` uses it to judge the fit.

    Fields:
        basins: A generous estimate of how many local minima the result was the best of.
        is_settled: False if the search found several minima, and its budget ran out before it had
            good evidence that the best of them is the global one.
    """

    basins: int = 1
    is_settled: bool = True


class Trials:
    """The only way in which a stage reaches the program, so that every evaluation is counted.

    An evaluation is one run of the program on one input. Outputs are cached, so a fit that is run
    again replays quickly up to where it stopped. A cached evaluation still counts.

    Parameters are passed as `values`, an array of shape (n_parameters,) in the order of
    `space.names`. For a parameter on a log scale, the array holds the logarithm. Values must be
    within range, and whole for integers; `space.nearest(values)` makes them so.

    Fields:
        space: The `ParameterSpace`, with the arrays `low`, `high`, `default` and `integer`.
        training: The `Examples` to search on.
        validation: The `Examples` on which `mark` scores values. If the measurements are too few
            to set any aside, these are the training rows.
        metric: The error to minimize.
        seed: The seed for a stage's random numbers.
        spent: The evaluations of the whole fit so far.
        milestones: Each `Milestone` so far. The first has the parameters' default values.
        is_last_stage: Whether no other stage follows the one that is running.
    """

    def __init__(
        self,
        problem: FitProblem,
        runner: Runner,
        bar: ProgressBar,
        *,
        budget: int,
        reserve: int,
        seed: int,
    ) -> None:
        self._runner = runner
        self._bar = bar
        self._budget = budget
        self._reserve = reserve
        self._stage_end = math.inf  # the value of `spent` at which the stage's share is used up
        self._stages_have_ended = False
        self.space: ParameterSpace = problem.space
        self.seed = seed
        self.spent = problem.screening_evaluations
        self.is_last_stage = True
        self.convergence = Convergence()
        self.start_from_defaults(problem)

    @property
    def left(self) -> int:
        """The evaluations that this stage may still spend.

        The cost of one `mark` is already set aside, so a stage can spend all of these evaluations
        and still mark its result.
        """
        available = self._limit - self.spent
        if not self._stages_have_ended:
            available -= self._reserve + len(self.validation)
        return int(max(min(available, self._stage_end - self.spent), 0))

    @property
    def best(self) -> Milestone:
        """The milestone with the least validation error; the earliest of equals."""
        return min(self.milestones, key=lambda milestone: milestone.loss)

    def outputs(self, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Run the program with these parameters. It costs one evaluation for each row.

        Args:
            values: The parameters, of shape (n_parameters,).
            rows: The numbers of the training rows to run. By default, all.

        Returns:
            An array of shape (n_rows,), or (n_rows, n_outputs). It is NaN where a run failed.

        Raises:
            UserError: If the rows are more than the evaluations that are `left`.
        """
        if rows is None:
            rows = np.arange(len(self.training))
        return self.all_outputs([(values, rows)])[0]

    def all_outputs(self, batches: Sequence[TrialBatch]) -> list[np.ndarray]:
        """`outputs` for each pair of values and rows. With workers, the pairs run side by side."""
        if not batches:
            return []
        return self._run(self.training, batches, self.left)

    def errors(self, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Run the program as `outputs` does, and compare it with the measurements.

        Returns:
            The loss on each row, of shape (n_rows,). It is the relative error for MAPE, or the
            scaled, squared error for NRMSE. A run that fails counts as 1,000% wrong.
        """
        labels = self.training.labels
        if rows is not None:
            labels = labels[rows]
        return row_errors(self.outputs(values, rows), labels, self.metric)

    def outputs_on(self, examples: Examples, values: np.ndarray) -> np.ndarray:
        """The program's outputs on all of these examples, which need not be training rows."""
        return self._run(examples, [(values, np.arange(len(examples)))], self.left)[0]

    def mark(self, stage: str, values: np.ndarray, **notes: float) -> None:
        """Score these values on the validation rows, and keep them as a `Milestone`.

        It costs one evaluation for each validation row, unless the values were marked before.

        Args:
            stage: The milestone's name in the result's `history`.
            values: The parameters, of shape (n_parameters,).
            notes: Further numbers for the `history`. Each name becomes a column.
        """
        if not isinstance(stage, str) or isinstance(values, Mapping):
            raise UserError("`mark` takes a name, and then an array in the order of `space.names`")
        values = np.array(values, float)
        values.setflags(write=False)  # changing a milestone in place would falsify its errors
        self._check_values(stage, values)
        errors = self._validation_errors(values)
        self.milestones.append(
            Milestone(
                stage=stage, evaluations=self.spent, values=values, errors=errors, notes=notes
            )
        )

    def mark_if_due(self, stage: str, values: np.ndarray) -> None:
        """`mark` the values, if a good part of the budget has passed since the last milestone.

        A long search can call this in every iteration, to record its progress at little cost.
        """
        is_due = self.spent - self.milestones[-1].evaluations >= self._milestone_gap
        # The budget must cover this mark and the stage's final one.
        leaves_a_last_mark = self._limit - self.spent > 2 * len(self.validation)
        if is_due and leaves_a_last_mark:
            self.mark(stage, values)

    # The next three methods are not for a user's own stages. `fit.optimize` begins and ends the
    # stages, and `MultiStart` calls `start_from_defaults` again once it has removed outliers.

    def start_from_defaults(self, problem: FitProblem) -> None:
        """Take the problem's rows, forget any milestones, and mark the default values."""
        split = problem.split
        self.problem = problem
        self.training: Examples = split.training
        self.validation: Examples = split.validation or split.training
        self.metric: Metric = problem.metric
        # `spent` may not pass this limit, or the report could not be paid for.
        self._limit = _limit_before_report(problem, self._budget)
        self._milestone_gap = max(
            (self._limit - self.spent) / _CURVE_POINTS,
            _LEAST_SPENDING_PER_MARK_COST * len(self.validation),
        )
        self.milestones: list[Milestone] = []
        self.mark("start", self.space.default)

    def begin_stage(self, name: str, share: Fraction) -> None:
        """Let the next stage spend this share of what is left. Only the last stage gets all."""
        self._bar.show_stage(name)
        self.is_last_stage = share == 1
        self._stage_end = math.inf
        if not self.is_last_stage:
            self._stage_end = self.spent + math.floor(share * self.left)

    def end_stages(self) -> None:
        """Add the reserved evaluations to `left`, for the check of identifiability."""
        self._bar.show_stage("checking the fit")
        self._stages_have_ended = True

    def _check_values(self, stage: str, values: np.ndarray) -> None:
        space = self.space
        if values.shape != (len(space),):
            raise UserError(
                f"the stage {stage!r} marked values of shape {values.shape}, not ({len(space)},)"
            )
        invalid = np.flatnonzero(space.nearest(values) != values)
        if invalid.size:
            raise UserError(
                f"the stage {stage!r} marked {space.names[invalid[0]]} = {values[invalid[0]]:g}, "
                "which is out of range or should be whole; see `trials.space.nearest`"
            )

    def _validation_errors(self, values: np.ndarray) -> np.ndarray:
        """The loss on each validation row. The program is run only if the values are new."""
        for milestone in self.milestones:
            if np.array_equal(milestone.values, values):
                return milestone.errors
        batch = (values, np.arange(len(self.validation)))
        outputs = self._run(self.validation, [batch], self._limit - self.spent)[0]
        return row_errors(outputs, self.validation.labels, self.metric)

    def _run(
        self, examples: Examples, batches: Sequence[TrialBatch], allowed: int
    ) -> list[np.ndarray]:
        """Run the batches and count them, unless they cost more evaluations than are `allowed`."""
        evaluations = sum(len(rows) for _, rows in batches)
        if evaluations > allowed:
            raise UserError(
                f"a budget of {self._budget:,} evaluations is too small: a stage asked for "
                f"{evaluations:,} more when `trials.left` was {self.left:,}"
            )
        jobs = [
            (take(examples.inputs, rows.tolist()), Setting(self.space, values))
            for values, rows in batches
        ]
        results = self._runner.run_settings(jobs, self._bar)
        self.spent += evaluations
        row_shape = examples.labels.shape[1:]
        return [outputs.reshape(len(outputs), *row_shape) for outputs in results]


def _limit_before_report(problem: FitProblem, budget: int) -> int:
    """The evaluations that a fit may have spent, and still afford its report."""
    return budget - REPORTED_SETTINGS * len(problem.reported_rows)


@contextmanager
def open_trials(problem: FitProblem, *, budget: int, reserve: int, seed: int) -> Iterator[Trials]:
    """Open the `Trials` of a fit, with a progress bar. The outputs are saved on leaving `with`.

    Args:
        budget: The most evaluations of the whole fit.
        reserve: How many evaluations the stages must leave for the check of identifiability. The
            evaluations for the report are set aside in addition.
    """
    done = problem.screening_evaluations
    with (
        open_runner(problem.program) as runner,
        progress("optimizing", budget, "evaluations", done, may_end_early=True) as bar,
    ):
        yield Trials(problem, runner, bar, budget=budget, reserve=reserve, seed=seed)
