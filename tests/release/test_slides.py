"""The course's slides, in a real browser with no network."""

import pytest

from surrogatelib.cli import main

pytestmark = pytest.mark.release

OVERFLOWING_SLIDES = """() => [...document.querySelectorAll("section")]
    .filter(slide => [slide, ...slide.querySelectorAll(".text")].some(
        box => box.scrollHeight > box.clientHeight + 1 || box.scrollWidth > box.clientWidth + 1))
    .map(slide => slide.innerText)"""


def test_every_deck_opens_fits_and_turns(browser, tmp_path):
    assert main(["course", "-o", str(tmp_path)]) == 0
    decks = sorted((tmp_path / "slides").iterdir())
    assert len(decks) == len(list((tmp_path / "student").glob("*.ipynb")))

    page = browser.new_page(offline=True, viewport={"width": 1024, "height": 768})
    problems, requests = [], []
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda said: said.type == "error" and problems.append(said.text))
    page.on("request", lambda request: requests.append(request.url))
    for deck in decks:
        page.goto(deck.as_uri())
        assert min(page.eval_on_selector_all("img", "all => all.map(e => e.naturalWidth)")) > 0
        assert page.evaluate(OVERFLOWING_SLIDES) == []
        page.eval_on_selector_all("code", "all => all.forEach(e => e.textContent = 'code')")
        for litter in ("$", "\\", "{glue", "{doc}", "**"):
            assert litter not in page.locator("body").inner_text(), deck.name
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [d.as_uri() for d in decks]

    slides = page.locator("section")
    for key, shown in [("ArrowRight", 1), (" ", 2), ("ArrowLeft", 1), ("End", slides.count() - 1)]:
        page.keyboard.press(key)
        assert slides.nth(shown).bounding_box()["y"] == pytest.approx(0, abs=1)
    page.close()
