"""The claims of Kaufman et al. (2020), on a learned cost model and an autotuner that uses it."""

from functools import partial

import numpy as np
import pandas as pd

from surrogatebook.claims.claim import KAUFMAN, Claim
from surrogatebook.claims.rule import AtMost, Difference, Ratio
from surrogatebook.estimates import Estimate, bootstrap, geometric_mean_of_runs
from surrogatebook.records import read_record

_RANK_LOSSES = ["GraphSAGE, hinge", "GraphSAGE, logistic"]
_PAPERS_FORMULA = "analytical, one constant"
_GUIDED = "model and hardware"


def errors_by_program(split: str) -> pd.DataFrame:
    """The MAPE on kernels of 5 µs or more, with a row for a program and a column for a method.

    On the random split, that of each of the paper's networks is the mean over three seeds.
    """
    record = read_record("cost-model")
    errors = record["fusion"].loc[split].query("large").pivot_table("mape", "program", "method")
    if split == "random":
        errors.update(record["shapes"].loc["all"].pivot_table("mape", "program", "method"))
    return errors


def _median_error() -> Estimate:
    return bootstrap(np.median, errors_by_program("random")["GraphSAGE"], unit="test programs")


def _error_over_graphsage(method: str, split: str) -> Estimate:
    """The ratio of two medians over programs, as the paper takes it."""
    errors = errors_by_program(split)
    return bootstrap(
        lambda rival, graphsage: np.median(rival) / np.median(graphsage),
        errors[method],
        errors["GraphSAGE"],
        unit="test programs",
    )


def _lead_of_rank_losses(method: str) -> Estimate:
    """Their median τ on tiles, averaged over the two losses, less another method's."""
    taus = read_record("cost-model")["tile"].loc["random"].pivot_table("tau", "program", "method")

    def lead(hinge: np.ndarray, logistic: np.ndarray, other: np.ndarray) -> float:
        return (np.median(hinge) + np.median(logistic)) / 2 - np.median(other)

    columns = [taus[name] for name in (*_RANK_LOSSES, method)]
    return bootstrap(lead, *columns, unit="test programs")


def _best_speed_ups() -> pd.DataFrame:
    """Each program's best run, as in the paper. The columns are (start, method)."""
    runs = read_record("autotuning")["runs"]
    return runs.pivot_table("speed_up", "program", ["start", "method"], aggfunc="max")


def _gain_from_the_model(start: str) -> Estimate:
    best = _best_speed_ups()[start]
    return geometric_mean_of_runs(best[_GUIDED] / best["hardware"], "programs")


def _gap_to_the_best_known() -> Estimate:
    best = _best_speed_ups()
    slowdowns = best.max(axis="columns") / best["default", _GUIDED]
    return geometric_mean_of_runs(slowdowns, "programs").transformed(lambda ratio: ratio - 1)


_cost_model_claim = partial(
    Claim,
    paper=KAUFMAN,
    chapter="cost-model",
    differences=(
        "Halide on one CPU thread; 20,000 timings a task; no tuning. Errors on the random split "
        "are means over three seeds, and the rest have one."
    ),
)
_autotuning_claim = partial(
    Claim,
    paper=KAUFMAN,
    label="Figure 4",
    chapter="autotuning",
    anchor="sec-autotuning-does-the-model-help",
    differences=(
        "Halide on one CPU thread. The best of five runs of ten seconds, in place of twenty of "
        "five minutes. The model is ours, not GraphSAGE. Tiles are tuned too, and the model ranks "
        "changes to the winner. The best known is the best of these runs and of one longer search, "
        "where the paper's is from four hours of hardware."
    ),
)
_MORE_PROGRAMS = "It would take more than six programs, and twenty runs of each."

CLAIMS = (
    _cost_model_claim(
        label="Table 2",
        anchor="sec-cost-model-predicting-a-kernel",
        statement="GraphSAGE's median error, on kernels of 5 µs or more",
        published="13.9%",
        expectation=AtMost(0.139),
        is_absolute=True,
        measure=_median_error,
        form="{:.1%}",
    ),
    _cost_model_claim(
        label="Table 2",
        anchor="sec-cost-model-predicting-a-kernel",
        statement="The LSTM's error over GraphSAGE's",
        published="1.91×",
        expectation=Ratio(1.91),
        measure=partial(_error_over_graphsage, "LSTM", "random"),
        form="{:.2f}×",
        remark=(
            "The LSTM is level with GraphSAGE even on kernels that are not chains. Ours have "
            "at most 24 operations, and we have a ten-thousandth of the paper's."
        ),
    ),
    _cost_model_claim(
        label="Table 2",
        anchor="sec-cost-model-predicting-a-kernel",
        statement="The analytical model's error over GraphSAGE's",
        published="1.72×",
        expectation=Ratio(1.72),
        measure=partial(_error_over_graphsage, _PAPERS_FORMULA, "random"),
        form="{:.2f}×",
        remark=(
            "The formula has one constant for each kind of kernel, as the paper's has. GraphSAGE "
            "had far fewer kernels than in the paper, and twelve test programs are few."
        ),
    ),
    _cost_model_claim(
        label="Section 6.1",
        anchor="unfamiliar-families",
        statement="The analytical model's error over GraphSAGE's, on dissimilar programs",
        published="0.40×",
        expectation=Ratio(0.40),
        measure=partial(_error_over_graphsage, _PAPERS_FORMULA, "dissimilar"),
        form="{:.2f}×",
    ),
    _cost_model_claim(
        label="Table 3",
        anchor="sec-cost-model-ranking-tiles",
        statement="On tiles, τ with a rank loss less τ with squared error",
        published="+0.04",
        expectation=Difference(0.04),
        measure=partial(_lead_of_rank_losses, "GraphSAGE, mse"),
        form="{:+.3f}",
    ),
    _cost_model_claim(
        label="Table 3",
        anchor="sec-cost-model-ranking-tiles",
        statement="On tiles, GraphSAGE's τ less the analytical model's",
        published="-0.07",
        expectation=Difference(-0.07),
        measure=partial(_lead_of_rank_losses, "analytical"),
        form="{:+.3f}",
    ),
    _autotuning_claim(
        statement="Speed from model and hardware over hardware alone, from the default",
        published="1.02× (and up to 1.19× over the default itself)",
        expectation=Ratio(1.02),
        measure=partial(_gain_from_the_model, "default"),
        form="{:.3f}×",
        remark=_MORE_PROGRAMS,
    ),
    _autotuning_claim(
        statement="Speed from model and hardware over hardware alone, from a random start",
        published="1.08×",
        expectation=Ratio(1.08),
        measure=partial(_gain_from_the_model, "random"),
        form="{:.3f}×",
        remark=_MORE_PROGRAMS,
    ),
    _autotuning_claim(
        statement="How much slower the model's winner is than the best known",
        published="1%",
        expectation=AtMost(0.01),
        measure=_gap_to_the_best_known,
        form="{:.2%}",
        remark=_MORE_PROGRAMS,
    ),
)
