"""What we tell a user: errors that they can put right, warnings, and why a run failed."""

import difflib
import logging
from collections.abc import Iterable, Sequence
from typing import Self, TypeVar

_MOST_LISTED = 12

Warned = TypeVar("Warned", bound=str)


class UserError(Exception):
    """Bad input. The message names the file, line and cause, where there is one."""


class MissingToolError(UserError):
    """A program that is needed is not installed. The message says how to get it."""


class Notice(str):
    """A warning, or the cause of a failure. It is text for people, with a `kind` for code.

    The wording may change from one release to the next. The kind does not.

    Args:
        kind: A short name for what happened, such as `timeout`.
        public: The text, as it may go into a report or any other file that people share.
        private: An ending for the terminal only, such as what the program printed, which may hold
            a secret.
    """

    kind: str
    public: str

    def __new__(cls, kind: str, public: str, private: str = "") -> Self:
        notice = super().__new__(cls, public + private)
        notice.kind = kind
        notice.public = public
        return notice

    def __reduce__(self) -> tuple[type, tuple[str, str, str]]:
        return type(self), (self.kind, self.public, self[len(self.public) :])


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


def warn(warnings: Sequence[Warned]) -> list[Warned]:
    """Tell the user at once. The warnings are returned, for the result to hold too."""
    for each in warnings:
        logging.getLogger("surrogatelib").warning("Warning: %s", each)
    return list(warnings)
