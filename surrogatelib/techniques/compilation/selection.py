"""Model selection: train the candidates on the same examples, and compare them on others.

With many examples, some are held out for validation and for a test. With few, the candidates are
compared by k-fold cross-validation, and there is no test.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.core.io.progress import progress
from surrogatelib.core.metrics import Metric
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.core.spaces.coverage import Coverage, FailureRegion
from surrogatelib.core.surrogate import Candidate, Surrogate
from surrogatelib.techniques.compilation.confidence import Losses, LossesAgainstMean


@dataclass(frozen=True, kw_only=True)
class ModelComparison:
    """The trained candidates, and how each does on rows that it was not trained on.

    Fields:
        surrogates: Each trained candidate, by name.
        validation_predictions: What each predicts for the validation rows. In a cross-validation,
            a row's prediction comes from the fit that left the row out.
        training: The rows that the surrogates were trained on.
        validation: The rows to choose by. In a cross-validation, they are the training rows.
        test: The rows to test the choice on; None in a cross-validation.
        metric: How an error is measured, scaled to the training rows.
        training_seconds: The wall time of all the training.
        validation_runs: If several rows come from one run, the run of each validation row.
        test_runs: The same for the test rows.
        repeats: If each label is the mean of a random program's runs, the outputs of those runs.
    """

    surrogates: dict[str, Surrogate]
    validation_predictions: dict[str, np.ndarray]
    training: Examples
    validation: Examples
    test: Examples | None
    metric: Metric
    training_seconds: float
    validation_runs: np.ndarray | None = None
    test_runs: np.ndarray | None = None
    repeats: list[np.ndarray] | None = None

    @property
    def is_cross_validated(self) -> bool:
        """Whether k-fold cross-validation was used, which leaves no rows for a test."""
        return self.test is None

    @property
    def example_count(self) -> int:
        """How many rows were used in all."""
        if self.test is None:
            return len(self.training)
        return len(self.training) + len(self.validation) + len(self.test)

    @property
    def columns(self) -> Columns | None:
        """The program's inputs and outputs, if the surrogates know them."""
        first_surrogate = next(iter(self.surrogates.values()))
        return first_surrogate.columns

    def operation_counts(self) -> dict[str, float] | None:
        """The work in one prediction of each candidate; None unless all of them count theirs."""
        counts = {name: surrogate.operations or 0 for name, surrogate in self.surrogates.items()}
        return counts if all(counts.values()) else None

    def validation_losses(self, name: str) -> Losses:
        """One candidate's losses on the validation rows."""
        predicted = self.validation_predictions[name]
        if self.repeats is not None:
            return LossesAgainstMean.of_repeats(self.metric, predicted, self.repeats)
        return Losses.of(self.metric, predicted, self.validation.labels, self.validation_runs)

    def errors(self) -> dict[str, float]:
        """Each candidate's validation error, on its worst output."""
        return {name: self.validation_losses(name).error for name in self.surrogates}

    def upper_limits(self) -> dict[str, float]:
        """The upper confidence limit of each candidate's validation error."""
        return {name: self.validation_losses(name).limit for name in self.surrogates}

    def choose(self, limits: Mapping[str, float], costs: Mapping[str, float], bound: float) -> str:
        """The cheapest candidate whose limit is within the bound.

        If there is none, this is the candidate with the least error, whatever its limit.
        """
        if min(limits.values()) <= bound:
            return choose_candidate(limits, costs, bound)
        errors = self.errors()
        return min(errors, key=lambda name: errors[name])

    def held_out_predictions(self, name: str) -> tuple[Examples, np.ndarray]:
        """The test rows, or else the cross-validated rows, with one candidate's predictions."""
        if self.test is None:
            return self.validation, self.validation_predictions[name]
        return self.test, self.surrogates[name].predict(self.test.inputs)

    def test_losses(self, name: str) -> Losses:
        """One candidate's losses on the rows of `held_out_predictions`."""
        if self.test is None:
            return self.validation_losses(name)
        test, predicted = self.held_out_predictions(name)
        return Losses.of(self.metric, predicted, test.labels, self.test_runs)

    def test_limit(self, name: str) -> float:
        """The upper confidence limit of one candidate's error on those rows.

        A rare and large error may show among the training rows alone. New inputs will fare at
        least as badly as the training rows, so the result is at least the limit on those rows.
        """
        if self.repeats is not None:  # the largest errors of the training rows are only noise
            return self.test_losses(name).limit
        fitted = self.surrogates[name].predict(self.training.inputs)
        training_losses = Losses.of(self.metric, fitted, self.training.labels)
        return max(self.test_losses(name).limit, training_losses.tail_limit)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The chosen candidate, and the inputs for which its validation holds.

    Fields:
        chosen: The candidate's name.
        limits: The error or limit that the bound was compared with, by candidate. On a grid, a
            candidate is missing if that depends on a test between levels that it never had.
        coverage: The inputs for which the chosen candidate's limit holds.
        bridged: The columns of a grid along which the candidate was found to interpolate well
            between the few values (levels) that the table has.
        covered_share: About what share of all inputs in range is near enough to a row of the table.
    """

    chosen: str
    limits: dict[str, float]
    coverage: Coverage = field(default_factory=Coverage)
    bridged: Sequence[str] = ()
    covered_share: float = 1.0

    def limited_by(
        self, constants: Mapping[str, float | str], failures: FailureRegion | None
    ) -> Self:
        """The same choice, which covers no other value of a constant column, and no failure."""
        return replace(
            self, coverage=replace(self.coverage, constants=constants, failures=failures)
        )


def choose_candidate(
    errors: Mapping[str, float], costs: Mapping[str, float], max_error: float
) -> str:
    """The name of the cheapest candidate within the bound, or else of the most accurate."""
    within_bound = [name for name, error in errors.items() if error <= max_error]
    if within_bound:
        return min(within_bound, key=lambda name: costs[name])
    return min(errors.keys(), key=lambda name: errors[name])


def validate_on_holdout(
    candidates: Sequence[Candidate],
    training: Examples,
    validation: Examples,
    test: Examples,
    metric: Metric,
    seed: int,
) -> ModelComparison:
    """Holdout validation: train each candidate once, and predict the validation rows."""
    started = time.perf_counter()
    surrogates = {
        candidate.name: _fit(candidate, training, validation, seed) for candidate in candidates
    }
    training_seconds = time.perf_counter() - started
    predictions = {name: _predict(name, model, validation) for name, model in surrogates.items()}
    return ModelComparison(
        surrogates=surrogates,
        validation_predictions=predictions,
        training=training,
        validation=validation,
        test=test,
        metric=metric.scaled_to(training.labels),
        training_seconds=training_seconds,
    )


def cross_validate(
    candidates: Sequence[Candidate], examples: Examples, fold: np.ndarray, metric: Metric, seed: int
) -> ModelComparison:
    """K-fold cross-validation. Each candidate is then trained on all rows, since they are few.

    Args:
        fold: The number of each row's fold, of shape (n_rows,).
    """
    started = time.perf_counter()
    fold_numbers = np.unique(fold)
    fit_count = len(candidates) * (len(fold_numbers) + 1)
    surrogates = {}
    predictions = {}
    with progress("cross-validating", fit_count, "fits") as advance:
        for candidate in candidates:
            predicted = np.empty_like(examples.labels)
            for number in fold_numbers:
                is_held_out = fold == number
                model = _fit(candidate, examples.where(~is_held_out), None, seed)
                predicted[is_held_out] = _predict(
                    candidate.name, model, examples.where(is_held_out)
                )
                advance(1)
            predictions[candidate.name] = predicted
            surrogates[candidate.name] = _fit(candidate, examples, None, seed)
            advance(1)
    return ModelComparison(
        surrogates=surrogates,
        validation_predictions=predictions,
        training=examples,
        validation=examples,
        test=None,
        metric=metric.scaled_to(examples.labels),
        training_seconds=time.perf_counter() - started,
    )


def _fit(
    candidate: Candidate, training: Examples, validation: Examples | None, seed: int
) -> Surrogate:
    """Train a candidate, which may be a user's own, and check what it returns."""
    surrogate = candidate.fit(training, validation, seed)
    if not isinstance(surrogate, Surrogate):
        raise UserError(f"{candidate.name}: `fit` must return a Surrogate; got {surrogate!r:.60}")
    return surrogate


def _predict(name: str, surrogate: Surrogate, examples: Examples) -> np.ndarray:
    """Predict these examples. A wrong shape would pair predictions with the wrong labels."""
    predicted = np.asarray(surrogate.predict(examples.inputs))
    if predicted.shape != examples.labels.shape:
        raise UserError(
            f"{name}: `predict` gave an array of shape {predicted.shape} for {len(examples)} "
            f"inputs, where the program's outputs have the shape {examples.labels.shape}"
        )
    return predicted
