"""The entry point of the `surrogatelib` command.

Each of the modules `numeric`, `x86`, `c`, `tensor`, `book` and `data` adds its commands to one
argparse parser. A command sets `run` to a function that takes the parsed options, calls the
library, prints the results and returns the exit status. This module turns errors into messages.

Commands import the library inside their functions, so that `--help` and light commands do not wait
for heavy imports such as torch.
"""

import argparse
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence

from surrogatelib import __version__
from surrogatelib.cli import book, c, data, numeric, tensor, x86
from surrogatelib.cli.messages import print_text, say
from surrogatelib.core.errors import UserError

_BAD_INPUT = 2
# By the shell's convention, these are 128 plus the number of the signal (SIGINT and SIGPIPE).
_INTERRUPTED = 130
_BROKEN_PIPE = 141

_OBJECTS_BETWEEN_COLLECTIONS = 500_000


def build_parser() -> argparse.ArgumentParser:
    """Build the parser of every command and flag."""
    parser = argparse.ArgumentParser(
        prog="surrogatelib",
        description="Learned stand-ins for programs.",
        epilog=(
            "Exit status: 0 done, 1 a bound or a goal was not met, 2 bad input or a missing tool."
        ),
    )
    parser.add_argument("--version", action="version", version=f"surrogatelib {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (numeric, x86, c, tensor, book, data):
        group.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    log = logging.getLogger("surrogatelib")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return _run_command(arguments)
    except BrokenPipeError:  # a reader such as `head` has stopped reading, which needs no message
        return _BROKEN_PIPE
    except (UserError, OSError) as error:
        say(f"surrogatelib: {error}")
        return _BAD_INPUT
    except KeyboardInterrupt:
        say("\nsurrogatelib: interrupted; finished work is kept")
        return _INTERRUPTED
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


def _run_command(arguments: Sequence[str] | None) -> int:
    if sys.stdout is None:
        raise UserError("standard output is closed; to drop the results, send them to /dev/null")
    try:
        options = build_parser().parse_args(arguments)
        return options.run(options)
    finally:
        print_text("")  # flush here, where a failure to write can still be reported


def run() -> None:
    """Run `main` as the whole process, with its streams and garbage collector set up, and exit."""
    # If standard error is closed, `print` would put messages among the results on standard output.
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115
    # Results are written in UTF-8, since a name may have letters that the locale's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    # Importing Numba and reading a file make many objects and little garbage. Searching them for
    # cycles as often as Python would, and again at exit, takes a quarter of `x86 predict`'s time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = main()
    gc.freeze()  # this skips the search for cycles at exit
    sys.exit(status)
