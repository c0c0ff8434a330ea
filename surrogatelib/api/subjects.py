"""Say in a result what it is about: the user's spec, program and tables."""

import os
from collections.abc import Collection
from dataclasses import replace
from typing import Any, TypeVar

from surrogatelib.core.errors import Notice
from surrogatelib.numeric.programs.base import NumericProgram
from surrogatelib.numeric.programs.past_runs import PastRuns
from surrogatelib.numeric.spec import Spec
from surrogatelib.techniques.reporting.result import Result
from surrogatelib.techniques.reporting.subject import Subject, bare_name, describe_program
from surrogatelib.techniques.reporting.wording import kind_of, public_text

SomeResult = TypeVar("SomeResult", bound=Result)


def subject_of(spec: Spec, fitted: Collection[str] = ()) -> Subject:
    """The spec and its program, with those of its parameters that are not `fitted`."""
    program = spec.program
    if isinstance(program, PastRuns):
        name = f"the past runs in {_table_name(program.table)}"
        return Subject(spec=spec.name, program=name, are_ranges_measured=True)
    subject = Subject(spec=spec.name, program=describe_program(program))
    if spec.parameters is None or not isinstance(program, NumericProgram):
        return subject
    # A parameter that has no range is not shown, since it may be a licence key or the like.
    names = [name for name in spec.parameters.names if name not in fitted]
    values = {**spec.parameters.before, **program.parameters}
    return subject.with_parameters(spec.parameters.ranges(names), values)


def with_tables(result: SomeResult, measurements: Any, test: Any) -> SomeResult:
    """The result with the names of its tables, and without their folders in any warning."""
    subject = replace(
        result.subject,
        measurements=_table_name(measurements),
        test_measurements="" if test is None else _table_name(test),
    )
    warnings = without_folders(result.warnings, measurements)
    return replace(result, subject=subject, warnings=warnings)


def without_folders(messages: Collection[str], table: Any) -> list[Notice]:
    """The messages with `runs.csv:12` for a place such as `/home/me/runs.csv:12`, to be shared."""
    path = os.fspath(table) if isinstance(table, str | os.PathLike) else ""
    return [_with_bare_name(message, path) for message in messages]


def _with_bare_name(message: str, path: str) -> Notice:
    public = public_text(message)
    shortened = public.replace(f"{path}:", f"{bare_name(path)}:") if path else public
    return Notice(kind_of(message), shortened, private=message.removeprefix(public))


def _table_name(table: Any) -> str:
    return bare_name(table) if isinstance(table, str | os.PathLike) else "a table in memory"
