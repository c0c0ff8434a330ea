"""A figure with a slider. Every frame is drawn in advance, so it needs no server or network."""

from collections.abc import Callable, Sequence
from typing import Any

import jinja2
import matplotlib.pyplot as plt
from IPython.display import HTML, display
from matplotlib.figure import Figure

from surrogatelib.techniques.reporting.style import data_url

_TEMPLATE = jinja2.Template(
    """\
<div class="slider">
<label>{{ label }} <input type="range" min="0" max="{{ frames | length - 1 }}" value="{{ start }}"
 autocomplete="off" oninput="this.closest('.slider').querySelectorAll('.frame').forEach(
 (frame, index) => frame.hidden = index != this.value)"></label>
{%- for image, sentence in frames %}
<div class="frame"{% if loop.index0 != start %} hidden{% endif %}>
<img alt="{{ sentence }}" src="{{ image }}" style="max-width:100%"><p>{{ sentence }}</p>
</div>
{%- endfor %}
</div>""",
    autoescape=True,
)


def show_slider(
    label: str,
    values: Sequence[Any],
    draw: Callable[[Figure, Any], str],
    start: int = 0,
) -> None:
    """Show a frame for each value.

    Args:
        label: What the slider changes.
        values: Its positions.
        draw: Fills a figure for one value, and returns a sentence about what it shows.
        start: The index of the value that is shown first.
    """
    frames = []
    for value in values:
        figure = plt.figure(figsize=(6.4, 3.6))
        sentence = draw(figure, value)
        frames.append((data_url(figure, dpi=110), sentence))
        plt.close(figure)
    display(HTML(_TEMPLATE.render(label=label, frames=frames, start=start)))
