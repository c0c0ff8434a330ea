"""The base of every technique's result: a verdict, warnings, a report, and a way to be saved."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from surrogatelib.core.errors import Notice
from surrogatelib.core.registry import Registry
from surrogatelib.techniques.reporting import result_files
from surrogatelib.techniques.reporting.elements import Element, Sections
from surrogatelib.techniques.reporting.pages import Opening, render_for_notebook, render_page
from surrogatelib.techniques.reporting.plain_data import PlainReader, PlainWriter
from surrogatelib.techniques.reporting.result_files import ResultRecord, StoredResult
from surrogatelib.techniques.reporting.subject import Subject
from surrogatelib.techniques.reporting.wording import public_text

_KINDS: Registry["Result"] = Registry("result")


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(ABC):
    """What a technique found. It prints as text, and in a notebook shows as a short report.

    Each kind of result is a subclass, and a frozen dataclass too. It names itself by `kind` and
    `title`, and defines `verdict` and `sections`. Defining the class registers it, so `save` and
    `surrogatelib.load_result` then work for it. Its fields hold plain data: numbers, text, arrays,
    pandas tables, examples, surrogates, and lists, tuples and dicts of those.

    Fields:
        subject: The names of the spec, the program and the data, and the inputs' ranges, as the
            report shows them.
        warnings: What you should know before you use the result. Each has a `kind`.
        saved_report: For a result that was loaded without its rows, the report as it was saved.

    Example:
        >>> from dataclasses import dataclass
        >>> import surrogatelib
        >>> from surrogatelib.techniques import Paragraph
        >>> @dataclass(frozen=True, kw_only=True, repr=False)
        ... class Count(Result):
        ...     kind = "count"
        ...     title = "Counting"
        ...     runs: int
        ...
        ...     @property
        ...     def verdict(self):
        ...         return f"It took {self.runs} runs."
        ...
        ...     def sections(self):
        ...         return {"Method": [Paragraph("Each run was counted.")]}
        >>> Count(runs=3).save("count")
        >>> surrogatelib.load_result("count")
        It took 3 runs.
    """

    kind: ClassVar[str]  # what saved files call the class
    title: ClassVar[str]  # the heading of its report

    subject: Subject = field(default_factory=Subject)
    warnings: list[Notice] = field(default_factory=list)
    saved_report: str | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        """Register each subclass that names itself."""
        super().__init_subclass__(**options)
        if "kind" in vars(cls):
            _KINDS.add(cls.kind, cls)

    # What a kind of result defines.

    @property
    @abstractmethod
    def verdict(self) -> str:
        """The result in a few sentences."""

    @abstractmethod
    def sections(self) -> Sections:
        """The elements under each heading of the report. It needs the test rows."""

    def summary(self) -> list[Element]:
        """What a notebook shows under the verdict. It must work without the rows."""
        return []

    @property
    def is_failure(self) -> bool:
        """Whether the result falls short of what was asked, so that its verdict must stand out."""
        return False

    def without_rows(self) -> Self:
        """A copy that is fit to share. It discloses no more of a user's data than the report."""
        return self

    @classmethod
    def load_product(cls, path: Path) -> object:
        """Open the result's product: an object, such as a surrogate, that has files of its own.

        A subclass whose `save` passes a `product` to `stored` defines this to read it back.
        """
        return None

    # How it is shown.

    def __repr__(self) -> str:
        names = [f"{heading}: {name}" for heading, name in self.subject.names.items()]
        return "\n".join([*names, " ".join([self.verdict, *self.warnings])])

    def _repr_html_(self) -> str:
        return render_for_notebook(self._opening(), self.subject.range_tables() + self.summary())

    def report(self) -> str:
        """The whole report, as a page of HTML that needs no other file."""
        if self.saved_report is not None:
            return self.saved_report
        return self._page(self.sections())

    def _page(self, sections: Sections) -> str:
        ranges = {"Ranges": self.subject.range_tables()}
        return render_page(self.title, self._opening(), ranges | sections)

    def _opening(self) -> Opening:
        warnings = [public_text(warning) for warning in self.warnings]
        return Opening(self.verdict, warnings, self.is_failure, self.subject.names)

    # How it is saved and loaded.

    def save(self, path: str | Path, /, *, with_rows: bool = False) -> None:
        """Write the result and its report, all at once, for `surrogatelib.load_result` to open.

        Only an unedited result is replaced. What a program printed is never saved.

        Args:
            path: Where to write it.
            with_rows: Whether to save the rows too: the test inputs with their outputs, and any
                models that were not kept. By default, the files disclose only what the report does.
        """
        files = self.stored(with_rows=with_rows).files
        with result_files.RESULT_FOLDER.replacing(Path(path)) as folder:
            for name, data in files.items():
                (folder / name).write_bytes(data)

    def stored(self, *, with_rows: bool, product: object = None) -> StoredResult:
        """The result as plain data, for a subclass whose `save` writes further files.

        Args:
            with_rows: As for `save`.
            product: What those files hold, such as a surrogate. `load_product` opens it again.
        """
        report = self.report()
        report_bytes = report.encode()
        to_save = self if with_rows else self.without_rows()
        writer = PlainWriter(product)
        fields = writer.write_fields(replace(to_save, saved_report=None))
        record = ResultRecord(
            kind=self.kind,
            is_whole=with_rows and self.saved_report is None,
            encoders=sorted(writer.encoders),
            report_length=len(report_bytes),
            report_sha256=hashlib.sha256(report_bytes).hexdigest(),
            fields_sha256=result_files.fields_checksum(fields),
            fields=fields,
        )
        return StoredResult(record, report)

    @staticmethod
    def from_record(record: ResultRecord, path: Path) -> "Result":
        """The result that was saved at `path`, given the record that was read from there."""
        result_class = _KINDS.get(record.kind)
        if result_class is None:
            raise _KINDS.unknown(record.kind, path)
        reader = PlainReader(result_files.record_path(path), result_class.load_product(path))
        with result_files.opening_result(path):
            result = result_class(**reader.read_fields(record.fields))
            if record.is_whole:
                return result
            report = result_files.read_report(path, record)
            if report is None:  # the whole report needs the rows, but the summary does not
                report = result._page({"Summary": result.summary()})
        return replace(result, saved_report=report)
