"""The built book, in a real browser with no network.

To open a tab or load a page costs far more than to check it. So the tests share one tab, and one
visit to a page makes all the checks that every page must pass.
"""

import io
import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import nbformat
import numpy as np
import pytest
import yaml
from PIL import Image
from playwright.sync_api import expect

from surrogatebook.chapters import teaching_chapters
from surrogatebook.claims.scorecard import CLAIMS
from surrogatebook.course.files import READERS
from surrogatebook.execution import glued_values
from surrogatebook.recorded_build import recorded_output

pytestmark = pytest.mark.release
ROOT = Path(__file__).parents[2]
HTML = ROOT / "_build" / "html"
PAGES = sorted(path.stem for path in (ROOT / "book").glob("*.md"))
TAUGHT = [chapter.name for chapter in teaching_chapters(ROOT)]
WITH_SLIDER = ("compilation", "simulator", "compnet")
HAS_ADDRESS = bool(yaml.safe_load((ROOT / "_config.yml").read_text())["repository"]["url"])
LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 667}


@pytest.fixture(scope="module", autouse=True)
def built():
    if not HTML.exists():
        line = [sys.executable, "-m", "surrogatelib", "book", "--profile", "smoke"]
        subprocess.run(line, cwd=ROOT, check=True)


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page(offline=True, has_touch=True, reduced_motion="reduce")
    problems = []
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda said: said.type == "error" and problems.append(said.text))
    page.on("requestfailed", lambda request: problems.append(request.url))
    yield page, problems
    page.close()


@pytest.fixture
def visit(tab):
    """Loads a page. The test then fails if a script logs an error or a file is missing."""
    page, problems = tab
    problems.clear()

    # Figures are drawn for a light page, so it is the dark theme that can hide one.
    def load(name, screen=LAPTOP, theme="dark", query=""):
        page.set_viewport_size(screen)
        page.emulate_media(color_scheme=theme)
        page.goto((HTML / f"{name}.html").as_uri() + query)
        page.evaluate("window.MathJax?.startup?.promise.then(() => {})")
        assert page.evaluate("document.documentElement.dataset.theme") == theme
        return page

    yield load
    assert problems == []


def of_each(page, selector, expression):
    """The value of a JavaScript expression for each element `e` that matches."""
    return page.evaluate(
        f"selector => [...document.querySelectorAll(selector)].map(e => {expression})", selector
    )


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole_and_legible_and_fits_a_phone(visit, name):
    page = visit(name)
    check_contents(page)
    check_links(page)
    check_no_sideways_scrolling(page)
    if name in TAUGHT:
        check_buttons(page, name)
    if name in WITH_SLIDER:
        check_slider(page)
    if name in (*TAUGHT, "welcome"):
        check_contrast(page)
    page.set_viewport_size(PHONE)
    check_no_sideways_scrolling(page)
    check_verdicts_are_beside_claims(page)
    assert formulas_too_wide(page) == [], "break these into `aligned` lines"


def check_contents(page):
    faults = "mjx-merror, .math:not(:has(mjx-container)), .stderr, .output.traceback"
    assert of_each(page, faults, "e.textContent") == []
    (text,) = of_each(page, "article", "e.innerText")
    for litter in ("{glue", "np.float64(", "nan%", "%|", "<Figure", str(ROOT)):
        assert litter not in text
    for width, alt, role in of_each(page, "article img", "[e.naturalWidth, e.alt, e.role]"):
        assert width > 0
        assert " " in alt
        assert role == "button"


@cache
def ids_in(path):
    return set(re.findall(r' id="([^"]+)"', path.read_text()))


def check_links(page):
    for link in set(of_each(page, "a[href]", "e.href")):
        target = urlparse(link)
        if target.scheme == "file":
            path = Path(url2pathname(target.path))
            assert path.is_file(), link
            assert not target.fragment or target.fragment in ids_in(path), link
    terms = of_each(page, "a.glossary-link", "e.hash")
    assert len(terms) == len(set(terms))
    assert of_each(page, ":is(h1, h2, h3, h4, pre, code, a) a.glossary-link", "e.text") == []


def check_no_sideways_scrolling(page):
    page.wait_for_function("document.documentElement.scrollWidth <= innerWidth", timeout=10_000)


