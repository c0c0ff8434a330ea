"""Search a program's inputs for the least or greatest output, guided by a surrogate.

`surrogatelib.find_extreme` calls this:

1. Spend a third of the budget on a space-filling (Sobol) sample of the inputs.
2. Fit a surrogate to all the runs so far.
3. Let it choose a few more inputs: by `response_surface` or, if there are constraints, by
   `expected_improvement`.
4. Run those, and go back to 2. One such pass is a *round*.

A noisy program's best run is mostly a lucky draw. So after step 1, two runs are repeated. If they
differ, the search goes by the surrogate's mean in place of the best run. It keeps a quarter of the
budget to run its final choice again and again, and reports the mean of those runs alone.

The `Box` holds the range of each input. The search works on *points* in the unit cube, which
`Box.from_unit` maps to inputs. It always minimises a *score*, which is the output or, to maximise,
the output's negative.
"""

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.progress import progress
from surrogatelib.core.program import Program
from surrogatelib.core.spaces.boxes import Box, sobol
from surrogatelib.core.spaces.ranges import is_number
from surrogatelib.core.surrogate import Candidate
from surrogatelib.techniques.measurements import check_seed
from surrogatelib.techniques.optimization.extremes.expected_improvement import ExpectedImprovement
from surrogatelib.techniques.optimization.extremes.goal import SearchGoal
from surrogatelib.techniques.optimization.extremes.response_surface import ResponseSurface
from surrogatelib.techniques.optimization.extremes.result import Optimum
from surrogatelib.techniques.optimization.extremes.runs import FEWEST_RUNS_TO_FIT, RunsSoFar

_FEWEST_RUNS = 20
_MOST_RUNS = 5000
_DEFAULT_RUNS = 60
_DEFAULT_RUNS_PER_INPUT = 20


def check_search(budget: int | None, seed: int) -> None:
    """Refuse arguments that make no sense, before any long work."""
    check_seed(seed)
    if budget is not None and not (is_number(budget) and _FEWEST_RUNS <= budget <= _MOST_RUNS):
        raise UserError(
            f"the budget must be from {_FEWEST_RUNS} to {_MOST_RUNS:,} runs; got {budget}"
        )


def search_for_extreme(
    program: Program,
    box: Box,
    model: Candidate,
    goal: SearchGoal,
    *,
    budget: int | None = None,
    seed: int = 0,
) -> Optimum:
    """Run a space-filling sample. Then, in rounds, fit the model and run the inputs it favours.

    Args:
        program: The program to search.
        box: The range of each input.
        model: The kind of surrogate, which is fitted afresh in each round without constraints.
        goal: Which output to search, and in which direction.
        budget: The most runs of the program. By default it is 60, and 20 more for each input.
        seed: Fixes the sample, the proposals and the training.
    """
    check_search(budget, seed)
    budget = int(budget or _DEFAULT_RUNS + _DEFAULT_RUNS_PER_INPUT * len(box))
    random = np.random.default_rng(seed)

    runs = RunsSoFar(program, box, goal)

    def fit() -> ExpectedImprovement | ResponseSurface:
        return ExpectedImprovement(runs) if goal.constraints else ResponseSurface(runs, model, seed)

    sample = _even_sample(box, budget // 3, seed)
    runs.add(sample, predicted=np.full(len(sample), np.nan))
    runs.check_successes()
    is_noisy = runs.repeats_differ()
    confirmation_count = budget // 4 if is_noisy else 0
    searching_budget = budget - runs.repeat_count - confirmation_count
    with progress("optimizing", searching_budget, "runs", len(runs), may_end_early=True) as advance:
        while FEWEST_RUNS_TO_FIT <= len(runs) < searching_budget:
            surrogate = fit()
            best = runs.best(surrogate.smoothed_outputs() if is_noisy else None)
            points = surrogate.next_points(best, random)[: searching_budget - len(runs)]
            if not len(points):  # every input of a small, discrete box has been run
                break
            runs.add(points, predicted=surrogate.predict(points))
            advance(len(points))

    spare = searching_budget - len(runs)
    if not is_noisy:
        best = runs.best()
    elif spare >= len(runs):  # the box is so small that repeats can tell its inputs apart
        best = runs.race(spare, np.flatnonzero(runs.has_run))
    else:
        best = runs.best(fit().smoothed_outputs())
    return Optimum.of_runs(runs, best, confirmations=runs.repeat(best, confirmation_count))


def _even_sample(box: Box, count: int, seed: int) -> np.ndarray:
    """Points of a Sobol sequence, without any that give the same input as an earlier point."""
    points = sobol(count, len(box), seed)
    _, first_occurrences = np.unique(box.from_unit(points), axis=0, return_index=True)
    return points[np.sort(first_occurrences)]
