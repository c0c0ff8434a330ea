"""The errors that a user can put right. The command line prints them and exits with status 2."""

import difflib
import logging
from collections.abc import Iterable

_MOST_LISTED = 12


class UserError(Exception):
    """Bad input. The message names the file, line and cause, where there is one."""


class MissingToolError(UserError):
    """A program that is needed is not installed. The message says how to get it."""


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known name that this is likeliest to be a misspelling of, if any is likely."""
    lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word[:100].lower(), lower, 1)
    return lower[close[0]] if close else None


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt name."""
    names = sorted(known)
    if close := closest(word, names):
        return f"did you mean {close!r}?"
    listed = ", ".join(names[:_MOST_LISTED]) + ", ..." * (len(names) > _MOST_LISTED)
    return f"choose from: {listed or 'none'}"


def warn(warnings: list[str]) -> list[str]:
    """Tell the user at once. The warnings are returned, for the result to hold too."""
    for each in warnings:
        logging.getLogger("surrogatelib").warning("Warning: %s", each)
    return warnings
