"""A chapter uses only what a reader may use: documented names, and `surrogatebook`."""

import ast
import pkgutil

import pytest

from surrogatebook.chapters import code_cells, read_chapters
from surrogatebook.site.api_links import PUBLIC_PACKAGES, public_names
from surrogatebook.sources import book_root

ALLOWED = {*PUBLIC_PACKAGES, *public_names(), "surrogatelib.__version__"}
CHAPTERS = read_chapters(book_root() / "book")


def nodes_of(source):
    """The nodes of some code, and of any program that it holds in a string."""
    for node in ast.walk(ast.parse(source)):
        yield node
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if is_text and "import " in node.value and "surrogatelib" in node.value:
            yield from nodes_of(node.value)


def imported_names(nodes):
    """The full name of each import, by the name that it binds."""
    names = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            names |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                names[alias.asname or alias.name] = f"{node.module}.{alias.name}"
    return names


def undocumented_names(source):
    nodes = list(nodes_of(source))
    imported = imported_names(nodes)
    used = set(imported.values())
    private = set()
    for node in nodes:
        if not isinstance(node, ast.Attribute):
            continue
        owner = ast.unparse(node.value)
        first_word, dot, rest = owner.partition(".")
        full_owner = imported.get(first_word, "") + dot + rest
        if full_owner in PUBLIC_PACKAGES:
            used.add(f"{full_owner}.{node.attr}")
        if node.attr.startswith("_") and not node.attr.endswith("__") and owner != "self":
            private.add(node.attr)
    ours = {name for name in used if name.partition(".")[0] == "surrogatelib"}
    return (ours - ALLOWED) | private


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.name)
def test_a_chapter_uses_only_documented_names(chapter):
    source = "\n".join(cell.source for cell in code_cells(chapter.notebook))
    assert undocumented_names(source) == set()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from surrogatelib.core import label", set()),
        ("from surrogatelib import x86\nx86.Bag(16).name", set()),
        ("from surrogatelib.core.metrics import mape", {"surrogatelib.core.metrics.mape"}),
        ("import surrogatelib.core.io", {"surrogatelib.core.io"}),
        ("from surrogatelib import x86 as isa\nisa.models.bag", {"surrogatelib.x86.models"}),
        ("import surrogatelib\nsurrogatelib.core.io.store", {"surrogatelib.core.io"}),
        ("run('from surrogatelib.api import loading')", {"surrogatelib.api.loading"}),
        ("result._verdict", {"_verdict"}),
    ],
)
def test_the_check_finds_each_way_to_reach_a_private_name(source, expected):
    assert undocumented_names(source) == expected


def test_the_books_package_does_not_pass_the_librarys_names_on():
    """Or a chapter could import a private name from a module of the book that imports it."""
    for chapter in CHAPTERS:
        source = "\n".join(cell.source for cell in code_cells(chapter.notebook))
        for full_name in imported_names(nodes_of(source)).values():
            if full_name.startswith("surrogatebook."):
                home = getattr(pkgutil.resolve_name(full_name), "__module__", "")
                assert not home.startswith("surrogatelib"), f"{chapter.name}: {full_name}"
