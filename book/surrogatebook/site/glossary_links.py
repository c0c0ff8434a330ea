"""A Sphinx extension: on each page, the first use of a term links to the glossary.

Some terms are also everyday words. The setting `glossary_pages` gives, for each of those, the only
pages on which it has the glossary's sense.
"""

import re
from collections.abc import Callable, Iterable

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging
from sphinx.util.nodes import make_refnode

_GLOSSARY = "glossary"
_PROSE = (nodes.paragraph, nodes.caption)
_NEVER_LINKED = (
    nodes.reference,
    nodes.literal,
    nodes.math,
    nodes.raw,
    nodes.thead,
    nodes.citation,
    addnodes.not_smartquotable,  # the names and types of arguments, on the API page
)


def setup(app: Sphinx) -> dict[str, bool]:
    """Sphinx calls this when it loads the extension."""
    app.add_config_value("glossary_pages", {}, "html")
    app.connect("env-check-consistency", _check_setting)
    app.connect("doctree-resolved", _link_terms)
    return {"parallel_read_safe": True}


def _anchors(environment: BuildEnvironment) -> dict[str, str]:
    """The place of each term in the glossary."""
    objects = environment.get_domain("std").get_objects()
    return {name: anchor for name, _, kind, _, anchor, _ in objects if kind == "term"}


def _check_setting(app: Sphinx, environment: BuildEnvironment) -> None:
    logger = logging.getLogger(__name__)
    terms = _anchors(environment)
    for term, pages in app.config.glossary_pages.items():
        if term not in terms:
            logger.warning("glossary_pages: the glossary has no term %r", term)
        for page in set(pages) - environment.found_docs:
            logger.warning("glossary_pages: the book has no page %r", page)


def _link_terms(app: Sphinx, doctree: nodes.document, page: str) -> None:
    if page == _GLOSSARY:
        return
    anchors = _anchors(app.env)
    # The longest comes first, so that "register block" is never taken for "register".
    terms = sorted(anchors, key=len, reverse=True)
    pattern = _pattern(terms)
    only_on = app.config.glossary_pages
    unlinked = {term for term in terms if term not in only_on or page in only_on[term]}

    def with_links(text: str) -> list[nodes.Node]:
        parts: list[nodes.Node] = []
        position = 0
        for use in pattern.finditer(text):
            assert use.lastindex is not None
            term = terms[use.lastindex - 1]
            if term not in unlinked:
                continue
            unlinked.remove(term)
            link = make_refnode(app.builder, page, _GLOSSARY, anchors[term], nodes.Text(use[0]))
            link["classes"].append("glossary-link")
            parts += [nodes.Text(text[position : use.start()]), link]
            position = use.end()
        return [*parts, nodes.Text(text[position:])]

    _rewrite_prose(doctree, with_links)


def _pattern(terms: Iterable[str]) -> re.Pattern[str]:
    """Matches a term or its plural as a whole word. It has a group for each term, in order."""
    groups = []
    for term in terms:
        plural = f"{term[:-1]}ies" if term.endswith("y") else f"{term}s"
        spellings = f"{re.escape(term)}|{re.escape(plural)}"
        groups.append(re.sub("['’]", "['’]", f"({spellings})"))
    return re.compile(rf"(?<![\w-])(?:{'|'.join(groups)})(?![\w-])", re.IGNORECASE)


def _rewrite_prose(
    element: nodes.Element, rewrite: Callable[[str], list[nodes.Node]], in_prose: bool = False
) -> None:
    """Replace each piece of running text under an element, in the order of reading."""
    in_prose = in_prose or isinstance(element, _PROSE)
    children: list[nodes.Node] = []
    for child in element.children:
        if isinstance(child, nodes.Text) and in_prose:
            children += rewrite(child)
            continue
        if isinstance(child, nodes.Element) and not isinstance(child, _NEVER_LINKED):
            _rewrite_prose(child, rewrite, in_prose)
        children.append(child)
    element[:] = children
