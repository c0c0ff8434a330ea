"""Samples from the posterior of a fit's parameters, with their check against real runs."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from surrogatelib.core.errors import Notice
from surrogatelib.techniques.optimization.digits import rounded_interval
from surrogatelib.techniques.reporting.elements import Element, Paragraph, Picture
from surrogatelib.techniques.reporting.plain_data import storable
from surrogatelib.techniques.reporting.style import COLOURS
from surrogatelib.techniques.reporting.wording import wrapped

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# An error of this size in the log-likelihood changes a sample's weight by about a third.
MOST_DISAGREEMENT = 0.3
_FEWEST_INDEPENDENT_SAMPLES = 200
_MOST_DRAWN_PARAMETERS = 6
_MOST_DRAWN_SAMPLES = 1500
_INCHES_PER_PARAMETER = 1.5
_NAME_WIDTH = 14  # the most characters in one line of a parameter's name


@storable("posterior")
@dataclass(frozen=True, kw_only=True)
class Posterior:
    """The parameters that are plausible, given the measurements.

    Fields:
        samples: A row for each sample, and a column for each parameter.
        independent_samples: How many independent samples those are worth. It is 0 if they may
            cover only a part of the posterior.
        runs: How many runs of the program it took, beyond those of the fit.
        checked_settings: On how many fresh samples the real program checked the surrogate.
        disagreement: The root mean square error of the surrogate's log-likelihood on those.
    """

    samples: "pd.DataFrame"
    independent_samples: int
    runs: int
    checked_settings: int
    disagreement: float

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The range that holds the middle 95% of each parameter's samples."""
        ends = self.samples.quantile([0.025, 0.975])
        return {name: rounded_interval(*ends[name].tolist()) for name in self.samples}

    @property
    def correlations(self) -> dict[str, dict[str, float]]:
        """The correlation of each parameter's samples with each other's."""
        matrix = self.samples.corr().fillna(0).round(2)
        return {
            name: {other: 1.0 if other == name else float(r) for other, r in matrix[name].items()}
            for name in self.samples
        }

    @property
    def misfits(self) -> list[Notice]:
        """Why the samples cannot be used."""
        if self.disagreement > MOST_DISAGREEMENT:
            text = (
                "The posterior's surrogate disagrees with the program, so its samples are unsure."
            )
        elif self.independent_samples < min(_FEWEST_INDEPENDENT_SAMPLES, len(self.samples)):
            text = "The chain may not have covered the whole posterior, so its samples are unsure."
        else:
            return []
        advice = (
            "Allow more runs, narrow the ranges, or fix a parameter that trades off with others."
        )
        return [Notice("posterior-unsure", f"{text} {advice}")]

    @property
    def sentence(self) -> str:
        """How it was drawn and checked."""
        return (
            f"{self.runs:,} of the runs went to the posterior's surrogate. On "
            f"{self.checked_settings} fresh samples, its log-likelihood was out by "
            f"{self.disagreement:.2f} (root mean square)."
        )

    def elements(self) -> list[Element]:
        """A paragraph and a picture, for a report."""
        worth = (
            f"The {len(self.samples):,} samples are worth about {self.independent_samples:,} "
            "independent ones."
        )
        return [Paragraph(f"{self.sentence} {worth}"), self.picture()]

    def picture(self) -> Picture:
        """A corner plot: each parameter's histogram, and the samples of each pair."""
        varying = self.samples.loc[:, self.samples.nunique() > 1]
        drawn = varying.iloc[:, :_MOST_DRAWN_PARAMETERS]
        inches = max(3.2, _INCHES_PER_PARAMETER * drawn.shape[1])
        draw = partial(_draw_corner, samples=drawn)
        return Picture.drawn(draw, "The posterior of each parameter and pair", inches, inches)


def _draw_corner(axes: "Axes", samples: "pd.DataFrame") -> None:
    figure = axes.figure
    axes.remove()
    names = list(samples)
    grid = figure.subplots(len(names), len(names), sharex="col", squeeze=False)
    few = samples.iloc[:_MOST_DRAWN_SAMPLES]
    for (row, column), cell in np.ndenumerate(grid):
        if column > row:
            cell.remove()
            continue
        cell.locator_params(nbins=2)
        cell.grid(False)
        if column == row:
            cell.hist(samples[names[row]], bins=30, color=COLOURS["ours"])
            cell.set_yticks([])
        else:
            cell.scatter(few[names[column]], few[names[row]], 2, COLOURS["ours"], alpha=0.25)
            cell.tick_params(labelleft=column == 0)
            cell.yaxis.offsetText.set_visible(column == 0)
        if column == 0 and row > 0:
            cell.set_ylabel(wrapped(names[row], _NAME_WIDTH), parse_math=False)
        if row == len(names) - 1:
            cell.set_xlabel(wrapped(names[column], _NAME_WIDTH), parse_math=False, labelpad=12)
