"""Run students' notebooks, and mark each exercise by the book's check."""

import tempfile
import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from pathlib import Path

from surrogatebook.course.assignments import Assignment, Exercise
from surrogatebook.exercises import Outcome
from surrogatebook.grading.kernel import RunningKernels, StudentKernel
from surrogatebook.grading.submission import CodeCell, Submission, read_submission
from surrogatebook.recorded_build import run_times
from surrogatelib.core.errors import UserError

# By default an exercise may take a few times as long as the book's whole chapter did.
_LEAST_SECONDS = 40
_CHAPTER_TIMES_FOR_AN_EXERCISE = 3
_LIMITS_FOR_THE_OPENING = 5
_LONGEST_REASON = 400  # in characters


@dataclass(frozen=True)
class Mark:
    """Whether one exercise passed, and if not, why not."""

    exercise: Exercise
    passed: bool
    reason: str


@dataclass(frozen=True, kw_only=True)
class MarkedNotebook:
    """A notebook with a mark for each exercise, or else with the reason that it has none."""

    path: Path
    chapter: str = ""
    marks: Sequence[Mark] = ()
    refusal: str = ""


def grade(
    paths: Sequence[Path], assignments: Sequence[Assignment], seconds: float | None, workers: int
) -> Generator[MarkedNotebook]:
    """Mark notebooks side by side, and yield them in order.

    Args:
        paths: The notebooks.
        assignments: The chapters that they may be of.
        seconds: The time limit of an exercise. With None, it is set by the chapter's own time.
        workers: How many notebooks run at once.
    """
    running = RunningKernels()

    def grade_one(path: Path) -> MarkedNotebook:
        try:
            submission = read_submission(path, assignments)
        except UserError as error:
            return MarkedNotebook(path=path, refusal=_one_line(str(error)))
        chapter = submission.assignment.name
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
            StudentKernel(Path(folder), running) as kernel,
        ):
            marks = _Marker(submission, kernel, seconds or default_seconds(chapter)).mark()
        return MarkedNotebook(path=path, chapter=chapter, marks=marks)

    with ThreadPoolExecutor(workers) as pool:
        try:
            yield from pool.map(grade_one, paths)
        finally:
            running.stop()


def default_seconds(chapter: str) -> float:
    """The time limit for each of a chapter's exercises."""
    chapter_seconds = 60 * run_times().get(chapter, 0)
    return max(_LEAST_SECONDS, round(_CHAPTER_TIMES_FOR_AN_EXERCISE * chapter_seconds))


class _Marker:
    """Runs one notebook from top to bottom, and checks each exercise after its last cell."""

    def __init__(self, submission: Submission, kernel: StudentKernel, seconds: float) -> None:
        self._submission = submission
        self._kernel = kernel
        self._seconds = seconds
        self._first_trouble = ""  # in the cells before the exercises

    def mark(self) -> list[Mark]:
        self._run_opening()
        self._kernel.call("remember_chapter")
        exercises = {each.number: each for each in self._submission.assignment.exercises}
        outcomes = {}
        for number, cells in self._submission.work.items():
            outcomes[number] = self._try(exercises[number], cells)

        marks = []
        for number, exercise in exercises.items():
            outcome = outcomes.get(number)
            # Its answer may be further down, or under a heading that is gone.
            if outcome is None or outcome.state == "unsolved":
                later = self._check(exercise)
                outcome = outcome if outcome and later.state == "unsolved" else later
            marks.append(self._as_mark(exercise, outcome))
        return marks

    def _run_opening(self) -> None:
        """The book's own cells may be slow. Any other cell gets the time of an exercise."""
        end_time = time.monotonic() + _LIMITS_FOR_THE_OPENING * self._seconds
        for cell in self._submission.opening:
            seconds = end_time - time.monotonic()
            if seconds <= 0:
                break
            if cell.source.strip() not in self._submission.assignment.sources:
                seconds = min(seconds, self._seconds)
            trouble, _ = self._run(cell, seconds)
            self._first_trouble = self._first_trouble or trouble

    def _try(self, exercise: Exercise, cells: list[CodeCell]) -> Outcome:
        """A cell that never ends fails the exercise. After an error, the check still decides."""
        end_time = time.monotonic() + self._seconds
        first_error = ""
        for cell in cells:
            trouble, is_cut_short = self._run(cell, max(1, end_time - time.monotonic()))
            if is_cut_short:
                return Outcome("failed", trouble)
            first_error = first_error or trouble
        outcome = self._check(exercise)
        if first_error and outcome.state == "unsolved":
            return Outcome("unsolved", first_error)
        if first_error and outcome.state == "failed":
            return Outcome("failed", f"{outcome.reason}; {first_error}")
        return outcome

    def _run(self, cell: CodeCell, seconds: float) -> tuple[str, bool]:
        """What went wrong in a cell, if anything, and whether the cell was cut short."""
        end = self._kernel.run(cell.source, seconds)
        if end.cut_short:
            return f"cell {cell.number} {end.cut_short}", True
        if end.has_raised:
            error, _ = self._kernel.call("last_error")
            return f"cell {cell.number} raised {error or 'an error'}", False
        return "", False

    def _check(self, exercise: Exercise) -> Outcome:
        outcome, end = self._kernel.call("judge", *astuple(exercise.check), seconds=self._seconds)
        if outcome is None:
            return Outcome("failed", f"the check of the answer {end.cut_short or 'was broken off'}")
        return Outcome(*outcome)

    def _as_mark(self, exercise: Exercise, outcome: Outcome) -> Mark:
        if outcome.state == "passed":
            return Mark(exercise, passed=True, reason="")
        reason = outcome.reason
        if self._first_trouble:
            reason += f"; before the exercises, {self._first_trouble}"
        return Mark(exercise, passed=False, reason=_one_line(reason))


def _one_line(text: str) -> str:
    """Text that a student's code may have written, made fit for a terminal and a table."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    line = " ".join(printable.split())
    return line if len(line) <= _LONGEST_REASON else f"{line[:_LONGEST_REASON]}…"
