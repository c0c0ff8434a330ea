"""Fine-tune the cost model for this processor, with the library's `adapt`.

The cost model predicts the time of a *kernel*, a compiled piece of a tensor program. The model that
ships with the library learned one processor's timings. This module times a sample of the same
kernels (`dataset.py`) here, and trains the model further on them.
"""

from dataclasses import replace
from pathlib import Path

from surrogatelib.core.errors import UserError
from surrogatelib.core.machine import cpu_name
from surrogatelib.techniques.adaptation.adapt import adapt
from surrogatelib.techniques.adaptation.result import Adaptation
from surrogatelib.techniques.measurements import check_seed
from surrogatelib.tensor.backend.installation import require_halide
from surrogatelib.tensor.backend.measuring import time_kernels
from surrogatelib.tensor.cost.dataset import load_timings
from surrogatelib.tensor.cost.model import CostModel, kernel_examples, load_cost_model
from surrogatelib.tensor.ir.kernels import Kernel

# Fewer kernels would leave too few to validate and test on.
MIN_KERNELS = 700
MAX_KERNELS = 20_000


def adapt_to_host(
    *, kernels: int = 1000, model: str | Path | None = None, seed: int = 0
) -> Adaptation:
    """Time some of the shipped kernels on this processor, and fine-tune the cost model on them.

    It needs Halide. Timings are cached, so a run that was stopped resumes.

    Args:
        kernels: How many kernels to time, from 700 to 20,000. A tenth of them come from test
            programs, and serve only to measure the error before and after.
        model: The folder of the cost model to start from; by default the shipped one.
        seed: Fixes the choice of kernels, and the training.

    Returns:
        The result of `adapt`, whose `surrogate` is the adapted `CostModel`.
    """
    if not MIN_KERNELS <= kernels <= MAX_KERNELS:
        raise UserError(
            f"the number of kernels must be from {MIN_KERNELS} to {MAX_KERNELS:,}; got {kernels}"
        )
    check_seed(seed)
    require_halide()
    original = load_cost_model(model)

    training_kernels, test_kernels = _choose_kernels(kernels, seed)
    microseconds = time_kernels(training_kernels + test_kernels, steady=True)
    training = kernel_examples(training_kernels, microseconds[: len(training_kernels)])
    test = kernel_examples(test_kernels, microseconds[len(training_kernels) :])

    result = adapt(original, training, test=test, from_scratch=False, seed=seed)
    assert isinstance(result.surrogate, CostModel)
    subject = replace(
        result.subject,
        surrogate=f"the cost model of {original.cpu}",
        measurements=f"the times of {kernels:,} kernels on {cpu_name()}",
    )
    return replace(result, subject=subject, surrogate=replace(result.surrogate, cpu=cpu_name()))


def _choose_kernels(count: int, seed: int) -> tuple[list[Kernel], list[Kernel]]:
    """Draw distinct kernels: nine tenths from training programs, and a tenth from test programs."""
    rows = load_timings().split("random").drop_duplicates(["nodes", "tile"])
    shuffled = rows.sample(frac=1, random_state=seed)
    test = list(shuffled.loc[shuffled["subset"] == "test", "kernel"])[: count // 10]
    training = list(shuffled.loc[shuffled["subset"] == "train", "kernel"])[: count - len(test)]
    return training, test
