"""What a report is about: the spec, the program and the data, with the ranges of the inputs.

People share reports, so a file goes by its bare name, and a command by the name of what it starts.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Protocol, Self, runtime_checkable

from surrogatelib.core.io.text import source_name
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.core.spaces.ranges import Range
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.techniques.reporting.elements import Element, ReportTable
from surrogatelib.techniques.reporting.plain_data import storable
from surrogatelib.techniques.reporting.wording import format_range, with_unit


@storable("subject")
@dataclass(frozen=True, kw_only=True)
class Subject:
    """What a result is about, in words. A field that does not apply, or is not known, is empty.

    Fields:
        spec: The name of the spec file.
        program: The program, such as "the function flow in model.py".
        surrogate: The surrogate that an adaptation started from.
        inputs: What the inputs are, if they have no ranges.
        outputs: The names of the outputs, with their units.
        measurements: Where the measurements came from.
        test_measurements: Where any separate measurements for the test came from.
        ranges: The range of each input, by its name and unit.
        are_ranges_measured: Whether those are only what the rows of a table span.
        fixed_parameters: The value and the range of each parameter that the spec lists, if the
            technique did not fit them.
    """

    spec: str = ""
    program: str = ""
    surrogate: str = ""
    inputs: str = ""
    outputs: str = ""
    measurements: str = ""
    test_measurements: str = ""
    ranges: dict[str, str] = field(default_factory=dict)
    are_ranges_measured: bool = False
    fixed_parameters: dict[str, tuple[float, str]] = field(default_factory=dict)

    @classmethod
    def of_adapting(cls, original: Surrogate) -> Self:
        """The subject of an adaptation, as far as the original surrogate has a record of it."""
        first = original.provenance.first
        name = first.candidate or f"a {type(original).__name__}"
        subject = cls(
            spec=first.spec_name or "",
            program=first.program_name or "",
            surrogate=f"{name}, adapted before" if original.provenance.original else name,
        )
        return subject.with_inputs_of(original)

    def with_inputs_of(self, surrogate: Surrogate) -> Self:
        """A copy with the surrogate's columns or, if it has none, with its kind of input."""
        if surrogate.columns is None:
            return replace(self, inputs=surrogate.input_kind or "")
        return self.with_columns(surrogate.columns)

    def with_columns(self, columns: Columns) -> Self:
        """A copy with the ranges of these inputs, and the names of these outputs."""
        ranges = {
            with_unit(name, columns.units): format_range(allowed)
            for name, allowed in columns.inputs.ranges.items()
        }
        outputs = ", ".join(with_unit(name, columns.units) for name in columns.outputs)
        return replace(self, ranges=ranges, outputs=outputs)

    def with_parameters(self, ranges: Mapping[str, Range], values: Mapping[str, float]) -> Self:
        """A copy with the parameters that have these ranges, each fixed at its value."""
        fixed = {name: (values[name], format_range(allowed)) for name, allowed in ranges.items()}
        return replace(self, fixed_parameters=fixed)

    @property
    def names(self) -> dict[str, str]:
        """What a report lists under its title, by heading."""
        names = {
            "Spec": self.spec,
            "Program": self.program,
            "Surrogate": self.surrogate,
            "Input": self.inputs,
            "Outputs": self.outputs,
            "Measurements": self.measurements,
            "Test measurements": self.test_measurements,
        }
        return {heading: name for heading, name in names.items() if name}

    def range_tables(self) -> list[Element]:
        """A table of the inputs, and one of the fixed parameters, if there are any."""
        tables: list[Element] = []
        if self.ranges:
            title = "range that the rows span" if self.are_ranges_measured else "range"
            tables.append(ReportTable(["input", title], list(self.ranges.items()), "causes"))
        if self.fixed_parameters:
            rows = [[name, *cells] for name, cells in self.fixed_parameters.items()]
            tables.append(ReportTable(["parameter", "fixed at", "range"], rows, "causes"))
        return tables


@runtime_checkable
class _Described(Protocol):
    @property
    def description(self) -> str: ...


def describe_program(program: object) -> str:
    """What a report calls a program: its `description`, or else its own name or its class's.

    A program's `repr` and its `identity` are never used, since they may hold a secret.
    """
    if isinstance(program, _Described) and isinstance(program.description, str):
        return program.description
    if isinstance(program, partial):
        return describe_program(program.func)
    name = getattr(program, "__name__", None)
    if not isinstance(name, str):
        return f"an object of the class {type(program).__name__}"
    return f"the function {name}" if name.isidentifier() else "a function with no name"


def bare_name(file: str | os.PathLike) -> str:
    """A file's name without its folder. A byte of it that is not UTF-8 becomes a question mark."""
    name = Path(source_name(os.fspath(file))).name
    return name.encode(errors="replace").decode()
