"""An external command as a program."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from surrogatelib.core.boxes import Box
from surrogatelib.core.errors import MissingToolError, UserError, closest
from surrogatelib.core.rows import Run, RunError
from surrogatelib.core.workers import ending
from surrogatelib.numeric.printed import read_outputs
from surrogatelib.numeric.program import NumericProgram
from surrogatelib.numeric.sources import digests

_PLACEHOLDER = re.compile(r"\{([^{}\n]+)\}")
_ENDINGS = (".template", ".tmpl")
_MOST_READ_BYTES = 10**7  # from the end
_TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "surrogateescape"}


def fill(text: str, values: Mapping[str, Any]) -> str:
    """Put each value in place of its `{name}`. Other braces stay as they are."""

    def value(match: re.Match) -> str:
        found = values.get(match[1], match[0])
        return str(found).lower() if isinstance(found, bool) else str(found)

    return _PLACEHOLDER.sub(value, text)


@dataclass(frozen=True)
class Command(NumericProgram):
    """An external command, run with no shell. It also takes the keywords of `Function`.

    The arguments are those of a {doc}`spec file <specs>`, with paths relative to `folder`.
    """

    command: Sequence[str]
    space: Box
    _: KW_ONLY
    template: Sequence[str] = ()
    files: Sequence[str] = ()
    read: str | None = None
    folder: Path = Path()

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.command, str) or not self.command:
            raise UserError('a command is a list of words, such as ["./flow", "{radius}"]')
        if not self.outputs:
            raise UserError('a command needs the names of its outputs, such as outputs = ["rate"]')
        object.__setattr__(self, "folder", Path(self.folder).resolve())
        object.__setattr__(self, "command", tuple(map(str, self.command)))
        for key in ("template", "files"):
            given = getattr(self, key)
            object.__setattr__(self, key, (given,) if isinstance(given, str | Path) else given)
        self._check_placeholders()

    @property
    def name(self) -> str:
        """The command's first word."""
        return Path(self.command[0]).name

    def _executable(self) -> Path:
        word, local = self.command[0], self.folder / self.command[0]
        if found := shutil.which(local if "/" in word else word):
            return Path(found).absolute()
        if local.is_file() and "/" in word:
            raise MissingToolError(f"{word} is not executable; try `chmod +x {local}`")
        hint = f"; for the file beside the spec, write ./{word}" * local.is_file()
        raise MissingToolError(f"cannot find the command {word}{hint}")

    def _templates(self) -> dict[Path, str]:
        """Each template's text, by the name of its copy in a run's folder."""
        found = {}
        for given in map(Path, self.template):
            try:
                text = (self.folder / given).read_bytes().decode(**_TEXT).removeprefix("\ufeff")
            except OSError as error:
                raise UserError(f"the template {self.folder / given}: {error.strerror}") from None
            found[_inside(given.with_suffix("") if given.suffix in _ENDINGS else given)] = text
        return found

    def _check_placeholders(self) -> None:
        texts = [*self.command, *self._templates().values()]
        used = {name for text in texts for name in _PLACEHOLDER.findall(text)}
        known = [*self.space.ranges, *self.parameters]
        for name in (name for name in known if name not in used):
            close = closest(name, used.difference(known))
            hint = f"is {{{close}}} a misspelling of it?" if close else f"add {{{name}}} to one"
            raise UserError(f"{name} is in neither the command nor a template; {hint}")

    def _named_files(self) -> dict[str, Path]:
        """The words of the command that name files in `folder`, other than those a run makes."""
        made = {*self._templates(), Path(self.read or "")}
        words = (word for word in self.command[1:] if Path(word) not in made)
        return {w: self.folder / w for w in words if os.path.isfile(self.folder / w)}  # noqa: PTH113

    def _sources(self) -> Sequence[Any]:
        given = [self.folder / name for name in self.files]
        files = digests([self._executable(), *self._named_files().values(), *given])
        return [self.command, self.read, self._templates(), *files]

    def prepare(self) -> Run:
        """Find the command, and read the templates."""
        templates, words = self._templates(), list(self.command)
        if fresh := bool(templates or self.read):
            copied = {_inside(Path(name)) for name in self.files}
            moved = {w: str(at) for w, at in self._named_files().items() if Path(w) not in copied}
            words = [moved.get(word, word) for word in words]
        words[0] = str(self._executable())

        def run(row: list[float], parameters: dict[str, Any]) -> tuple[dict[str, float], float]:
            values = self.space.arguments(row) | parameters
            line = [fill(word, values) for word in words]
            if not fresh:
                return self._run(line, self.folder)
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                self._furnish(Path(folder), {at: fill(t, values) for at, t in templates.items()})
                return self._run(line, Path(folder))

        return run

    def _furnish(self, folder: Path, texts: Mapping[Path, str]) -> None:
        for name in self.files:
            source, copy = self.folder / name, folder / _inside(Path(name))
            copy.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)
        for place, text in texts.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            (folder / place).write_bytes(text.encode(**_TEXT))

    def _run(self, line: list[str], folder: Path) -> tuple[dict[str, float], float]:
        """The command prints to the worker's own files, and the worker sees to the timeout."""
        started = time.perf_counter()
        process = subprocess.Popen(line, cwd=folder, process_group=0)
        status, seconds = process.wait(), time.perf_counter() - started
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        if status:
            raise RunError(f"it {ending(status)}")
        if not self.read:
            return read_outputs(_tail(1), self.outputs), seconds
        if not (folder / self.read).is_file():
            raise RunError(f"it wrote no file {self.read}")
        with (folder / self.read).open("rb") as file:
            return read_outputs(_tail(file.fileno()), self.outputs), seconds


def _inside(path: Path) -> Path:
    """Where a file goes in a run's folder."""
    return Path(path.name) if path.is_absolute() or ".." in path.parts else path


def _tail(descriptor: int) -> str:
    size = os.fstat(descriptor).st_size
    start = max(0, size - _MOST_READ_BYTES)
    return os.pread(descriptor, size - start, start).decode(errors="replace")
