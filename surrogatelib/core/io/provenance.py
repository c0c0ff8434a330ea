"""The record of how a surrogate was made, which is saved in its header so that it can be remade."""

import platform
from dataclasses import dataclass

_recorded_packages = ["surrogatelib", "numpy", "torch", "onnxruntime", "numba"]


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """How a surrogate was made. A field that does not apply, or is not known, is None.

    Fields:
        technique: `compilation`, `compilation from text` or `adaptation`.
        program: The identity of the program that it copies, with the program's version.
        program_name: What reports call that program.
        spec_name: The name of the spec file that described it, without its folder.
        candidate: The name of the candidate that was trained.
        start: For a compilation from a program's source text, which initial weights were kept.
        text_helped: For such a compilation, whether the text beat the same fit without the text.
        examples: How many labelled inputs were used, in all or by split.
        runs: How many runs of the program were used, failed ones included.
        measurements: How many measurements it was trained on.
        tested_on: Which rows its test error was taken on, in words.
        cpu: The processor that those measurements were taken on.
        inputs: Where its inputs came from, with any credit that is due.
        command: The command that makes it again.
        seed: The seed of the sample and the training.
        hardware: The machine that trained it.
        versions: The versions of Python and of the packages that trained it, by name.
        original: For an adapted surrogate, the provenance of the one that it started from.
    """

    technique: str | None = None
    program: str | None = None
    program_name: str | None = None
    spec_name: str | None = None
    candidate: str | None = None
    start: str | None = None
    text_helped: bool | None = None
    examples: int | dict[str, int] | None = None
    runs: int | None = None
    measurements: int | None = None
    tested_on: str | None = None
    cpu: str | None = None
    inputs: str | None = None
    command: str | None = None
    seed: int | None = None
    hardware: str | None = None
    versions: dict[str, str] | None = None
    original: "Provenance | None" = None

    @property
    def first(self) -> "Provenance":
        """The provenance of the surrogate before any adaptation."""
        return self.original.first if self.original else self


def record_version_of(package: str) -> None:
    """Have `package_versions` include a package that shapes a domain's results."""
    if package not in _recorded_packages:
        _recorded_packages.append(package)


def package_versions() -> dict[str, str]:
    """The versions of Python and of the packages that shape our results."""
    from importlib import metadata

    versions = {"python": platform.python_version()}
    for package in _recorded_packages:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return versions
