"""The result of compiling a C function from its text, and its report.

`compile_function` trains the same network from three *starts*, or sets of initial weights: "text",
which is derived from the function's source, "examples", which is fitted to its runs, and "random".
The result compares them, and holds the surrogate that was kept. Its base class saves it, and lays
out `summary` and `sections`.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from surrogatelib.compnet import selection
from surrogatelib.core.examples import Examples
from surrogatelib.core.io.surrogate_folders import C_SOURCE
from surrogatelib.core.metrics import METRICS
from surrogatelib.core.scores import Metrics
from surrogatelib.numeric.models.surrogate import NumericSurrogate
from surrogatelib.techniques.compilation.report import CompilationReport
from surrogatelib.techniques.reporting.elements import Element, Paragraph, Sections
from surrogatelib.techniques.reporting.sections import MOST_LISTED_FAILURES, shareable_failures
from surrogatelib.techniques.reporting.surrogate_result import NO_ROWS, SurrogateResult
from surrogatelib.techniques.reporting.wording import stored_tail

# For each start, what a sentence calls it.
_DESCRIPTIONS = {
    selection.TEXT: "start from the text",
    selection.EXAMPLES: "start from the examples",
    selection.RANDOM: "random start",
}
_KEY_TO_THE_STARTS = (
    'The start "text" is fitted to a guess from the source code. Where there are examples, '
    '"examples" has the same fit to those instead, and "random" has none. All are then fine-tuned '
    "alike. Validation examples choose which to keep, and the test errors play no part in that."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class TextCompilation(SurrogateResult):
    """What `compile_function` made. In a notebook it shows as a short report with a plot.

    Its `save` writes the surrogate's folder, with `report.html`, and with the C as `surrogate.c`.

    Fields:
        surrogate: An ordinary numeric surrogate, whose inputs are named as the arguments.
        c_source: The same network as a C function that needs nothing else.
        errors: A row for each start, with `test_rmse`, `test_nrmse` (1 is no better than a
            constant) and whether it is `chosen`. The starts are `text`, `examples` (unless there
            were none) and `random`.
        warnings: What you should know before you use the surrogate.
        timings: For each start, what was measured of its speed, such as its
            `inputs_per_second` and its `speed_up` over the function.
        test: The test inputs, with the function's outputs.
        failures: The cause of each run that gave no number, by the run's number.
        failed_inputs: The inputs of those runs.
    """

    kind = "text compilation"
    title = "Compilation from text"

    # This narrows the type of the base class's field.
    surrogate: NumericSurrogate = field()
    c_source: str
    errors: pd.DataFrame
    timings: dict[str, Metrics]
    test: Examples
    failures: dict[int, str]
    failed_inputs: dict[int, np.ndarray]

    @property
    def chosen(self) -> str:
        """The start that was kept, which is "text", "examples" or "random"."""
        # `idxmax` finds the one row that is True.
        return str(self.errors.chosen.idxmax())

    @property
    def text_gain(self) -> float | None:
        """The least test error without the text, over that with it. It is None with no examples.

        An NRMSE below 0.01% counts as 0.01%.
        """
        return selection.text_gain(self.errors.test_nrmse.to_dict())

    @property
    def text_helped(self) -> bool | None:
        """Whether `text_gain` is 1.25 or more. It is None with no examples."""
        return selection.text_helped(self.text_gain)

    @property
    def verdict(self) -> str:
        """The errors with and without the text, what the text gained, and which start was kept."""
        nrmse = self.errors.test_nrmse.to_dict()
        count = self.surrogate.provenance.examples
        examples = "1 example" if count == 1 else f"{count:,} examples"
        errors = f"{nrmse[selection.TEXT]:.2%} from the text"
        if self.text_gain is not None:
            errors += f", and {selection.error_without_text(nrmse):.2%} at best without it"
        sentences = [f"With {examples}, the test error (NRMSE) is {errors}."]
        if self.text_helped:
            sentences.append(f"The text helped, by a factor of {self.text_gain:,.1f}.")
        sentences.append(self._describe_choice())
        sentences += stored_tail(self.surrogate.metrics, METRICS["nrmse"], "its test")
        return " ".join(sentences)

    def _describe_choice(self) -> str:
        """Say which start was kept, and why, if the test errors would suggest another."""
        kept = f"The {_DESCRIPTIONS[self.chosen]} is kept"
        nrmse = self.errors.test_nrmse
        if self.chosen != selection.TEXT:
            return f"{kept}, at {nrmse[self.chosen]:.2%}, since it validated best."
        if self.text_gain is None or self.text_gain >= 1:
            return f"{kept}."
        return f"{kept}, since the validation examples did not show that another is better."

    def summary(self) -> list[Element]:
        """The table of the starts, with its plot and a key to their names."""
        return [*self._report().speed_against_error(), Paragraph(_KEY_TO_THE_STARTS)]

    def sections(self) -> Sections:
        """The sections that the report of any compilation has."""
        metrics = self.surrogate.metrics | self.timings[self.chosen]
        sections = self._report().sections(
            replace(self.surrogate, metrics=metrics),
            self.test,
            self.surrogate.predict(self.test.inputs),
            failures=[(self.failed_inputs[run], cause) for run, cause in self.failures.items()],
        )
        return {**sections, "Speed against error": self.summary()}

    def _report(self) -> CompilationReport:
        """Put each start's error and speed in the form that `compile`'s report takes."""
        speeds = pd.DataFrame(self.timings).T.filter(["inputs_per_second", "speed_up"])
        table = self.errors[["test_nrmse"]].join(speeds)
        metric = METRICS["nrmse"]
        if len(self.test):  # a copy from `without_rows` has no test rows
            metric = metric.scaled_to(self.test.labels)
        return CompilationReport(table=table, chosen=self.chosen, metric=metric)

    def without_rows(self) -> Self:
        """Make a copy with no test rows, and only the failed inputs that the report lists."""
        listed = list(self.failed_inputs)[:MOST_LISTED_FAILURES]
        return replace(
            self,
            test=NO_ROWS,
            failures=shareable_failures(self.failures),
            failed_inputs={run: self.failed_inputs[run] for run in listed},
        )

    def extra_files(self) -> dict[str, bytes]:
        """The C function, which is saved as `surrogate.c`."""
        return {C_SOURCE: self.c_source.encode()}
