"""Fit the built-in simulator's table to real timings: the command `x86 optimize`.

The built-in simulator is this library's version of llvm-mca. Its "table" holds a CPU's parameters,
such as each opcode's latency. Surrogate optimization fits them by gradient descent through a
differentiable surrogate of the simulator, which here is `Bounds`.

1. Read the timings, and load the table to start from.
2. Leave out the timings of instructions that the table lacks.
3. Run surrogate optimization over the parameters of the opcodes that were timed.
4. Write the fitted table, keeping the user's own comments and columns.
"""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.examples import Examples
from surrogatelib.techniques.optimization.fit import optimize
from surrogatelib.techniques.optimization.result import Optimization
from surrogatelib.techniques.reporting.subject import bare_name
from surrogatelib.x86.files.batch import BadRow
from surrogatelib.x86.llvm.tools import host_cpu
from surrogatelib.x86.simulator.builtin import Simulator
from surrogatelib.x86.simulator.loading import TABLE_NAMES, load_table
from surrogatelib.x86.simulator.operands import record_mnemonic
from surrogatelib.x86.simulator.tables.notes import TableNotes
from surrogatelib.x86.simulator.tables.reading import parse_with_notes
from surrogatelib.x86.simulator.tables.table import Table, parse_table
from surrogatelib.x86.simulator.tables.writing import notes_to_keep, write_table
from surrogatelib.x86.tuning.bounds import Bounds
from surrogatelib.x86.tuning.space import KINDS, table_space
from surrogatelib.x86.tuning.stock import STOCK_KINDS, why_mca_refuses
from surrogatelib.x86.workflows.timed_blocks import read_enough_timings

# The default budget, in simulations of one block.
_SIMULATIONS_PER_TIMING = 50
_LEAST_SIMULATIONS = 500_000
# The warning about instructions that the table lacks names this many mnemonics. To save time, it
# looks for them among only the first `_EXAMINED_INSTRUCTIONS` such instructions.
_LISTED_MNEMONICS = 5
_EXAMINED_INSTRUCTIONS = 1000

_log = logging.getLogger("surrogatelib")


@dataclass(frozen=True, kw_only=True)
class TableFit:
    """What `fit_table` found.

    Fields:
        table: The fitted table. It is the starting table, unless the fit clearly lowered the error
            on the validation timings.
        result: The `Optimization`, with its table of `errors`.
        bad_rows: The rows of the file of timings that could not be read.
    """

    table: Table
    result: Optimization
    bad_rows: list[BadRow]


def fit_table(
    file: str | Path,
    cpu: str | None = None,
    *,
    table: str | Path = "default",
    only: str | None = None,
    budget: int | None = None,
    unit: str | None = None,
    decimal: str | None = None,
    output: str | Path | None = None,
) -> TableFit:
    """Fit the built-in simulator's table to a file of timings, by surrogate optimization.

    With up to 10,000 timings it takes about three minutes. If it is interrupted, a new call
    resumes from the cache.

    Args:
        file: A table of blocks in hex and their cycles, such as `x86 measure` writes or BHive
            publishes. `-` is standard input.
        cpu: LLVM's name for the CPU that was timed. By default it is the CPU of a table's file;
            else this machine's, for timings from `x86 measure`; else Haswell.
        table: The table to start from: "default" for llvm-mca's own values, "learned" for values
            fitted to timings, "llvm-mca" for those of the installed tool, or the path of a file.
        only: The kinds of parameter to fit, such as "latency,micro_ops"; by default, all kinds.
            "llvm-mca" stands for the kinds that the real tool can take.
        budget: The most blocks to simulate. By default it is 50 for each timing, and at least
            500,000.
        unit: "cycles_per_iteration" or "cycles_per_100_iterations". By default the heading gives
            the unit, or else it is inferred by comparison with the simulator.
        decimal: The decimal mark, "point" or "comma". By default it is inferred from the file.
        output: A file in which to save the table. It is checked before the work begins. A file that
            exists keeps its comments and extra columns. If it has none, it gets those of `table`.

    Returns:
        The table, the result, and the file's bad rows. Those are also logged, and are left out.
    """
    if output is not None:
        _check_destination(Path(output))
    timing_file = read_enough_timings(file, unit, decimal)
    cpu_is_unspecified = not cpu and table in TABLE_NAMES  # a table's file would name its own CPU
    if cpu_is_unspecified and timing_file.from_measure:
        cpu = host_cpu()
    start = load_table(table, cpu)
    if output is not None:
        # This is called only for its error: it fails now if the file's comments cannot be kept.
        notes_to_keep(start, output)
    notes = _notes_in(table)
    kinds = _kinds_to_fit(only, start)

    simulator = Simulator(start)
    timings = _covered_timings(timing_file.timings, simulator)
    space = table_space(start, timings.inputs, kinds)
    hint = " (--cpu names another)" if cpu_is_unspecified else ""
    _log.info(f"Fitting {len(space):,} parameters for {start.cpu}{hint}, from “{table}”.")
    if budget is None:
        budget = max(_SIMULATIONS_PER_TIMING * len(timings), _LEAST_SIMULATIONS)
    result = optimize(simulator, timings, space, Bounds(start), budget=budget)
    result = replace(result, subject=replace(result.subject, measurements=bare_name(file)))

    fitted = start
    if result.changed:
        source = f"fitted to {len(timings):,} timings in {_short_name(file)}"
        fitted = start.with_parameters(result.changed)
        fitted = replace(fitted, source=f"{source} from a table {start.source}")
    if output is not None:
        write_table(fitted, output, notes)
    return TableFit(table=fitted, result=result, bad_rows=timing_file.bad_rows)


