import math
import re
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from docutils.nodes import make_id

from surrogatebook.claims.claim import RENDA
from surrogatebook.claims.rule import (
    About,
    Above,
    AtMost,
    Below,
    Difference,
    Ratio,
    Verdict,
    judge,
)
from surrogatebook.claims.scorecard import CLAIMS, scorecard, show_claims
from surrogatebook.estimates import Estimate, without_interval

BOOK = Path(__file__).parents[2] / "book"


def between(low, high):
    return Estimate((low + high) / 2, low, high, "3 seeds")


@pytest.mark.parametrize(
    ("expectation", "low", "high", "verdict"),
    [
        (Ratio(16), 8.1, 100, "reproduced"),  # three quarters of the effect is 8
        (Ratio(16), 7.9, 100, "direction only"),
        (Ratio(16), 1.1, 1.2, "direction only"),
        (Ratio(16), 0.9, 8.1, "inconclusive"),
        (Ratio(16), 0.9, 7.9, "not reproduced"),
        (Ratio(16), 0.2, 0.3, "not reproduced"),
        (Ratio(1 / 16), 0.01, 0.12, "reproduced"),
        (Ratio(1 / 16), 0.01, 0.13, "direction only"),
        (Ratio(0.24), 0.23, 1.64, "inconclusive"),
        (Difference(4), 3.1, 9, "reproduced"),
        (Difference(4), 0.1, 9, "direction only"),
        (Difference(4), 0, 2, "not reproduced"),
        (Difference(-4), -9, -3.1, "reproduced"),
        (Difference(-4), -9, 1, "inconclusive"),
        (About(100), 76, 124, "reproduced"),
        (About(100), 76, 126, "inconclusive"),
        (About(100), 50, 150, "inconclusive"),
        (About(100), 10, 74, "not reproduced"),
        (AtMost(100), 1, 124, "reproduced"),
        (AtMost(100), 126, 130, "not reproduced"),
        (Above(1), 1.01, 2, "reproduced"),
        (Above(1), 0.99, 2, "inconclusive"),
        (Above(1), 1, 1, "not reproduced"),  # a tie is no win
        (Below(0.1), 0.07, 0.09, "reproduced"),
        (Below(0.1), 0.11, 0.12, "not reproduced"),
    ],
)
def test_the_verdict_follows_from_the_interval(expectation, low, high, verdict):
    assert judge(expectation, between(low, high)) == verdict


def test_no_interval_settles_nothing():
    for value in (0.1, 100, math.nan):
        assert judge(Ratio(2), without_interval(value, "one seed")) == "inconclusive"


def test_another_setting_gives_a_direction_at_best_and_can_still_fail():
    def elsewhere(low, high, **options):
        return judge(Ratio(2), between(low, high), same_setting=False, **options)

    assert elsewhere(2, 3) == "direction only"
    assert elsewhere(0.5, 0.9) == "not reproduced"
    assert elsewhere(2, 3, is_absolute=True) == "not comparable"
    assert elsewhere(0.5, 0.9, is_absolute=True) == "not comparable"


def test_a_ratio_is_judged_alike_either_way_up_and_a_wider_interval_never_helps():
    random = np.random.default_rng(0)
    for published, *ends in np.exp(random.normal(size=(500, 3))):
        low, high = sorted(ends)
        verdict = judge(Ratio(published), between(low, high))
        assert verdict == judge(Ratio(1 / published), between(1 / high, 1 / low))
        if verdict != "reproduced":
            assert judge(Ratio(published), between(low / 2, high * 2)) != "reproduced"


@pytest.fixture(scope="module")
def rows():
    return scorecard()


def test_each_claim_has_one_row_and_a_chapter_that_shows_it(rows):
    assert rows.index.is_unique
    for chapter in set(rows.chapter):
        assert f'show_claims("{chapter}")' in (BOOK / f"{chapter}.md").read_text()


def test_each_claim_links_to_a_label_or_a_heading_of_its_chapter():
    for claim in CLAIMS:
        text = (BOOK / f"{claim.chapter}.md").read_text()
        labels = re.findall(r"^\((.+)\)=$", text, re.MULTILINE)
        headings = re.findall(r"^##+ (.+)$", text, re.MULTILINE)
        assert claim.anchor in map(make_id, labels + headings), claim.statement


def test_a_chapters_verdicts_stand_beside_their_claims_with_no_link_to_break_in_a_notebook(
    rows, monkeypatch
):
    shown = []
    monkeypatch.setattr("IPython.display.display", shown.append)
    show_claims("adaptation")
    table = BeautifulSoup(shown[0].data, "html.parser")
    assert table.a is None
    expected = rows[rows.chapter == "adaptation"]
    for body, (statement, row) in zip(table.select("tbody"), expected.iterrows(), strict=True):
        claim, verdict = body.tr.select("th, td")
        assert statement in claim.text
        assert verdict.text == row.verdict
        assert row["ours (95% interval)"] in body.text


def test_each_claim_has_an_interval_or_a_reason():
    for claim in CLAIMS:
        estimate = claim.measure()
        assert math.isfinite(estimate.value), claim.statement
        assert estimate.basis, claim.statement
        if estimate.has_interval:
            assert estimate.low <= estimate.value <= estimate.high, claim.statement


def test_what_failed_or_is_unsettled_says_why(rows):
    doubtful = rows[rows.verdict.isin([Verdict.NOT_REPRODUCED, Verdict.INCONCLUSIVE])]
    assert list(doubtful.index[doubtful.remark == ""]) == []


def test_only_the_paper_whose_setting_we_have_is_reproduced(rows):
    assert set(rows.paper[rows.verdict == Verdict.REPRODUCED]) == {RENDA.authors}
