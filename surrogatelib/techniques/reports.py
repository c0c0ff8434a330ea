"""How a technique's result looks in a notebook."""

import base64
import html
import io
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.style import COLOURS, STYLE, log_axis, method_colour

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_POINTS = 1500


def plot_candidates(
    axes: "Axes", table: "pd.DataFrame", max_error: float, chosen: str = ""
) -> None:
    """Draw each candidate's speed against its error, with the bound, and ring the chosen one."""
    for name, row in table.iterrows():
        point = 100 * row.validation_mape, row.speed_up
        axes.plot(*point, "o", color=method_colour(name), markersize=5)
        if name == chosen:
            axes.plot(*point, "o", color=COLOURS["program"], markersize=10, fillstyle="none")
    axes.axvline(100 * max_error, color=COLOURS["bound"], linestyle="--", label="error bound")
    axes.axhline(1, color=COLOURS["program"], linewidth=1, label="the program's speed")
    errors = [*(100 * table.validation_mape), 100 * max_error]
    axes.set_xlim(min(errors) / 1.3, max(errors) * 2.4)
    axes.set_ylim(min(1, *table.speed_up) / 1.5, max(1, *table.speed_up) * 1.8)
    axes.set(xlabel="Validation error (MAPE)", ylabel="Speed-up on one core")
    log_axis(axes.xaxis, "%")
    log_axis(axes.yaxis, "×")
    _name_points(axes, table)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2)


def _name_points(axes: "Axes", table: "pd.DataFrame") -> None:
    """Name each point to the right of its neighbours, moving down a name that would collide."""
    table = table.sort_values("speed_up", ascending=False)
    to_fractions = (axes.transScale + axes.transLimits).transform
    points = to_fractions(table[["validation_mape", "speed_up"]].to_numpy() * [100, 1])
    placed: list[tuple[float, float]] = []
    for name, point in zip(table.index, points, strict=True):
        near = (abs(points - point) < [0.2, 0.12]).all(1)
        x = points[near, 0].max() + 0.05
        y = min(
            [point[1], *(other_y - 0.06 for other_x, other_y in placed if abs(other_x - x) < 0.2)]
        )
        placed.append((x, y))
        line = {
            "arrowstyle": "-",
            "color": "#BBBBBB",
            "linewidth": 0.6,
            "relpos": (0, 0.5),
            "shrinkB": 3,
        }
        backing = {"color": "white", "pad": 0.5}
        axes.annotate(
            name,
            point,
            (x, y),
            "axes fraction",
            arrowprops=line,
            bbox=backing,
            fontsize=8,
            va="center",
        )


def plot_predictions(axes: "Axes", true: np.ndarray, predictions: Mapping[str, np.ndarray]) -> None:
    """Draw two models' predictions against the measurements, the second in front."""
    rows = slice(None, None, len(true) // _MOST_POINTS + 1)
    for (name, values), role in zip(predictions.items(), ("baseline", "ours"), strict=True):
        axes.plot(
            true[rows].ravel(),
            values[rows].ravel(),
            ".",
            color=COLOURS[role],
            markersize=4,
            alpha=0.6,
            label=name,
        )
    ends = [true.min(), true.max()]
    axes.plot(ends, ends, color=COLOURS["program"], linewidth=0.8, label="equal")
    axes.set(xlabel="Measured", ylabel="Predicted")
    if ends[1] > 10 * ends[0] > 0 and all(values.min() > 0 for values in predictions.values()):
        axes.set(xscale="log", yscale="log")
        log_axis(axes.xaxis)
        log_axis(axes.yaxis)
    axes.legend(loc="upper left")


def plot_milestones(axes: "Axes", history: "pd.DataFrame") -> None:
    """Draw the real error against evaluations, beside what each round's surrogate promised."""
    spent = history.evaluations
    axes.plot(
        spent,
        100 * history.validation_mape,
        "o-",
        color=COLOURS["ours"],
        markersize=4,
        label="in the program (validation rows)",
    )
    if history.promised_mape.notna().any():
        axes.plot(
            spent,
            100 * history.promised_mape,
            "x",
            color=COLOURS["bound"],
            label="as the surrogate promised (training rows)",
        )
    axes.set(xlabel="Evaluations of the program", ylabel="Error (MAPE, %)", ylim=(0, None))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params("x", nbins=5)
    axes.legend()


def report_html(
    verdict: str,
    table: "pd.DataFrame",
    columns: Mapping[str, tuple[str, str]],
    draw: Callable[["Axes"], None],
    alt: str,
) -> str:
    """A sentence, a table and a plot, as HTML that needs no other file.

    `columns` gives a title and a format for each column to show.
    """
    import matplotlib
    import pandas as pd
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(5.5, 3.2))
        draw(figure.subplots())
        figure.savefig(picture, format="png")
    shown = pd.DataFrame(
        {title: table[key].map(form.format, "ignore") for key, (title, form) in columns.items()}
    )
    markup = shown.reset_index().to_html(border=0, index=False, na_rep="")
    return (
        f"<p>{html.escape(verdict)}</p>{markup}"
        f'<img alt="{html.escape(alt)}" style="max-width:100%" width="600" '
        f'src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}">'
    )
