"""How figures look: colour-blind-safe colours with fixed meanings, and matplotlib settings."""

import base64
import io
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The colour of each role in a figure, from Okabe and Ito's palette.
COLOURS = {
    "program": "#000000",
    "ours": "#0072B2",
    "paper": "#D55E00",
    "measured": "#009E73",
    "baseline": "#999999",
    "bound": "#CC79A7",
    "other": "#E69F00",
}

# A line that names no colour has no role, so it takes one that no role has: indigo, olive, wine,
# teal, brown or violet.
_LINE_COLOURS = ["#332288", "#999933", "#882255", "#44AA99", "#8C510A", "#9970D0"]

STYLE: dict[Any, Any] = {
    "figure.figsize": (6.8, 3.6),
    "figure.dpi": 130,
    "figure.constrained_layout.use": True,
    "figure.facecolor": "white",
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "axes.prop_cycle": f"cycler(color={_LINE_COLOURS})",
}


def log_axis(axis: Any, unit: str = "") -> None:
    """Make an axis logarithmic, with plain numbers for ticks. Call it once the data are drawn.

    Args:
        axis: The `xaxis` or the `yaxis` of matplotlib axes.
        unit: What follows each tick's number, such as `%`.
    """
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    from surrogatelib.techniques.reporting.layout import SpacedLocator

    if axis.axis_name == "x":
        axis.axes.set_xscale("log")
    else:
        axis.axes.set_yscale("log")
    low, high = axis.get_view_interval()
    axis.set_major_locator(SpacedLocator(LogLocator(subs=_ticks_in_a_decade(low, high))))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}{unit}"))
    axis.set_minor_formatter(NullFormatter())


def _ticks_in_a_decade(low: float, high: float) -> tuple[int, ...]:
    """The fewer decades an axis spans, the more ticks each gets."""
    if high < 10 * low:
        return (1, 2, 3, 5, 7)
    if high < 200 * low:
        return (1, 2, 5)
    return (1,)


def legend_below(axes: "Axes", columns: int = 3) -> None:
    """Put the legend under the label of the horizontal axis, where it can hide no data."""
    label_lines = axes.get_xlabel().count("\n") + 1
    axes.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=2.2 + 1.2 * label_lines,  # in font sizes, for the ticks and the label
        ncols=columns,
        columnspacing=1.2,
        handletextpad=0.5,
    )


def data_url(figure: "Figure", **options: Any) -> str:
    """A figure as an address that holds its PNG image. The options are those of `savefig`."""
    image = io.BytesIO()
    figure.savefig(image, format="png", **options)
    return image_url(image.getvalue(), "image/png")


def image_url(image: bytes, media_type: str) -> str:
    """An address that holds an image."""
    return f"data:{media_type};base64,{base64.b64encode(image).decode()}"
