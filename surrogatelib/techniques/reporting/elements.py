"""What a report is made of: paragraphs, tables and pictures. Each names its Jinja2 template."""

import itertools
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from surrogatelib.techniques.reporting.style import STYLE, data_url

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_SHOWN_PIXELS_PER_INCH = 110  # fewer than a figure is drawn with, so that it stays sharp

# A table's width is estimated in CSS's unit `ch`, the width of a digit. These err on the wide side.
_CELL_PADDING = 2
_WIDE_LETTER = 1.5
_BOLD_LETTER = 1.1
_NARROW_ENOUGH = re.compile(r"[0-9a-ln-vx-z_.,:;()'/-]")
_MOST_UNBROKEN_LETTERS = 14  # a longer name may wrap after each of its underscores
_UNBROKEN_PART = re.compile(r"\s*(?:[^\s_]{0,24}_|[^\s_]{1,24})|\s+")


@dataclass(frozen=True)
class Paragraph:
    """A paragraph of a report.

    Fields:
        text: Plain text. Any markup in it is shown as it is.
    """

    template: ClassVar[str] = "paragraph.html"

    text: str


class ColumnFormat(NamedTuple):
    """How a report shows one column of a pandas table."""

    title: str
    to_text: Callable[[Any], str]


@dataclass(frozen=True)
class ReportTable:
    """A table of a report.

    Fields:
        titles: The title of each column.
        rows: The cells of each row. A float is shown to five digits.
        css_class: `causes` for a table whose last column holds words, and not numbers.
    """

    template: ClassVar[str] = "table.html"

    titles: Sequence[Any]
    rows: Sequence[Sequence[Any]]
    css_class: str = ""

    @property
    def title_texts(self) -> list[str]:
        """The titles as they are shown."""
        return [_cell_text(title) for title in self.titles]

    @property
    def titled_rows(self) -> list[list[tuple[str, str]]]:
        """The cells as they are shown, each after the title of its column."""
        titles = self.title_texts
        return [
            list(itertools.zip_longest(titles, map(_cell_text, row), fillvalue=""))
            for row in self.rows
        ]

    @property
    def least_width(self) -> int:
        """The width, in digits, that the columns need if their text wraps only between words."""
        title_row = [_BOLD_LETTER * _longest_word(title) for title in self.title_texts]
        rows = [[_longest_word(_cell_text(cell)) for cell in row] for row in self.rows]
        columns = itertools.zip_longest(title_row, *rows, fillvalue=0)
        return math.ceil(sum(max(column) + _CELL_PADDING for column in columns))

    @classmethod
    def from_frame(cls, frame: "pd.DataFrame", formats: Mapping[str, ColumnFormat]) -> Self:
        """Show the index of a pandas table, and the columns that have a format.

        A column that is absent or empty is left out, and an empty cell stays empty.
        """
        titles = [frame.index.name]
        columns = [list(frame.index)]
        for name, (title, to_text) in formats.items():
            if name in frame and frame[name].notna().any():
                texts = frame[name].map(to_text, na_action="ignore").fillna("")
                titles.append(title)
                columns.append(list(texts))
        return cls(titles, list(zip(*columns, strict=True)))


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.5g}"
    return str(cell)


def unbroken_parts(text: str) -> list[str]:
    """A cell's text, cut where a page may wrap it: after an underscore, or after 24 letters."""
    if all(len(word) <= _MOST_UNBROKEN_LETTERS for word in text.split()):
        return [text]
    return _UNBROKEN_PART.findall(text)


def _longest_word(text: str) -> float:
    widths = [
        sum(1 if _NARROW_ENOUGH.match(letter) else _WIDE_LETTER for letter in word)
        for word in " ".join(unbroken_parts(text)).split()
    ]
    return max(widths, default=0)


@dataclass(frozen=True)
class Picture:
    """A plot in a report, which `Picture.drawn` makes.

    Fields:
        data_url: An address that holds the PNG image itself.
        alt: What the plot shows, for a reader who cannot see it.
        width_pixels: How wide it is shown.
    """

    template: ClassVar[str] = "picture.html"

    data_url: str
    alt: str
    width_pixels: int

    @classmethod
    def drawn(
        cls,
        draw: Callable[["Axes"], None],
        alt: str,
        width_inches: float = 5.5,
        height_inches: float = 3.2,
    ) -> Self:
        """The picture that `draw` makes on empty matplotlib axes."""
        import matplotlib
        from matplotlib.figure import Figure

        from surrogatelib.techniques.reporting.layout import space_ticks

        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of letters in a user's names that the font lacks
            figure = Figure(figsize=(width_inches, height_inches))
            draw(figure.subplots())
            space_ticks(figure)
            image = data_url(figure)
        return cls(image, alt, round(_SHOWN_PIXELS_PER_INCH * width_inches))


Element = Paragraph | ReportTable | Picture
Sections = dict[str, list[Element]]  # by their headings
