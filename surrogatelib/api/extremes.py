"""`surrogatelib.find_extreme`, on a function, a spec or another numeric program."""

from collections.abc import Mapping, Sequence
from typing import Any

from surrogatelib.api.programs import as_spec
from surrogatelib.core.errors import UserError, suggest
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.core.surrogate import Candidate, Surrogate
from surrogatelib.numeric.models.candidates import GaussianProcess, with_columns, wrap_regressors
from surrogatelib.numeric.programs.base import NumericProgram
from surrogatelib.numeric.programs.past_runs import PastRuns
from surrogatelib.numeric.programs.runs import discover_columns, first_rows, running
from surrogatelib.numeric.programs.wrapping import with_inputs
from surrogatelib.techniques.compilation.task import check_candidates
from surrogatelib.techniques.optimization.extremes.result import Optimum
from surrogatelib.techniques.optimization.extremes.search import (
    SearchGoal,
    check_search,
    search_for_extreme,
)


def find_extreme(
    program: Any,
    space: Box | Mapping[str, Any] | None = None,
    model: Candidate | None = None,
    *,
    minimize: str | bool = False,
    maximize: str | bool = False,
    budget: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
) -> Optimum:
    """Find the inputs at which one output of a program is least, or greatest.

    The method is the stochastic response surface of Regis and Shoemaker (2007). It runs an even
    sample of the inputs. Then it fits a surrogate to the runs, runs the inputs that the surrogate
    favours or knows least about, and repeats.

    Args:
        program: A function, a numeric program, a surrogate or the path of a spec file.
        space: The ranges of the inputs, as a `Box` or a dict. By default, the program's own.
        model: The kind of surrogate. By default `numeric.GaussianProcess()`.
        minimize: The name of the output to make least; or True, if there is only one output.
        maximize: The same, to make it greatest. Give exactly one of the two.
        budget: The most runs, from 20 to 5,000. The default is 60, and 20 more for each input.
        seed: Fixes the sample, the training and the random numbers of a Python or C function.
        workers: As for `compile`.
        scheduler: As for `compile`.
        fresh: As for `compile`.

    Returns:
        The best of the real runs. A narrow peak may lie between them.

    Example:
        >>> def cost(batch):
        ...     return 100 / batch + batch
        >>> sizes = {"batch": {"low": 1, "high": 16, "type": "int"}}
        >>> find_extreme(cost, sizes, minimize=True, workers=0).inputs
        {'batch': 10}
    """
    if bool(minimize) == bool(maximize):
        raise UserError("give exactly one of: minimize and maximize")
    if not isinstance(space, Box | Mapping | None):
        raise UserError(f"an extreme needs ranges of inputs, as a dict or a Box; got {space!r:.60}")
    check_search(budget, seed)
    [model] = wrap_regressors([GaussianProcess() if model is None else model])
    check_candidates([model])
    if isinstance(program, Surrogate) and scheduler is None:
        workers = workers or 0  # a surrogate is too quick to gain from other processes
    runnable = with_inputs(as_spec(program).program, space)
    if isinstance(runnable, PastRuns):
        raise UserError("optimize must run the program, so a table of past runs is not enough")
    if not isinstance(runnable, NumericProgram):
        raise UserError("only a numeric program can be minimised or maximised")

    box = runnable.space
    with running(runnable, workers, scheduler, fresh, seed) as runs:
        output_names = discover_columns(runs, runnable, first_rows(box, seed)).outputs
        name = _chosen_output(minimize or maximize, output_names)
        goal = SearchGoal(column=output_names.index(name), name=name, maximizes=bool(maximize))
        [model] = with_columns([model], Columns(box, (name,)), "rmse")
        return search_for_extreme(runs, box, model, goal, budget=budget, seed=seed)


def _chosen_output(requested: str | bool, output_names: Sequence[str]) -> str:
    """The name of the output that the user asked for, by name or with True."""
    if requested is True:
        if len(output_names) > 1:
            raise UserError(f"there are several outputs, so name one: {', '.join(output_names)}")
        return output_names[0]
    name = str(requested)
    if name not in output_names:
        raise UserError(f"there is no output {name!r}; {suggest(name, output_names)}")
    return name
