import numpy as np
import pytest
from matplotlib.figure import Figure

from surrogatebook.figure_checks import layout_faults, watch

DRAWINGS = {
    "line": lambda axes: axes.plot([0, 1], [0, 1], label="rise"),
    "points": lambda axes: axes.scatter(*[np.linspace(0, 1, 50)] * 2, label="rise"),
    "bars": lambda axes: axes.bar([0, 1], [0.1, 1], label="rise"),
    "band": lambda axes: axes.fill_between([0, 1], [0, 1], label="rise"),
}


def faults_of(figure):
    figure.draw_without_rendering()
    return layout_faults(figure)


@pytest.mark.parametrize("draw", DRAWINGS.values(), ids=DRAWINGS)
def test_a_legend_on_data_is_found(draw):
    axes = Figure().subplots()
    draw(axes)
    axes.axvspan(0, 0.5)
    axes.legend(loc="upper left")
    assert faults_of(axes.figure) == set()
    axes.legend(loc="upper right", borderaxespad=1)
    assert faults_of(axes.figure) == {"the legend of 'rise' lies on data"}


def test_ticks_that_collide_are_reported_once(capsys):
    axes = Figure().subplots()
    watch(axes.figure)
    axes.set_xticks([0, 0.5, 1], ["none", "half", "all"])
    assert faults_of(axes.figure) == set()
    axes.set_xticks([0, 0.02, 1], ["none", "few", "all"])
    for _ in range(2):
        axes.figure.draw_without_rendering()
    assert capsys.readouterr().err == "the ticks 'none' and 'few' collide\n"
