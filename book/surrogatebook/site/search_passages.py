"""A Sphinx extension: it writes down the book's prose, for `search-snippets.js` to quote.

Sphinx's own snippets quote code as readily as prose. They also fetch each page, which a browser
refuses to do when the book is opened from a folder.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bs4 import BeautifulSoup
from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

_FILE = "search-passages.js"
_PASSAGES = (nodes.paragraph, nodes.caption, nodes.row, nodes.definition_list_item)
_HTML_PASSAGES = "p, li, table:not(.claims) tr, table.claims tbody"  # a claim has two rows


class _Passage(NamedTuple):
    """A paragraph, a caption or a row of a table, with the id of the section that holds it."""

    anchor: str
    text: str


def setup(app: Sphinx) -> dict[str, bool]:
    """Sphinx calls this when it loads the extension."""
    app.config.html_show_search_summary = False
    by_page: dict[str, list[_Passage]] = {}
    app.connect("doctree-resolved", partial(_collect, by_page))
    app.connect("html-page-context", _load_on_search_page)
    app.connect("build-finished", partial(_write, by_page))
    return {"parallel_read_safe": True}


def _collect(
    by_page: dict[str, list[_Passage]], _app: Sphinx, doctree: nodes.document, page: str
) -> None:
    by_page[page] = [passage for passage in _passages(doctree, anchor="") if passage.text]


def _passages(node: nodes.Node, anchor: str) -> Iterator[_Passage]:
    if isinstance(node, _PASSAGES):
        yield _Passage(anchor, " ".join(_text(node).split()))
    elif isinstance(node, nodes.raw):  # what a cell shows as HTML
        for element in BeautifulSoup(node.astext(), "html.parser").select(_HTML_PASSAGES):
            yield _Passage(anchor, " ".join(element.get_text(" ").split()))
    else:
        for child in node.children:
            anchor = _anchor_begun_by(child) or anchor
            yield from _passages(child, anchor)


def _anchor_begun_by(node: nodes.Node) -> str | None:
    """The id to link to, if this is a section's heading or a signature of the API."""
    if isinstance(node, nodes.title) and isinstance(node.parent, nodes.section):
        return node.parent["ids"][0]
    if isinstance(node, addnodes.desc_signature) and node["ids"]:
        return node["ids"][0]
    return None


def _text(node: nodes.Node) -> str:
    """A node's words, without its listings or its TeX commands."""
    if isinstance(node, nodes.Text):
        return node.astext()
    if isinstance(node, (nodes.literal_block, nodes.math_block)):
        return ""
    if isinstance(node, nodes.math) and "\\" in node.astext():
        return "…"
    separator = "" if isinstance(node, nodes.TextElement) else " "
    return separator.join(_text(child) for child in node.children)


def _load_on_search_page(app: Sphinx, page: str, *_: Any) -> None:
    if page == "search":
        app.add_js_file(_FILE)


def _write(by_page: dict[str, list[_Passage]], app: Sphinx, error: Exception | None) -> None:
    if error is None:
        script = f"const SEARCH_PASSAGES = {json.dumps(by_page)};\n"
        Path(app.outdir, "_static", _FILE).write_text(script, encoding="utf-8")