def check_buttons(page, name):
    titles = of_each(page, ".exercise > .admonition-title", "e.innerText")
    assert len(titles) >= 3
    links = "[e.textContent.trim(), e.getAttribute('href')]"
    downloads = dict(of_each(page, ".dropdown-download-buttons a", links))
    for reader in READERS:
        notebook = HTML / downloads[f"{reader.title()}'s notebook"]
        firsts = [cell["source"][0].strip() for cell in json.loads(notebook.read_bytes())["cells"]]
        assert [each[4:] for each in firsts if each.startswith("### Exercise")] == titles
        assert ("**Solution.**" in firsts) == (reader == "lecturer")
    assert downloads["Slides"].endswith(f"-{name}.html")
    assert bool(of_each(page, ".dropdown-launch-buttons a", "e.href")) == HAS_ADDRESS


def check_slider(page):
    seen = []
    for key in ("Home", "End"):
        page.locator(".slider input").press(key)
        frames = of_each(page, ".slider img", "e.checkVisibility() && [e.src, e.alt]")
        (picture,) = filter(None, frames)
        seen.append([*picture, page.locator(".slider").inner_text()])
    assert all(first != last for first, last in zip(*seen, strict=True))


def check_contrast(page):
    """Of every picture, and of the first table or slider's sentence, from one screenshot."""
    page.evaluate("""() => {
        const shown = selector => [...document.querySelectorAll(selector)]
            .filter(e => e.checkVisibility({visibilityProperty: true}));
        const chosen = [...shown('article img'), ...shown('table.results, .slider p').slice(0, 1)];
        chosen.forEach(e => e.classList.add('chosen'));
    }""")
    hiding = page.add_style_tag(
        content="""article :not(.chosen, .chosen *, :has(.chosen)), .bd-header-article,
        #pst-back-to-top {display: none !important}"""
    )
    assert of_each(page, "img.chosen", "e.alt")
    page.evaluate("scrollTo({top: 0, behavior: 'instant'})")
    boxes = of_each(page, ".chosen", "[e.alt || e.innerText, e.getBoundingClientRect().toJSON()]")
    left = min(box["left"] for _, box in boxes)
    right, bottom = (max(box[side] for _, box in boxes) for side in ("right", "bottom"))
    clip = {"x": left, "y": 0, "width": right - left, "height": bottom}
    sheet = Image.open(io.BytesIO(page.screenshot(full_page=True, clip=clip))).convert("RGB")
    for description, box in boxes:
        inside = box["left"] - left + 4, box["top"] + 4, box["right"] - left - 4, box["bottom"] - 4
        assert contrast(sheet.crop(inside)) >= 4.5, description
    hiding.evaluate("e => e.remove()")


def contrast(picture):
    """Between a picture's background and its strongest ink, as the web's guidelines define it."""
    counts, colours = zip(*picture.getcolors(picture.width * picture.height), strict=True)
    light = (np.array(colours) / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722] + 0.05
    darkest, lightest = np.quantile(np.repeat(light, counts), [0.001, 0.999])
    background = light[np.argmax(counts)]
    return max(background / darkest, lightest / background)


def check_verdicts_are_beside_claims(page):
    sizes = "[e.closest('.output').clientWidth, e.offsetWidth, e.offsetHeight, e.innerText]"
    for column, width, height, text in of_each(page, "table.claims tbody tr:first-child", sizes):
        assert width <= column <= PHONE["width"], text
        assert 0 < height < PHONE["height"] / 2, text


def formulas_too_wide(page):
    sizes = "[e.querySelector('mjx-math').offsetWidth, e.clientWidth, e.textContent]"
    return [text for width, column, text in of_each(page, ".math", sizes) if width > column + 1]


def test_the_first_page_is_legible_in_the_light_theme(visit):
    check_contrast(visit("welcome", theme="light"))


def test_the_scorecard_on_a_phone_is_grouped_by_paper_and_leads_to_the_evidence(visit):
    page = visit("scorecard", PHONE)
    papers = ["Renda et al.", "Weber et al.", "Kaufman et al."]
    assert of_each(page, "article h2", "e.firstChild.textContent")[:3] == papers
    for number, paper in enumerate(papers):
        section = page.locator("article section:has(> h2)").nth(number)
        statements = [claim.statement for claim in CLAIMS if claim.paper.authors == paper]
        assert section.locator("table.claims a").all_inner_texts() == statements

    row = page.locator("table.claims tbody tr").first
    row.evaluate("e => e.scrollIntoView({block: 'center', behavior: 'instant'})")
    for cell in row.locator("th, td").all():
        expect(cell).to_be_in_viewport(ratio=0.99)
    row.get_by_role("link").tap()
    page.wait_for_url(f"**/{CLAIMS[0].chapter}.html#{CLAIMS[0].anchor}")
    expect(page.locator(":target")).to_be_in_viewport()


