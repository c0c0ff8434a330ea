"""Tune a PyTorch program for this processor.

A *layout* orders the axes of the program's tensors (`ir/layouts.py`). The program is compiled as a
series of *kernels*. A *configuration* says which operations are *fused* into one kernel. It gives
each kernel's *tile*, the shape of the pieces in which it computes its result, and its *block*, the
part of a product that it keeps in registers. The *default* is chosen without measuring
(`default.py`).

1. Translate the program, and check its default against PyTorch.
2. Time the default configuration of each layout, and take the fastest layout.
3. Search it for faster fusions, tiles and blocks (`search.py`), and check the winner too.
4. Time the winner afresh, since the fastest of many noisy timings is biased low. The default, eager
   PyTorch and ONNX Runtime take turns with it (`comparing.py`).
5. Keep the winner only if it is clearly faster than the default.
"""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from surrogatelib.core.errors import Notice, UserError, warn
from surrogatelib.core.io.progress import progress
from surrogatelib.core.machine import cpu_name
from surrogatelib.core.timing import Deadline
from surrogatelib.tensor.autotune.cached_model import CachedCostModel
from surrogatelib.tensor.autotune.comparing import (
    DEFAULT,
    EAGER,
    ONNX_RUNTIME,
    TUNED,
    SideBySide,
    time_side_by_side,
)
from surrogatelib.tensor.autotune.default import default_configuration, ranked_layouts
from surrogatelib.tensor.autotune.prediction import as_cost_model, kernel_table
from surrogatelib.tensor.autotune.result import SearchRecord, Tuning, tuning_subject
from surrogatelib.tensor.autotune.search import search_with_model
from surrogatelib.tensor.autotune.tuned_program import TunedProgram, TuningProvenance
from surrogatelib.tensor.backend.hardware import open_hardware
from surrogatelib.tensor.backend.installation import halide_version, require_halide
from surrogatelib.tensor.backend.interleaving import time_interleaved
from surrogatelib.tensor.cost.model import CostModel
from surrogatelib.tensor.ir.graph import TensorProgram

# The front end is imported inside functions, since it loads PyTorch. That must still happen before
# anything loads Halide: in conda, Halide may load a libstdc++ that is too old for PyTorch.
if TYPE_CHECKING:
    from torch.export import ExportedProgram

    from surrogatelib.tensor.frontend.checking import PyTorchReference

# A winner must be 1% faster than the default, to count as clearly better.
_MAX_TIME_RATIO = 0.99
# Once this share of the budget is spent, no further layout is tried.
_BUDGET_SHARE_FOR_LAYOUTS = 0.15
_PASSES_PER_LAYOUT = 5
# The search's `model_seconds` are twice the budget for compiling and timing, up to this many.
_MAX_MODEL_SECONDS = 30


class _CheckedProgram(NamedTuple):
    """A program that has passed its check.

    Fields:
        layout: The name of its layout.
        program: The program. It ties no arguments, since it is checked on independent random ones.
        difference: Its largest relative difference from PyTorch's results.
    """

    layout: str
    program: TunedProgram
    difference: float


class _Imported(NamedTuple):
    """A model that has been translated, and whose default agrees with PyTorch.

    Fields:
        exported: The model as the user exported it.
        layouts: Its translation in each layout, by name. The default is the first.
        default: The default configuration of the default layout.
        reference: PyTorch's results, to check other configurations against.
        tied: The pairs of arguments that the tuned program must require to be equal.
        warnings: The warnings about the program's arguments, which have already been logged.
    """

    exported: "ExportedProgram"
    layouts: dict[str, TensorProgram]
    default: _CheckedProgram
    reference: "PyTorchReference"
    tied: tuple[tuple[int, int], ...]
    warnings: list[Notice]

    @property
    def arguments(self) -> list[np.ndarray]:
        """Arguments to time it on."""
        return self.reference.cases[0].arguments


