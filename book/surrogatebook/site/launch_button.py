"""A Sphinx extension: a chapter's launch button opens its student's notebook on Binder.

The button appears once `_config.yml` has the repository's address. The theme's own button would
look for a notebook in the repository, where there is none. Ours leads to the course that
`binder/postBuild` writes.
"""

from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlparse

import yaml
from sphinx.application import Sphinx

from surrogatebook.site.download_button import AFTER_THE_THEME, course_file


def setup(app: Sphinx) -> dict[str, bool]:
    """Sphinx calls this when it loads the extension."""
    # Jupyter Book passes `repository` on only among the theme's options, which ours replace.
    settings = yaml.safe_load(Path(app.srcdir, "_config.yml").read_text(encoding="utf-8"))
    repository = settings["repository"]
    if repository["url"]:
        binder = binder_address(repository["url"], repository["branch"])
        app.connect("html-page-context", partial(_add_button, binder), priority=AFTER_THE_THEME)
    return {"parallel_read_safe": True}


def binder_address(repository_url: str, branch: str) -> str:
    """Where Binder builds and starts this branch of a public repository."""
    repository = urlparse(repository_url)
    if repository.hostname == "github.com":
        source = "gh/" + repository.path.strip("/").removesuffix(".git")
    else:
        source = "git/" + quote(repository_url, safe="")
    return f"https://mybinder.org/v2/{source}/{quote(branch, safe='')}"


def _add_button(
    binder: str, app: Sphinx, page: str, _template: str, context: dict[str, Any], _doctree: Any
) -> None:
    notebook = course_file(app, "student", f"{page}.ipynb")
    if notebook is None:
        return
    query = urlencode({"urlpath": f"lab/tree/{notebook}"})
    link = {"type": "link", "url": f"{binder}?{query}", "text": "Binder", "icon": "fas fa-play"}
    button = {
        "type": "group",
        "icon": "fas fa-rocket",
        "label": "launch-buttons",
        "tooltip": "Launch",
        "buttons": [link],
    }
    context["header_buttons"].insert(0, button)
