"""Surrogate optimization: fit a program's own parameters to measurements, through a surrogate."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.binding import ParameterModel
from surrogatelib.core.boxes import sobol
from surrogatelib.core.errors import UserError, warn
from surrogatelib.core.examples import Examples, folds, take
from surrogatelib.core.metrics import Metric, kendall_tau, metric_named
from surrogatelib.core.program import Program
from surrogatelib.core.ranges import is_number
from surrogatelib.core.spaces import ParameterSpace, Setting
from surrogatelib.techniques.doubts import ROWS_FOR_DOUBTS, Doubts, doubts
from surrogatelib.techniques.measurements import (
    FEWEST_TEST_INPUTS,
    as_examples,
    check_seed,
    check_test,
    finite,
    near_zero,
    require_enough,
    usable,
)
from surrogatelib.techniques.optimized import Optimization
from surrogatelib.techniques.search import direct_search
from surrogatelib.techniques.secants import linear_search
from surrogatelib.techniques.trials import Milestone, Trials, open_trials, row_errors
from surrogatelib.techniques.validation import hold_out, is_clear

if TYPE_CHECKING:
    import pandas as pd

_EVALUATIONS_A_ROW, _LEAST_DEFAULT_BUDGET = 50, 50_000
_LEAST_A_ROW, _RUNS_A_TEST_ROW = 6, 4
_FEWEST_SAMPLES = 100
_SHARES = 3  # of the budget; the rounds get one, and the search the rest
_ROWS_A_PARAMETER = 5  # with fewer, the error on fitted rows says little
_SAMPLES_A_COLUMN = 40  # in a round with few parameters, for each of them and each input
_OTHER_VALUES = 4
_NOTES = ("surrogate", "promised", "rounded", "training")


def optimize(
    program: Program,
    measurements: Examples,
    space: ParameterSpace,
    model: ParameterModel,
    *,
    metric: str = "mape",
    budget: int | None = None,
    rounds: int = 3,
    search: bool = True,
    test: Examples | None = None,
    seed: int = 0,
) -> Optimization:
    """See `surrogatelib.optimize`."""
    _check(space, model, metric, rounds, search, seed)
    rows, tested = len(as_examples(measurements)), len(() if test is None else as_examples(test))
    shares, small = _SHARES if search else 1, space.is_small
    found: list[Doubts] = []
    kept_back = (1 + 4 * len(space)) * min(rows, ROWS_FOR_DOUBTS) * small
    fixed = (_LEAST_A_ROW + shares) * rows + _RUNS_A_TEST_ROW * tested + kept_back
    a_round = shares * (_FEWEST_SAMPLES + 2 * rows)
    if budget is None:
        usual = _EVALUATIONS_A_ROW * (rows + tested) * (1 + len(space) * small)
        budget = max(usual, _LEAST_DEFAULT_BUDGET, fixed + rounds * a_round)
    least = fixed + a_round * (0 if small and search else rounds)
    if not (is_number(budget) and least <= budget):
        raise UserError(f"the budget is too small, or no number: this needs {least:,} or more")
    rounds = min(rounds, int(budget - fixed) // a_round)

    def method(trials: Trials) -> None:
        binding = model.bind(trials.training.inputs, space)
        trials.budget -= kept_back
        if rounds:
            from surrogatelib.techniques.rounds import descend_in_rounds

            spend, checks = trials.left // shares, len(trials.training) + len(trials.validation)
            if small and search:
                samples = _SAMPLES_A_COLUMN * binding.encoded.values.shape[1]
                spend = min(spend, len(trials.training) + rounds * (samples + checks))
            descend_in_rounds(trials, binding, rounds, spend, seed)
        if search and small:
            linear_search(trials, trials.best.values)
        elif search:
            direct_search(trials, trials.best.values, binding, seed)
        trials.budget += kept_back
        if small:
            found.append(doubts(trials, trials.best.values))

    result = optimize_with(
        method, program, measurements, space, budget=int(budget), test=test, metric=metric
    )
    for each in found:
        result = replace(result, _doubts=each, warnings=result.warnings + each.warnings)
        warn(each.warnings)
    return result


def optimize_with(
    method: Callable[[Trials], None],
    program: Program,
    measurements: Examples,
    space: ParameterSpace,
    *,
    budget: int,
    test: Examples | None,
    metric: str = "mape",
) -> Optimization:
    """Split, count and report as `optimize` does, for any method that marks milestones."""
    measurements, judged_by = as_examples(measurements), metric_named(metric)
    kept, failures, spent = _usable(program, space, measurements, judged_by)
    require_enough(kept, failures)
    judged_by = judged_by.on(kept.labels)
    warnings = near_zero(kept.labels, judged_by, getattr(program, "outputs", ()))
    warn(warnings)
    can_overfit = _ROWS_A_PARAMETER * len(space) > len(kept)
    if test is None:
        kept, test = _set_aside(kept, "test", can_overfit)
    else:
        test, refused, runs = _usable(program, space, as_examples(test), judged_by)
        check_test(test, refused, kept)
        spent += runs
    tested_on = f"{len(test):,} test rows" if test else f"the {len(kept):,} rows that were fitted"
    test = test or kept
    training, validation = _set_aside(kept, "validation", can_overfit)
    rest = budget - spent - 3 * len(test)
    with open_trials(program, space, training, validation or training, rest, judged_by) as trials:
        method(trials)

    start, best = trials.milestones[0], trials.best
    if validation and not is_clear(start.errors - best.errors):
        best = start
    descents = [("descent", each) for each in trials.milestones if each.notes]
    predictions = {
        name: program(test.inputs, Setting(space, each.values)).values
        for name, each in [("before", start), *descents[-1:], ("after", best)]
    }
    parameters = dict(Setting(space, best.values))
    moved = (space.names[at] for at in np.flatnonzero(best.values != space.default))
    history = _history(trials.milestones, judged_by)
    return Optimization(
        parameters,
        {name: parameters[name] for name in moved},
        _errors(test, predictions, judged_by),
        history.assign(evaluations=history.evaluations + spent),
        spent + trials.spent + len(predictions) * len(test),
        tested_on,
        failures,
        warnings,
        test,
        predictions,
        space,
        judged_by,
    )


def _set_aside(examples: Examples, side: str, needed: bool) -> tuple[Examples, Examples | None]:
    """The rest, and a side's tenth. If that is too few, then a quarter where some are `needed`."""
    rest, held = hold_out(examples, side, FEWEST_TEST_INPUTS)
    if held or not needed:
        return rest, held
    quarter = folds(examples.inputs, 4, seed=0) == 0
    return examples.where(~quarter), examples.where(quarter)


