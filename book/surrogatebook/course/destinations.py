"""What a link can lead to: each page of the book, and each heading that has a label."""

from dataclasses import dataclass
from pathlib import Path

from surrogatebook import myst
from surrogatebook.chapters import read_page


@dataclass(frozen=True)
class Destination:
    """A heading's text, and the name of the page that it is on."""

    page: str
    heading: str


@dataclass(frozen=True)
class Destinations:
    """Where the two roles that make links lead.

    Fields:
        pages: For `doc`, each page's title, by the page's name.
        sections: For `ref`, each labelled heading, by its label.
    """

    pages: dict[str, Destination]
    sections: dict[str, Destination]


def read_destinations(book: Path) -> Destinations:
    """Index the pages in this folder."""
    destinations = Destinations(pages={}, sections={})
    for path in sorted(book.glob("*.md")):
        for heading in myst.headings(read_page(path)):
            destination = Destination(path.stem, heading.text)
            destinations.pages.setdefault(path.stem, destination)
            if heading.label:
                destinations.sections[heading.label] = destination
    return destinations
