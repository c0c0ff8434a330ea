"""All the papers' claims, judged on the recorded runs."""

from collections.abc import Iterable

import pandas as pd

from surrogatebook.claims import kaufman, renda, renda_optimization, weber
from surrogatebook.claims.claim import Claim
from surrogatebook.claims.rule import TOLERANCE, Verdict, judge
from surrogatebook.claims.table import show_verdicts

CLAIMS = (*renda.CLAIMS, *renda_optimization.CLAIMS, *weber.CLAIMS, *kaufman.CLAIMS)


def scorecard(claims: Iterable[Claim] = CLAIMS, tolerance: float = TOLERANCE) -> pd.DataFrame:
    """A row of text for each claim, under its statement."""
    return pd.DataFrame([_row(claim, tolerance) for claim in claims]).set_index("claim")


def show_claims(chapter: str) -> None:
    """Show a chapter's rows of the scorecard."""
    rows = scorecard(claim for claim in CLAIMS if claim.chapter == chapter)
    show_verdicts(rows, caption="The recorded runs' verdicts", with_links=False)


def _row(claim: Claim, tolerance: float) -> dict[str, str]:
    estimate = claim.measure()
    verdict = judge(
        claim.expectation,
        estimate,
        same_setting=claim.paper.same_setting,
        is_absolute=claim.is_absolute,
        tolerance=tolerance,
    )
    interval = f"over {estimate.basis}" if estimate.has_interval else f"none: {estimate.basis}"
    needed = claim.expectation.size(tolerance).describe(claim.form)
    return {
        "claim": claim.statement,
        "paper": claim.paper.authors,
        "where": claim.label,
        "chapter": claim.chapter,
        "link": f"{claim.chapter}.html#{claim.anchor}",
        "published": claim.published,
        "ours (95% interval)": estimate.format(claim.form),
        "interval": interval,
        "needed": "" if verdict == Verdict.NOT_COMPARABLE else needed,
        "verdict": verdict.value,
        "differences": claim.differences,
        "remark": claim.remark,
    }
