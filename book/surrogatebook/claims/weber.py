"""The claims of Weber et al. (2024).

Their corpus is out of our reach, so our generated functions stand in for it. We also test on mined
functions, which no start was trained on. The chapters show those, but they test no further claim.
"""

from collections.abc import Callable, Iterable
from functools import partial

import pandas as pd

from surrogatebook.claims.claim import WEBER, Claim
from surrogatebook.claims.rule import About, Above, AtMost, Below, Ratio
from surrogatebook.estimates import Estimate, mean_of_runs
from surrogatebook.records import read_record
from surrogatebook.studies.compnet.gains import mean_gain

_UNITS = {"generated": "functions", "Parrot": "kernels"}


def _extreme(choose: Callable[[Iterable[float]], float], estimates: Iterable[Estimate]) -> Estimate:
    """The `min` or the `max` of several estimates, for a claim about every one of them.

    Its interval clears a bound only if all of theirs do, and misses it if one of theirs does.
    """
    values, lows, highs, bases = zip(
        *[(each.value, each.low, each.high, each.basis) for each in estimates], strict=True
    )
    return Estimate(choose(values), choose(lows), choose(highs), bases[0])


def _recorded_gain(row: pd.Series, functions: str) -> Estimate:
    return Estimate(row.gain, row.low, row.high, f"{row.functions:,.0f} {_UNITS[functions]}")


def _gain(functions: str, method: str) -> Estimate:
    """A start's gain in test loss over random weights."""
    gains = read_record("compnet")["gains"].set_index("method", append=True)
    return _recorded_gain(gains.loc[functions, method], functions)


def _lead_of_compnet(functions: str) -> Estimate:
    """CompNet's gain over the better of the two starts that read nothing, function by function."""
    paired = read_record("compnet")["paired"].loc[functions]
    rows = paired.query("start == 'CompNet' and share == 'all'")
    return _extreme(min, [_recorded_gain(row, functions) for _, row in rows.iterrows()])


def _speed_up(functions: str) -> Estimate:
    """How many times fewer epochs CompNet's start needs than random weights."""
    speed_ups = read_record("training-time")["speed_ups"].set_index("start", append=True)
    return _recorded_gain(speed_ups.loc[functions, "CompNet"], functions)


def _least_lead_in_similarity() -> Estimate:
    """CompNet's SSIM less the random start's, at the share where that is least."""
    leads = read_record("colours")["leads"]
    return _extreme(min, [mean_of_runs(leads[share], "trials") for share in leads])


def _least_gain_from_zeros() -> Estimate:
    """The gain from fine-tuning on zeros, for the start and the rival way where it is least."""
    padding = read_record("training-time")["padding"]
    estimates = []
    for _, gains in padding.groupby("start"):
        for rival in ("tuned on random, tested on random", "tuned on random, tested on zero"):
            estimates.append(mean_gain(gains["tuned on zero, tested on zero"] / gains[rival]))
    return _extreme(min, estimates)


def _gain_from_training_on_noise() -> Estimate:
    """A CompNet trained on random padding over one trained on zeros, both fine-tuned on zeros."""
    padding = read_record("training-time")["padding"]
    gains = padding.pivot(columns="start", values="tuned on zero, tested on zero")
    return mean_gain(gains["CompNet, random"] / gains["CompNet, zero"])


def _lead_of_strategy(start: str, strategy: str) -> Estimate:
    """One way to add outputs over the better of the other two."""
    outputs = read_record("training-time")["outputs"]
    gains = outputs[outputs.start == start].drop(columns="start")
    rivals = gains.columns.drop(strategy)
    return _extreme(min, [mean_gain(gains[strategy] / gains[rival], "tasks") for rival in rivals])


def _on_the_worst_kernel(column: str) -> Estimate:
    """The greatest mean of a column over CompNet's trials, among the Parrot kernels."""
    trials = read_record("good-enough")["trials"].query("start == 'CompNet'")
    by_kernel = trials.groupby("kernel")[column]
    return _extreme(max, [mean_of_runs(values, "trials") for _, values in by_kernel])


_SHORT_TRAINING = (
    "One training of each start, on generated functions. CompNet had 1.6% of the paper's epochs."
)
_ON_OUR_CORPUS = f"{_SHORT_TRAINING} Half of the test functions are from unseen templates."
_ON_PARROT = (
    f"{_SHORT_TRAINING} Our own pictures, and a batch size chosen to match the paper's Figure 21."
)
_ON_PARROT_WITH_MAML = f"{_ON_PARROT} MAML's last layer is redrawn only for two outputs."
_FOR_PADDING = (
    "Generated functions, in place of Parrot. Three trainings of each start, each of three epochs."
)
_FOR_OUTPUTS = (
    f"{_SHORT_TRAINING} Generated functions in place of Parrot, alone and joined in pairs."
)

