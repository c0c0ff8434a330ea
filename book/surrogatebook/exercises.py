"""An exercise's check: the cell that a student runs, and the blanks that it asks for."""

import re
import sys
import textwrap
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import CodeType
from typing import Any, Literal

from surrogatelib.core.errors import UserError

# In a function, a check's own names cannot replace the student's.
_FUNCTION = "def _():\n{}"
_CELL = """\
# Run this cell to check your answer. Opening it may give the answer away.
from surrogatebook.exercises import run_check


@run_check(answers={answers!r}{needs})
{function}"""


@dataclass(frozen=True)
class Check:
    """What an exercise asks for, and how an answer is judged.

    Fields:
        answers: The meaning of each variable that a student must set, by the variable's name.
        tests: The assertions about those variables.
        needs: A variable of the chapter that is false where the exercise cannot be done.
    """

    answers: dict[str, str]
    tests: str
    needs: str = ""

    @classmethod
    def parse(cls, source: str, place: str, needs: str = "") -> "Check":
        """Read a cell that begins with a line `# name: meaning` for each answer."""
        comments = re.match(r"(?:# \w+: .+\n)+", source)
        if not comments or "assert " not in source:
            raise UserError(f"{place}: a check has lines `# name: meaning`, and then assertions")
        answers = dict(re.findall(r"# (\w+): (.+)", comments[0]))
        tests = source[comments.end() :].strip()
        return cls(answers=answers, tests=tests, needs=needs)

    @property
    def blanks(self) -> str:
        """The cell that a student fills in."""
        lines = (f"# {meaning}\n{name} = None" for name, meaning in self.answers.items())
        return "\n\n".join(["# Your work here. Set each name below, and run the check.", *lines])

    @property
    def code(self) -> str:
        """The cell that tells a student whether the answers are right."""
        needs = f", needs={self.needs!r}" if self.needs else ""
        return _CELL.format(answers=list(self.answers), needs=needs, function=self._function)

    def judge(self, variables: Mapping[str, Any]) -> "Outcome":
        """Judge the answers among a notebook's variables."""
        namespace = dict(variables)
        exec(compile(self._function, "<check>", "exec"), namespace)
        return _judge(namespace["_"], list(self.answers), self.needs)

    @property
    def _function(self) -> str:
        return _FUNCTION.format(textwrap.indent(self.tests, "    "))


@dataclass(frozen=True)
class Outcome:
    """What a check found.

    Fields:
        state: `unchecked` is for an exercise that needs what this machine lacks.
        reason: Why it did not pass.
    """

    state: Literal["passed", "failed", "unsolved", "unchecked"]
    reason: str = ""


def run_check(answers: list[str], needs: str = "") -> Callable[[Callable[[], None]], None]:
    """A decorator that runs a check at once, and prints what it found.

    It raises nothing, so that *Run All* goes on to the next exercise.
    """

    def run(tests: Callable[[], None]) -> None:
        outcome = _judge(tests, answers, needs)
        if outcome.state == "passed":
            print("The check passes.")
        elif outcome.state == "failed":
            print(f"The check fails: {outcome.reason}", file=sys.stderr)
        else:
            print(f"{outcome.reason[0].upper()}{outcome.reason[1:]}.")

    return run


def _judge(tests: Callable[[], None], answers: list[str], needs: str) -> Outcome:
    variables = tests.__globals__
    if needs and not variables.get(needs):
        return Outcome("unchecked", f"not checked: this machine has no {needs}")
    unset = [name for name in answers if variables.get(name) is None]
    if unset:
        return Outcome("unsolved", f"not solved yet: set {' and '.join(unset)}")
    try:
        tests()
    except Exception as error:
        return Outcome("failed", _explain(error, tests))
    return Outcome("passed")


def describe_error(error: BaseException) -> str:
    """An error, with the last line of a notebook's own code that it passed through."""
    places = _places_in_notebook(error)
    return f"{_cause(error)}, {_describe_line(*places[-1])}" if places else _cause(error)


def _explain(error: Exception, tests: Callable[[], None]) -> str:
    """The check's hint, or the line of the student's that failed. Never a line of the check."""
    check_file = tests.__code__.co_filename
    places = [place for place in _places_in_notebook(error) if place[0].co_filename != check_file]
    if places:
        return f"{_cause(error)}, {_describe_line(*places[-1])}"
    *_, (last_frame, _line) = traceback.walk_tb(error.__traceback__)
    if isinstance(error, AssertionError) and last_frame.f_globals is tests.__globals__:
        return str(error)
    return f"an answer is not of the form asked for ({_cause(error)})"


def _cause(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _places_in_notebook(error: BaseException) -> list[tuple[CodeType, int]]:
    """The code and the line of each frame of the traceback that is not a library's."""
    return [
        (frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == "__main__"
    ]


def _describe_line(code: CodeType, line: int) -> str:
    source = traceback.FrameSummary(code.co_filename, line, code.co_name).line
    return f"at line {line} of its cell:\n    {source}"