def tune(
    program: Any, *, seconds: float = 10, model: CostModel | str | Path | None = None, seed: int = 0
) -> Tuning:
    """Search for the layout, fusions, tiles and blocks that run a program fastest, on one thread.

    The search is simulated annealing on a learned cost model, and then a local search on the
    hardware. Ctrl-C ends it early. The default configuration is kept unless the winner is at least
    1% faster when both are measured afresh, in turns with eager PyTorch and ONNX Runtime.

    The program is checked against PyTorch before the search and after it. A program that does not
    give PyTorch's results is a `UserError`. Tuning needs Halide.

    Args:
        program: What `torch.export.export` returned, or the path of a `.pt2` file that you trust.
        seconds: The budget for compiling and timing candidates. Work on the cost model may add as
            long again, or twice that to a short budget. The checks and the last timing add more.
        model: A cost model or its folder; by default the shipped one.
        seed: Fixes the annealing's random choices.

    Returns:
        The tuned program, with its time beside the default's, PyTorch's and ONNX Runtime's.
    """
    if not 0 < seconds < math.inf:
        raise UserError(f"the seconds must be more than 0; got {seconds:g}")
    require_halide()
    cost_model = as_cost_model(model)
    imported = _import_and_check(program)
    default = imported.default

    layout, found, search = _search(imported, cost_model, seconds, seed)
    winner, notices = _checked_winner(imported, layout, found)
    times = _time_beside_rivals(imported, winner)
    if times.ratio(TUNED, DEFAULT).value > _MAX_TIME_RATIO:
        winner = default
        times = replace(times, rounds=times.rounds.assign(**{TUNED: times.rounds[DEFAULT]}))
    notices += _search_notices(cost_model, search, seconds)
    notices += _timing_notices(times)
    notices += _rounding_notices(winner.difference)

    provenance = TuningProvenance(
        cpu=search.cpu,
        halide=search.halide,
        layout=winner.layout,
        microseconds=float(times.microseconds[TUNED]),
        default_microseconds=float(times.microseconds[DEFAULT]),
    )
    source = replace(winner.program.source, tied=imported.tied)
    configuration = winner.program.configuration
    return Tuning(
        subject=tuning_subject(program, source),
        program=TunedProgram(source, configuration, provenance),
        times=times,
        kernels=kernel_table(source.graph, configuration, cost_model),
        default_kernels=kernel_table(
            default.program.source.graph, default.program.configuration, cost_model
        ),
        difference=winner.difference,
        search=search,
        warnings=imported.warnings + warn(notices),
    )


def _import_and_check(program: Any) -> _Imported:
    """Translate and check the program (step 1), so that a fault is found before the search."""
    from surrogatelib.tensor.frontend import arguments
    from surrogatelib.tensor.frontend.checking import run_reference
    from surrogatelib.tensor.frontend.importing import decompose, translate
    from surrogatelib.tensor.frontend.loading import open_exported, prefix_errors

    exported, name = open_exported(program)
    with prefix_errors(name):
        arguments.check_on_cpu(exported)
        decomposed = decompose(exported)
        layouts = ranked_layouts(translate(decomposed))
        warnings = warn(arguments.argument_notices(exported))
        layout, source = next(iter(layouts.items()))
        default = _with_default_configuration(source)
        reference = run_reference(exported, decomposed, source)
        difference = reference.check(default)
    return _Imported(
        exported=exported,
        layouts=layouts,
        default=_CheckedProgram(layout, default, difference),
        reference=reference,
        tied=arguments.tied_arguments(exported),
        warnings=warnings,
    )


def _with_default_configuration(source: TensorProgram) -> TunedProgram:
    return TunedProgram(source, default_configuration(source.graph))


def _time_layouts(imported: _Imported, seconds: float) -> dict[str, float]:
    """Time the default configuration of as many layouts as these seconds allow (step 2)."""
    deadline = Deadline.after(seconds)
    calls: dict[str, Callable[[], object]] = {}
    for layout, source in imported.layouts.items():
        if not calls or not deadline.has_passed:
            calls[layout] = partial(_with_default_configuration(source), *imported.arguments)
            calls[layout]()  # The first call compiles it.
    passes = time_interleaved(list(calls.values()), _PASSES_PER_LAYOUT if len(calls) > 1 else 1)
    return dict(zip(calls, np.median(passes, axis=0).tolist(), strict=True))


