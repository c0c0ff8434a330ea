"""The commands for your own program: `compile`, `adapt` and `optimize`.

The program is described by a spec, a TOML file that names it and gives the ranges of its inputs
(see `surrogatelib.numeric.spec`). Each `_add_*` function declares a command's flags. The function
named after the command calls the library, saves and prints the result, and returns the exit status.
"""

import argparse
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surrogatelib.cli import surrogates
from surrogatelib.cli.messages import BAD_ROWS, DONE, NOT_MET, print_rows, print_table, say
from surrogatelib.cli.options import add_decimal
from surrogatelib.cli.surrogates import load_numeric, table_file
from surrogatelib.core.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

    from surrogatelib.techniques.optimization.result import Optimization
    from surrogatelib.techniques.reporting.result import Result

_POSTERIOR_SAMPLES = 4000
_MEASURED_HELP = "a column for each input and output"


def add_commands(commands: argparse._SubParsersAction) -> None:
    """Add these commands to the parser."""
    _add_compile(commands)
    _add_adapt(commands)
    _add_optimize(commands)
    surrogates.add_commands(commands)


def _add_compile(commands: argparse._SubParsersAction) -> None:
    command = commands.add_parser("compile", help="make a surrogate of your program")
    add = command.add_argument
    add("spec", metavar="SPEC.toml", help="the program and its inputs")
    add("--max-error", type=float, default=0.02, help="for each output (default: 0.02)")
    add("--metric", type=str.lower, choices=["mape", "nrmse", "rmse", "mae"], default="mape")
    add("--max-runs", type=int, default=10_000, metavar="N", help="(default: 10000)")
    add("--max-seconds", type=float, default=math.inf, metavar="S", help="begin no run after this")
    add("-o", dest="output", metavar="DIR", type=Path, required=True)
    _add_run_options(command)
    add_decimal(command)
    command.set_defaults(run=_compile)


def _add_adapt(commands: argparse._SubParsersAction) -> None:
    command = commands.add_parser("adapt", help="bring a surrogate closer to measurements")
    add = command.add_argument
    add("folder", metavar="DIR", type=Path, help="a stored surrogate")
    add("file", metavar="MEASURED.csv", help=_MEASURED_HELP)
    add("-o", dest="output", metavar="DIR2", type=Path, required=True)
    add("--seed", type=int, default=0, metavar="N")
    add_decimal(command)
    command.set_defaults(run=_adapt)


def _add_optimize(commands: argparse._SubParsersAction) -> None:
    command = commands.add_parser(
        "optimize", help="fit your program's parameters, or find its least or greatest output"
    )
    add = command.add_argument
    add("spec", metavar="SPEC.toml", help="the program and its inputs")
    add_goal = command.add_mutually_exclusive_group(required=True).add_argument
    add_goal("file", metavar="MEASURED.csv", nargs="?", help=_MEASURED_HELP)
    add_goal("--minimize", metavar="OUTPUT", help="find the inputs at which this output is least")
    add_goal(
        "--maximize", metavar="OUTPUT", help="find the inputs at which this output is greatest"
    )
    add(
        "--subject-to",
        action="append",
        default=[],
        metavar="CONSTRAINT",
        help='a limit on an output, such as "bw >= 1e6"; may be repeated',
    )
    add(
        "--metric",
        type=str.lower,
        choices=["mape", "nrmse"],
        help="of a fit (default: nrmse for curves, else mape)",
    )
    add("--samples", type=Path, metavar="FILE.csv", help="draw the posterior into this file")
    add("--max-runs", type=int, metavar="N", help="the most runs of the program")
    add("-o", dest="output", metavar="PARAMS.json", type=Path, required=True)
    _add_run_options(command)
    add_decimal(command)
    command.set_defaults(run=_optimize)


