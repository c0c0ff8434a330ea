"""What a chapter calls to show its results beside the recorded ones."""

import html
import os
import shlex
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import HTML, display
from matplotlib.axes import Axes

from surrogatebook import figure_checks
from surrogatebook.records import Record, Recorder, checkout, read_record
from surrogatebook.style import use_style


class Page:
    """One run of a chapter. Make it first: it sets the plot style and starts a clock."""

    def __init__(self, name: str, profile: str) -> None:
        self.name = name
        self.profile = profile
        self._command = os.environ.get("SURROGATELIB_COMMAND")  # a notebook run by hand has none
        self._recorder = None
        if self._command and profile == "full":
            self._recorder = Recorder(checkout() / "book" / f"{name}.md")
        self.tables: dict[str, pd.DataFrame] = {}
        use_style()
        if self._command:
            plt.rcParams["figure.hooks"] = [f"{figure_checks.__name__}:watch"]

    def check_prose(self, holds: bool, statement: str) -> None:
        """Fail the build if its results contradict a statement of the text.

        The text is written for the `quick` and `full` profiles as they stand. So nothing is checked
        in a `smoke` run, in a run with changed parameters, or in a notebook.
        """
        if self._command is None or self.profile == "smoke":
            return
        has_changed_parameters = "-p" in shlex.split(self._command)
        if not holds and not has_changed_parameters:
            raise AssertionError(f"the text says that {statement}, and this run does not show it")

    def keep(
        self,
        tables: Mapping[str, pd.DataFrame],
        *,
        seed: int,
        dataset: str,
        tools: Mapping[str, str],
        is_complete: bool,
    ) -> None:
        """Hand over this run's result tables. A `full` build records them, if the run is complete.

        A run that lacks a dataset or a tool is not complete, and must not replace one that was. The
        other arguments are those of `Recorder.write`.
        """
        self.tables = dict(tables)
        if self._command and self._recorder and is_complete:
            self._recorder.write(
                self.name, tables, command=self._command, seed=seed, dataset=dataset, tools=tools
            )

    @property
    def recorded(self) -> Record:
        """The recorded full run."""
        return read_record(self.name)

    def latest(self, table: str) -> pd.DataFrame:
        """A table at full size: this run's if it is a `full` one, and else the recorded one."""
        if self.profile == "full" and table in self.tables:
            return self.tables[table]
        return self.recorded[table]

    def runs(self, table: str) -> dict[str, pd.DataFrame]:
        """A table from this run, if it made one, and from the recorded run, by their titles."""
        if self.profile == "full" and table in self.tables:  # it is, or will be, the recorded one
            return {"This run (full)": self.tables[table]}
        versions = {}
        if table in self.tables:
            versions[f"This run ({self.profile})"] = self.tables[table]
        versions["Recorded full run"] = self.recorded[table]
        return versions

    def draw(
        self, table: str, draw: Callable[[Axes, pd.DataFrame], Any], height: float = 3.6
    ) -> None:
        """Draw both runs' versions of a table with the same function, side by side."""
        runs = self.runs(table)
        width_inches = 5.6 + 0.8 * len(runs)
        _, panels = plt.subplots(1, len(runs), figsize=(width_inches, height), squeeze=False)
        for axes, (title, data) in zip(panels[0], runs.items(), strict=True):
            draw(axes, data)
            axes.set_title(title)
        plt.show()

    def show(self, table: str, arrange: Callable[[pd.DataFrame], pd.DataFrame]) -> None:
        """Show both runs' versions of a table, each as `arrange` lays it out."""
        for title, data in self.runs(table).items():
            show_table(arrange(data), title)


def show_table(table: pd.DataFrame, caption: str = "") -> None:
    """Show a table of text, with its index as the first column."""
    markup = table.reset_index().to_html(border=0, index=False, classes="results", na_rep="")
    if caption:
        markup = markup.replace("<thead>", f"<caption>{html.escape(caption)}</caption><thead>", 1)
    display(HTML(markup))


def formatted(table: pd.DataFrame, **columns: tuple[str, str]) -> pd.DataFrame:
    """These columns as text, each given as `column=(title, format)`."""
    return pd.DataFrame(
        {title: table[name].map(form.format) for name, (title, form) in columns.items()}
    )


def glue(**values: Any) -> None:
    """Make values available to the prose, as in {glue:text}`name:.1%`."""
    import myst_nb

    for name, value in values.items():
        plain_value = value.item() if isinstance(value, np.generic) else value
        myst_nb.glue(name, plain_value, display=False)
