"""The `surrogatelib` command."""

import argparse
import gc
import logging
import os
import sys
from collections.abc import Sequence

from surrogatelib import __version__
from surrogatelib.cli import book, c, data, numeric, tensor, x86
from surrogatelib.core.errors import UserError


def build_parser() -> argparse.ArgumentParser:
    """Every command and flag. Each command imports what it needs only when it runs."""
    parser = argparse.ArgumentParser(
        prog="surrogatelib",
        description="Learned stand-ins for programs.",
        epilog="Exit status: 0 done, 1 a specification was not met, 2 bad input or a missing tool.",
    )
    parser.add_argument("--version", action="version", version=f"surrogatelib {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (numeric, x86, c, tensor, book, data):
        group.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = build_parser().parse_args(arguments)
    log, handler = logging.getLogger("surrogatelib"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        status = options.run(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, `head` for one, has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(f"surrogatelib: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nsurrogatelib: interrupted; finished work is kept", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


def run() -> None:
    """`main` as a process of its own."""
    # Importing Numba and reading a file make many objects and little garbage. Searching them for
    # cycles as often as Python would, and again at exit, takes a quarter of `x86 predict`'s time.
    gc.set_threshold(500_000)
    status = main()
    gc.freeze()
    sys.exit(status)
