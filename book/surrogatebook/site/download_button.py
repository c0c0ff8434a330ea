"""A Sphinx extension: a chapter's download button offers its notebooks and its slides."""

from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

from surrogatebook.course.files import READERS

AFTER_THE_THEME = 600  # the theme makes the row of buttons, at Sphinx's usual priority of 500


def setup(app: Sphinx) -> dict[str, bool]:
    """Sphinx calls this when it loads the extension."""
    app.connect("html-page-context", _add_button, priority=AFTER_THE_THEME)
    return {"parallel_read_safe": True}


def course_file(app: Sphinx, folder: str, name: str) -> str | None:
    """The path in the site of a file of the course, or None if the build has not written it.

    Args:
        app: The running build.
        folder: A folder of the course, such as `student`.
        name: The file's name, without the chapter's number that begins it.
    """
    for path in Path(app.outdir, "course", folder).glob(f"??-{name}"):
        return path.relative_to(app.outdir).as_posix()
    return None


def _add_button(
    app: Sphinx, page: str, _template: str, context: dict[str, Any], _doctree: Any
) -> None:
    links = []
    for reader in READERS:
        if notebook := course_file(app, reader, f"{page}.ipynb"):
            links.append(_link(notebook, f"{reader.title()}'s notebook", "fas fa-code"))
    if slides := course_file(app, "slides", f"{page}.html"):
        links.append(_link(slides, "Slides", "fas fa-display"))
    if links:
        button = {
            "type": "group",
            "icon": "fas fa-download",
            "label": "download-buttons",
            "tooltip": "Download",
            "buttons": links,
        }
        context["header_buttons"].insert(0, button)


def _link(url: str, text: str, icon: str) -> dict[str, str]:
    return {"type": "link", "url": url, "text": text, "icon": icon}
