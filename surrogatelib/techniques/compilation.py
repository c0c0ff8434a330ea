"""Surrogate compilation: the fastest candidate whose error is within a bound."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import SIDES, Examples
from surrogatelib.core.labelling import label
from surrogatelib.core.metrics import mape
from surrogatelib.core.program import Inputs, Program
from surrogatelib.core.provenance import hardware, versions
from surrogatelib.core.surrogate import Candidate, Surrogate
from surrogatelib.core.timing import best_seconds, seconds
from surrogatelib.techniques.reports import plot_candidates, report_html

if TYPE_CHECKING:
    import pandas as pd

_TIMED_INPUTS = 2000
_TIMED_SECONDS = 2
_COLUMNS = {
    "weights": ("weights", "{:,}"),
    "validation_mape": ("validation MAPE", "{:.2%}"),
    "test_mape": ("test MAPE", "{:.2%}"),
    "inputs_per_second": ("inputs a second", "{:,.0f}"),
    "speed_up": ("speed-up", "{:,.1f}×"),
}


@dataclass(frozen=True, repr=False)
class Compilation:
    """What `compile` found. In a notebook it shows as a report with a plot.

    Fields:
        chosen: The name of the fastest candidate within the bound or, if there is none, of the
            most accurate.
        max_error: The bound.
        candidates: A row for each candidate, by name: `weights`, `validation_mape`, `test_mape`,
            `inputs_per_second` and `speed_up`.
        surrogates: Every trained candidate, by name.
        test: The test inputs with the program's outputs.
        failures: Why the program failed, for each input that it failed on, by row number.
    """

    chosen: str
    max_error: float
    candidates: "pd.DataFrame"
    surrogates: dict[str, Surrogate]
    test: Examples
    failures: dict[int, str]

    @property
    def surrogate(self) -> Surrogate:
        """The chosen surrogate."""
        return self.surrogates[self.chosen]

    @property
    def met(self) -> bool:
        """Whether it is within the bound on the validation inputs."""
        return self.surrogate.metrics["validation_mape"] <= self.max_error

    @property
    def test_error(self) -> float:
        """Its MAPE on the test inputs, which played no part in the choice."""
        return self.surrogate.metrics["test_mape"]

    @property
    def speed_up(self) -> float:
        """Its measured speed over the program's, on one core."""
        return self.surrogate.metrics["speed_up"]

    def __repr__(self) -> str:
        bound = f"{100 * self.max_error:g}% MAPE"
        verdict = (
            f"{self.chosen} is the fastest candidate within {bound}"
            if self.met
            else f"No candidate is within {bound}. The most accurate is {self.chosen}"
        )
        left_out = f" The program failed on {len(self.failures):,} inputs." * bool(self.failures)
        return (
            f"{verdict}: {self.surrogate.metrics['validation_mape']:.2%} on validation inputs and "
            f"{self.test_error:.2%} on test inputs, at {self.speed_up:,.1f}× the program's speed."
            + left_out
        )

    def _repr_html_(self) -> str:
        plot = partial(
            plot_candidates, table=self.candidates, max_error=self.max_error, chosen=self.chosen
        )
        return report_html(
            repr(self), self.candidates, _COLUMNS, plot, "Each candidate's speed against its error"
        )


def choose(candidates: "pd.DataFrame", max_error: float) -> str:
    """The name of the fastest row within the bound on validation data, else the most accurate."""
    within = candidates[candidates.validation_mape <= max_error]
    return within.speed_up.idxmax() if len(within) else candidates.validation_mape.idxmin()


def compile(
    program: Program,
    inputs: Inputs,
    candidates: Sequence[Candidate],
    *,
    max_error: float,
    seed: int = 0,
    workers: int = 1,
) -> Compilation:
    """Find the fastest of the candidates that stays within `max_error` of the program.

    Labels the inputs with the program, splits them 80/10/10, trains every candidate, and times
    each beside the program on one core. Labels and training are cached, so an interrupted call
    resumes. Inputs on which the program fails are left out and reported.

    Args:
        program: The program to replace.
        inputs: Inputs like those that the surrogate will meet.
        candidates: The models to try.
        max_error: The bound on validation MAPE, as a fraction: 0.03 is 3%.
        seed: Fixes the initial weights and the order of batches.
        workers: How many batches of inputs to label at once.
    """
    import pandas as pd

    if not 0 < max_error < math.inf:
        raise UserError(
            f"the error bound must be a positive fraction, such as 0.03; got {max_error}"
        )
    if not candidates or len({candidate.name for candidate in candidates}) < len(candidates):
        raise UserError("need at least one candidate, and a different name for each")
    outputs = label(program, inputs, workers=workers)
    training, validation, test = parts = _split(Examples(inputs, outputs.values), outputs.errors)
    trained = {each.name: each.fit(training, validation, seed) for each in candidates}

    timed = _timing_sample(program, validation.inputs)
    runners: list[Callable] = [program, *(surrogate.predict for surrogate in trained.values())]
    program_seconds, *times = best_seconds(*(partial(run, timed) for run in runners))
    provenance = {
        "technique": "compilation",
        "program": program.identity,
        "examples": dict(zip(SIDES, map(len, parts), strict=True)),
        "seed": seed,
        "hardware": hardware(),
        "versions": versions(),
    }
    rows, surrogates = {}, {}
    for (name, surrogate), taken in zip(trained.items(), times, strict=True):
        rows[name] = {
            "weights": surrogate.size,
            "validation_mape": mape(surrogate.predict(validation.inputs), validation.labels),
            "test_mape": mape(surrogate.predict(test.inputs), test.labels),
            "inputs_per_second": len(timed) / taken,
            "speed_up": program_seconds / taken,
        }
        surrogates[name] = replace(
            surrogate,
            metrics=rows[name] | surrogate.metrics,
            provenance=provenance | {"candidate": name},
            spec={"metric": "mape", "max_error": max_error},
        )
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("candidate")
    chosen = choose(table, max_error)
    return Compilation(chosen, max_error, table, surrogates, test, outputs.errors)


def _timing_sample(program: Program, inputs: Inputs) -> Inputs:
    """Enough inputs to time fairly, but few if the program is slow."""
    count = 1
    while 4 * count < min(len(inputs), _TIMED_INPUTS):
        if seconds(partial(program, inputs[:count])) > _TIMED_SECONDS:
            return inputs[:count]
        count *= 4
    return inputs[:_TIMED_INPUTS]


def _split(examples: Examples, failures: dict[int, str]) -> tuple[Examples, Examples, Examples]:
    """The three sets, without the failures; or an error if MAPE cannot be judged on them."""
    if (zeros := np.argwhere(examples.labels == 0)).size:
        raise UserError(
            f"the program's output for input {zeros[0, 0]} is 0, where MAPE is undefined"
        )
    parts = examples.where(~np.isin(np.arange(len(examples)), list(failures))).split()
    if not all(parts):
        cause = (
            f" ({len(failures):,} failed; the first: {failures[min(failures)]})" if failures else ""
        )
        raise UserError(
            f"{len(examples):,} inputs{cause} are too few to fill a training, a validation and a "
            "test set"
        )
    return parts
