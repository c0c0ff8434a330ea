"""What the grader runs inside a student's kernel. Each result is plain data, to be sent back."""

import io
import resource
import sys
from contextlib import suppress
from dataclasses import astuple
from typing import Any

from surrogatebook.exercises import Check, describe_error

MAX_GIGABYTES = 8

_chapter_variables: dict[str, Any] = {}


class _Nowhere(io.StringIO):
    """A stream that keeps nothing. A loop that prints to the null device can miss an interrupt."""

    def write(self, text: str) -> int:
        return len(text)


def _notebook_variables() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def prepare() -> None:
    """Keep a runaway loop from filling the memory, or the channel to the grader."""
    limit = MAX_GIGABYTES * 2**30
    with suppress(ValueError):  # a lower limit is in force already, or the system has none
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    sys.stdout, sys.stderr = _Nowhere(), _Nowhere()
    # IPython's own would end the kernel a moment later, during some other cell.
    _notebook_variables().update(exit=sys.exit, quit=sys.exit)


def remember_chapter() -> None:
    """Note the chapter's variables, before any exercise can reuse their names."""
    _chapter_variables.update(_notebook_variables())


def judge(answers: dict[str, str], tests: str, needs: str) -> tuple[str, str]:
    """Run a check on the student's answers and the chapter's variables, and give its `Outcome`."""
    now = _notebook_variables()
    given = {name: now.get(name) for name in answers}
    outcome = Check(answers, tests, needs).judge(now | _chapter_variables | given)
    return astuple(outcome)


def last_error() -> str:
    """What the last cell to fail raised, and at which line."""
    return describe_error(sys.last_value) if sys.last_value else "an error"
