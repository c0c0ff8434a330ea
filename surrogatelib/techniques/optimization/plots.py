"""Plot the progress of a fit, or of a search for an extreme, for the results' reports.

Each function draws on the matplotlib axes that it is given.
"""

from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.metrics import Metric
from surrogatelib.techniques.reporting.style import COLOURS, legend_below, log_axis
from surrogatelib.techniques.reporting.wording import LABEL_WIDTH, wrapped

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# The axis is logarithmic if the greatest output is more than this many times the least.
_RATIO_FOR_A_LOG_AXIS = 30


def plot_milestones(axes: "Axes", history: "pd.DataFrame", metric: Metric, label: str) -> None:
    """Draw the program's validation error against the evaluations that the fit had spent.

    A cross shows the error that a surrogate predicted for the parameters that it led to.

    Args:
        history: `Optimization.history`, which has a row for each result that a stage marked.
        label: What the legend calls the program's error.
    """
    axes.plot(
        history.evaluations,
        100 * history[f"validation_{metric.name}"],
        "o-",
        color=COLOURS["ours"],
        markersize=4,
        label=label,
    )
    promised_errors = history[f"promised_{metric.name}"]
    if promised_errors.notna().any():
        axes.plot(
            history.evaluations,
            100 * promised_errors,
            "x",
            color=COLOURS["other"],
            label="promised by the surrogate, on the fitted rows",
        )
    axes.set(
        xlabel="Evaluations of the program", ylabel=f"Error ({metric.title}, %)", ylim=(0, None)
    )
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params("x", nbins=5, integer=True)
    legend_below(axes, columns=1)


def plot_search(
    axes: "Axes", values: np.ndarray, is_feasible: np.ndarray, maximizes: bool, output_name: str
) -> None:
    """Draw the output of each run of a search for an extreme, and the best feasible one so far."""
    run_numbers = np.arange(1, len(values) + 1)
    # Unlike `maximum` and `minimum`, these ignore the NaN of a failed run.
    better_of_two = np.fmax if maximizes else np.fmin
    best_so_far = better_of_two.accumulate(np.where(is_feasible, values, np.nan))
    is_refused = ~is_feasible & np.isfinite(values)
    marks = {"each run": (is_feasible, ".")}
    if is_refused.any():
        marks = {"feasible": (is_feasible, "."), "breaks a constraint": (is_refused, "x")}
    for label, (shown, marker) in marks.items():
        colour = COLOURS["baseline" if marker == "." else "other"]
        axes.plot(run_numbers[shown], values[shown], marker, color=colour, ms=4, label=label)
    axes.step(run_numbers, best_so_far, where="post", color=COLOURS["ours"], label="best so far")
    axes.set_xlabel("Runs of the program")
    axes.set_ylabel(wrapped(output_name, LABEL_WIDTH), parse_math=False)
    least = np.nanmin(values)
    if least > 0 and np.nanmax(values) > _RATIO_FOR_A_LOG_AXIS * least:
        log_axis(axes.yaxis)
    legend_below(axes)
