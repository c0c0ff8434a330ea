"""The commands that use a stored numeric surrogate: `predict`, `sensitivity` and `export`."""

import argparse
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from surrogatelib.cli.messages import BAD_ROWS, DONE, print_rows, print_table, say
from surrogatelib.cli.options import add_decimal
from surrogatelib.core.errors import UserError

if TYPE_CHECKING:
    from surrogatelib.core.io.tables import TableFile
    from surrogatelib.core.surrogate import Surrogate
    from surrogatelib.numeric.guarding.guard import Guard
    from surrogatelib.numeric.prediction import PredictedRows

_FLAG_COLUMN = "out_of_range"
_SOURCE_COLUMN = "source"
# `predict` reports this many bad rows one by one, and only counts the rest.
_MOST_REPORTED = 100


def add_commands(commands: argparse._SubParsersAction) -> None:
    """Add these commands to the parser."""
    _add_predict(commands)
    _add_sensitivity(commands)
    _add_export(commands)


def _add_predict(commands: argparse._SubParsersAction) -> None:
    command = commands.add_parser("predict", help="run a surrogate on a table of inputs")
    add = command.add_argument
    add("folder", metavar="DIR", type=Path, help="a stored surrogate")
    add("file", metavar="INPUTS.csv", help="- reads standard input")
    add("--interval", type=float, metavar="LEVEL", help="add intervals at this level, such as 0.9")
    add("--guard", metavar="SPEC.toml", help="run this program where the surrogate is unsure")
    add("--tolerance", type=float, help="the error that --guard allows each row, such as 0.05")
    add("--workers", type=int, metavar="N", help="runs at once (default: one for each core)")
    add_decimal(command)
    command.set_defaults(run=_predict)


def _add_sensitivity(commands: argparse._SubParsersAction) -> None:
    command = commands.add_parser("sensitivity", help="rank the inputs by their Sobol indices")
    command.add_argument("folder", metavar="DIR", type=Path, help="a stored surrogate")
    command.add_argument("--seed", type=int, default=0, metavar="N")
    command.set_defaults(run=_sensitivity)


def _add_export(commands: argparse._SubParsersAction) -> None:
    command = commands.add_parser("export", help="write a surrogate as one file of C or ONNX")
    add = command.add_argument
    add("folder", metavar="DIR", type=Path, help="a stored surrogate")
    add("--to", type=str.lower, choices=["c", "onnx"], required=True)
    add("--name", help="of the C function (default: surrogate)")
    add("-o", dest="output", metavar="FILE", type=Path, required=True)
    command.set_defaults(run=_export)


def table_file(options: argparse.Namespace) -> "TableFile":
    """The command's `file`, with any decimal mark that was given for it."""
    from surrogatelib.core.io.tables import TableFile

    return TableFile(options.file, options.decimal)


def load_numeric(folder: Path) -> "Surrogate":
    """Load a stored surrogate, and refuse one whose inputs are not columns of numbers."""
    from surrogatelib.api.loading import load

    surrogate = load(folder)
    if surrogate.columns is None:
        kind = f"{surrogate.encoder}/{surrogate.network}"
        raise UserError(f"{folder}: a surrogate of kind {kind} cannot be used here")
    return surrogate


def _predict(options: argparse.Namespace) -> int:
    from surrogatelib.numeric.prediction import predict_file

    if (options.guard is None) != (options.tolerance is None):
        raise UserError(
            "--guard and --tolerance go together, as in --guard SPEC.toml --tolerance 0.05"
        )
    if options.guard is None and options.workers is not None:
        raise UserError("--workers applies only with --guard")
    surrogate = load_numeric(options.folder)
    if options.guard is not None or options.interval is not None:
        try:
            surrogate.calibrated_error_bars()
        except UserError as error:
            raise UserError(f"{options.folder}: {error}") from None

    with ExitStack() as stack:
        guard = None if options.guard is None else stack.enter_context(_guard(surrogate, options))
        chunks = predict_file(guard or surrogate, table_file(options), interval=options.interval)
        # The first chunk is read before the header is printed, so a refused table prints nothing.
        first_chunk = list(islice(chunks, 1))
        print_rows([_headings(surrogate, options)])
        bad_count, flagged_count = _print_chunks(chain(first_chunk, chunks), options.file)

    if guard is not None:
        say(
            f"The surrogate answered {guard.counts['surrogate']:,} rows, and the program was asked "
            f"for {guard.counts['program']:,}."
        )
    elif flagged_count:
        say(f"{flagged_count:,} rows are only guesses; the column {_FLAG_COLUMN} says why.")
    return BAD_ROWS if bad_count else DONE


def _guard(surrogate: "Surrogate", options: argparse.Namespace) -> "Guard":
    from surrogatelib.api.guarding import guard

    return guard(surrogate, options.guard, tolerance=options.tolerance, workers=options.workers)


def _headings(surrogate: "Surrogate", options: argparse.Namespace) -> list[str]:
    assert surrogate.columns is not None
    layout = surrogate.columns.layout
    outputs = layout.column_names() if layout else surrogate.columns.outputs
    headings = list(outputs)
    if options.interval is not None:
        headings += [f"{name}_{end}" for name in outputs for end in ("low", "high")]
    headings.append(_FLAG_COLUMN)
    if options.guard is not None:
        headings.append(_SOURCE_COLUMN)
    return headings


def _print_chunks(chunks: Iterable["PredictedRows"], file: str) -> tuple[int, int]:
    """Print the rows and report the bad ones. Return the numbers of bad rows and flagged rows."""
    from surrogatelib.core.io.progress import progress
    from surrogatelib.core.io.text import source_name

    bad_count = 0
    flagged_count = 0
    with progress("predicting", None, "rows") as advance:
        for chunk in chunks:
            print_rows(_cells(chunk))
            for message in chunk.bad_rows:
                bad_count += 1
                if bad_count <= _MOST_REPORTED:
                    say(message)
            flagged_count += len(chunk.flags) - chunk.flags.count("")
            advance(len(chunk.flags))
    if bad_count > _MOST_REPORTED:
        say(f"{source_name(file)}: {bad_count - _MOST_REPORTED:,} more bad rows")
    return bad_count, flagged_count


def _cells(chunk: "PredictedRows") -> Iterator[tuple[str, ...]]:
    """Format each row, in the order of `_headings`. The numbers of a skipped row are empty."""
    numbers = chunk.outputs.T.tolist()
    if chunk.interval is not None:
        lows, highs = chunk.interval
        numbers += chain.from_iterable(zip(lows.T.tolist(), highs.T.tolist(), strict=True))
    # `repr` gives the digits that read back as the same number.
    columns = [list(map(repr, column)) for column in numbers]
    for row in chunk.skipped:
        for column in columns:
            column[row] = ""
    columns.append(chunk.flags)
    if chunk.sources is not None:
        columns.append(chunk.sources)
    return zip(*columns, strict=True)


def _sensitivity(options: argparse.Namespace) -> int:
    from surrogatelib.techniques.analysis.sensitivity import sensitivity

    indices = sensitivity(load_numeric(options.folder), seed=options.seed)
    print_table(indices.set_index("output"), form="%.4f")
    return DONE


def _export(options: argparse.Namespace) -> int:
    from surrogatelib.api.export import export

    export(load_numeric(options.folder), options.output, to=options.to, name=options.name)
    say(f"The surrogate is written to {options.output}.")
    return DONE
