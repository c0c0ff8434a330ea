"""The end of a fit: judge the chosen parameters on the test rows, and build the `Optimization`.

`fit.optimize` calls `assess` once the stages have searched, and one of the results that they marked
(a `Milestone`) has been chosen. The statistical tests are in `goodness_of_fit`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.errors import Notice, warn
from surrogatelib.core.examples import Examples
from surrogatelib.core.metrics import Metric, kendall_tau
from surrogatelib.core.spaces.parameters import Setting
from surrogatelib.techniques.measurements import finite_rows, near_zero_warnings
from surrogatelib.techniques.optimization.goodness_of_fit import misfits, sets_a_level
from surrogatelib.techniques.optimization.identifiability import FittedRows, Identifiability
from surrogatelib.techniques.optimization.result import Optimization, listed_parameters
from surrogatelib.techniques.optimization.trials import Milestone, Trials, row_errors
from surrogatelib.techniques.reporting.subject import Subject, describe_program

if TYPE_CHECKING:
    import pandas as pd

# Each round of `SurrogateDescent` notes these four errors, which `Optimization` explains. The
# history has a column for each, even if no round ran.
_NOTES_OF_A_ROUND = ("surrogate", "promised", "rounded", "training")
_UNSETTLED = Notice(
    "search-unsettled",
    "The budget ran out while restarts still ended in different fits, so a better one may well "
    "exist. Allow more runs, or narrow the ranges.",
)


def assess(trials: Trials, chosen: Milestone, uncertainty: Identifiability) -> Optimization:
    """Run the program on the test rows, before and after the fit, and say if the fit can be used.

    Args:
        trials: The finished trials, with their milestones.
        chosen: The milestone whose values are the result.
        uncertainty: The standard errors of those values. It is empty if they were not estimated.
    """
    problem = trials.problem
    test = problem.reported_rows
    settings = _settings_to_report(trials, chosen)
    predictions = {
        name: problem.program(test.inputs, setting).values for name, setting in settings.items()
    }

    reasons = _misfits(trials, predictions, uncertainty.fitted_rows)
    if trials.space.is_small and (reasons or not uncertainty.intervals):
        uncertainty = uncertainty.without_estimates(trials.space)
    labels = problem.measurements.labels
    metric_warnings = near_zero_warnings(labels, trials.metric, problem.output_names)

    if problem.split.test:
        tested_on = f"{len(test):,} test rows"
    elif problem.split.validation:
        tested_on = f"the {len(test):,} fitted and validation rows"
    else:
        tested_on = f"the {len(test):,} rows that were fitted"
    before = trials.space.before
    after = dict(settings["after"])
    changed = {name: after[name] for name in after if not math.isclose(after[name], before[name])}
    return Optimization(
        subject=Subject(program=describe_program(problem.program)),
        parameters=after,
        changed=changed,
        defaults=before,
        ranges=trials.space.ranges(listed_parameters(after, changed)),
        errors=_error_table(test, predictions, trials.metric),
        tail=trials.metric.tail(predictions["after"], test.labels),
        history=_history_table(trials.milestones, trials.metric),
        evaluations=trials.spent + len(predictions) * len(test),
        tested_on=tested_on,
        has_test_rows=bool(problem.split.test),
        has_validation_rows=bool(problem.split.validation),
        metric=trials.metric,
        misfits=reasons,
        **uncertainty.result_fields,
        failures=problem.failures,
        warnings=warn(metric_warnings + uncertainty.warnings),
        test=test,
        predictions=predictions,
    )


def _settings_to_report(trials: Trials, chosen: Milestone) -> dict[str, Mapping[str, float]]:
    """The parameters to test, by the name that the report gives them.

    They are `before` the fit, `descent` for the last round of any surrogate descent, and `after`.
    """
    space = trials.space
    settings: dict[str, Mapping[str, float]] = {"before": Setting(space, space.default)}
    if space.before != dict(settings["before"]):
        settings["before"] = space.before  # the program's own defaults, which are out of range
    for milestone in trials.milestones:
        came_from_a_surrogate = f"promised_{trials.metric.name}" in milestone.notes
        if came_from_a_surrogate:
            settings["descent"] = Setting(space, milestone.values)
    settings["after"] = Setting(space, chosen.values)
    return settings


def _misfits(
    trials: Trials, predictions: Mapping[str, np.ndarray], fitted: FittedRows | None
) -> list[Notice]:
    """List the reasons not to use the fit. Only a fit to numeric inputs is judged.

    Args:
        predictions: The program's outputs on the reported rows, `before` and `after` the fit.
        fitted: Training rows that the check of identifiability has already run, if it ran. They are
            judged together with the test rows, which gives the tests more rows at no cost.
    """
    problem = trials.problem
    if not problem.has_numeric_inputs:
        return []
    judged = problem.reported_rows
    predicted = predictions["after"]
    n_parameters = len(trials.space)
    is_a_level = sets_a_level(judged.labels, predictions["before"], n_parameters)
    if problem.split.test and fitted:
        inputs = [*judged.inputs, *fitted.examples.inputs]
        judged = Examples(inputs, np.concatenate([judged.labels, fitted.examples.labels]))
        predicted = np.concatenate([predicted, fitted.outputs])
    elif problem.split.test:
        # No parameter was fitted to these rows, so the tests need not allow for overfitting.
        n_parameters = 0

    reasons = misfits(
        judged,
        predicted,
        trials.metric,
        names=problem.output_names,
        n_parameters=n_parameters,
        basins=trials.convergence.basins,
        is_a_level=is_a_level,
    )
    if not reasons and not trials.convergence.is_settled:
        return [_UNSETTLED]
    return reasons


def _error_table(
    test: Examples, predictions: Mapping[str, np.ndarray], metric: Metric
) -> "pd.DataFrame":
    import pandas as pd

    rows = []
    for outputs in predictions.values():
        error = metric.root(row_errors(outputs, test.labels, metric).mean())
        ran = finite_rows(outputs)
        rows.append([error, kendall_tau(outputs[ran], test.labels[ran])])
    index = pd.Index(list(predictions), name="parameters")
    columns = [f"test_{metric.name}", "kendall_tau"]
    return pd.DataFrame(rows, index=index, columns=columns, dtype=float)


def _history_table(milestones: Sequence[Milestone], metric: Metric) -> "pd.DataFrame":
    import pandas as pd

    no_notes = {f"{note}_{metric.name}": np.nan for note in _NOTES_OF_A_ROUND}
    rows = []
    for milestone in milestones:
        scores = {
            "evaluations": milestone.evaluations,
            f"validation_{metric.name}": metric.root(milestone.loss),
        }
        rows.append(scores | no_notes | milestone.notes)
    index = pd.Index([milestone.stage for milestone in milestones], name="stage")
    return pd.DataFrame(rows, index=index)
