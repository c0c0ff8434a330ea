"""The claims of Renda et al. (2021), on surrogate optimization."""

from functools import partial

from surrogatebook.claims.claim import RENDA, Claim
from surrogatebook.claims.rule import Above, Ratio
from surrogatebook.estimates import Estimate, geometric_mean_of_runs
from surrogatebook.records import read_record


def _learned_table_over_version_8() -> Estimate:
    """The paper's bar is the default table of its own simulator, so we use that version's error."""
    errors = read_record("difftune")["runs"].test_mape["DiffTune's protocol"]
    version_8 = read_record("llvm-mca")["errors"].mape.filter(like="llvm-mca 8.").item()
    return geometric_mean_of_runs(errors / version_8)


def _error_of_open_tuner() -> Estimate:
    return geometric_mean_of_runs(read_record("open-tuner")["runs"].test_mape)


_OUR_SIMULATOR = (
    "Our simulator, and an excerpt of BHive (about 22%). A random table keeps the idioms and the "
    "schedulers of llvm-mca 22, and its rows for unseen opcodes."
)
_claim = partial(Claim, paper=RENDA, label="Section 5", chapter="optimization")

CLAIMS = (
    _claim(
        anchor="at-full-size",
        statement="The error of the table learned from a random one, over llvm-mca 8's",
        published="0.95× (23.7% against 25.0%)",
        expectation=Ratio(23.7 / 25.0),
        measure=_learned_table_over_version_8,
        form="{:.2f}×",
        differences=(
            f"{_OUR_SIMULATOR} The LSTMs have one layer each, of widths 32 and 64, where the "
            "paper's have four of width 256. They train for one epoch of 2.9 million samples, "
            "where the paper's train for 60 epochs."
        ),
        remark=(
            "Our small LSTM has not learned how latencies add up round a loop. A more accurate "
            "surrogate comes near the paper's error, but stays above this simulator's default. A "
            "full test would take the paper's LSTM, and a GPU."
        ),
    ),
    _claim(
        anchor="what-is-left-between-us-and-the-paper",
        statement="The error of the table that OpenTuner finds from a random one",
        published="above 100%",
        expectation=Above(1),
        is_absolute=True,
        measure=_error_of_open_tuner,
        form="{:.0%}",
        differences=(
            f"{_OUR_SIMULATOR} OpenTuner has a tenth of the surrogate's simulations, and a "
            "mutation in place of Nelder-Mead."
        ),
        remark=(
            "One of three seeds ends well below 100%. It would take more seeds, each with the "
            "surrogate's whole budget."
        ),
    ),
)