# An earlier abstract gives each pair of results as a range, and does not say which is the corpus's.
_EARLIER_GAINS = "(earlier, 2.56× to 5.51×)"
_EARLIER_SPEED_UPS = "(earlier, 1.52× to 3.34×)"

_FOUR_KERNELS = (
    "The paper's four kernels differ too much for an interval over them to settle this. It would "
    "take more kernels."
)
_ONE_FAMILY = (
    "Generated functions share a few templates, so one start may suit many of them. It would take "
    "a corpus as varied as the paper's."
)
_SMALL_MARGIN = (
    "The paper's margin is small, and from four kernels, so it may be chance. It would take its "
    "starts, and many tasks with two outputs, to tell."
)
_UNDERTRAINED = (
    "Our CompNet is probably too little trained to read the text. It would take the paper's "
    "1,500 epochs, and so a GPU."
)

_claim = partial(Claim, paper=WEBER, form="{:.2f}×")

CLAIMS: tuple[Claim, ...] = (
    _claim(
        label="Figure 4",
        chapter="compnet",
        anchor="sec-compnet-data-efficiency",
        statement="Gain in test loss from CompNet, on the corpus",
        published=f"9.50× {_EARLIER_GAINS}",
        expectation=Ratio(9.50),
        measure=partial(_gain, "generated", "CompNet"),
        differences=f"{_ON_OUR_CORPUS} Three trials.",
    ),
    _claim(
        label="Figure 4",
        chapter="compnet",
        anchor="sec-compnet-data-efficiency",
        statement="Gain in test loss from MAML, on the corpus",
        published="1.09×",
        expectation=About(1.09),
        measure=partial(_gain, "generated", "MAML"),
        differences=f"{_ON_OUR_CORPUS} Three trials.",
        remark=_ONE_FAMILY,
    ),
    _claim(
        label="Figure 4",
        chapter="compnet",
        anchor="sec-compnet-data-efficiency",
        statement="Gain in test loss from the pretrained start, on the corpus",
        published="1.08×",
        expectation=About(1.08),
        measure=partial(_gain, "generated", "pretrained"),
        differences=f"{_ON_OUR_CORPUS} Three trials.",
        remark=_ONE_FAMILY,
    ),
    _claim(
        label="Figures 4 and 20",
        chapter="compnet",
        anchor="sec-compnet-data-efficiency",
        statement="CompNet's gain over the better of MAML and pretrained, on the corpus",
        published="8.7×",
        expectation=Ratio(9.50 / 1.09),
        measure=partial(_lead_of_compnet, "generated"),
        differences=f"{_ON_OUR_CORPUS} Three trials.",
        remark=_UNDERTRAINED,
    ),
    _claim(
        label="Figure 5",
        chapter="compnet",
        anchor="sec-compnet-data-efficiency",
        statement="Gain in test loss from CompNet, on Parrot",
        published=f"1.91× {_EARLIER_GAINS}",
        expectation=Ratio(1.91),
        measure=partial(_gain, "Parrot", "CompNet"),
        differences=_ON_PARROT,
        remark=_FOUR_KERNELS,
    ),
    _claim(
        label="Figure 5",
        chapter="compnet",
        anchor="sec-compnet-data-efficiency",
        statement="Gain in test loss from MAML, on Parrot",
        published="0.93×",
        expectation=About(0.93),
        measure=partial(_gain, "Parrot", "MAML"),
        differences=_ON_PARROT_WITH_MAML,
        remark=_FOUR_KERNELS,
    ),
    _claim(
        label="Figure 5",
        chapter="compnet",
        anchor="sec-compnet-data-efficiency",
        statement="Gain in test loss from the pretrained start, on Parrot",
        published="1.05×",
        expectation=About(1.05),
        measure=partial(_gain, "Parrot", "pretrained"),
        differences=_ON_PARROT,
        remark=_FOUR_KERNELS,
    ),
    _claim(
        label="Figures 5 and 21",
        chapter="compnet",
        anchor="sec-compnet-data-efficiency",
        statement="CompNet's gain over the better of MAML and pretrained, on Parrot",
        published="1.8×",
        expectation=Ratio(1.91 / 1.05),
        measure=partial(_lead_of_compnet, "Parrot"),
        differences=_ON_PARROT_WITH_MAML,
        remark=_FOUR_KERNELS,
    ),
    _claim(
        label="Figures 6, 7, 22 and 23",
        chapter="colours",
        anchor="the-paper-s-claim",
        statement="CompNet's lead in SSIM over a random start, at its least over the shares",
        published="ahead at every share (1.02× to 1.32× as similar)",
        expectation=Above(0),
        measure=_least_lead_in_similarity,
        form="{:+.2f}",
        differences=f"{_SHORT_TRAINING} Another picture, of 80 by 80 pixels. "
        "The three sizes of palette are averaged.",
        remark="With no examples, our CompNet's picture is one flat colour. A fair test would take "
        "a CompNet with the paper's training.",
    ),
    _claim(
        label="Figures 24, 25 and 28",
        chapter="training-time",
        anchor="sec-training-time-over-many-functions",
        statement="Fewer epochs to the target from CompNet, on the corpus",
        published=f"7.28× {_EARLIER_SPEED_UPS}",
        expectation=Ratio(7.28),
        measure=partial(_speed_up, "generated"),
        differences=_ON_OUR_CORPUS,
    ),
    _claim(
        label="Figures 26, 27 and 29 to 33",
        chapter="training-time",
        anchor="sec-training-time-over-many-functions",
        statement="Fewer epochs to the target from CompNet, on Parrot",
        published=f"4.31× {_EARLIER_SPEED_UPS}",
        expectation=Ratio(4.31),
        measure=partial(_speed_up, "Parrot"),
        differences=_ON_PARROT,
        remark=_FOUR_KERNELS,
    ),
    _claim(
        label="Figures 35 to 41",
        chapter="training-time",
        anchor="sec-training-time-padding-the-inputs",
        statement="Fine-tuning on zero padding over random padding, for the start that gains least",
        published="zeros are best",
        expectation=Above(1),
        measure=_least_gain_from_zeros,
        differences=_FOR_PADDING,
    ),
    _claim(
        label="Figures 40 and 41",
        chapter="training-time",
        anchor="sec-training-time-padding-the-inputs",
        statement="CompNet trained on random padding over one trained on zeros",
        published="1.78×",
        expectation=Ratio(1.78),
        measure=_gain_from_training_on_noise,
        differences=_FOR_PADDING,
        remark=_UNDERTRAINED,
    ),
    _claim(
        label="Figure 42",
        chapter="training-time",
        anchor="sec-training-time-a-second-output",
        statement="For CompNet, cloning outputs over the next best way",
        published="1.16×",
        expectation=Ratio(1.16),
        measure=partial(_lead_of_strategy, "CompNet", "clone"),
        differences=_FOR_OUTPUTS,
        remark=_SMALL_MARGIN,
    ),
    _claim(
        label="Figure 43",
        chapter="training-time",
        anchor="sec-training-time-a-second-output",
        statement="For MAML, reinitialising outputs over the next best way",
        published="1.07×",
        expectation=Ratio(1.07),
        measure=partial(_lead_of_strategy, "MAML", "reinitialise"),
        differences=_FOR_OUTPUTS,
        remark=_SMALL_MARGIN,
    ),
    _claim(
        label="Figure 44",
        chapter="training-time",
        anchor="sec-training-time-a-second-output",
        statement="For the pretrained start, growing outputs over the next best way",
        published="1.05×",
        expectation=Ratio(1.05),
        measure=partial(_lead_of_strategy, "pretrained", "grow"),
        differences=_FOR_OUTPUTS,
        remark=_SMALL_MARGIN,
    ),
    # These two compare CompNet's surrogates with those of Esmaeilzadeh et al., on the same kernels.
    _claim(
        label="Figure 34",
        chapter="good-enough",
        anchor="sec-good-enough-the-errors",
        statement="CompNet's test loss over the earlier work's, on the worst kernel",
        published="2.0×",
        expectation=AtMost(2.0),
        measure=partial(_on_the_worst_kernel, "loss_over_earlier"),
        form="{:.1f}×",
        differences=_ON_PARROT,
        remark="On kmeans, Adam stalls from our CompNet's start, as it does from a random one. "
        "The other three kernels are within the paper's figure.",
    ),
    _claim(
        label="appendix M",
        chapter="good-enough",
        anchor="sec-good-enough-the-errors",
        statement="End-to-end error from CompNet, on the worst kernel",
        published="within 10%, like the earlier work's (argued, not measured)",
        expectation=Below(0.10),
        measure=partial(_on_the_worst_kernel, "error"),
        form="{:.1%}",
        differences=_ON_PARROT,
        remark="The arm and the repainted picture are both over 10%. No start brings the arm "
        "within that, although CompNet's loss there is below the earlier work's.",
    ),
)
