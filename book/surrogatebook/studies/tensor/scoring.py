"""Score a cost model's predictions as Kaufman et al. (2020) do, for each test program apart.

There are two tasks. In the task "fusion", the model predicts the times of different *kernels*, the
compiled pieces of a program. In the task "tile", it ranks the *tiles* of one kernel, which are the
shapes of the pieces in which the kernel may compute its result. The test rows come from
`KernelTimings.split`, and the rows of one kernel share a `group`.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from surrogatelib.core.metrics import kendall_tau, mape
from surrogatelib.tensor.ir.kernels import Kernel

# A kernel that takes this long is "large". The paper reports quicker kernels separately.
_LARGE_MICROSECONDS = 5
# A set of fewer kernels gets no score.
_MIN_KERNELS = 5


def fusion_scores(test: pd.DataFrame, predicted: ArrayLike) -> pd.DataFrame:
    """Score predictions of the times of different kernels.

    Args:
        test: Rows of the task "fusion".
        predicted: Microseconds for each row. A row with NaN is left out.

    Returns:
        For each `program`, one row for its `large` kernels and one for the others. A row has the
        number of `kernels`, their mean absolute percentage error `mape`, and Kendall's rank
        correlation `tau` between their predicted and true times.
    """
    table = _with_predictions(test, predicted)
    is_large = table["microseconds"] >= _LARGE_MICROSECONDS
    scores = []
    for (program, large), rows in table.groupby(["program", is_large], sort=False):
        if len(rows) >= _MIN_KERNELS:
            error = mape(rows["predicted"], rows["microseconds"])
            tau = kendall_tau(rows["predicted"], rows["microseconds"])
            scores.append((program, large, len(rows), error, tau))
    return pd.DataFrame(scores, columns=["program", "large", "kernels", "mape", "tau"])


def tile_scores(test: pd.DataFrame, predicted: ArrayLike) -> pd.DataFrame:
    """Score rankings of tiles.

    Args:
        test: Rows of the task "tile".
        predicted: A score for each row, which is lower for a faster tile. NaN leaves a row out.

    Returns:
        A row for each `program`, with the means of `ranking_scores` over its kernels.
    """
    table = _with_predictions(test, predicted)
    by_kernel = []
    for (program, _group), sweep in table.groupby(["program", "group"], sort=False):
        scores = ranking_scores(sweep["predicted"].to_numpy(), sweep["microseconds"].to_numpy())
        by_kernel.append({"program": program, **scores})
    return pd.DataFrame(by_kernel).groupby("program", sort=False, as_index=False).mean()


def ranking_scores(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Score the ranking of one kernel's tiles, given the score and the true time of each.

    Returns:
        Kendall's rank correlation `tau`, which is 0 where it is undefined, and two slowdowns.
        `top1` is the fraction by which the tile ranked first is slower than the fastest tile.
        `top5` is that fraction for the fastest of the five tiles ranked first.
    """
    times_by_rank = true[np.argsort(predicted, kind="stable")]
    return {
        "tau": float(np.nan_to_num(kendall_tau(predicted, true))),
        "top1": times_by_rank[0] / true.min() - 1,
        "top5": times_by_rank[:5].min() / true.min() - 1,
    }


def _with_predictions(test: pd.DataFrame, predicted: ArrayLike) -> pd.DataFrame:
    return test.assign(predicted=np.asarray(predicted)).dropna(subset="predicted")


def is_chain(kernel: Kernel) -> bool:
    """Whether each of a kernel's operations reads no other operation than the one before it."""
    operations = [node_id for node_id, node in enumerate(kernel.nodes) if node.operands]
    return all(
        set(kernel.nodes[node_id].operands).intersection(operations) == {previous}
        for previous, node_id in pairwise(operations)
    )
