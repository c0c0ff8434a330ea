"""Render reports as HTML that needs no other file, with the Jinja2 templates in `templates/`.

The templates escape all text, so a name from a user's file cannot add markup to a page.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from surrogatelib.techniques.reporting.elements import Element, unbroken_parts

if TYPE_CHECKING:
    import jinja2


@dataclass(frozen=True)
class Opening:
    """What a report begins with.

    Fields:
        verdict: The result in a few sentences.
        warnings: The text of each warning.
        is_failure: Whether the result fell short of what was asked, so the verdict must stand out.
        names: What the result is about, such as its spec, by heading.
    """

    verdict: str
    warnings: Sequence[str] = ()
    is_failure: bool = False
    names: Mapping[str, str] = field(default_factory=dict)


def render_page(title: str, opening: Opening, sections: Mapping[str, Sequence[Element]]) -> str:
    """A whole page. `sections` has the elements under each heading; an empty one is left out."""
    template = _templates().get_template("page.html")
    return template.render(title=title, opening=opening, sections=sections)


def render_for_notebook(opening: Opening, elements: Sequence[Element]) -> str:
    """A fragment of a page, with no headings."""
    template = _templates().get_template("notebook.html")
    return template.render(opening=opening, elements=elements)


def render_element(element: Element) -> str:
    """One table, paragraph or picture, for a notebook."""
    return _templates().get_template(element.template).render(element=element)


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["unbroken_parts"] = unbroken_parts
    return environment