def _short_name(file: str | Path) -> str:
    """A file's name without its folder, and on one line."""
    return " ".join(bare_name(file).split())


def _notes_in(table: str | Path) -> TableNotes | None:
    """Read the user's own comments and extra columns, if the starting table is a file."""
    if table in TABLE_NAMES or not Path(table).is_file():
        return None
    _, notes = parse_with_notes(str(table))
    return notes


def _kinds_to_fit(only: str | None, start: Table) -> Sequence[str]:
    """Parse the argument `only` of `fit_table` into the names of kinds of parameter."""
    if not only:
        return KINDS
    if only != "llvm-mca":
        return only.replace("-", "_").replace(",", " ").split()
    cause = why_mca_refuses(start, load_table("default", start.cpu))
    if cause:
        raise UserError(f"llvm-mca cannot take the table that this would start from: {cause}")
    return STOCK_KINDS


def _covered_timings(timings: Examples, simulator: Simulator) -> Examples:
    """Keep only the timings of blocks whose instructions are all in the simulator's table.

    The simulator treats a missing instruction as some plain opcode. Fitting to such a block would
    distort the parameters of that opcode.
    """
    decoded = simulator.decode(list(timings.inputs))
    is_uncovered = np.isin(np.arange(len(timings)), decoded.blocks_with(decoded.missing))
    if is_uncovered.any():
        records = decoded.records[decoded.missing][:_EXAMINED_INSTRUCTIONS]
        mnemonics = list(dict.fromkeys(map(record_mnemonic, records)))
        _log.warning(
            f"Left out {is_uncovered.sum():,} timings of instructions that the "
            f"{simulator.table.cpu} table lacks, such as "
            f"{', '.join(mnemonics[:_LISTED_MNEMONICS])}. Is that the right CPU?"
        )
    if is_uncovered.all():
        raise UserError("no timings are left")
    return timings.where(~is_uncovered)


def _check_destination(path: Path) -> None:
    """Raise an error now, before the long fit, if a table cannot safely be saved at this path."""
    if str(path) in TABLE_NAMES:
        raise UserError(f"{path}: --table would not take that for a file; try {path}.csv")
    if os.path.lexists(path) and not _may_replace(path):
        raise UserError(f"{path}: exists and is not a table; choose another name")
    nearest_folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not nearest_folder.is_dir() or not os.access(nearest_folder, os.W_OK):
        raise UserError(f"{path}: cannot write in {nearest_folder}")


def _may_replace(path: Path) -> bool:
    """Whether this is an empty file or a table."""
    if not path.is_file():
        return False
    if path.stat().st_size == 0:
        return True
    try:
        parse_table(str(path))
    except UserError:
        return False
    return True
