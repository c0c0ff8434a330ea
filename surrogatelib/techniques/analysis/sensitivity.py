"""Which inputs matter: Sobol's variance-based sensitivity analysis, run on a surrogate.

An input's *first-order index* is the share of an output's variance that the input causes alone. Its
*total index* also counts its interactions with other inputs, so an input whose total index is near
0 can be fixed at any value. Estimating these takes tens of thousands of runs, which is cheap for a
surrogate. SciPy does it by the method of Saltelli et al. (2010), on a scrambled Sobol sequence.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from surrogatelib.core.errors import Notice, UserError, warn
from surrogatelib.core.io.progress import progress
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.core.surrogate import Surrogate

if TYPE_CHECKING:
    import pandas as pd

INDICES = ("first_order", "total")
MOST_SAMPLES = 2**20

# A bootstrap would take the points to be independent, and so overstate the error of an even sample.
# So the whole estimate is repeated on sequences that are scrambled independently.
_REPEATS = 8
_CONFIDENCE = 0.95
_MOST_FLAGGED_SHARE = 0.05
# An output whose spread is below this share of its size varies only by rounding.
_CONSTANT_SPREAD = 1e-12


def sensitivity(surrogate: Surrogate, *, samples: int = 16_384, seed: int = 0) -> "pd.DataFrame":
    """Estimate the Sobol indices of each input, for each output.

    The inputs are taken to be independent, and spread evenly over their ranges, or over the
    logarithm of a range with that scale. The indices are the surrogate's, so they are the program's
    only as far as the surrogate is accurate. An output that never varies has indices of 0.

    An array's indices are shares of the summed variance of its numbers. An axis is no input: curves
    are compared at equal shares of their own lengths.

    Args:
        surrogate: A surrogate of a numeric program.
        samples: The size of the base sample, which is rounded up to a power of two. The surrogate
            is run on this many rows for each input, and twice more.
        seed: Fixes the sample.

    Returns:
        A table with the columns `output`, `input`, `first_order` and `total`; and
        `first_order_low`, `first_order_high`, `total_low` and `total_high`, the ends of 95%
        intervals for the error of sampling. Within an output, the largest total index comes first.

    Example:
        >>> from surrogatelib import Examples, numeric
        >>> rows = np.random.default_rng(0).uniform(1, 2, (50, 2))
        >>> plane = numeric.Polynomial(2).fit(Examples(rows, rows @ [1, 3]), None, seed=0)
        >>> sensitivity(plane)[["input", "total"]].round(1)
          input  total
        0    x2    0.9
        1    x1    0.1
    """
    if not isinstance(surrogate, Surrogate) or surrogate.columns is None:
        raise UserError("sensitivity needs a surrogate of a numeric program")
    if not 1 <= samples <= MOST_SAMPLES or seed < 0:
        raise UserError(f"need 1 to {MOST_SAMPLES:,} samples, and a seed that is not negative")
    warn(coverage_notices(surrogate))
    return sobol_table(surrogate, surrogate.columns, samples, seed)


def coverage_notices(surrogate: Surrogate) -> list[Notice]:
    """A warning if past runs left much of the box unvalidated, as a grid or related inputs do."""
    box = surrogate.run_box
    masks = surrogate.coverage.unvouched(box, box.sample(256))
    flagged_share = np.any(list(masks.values()), axis=0).mean()
    if flagged_share <= _MOST_FLAGGED_SHARE:
        return []
    text = (
        f"The surrogate was not validated on {flagged_share:.0%} of the inputs that the indices "
        "average over, so they rest on its guesses there."
    )
    return [Notice("unvalidated-region", text)]


def sobol_table(surrogate: Surrogate, columns: Columns, samples: int, seed: int) -> "pd.DataFrame":
    """The table that `sensitivity` describes."""
    import pandas as pd
    from scipy import stats

    samples_each = 2 ** (max(samples // _REPEATS, 2) - 1).bit_length()
    repeats = []
    with progress("sampling", _REPEATS, "repeats") as advance:
        for random in np.random.default_rng(seed).spawn(_REPEATS):
            repeats.append(_indices(surrogate, samples_each, random))
            advance(1)
    means = np.mean(repeats, axis=0)
    half_widths = stats.t.ppf((1 + _CONFIDENCE) / 2, _REPEATS - 1) * stats.sem(repeats, axis=0)

    figures = dict(zip(INDICES, means, strict=True))
    for index, mean, half_width in zip(INDICES, means, half_widths, strict=True):
        figures[f"{index}_low"] = mean - half_width
        figures[f"{index}_high"] = mean + half_width
    input_names = list(surrogate.run_box.ranges)
    tables = []
    for number, output in enumerate(columns.outputs):
        # An index is a share, though its estimate may stray a little beyond 0 or 1.
        shares = {name: values[number].clip(0, 1) for name, values in figures.items()}
        table = pd.DataFrame({"output": output, "input": input_names, **shares})
        tables.append(table.sort_values("total", ascending=False, kind="stable"))
    return pd.concat(tables, ignore_index=True)


def _indices(surrogate: Surrogate, samples: int, random: np.random.Generator) -> np.ndarray:
    """One estimate of the two `INDICES`, of shape (2, n_outputs, n_inputs)."""
    from scipy import stats

    box = surrogate.run_box

    def numbers_at(unit: np.ndarray) -> np.ndarray:
        """SciPy gives a column for each point of the unit cube, and wants a column back."""
        numbers = np.hstack(surrogate.sampled_outputs(box.from_unit(unit.T)))
        if not np.isfinite(numbers).all():
            raise UserError("the surrogate's outputs are not finite everywhere in its ranges")
        # SciPy mishandles a single output of a single input, so one of zeros is added.
        return np.vstack([numbers.T, np.zeros(len(numbers))])

    distributions: list[Any] = [stats.uniform()] * len(box)
    with np.errstate(all="ignore"):
        result = stats.sobol_indices(func=numbers_at, n=samples, dists=distributions, rng=random)
    indices = np.reshape([result.first_order, result.total_order], (2, -1, len(box)))

    by_output = []
    start = 0
    for numbers in surrogate.sampled_outputs(box.from_unit(random.random((samples, len(box))))):
        varies = numbers.std(axis=0) > _CONSTANT_SPREAD * abs(numbers).max(axis=0)
        variances = numbers.var(axis=0)[varies]
        own_indices = indices[:, start : start + len(varies)][:, varies]
        by_output.append(np.einsum("n,kni->ki", variances / variances.sum(), own_indices))
        start += len(varies)
    return np.stack(by_output, axis=1)
