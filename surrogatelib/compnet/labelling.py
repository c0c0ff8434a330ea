"""Run a user's C function, to get examples to fine-tune on and examples to test on.

`compile_function` calls this. A *run* is one call of the function on a *row*, which holds a number
for each argument, and the result is that row's *label*. A run that crashes, hangs or returns no
finite number is left out with a warning. It is an error if too few runs are left.
"""

from dataclasses import dataclass

import numpy as np

from surrogatelib.compnet.network import LabelledRows
from surrogatelib.core.errors import Notice, UserError
from surrogatelib.core.io.progress import progress
from surrogatelib.core.program import Outputs
from surrogatelib.core.running.opening import open_runs
from surrogatelib.core.timing import Deadline
from surrogatelib.numeric.programs.c_function import CFunction
from surrogatelib.techniques.reporting.wording import public_text

SECONDS_FOR_ALL_RUNS = 120  # no run begins after this
_TEST_ROWS = 1024
# It is an error if fewer test rows than this give a number.
_FEWEST_TEST_ROWS = 10
# This many rows are tried first, to see whether the function works at all.
_TRIAL_ROWS = 4
# A larger output is refused, so that sums of squared errors stay finite.
_LARGEST_OUTPUT = 1e100


@dataclass(frozen=True, kw_only=True)
class LabelledRuns:
    """The runs of one function. Those that gave no number are in neither set of examples.

    Fields:
        training: The examples to fine-tune on.
        test: The examples that measure the error.
        failures: The cause of each run that gave no number, by the run's number.
        failed_inputs: The inputs of those runs.
        run_seconds: The time of each run that did give a number.
        warnings: A notice of the failures, if there were any.
    """

    training: LabelledRows
    test: LabelledRows
    failures: dict[int, str]
    failed_inputs: dict[int, np.ndarray]
    run_seconds: list[float]
    warnings: list[Notice]


def label_function(program: CFunction, examples: int, seed: int) -> LabelledRuns:
    """Run the function on 1,024 random rows to test on, and on `examples` more to train on.

    The training rows are a Sobol sequence, which covers the arguments' ranges evenly. The test rows
    are independent and uniform. The `seed` fixes both.
    """
    box = program.space
    test_random = np.random.default_rng(
        [seed, 1]
    )  # the 1 sets it apart from the training rows' seed
    test_rows = box.from_unit(test_random.random((_TEST_ROWS, len(box))))
    training_rows = box.sample(examples, seed)
    rows = np.vstack([test_rows, training_rows])
    outputs = _run(program, rows)

    gave_a_number = np.isfinite(outputs.values)
    if (abs(outputs.values[gave_a_number]) > _LARGEST_OUTPUT).any():
        raise UserError(
            f"{program.path}: {program.function} passes {_LARGEST_OUTPUT:g}; scale it down"
        )
    is_test = np.arange(len(rows)) < _TEST_ROWS
    every_run = LabelledRows(rows, outputs.values[:, None])
    training = every_run.take(gave_a_number & ~is_test)
    test = every_run.take(gave_a_number & is_test)

    warnings = []
    if outputs.errors:
        problem = _describe_failures(program, rows, outputs.errors)
        lost_all_training = examples > 0 and not len(training.rows)
        if lost_all_training or len(test.rows) < _FEWEST_TEST_ROWS:
            raise UserError(f"{program.path}: {problem}. Check the ranges of {program.function}")
        warnings.append(_with_advice(problem))
    return LabelledRuns(
        training=training,
        test=test,
        failures=outputs.errors,
        failed_inputs={run: rows[run] for run in outputs.errors},
        run_seconds=[] if outputs.seconds is None else outputs.seconds[gave_a_number].tolist(),
        warnings=warnings,
    )


def _run(program: CFunction, rows: np.ndarray) -> Outputs:
    """Run every row, unless the first few all crash or hang."""
    with (
        open_runs(program, 1) as runner,
        progress("running", len(rows), "runs", may_end_early=True) as advance,
    ):
        trial_failures = runner(rows[:_TRIAL_ROWS]).errors.values()
        kinds = [cause.kind for cause in trial_failures if isinstance(cause, Notice)]
        # A NaN costs no time, so it is no reason to stop. A crash or a hang on every row would be.
        is_hopeless = len(kinds) == _TRIAL_ROWS and "not-finite" not in kinds
        # With no time left, no further run begins, and the rows that were not run count as failed.
        deadline = Deadline.after(0 if is_hopeless else SECONDS_FOR_ALL_RUNS)
        no_parameters: list[dict[str, float]] = [{}] * len(rows)
        return runner.run_each(rows, no_parameters, advance, deadline)


def _describe_failures(program: CFunction, rows: np.ndarray, causes: dict[int, str]) -> Notice:
    """Say how many runs failed, and why the first did.

    What the function printed may hold a secret. It goes in the notice's private ending, which is
    shown on the terminal but never saved.
    """
    first_run, cause = next(iter(causes.items()))
    arguments = program.space.arguments(rows[first_run])
    values = ", ".join(f"{name} = {value:.4g}" for name, value in arguments.items())
    count = f"{len(causes):,} of {len(rows):,} runs gave no number"
    public_cause = public_text(cause)
    return Notice(
        "failed-runs", f"{count}; with {values}, {public_cause}", cause.removeprefix(public_cause)
    )


def _with_advice(problem: Notice) -> Notice:
    """Add a sentence on what the failures mean for the surrogate.

    A notice is a public beginning and a private ending. If it has such an ending, the advice comes
    after it, and so has to be private too.
    """
    advice = ". They were left out, so the surrogate means nothing there."
    if private := problem.removeprefix(problem.public):
        return Notice("failed-runs", problem.public, private + advice)
    return Notice("failed-runs", problem.public + advice)
