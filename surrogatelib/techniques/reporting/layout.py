"""Place the text of a plot so that none of it collides: ticks, and the names of points.

This module imports matplotlib, which is slow, so its users import it only when they draw.
"""

import itertools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.ticker import AutoLocator, Locator
from matplotlib.transforms import Bbox

# All lengths here are in points.
_POINTS_PER_INCH = 72
_LINE_SPACING = 1.25
_GAP_BETWEEN_TICKS = 6
_NAME_FONT_SIZE = 8
_MARKER_RADIUS = 6
_GAPS_BEFORE_A_NAME = (12, 30, 60)
_MOST_LINES_FROM_A_POINT = 8
# Names are placed before the figure is laid out, which may leave the axes this much smaller.
_LEAST_SHARE_AFTER_LAYOUT = 0.88


@lru_cache(maxsize=1024)  # one drawing asks for its ticks many times
def text_size(text: str, font_size: float) -> tuple[float, float]:
    """The width and the height of some lines of plain text."""
    font = FontProperties(size=font_size)
    lines = text.split("\n")
    with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
        sizes = [text_to_path.get_text_width_height_descent(line, font, False) for line in lines]
    return max(width for width, _, _ in sizes), len(lines) * _LINE_SPACING * font_size


class SpacedLocator(Locator):
    """The ticks of another locator, without those whose labels would touch a neighbour's.

    Matplotlib guesses how many labels fit. This measures them, each time that the axis is drawn.
    """

    def __init__(self, locator: Locator) -> None:
        self._locator = locator

    def __call__(self) -> Sequence[float]:
        """The ticks that are in view and have room. Powers of ten come first on a log scale."""
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        margin = 1e-10 * (high - low)
        ticks = [tick for tick in self._locator() if low - margin <= tick <= high + margin]
        spans = dict(zip(ticks, self._label_spans(ticks), strict=True))
        if axis.get_scale() == "log":
            ticks = sorted((tick for tick in ticks if tick > 0), key=_is_between_decades)
        kept: list[float] = []
        for tick in ticks:
            start, end = spans[tick]
            if all(end <= spans[other][0] or spans[other][1] <= start for other in kept):
                kept.append(tick)
        return sorted(kept)

    def _label_spans(self, ticks: list[float]) -> Iterator[tuple[float, float]]:
        """Where each tick's label starts and ends along the axis."""
        axis: Any = self.axis
        dimension = "xy".index(axis.axis_name)
        pixels = axis.axes.transData.transform(np.column_stack([ticks, ticks]))[:, dimension]
        places = pixels * _POINTS_PER_INCH / axis.figure.dpi
        font_size = axis.majorTicks[0].label1.get_fontsize()
        gap = _GAP_BETWEEN_TICKS if axis.axis_name == "x" else 0
        for place, label in zip(places, axis.major.formatter.format_ticks(ticks), strict=True):
            reach = (text_size(label, font_size)[dimension] + gap) / 2
            yield place - reach, place + reach

    def set_axis(self, axis: Any) -> None:
        """Attach both locators to the axis."""
        super().set_axis(axis)
        self._locator.set_axis(axis)

    def set_params(self, **options: Any) -> None:
        """Pass the options on to the other locator."""
        self._locator.set_params(**options)

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        """Widen an empty interval, as the other locator does."""
        return self._locator.nonsingular(v0, v1)

    def view_limits(self, vmin: float, vmax: float) -> tuple[float, float]:
        """The limits that the other locator chooses."""
        return self._locator.view_limits(vmin, vmax)


def _is_between_decades(tick: float) -> bool:
    return not round(math.log10(tick), 6).is_integer()


