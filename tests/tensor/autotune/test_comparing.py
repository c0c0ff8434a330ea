"""What `tune` says of its rivals, on made-up times."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from surrogatelib.tensor import SideBySide, Tuning

OURS = np.array([100, 101, 99, 100, 102, 98, 100.0])
STEADY = np.array([1, 1.01, 0.99, 1, 1, 1.01, 0.99])
ERRATIC = np.array([0.7, 1.5, 1, 1.6, 0.8, 1.1, 0.9])


def side_by_side(onnx_runtime):
    columns = {"default": 2 * OURS, "tuned": OURS, "eager PyTorch": 3 * OURS}
    if onnx_runtime is not None:
        columns["ONNX Runtime"] = onnx_runtime
    return SideBySide(rounds=pd.DataFrame(columns), processor_share=1.0)


@pytest.mark.parametrize(
    ("onnx_runtime", "sentence"),
    [
        (1.5 * OURS * STEADY, "It is 1.50× as fast as ONNX Runtime (150.0 µs)."),
        (0.5 * OURS * STEADY, "It is slower than ONNX Runtime (50.0 µs), and takes 2.00× as long."),
        (OURS * STEADY, "It is about as fast as ONNX Runtime"),
        (OURS * ERRATIC, "too noisy to tell whether it is faster than ONNX Runtime"),
        (None, "could not be exported to ONNX Runtime"),
    ],
)
def test_the_verdict_claims_only_what_the_rounds_show(onnx_runtime, sentence):
    unused = dict.fromkeys(["program", "kernels", "default_kernels", "difference", "search"])
    verdict = Tuning(times=side_by_side(onnx_runtime), **unused).verdict
    assert sentence in verdict
    assert "3.00× as fast as eager PyTorch (300.0 µs)" in verdict


def test_the_interval_is_that_of_a_paired_t_test_on_the_logarithms():
    ratio = side_by_side(OURS * ERRATIC).ratio("tuned", "ONNX Runtime")
    interval = stats.ttest_rel(np.log(OURS), np.log(OURS * ERRATIC)).confidence_interval()
    assert [ratio.low, ratio.high] == pytest.approx(np.exp(interval))
