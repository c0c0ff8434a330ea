"""Learn from the runs that a guard made: inputs at which an earlier surrogate was unsure.

Those are no random sample, so they only train. They never validate or test, and one that lies on a
row of the sample is dropped, since a model that had seen it would know that row's answer.
"""

from dataclasses import dataclass

import numpy as np

from surrogatelib.core.examples import Examples
from surrogatelib.core.program import Program
from surrogatelib.core.running.runner import Runner
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.core.spaces.coverage import declared_coordinates, nearest_distances
from surrogatelib.core.surrogate import Candidate, Surrogate
from surrogatelib.techniques.compilation.sampling import GrowingSample, joined

# More would crowd the sample out of a model that keeps only some of its rows.
_MOST_GUARDED_RUNS = 1000
# Inputs this near, as a share of their ranges, may be one input that was written with few digits.
_SAME_INPUT_DISTANCE = 1e-3


def cached_guarded_runs(program: Program, box: Box) -> Examples | None:
    """The latest runs that a guard made of this program within these ranges, if there are any."""
    if not isinstance(program, Runner):
        return None
    rows, values = program.guarded_runs()
    if not len(rows):
        return None
    inside = Examples(rows, values).where(np.asarray(~box.outside(rows).any(axis=1)))
    return inside.where(np.arange(len(inside))[::-1] < _MOST_GUARDED_RUNS) or None


def apart_from_sample(guarded: Examples, sample: GrowingSample) -> Examples:
    """Those of the guard's runs that repeat no row of the sample."""
    sampled = joined(sample.training, sample.validation, sample.test)
    distances = nearest_distances(
        declared_coordinates(sample.box, np.asarray(guarded.inputs)),
        declared_coordinates(sample.box, np.asarray(sampled.inputs)),
    )
    return guarded.where(distances > _SAME_INPUT_DISTANCE)


@dataclass(frozen=True)
class WithGuardedRuns:
    """A candidate that trains on the guard's runs too, whatever other rows it is given."""

    candidate: Candidate
    guarded: Examples
    sample: GrowingSample

    @property
    def name(self) -> str:
        """The name of the candidate itself."""
        return self.candidate.name

    def fit(self, training: Examples, validation: Examples | None, seed: int) -> Surrogate:
        """Fit to these rows and the guard's."""
        extra = apart_from_sample(self.guarded, self.sample)
        return self.candidate.fit(joined(training, extra), validation, seed)
