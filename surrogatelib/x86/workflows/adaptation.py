"""Adapt a surrogate of the simulator llvm-mca to real timings: the command `x86 adapt`.

Surrogate adaptation is transfer learning. A model that was trained to imitate the simulator is
fine-tuned on measurements of basic blocks on a real CPU.

1. Get timings, from a file or by measuring this machine, which is called the host.
2. Decide which CPU was timed, and load the shipped surrogate of the most similar CPU.
3. Fine-tune the surrogate, and compare its error with that of llvm-mca.
"""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from surrogatelib.core.errors import MissingToolError
from surrogatelib.core.examples import Examples
from surrogatelib.core.io.surrogate_folders import check_destination
from surrogatelib.core.machine import available_cores
from surrogatelib.core.metrics import relative_errors
from surrogatelib.core.running.labelling import forget_labels, label
from surrogatelib.techniques.adaptation.adapt import adapt, check_penalty
from surrogatelib.techniques.adaptation.result import Adaptation
from surrogatelib.techniques.reporting.subject import bare_name
from surrogatelib.x86.datasets import load_blocks
from surrogatelib.x86.files.batch import BadRow
from surrogatelib.x86.isa.control_flow import without_closing_jumps
from surrogatelib.x86.llvm.mca import LlvmMca
from surrogatelib.x86.llvm.tools import host_cpu
from surrogatelib.x86.models.bottleneck import BottleneckSurrogate
from surrogatelib.x86.models.shipped import load_start
from surrogatelib.x86.models.surrogate import BlockSurrogate
from surrogatelib.x86.profiler.timing import Profiler
from surrogatelib.x86.workflows.timed_blocks import read_enough_timings, time_on_host

_log = logging.getLogger("surrogatelib")


@dataclass(frozen=True, kw_only=True)
class CpuAdaptation:
    """What `adapt_to_timings` or `adapt_to_host` made.

    Fields:
        result: The `Adaptation`, with its `surrogate` and its table of `errors`.
        llvm_mca: The simulator that the table has as a baseline, or None if it is not installed.
        bad_rows: The rows of the file of timings that could not be read.
        loop_errors: From `adapt_to_host`, a table with the rows of `result.errors`. It has the mean
            and the median relative error on held-out loops, as `loop_mape` and `loop_median`, and
            the number of those `loops`.
    """

    result: Adaptation
    llvm_mca: LlvmMca | None
    bad_rows: list[BadRow]
    loop_errors: pd.DataFrame | None = None


@dataclass(frozen=True, kw_only=True)
class _StartingPoint:
    """The CPU that was timed, with a surrogate to start from and the simulator to compare with."""

    cpu: str
    surrogate: BlockSurrogate
    llvm_mca: LlvmMca | None


def adapt_to_timings(
    file: str | Path,
    cpu: str | None = None,
    *,
    model: str | Path = "pretrained",
    drift_penalty: float = 0.0,
    unit: str | None = None,
    decimal: str | None = None,
    output: str | Path | None = None,
) -> CpuAdaptation:
    """Train a surrogate of llvm-mca further on a file of timings, by surrogate adaptation.

    Args:
        file: A table of blocks in hex and their cycles, such as `x86 measure` writes or BHive
            publishes. `-` is standard input.
        cpu: LLVM's name for the CPU that was timed. By default it is this machine's CPU for a file
            from `x86 measure`, and otherwise the CPU of `model`.
        model: The surrogate to start from. It is a folder, or a shipped model's name such as
            "pretrained", in which case the one for the most similar CPU is used.
        drift_penalty: The weight in the loss of departing from the starting surrogate's predictions
            on the bundled blocks. The error on the timings has a weight of 1.
        unit: "cycles_per_iteration" or "cycles_per_100_iterations". By default the heading gives
            the unit, or else it is inferred by comparison with the simulator.
        decimal: The decimal mark, "point" or "comma". By default it is inferred from the file.
        output: A folder in which to save the surrogate. It is checked before the work begins.

    Returns:
        The result, and the file's bad rows. Those rows are also logged, and are left out.
    """
    _check_arguments(drift_penalty, output)
    timing_file = read_enough_timings(file, unit, decimal)
    start = _starting_point(model, cpu, is_host=timing_file.from_measure)
    result = _adapt(start, timing_file.timings, drift_penalty, source=bare_name(file))
    if output is not None:
        result.surrogate.save(output)
    return CpuAdaptation(result=result, llvm_mca=start.llvm_mca, bad_rows=timing_file.bad_rows)


