"""Surrogate optimization: fit a program's own parameters to measurements, through a surrogate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.binding import ParameterModel
from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples, folds
from surrogatelib.core.metrics import kendall_tau
from surrogatelib.core.program import Program
from surrogatelib.core.spaces import ParameterSpace, Setting
from surrogatelib.techniques.measurements import (
    FEWEST_TEST_INPUTS,
    as_examples,
    check_test,
    finite,
    require_enough,
    usable,
)
from surrogatelib.techniques.reports import plot_milestones, report_html
from surrogatelib.techniques.search import direct_search
from surrogatelib.techniques.trials import Milestone, Trials, open_trials, row_errors
from surrogatelib.techniques.validation import hold_out, is_clear

if TYPE_CHECKING:
    import pandas as pd

_EVALUATIONS_A_ROW, _LEAST_DEFAULT_BUDGET = 50, 50_000
_LEAST_A_ROW = 6
_FEWEST_SAMPLES = 100
_SHARES = 3  # of the budget; the rounds get one, and the search the rest
_ROWS_A_PARAMETER = 5  # with fewer, the error on fitted rows says little
_NOTES = ("surrogate_mape", "promised_mape", "rounded_mape", "training_mape")
_COLUMNS = {"test_mape": ("test MAPE", "{:.2%}"), "kendall_tau": ("Kendall's τ", "{:.3f}")}


@dataclass(frozen=True, repr=False)
class Optimization:
    """What `optimize` found. In a notebook it shows as a report with a plot.

    Fields:
        parameters: The values that validated best, by name; the defaults, if the gain is unclear.
        changed: Those of them that differ from the defaults.
        errors: A row each for `before`, `descent` (what the last round gave) and `after`,
            with `test_mape` and `kendall_tau`. All are of the real program.
        history: A row for each milestone, with the `evaluations` so far and the program's
            `validation_mape`. A round also has the surrogate's error against the program
            (`surrogate_mape`); what it `promised` against the training measurements;
            the same once `rounded`; and what the program really gave (`training_mape`).
        evaluations: How many times the program was run on one input, the test rows included.
        tested_on: What the rows behind `errors` were, in words.
        failures: Why a measurement was left out, by row number.
    """

    parameters: dict[str, float]
    changed: dict[str, float]
    errors: "pd.DataFrame"
    history: "pd.DataFrame"
    evaluations: int
    tested_on: str
    failures: dict[int, str]

    @property
    def test_error(self) -> float:
        """The program's MAPE on the test rows, with the new parameters."""
        return float(self.errors.test_mape["after"])

    def __repr__(self) -> str:
        verdict = (
            f"Changed {len(self.changed):,} of {len(self.parameters):,} parameters"
            if self.changed
            else "Found no clearly better parameters than the defaults"
        )
        return (
            f"{verdict}, in {self.evaluations:,} evaluations of the program. On {self.tested_on}, "
            f"its error was {self.errors.test_mape['before']:.2%} before and is "
            f"{self.test_error:.2%} after."
            + f" {len(self.failures):,} rows were left out."
            * bool(self.failures)
        )

    def _repr_html_(self) -> str:
        plot = partial(plot_milestones, history=self.history)
        alt = "The program's error against the number of its evaluations"
        return report_html(repr(self), self.errors, _COLUMNS, plot, alt)