def _add_run_options(command: argparse.ArgumentParser) -> None:
    """Add the flags of a command that runs the user's program."""
    add = command.add_argument
    add("--seed", type=int, default=0, metavar="N")
    add("--workers", type=int, metavar="N", help="runs at once (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="do the runs on this Dask cluster")
    add("--fresh", action="store_true", help="drop the program's cached runs first")


def _run_options(options: argparse.Namespace) -> dict[str, Any]:
    """Collect the flags from `_add_run_options`, as keywords for the library."""
    return {name: getattr(options, name) for name in ("seed", "workers", "scheduler", "fresh")}


def _save_surrogate(result: "Result", table: "pd.DataFrame", folder: Path) -> None:
    """Save the result of `compile` or `adapt`, and print its table and its verdict."""
    from surrogatelib.core.io.surrogate_folders import REPORT

    result.save(folder)
    print_table(table)
    say(result.verdict)
    say(f"The surrogate is saved in {folder}; its report is {folder / REPORT}.")


def _compile(options: argparse.Namespace) -> int:
    from surrogatelib.api.compilation import compile
    from surrogatelib.core.io.surrogate_folders import check_destination
    from surrogatelib.numeric.spec import read_spec

    check_destination(options.output)
    # `compile` can read the spec from its path, but has no argument for the decimal mark.
    spec = options.spec
    if options.decimal is not None:
        spec = read_spec(options.spec, options.decimal)
    result = compile(
        spec,
        max_error=options.max_error,
        metric=options.metric,
        max_runs=options.max_runs,
        max_seconds=options.max_seconds,
        **_run_options(options),
    )
    table = result.candidates.assign(chosen=result.candidates.index == result.chosen)
    _save_surrogate(result, table, options.output)
    if result.bad_rows:
        return BAD_ROWS
    return DONE if result.met else NOT_MET


def _adapt(options: argparse.Namespace) -> int:
    from surrogatelib.api.adaptation import adapt
    from surrogatelib.core.io.surrogate_folders import check_destination

    surrogate = load_numeric(options.folder)
    check_destination(options.output)
    result = adapt(surrogate, table_file(options), seed=options.seed)
    _save_surrogate(result, result.errors, options.output)
    return BAD_ROWS if result.bad_rows else DONE


def _optimize(options: argparse.Namespace) -> int:
    """Fit parameters to a file of measurements or, with no file, search for an extreme output."""
    from surrogatelib.techniques.optimization.parameter_files import check_destination

    for_a_fit = {
        "--metric": options.metric,
        "--decimal": options.decimal,
        "--samples": options.samples,
    }
    for flag, value in for_a_fit.items():
        if options.file is None and value is not None:
            raise UserError(f"{flag} applies only to measurements, not to --minimize or --maximize")
    if options.file is not None and options.subject_to:
        raise UserError("--subject-to applies only with --minimize or --maximize")
    check_destination(options.output)
    return _find_extreme(options) if options.file is None else _fit(options)


def _find_extreme(options: argparse.Namespace) -> int:
    from surrogatelib.api.extremes import find_extreme

    optimum = find_extreme(
        options.spec,
        minimize=options.minimize or False,
        maximize=options.maximize or False,
        subject_to=options.subject_to,
        budget=options.max_runs,
        **_run_options(options),
    )
    outputs = optimum.outputs if options.subject_to else {optimum.output: optimum.value}
    _save_values(optimum, optimum.inputs | outputs, options.output)
    return DONE if optimum.met else NOT_MET


def _fit(options: argparse.Namespace) -> int:
    from surrogatelib.api.optimization import optimize
    from surrogatelib.core.io.store import atomic_file
    from surrogatelib.techniques.optimization.parameter_files import check_samples_destination

    if options.samples:
        check_samples_destination(options.samples, options.output)
    result = optimize(
        options.spec,
        table_file(options),
        metric=options.metric,
        budget=options.max_runs,
        samples=_POSTERIOR_SAMPLES if options.samples else 0,
        **_run_options(options),
    )
    _save_values(result, result.parameters, options.output, _uncertainty_lines(result))
    if result.posterior:
        with atomic_file(options.samples) as temporary:
            temporary.write_bytes(result.samples_text.encode())
        say(f"The posterior's samples are in {options.samples}.")
    # Unusable parameters matter more than a skipped row, so that status takes priority.
    if not result.met:
        return NOT_MET
    return BAD_ROWS if result.bad_rows else DONE


def _uncertainty_lines(result: "Optimization") -> list[str]:
    """A table of each parameter's interval and correlations, if they were estimated."""
    import pandas as pd

    if not result.correlations:
        return []
    table = pd.DataFrame(result.correlations).map("{:.2f}".format)
    intervals = [f"{low:.12g} to {high:.12g}" for low, high in result.intervals.values()]
    table.insert(0, "95% interval", intervals)
    # Columns that do not fit the terminal go below the others.
    text = table.to_string(line_width=shutil.get_terminal_size().columns)
    return ["Each parameter's interval, and its correlation with each:", text]


def _save_values(
    result: "Result", values: dict[str, Any], path: Path, notes: Sequence[str] = ()
) -> None:
    """Save the result of `optimize`. Print its values as one row, and then any notes on them."""
    from surrogatelib.techniques.reporting.result_files import report_path

    result.save(path)
    print_rows([values.keys(), values.values()])
    for note in notes:
        say(note)
    say(result.verdict)
    say(f"The result is saved in {path}; its report is {report_path(path)}.")
