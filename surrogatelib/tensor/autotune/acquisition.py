"""Decide which change to time next, by the time that it may save for each kernel to compile.

The local search in `search.py` has many small changes to its best configuration, and time to try
only a few. A change replaces some of the program's *kernels*, its compiled pieces. Kernels with the
same graph differ only in their *tile*, the shape of the pieces in which they compute their result,
or in their block of registers. Compiling new kernels is the main cost of trying a change.

The score is an acquisition function, as in Bayesian optimization. A kernel that has been timed
counts with its measured time. Any other counts with the model's prediction, adjusted in two ways:

1. It is scaled by the ratio of measured to predicted time for the most similar timed kernels.
2. It is lowered a little, so that the search also tries what only might be a gain. That optimism
   shrinks as more tiles of the same kernel are timed.
"""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from surrogatelib.tensor.autotune.cached_model import CachedCostModel
from surrogatelib.tensor.autotune.moves import Change
from surrogatelib.tensor.backend.hardware import HardwareEvaluator
from surrogatelib.tensor.ir.fusion import Configuration, kernels_of
from surrogatelib.tensor.ir.graph import Nodes
from surrogatelib.tensor.ir.kernels import Kernel

# A kernel may be this fraction faster than predicted, which is about the model's error.
_OPTIMISM = 0.08
# The cost of a change is its number of new kernels, but at least this. So a gain that needs nothing
# compiled is ranked first, and there is no division by zero.
_MIN_COMPILING_COST = 0.01
# Only this many changes are kept after the first ranking, so that ranking them again is quick.
_MAX_CHANGES = 400


def by_acquisition(
    best: Configuration, changes: list[Change], model: CachedCostModel, hardware: HardwareEvaluator
) -> Iterator[Change]:
    """Yield some changes to `best`, the most promising first, while there is time.

    The caller times each before it asks for the next. A new timing corrects the estimates for
    similar kernels, so the remaining changes are then ranked again.
    """
    best_kernels = list(kernels_of(hardware.graph, best).values())
    # This call only fills the model's cache, since one large batch is faster than many small ones.
    model.predict([kernel for change in changes for kernel in change.added])
    program_ratio = hardware.total_microseconds(best_kernels) / sum(model.predict(best_kernels))

    while changes and hardware.has_time_left:
        kernel_ratios = _kernel_ratios(model, hardware)
        acquisition = _Acquisition(model, hardware, program_ratio, kernel_ratios)
        # The best is last, where `pop` takes it.
        changes = sorted(changes, key=acquisition.score)[-_MAX_CHANGES:]
        # A change whose kernels have all been timed is not run, and so leaves the ranking valid.
        spent_at_ranking = hardware.spent_seconds
        while changes and hardware.spent_seconds == spent_at_ranking:
            yield changes.pop()


def _kernel_ratios(model: CachedCostModel, hardware: HardwareEvaluator) -> dict[Nodes, list[float]]:
    """For each kernel's graph, the measured time over the predicted time of each timed tile."""
    timed = list(hardware.samples)
    ratios: dict[Nodes, list[float]] = {}
    for kernel, predicted in zip(timed, model.predict(timed), strict=True):
        ratios.setdefault(kernel.nodes, []).append(hardware.kernel_microseconds(kernel) / predicted)
    return ratios


@dataclass(frozen=True)
class _Acquisition:
    """Scores changes by what is known so far. A *ratio* is a measured time over a predicted time.

    Fields:
        model: Predicts the times of kernels.
        hardware: Holds the times that have been measured.
        program_ratio: The ratio of the best configuration as a whole.
        kernel_ratios: The ratios of the tiles that have been timed, for each kernel's graph.
    """

    model: CachedCostModel
    hardware: HardwareEvaluator
    program_ratio: float
    kernel_ratios: dict[Nodes, list[float]]

    def score(self, change: Change) -> float:
        """The microseconds that a change may save per kernel to compile. A loss is negative."""
        untimed = [kernel for kernel in change.added if kernel not in self.hardware.samples]
        timed = [kernel for kernel in change.added if kernel in self.hardware.samples]
        saving = self.hardware.total_microseconds(change.dropped)
        fallback_ratio = self._ratio_near(change.dropped)
        for kernel, predicted in zip(untimed, self.model.predict(untimed), strict=True):
            ratios = self.kernel_ratios.get(kernel.nodes, [])
            ratio = statistics.median(ratios) if ratios else fallback_ratio
            optimism = _OPTIMISM / math.sqrt(1 + len(ratios))
            saving -= predicted * ratio * (1 - optimism)
        saving -= self.hardware.total_microseconds(timed)
        if saving <= 0:
            return saving
        return saving / max(len(set(untimed)), _MIN_COMPILING_COST)

    def _ratio_near(self, dropped: list[Kernel]) -> float:
        """Guess the ratio of a new kernel's graph, none of whose tiles has been timed.

        The guess is the geometric mean of the program's ratio and the replaced kernels' ratio.
        """
        if not dropped:
            return self.program_ratio
        measured = self.hardware.total_microseconds(dropped)
        predicted = sum(self.model.predict(dropped))
        return math.sqrt(self.program_ratio * measured / predicted)