def optimize(
    program: Program,
    measurements: Examples,
    space: ParameterSpace,
    model: ParameterModel,
    *,
    budget: int | None = None,
    rounds: int = 3,
    search: bool = True,
    test: Examples | None = None,
    seed: int = 0,
) -> Optimization:
    """Find parameters with which the program comes closest to the measurements, by MAPE.

    Each round samples parameters near the best so far, trains a surrogate of the program on them,
    descends through it and rounds. A direct search finishes. Every result is judged by running
    the program. Work is cached if the program has an `identity`, so an interrupted call resumes.

    Args:
        program: It is called with a batch of inputs and a mapping of the parameters.
        measurements: At least 10 different inputs, with what was measured for each. From about 300
            up, a tenth are kept to choose among the results. With fewer, a quarter are, unless
            there are 5 or more for each parameter. The defaults stay unless the gain on those
            rows is more than twice its standard error.
        space: The parameters to fit. The first round starts from their defaults.
        model: The kind of surrogate, such as `numeric.Mlp()` or `x86.Bounds(table)`.
        budget: The most times to run the program on one input, for any purpose. The default is 50
            for each measurement, and at least 50,000.
        rounds: How many surrogates to descend through. With 0 there is only the search.
        search: Whether to spend two thirds of the budget on the direct search.
        test: Measurements of other inputs, to report on. By default some are set aside by the
            same rule. If none are, the report is on the rows that were fitted, and says so.
        seed: Fixes the samples and the training.
    """
    _check(space, model, rounds, search, seed)

    def method(trials: Trials) -> None:
        binding = model.bind(trials.training.inputs, space)
        if rounds:
            from surrogatelib.techniques.rounds import descend_in_rounds

            descend_in_rounds(trials, binding, rounds, trials.left // shares, seed)
        if search:
            direct_search(trials, trials.best.values, binding, seed)

    shares = _SHARES if search else 1
    rows = len(as_examples(measurements)) + len(() if test is None else as_examples(test))
    least = _LEAST_A_ROW * rows + shares * (rows + rounds * (_FEWEST_SAMPLES + 2 * rows))
    if budget is None:
        budget = max(_EVALUATIONS_A_ROW * rows, _LEAST_DEFAULT_BUDGET, least)
    if not (isinstance(budget, Real) and least <= budget < math.inf):
        raise UserError(f"the budget is too small, or no number: this needs {least:,} or more")
    return optimize_with(method, program, measurements, space, budget=int(budget), test=test)


def optimize_with(
    method: Callable[[Trials], None],
    program: Program,
    measurements: Examples,
    space: ParameterSpace,
    *,
    budget: int,
    test: Examples | None,
) -> Optimization:
    """Split, count and report as `optimize` does, for any method that marks milestones."""
    measurements = as_examples(measurements)
    kept, failures = _usable(program, space, measurements)
    require_enough(kept, failures)
    spent, can_overfit = len(measurements), _ROWS_A_PARAMETER * len(space) > len(kept)
    if test is None:
        kept, test = _set_aside(kept, "test", can_overfit)
    else:
        test, refused = _usable(program, space, as_examples(test))
        check_test(test, refused, kept)
        spent += len(test)
    tested_on = f"{len(test):,} test rows" if test else f"the {len(kept):,} rows that were fitted"
    test = test or kept
    training, validation = _set_aside(kept, "validation", can_overfit)
    rest = budget - spent - 3 * len(test)
    with open_trials(program, space, training, validation or training, rest) as trials:
        method(trials)

    start, best = trials.milestones[0], trials.best
    if validation and not is_clear(start.errors - best.errors):
        best = start
    descents = [("descent", each) for each in trials.milestones if each.notes]
    errors = _errors(
        program, space, test, dict([("before", start), *descents[-1:], ("after", best)])
    )
    parameters = dict(Setting(space, best.values))
    moved = (space.names[at] for at in np.flatnonzero(best.values != space.default))
    history = _history(trials.milestones)
    return Optimization(
        parameters,
        {name: parameters[name] for name in moved},
        errors,
        history.assign(evaluations=history.evaluations + spent),
        spent + trials.spent + len(errors) * len(test),
        tested_on,
        failures,
    )


def _set_aside(examples: Examples, side: str, needed: bool) -> tuple[Examples, Examples | None]:
    """The rest, and a side's tenth. If that is too few, then a quarter where some are `needed`."""
    rest, held = hold_out(examples, side, FEWEST_TEST_INPUTS)
    if held or not needed:
        return rest, held
    quarter = folds(examples.inputs, 4, seed=0) == 0
    return examples.where(~quarter), examples.where(quarter)


def _history(milestones: list[Milestone]) -> "pd.DataFrame":
    import pandas as pd

    rows = [
        (each.evaluations, each.validation_mape, *(each.notes.get(note, np.nan) for note in _NOTES))
        for each in milestones
    ]
    stages = pd.Index([each.stage for each in milestones], name="stage")
    return pd.DataFrame(rows, stages, ["evaluations", "validation_mape", *_NOTES])


def _check(
    space: ParameterSpace, model: ParameterModel, rounds: int, search: bool, seed: int
) -> None:
    if not isinstance(space, ParameterSpace):
        raise UserError(
            f"expected a ParameterSpace, got {type(space).__name__}; see ParameterSpace.of"
        )
    if isinstance(model, type) or not hasattr(model, "bind"):
        raise UserError(f"{model!r} is no surrogate of a program's parameters, as numeric.Mlp() is")
    if min(rounds, seed) < 0:
        raise UserError(f"the rounds and the seed must be 0 or more; got {rounds} and {seed}")
    if not rounds and not search:
        raise UserError("with no rounds and no search there is nothing to do")


def _usable(
    program: Program, space: ParameterSpace, examples: Examples
) -> tuple[Examples, dict[int, str]]:
    """The examples that the program can run with its defaults, and why each other is left out."""
    outputs = program(examples.inputs, Setting(space, space.default))
    values = np.array(outputs.values, float)
    values[list(outputs.errors)] = np.nan
    kept, failures = usable(examples, values, "the program's output is not finite")
    return kept, failures | outputs.errors


def _errors(
    program: Program, space: ParameterSpace, test: Examples, milestones: dict[str, Milestone]
) -> "pd.DataFrame":
    import pandas as pd

    rows = {}
    for name, milestone in milestones.items():
        outputs = program(test.inputs, Setting(space, milestone.values)).values
        ran = finite(outputs)
        rows[name] = (
            row_errors(outputs, test.labels).mean(),
            kendall_tau(outputs[ran], test.labels[ran]),
        )
    return pd.DataFrame(rows.values(), rows, _COLUMNS, float).rename_axis("parameters")