def _search(
    imported: _Imported, model: CostModel, seconds: float, seed: int
) -> tuple[str, TunedProgram, SearchRecord]:
    """Return the fastest layout and program found, which after Ctrl-C is the best so far."""
    started = time.perf_counter()
    by_layout = _time_layouts(imported, _BUDGET_SHARE_FOR_LAYOUTS * seconds)
    layout = min(by_layout, key=by_layout.__getitem__)
    source = imported.layouts[layout]
    layout_seconds = min(time.perf_counter() - started, seconds)

    winner = default_configuration(source.graph)
    improvements = []
    model_seconds = min(2 * seconds, _MAX_MODEL_SECONDS)
    with (
        progress(
            "tuning", math.ceil(seconds - layout_seconds), "seconds", may_end_early=True
        ) as advance,
        open_hardware(source.graph, seconds - layout_seconds, on_progress=advance) as hardware,
    ):
        search = search_with_model(hardware, winner, CachedCostModel(model), seed, model_seconds)
        try:
            for configuration, microseconds in search:
                winner = configuration
                spent = layout_seconds + hardware.spent_seconds
                improvements.append((float(spent), float(microseconds)))
        except KeyboardInterrupt:
            if not improvements:
                raise
    record = SearchRecord(
        layouts=by_layout,
        evaluations=hardware.evaluations,
        seconds=float(layout_seconds + hardware.spent_seconds),
        improvements=improvements,
        cpu=cpu_name(),
        halide=halide_version(),
    )
    return layout, TunedProgram(source, winner), record


def _checked_winner(
    imported: _Imported, layout: str, found: TunedProgram
) -> tuple[_CheckedProgram, list[Notice]]:
    """Return the search's winner if it agrees with PyTorch, and else the default and a warning."""
    from surrogatelib.tensor.frontend.checking import MismatchError

    default = imported.default
    if (layout, found.configuration) == (default.layout, default.program.configuration):
        return default, []
    try:
        return _CheckedProgram(layout, found, imported.reference.check(found)), []
    except MismatchError as error:
        text = f"The fastest configuration failed its check, so the default is kept: {error}."
        return default, [Notice("winner-failed-check", text)]


def _time_beside_rivals(imported: _Imported, winner: _CheckedProgram) -> SideBySide:
    """Time the default, the winner, eager PyTorch and, if it can run the model, ONNX Runtime."""
    from surrogatelib.tensor.frontend import rivals

    calls = {EAGER: rivals.eager_call(imported.exported, imported.arguments)}
    if onnx_call := rivals.onnx_runtime_call(imported.exported, imported.arguments):
        calls[ONNX_RUNTIME] = onnx_call
    programs = {DEFAULT: imported.default.program}
    if winner is not imported.default:
        programs[TUNED] = winner.program
    with rivals.inference_on_one_thread():
        times = time_side_by_side(programs, imported.arguments, calls)
    if TUNED not in programs:
        times.rounds.insert(1, TUNED, times.rounds[DEFAULT])
    return times


def _search_notices(model: CostModel, search: SearchRecord, budget_seconds: float) -> list[Notice]:
    notices = []
    if model.cpu != search.cpu:
        notices.append(Notice("other-processor", model.origin))
    if search.evaluations == 1 and search.seconds >= budget_seconds:
        text = "The time was up before anything but the default had run; give it more."
        notices.append(Notice("no-time-to-search", text))
    return notices


def _timing_notices(times: SideBySide) -> list[Notice]:
    if not times.was_busy:
        return []
    text = (
        f"The machine was noisy: other work took {1 - times.processor_share:.0%} of this core "
        "while the times were measured. For times that you can trust, tune on an idle machine."
    )
    return [Notice("noisy-machine", text)]


def _rounding_notices(difference: float) -> list[Notice]:
    """Warn if rounding explains a difference from PyTorch, but the difference is large."""
    from surrogatelib.tensor.frontend.checking import TOLERANCE

    if difference <= TOLERANCE:
        return []
    text = (
        "The model magnifies the rounding of float32, as a step such as `floor` or `argmax` can: "
        f"some results differ from PyTorch's by {difference:.1g} of the largest."
    )
    return [Notice("sensitive-to-rounding", text)]
