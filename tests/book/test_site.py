"""Our Sphinx extensions, on a book of three pages."""

import io
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from bs4 import BeautifulSoup
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from surrogatebook.site.launch_button import binder_address

ROOT = Path(__file__).parents[2]
FILES = {
    "conf.py": """
extensions = [
    "surrogatebook.site.download_button",
    "surrogatebook.site.glossary_links",
    "surrogatebook.site.launch_button",
]
html_theme = "sphinx_book_theme"
html_theme_options = {"use_download_button": False}
glossary_pages = {"Port": ["chapter"], "Gone": ["nowhere"]}
""",
    "index.rst": """
Welcome
=======

Whoever ports a register.

.. toctree::

   chapter
   glossary
""",
    "chapter.rst": """
Latency
=======

``latency``, `a latency <https://example.org>`_, low-latency and a report. A register block,
a register block, two *latencies*, a latency, some ports and Kendall's tau.
""",
    "glossary.rst": """
Glossary
========

.. glossary::

   Kendall's tau
   Latency
   Port
   Register
   Register block
      A port.
""",
    "html/course/student/07-chapter.ipynb": "",
    "html/course/lecturer/07-chapter.ipynb": "",
    "html/course/slides/07-chapter.html": "",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Built as on GitHub, after the step of the workflow that sets the repository's address."""
    folder = tmp_path_factory.mktemp("site")
    settings = yaml.safe_load((ROOT / "_config.yml").read_text())
    address = settings["repository"]["url"] or '""'
    unset = (ROOT / "_config.yml").read_text().replace(f"url: {address}", 'url: ""')
    for name, text in (FILES | {"_config.yml": unset}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)

    workflow = yaml.safe_load((ROOT / ".github" / "workflows" / "pages.yml").read_text())
    (step,) = [each for each in workflow["jobs"]["build"]["steps"] if "if" in each]
    on_github = {"GITHUB_SERVER_URL": "https://github.com", "GITHUB_REPOSITORY": "owner/book"}
    subprocess.run(step["run"], shell=True, cwd=folder, env=os.environ | on_github, check=True)

    warnings = io.StringIO()
    with docutils_namespace():
        Sphinx(folder, folder, folder / "html", folder / "trees", "html", warning=warnings).build()
    (folder / "html" / "warnings.txt").write_text(warnings.getvalue())
    return folder / "html"


def links(site, page, selector):
    soup = BeautifulSoup((site / f"{page}.html").read_text(), "html.parser")
    return [(link.text.strip(), link["href"]) for link in soup.select(selector)]


def test_only_the_first_use_of_a_term_in_running_text_is_linked(site):
    assert links(site, "chapter", "a.glossary-link") == [
        ("register block", "glossary.html#term-Register-block"),
        ("latencies", "glossary.html#term-Latency"),
        ("ports", "glossary.html#term-Port"),
        ("Kendall’s tau", "glossary.html#term-Kendall-s-tau"),
    ]
    assert [word for word, _ in links(site, "index", "a.glossary-link")] == ["register"]
    assert links(site, "glossary", "a.glossary-link") == []


def test_a_setting_for_no_term_or_no_page_is_a_warning(site):
    warnings = (site / "warnings.txt").read_text()
    assert "no term 'Gone'" in warnings
    assert "no page 'nowhere'" in warnings


def test_a_chapter_offers_its_notebooks_and_slides_and_launches_on_binder(site):
    assert links(site, "chapter", ".dropdown-download-buttons a") == [
        ("Student's notebook", "course/student/07-chapter.ipynb"),
        ("Lecturer's notebook", "course/lecturer/07-chapter.ipynb"),
        ("Slides", "course/slides/07-chapter.html"),
    ]
    ((_, address),) = links(site, "chapter", ".dropdown-launch-buttons a")
    assert address == (
        "https://mybinder.org/v2/gh/owner/book/main"
        "?urlpath=lab%2Ftree%2Fcourse%2Fstudent%2F07-chapter.ipynb"
    )
    assert links(site, "index", ".dropdown-download-buttons a, .dropdown-launch-buttons a") == []


@pytest.mark.parametrize(
    ("url", "branch", "path"),
    [
        ("https://github.com/owner/book.git", "main", "gh/owner/book/main"),
        ("https://github.com/owner/book/", "term/autumn", "gh/owner/book/term%2Fautumn"),
        ("https://example.org/book", "main", "git/https%3A%2F%2Fexample.org%2Fbook/main"),
    ],
)
def test_binder_is_given_the_repository_and_its_branch(url, branch, path):
    assert binder_address(url, branch) == f"https://mybinder.org/v2/{path}"
