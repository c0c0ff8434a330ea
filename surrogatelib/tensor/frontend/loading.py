"""Load a PyTorch model that `torch.export` exported, for `tune` and `predict`.

The model may be given as an object or as a `.pt2` file. Either way it gets a name, with which error
messages about it begin.
"""

import logging
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch.export import ExportedProgram

from surrogatelib.core.errors import UserError

# Messages use this name for a program that came from no file.
UNNAMED = "the program"

_HOW_TO_EXPORT = "write one with torch.export.save(torch.export.export(model, inputs), path)"
# PyTorch's own message can be very long, so only this much of it is quoted.
_MAX_CAUSE_CHARACTERS = 200


def open_exported(program: object) -> tuple[ExportedProgram, str]:
    """Take a program in either form that the public calls accept.

    Args:
        program: What `torch.export.export` returned, or the path of a `.pt2` file.

    Returns:
        The exported program, and what messages call it.
    """
    if isinstance(program, str | Path):
        return _read_file(Path(program)), str(program)
    if not isinstance(program, ExportedProgram):
        raise UserError(
            "expected the result of torch.export.export, or the path of a .pt2 file; "
            f"got a {type(program).__name__}"
        )
    return program, UNNAMED


@contextmanager
def prefix_errors(name: str) -> Iterator[None]:
    """Begin the message of any `UserError` with this name."""
    try:
        yield
    except UserError as error:
        raise type(error)(f"{name}: {error}") from None


def cause_of(error: Exception) -> str:
    """The beginning of one of PyTorch's errors, to quote in a message."""
    first_line = str(error).partition("\n")[0]
    return first_line[:_MAX_CAUSE_CHARACTERS]


def _read_file(path: Path) -> ExportedProgram:
    """Open a file that `torch.export.save` wrote. PyTorch may run code that the file holds."""
    if path.is_dir():
        raise UserError(f"{path}: is a folder")
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    if not zipfile.is_zipfile(path):
        raise UserError(f"{path}: not an exported program, or cut short; {_HOW_TO_EXPORT}")
    try:
        with silenced(), path.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        cause = cause_of(error)
        raise UserError(f"{path}: PyTorch cannot load it ({cause}); {_HOW_TO_EXPORT}") from None


@contextmanager
def silenced() -> Iterator[None]:
    """Hide warnings and logs, since PyTorch logs a traceback before it raises."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)
