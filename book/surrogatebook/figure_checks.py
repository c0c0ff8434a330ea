"""Find two faults of layout in a drawn figure: a legend on the data, and ticks that collide.

Where they fall depends on the data, which differ a little between machines. So the build warns of
them, and goes on.
"""

import itertools
import sys
from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox

_LEAST_GAP_POINTS = 2  # between the labels of two ticks on a horizontal axis


def watch(figure: Figure) -> None:
    """Write the figure's faults to standard error when it is drawn. It is a `figure.hooks` hook."""
    reported: set[str] = set()

    def report(_event: object) -> None:
        for fault in sorted(layout_faults(figure) - reported):
            print(fault, file=sys.stderr)
            reported.add(fault)

    figure.canvas.mpl_connect("draw_event", report)


def layout_faults(figure: Figure) -> set[str]:
    """A sentence for each fault in a figure that has been drawn."""
    faults = set()
    panels = [axes for axes in figure.axes if axes.get_visible()]
    for legend, axes in itertools.product(figure.findobj(Legend), panels):
        if legend.get_visible() and _covers_data(legend, axes):
            faults.add(f"the legend of {legend.get_texts()[0].get_text()!r} lies on data")
    for axes in panels:
        for axis in (axes.xaxis, axes.yaxis) if axes.axison else ():
            if pair := next(_colliding_labels(axis), None):
                faults.add(f"the ticks {pair[0]!r} and {pair[1]!r} collide")
    return faults


def _covers_data(legend: Legend, axes: Axes) -> bool:
    box = Bbox.intersection(legend.get_window_extent(), axes.bbox)
    if box is None:
        return False
    for line in axes.lines:
        path = line.get_transform().transform_path(line.get_path())
        is_joined = line.get_linestyle() != "None" and len(path) > 1
        if box.count_contains(path.vertices) or (is_joined and path.intersects_bbox(box, False)):
            return True
    for collection in axes.collections:
        if isinstance(collection, PathCollection):  # the points of a scatter plot
            points = collection.get_offset_transform().transform(collection.get_offsets())
            if box.count_contains(points):
                return True
        else:
            paths = map(collection.get_transform().transform_path, collection.get_paths())
            if any(path.intersects_bbox(box) for path in paths):
                return True
    # A shaded span is a background, and is not placed by the data alone.
    bars = [patch for patch in axes.patches if patch.get_data_transform() == axes.transData]
    return any(
        box.overlaps(each.get_window_extent()) for each in [*bars, *axes.texts, *axes.images]
    )


def _colliding_labels(axis: Axis) -> Iterator[tuple[str, str]]:
    low, high = sorted(axis.get_view_interval())
    labels = [
        tick.label1
        for tick in [*axis.get_major_ticks(), *axis.get_minor_ticks()]
        if axis.get_visible() and low <= tick.get_loc() <= high
    ]
    # The boxes of slanted labels overlap even when their letters do not.
    labels = [label for label in labels if label.get_rotation() % 90 == 0]
    labels = [label for label in labels if label.get_visible() and label.get_text()]
    margin = _LEAST_GAP_POINTS / 72 * axis.axes.figure.dpi
    for first, second in itertools.combinations(labels, 2):
        if first.get_window_extent().padded(margin, -1).overlaps(second.get_window_extent()):
            yield first.get_text(), second.get_text()
