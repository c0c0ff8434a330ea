"""The claims of Renda et al. (2021) on llvm-mca, surrogate compilation and surrogate adaptation."""

from functools import partial

import pandas as pd

from surrogatebook.claims.claim import RENDA, Claim
from surrogatebook.claims.rule import About, Above, AtMost, Below, Ratio
from surrogatebook.estimates import Estimate, geometric_mean_of_runs, without_interval
from surrogatebook.records import read_record

_FEW_LABELS = 1000


def _error_of_version_8() -> Estimate:
    row = read_record("llvm-mca")["errors"].filter(like="llvm-mca 8.", axis="index").iloc[0]
    return Estimate(row.mape, row.low, row.high, f"{row.blocks:,.0f} test blocks")


def _of_compilation(quantity: str) -> Estimate:
    return Estimate(**read_record("compilation")["estimates"].loc[quantity])


def _error_of_narrowest_over_widest() -> Estimate:
    errors = read_record("compilation")["candidates"].validation_mape
    ratio = errors["BERT-16"] / errors["BERT-128"]
    return without_interval(ratio, "each width was trained once, and the gap is within a point")


def _error_of_stock_bert() -> Estimate:
    row = read_record("bert-width")["errors"].loc[32]
    return Estimate(row.value, row.low, row.high, row.basis)


def _adapted_over_scratch() -> pd.DataFrame:
    """The ratio of BERT's two errors, with a row for each seed and a column for each budget."""
    errors = read_record("adaptation")["sweep"].pivot_table("mape", "seed", ["method", "labels"])
    return errors["BERT adapted"] / errors["BERT from scratch"]


def _with_few_labels() -> Estimate:
    """At the small budget where adaptation leads by least."""
    ratios = _adapted_over_scratch().loc[:, :_FEW_LABELS]
    return geometric_mean_of_runs(ratios[ratios.mean().idxmax()])


def _with_all_labels() -> Estimate:
    return geometric_mean_of_runs(_adapted_over_scratch().iloc[:, -1])


def _over_version_8(row: pd.Series) -> Estimate:
    return Estimate(row.ratio, row.low, row.high, "test blocks")


def _over_version_8_with_all_labels() -> Estimate:
    return _over_version_8(read_record("adapted-bert")["sweep"].iloc[-1])


def _over_version_8_at_worst() -> Estimate:
    sweep = read_record("adapted-bert")["sweep"]
    return _over_version_8(sweep.loc[sweep.ratio.idxmax()])


_accuracy_claim = partial(
    Claim,
    paper=RENDA,
    chapter="compilation",
    differences=(
        "llvm-mca 22, not 8; an excerpt of BHive (about 22%); 40 epochs, not 500; one seed; "
        "whole-word tokens; the output is the logarithm of the cycles."
    ),
)
_speed_claim = partial(
    Claim,
    paper=RENDA,
    chapter="compilation",
    differences="Another CPU, newer versions of llvm-mca and ONNX Runtime, and whole-word tokens.",
)
_sweep_claim = partial(
    Claim,
    paper=RENDA,
    label="Figure 2",
    chapter="adaptation",
    anchor="sec-adaptation-figure-2",
    form="{:.2f}×",
    differences=(
        "An excerpt of BHive (about 22%). BERT has width 32, not 64, and trains for 20 to 60 "
        "epochs, not 500. It is pretrained once, on llvm-mca 22. Validation labels count towards "
        "the budget, and the original is kept unless they show a clear gain."
    ),
)
_version_8_claim = partial(
    Claim,
    paper=RENDA,
    label="Figure 2",
    chapter="adaptation",
    anchor="on-the-paper-s-own-simulator",
    form="{:.2f}×",
    differences=(
        "An excerpt of BHive (about 22%). BERT trains for 20 to 30 epochs, not 500, on whole "
        "words, with a logarithmic output. Its epoch is chosen on 2,000 further blocks."
    ),
)

