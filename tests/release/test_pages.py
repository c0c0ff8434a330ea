"""The built book, in a real browser with no network."""

import io
import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import numpy as np
import pytest
from PIL import Image
from scipy.stats import mode

from surrogatebook.chapters import teaching_chapters
from surrogatebook.course.files import READERS
from surrogatebook.execution import glued_values
from surrogatebook.recorded_build import recorded_values

pytestmark = pytest.mark.release
ROOT = Path(__file__).parents[2]
HTML = ROOT / "_build" / "html"
PAGES = sorted(path.stem for path in (ROOT / "book").glob("*.md"))
TAUGHT = [chapter.name for chapter in teaching_chapters(ROOT)]


@pytest.fixture(scope="module", autouse=True)
def built():
    if not HTML.exists():
        line = [sys.executable, "-m", "surrogatelib", "book", "--profile", "smoke"]
        subprocess.run(line, cwd=ROOT, check=True)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole(browser, name):
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda said: said.type == "error" and problems.append(said.text))
    page.on("requestfailed", lambda request: problems.append(request.url))
    page.goto((HTML / f"{name}.html").as_uri(), wait_until="networkidle")
    if page.locator(".math").count():
        page.wait_for_function(
            "[...document.querySelectorAll('.math')].every(e => e.querySelector('mjx-container'))"
        )
    assert problems == []

    assert page.locator("mjx-merror, .stderr, .output.traceback").count() == 0
    text = page.locator("article").inner_text()
    for litter in ("{glue", "np.float64(", "nan%", "%|", "<Figure", str(ROOT)):
        assert litter not in text
    for width, alt in page.eval_on_selector_all(
        "article img", "all => all.map(e => [e.naturalWidth, e.alt])"
    ):
        assert width > 0
        assert " " in alt
    for link in set(page.eval_on_selector_all("a[href]", "all => all.map(e => e.href)")):
        if (to := urlparse(link)).scheme == "file":
            target = Path(url2pathname(to.path)).read_bytes()
            assert not to.fragment or f'id="{to.fragment}"'.encode() in target, link
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function("document.documentElement.scrollWidth <= innerWidth", timeout=10_000)
    page.close()


def contrast(element):
    """Between an element's background and its strongest ink, as the web's guidelines define it."""
    colours = np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB")) / 255
    light = colours[4:-4, 4:-4] ** 2.2 @ [0.2126, 0.7152, 0.0722] + 0.05
    darkest, lightest = np.quantile(light, [0.001, 0.999])
    background = mode(light, axis=None).mode
    return max(background / darkest, lightest / background)


# Figures are drawn for a light page, so it is the dark theme that can hide one.
@pytest.mark.parametrize(
    ("name", "theme"), [("welcome", "light"), *((name, "dark") for name in ("welcome", *TAUGHT))]
)
def test_figures_and_tables_are_legible(browser, name, theme):
    page = browser.new_page(offline=True, color_scheme=theme)
    page.goto((HTML / f"{name}.html").as_uri(), wait_until="load")
    assert page.locator("html").get_attribute("data-theme") == theme
    page.add_style_tag(content=".bd-header-article, #pst-back-to-top {display: none !important}")
    pictures = page.locator("article img:visible").all()
    assert pictures
    for each in [*pictures, *page.locator("table.results:visible, .slider p:visible").all()[:1]]:
        assert contrast(each) >= 4.5, each.evaluate("e => e.alt || e.innerText")
    page.close()


@pytest.mark.parametrize("name", TAUGHT)
def test_the_download_button_serves_both_notebooks(browser, name):
    page = browser.new_page(offline=True)
    page.goto((HTML / f"{name}.html").as_uri())
    titles = page.locator(".exercise > .admonition-title").all_inner_texts()
    assert len(titles) >= 3
    page.locator(".dropdown-download-buttons button").hover()
    for reader in READERS:
        link = page.get_by_role("link", name=f"{reader.title()}'s notebook")
        cells = json.loads((HTML / link.get_attribute("href")).read_bytes())["cells"]
        firsts = [cell["source"][0].strip() for cell in cells]
        assert [each[4:] for each in firsts if each.startswith("### Exercise")] == titles
        assert ("**Solution.**" in firsts) == (reader == "lecturer")
    page.close()


def test_the_notebooks_numbers_are_not_behind_the_recorded_results():
    """If this fails, run `python benchmarks/book.py --record`."""
    of_this_run = {"cycles", "first_iteration", "step", "median_length"}
    for name, values in recorded_values().items():
        built = glued_values(HTML.with_name("stage") / f"{name}.ipynb")
        assert built.keys() == values.keys()
        if (ROOT / "book" / "results" / name).exists():
            for key in built.keys() - of_this_run:
                assert built[key] == pytest.approx(values[key]), f"{name}: {key}"


@pytest.mark.parametrize("name", ["compilation", "simulator", "compnet"])
def test_a_slider_changes_its_picture_and_its_sentence(browser, name):
    page = browser.new_page(offline=True)
    page.goto((HTML / f"{name}.html").as_uri())
    frame, seen = page.locator(".slider .frame:visible"), []
    for key in ("Home", "End"):
        page.locator(".slider input").press(key)
        seen.append((frame.inner_text(), frame.locator("img").get_attribute("src")))
    assert all(first != last for first, last in zip(*seen, strict=True))
    page.close()


def test_search_finds_a_term(browser):
    page = browser.new_page(offline=True)
    page.goto((HTML / "search.html").as_uri() + "?q=annealing")
    found = page.locator("#search-results a[href^='autotuning.html']").first
    assert "nneal" in found.inner_text() or "Autotuning" in found.inner_text()
    page.close()