def test_a_tap_on_a_solutions_title_opens_it_and_no_other(visit):
    page = visit("first-surrogate", PHONE)
    address = page.url
    for count, solution in enumerate(page.locator(".solution").all()[:2], start=1):
        title = solution.locator("> .admonition-title")
        title.evaluate("e => e.scrollIntoView({block: 'center', behavior: 'instant'})")
        before = title.bounding_box()["y"]
        title.tap()
        expect(solution.locator("pre").first).to_be_visible()
        assert page.locator(".solution:not(.toggle-hidden)").count() == count
        assert title.bounding_box()["y"] == pytest.approx(before, abs=2)
    assert page.locator(".solution > .admonition-title a").count() == 0
    assert page.url == address


def test_a_picture_enlarges_by_touch_and_by_keyboard(visit):
    page = visit("compilation", PHONE)
    enlarged = page.locator("dialog.enlarged img")
    for kind in ("figure > img[src$=svg]", ".cell_output figure img", ".slider img:visible"):
        picture = page.locator(kind).first
        picture.tap()
        expect(enlarged).to_be_visible()
        assert enlarged.evaluate("e => e.src") == picture.evaluate("e => e.src")
        assert enlarged.bounding_box()["width"] > 1.8 * picture.bounding_box()["width"]
        page.touchscreen.tap(PHONE["width"] / 2, PHONE["height"] / 2)
        expect(enlarged).to_be_hidden()

    picture.press("Enter")
    expect(enlarged).to_be_visible()
    page.keyboard.press("ArrowRight")
    page.wait_for_function("document.querySelector('dialog.enlarged').scrollLeft > 0")
    page.keyboard.press("Escape")
    expect(enlarged).to_be_hidden()
    expect(picture).to_be_focused()


def test_a_formula_that_is_too_wide_is_found_and_can_be_scrolled_to_its_end(visit):
    page = visit("glossary", PHONE)
    page.evaluate(r"""() => {
        const sum = 'x + '.repeat(30) + 'y';
        document.querySelector('article h1').insertAdjacentHTML('afterend', `
            <p><span class="math wide">\\(${sum}\\)</span></p>
            <div class="math wide">\\[${sum}\\]</div>`);
        return MathJax.typesetPromise(document.querySelectorAll('.wide'));
    }""")
    assert len(formulas_too_wide(page)) >= 2
    check_no_sideways_scrolling(page)
    for formula in page.locator(".wide").all():
        symbols = formula.locator("mjx-mi")
        expect(symbols.first).to_be_in_viewport(ratio=0.9)
        formula.hover()
        page.mouse.wheel(5000, 0)
        expect(symbols.last).to_be_in_viewport(ratio=0.9)


def test_a_term_leads_to_the_glossary_only_where_it_has_that_sense(visit):
    page = visit("camera")  # whose registers are not a CPU's
    assert "register" in page.locator("article").inner_text()
    assert "#term-Register" not in of_each(page, "a.glossary-link", "e.hash")
    page = visit("llvm-mca")
    page.locator("a.glossary-link[href$='#term-Register']").click()
    page.wait_for_url("**/glossary.html#*")
    expect(page.locator(":target")).to_contain_text("Register")


@pytest.mark.parametrize(
    ("query", "name", "marked"),
    [
        ("annealing", "autotuning", "[Aa]nneal"),
        ("23.7", "scorecard", r"23\.7"),
        ("2013", "glossary", "2013"),
        ("numpy", "first-surrogate", None),  # it is in the code of most pages
    ],
)
def test_search_finds_a_word_or_a_number_and_quotes_prose(visit, query, name, marked):
    page = visit("search", query=f"?q={query}")
    expect(page.locator(".search-summary")).to_contain_text("Search finished", timeout=30_000)
    snippet = page.locator(f"#search-results a[href^='{name}.html'] + .context").first
    expect(snippet).to_be_visible()
    if marked:
        expect(snippet.locator(".highlighted").first).to_have_text(re.compile(marked))
    for text in of_each(page, "#search-results .context", "e.textContent"):
        assert not re.search(r"import \w+ as |from [\w.]+ import |\bdef \w+\(", text)
    check_links(page)


def test_the_notebooks_numbers_are_not_behind_the_recorded_results():
    """If this fails, run `python benchmarks/book.py --record`."""
    of_this_run = {"cycles", "first_iteration", "step", "median_length"}
    recorded = recorded_output()
    for name in TAUGHT:
        values = recorded.values.get(name, {})
        built = glued_values(nbformat.read(HTML.with_name("stage") / f"{name}.ipynb", 4))
        assert built.keys() == values.keys()
        if (ROOT / "book" / "results" / name).exists():
            for key in values.keys() - of_this_run:
                assert built[key] == pytest.approx(values[key]), f"{name}: {key}"
