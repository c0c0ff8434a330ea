"""The analytical cost model: the counts of `work.py`, calibrated for each kind of kernel.

`work.py` counts the cycles of a *kernel*, a compiled piece of a tensor program. This module fits
the factors that turn those counts into measured time. It is the baseline with which the book
compares the learned cost models, and ours falls back on it (`fallback.py`).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surrogatelib.tensor.cost.work import CALL_CYCLES, KERNEL_KINDS, count_work, kernel_kind
from surrogatelib.tensor.ir.kernels import Kernel

# Cycles have five causes: the call, the loops, arithmetic, gathering and memory.
_CAUSES = 5
# If a kind has fewer kernels than this, its constants are fitted to the kernels of all kinds.
_MIN_KERNELS_OF_A_KIND = 50
# The fit starts from a clock of about 3 GHz.
_FIRST_MICROSECONDS_PER_CYCLE = 3e-4
# The logarithm of a constant may move this far from that first guess.
_MAX_LOG_CHANGE = 5
# The loss is robust to outliers: beyond this error, it grows linearly and not quadratically.
_OUTLIER_LOG_ERROR = 0.05


@dataclass(frozen=True)
class Roofline:
    """An analytical cost model, after the roofline of Williams et al. (2009).

    It takes the cycles that `count_work` gives for each of five causes, and turns them into time
    with a constant for each cause and each `kernel_kind`. Make one with `Roofline.fit`.

    Fields:
        log_cycle_microseconds: The logarithm of the microseconds of one counted cycle, of shape
            (n_kinds, n_causes).
    """

    log_cycle_microseconds: np.ndarray

    @classmethod
    def fit(
        cls, kernels: Sequence[Kernel], microseconds: np.ndarray, by_cause: bool = True
    ) -> "Roofline":
        """Calibrate the constants by robust least squares on the logarithm of the time.

        Args:
            kernels: Kernels that have been timed.
            microseconds: Their times, of shape (n_kernels,).
            by_cause: Give each cause its own constant. Otherwise a kind of kernel has only one, as
                in Kaufman et al. (2020).
        """
        cycles = _cycles_by_cause(kernels)
        kinds = _kind_numbers(kernels)
        microseconds = np.asarray(microseconds)
        constants = []
        for kind in range(len(KERNEL_KINDS)):
            is_of_kind = kinds == kind
            chosen = is_of_kind if is_of_kind.sum() >= _MIN_KERNELS_OF_A_KIND else slice(None)
            constants.append(_calibrate(cycles[chosen], microseconds[chosen], by_cause))
        return cls(np.array(constants))

    def predict(self, kernels: Sequence[Kernel]) -> np.ndarray:
        """The microseconds of one call of each kernel, of shape (n_kernels,)."""
        constants = self.log_cycle_microseconds[_kind_numbers(kernels)]
        return _microseconds(_cycles_by_cause(kernels), constants)


def _cycles_by_cause(kernels: Sequence[Kernel]) -> np.ndarray:
    """Count each kernel's cycles, as an array of shape (n_kernels, n_causes)."""
    rows = []
    for kernel in kernels:
        work = count_work(kernel)
        loop_cycles = work.overhead - CALL_CYCLES
        rows.append([CALL_CYCLES, loop_cycles, work.arithmetic, work.gathering, work.memory])
    return np.array(rows)


def _kind_numbers(kernels: Sequence[Kernel]) -> np.ndarray:
    return np.array([KERNEL_KINDS.index(kernel_kind(kernel)) for kernel in kernels])


def _microseconds(cycles: np.ndarray, log_constants: np.ndarray) -> np.ndarray:
    """The formula of `KernelWork.cycles`, with each cause scaled by its constant."""
    call, loops, arithmetic, gathering, memory = (cycles * np.exp(log_constants)).T
    return call + loops + np.hypot(arithmetic + gathering, memory)


def _calibrate(cycles: np.ndarray, microseconds: np.ndarray, by_cause: bool) -> np.ndarray:
    """Fit the logarithm of each cause's constant to these kernels, or of one for all causes."""
    from scipy.optimize import least_squares

    def log_errors(log_constants: np.ndarray) -> np.ndarray:
        return np.log(_microseconds(cycles, log_constants) / microseconds)

    first_guess = np.log(np.full(_CAUSES if by_cause else 1, _FIRST_MICROSECONDS_PER_CYCLE))
    bounds = (first_guess - _MAX_LOG_CHANGE, first_guess + _MAX_LOG_CHANGE)
    fit = least_squares(
        log_errors, first_guess, bounds=bounds, loss="soft_l1", f_scale=_OUTLIER_LOG_ERROR
    )
    return np.resize(fit.x, _CAUSES)
