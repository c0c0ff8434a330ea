"""The built book, in a real browser with no network."""

import subprocess
import sys
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest

pytestmark = pytest.mark.release
ROOT = Path(__file__).parents[2]
HTML = ROOT / "_build" / "html"


@pytest.fixture(scope="module", autouse=True)
def built():
    if not HTML.exists():
        line = [sys.executable, "-m", "surrogatelib", "book", "--profile", "smoke"]
        subprocess.run(line, cwd=ROOT, check=True)


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "book").glob("*.md")))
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
    for link in page.eval_on_selector_all("article a[href]", "all => all.map(e => e.href)"):
        assert not link.startswith("file:") or Path(url2pathname(urlparse(link).path)).exists()
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function("document.documentElement.scrollWidth <= innerWidth", timeout=10_000)
    page.close()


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
