"""`surrogatelib.guard`, on a function, a spec or another numeric program."""

from typing import Any

from surrogatelib.api.programs import as_spec
from surrogatelib.core.errors import UserError
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.numeric.guarding.fallback import Fallback
from surrogatelib.numeric.guarding.guard import Guard
from surrogatelib.numeric.programs.base import NumericProgram
from surrogatelib.numeric.programs.wrapping import with_columns_of
from surrogatelib.techniques.measurements import check_seed


def guard(
    surrogate: Surrogate,
    program: Any,
    *,
    tolerance: float,
    workers: int | None = None,
    seed: int = 0,
) -> Guard:
    """Answer from the surrogate where it is sure to be within a tolerance, and else by the program.

    The program runs for an input that the surrogate flags, that is near where runs failed, or whose
    error bar is too wide, as it is beside a jump. On inputs like those that the surrogate was
    tested on, few answers are then beyond the tolerance: see `Guard.risk`.

    The runs of a spec, or of a `numeric.Function` with a `version`, go to the cache. The next
    `compile` of that program's ranges trains on them too, unless it is noisy.

    Args:
        surrogate: A surrogate of a numeric program, from `compile` or `adapt`.
        program: A function, a numeric program or the path of a spec file. Five runs first check
            that it still agrees with the surrogate.
        tolerance: The error that each output of each row may have, in the surrogate's metric. For
            MAPE, 0.05 is 5%.
        workers: How many runs go at once. By default a Python function runs in this process, and a
            spec has a worker for each core.
        seed: Fixes the random numbers of a Python or C function.

    Example:
        >>> import surrogatelib
        >>> from surrogatelib.numeric import Polynomial
        >>> def area(width, height):
        ...     return width * height
        >>> ranges = {"width": (1, 4), "height": (1, 5)}
        >>> result = surrogatelib.compile(area, ranges, [Polynomial(2)], max_error=0.01, workers=0)
        >>> guarded = guard(result.surrogate, area, tolerance=0.05)
        >>> guarded.answer({"width": [2, 40], "height": 3}).sources.tolist()
        ['surrogate', 'program']
        >>> guarded(width=40, height=3)
        120.0
    """
    if not isinstance(surrogate, Surrogate) or surrogate.columns is None:
        raise UserError(
            "a guard needs a surrogate of a numeric program, such as `result.surrogate`"
        )
    check_seed(seed)
    runnable = with_columns_of(as_spec(program).program, surrogate)
    if not isinstance(runnable, NumericProgram):
        raise UserError("a guard must run the program, so it needs a function, a command or C")
    if workers is None and runnable.can_run_in_process:
        workers = 0
    if workers == 0 and not runnable.can_run_in_process:
        raise UserError("only a function given from Python can run with 0 workers")

    fallback = Fallback(runnable, surrogate.columns, surrogate.coverage.constants, workers, seed)
    guarded = Guard(surrogate, fallback, tolerance)
    guarded.check_program()
    return guarded
