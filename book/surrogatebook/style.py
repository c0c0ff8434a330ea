"""The look of the book's figures and tables, with one colour for each method throughout."""

import re

import numpy as np

from surrogatelib.techniques.reporting.style import COLOURS, STYLE

# The ways to a network's initial weights.
START_COLOURS = {
    "ours": COLOURS["ours"],
    "CompNet": COLOURS["paper"],
    "nearest text": COLOURS["other"],
    "MAML": COLOURS["bound"],
    "pretrained": "#56B4E9",
    "random": COLOURS["baseline"],
    "interpreter": COLOURS["program"],
    "no text": COLOURS["measured"],
}

# The kinds of numeric model, by the first word of a candidate's name. They have no role, so these
# are the colours of matplotlib's cycle as `STYLE` sets it.
_KIND_COLOURS = {"mlp": "C0", "polynomial": "C1", "gaussian": "C2", "trees": "C4"}

# By the first word of a method's name. Any other method is ours.
_METHOD_ROLES = {"llvm": "program", "BERT": "paper"}


def use_style() -> None:
    """Give every later matplotlib figure the book's look."""
    import matplotlib

    matplotlib.rcParams.update(STYLE)


def method_colour(name: str) -> str:
    """The colour of a model of basic blocks, by the name that reports call it, as `BERT-64`."""
    first_word = name.partition("-")[0]
    return COLOURS[_METHOD_ROLES.get(first_word, "ours")]


def kind_colour(name: str) -> str:
    """The colour of a kind of numeric model, by a candidate's name, as `Polynomial-2`."""
    first_word = re.split(r"[ -]", name.lower())[0]
    return _KIND_COLOURS[first_word]


def shades(count: int) -> list[str]:
    """Purples from light to dark, for lines that differ only in an amount, such as a budget."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    return [to_hex(colormaps["Purples"](depth)) for depth in np.linspace(0.5, 1, count)]


def ratio_text(ratio: float, low: float = 0, high: float = 0) -> str:
    """A ratio of any size to two or three digits, with its interval if it has one."""
    text = format(ratio, _ratio_format(ratio))
    if low < high:
        return f"{text} ({ratio_text(low)}–{ratio_text(high)})"
    return text


def _ratio_format(ratio: float) -> str:
    if ratio >= 1e7:  # written out, it would fill a table with digits that mean nothing
        return ".1e"
    if ratio >= 100:
        return ",.0f"
    if ratio < 0.1:
        return ".2g"
    if ratio < 10:
        return ".2f"
    return ".1f"
