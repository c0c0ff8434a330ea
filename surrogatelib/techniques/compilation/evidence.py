"""Step 1 of a compilation: train and validate the candidates, and record how they did.

The runs come from one of three sources: a sample that we draw from the ranges of the inputs, a list
of inputs that the caller gives, or a table of past runs. Each has a function here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples, distinct_keys
from surrogatelib.core.program import Inputs, Program
from surrogatelib.core.running.labelling import label
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.techniques.analysis.noise import noise_floor, repeats_in
from surrogatelib.techniques.compilation.past_runs import RunTable, validate_on_table
from surrogatelib.techniques.compilation.run_log import RunLog
from surrogatelib.techniques.compilation.selection import ModelComparison, validate_on_holdout
from surrogatelib.techniques.compilation.task import CompilationTask
from surrogatelib.techniques.measurements import finite_rows, require_enough


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The runs of one compilation, and how the candidates did on them.

    Fields:
        rounds: The comparison of the candidates in each round. Only a sample has several rounds.
        run_count: How many runs were used, failed ones included.
        independent_runs: The effective sample size: the runs that succeeded and that the last round
            used, with related rows counted once.
        uses_confidence_limit: Whether the bound is compared with the upper confidence limit of the
            error. If not, it is compared with the plain validation error.
        costs: The costs by which the last round of a sample chose. Timings are noisy, so with new
            ones the final choice might not be the candidate that passed that round's test.
        table: The usable rows and their layout, if they are numbers that we did not sample.
        failures: The cause of each run that failed, by the run's number.
        failed_inputs: The inputs of those runs.
        run_seconds: The time of each run that succeeded, if the program timed itself.
        noise_floor: If repeats of an input differed, the error of their true mean against them.
        runs_needed: About how many runs it would take to meet the bound through that noise.
        guarded: The runs that a guard had made, if the candidates were trained on those too.
    """

    rounds: list[ModelComparison]
    run_count: int
    independent_runs: int
    uses_confidence_limit: bool
    costs: Mapping[str, float] | None = None
    table: RunTable | None = None
    failures: dict[int, str] = field(default_factory=dict)
    failed_inputs: dict[int, Any] = field(default_factory=dict)
    run_seconds: Sequence[float] = ()
    noise_floor: float | None = None
    runs_needed: int | None = None
    guarded: Examples | None = None

    @property
    def comparison(self) -> ModelComparison:
        """The last round, which is the one that the choice goes by."""
        return self.rounds[-1]


def evidence_from_sample(
    log: RunLog, rounds: list[ModelComparison], costs: Mapping[str, float] | None = None
) -> Evidence:
    """The evidence from a sample that has stopped growing, and from its rounds."""
    return Evidence(
        rounds=rounds,
        run_count=log.distinct_count,
        # The sample may have more, from a round that the deadline cut short before any training.
        independent_runs=rounds[-1].example_count,
        costs=costs,
        uses_confidence_limit=True,
        failures=log.failures,
        failed_inputs=log.failed_inputs,
        run_seconds=log.seconds,
    )


def evidence_from_table(task: CompilationTask, examples: Examples, box: Box) -> Evidence:
    """Validate on past runs. Rows that are related count as one run, and are left out together."""
    require_enough(examples, {})
    table = RunTable.of(examples, box)
    return Evidence(
        rounds=[validate_on_table(task, table)],
        run_count=len(examples),
        independent_runs=table.design.run_count,
        uses_confidence_limit=True,
        table=table,
        noise_floor=noise_floor(repeats_in(examples), task.metric.scaled_to(examples.labels)),
    )


def evidence_from_inputs(
    task: CompilationTask, program: Program, inputs: Inputs, box: Box | None, workers: int
) -> Evidence:
    """Run the program on the caller's inputs, and split the runs 80/10/10 by a hash of each.

    Args:
        box: The range of each column, if the inputs are rows of numbers.
        workers: How many runs go at once.
    """
    outputs = label(program, inputs, workers=workers)
    failures = outputs.errors
    has_failed = np.isin(np.arange(len(inputs)), list(failures))
    examples = Examples(inputs, outputs.values).where(~has_failed)
    training, validation, test = examples.split()
    if not (training and validation and test):
        raise _too_few_inputs(len(inputs), failures)

    distinct_count = len(distinct_keys(examples.inputs))
    table = None if box is None else RunTable.of(examples, box)
    if table is not None and table.design.run_count < distinct_count:
        # Some rows are related, and the split by hashes would part them.
        require_enough(examples, {})
        comparison = validate_on_table(task, table)
        independent_runs = table.design.run_count
    else:
        comparison = validate_on_holdout(
            task.candidates, training, validation, test, task.metric, task.seed
        )
        independent_runs = distinct_count

    run_seconds = []
    if outputs.seconds is not None:
        run_seconds = outputs.seconds[finite_rows(outputs.values)].tolist()
    return Evidence(
        rounds=[comparison],
        run_count=len(inputs),
        independent_runs=independent_runs,
        uses_confidence_limit=False,
        table=table,
        failures=failures,
        failed_inputs={row: inputs[row] for row in failures},
        run_seconds=run_seconds,
    )


def _too_few_inputs(count: int, failures: dict[int, str]) -> UserError:
    cause = ""
    if failures:
        cause = f" ({len(failures):,} failed; the first: {failures[min(failures)]})"
    return UserError(
        f"{count:,} inputs{cause} are too few to fill a training, a validation and a test set"
    )