def space_ticks(figure: Figure) -> None:
    """Give a `SpacedLocator` to each axis whose ticks matplotlib chooses."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            locator = axis.get_major_locator()
            if isinstance(locator, AutoLocator):
                axis.set_major_locator(SpacedLocator(locator))


def name_points(axes: Axes, points: Mapping[str, tuple[float, float]]) -> None:
    """Write each point's name in the nearest free place. Call it once the limits are set."""
    inches = np.array(axes.bbox.size) / axes.figure.dpi
    size = _LEAST_SHARE_AFTER_LAYOUT * _POINTS_PER_INCH * inches
    to_fractions = (axes.transScale + axes.transLimits).transform
    places = {name: size * to_fractions(point) for name, point in points.items()}
    places = {name: place for name, place in places.items() if np.isfinite(place).all()}
    markers = [Bbox([place, place]).padded(_MARKER_RADIUS) for place in places.values()]
    plot = _Occupancy(Bbox.from_bounds(0, 0, *size), markers)
    for line in axes.lines:
        if line.get_linestyle() != "None":  # such as a bound, which crosses the whole plot
            fractions = (line.get_transform() - axes.transAxes).transform(line.get_xydata())
            plot.lines.append(Path(size * fractions))

    for name in sorted(places, key=lambda name: -places[name][1]):
        box = plot.take_best(
            places[name], _boxes_near(places[name], *text_size(name, _NAME_FONT_SIZE))
        )
        _, nearest_edge = _leader_ends(places[name], box)
        is_on_right = box.x0 > places[name][0]
        leader_line = {
            "arrowstyle": "-",
            "color": "#BBBBBB",
            "linewidth": 0.6,
            "relpos": (0 if is_on_right else 1, 0.5),
            "shrinkB": 3,
        }
        axes.annotate(
            name,
            xy=points[name],
            xytext=tuple(nearest_edge / size),
            textcoords="axes fraction",
            arrowprops=leader_line,
            bbox={"color": "white", "pad": 0},
            fontsize=_NAME_FONT_SIZE,
            ha="left" if is_on_right else "right",
            va="center",
            parse_math=False,
        )


def _boxes_near(point: np.ndarray, width: float, height: float) -> Iterator[Bbox]:
    """The places that a name could take, from the best to the worst."""
    x, y = point
    line = _LINE_SPACING * _NAME_FONT_SIZE + 1
    steps = sorted(range(-_MOST_LINES_FROM_A_POINT, _MOST_LINES_FROM_A_POINT + 1), key=abs)
    offsets = itertools.product(_GAPS_BEFORE_A_NAME, (step * line for step in steps))
    for gap, rise in sorted(offsets, key=lambda offset: math.hypot(*offset)):
        for left in (x + gap, x - gap - width):
            yield Bbox.from_bounds(left, y + rise - height / 2, width, height)


def _leader_ends(point: np.ndarray, box: Bbox) -> np.ndarray:
    """The point, and the middle of the nearer side of its name."""
    side = box.x0 if box.x0 > point[0] else box.x1
    return np.array([point, [side, box.intervaly.mean()]])


@dataclass
class _Occupancy:
    """What a plot already holds: the boxes of its markers and names, and its lines."""

    frame: Bbox
    boxes: list[Bbox]
    lines: list[Path] = field(default_factory=list)

    def take_best(self, point: np.ndarray, options: Iterator[Bbox]) -> Bbox:
        """Take the first box with no faults for a point's name, or else the least faulty."""
        scored = []
        for box in options:
            faults = self._faults(point, box)
            scored.append((faults, box))
            if not any(faults):
                break
        _, best = min(scored, key=lambda pair: pair[0])
        self.boxes.append(best)
        self.lines.append(Path(_leader_ends(point, best)))
        return best

    def _faults(self, point: np.ndarray, box: Bbox) -> tuple[int, ...]:
        """How many faults of each kind a name would have there, with the worst kind first."""
        leader = Path(_leader_ends(point, box))
        others = [other for other in self.boxes if not other.contains(*point)]
        return (
            2 - self.frame.count_contains(box.get_points()),
            box.count_overlaps(self.boxes),
            sum(line.intersects_bbox(box, filled=False) for line in self.lines),
            sum(leader.intersects_bbox(other, filled=False) for other in others),
            sum(leader.intersects_path(line, filled=False) for line in self.lines),
        )
