"""Answer blocks with intervals, and send those that a surrogate is unsure of to the simulator.

The rule is that of `techniques.analysis.guard_rule`, with a stricter level. A file of hot loops is
much harder than the short blocks that most of the calibration is on.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import take
from surrogatelib.core.program import Inputs
from surrogatelib.techniques.analysis.guard_rule import check_tolerance, doubt_threshold
from surrogatelib.x86.models.surrogate import BlockSurrogate
from surrogatelib.x86.predictions import Predictions

if TYPE_CHECKING:
    from surrogatelib.x86.simulator.builtin import Simulator

# The surrogate answers only if its interval of this level is within the tolerance.
_LEVEL = 0.99
_PLAIN_LLVM_MCA = re.compile(r"llvm-mca (?P<major>\d+)\S* -mcpu=(?P<cpu>\S+) -iterations=100")


@dataclass(frozen=True)
class BlockGuard:
    """A surrogate of blocks that says how sure it is, and that can ask the built-in simulator.

    Args:
        surrogate: A surrogate with error bars, such as any that `load_model` has by name.
        tolerance: A relative error, such as 0.05. A block whose error may be larger is simulated.
            The surrogate must be one of llvm-mca, and not adapted. With None, none is simulated.
        interval: A level, such as 0.9, at which to give each block an interval.

    Example:
        >>> from surrogatelib.x86 import bundled_loops, load_model
        >>> answers = BlockGuard(load_model(), tolerance=0.05)(bundled_loops("test")[:100])
        >>> bool(0 < answers.is_simulated.sum() < 100)
        True
    """

    surrogate: BlockSurrogate
    tolerance: float | None = None
    interval: float | None = None

    def __post_init__(self) -> None:
        # Each of these raises its error now, before any block is read.
        calibration = self.surrogate.block_error_bars.calibration
        if self.interval is not None:
            calibration.rank(self.interval)
        if self.tolerance is not None:
            check_tolerance(self.tolerance)
            _ = self._simulator

    def __call__(self, blocks: Inputs) -> Predictions:
        """Answer each block.

        Args:
            blocks: The blocks, each as bytes.

        Returns:
            The predictions, with `is_simulated` if there is a tolerance, and `interval` if there is
            a level. A simulated block's interval is only its value.
        """
        bars = self.surrogate.block_error_bars
        predictions = self.surrogate.explain(blocks)
        expected = bars.expected_errors(blocks, predictions.values)
        if self.interval is not None:
            interval = bars.intervals(predictions.values, expected, self.interval)
            predictions = replace(predictions, interval=interval)
        if self.tolerance is None:
            return predictions

        is_unsure = expected >= self._largest_expected_error  # never so for a failed block's NaN
        rows = np.flatnonzero(is_unsure)
        simulated = self._simulator(take(blocks, rows))
        no_width = np.column_stack([simulated.values, simulated.values])
        predictions.replace_rows(rows.tolist(), replace(simulated, interval=no_width))
        return replace(predictions, is_simulated=is_unsure)

    @cached_property
    def _largest_expected_error(self) -> float:
        assert self.tolerance is not None
        calibration = self.surrogate.block_error_bars.calibration
        factors = calibration.factors(min(_LEVEL, calibration.highest_level))
        return doubt_threshold(calibration, factors, self.tolerance) / factors.item()

    @cached_property
    def _simulator(self) -> "Simulator":
        """The built-in simulator, with the table of the llvm-mca that the surrogate copies."""
        from surrogatelib.x86.simulator.builtin import Simulator
        from surrogatelib.x86.simulator.loading import load_table_of_llvm

        program = _PLAIN_LLVM_MCA.fullmatch(self.surrogate.provenance.program or "")
        if self.surrogate.is_adapted or not program:
            raise UserError(
                "a tolerance sends blocks to the built-in simulator, so it needs a surrogate of "
                "llvm-mca, and not one that was adapted to timings. Ask for an interval instead"
            )
        return Simulator(load_table_of_llvm(int(program["major"]), program["cpu"]))
