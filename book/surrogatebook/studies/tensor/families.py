"""Choose how far to trust our cost model's network, by leaving whole families of programs out.

A validation program of a familiar family says little about an unfamiliar one, since the network is
good on it anyway. So the training families are dealt into *folds*. Each fold in turn is predicted
by a model that learned only the other families. A split's test rows take no part in this.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from surrogatebook.studies.tensor.scoring import fusion_scores
from surrogatelib.tensor.cost.fallback import Opinions

FOLDS = 3
# The values of `CostModel.reach` to choose from.
REACHES = (0.2, 0.3, 0.45, 0.7, 1.0, 1.5, 2.2, 3.3, 5.0)


def family_of(program: str) -> str:
    """The family of a program, such as "attention" for "attention-3" or "attention-swin"."""
    return program.partition("-")[0]


def family_folds(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """For each fold, yield a split's training and validation rows, with that fold's as "test".

    A kernel that a program outside the fold has too is left out, as in `KernelTimings.split`.
    """
    rows = rows[rows["subset"] != "test"]
    families = rows["program"].map(family_of)
    training_families = list(families[rows["subset"] == "train"].unique())
    other_families = rows["also_in"].map(lambda names: set(map(family_of, names.split())))
    for fold in range(FOLDS):
        held_out = set(training_families[fold::FOLDS])
        kept = set(families) - held_out
        is_held_out = families.isin(held_out)
        is_unseen = other_families.map(kept.isdisjoint)
        relabelled = rows.assign(subset=rows["subset"].mask(is_held_out, "test"))
        yield relabelled[~is_held_out | is_unseen]


def errors_by_reach(trials: list[tuple[pd.DataFrame, Opinions]]) -> pd.Series:
    """For each of the `REACHES`, the mean over some programs of the error on their large kernels.

    Args:
        trials: Rows of the task "fusion", with the opinions of a model that did not learn them.
    """
    rows = pd.concat([rows for rows, _opinions in trials])
    errors = {}
    for reach in REACHES:
        predicted = np.concatenate([opinions.blend(reach) for _rows, opinions in trials])
        errors[reach] = fusion_scores(rows, predicted).query("large")["mape"].mean()
    return pd.Series(errors, name="mape").rename_axis("reach")