def adapt_to_host(
    cpu: str | None = None,
    *,
    model: str | Path = "pretrained",
    drift_penalty: float = 0.0,
    output: str | Path | None = None,
) -> CpuAdaptation:
    """Measure 8,000 blocks and 21,000 loops on this machine, and adapt a surrogate to them.

    It takes about ten minutes, on a machine that should be idle. If it is interrupted, a new
    call resumes from the cached timings. After a call that finishes, the next measures afresh.

    Args:
        cpu: LLVM's name for this machine's CPU. By default it is `host_cpu()`.
        model: The surrogate to start from: a folder, or the name of a shipped model.
        drift_penalty: The weight in the loss of departing from the starting surrogate's predictions
            on the bundled blocks. The error on the timings has a weight of 1.
        output: A folder in which to save the surrogate. It is checked before the work begins.

    Returns:
        The result, whose `errors` are on blocks, and the errors on loops apart. It has no bad rows,
        and blocks that could not be run are left out.
    """
    _check_arguments(drift_penalty, output)
    profiler = Profiler()
    start = _starting_point(model, cpu, is_host=True)
    timings = time_on_host(profiler)
    result = _adapt(start, timings.training, drift_penalty, profiler.identity, timings.test_blocks)
    if output is not None:
        result.surrogate.save(output)
    loop_errors = _loop_errors(result, start.llvm_mca, timings.test_loops)
    # The timings were cached only so that an interrupted call could resume.
    forget_labels(profiler)
    return CpuAdaptation(
        result=result, llvm_mca=start.llvm_mca, bad_rows=[], loop_errors=loop_errors
    )


def _check_arguments(drift_penalty: float, output: str | Path | None) -> None:
    if output is not None:
        check_destination(Path(output))
    check_penalty(drift_penalty)


def _starting_point(model: str | Path, named_cpu: str | None, *, is_host: bool) -> _StartingPoint:
    """Decide which CPU was timed, and load a surrogate and llvm-mca for it.

    The CPU is `named_cpu` if that is given. Otherwise it is this machine's if `is_host` says that
    the timings were taken here, and failing that it is the model's own CPU.
    """
    cpu = named_cpu
    if not cpu and is_host:
        cpu = host_cpu()
    surrogate = load_start(model, cpu or None)
    cpu = cpu or surrogate.cpu or "haswell"
    try:
        llvm_mca = LlvmMca(cpu)
    except MissingToolError:
        llvm_mca = None
        _log.info("There is no llvm-mca on PATH, so the report leaves it out.")
    hint = "" if named_cpu else " (--cpu names another)"
    _log.info(f"Adapting to {cpu}{hint}, from the surrogate of {surrogate.cpu or 'another CPU'}.")
    if isinstance(surrogate, BottleneckSurrogate):
        _log.warning(
            "A compiled surrogate cannot learn the cost of each instruction. Starting from the "
            "pretrained one, which is the default, usually gives a far smaller error."
        )
    return _StartingPoint(cpu=cpu, surrogate=surrogate, llvm_mca=llvm_mca)


def _adapt(
    start: _StartingPoint,
    timings: Examples,
    drift_penalty: float,
    source: str,
    test: Examples | None = None,
) -> Adaptation:
    """Adapt, and record in the new surrogate its CPU and the `source` of its timings."""
    result = adapt(
        start.surrogate,
        timings,
        program=start.llvm_mca,
        test=test,
        remember=load_blocks("bundled").blocks,
        drift_penalty=drift_penalty,
    )
    provenance = replace(result.surrogate.provenance, cpu=start.cpu, inputs=source)
    subject = replace(result.subject, measurements=source)
    surrogate = replace(result.surrogate, provenance=provenance)
    return replace(result, subject=subject, surrogate=surrogate)


def _loop_errors(result: Adaptation, llvm_mca: LlvmMca | None, loops: Examples) -> pd.DataFrame:
    """Test llvm-mca and each model on the loops that all of them can answer.

    A loop is timed without its closing jump, so each is given the loop without it too.
    """
    bodies = without_closing_jumps(list(loops.inputs))
    predictions = {name: model.predict(bodies) for name, model in result.models.items()}
    if llvm_mca:
        predictions["program"] = label(llvm_mca, bodies, workers=available_cores()).values
    errors = pd.DataFrame(
        {name: relative_errors(predictions[name], loops.labels) for name in result.errors.index}
    ).dropna()
    return pd.DataFrame(
        {"loop_mape": errors.mean(), "loop_median": errors.median(), "loops": len(errors)}
    ).rename_axis(result.errors.index.name)
