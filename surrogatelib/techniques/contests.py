"""Train every candidate on the same examples, and judge them on others."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surrogatelib.core.examples import Examples, folds
from surrogatelib.core.metrics import Metric
from surrogatelib.core.progress import progress
from surrogatelib.core.surrogate import Candidate, Surrogate
from surrogatelib.techniques.validation import FOLDS

# Errors are skewed, and a sample that misses their tail has a low mean and a low spread at once.
# So the upper limit is further out than the 1.6 standard errors of a normal 95%.
STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Contest:
    """The trained candidates, and what each predicts for the validation rows.

    With no `test` rows, those predictions are from cross-validation.
    """

    surrogates: dict[str, Surrogate]
    predictions: dict[str, np.ndarray]
    training: Examples
    validation: Examples
    test: Examples | None
    metric: Metric
    seconds: float

    def errors(self, standard_errors: float = 0) -> dict[str, float]:
        """Each candidate's validation error on its worst output, or an upper limit of that."""
        labels = self.validation.labels
        return {
            name: float(self.metric.by_output(values, labels, standard_errors).max())
            for name, values in self.predictions.items()
        }

    def final(self, name: str) -> tuple[Examples, np.ndarray]:
        """The rows to report on, and this candidate's predictions for them."""
        if self.test is None:
            return self.validation, self.predictions[name]
        return self.test, self.surrogates[name].predict(self.test.inputs)

    def final_error(self, name: str, standard_errors: float = 0) -> float:
        """Its error on those rows, for its worst output; or an upper limit of that."""
        examples, predicted = self.final(name)
        return float(self.metric.by_output(predicted, examples.labels, standard_errors).max())


def choose(errors: Mapping[str, float], costs: Mapping[str, float], max_error: float) -> str:
    """The cheapest candidate within the bound, or else the most accurate."""
    within = [name for name, error in errors.items() if error <= max_error]
    return (
        min(within, key=costs.__getitem__) if within else min(errors.keys(), key=errors.__getitem__)
    )


def hold_contest(
    candidates: Sequence[Candidate],
    training: Examples,
    validation: Examples,
    test: Examples,
    metric: Metric,
    seed: int,
) -> Contest:
    """Train each candidate once."""
    started = time.perf_counter()
    surrogates = {each.name: each.fit(training, validation, seed) for each in candidates}
    seconds = time.perf_counter() - started
    predictions = {name: each.predict(validation.inputs) for name, each in surrogates.items()}
    metric = metric.on(training.labels)
    return Contest(surrogates, predictions, training, validation, test, metric, seconds)


def cross_validate(
    candidates: Sequence[Candidate], examples: Examples, metric: Metric, seed: int
) -> Contest:
    """Judge each candidate by folds, and then train it on every row: few rows are all needed."""
    started, fold = time.perf_counter(), folds(examples.inputs, FOLDS, seed)
    surrogates, predictions = {}, {}
    with progress("cross-validating", len(candidates) * (FOLDS + 1), "fits") as advance:
        for each in candidates:
            predictions[each.name] = np.empty_like(examples.labels)
            for held in (fold == number for number in range(FOLDS)):
                fitted = each.fit(examples.where(~held), None, seed)
                predictions[each.name][held] = fitted.predict(examples.where(held).inputs)
                advance(1)
            surrogates[each.name] = each.fit(examples, None, seed)
            advance(1)
    seconds, metric = time.perf_counter() - started, metric.on(examples.labels)
    return Contest(surrogates, predictions, examples, examples, None, metric, seconds)
