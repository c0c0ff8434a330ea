"""The book's MyST as plain Markdown, which reads cleanly in Jupyter."""

import mimetypes
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pybtex.database import Entry

from surrogatebook import myst
from surrogatebook.course import citations
from surrogatebook.course.destinations import Destination, Destinations
from surrogatelib.core.errors import UserError
from surrogatelib.techniques.reporting.style import image_url


@dataclass(kw_only=True)
class PlainMarkdown:
    """Translates one page, a part at a time, and remembers what the page has cited.

    Fields:
        path: The page's source.
        values: The page's glued values, by name. With None, each is left blank.
        link_to: Gives the address of a page, by its name. With None, the page is only named.
        destinations: The pages and sections that may be linked to.
        bibliography: The works that may be cited.
        cited_keys: The works that have been cited so far.
    """

    path: Path
    values: Mapping[str, Any] | None
    link_to: Callable[[str], str | None]
    destinations: Destinations
    bibliography: citations.Bibliography
    cited_keys: set[str] = field(default_factory=set)

    def translate(self, text: str) -> str:
        """Any stretch of the page."""
        parts = [self.translate_part(part) for part in myst.split_directives(text)]
        return "\n\n".join(part for part in parts if part)

    def translate_part(self, part: str | myst.Directive | myst.Comment) -> str:
        """One directive or comment, or the prose between two."""
        if isinstance(part, str):
            return myst.replace_roles(part, self._role).strip()
        if isinstance(part, myst.Comment):
            return ""
        if part.name == "figure":
            return self._figure(part)
        if part.name == "eval-rst":
            return _documented_names(part.body)
        raise UserError(f"{self.path}: a notebook cannot show ```{{{part.name}}}")

    def references(self) -> str:
        """A section that lists what the page has cited."""
        works = sorted(citations.reference(self.bibliography[key]) for key in self.cited_keys)
        return "## References\n\n" + "\n".join(f"- {work}" for work in works)

    def picture(self, figure: myst.Directive) -> str:
        """An address that holds a figure's file, so that a copy of the page is whole."""
        file = self.path.parent / figure.argument
        media_type, _ = mimetypes.guess_type(file)
        return image_url(file.read_bytes(), str(media_type))

    def _figure(self, figure: myst.Directive) -> str:
        image = f"![{figure.options.get('alt', '')}]({self.picture(figure)})"
        return f"{image}\n\n{as_caption(self.translate(figure.body))}"

    def _role(self, role: myst.Role) -> str:
        if role.name == "glue:text":
            return self._glued_value(role.content)
        if role.name == "doc":
            return self._link(role.content, self.destinations.pages, "no page has the name")
        if role.name == "ref":
            return self._link(role.content, self.destinations.sections, "no heading has the label")
        if role.name == "cite:t":
            return citations.textual(self._cite(role.content))
        if role.name == "cite:p":
            return citations.parenthetical(self._cite(role.content))
        raise UserError(f"{self.path}: a notebook cannot show the role {role.name}")

    def _glued_value(self, content: str) -> str:
        """The content is `name` or `name:format`."""
        name, _, format_spec = content.partition(":")
        if self.values is None:
            return ""
        if name not in self.values:
            raise UserError(
                f"{self.path}: no recorded value {name!r}; run `python benchmarks/book.py --record`"
            )
        return format(self.values[name], format_spec)

    def _link(self, content: str, known: Mapping[str, Destination], if_unknown: str) -> str:
        """A link to a destination's page. The content is `name` or `some words <name>`."""
        words, _, name = content.removesuffix(">").rpartition(" <")
        if name not in known:
            raise UserError(f"{self.path}: {if_unknown} {name!r}")
        destination = known[name]
        if address := self.link_to(destination.page):
            return f"[{words or destination.heading}]({address})"
        return words or f"“{destination.heading}”"

    def _cite(self, content: str) -> list[Entry]:
        keys = content.split(",")
        self.cited_keys.update(keys)
        return [self.bibliography[key] for key in keys]


def _documented_names(rst: str) -> str:
    """Where the book shows docstrings, a notebook says how to ask for them."""
    names = re.findall(r"^\.\. (?:auto\w+|py:data):: ([\w.]+)", rst, re.MULTILINE)
    return "See `help` on " + ", ".join(f"`{name}`" for name in names) + "."


def as_caption(text: str) -> str:
    """Set a figure's caption apart from the text around it."""
    return "> " + " ".join(text.split())
