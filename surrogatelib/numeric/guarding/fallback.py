"""Run the real program for the rows that a guard's surrogate will not answer."""

import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from surrogatelib.core.errors import Notice, UserError, suggest
from surrogatelib.core.io.progress import progress
from surrogatelib.core.program import Outputs
from surrogatelib.core.running.jobs import Answer
from surrogatelib.core.running.opening import open_runs
from surrogatelib.core.running.runner import Runner
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.numeric.programs.base import NumericProgram
from surrogatelib.numeric.programs.pointwise import CurvePoints


class Fallback:
    """A program, run on a surrogate's rows. It matches their inputs and outputs by name.

    The program's workers start at its first run, and stay until `close`.

    Args:
        program: The program.
        columns: The surrogate's inputs and outputs.
        constants: The inputs that never varied in the table that the surrogate was made from.
        workers: As for `compile`.
        seed: Fixes the program's random numbers.
    """

    def __init__(
        self,
        program: NumericProgram,
        columns: Columns,
        constants: Mapping[str, Any],
        workers: int | None,
        seed: int,
    ) -> None:
        _check_inputs(program, columns, constants)
        self.program = program
        self._columns = columns
        self._constants = constants
        self._workers = workers
        self._seed = seed
        if program.outputs:
            self._output_columns(program.outputs)
        self._runner: Runner | None = None
        self._lock = threading.Lock()  # a runner serves one thread at a time
        self._resources = ExitStack()
        weakref.finalize(self, self._resources.close)

    def run(
        self, rows: np.ndarray, constants: Mapping[str, np.ndarray], *, is_needed: bool = True
    ) -> Outputs:
        """The program's outputs, of shape (n_rows, n_numbers) and in the surrogate's order.

        Args:
            rows: The surrogate's rows.
            constants: A column for each of those constants that the caller gave.
            is_needed: Whether the surrogate was unsure of them, so `compile` should learn them.
        """
        program_rows = self._program_rows(rows, constants)
        # The surrogate may know a choice that the program does not.
        is_known = np.isfinite(program_rows).all(axis=1)
        known = np.flatnonzero(is_known).tolist()
        values = np.full((len(rows), self._columns.width), np.nan)
        with self._lock:
            runner = self._open()
            if self.program.along:
                points = CurvePoints(program_rows[known], self.program.along, self._columns.outputs)
                run_rows = points.run_rows
            else:
                run_rows = program_rows[known]
            with progress("running the program", len(run_rows), "runs") as advance:
                answers = runner.sample_answers(run_rows, advance)
            runner.note_guarded(run_rows if is_needed else run_rows[:0])
            runner.forget()
        outputs = points.read(answers) if self.program.along else self._read(answers)
        values[known] = outputs.values

        unknown = Notice("out-of-range", "it has no such choice")
        errors: dict[int, str] = dict.fromkeys(np.flatnonzero(~is_known).tolist(), unknown)
        errors |= {known[index]: cause for index, cause in outputs.errors.items()}
        return Outputs(values, errors)

    def _read(self, answers: Sequence[Answer]) -> Outputs:
        """The surrogate's outputs from each answer, as a row."""
        columns = self._columns
        sizes = columns.layout.sizes if columns.layout else [1] * len(columns.outputs)
        values = np.full((len(answers), columns.width), np.nan)
        errors: dict[int, str] = {}
        for index, answer in enumerate(answers):
            if answer.error is not None:
                errors[index] = answer.error
                continue
            arrays = list(answer.outputs.values())
            wanted = [arrays[place] for place in self._output_columns(list(answer.outputs))]
            if [array.size for array in wanted] == sizes:
                values[index] = np.concatenate([array.ravel() for array in wanted])
            else:
                errors[index] = Notice("other-outputs", "its shapes are not the surrogate's")
        return Outputs(values, errors)

    def close(self) -> None:
        """Stop the workers. A later run starts them again."""
        with self._lock:
            self._runner = None
            self._resources.close()

    def _open(self) -> Runner:
        if self._runner is None:
            opening = open_runs(self.program, self._workers, seed=self._seed)
            self._runner = self._resources.enter_context(opening)
        return self._runner

    def _program_rows(self, rows: np.ndarray, constants: Mapping[str, np.ndarray]) -> np.ndarray:
        """The two may list their inputs, or an input's choices, in different orders."""
        by_name: dict[str, Any] = {**self._constants, **constants}
        for (name, limits), values in zip(self._columns.inputs.ranges.items(), rows.T, strict=True):
            if limits.choices:
                by_name[name] = np.array([limits.argument(code) for code in values], object)
            else:
                by_name[name] = values
        places = [by_name[name] for name in self.program.along]
        return np.column_stack([self.program.space.rows(by_name), *places])

    def _output_columns(self, names: Sequence[str]) -> list[int]:
        """Find the surrogate's outputs among the program's. A single one may have another name."""
        wanted = self._columns.outputs
        if len(wanted) == len(names) == 1:
            return [0]
        for name in wanted:
            if name not in names:
                raise UserError(f"the program has no output {name!r}; {suggest(name, names)}")
        return [names.index(name) for name in wanted]


def _check_inputs(program: NumericProgram, columns: Columns, constants: Mapping[str, Any]) -> None:
    theirs = [*program.space.ranges, *program.along]
    for name in columns.inputs.ranges:
        if name not in theirs:
            raise UserError(f"the program has no input {name!r}; {suggest(name, theirs)}")
    for name in theirs:
        if name not in columns.inputs.ranges and name not in constants:
            raise UserError(f"the program has an input {name!r} that the surrogate does not")