CLAIMS = (
    Claim(
        paper=RENDA,
        label="Section 3",
        chapter="llvm-mca",
        anchor="against-the-hardware",
        statement="llvm-mca 8's error against a Haswell CPU",
        published="25.0%",
        expectation=About(0.25),
        is_absolute=True,
        measure=_error_of_version_8,
        form="{:.1%}",
        differences="An excerpt of BHive (about 22%), less the blocks that may alias.",
    ),
    _speed_claim(
        label="Section 3",
        anchor="speed-as-in-appendix-a",
        statement="The chosen BERT's speed-up over llvm-mca",
        published="1.6×",
        expectation=Ratio(1.6),
        measure=partial(_of_compilation, "speed-up"),
        form="{:.1f}×",
    ),
    _accuracy_claim(
        label="Section 3",
        anchor="against-the-hardware",
        statement="The chosen BERT's error against llvm-mca",
        published="9.1%, within a bound of 10%",
        expectation=Below(0.10),
        is_absolute=True,
        measure=partial(_of_compilation, "error"),
        form="{:.1%}",
    ),
    _accuracy_claim(
        label="Section 3",
        anchor="against-the-hardware",
        statement="Points of error against the CPU that the chosen BERT adds to llvm-mca's",
        published="2.1 (27.1% against 25.0%)",
        expectation=AtMost(2.1),
        measure=partial(_of_compilation, "points added"),
        form="{:.1f}",
        remark="Our interval is too wide. All of BHive's test blocks would halve it.",
    ),
    _accuracy_claim(
        label="Table 4",
        anchor="sec-compilation-table-4",
        statement="BERT's error at width 16 over that at 128",
        published="1.21×",
        expectation=Ratio(1.21),
        measure=_error_of_narrowest_over_widest,
        form="{:.2f}×",
        remark="It would take three seeds of each width, which is four hours of one core.",
    ),
    _speed_claim(
        label="Table 4",
        anchor="sec-compilation-table-4",
        statement="BERT's speed at width 16 over that at 128",
        published="2.22×",
        expectation=Ratio(2.22),
        measure=partial(_of_compilation, "speed of narrowest"),
        form="{:.2f}×",
    ),
    Claim(
        paper=RENDA,
        label="Table 4",
        chapter="compilation",
        anchor="sec-compilation-table-4",
        statement="A stock BERT's error at width 32, the widest that is too narrow for the bound",
        published="10.1%, so width 64 is chosen",
        expectation=Above(0.10),
        is_absolute=True,
        measure=_error_of_stock_bert,
        form="{:.1%}",
        differences=(
            "llvm-mca 22, not 8; an excerpt of BHive (about 22%); 40 epochs, not 500; one seed. "
            "The paper does not describe its tokens; ours are the published BERT's word pieces."
        ),
        remark=(
            "The paper's own width 32 misses the bound by only a tenth of a point, so any small "
            "difference in the task or the seed can move the winner."
        ),
    ),
    _sweep_claim(
        statement="With up to 1,000 labels, the adapted BERT's error over that from scratch",
        published="lower",
        expectation=Below(1),
        measure=_with_few_labels,
    ),
    _sweep_claim(
        statement="With all labels, the adapted BERT's error over that from scratch",
        published="the same",
        expectation=About(1),
        measure=_with_all_labels,
    ),
    _version_8_claim(
        statement="With all labels, the adapted BERT's error over llvm-mca 8's",
        published="as low as 0.5×",
        expectation=Ratio(0.5),
        measure=_over_version_8_with_all_labels,
    ),
    _version_8_claim(
        statement="At its worst budget, the adapted BERT's error over llvm-mca 8's",
        published="never above 1×",
        expectation=Below(1),
        measure=_over_version_8_at_worst,
        remark=(
            "With ten labels, BERT is still nearly a copy of the simulator. It would take far more "
            "test blocks and seeds to say on which side it lies."
        ),
    ),
)
