"""A Sphinx extension for the API page: a dash follows the name of an argument.

Sphinx writes two hyphens there. It could turn those into a dash in all text, but would then spoil
flags such as --seed.
"""

from docutils import nodes
from sphinx.application import Sphinx


def setup(app: Sphinx) -> dict[str, bool]:
    """Sphinx calls this when it loads the extension."""
    app.connect("doctree-read", _use_dashes)
    return {"parallel_read_safe": True}


def _use_dashes(_app: Sphinx, page: nodes.document) -> None:
    for field in page.findall(nodes.field_body):
        for text in list(field.findall(nodes.Text)):
            if text.startswith(" -- "):
                text.parent.replace(text, nodes.Text(text.replace("--", "–", 1)))
