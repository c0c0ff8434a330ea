"""Train each of the cost models that the book compares, on the rows of `KernelTimings.split`.

A cost model predicts the time of a *kernel*, a compiled piece of a tensor program. Ours is compared
with the methods of Kaufman et al. (2020), on two tasks. The task "fusion" is to predict the times
of different kernels. The task "tile" is to rank a *sweep*, which is one kernel timed with many
tiles (shapes of the pieces in which it is computed). The rows of one kernel share a `group`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from surrogatebook.studies.tensor.families import errors_by_reach, family_folds
from surrogatebook.studies.tensor.paper_networks import (
    PAPER_LAYOUT,
    GraphSage,
    SequenceModel,
    paper_features,
    train_scorer,
)
from surrogatelib.core.examples import Examples
from surrogatelib.core.nn.training import EncodedExamples
from surrogatelib.tensor.cost.fallback import Opinions
from surrogatelib.tensor.cost.features import stack_tables
from surrogatelib.tensor.cost.model import Corrector, CostModel, kernel_examples
from surrogatelib.tensor.cost.roofline import Roofline

# The paper's methods for each task. A network's loss follows its name, and is "mse" by default.
# Our formula has five constants for each kind of kernel, and the paper's has one.
METHODS = {
    "fusion": ("analytical", "analytical, one constant", "LSTM", "GraphSAGE"),
    "tile": ("analytical", "GraphSAGE, mse", "GraphSAGE, hinge", "GraphSAGE, logistic"),
}

# This is subtracted from the logarithms of the times, so that the labels lie around 0.
_TYPICAL_LOG_MICROSECONDS = 4.0


class OurModel(NamedTuple):
    """Our cost model, with the error of each `reach` in the trials that chose its own."""

    model: CostModel
    errors_by_reach: pd.Series


def train_ours(rows: pd.DataFrame, cpu: str, epochs: int, seed: int = 0) -> OurModel:
    """Train our cost model, and choose its `reach` on families that it has not learned.

    The trials are the folds of `families.py` and, for the finished model, the validation rows.

    Args:
        rows: The rows of a split. The training rows are learned, and the validation rows choose
            the epoch.
        cpu: The processor on which they were timed.
        epochs: The number of passes over the training rows.
        seed: Fixes the initial weights and the order of the batches.
    """
    model = train_corrector(rows, cpu, epochs, seed)
    trials = [_trial(model, rows, "validation")]
    for fold in family_folds(rows):
        trials.append(_trial(train_corrector(fold, cpu, epochs, seed), fold, "test"))
    errors = errors_by_reach(trials)
    return OurModel(replace(model, reach=float(errors.idxmin())), errors)


def _trial(model: CostModel, rows: pd.DataFrame, subset: str) -> tuple[pd.DataFrame, Opinions]:
    chosen = rows[(rows["task"] == "fusion") & (rows["subset"] == subset)]
    return chosen, model.opinions(list(chosen["kernel"]))


def train_corrector(rows: pd.DataFrame, cpu: str, epochs: int, seed: int = 0) -> CostModel:
    """Train our network and its formula on both tasks together. The arguments are as above."""
    rows = rows.assign(microseconds=_steady_microseconds(rows))

    def examples_of(subset: str) -> Examples:
        chosen = rows[rows["subset"] == subset]
        return kernel_examples(chosen["kernel"], chosen["microseconds"])

    candidate = Corrector(epochs=epochs, cpu=cpu)
    return candidate.fit(examples_of("train"), examples_of("validation"), seed)


def _steady_microseconds(rows: pd.DataFrame) -> pd.Series:
    """Correct each sweep's times for how fast the machine was while the sweep was timed.

    A sweep's first tile is the default. The task "fusion" has the same kernel and tile, with a
    *steady* time, which is already corrected for drift. The sweep is scaled so that the two agree.
    """
    microseconds = rows["microseconds"]
    fusion_rows = rows[rows["task"] == "fusion"]
    steady = rows["group"].map(fusion_rows.set_index("group")["microseconds"])
    first_of_sweep = microseconds.groupby([rows["task"], rows["group"]]).transform("first")
    # The factor is 1 for a row of "fusion", and for a sweep that has no such row to match.
    correction = (steady / first_of_sweep).fillna(1)
    return microseconds * correction


def train_and_predict(
    rows: pd.DataFrame, task: str, method: str, epochs: int, seed: int = 0
) -> np.ndarray:
    """Train one of the paper's methods on one task, and predict that task's test rows.

    Args:
        rows: The rows of a split.
        task: "fusion" or "tile".
        method: One of the task's `METHODS`.
        epochs: The number of passes over the training rows, for a network.
        seed: Fixes a network's training.

    Returns:
        Microseconds for the test rows, in their order. After a rank loss, only the order of one
        kernel's tiles has a meaning.
    """
    rows = rows[rows["task"] == task]
    training = rows[rows["subset"] == "train"]
    validation = rows[rows["subset"] == "validation"]
    test = rows[rows["subset"] == "test"]
    if method.startswith("analytical"):
        by_cause = method == "analytical"
        formula = Roofline.fit(training["kernel"], training["microseconds"], by_cause)
        return formula.predict(test["kernel"])

    network_name, _, loss = method.partition(", ")
    # Every kernel has equally many rows: 1 in the task "fusion", and a sweep's in the task "tile".
    tiles_per_graph = int(rows["group"].value_counts().max())
    score = train_scorer(
        SequenceModel if network_name == "LSTM" else GraphSage,
        PAPER_LAYOUT._replace(tiles=tiles_per_graph),
        loss=loss or "mse",
        training=_encode(training, tiles_per_graph),
        validation=_encode(validation, tiles_per_graph),
        epochs=epochs,
        seed=seed,
    )
    test_tables, _labels = _encode(test, tiles_per_graph)
    return np.exp(score(test_tables).ravel() + _TYPICAL_LOG_MICROSECONDS)


def _encode(rows: pd.DataFrame, tiles_per_graph: int) -> EncodedExamples:
    """Make one table of features for each kernel's graph, and a label for each of its tiles.

    The tiles of one graph must be in consecutive rows.
    """
    kernels = list(rows["kernel"])
    tables = [
        paper_features(kernels[start : start + tiles_per_graph])
        for start in range(0, len(kernels), tiles_per_graph)
    ]
    labels = np.log(rows["microseconds"].to_numpy()) - _TYPICAL_LOG_MICROSECONDS
    return stack_tables(tables), labels.reshape(-1, tiles_per_graph)
