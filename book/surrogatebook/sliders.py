"""A figure with a slider. Every frame is drawn in advance, so it needs no server or network."""

from collections.abc import Callable, Sequence
from typing import Any

import jinja2
import matplotlib.pyplot as plt
from IPython.display import HTML, display
from matplotlib.figure import Figure

from surrogatelib.techniques.reporting.style import data_url

# Jupyter strips the scripts from a notebook that it does not trust. So only one frame is in the
# markup, and it is a script that uncovers the slider.
_TEMPLATE = jinja2.Template(
    """\
<div class="slider">
<div class="control" hidden="hidden" style="display:none"><label>{{ label }}
<input type="range" min="0" max="{{ frames | length - 1 }}" value="{{ start }}" autocomplete="off"
 data-frames='{{ frames | tojson }}' oninput="
 const [source, sentence] = JSON.parse(this.dataset.frames)[this.value];
 const image = this.closest('.slider').querySelector('img');
 image.src = source;
 image.alt = sentence;
 this.closest('.slider').querySelector('.frame p').textContent = sentence;"></label></div>
{%- set source, sentence = frames[start] %}
<div class="frame">
<img alt="{{ sentence }}" src="{{ source }}" style="max-width:100%" onload="
 const control = this.closest('.slider')?.querySelector('.control');
 control?.removeAttribute('hidden');
 control?.removeAttribute('style');">
<p>{{ sentence }}</p>
</div>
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
