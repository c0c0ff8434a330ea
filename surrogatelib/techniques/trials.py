"""Run a program on trial parameters: within a budget, counting each evaluation, losing none."""

import hashlib
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples, item_bytes, take
from surrogatelib.core.labelling import open_labels, store_labels, stored_label
from surrogatelib.core.metrics import MAPE, Metric
from surrogatelib.core.program import Program
from surrogatelib.core.progress import progress
from surrogatelib.core.spaces import ParameterSpace, Setting
from surrogatelib.core.store import cache_key

FAILURE_ERROR = 10.0  # a run that fails counts as 1,000% wrong

_ROWS_A_CALL = 2000
_SECONDS_BETWEEN_SAVES = 2
_MILESTONES = 20


def row_errors(outputs: np.ndarray, labels: np.ndarray, metric: Metric = MAPE) -> np.ndarray:
    """Each row's loss, averaged over its outputs."""
    errors = metric.losses(outputs, labels).reshape(len(labels), -1).mean(1)
    return np.where(np.isfinite(errors), errors, FAILURE_ERROR**metric.power)


@dataclass(frozen=True)
class Milestone:
    """Values that a method had reached, and their real errors on the validation rows."""

    stage: str
    evaluations: int
    values: np.ndarray
    errors: np.ndarray
    notes: dict[str, float]

    @property
    def loss(self) -> float:
        """The mean of the errors."""
        return float(self.errors.mean())


@dataclass
class Trials:
    """The only way in which an optimizer reaches the program. One input, once, is one evaluation.

    Outputs are cached, so a method that is run again replays quickly up to where it stopped. A
    cached evaluation still counts.
    """

    program: Program
    space: ParameterSpace
    training: Examples
    validation: Examples
    budget: int
    database: sqlite3.Connection | None
    advance: Callable
    metric: Metric = MAPE
    spent: int = 0
    milestones: list[Milestone] = field(default_factory=list)
    _unsaved: dict[bytes, np.ndarray] = field(default_factory=dict)
    _saved_at: float = field(default_factory=time.monotonic)

    @property
    def left(self) -> int:
        """The evaluations that remain, after those for one last milestone."""
        return self.budget - self.spent - len(self.validation)

    @property
    def best(self) -> Milestone:
        """The milestone that validates best; the earliest of equals."""
        return min(self.milestones, key=lambda milestone: milestone.loss)

    def outputs(self, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The program's outputs on these training rows, or on all. A failure gives NaN."""
        return self._run(self.training, values, rows)

    def all_outputs(self, trials: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
        """`outputs` for each pair of values and rows: side by side, if the program can do that."""
        if not (trials and (each := getattr(self.program, "each", None))):
            return [self.outputs(*trial) for trial in trials]
        rows = np.concatenate([rows for _, rows in trials])
        self._afford(len(rows))
        settings = [[dict(Setting(self.space, values))] * len(rows) for values, rows in trials]
        found = each(take(self.training.inputs, rows), [*chain(*settings)], self.advance).values
        self.spent += len(rows)
        return np.split(found, np.cumsum([len(rows) for _, rows in trials[:-1]], dtype=int))

    def errors(self, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The error against the measurement on each of these training rows, or on all."""
        labels = self.training.labels
        labels = labels if rows is None else labels[rows]
        return row_errors(self.outputs(values, rows), labels, self.metric)

    def mark(self, stage: str, values: np.ndarray, **notes: float) -> None:
        """Judge these values on the validation rows, and keep them as a milestone."""
        known = [each for each in self.milestones if np.array_equal(each.values, values)]
        if known:
            errors = known[0].errors
        else:
            outputs = self._run(self.validation, values, None)
            errors = row_errors(outputs, self.validation.labels, self.metric)
        self.milestones.append(Milestone(stage, self.spent, values.copy(), errors, notes))

    def mark_if_due(self, stage: str, values: np.ndarray) -> None:
        """Make a milestone if the last is a good part of the budget ago."""
        gap = max(self.budget / _MILESTONES, 10 * len(self.validation))
        if self.spent - self.milestones[-1].evaluations >= gap and self.left > len(self.validation):
            self.mark(stage, values)

    def save(self) -> None:
        """Put the newest outputs into the cache."""
        if self.database:
            store_labels(self.database, self._unsaved)
        self._unsaved, self._saved_at = {}, time.monotonic()

    def _afford(self, evaluations: int) -> None:
        if self.spent + evaluations > self.budget:
            raise UserError(f"a budget of {self.budget:,} evaluations is too small")

    def _run(self, examples: Examples, values: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        rows = np.arange(len(examples)) if rows is None else rows
        self._afford(len(rows))
        parts = []
        for start in range(0, len(rows), _ROWS_A_CALL):
            part = rows[start : start + _ROWS_A_CALL]
            parts.append(self._cached(examples, values, part))
            self.spent += len(part)
            self.advance(len(part))
        return np.concatenate(parts).reshape(len(rows), *examples.labels.shape[1:])

    def _cached(self, examples: Examples, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if self.database:
            digest = hashlib.sha256(np.ascontiguousarray(values, "<f8").data)
            digest.update(bytes([examples is self.training]) + rows.astype("<i8").tobytes())
            key = digest.digest()[:16]
            if (hit := stored_label(self.database, key)) is not None:
                return hit
        answer = self.program(take(examples.inputs, rows), Setting(self.space, values))
        outputs = np.array(answer.values, "<f8").reshape(len(rows), -1)
        outputs[list(answer.errors)] = np.nan
        # If every row failed, the cause may lie outside the program, and may pass.
        if self.database and len(answer.errors) < len(rows):
            self._unsaved[key] = outputs
            if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
                self.save()
        return outputs.ravel()


@contextmanager
def open_trials(
    program: Program,
    space: ParameterSpace,
    training: Examples,
    validation: Examples,
    budget: int,
    metric: Metric,
) -> Iterator[Trials]:
    """Trials whose first milestone is the space's defaults."""
    inputs = ([item_bytes(item) for item in side.inputs] for side in (training, validation))
    identity = program.identity and cache_key(program.identity, space.names, *inputs)
    with (
        open_labels(identity) as database,
        progress("optimizing", budget, "evaluations") as advance,
    ):
        cache = database if identity else None
        trials = Trials(program, space, training, validation, budget, cache, advance, metric)
        try:
            trials.mark("start", space.default)
            yield trials
        finally:
            trials.save()
