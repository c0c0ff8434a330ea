"""`surrogatelib.find_extreme`, on a function, a spec or another numeric program."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from surrogatelib.api.programs import as_spec
from surrogatelib.api.subjects import subject_of
from surrogatelib.core.errors import UserError
from surrogatelib.core.spaces.boxes import Box, Columns
from surrogatelib.core.surrogate import Candidate, Surrogate
from surrogatelib.numeric.models.candidates import GaussianProcess, with_columns, wrap_regressors
from surrogatelib.numeric.programs.base import NumericProgram
from surrogatelib.numeric.programs.past_runs import PastRuns
from surrogatelib.numeric.programs.runs import discover_columns, first_rows, running
from surrogatelib.numeric.programs.wrapping import with_inputs
from surrogatelib.techniques.compilation.task import check_candidates
from surrogatelib.techniques.optimization.extremes.goal import Constraint, SearchGoal
from surrogatelib.techniques.optimization.extremes.result import Optimum
from surrogatelib.techniques.optimization.extremes.search import check_search, search_for_extreme


def find_extreme(
    program: Any,
    space: Box | Mapping[str, Any] | None = None,
    model: Candidate | None = None,
    *,
    minimize: str | bool = False,
    maximize: str | bool = False,
    subject_to: str | Sequence[str] = (),
    budget: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
) -> Optimum:
    """Find the inputs at which one output of a program is least, or greatest.

    The method is the stochastic response surface of Regis and Shoemaker (2007). It runs an even
    sample of the inputs. Then it fits a surrogate to the runs, runs the inputs that the surrogate
    favours or knows least about, and repeats. With constraints, it chooses them by constrained
    expected improvement, with a Gaussian process of each output that matters.

    Args:
        program: A function, a numeric program, a surrogate or the path of a spec file.
        space: The ranges of the inputs, as a `Box` or a dict. By default, the program's own.
        model: The kind of surrogate. By default `numeric.GaussianProcess()`. It does not apply
            with constraints.
        minimize: The name of the output to make least; or True, if there is only one output.
        maximize: The same, to make it greatest. Give exactly one of the two.
        subject_to: Limits on outputs, such as `["bw >= 1e6", "5 <= mw <= 15"]`.
        budget: The most runs, from 20 to 5,000. The default is 60, and 20 more for each input.
        seed: Fixes the sample, the training and the random numbers of a Python or C function.
        workers: As for `compile`.
        scheduler: As for `compile`.
        fresh: As for `compile`.

    Returns:
        The best of the real runs. A narrow peak may lie between them. `met` says whether it keeps
        to the constraints.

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
    texts = [subject_to] if isinstance(subject_to, str) else subject_to
    constraints = [each for text in texts for each in Constraint.parsed(text)]
    if constraints and model is not None:
        raise UserError("`model` does not apply with `subject_to`, which uses Gaussian processes")
    [model] = wrap_regressors([GaussianProcess() if model is None else model])
    check_candidates([model])
    if isinstance(program, Surrogate) and scheduler is None:
        workers = workers or 0  # a surrogate is too quick to gain from other processes
    spec = as_spec(program)
    runnable = with_inputs(spec.program, space)
    if isinstance(runnable, PastRuns):
        raise UserError("optimize must run the program, so a table of past runs is not enough")
    if not isinstance(runnable, NumericProgram):
        raise UserError("only a numeric program can be minimised or maximised")

    box = runnable.space
    with running(runnable, workers, scheduler, fresh, seed) as runs:
        columns = discover_columns(runs, runnable, first_rows(box, seed))
        places = _single_numbers(columns)
        name = _chosen_output(minimize or maximize, list(places))
        _check_names([name, *(constraint.output for constraint in constraints)], columns, places)
        goal = SearchGoal(
            columns=places, name=name, maximizes=bool(maximize), constraints=constraints
        )
        [model] = with_columns([model], Columns(box, (name,)), "rmse")
        optimum = search_for_extreme(runs, box, model, goal, budget=budget, seed=seed)
    return replace(optimum, subject=subject_of(spec).with_columns(columns))


def _single_numbers(columns: Columns) -> dict[str, int]:
    """Where each output that is no array lies in a run's row."""
    layout = columns.layout
    if layout is None:
        return {name: place for place, name in enumerate(columns.outputs)}
    parts = zip(layout.outputs, layout.shapes, layout.places, strict=True)
    places = {name: place.start for name, shape, place in parts if not shape}
    if not places:
        raise UserError("every output is an array; have the program return a number to search too")
    return places


def _check_names(names: Sequence[str], columns: Columns, places: Mapping[str, int]) -> None:
    for name in names:
        if name in columns.inputs.ranges:
            raise UserError(f"{name} is an input, and not an output; to limit it, narrow its range")
        if name in columns.outputs and name not in places:
            raise UserError(f"{name} is an array; have the program return a number from it too")


def _chosen_output(requested: str | bool, output_names: Sequence[str]) -> str:
    """The name of the output that the user asked for, by name or with True."""
    if requested is not True:
        return str(requested)
    if len(output_names) > 1:
        raise UserError(f"there are several outputs, so name one: {', '.join(output_names)}")
    return output_names[0]
