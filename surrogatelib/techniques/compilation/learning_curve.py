"""The learning curve of a compilation: validation error against the number of training rows."""

from dataclasses import dataclass

from surrogatelib.core.examples import Examples, folds
from surrogatelib.core.surrogate import Candidate
from surrogatelib.techniques.analysis.cross_validation import FOLDS
from surrogatelib.techniques.compilation.evidence import Evidence
from surrogatelib.techniques.measurements import FEWEST_MEASUREMENTS
from surrogatelib.techniques.reporting.curves import CurvePoint, LearningCurve


@dataclass(frozen=True)
class CompilationCurve(LearningCurve):
    """Every candidate's error in every round of sampling.

    A single round would give only one point, so the chosen candidate is then trained again on a
    quarter and on a half of the rows.

    Fields:
        evidence: The rounds.
        chosen: The chosen candidate.
        seed: Fixes the smaller samples, and the training.
    """

    evidence: Evidence
    chosen: Candidate
    seed: int

    def measure(self) -> list[CurvePoint]:
        """The points of the curve, from the fewest rows to the most."""
        rounds = self.evidence.rounds
        training, validation = self._first_split()
        points = []
        if len(rounds) == 1:
            points += self._points_with_fewer_rows(training, validation)
        for comparison in rounds:
            rows = len(comparison.training)
            if comparison.is_cross_validated:  # its fits lack a fold, as those of the first did
                rows = rows * len(training) // len(rounds[0].training)
            points += [CurvePoint(rows, name, error) for name, error in comparison.errors().items()]
        return points

    def _first_split(self) -> tuple[Examples, Examples]:
        """The training and validation rows of the first round, or else of its first fold."""
        comparison = self.evidence.rounds[0]
        if not comparison.is_cross_validated:
            return comparison.training, comparison.validation
        examples = comparison.training
        if self.evidence.table is None:
            fold = folds(examples.inputs, FOLDS, self.seed)
        else:
            fold = self.evidence.table.folds(self.seed)
        return examples.where(fold != 0), examples.where(fold == 0)

    def _points_with_fewer_rows(self, training: Examples, validation: Examples) -> list[CurvePoint]:
        metric = self.evidence.comparison.metric
        points = []
        for rows in (len(training) // 4, len(training) // 2):
            if rows >= FEWEST_MEASUREMENTS:
                model = self.chosen.fit(training.sample(rows, self.seed), validation, self.seed)
                errors = metric.by_output(model.predict(validation.inputs), validation.labels)
                points.append(CurvePoint(rows, self.chosen.name, float(errors.max())))
        return points