def _history(milestones: list[Milestone], metric: Metric) -> "pd.DataFrame":
    import pandas as pd

    notes = [f"{note}_{metric.name}" for note in _NOTES]
    rows = [
        (each.evaluations, metric.root(each.loss), *(each.notes.get(n, np.nan) for n in notes))
        for each in milestones
    ]
    stages = pd.Index([each.stage for each in milestones], name="stage")
    return pd.DataFrame(rows, stages, ["evaluations", f"validation_{metric.name}", *notes])


def _check(
    space: ParameterSpace, model: ParameterModel, metric: str, rounds: int, search: bool, seed: int
) -> None:
    if not isinstance(space, ParameterSpace):
        raise UserError(
            f"expected a ParameterSpace, got {type(space).__name__}; see ParameterSpace.of"
        )
    if isinstance(model, type) or not hasattr(model, "bind"):
        raise UserError(f"{model!r} is no surrogate of a program's parameters, as numeric.Mlp() is")
    if not metric_named(metric).is_fraction:
        raise UserError(f"parameters are fitted by mape or nrmse, not by {metric}")
    check_seed(seed)
    if rounds < 0:
        raise UserError(f"the rounds must be 0 or more; got {rounds}")
    if not rounds and not search:
        raise UserError("with no rounds and no search there is nothing to do")


def _usable(
    program: Program, space: ParameterSpace, examples: Examples, metric: Metric
) -> tuple[Examples, dict[int, str], int]:
    """The examples that the program can run, why each other is left out, and the runs that took.

    With few parameters, a row that fails with the defaults is tried with some other values.
    """
    outputs = program(examples.inputs, Setting(space, space.default))
    values, errors, runs = np.array(outputs.values, float), dict(outputs.errors), len(examples)
    values[list(errors)] = np.nan
    if not finite(values).any() and values.shape != examples.labels.shape:
        values = np.full_like(examples.labels, np.nan)
    for unit in sobol(_OTHER_VALUES, len(space), 0) if space.is_small and errors else ():
        if rows := sorted(errors):
            other = Setting(space, space.nearest(space.low + unit * (space.high - space.low)))
            again = program(take(examples.inputs, np.array(rows)), other)
            runs += len(rows)
            for at in set(range(len(rows))) - again.errors.keys():
                values[rows[at]] = again.values[at]
                del errors[rows[at]]
    kept, failures = usable(examples, values, "the program's output is not finite", metric)
    return kept, failures | errors, runs


def _errors(test: Examples, predictions: dict[str, np.ndarray], metric: Metric) -> "pd.DataFrame":
    import pandas as pd

    rows = {
        name: (
            metric.root(row_errors(outputs, test.labels, metric).mean()),
            kendall_tau(outputs[finite(outputs)], test.labels[finite(outputs)]),
        )
        for name, outputs in predictions.items()
    }
    columns = [f"test_{metric.name}", "kendall_tau"]
    return pd.DataFrame(rows.values(), rows, columns, float).rename_axis("parameters")
