"""The result of `tune`, with its report.

A *configuration* is one way to compile a program: which operations are fused into one *kernel*, and
the *tile* in which each kernel computes its result. The *default* is the one that is chosen without
measuring.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from surrogatelib.techniques.reporting.elements import (
    ColumnFormat,
    Paragraph,
    Picture,
    ReportTable,
    Sections,
)
from surrogatelib.techniques.reporting.plain_data import storable
from surrogatelib.techniques.reporting.result import Result
from surrogatelib.techniques.reporting.style import COLOURS
from surrogatelib.techniques.reporting.subject import Subject, bare_name
from surrogatelib.tensor.autotune.comparing import (
    DEFAULT,
    EAGER,
    ONNX_RUNTIME,
    TUNED,
    SideBySide,
    TimeRatio,
)
from surrogatelib.tensor.autotune.tuned_folders import load_tuned, save_tuned
from surrogatelib.tensor.autotune.tuned_program import TunedProgram
from surrogatelib.tensor.ir.graph import TensorProgram
from surrogatelib.tensor.ir.shapes import Shape

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@storable("tuning search")
@dataclass(frozen=True, kw_only=True)
class SearchRecord:
    """What the autotuner's search did.

    Fields:
        layouts: The microseconds of the default configuration of each layout that it tried.
        evaluations: How many configurations it ran.
        seconds: How long it spent on compiling and timing them.
        improvements: For each configuration that was the best so far, the seconds that had been
            spent when it was found, and the sum of its kernels' microseconds.
        cpu: The processor that ran them.
        halide: The version of Halide that compiled them.
    """

    layouts: dict[str, float]
    evaluations: int
    seconds: float
    improvements: list[tuple[float, float]]
    cpu: str
    halide: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Tuning(Result):
    """What `tune` found.

    Fields:
        program: The tuned program, to call on arrays.
        times: Its time, measured afresh after the search, beside those of the "default", of "eager
            PyTorch" and, if that can run the model, of "ONNX Runtime".
        kernels: The tuned program's kernels, each with its shape, its tile and its predicted time.
        default_kernels: The kernels of the default configuration.
        difference: The largest difference from PyTorch's results, as a fraction of their largest
            value. It is taken over the example that the model was exported with, and random inputs.
        search: What the search did.
        warnings: What you should know before you use the program.
    """

    kind = "tuning"
    title = "Tuning"

    program: TunedProgram
    times: SideBySide
    kernels: "pd.DataFrame"
    default_kernels: "pd.DataFrame"
    difference: float
    search: SearchRecord

    @property
    def microseconds(self) -> float:
        """The time of one call of the tuned program."""
        return float(self.times.microseconds[TUNED])

    @property
    def default_microseconds(self) -> float:
        """The time of one call of the default configuration."""
        return float(self.times.microseconds[DEFAULT])

    @property
    def verdict(self) -> str:
        """The result in a few sentences, which compare it with the default and each rival."""
        # When `tune` keeps the default, it gives the same measurement for both.
        if self.microseconds == self.default_microseconds:
            sentences = [
                f"Nothing was clearly better than the default, at {self.microseconds:,.1f} µs, "
                "so that is kept."
            ]
        else:
            opening = f"The tuned program takes {self.microseconds:,.1f} µs."
            sentences = [opening, self._against(DEFAULT, "the default")]
        sentences.append(self._against(EAGER, EAGER))
        if ONNX_RUNTIME in self.times.rounds:
            sentences.append(self._against(ONNX_RUNTIME, ONNX_RUNTIME))
        else:
            sentences.append("The model could not be exported to ONNX Runtime, to compare.")
        return " ".join(sentences)

    def _against(self, column: str, name: str) -> str:
        """A sentence that compares the tuned program with another."""
        ratio = self.times.ratio(TUNED, column)
        other = f"{name} ({self.times.microseconds[column]:,.1f} µs)"
        if ratio.is_too_noisy:
            return f"The machine was too noisy to tell whether it is faster than {other}."
        if not ratio.is_clear:
            return f"It is about as fast as {other}."
        if ratio.value < 1:
            return f"It is {1 / ratio.value:.2f}× as fast as {other}."
        return f"It is slower than {other}, and takes {ratio.value:.2f}× as long."

    def sections(self) -> Sections:
        """The parts of the report: the times, the search, and the tuned and default kernels."""
        search = self.search
        layouts = ", ".join(
            f"{time:,.1f} µs with {name!r}" for name, time in search.layouts.items()
        )
        method = Paragraph(
            f"By layout, the default configuration took {layouts}. In the fastest, "
            f"{search.evaluations:,} configurations were run. That took {search.seconds:.1f} "
            f"seconds in all on {search.cpu}, one thread, with Halide {search.halide}."
        )
        improvements = Picture.drawn(
            self._draw_improvements, alt="The best time so far against the seconds of hardware used"
        )
        agreement = Paragraph(
            "On its example and on random inputs, its results differ from PyTorch's by at most "
            f"{self.difference:.1g} of the largest."
        )
        return {
            "The times": [self._times_for_report()],
            "The search": [method, improvements],
            "The tuned kernels": [agreement, _kernels_for_report(self.kernels)],
            "The default kernels": [_kernels_for_report(self.default_kernels)],
        }

    def _times_for_report(self) -> ReportTable:
        table = self.times.microseconds.to_frame("microseconds").rename_axis("program")
        table["ratio"] = [self.times.ratio(name, TUNED) for name in table.index]
        formats = {
            "microseconds": ColumnFormat("µs a call", "{:,.1f}".format),
            "ratio": ColumnFormat("over the tuned program's (95% interval)", _format_ratio),
        }
        return ReportTable.from_frame(table, formats)

    def _draw_improvements(self, axes: "Axes") -> None:
        seconds, microseconds = zip(*self.search.improvements, strict=True)
        axes.step(seconds, microseconds, where="post", marker="o", color=COLOURS["ours"])
        axes.set(xlabel="Compiling and timing (s)", ylabel="Best sum of kernels (µs)", xlim=0)

    def save(self, folder: str | Path, *, with_rows: bool = False) -> None:
        """Write the program, the report and this result, all at once.

        `load_tuned` opens the program alone, and `surrogatelib.load_result` opens this result.

        Args:
            folder: Where to write them. Only an unedited tuned program is replaced.
            with_rows: Has no effect here. Other results use it to save their rows of data, but a
                tuning has none.
        """
        stored = self.stored(with_rows=with_rows, product=self.program)
        save_tuned(self.program, Path(folder), stored.files)

    @classmethod
    def load_product(cls, path: Path) -> TunedProgram:
        """Open the program that `save` wrote.

        :meta private:
        """
        return load_tuned(path)


def tuning_subject(given: object, source: TensorProgram) -> Subject:
    """What a tuning is about. `given` is the exported model, or the path of its file."""
    program = bare_name(given) if isinstance(given, str | Path) else "an exported PyTorch model"
    arguments = zip(source.arguments.values(), source.argument_types, strict=True)
    results = zip(source.results, source.result_types, strict=True)
    return Subject(
        program=program,
        inputs=", ".join(_format_array(shape, dtype) for shape, dtype in arguments),
        outputs=", ".join(_format_array(shape, dtype) for shape, dtype in results),
    )


def _format_array(shape: Shape, dtype: str) -> str:
    return f"{_format_shape(shape)} {dtype}" if shape else f"one {dtype}"


def _kernels_for_report(kernels: "pd.DataFrame") -> ReportTable:
    formats = {
        "shape": ColumnFormat("result", _format_shape),
        "tile": ColumnFormat("tile", _format_shape),
        "microseconds": ColumnFormat("predicted µs", "{:,.1f}".format),
    }
    return ReportTable.from_frame(kernels, formats)


def _format_ratio(ratio: TimeRatio) -> str:
    return f"{ratio.value:.2f} ({ratio.low:.2f} to {ratio.high:.2f})"


def _format_shape(shape: Shape) -> str:
    return "×".join(str(length) for length in shape)
