"""Fit a program's parameters θ to measurements: minimize error(program(x; θ), measured(x)).

The program has no derivatives. A fit runs a list of search methods, called stages (`plan`):

- With up to 30 parameters, the default is `MultiStart`, which needs no surrogate. It is
  Gauss-Newton from random starts, with finite differences of the program itself.
- With more, the default is `SurrogateDescent` and then `CoordinateDescent`.

`SurrogateDescent` is surrogate optimization (Renda et al., 2021), which takes derivatives from a
neural network that imitates the program. Its steps are in `descent/steps.py`:

- Run the program on sampled inputs x and sampled parameters θ.
- Train a surrogate to predict the output from x and θ.
- Freeze the surrogate, and fit θ to the measurements by gradient descent through it.

We repeat those steps in rounds. Each samples near the best θ so far, and trusts its surrogate only
there.

This file is the outline that every fit follows:

1. Leave out the rows that the program cannot run, and split the others into training, validation
   and test rows (`problem`). If rows are few, the training rows may serve for validation and test.
2. Run each stage in turn (`stages`). A stage searches on the training rows, and reports the values
   of θ that it reaches. These milestones are scored on the validation rows (`trials`). If
   `MultiStart` finds outliers among the measurements, it removes them, splits the rest again and
   forgets the earlier milestones. The caller's own `test` rows are kept whole.
3. Choose the milestone with the least validation error, if it clearly beats the parameters' default
   values.
4. With up to 30 parameters, check which of them the measurements determine (`identifiability`).
5. Judge the choice on the test rows (`assessment`).

A surrogate only proposes parameters. The scores of milestones and of the result all come from
running the program. `budget` says how those runs are counted and shared.
"""

from collections.abc import Sequence

from surrogatelib.core.examples import Examples
from surrogatelib.core.nn.binding import ParameterModel
from surrogatelib.core.program import Program
from surrogatelib.core.spaces.parameters import ParameterSpace
from surrogatelib.techniques.analysis.cross_validation import is_significant
from surrogatelib.techniques.measurements import check_seed
from surrogatelib.techniques.optimization.assessment import assess
from surrogatelib.techniques.optimization.budget import ProblemSize, stage_shares
from surrogatelib.techniques.optimization.identifiability import Identifiability, identifiability
from surrogatelib.techniques.optimization.plan import FitOptions, Plan, plan_fit
from surrogatelib.techniques.optimization.problem import fitting_metric, screen_measurements
from surrogatelib.techniques.optimization.result import Optimization
from surrogatelib.techniques.optimization.stage import Stage
from surrogatelib.techniques.optimization.trials import Milestone, Trials, open_trials


def optimize(
    program: Program,
    measurements: Examples,
    space: ParameterSpace,
    model: ParameterModel | None = None,
    *,
    metric: str = "mape",
    budget: int | None = None,
    rounds: int | None = None,
    search: bool = True,
    stages: Sequence[Stage] | None = None,
    test: Examples | None = None,
    seed: int = 0,
) -> Optimization:
    """Find the parameters with which the program comes closest to the measurements.

    `surrogatelib.optimize` calls this, once it has turned functions, spec files and tables into a
    `Program` and `Examples`.

    Args:
        program: The program whose parameters are fitted.
        measurements: The inputs, with the outputs that the program should give for them.
        space: The range and the default value of each parameter.
        model: The kind of surrogate for `SurrogateDescent` to train. `CoordinateDescent` asks it
            which inputs each parameter affects. It is unused if neither runs, or if `stages` is
            given.
        metric: The name of the error to minimize, `mape` or `nrmse`.
        budget: The most evaluations, each of which is one run of the program on one input. By
            default, `plan` chooses it from the size of the problem.
        rounds: How many surrogates to train and descend through, one after another. The default is
            3, but 0 if there are up to 30 parameters and `search` is true. In that case a small
            budget also lowers a number that is given.
        search: Whether to finish with a search on the program itself, which is `MultiStart` for up
            to 30 parameters and `CoordinateDescent` for more.
        stages: The stages to run, in place of those that `model`, `rounds` and `search` describe.
        test: Measurements of other inputs, to report on. By default, they are split off.
        seed: Fixes the stages' random numbers.
    """
    check_seed(seed)
    error_metric = fitting_metric(metric)
    options = FitOptions(model=model, rounds=rounds, search=search, stages=stages, budget=budget)
    plan = plan_fit(space, ProblemSize.of(space, measurements, test), options)

    problem = screen_measurements(
        program, measurements, space, test=test, metric=error_metric, retries=plan.retries
    )
    for_identifiability = plan.reserve_for_identifiability(len(problem.measurements))
    with open_trials(problem, budget=plan.budget, reserve=for_identifiability, seed=seed) as trials:
        for stage, budget_share in zip(plan.stages, stage_shares(plan.stages), strict=True):
            trials.begin_stage(type(stage).__name__, budget_share)
            stage.run(trials)
        trials.end_stages()

        chosen = _choose(trials, plan)
        if plan.checks_identifiability:
            uncertainty = identifiability(trials, chosen.values)
        else:
            uncertainty = Identifiability.not_checked()
    return assess(trials, chosen, uncertainty)


def _choose(trials: Trials, plan: Plan) -> Milestone:
    """Choose the milestone that validates best, or the defaults if its gain could be luck.

    The gain is believed if a paired test over the validation rows finds it significant. It is also
    believed if the error fell below `plan.decisive_error_ratio` times the defaults' error. That
    ratio is a half with up to 30 parameters. With more, only the paired test counts.
    """
    defaults = trials.milestones[0]
    best = trials.best
    if not trials.problem.split.validation:
        # The rows were too few to spare a validation set. That is allowed only with at least five
        # rows for each parameter, where overfitting is unlikely, so the training error decides.
        return best
    gain_by_row = defaults.errors - best.errors  # `errors` holds the loss on each validation row
    if is_significant(gain_by_row):
        return best
    # `root` turns a mean loss into the metric's error. For NRMSE it takes the square root.
    default_error = trials.metric.root(defaults.loss)
    best_error = trials.metric.root(best.loss)
    if best_error < plan.decisive_error_ratio * default_error:
        return best
    return defaults
