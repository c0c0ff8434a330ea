"""How a technique's result looks in a notebook."""

import base64
import html
import io
from collections.abc import Callable
from typing import TYPE_CHECKING

from surrogatelib.core.style import COLOURS, STYLE, log_axis, method_colour

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_COLUMNS = {
    "weights": ("weights", "{:,}"),
    "validation_mape": ("validation MAPE", "{:.2%}"),
    "test_mape": ("test MAPE", "{:.2%}"),
    "inputs_per_second": ("inputs a second", "{:,.0f}"),
    "speed_up": ("speed-up", "{:,.1f}×"),
}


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


def report_html(
    verdict: str, table: "pd.DataFrame", draw: Callable[["Axes"], None], alt: str
) -> str:
    """A sentence, a table and a plot, as HTML that needs no other file."""
    import matplotlib
    import pandas as pd
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(5.5, 3.2))
        draw(figure.subplots())
        figure.savefig(picture, format="png")
    shown = pd.DataFrame(
        {title: table[key].map(form.format) for key, (title, form) in _COLUMNS.items()}
    )
    return (
        f"<p>{html.escape(verdict)}</p>{shown.reset_index().to_html(border=0, index=False)}"
        f'<img alt="{html.escape(alt)}" style="max-width:100%" width="600" '
        f'src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}">'
    )
