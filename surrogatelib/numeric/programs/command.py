"""An external command as a program that `compile` and `optimize` can run.

A run substitutes the inputs for the `{name}` placeholders in the command's words and in its
templates, which are input files with such placeholders. It then starts the command, and reads the
outputs from what the command prints or from a file that it writes (see `printed`).

A command that has templates or an output file runs in a fresh temporary folder each time, so that
parallel runs do not overwrite one another's files. Any other runs in the spec file's folder.
"""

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

from surrogatelib.core.errors import MissingToolError, UserError, closest
from surrogatelib.core.running.jobs import RunError, RunFunction
from surrogatelib.core.running.supervision.watching import file_digest
from surrogatelib.core.running.worker_main import adopt_orphans, end_descendants
from surrogatelib.core.running.workers import describe_exit
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.numeric.programs.array_outputs import (
    NUMPY_SUFFIXES,
    TABLE_SUFFIXES,
    checked_run,
    read_numpy_file,
    read_table,
)
from surrogatelib.numeric.programs.base import MOST_OUTPUTS, NumericProgram, TimedOutputs
from surrogatelib.numeric.programs.printed import read_outputs
from surrogatelib.numeric.programs.sources import digests, is_script
from surrogatelib.techniques.reporting.subject import bare_name

_PLACEHOLDER = re.compile(r"\{([^{}\n]+)\}")
_TEMPLATE_SUFFIXES = (".template", ".tmpl")
_BYTE_ORDER_MARK = "\ufeff"
# With this error handler, a template in any encoding is written back unchanged.
_KEEP_BAD_BYTES = "surrogateescape"
# A word such as `{a}-{b}.cfg` may name a file for each combination of choices. They multiply, so
# the search for such files stops expanding placeholders once it has this many names.
_MOST_FILE_NAMES = 10_000
# Only this many bytes at the end of a run's output are read.
_MOST_READ_BYTES = 10**7
_STDOUT_DESCRIPTOR = 1


def fill(text: str, values: Mapping[str, Any]) -> str:
    """Put each value in place of its `{name}`. Other braces stay as they are."""

    def replacement(placeholder: re.Match) -> str:
        value = values.get(placeholder[1], placeholder[0])
        return str(value).lower() if isinstance(value, bool) else str(value)

    return _PLACEHOLDER.sub(replacement, text)


@dataclass(frozen=True)
class Command(NumericProgram):
    """An external command, run with no shell.

    The arguments are the keys of a spec file. With a `template` or `read`, each run gets a fresh
    folder.

    Args:
        command: Its words. Each `{name}` is replaced by the value of that input or parameter.
        space: A `Box`, or the dict of ranges for one.
        template: Input files, which are written into the run's folder with their `{name}` filled.
        files: Files and folders that it reads.
        read: A file that the run writes, which holds the outputs. By default they are printed.
            It may be a table, or a `.npy` or `.npz` file, of arrays.
        folder: The folder that those paths are relative to, and in which it runs otherwise.
        outputs: The names of the outputs, which a command must have.
        along: The name of an axis in the table that it gives, such as `t`; or a list, for a grid.
        parameters: Values for further placeholders. `optimize` overrides those that it fits.
        timeout: The seconds after which a run is stopped.
        version: Any text. Changing it invalidates the cached runs.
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
        if isinstance(self.template, str | Path):
            object.__setattr__(self, "template", (self.template,))
        if isinstance(self.files, str | Path):
            object.__setattr__(self, "files", (self.files,))
        if self.read and _is_outside(Path(self.read)):
            raise UserError(f"read must name a file inside a run's folder; got {self.read}")
        self._check_placeholders()

    @property
    def description(self) -> str:
        """What a report calls it. Its arguments are left out, since they may hold a secret."""
        return f"the command {bare_name(self.command[0])}"

    def _check_placeholders(self) -> None:
        """Refuse an input or a parameter that has no placeholder, since it could have no effect."""
        texts = [*self.command, *self._templates().values()]
        placeholders = {name for text in texts for name in _PLACEHOLDER.findall(text)}
        names = [*self.space.ranges, *self.parameters]
        for name in names:
            if name not in placeholders:
                close = closest(name, placeholders.difference(names))
                hint = f"is {{{close}}} a misspelling of it?" if close else f"add {{{name}}} to one"
                raise UserError(f"{name} is in neither the command nor a template; {hint}")

    def _executable(self) -> Path:
        """Find the executable. As in a shell, a first word with no slash is looked up on `PATH`."""
        word = self.command[0]
        is_path = "/" in word
        beside_spec = self.folder / word
        executable = shutil.which(beside_spec if is_path else word)
        if executable:
            return Path(executable).absolute()
        if not beside_spec.is_file():
            raise MissingToolError(f"cannot find the command {word}")
        if is_path:
            raise MissingToolError(f"{word} is not executable; try `chmod +x {beside_spec}`")
        raise MissingToolError(
            f"cannot find the command {word}; for the file beside the spec, write ./{word}"
        )

    def _templates(self) -> dict[Path, str]:
        """Read each template's text, keyed by the path of its copy in a run's folder."""
        texts = {}
        for template in map(Path, self.template):
            try:
                content = (self.folder / template).read_bytes()
            except OSError as error:
                raise UserError(
                    f"the template {self.folder / template}: {error.strerror}"
                ) from None
            name = template.with_suffix("") if template.suffix in _TEMPLATE_SUFFIXES else template
            text = content.decode("utf-8", _KEEP_BAD_BYTES)
            texts[_place_in_run_folder(name)] = text.removeprefix(_BYTE_ORDER_MARK)
        return texts

    def _named_files(self) -> list[str]:
        """List the existing files that the words name, as in `a.cfg`, `--in=a.cfg` or `{x}.cfg`.

        Files that the runs write are left out.
        """
        arguments = self.command[1:]
        names = set(arguments) | {word.partition("=")[2] for word in arguments}
        for input_name, limits in self.space.ranges.items():
            if len(names) < _MOST_FILE_NAMES:
                names |= {
                    fill(name, {input_name: choice}) for name in names for choice in limits.choices
                }
        written_by_runs = {*self._templates(), Path(self.read or "")}
        return [
            name
            for name in sorted(names)
            # Unlike `Path.is_file`, this does not raise for a word that is too long for a name.
            if Path(name) not in written_by_runs and os.path.isfile(self.folder / name)  # noqa: PTH113
        ]

    @property
    def _has_fresh_folders(self) -> bool:
        return bool(self.template or self.read)

    @property
    def shared_folder(self) -> Path:
        """The spec's folder. Even from a fresh folder, a script may write beside its own file."""
        return self.folder

    def digests(self) -> dict[Path, str]:
        """Hash the executable, the templates, `files` and each file that the words name."""
        paths = [self.folder / name for name in (*self._named_files(), *self.files, *self.template)]
        executable = self._executable()
        word = self.command[0]
        if "/" in word:
            return digests([executable, *paths])
        # Keep the bare name, since each machine of a cluster finds the command on its own `PATH`.
        return {Path(word): file_digest(executable)} | digests(paths)

    def may_write(self, path: Path) -> bool:
        """Whether runs might write this file. They might write data, but not code or a template."""
        templates = {self.folder / template for template in self.template}
        return super().may_write(path) and path not in templates

    def _sources(self) -> Sequence[Any]:
        # The executable's path matters too: two virtual environments may have identical `python`
        # files, but different packages.
        return [self.folder, self._executable(), self.command, self.read, self._templates()]

    def prepare(self) -> RunFunction:
        """Find the command, read the templates, and return the function that does one run."""
        # A process that the command detaches then stays our descendant, so that it can be killed.
        adopt_orphans()
        templates = self._templates()
        words, copied = self._words_and_files_to_copy()

        def run(row: list[float], parameters: dict[str, Any]) -> TimedOutputs:
            values = self.space.arguments(row) | parameters
            command_line = [fill(word, values) for word in words]
            if not self._has_fresh_folders:
                return self._run(command_line, self.folder)
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                texts = {place: fill(text, values) for place, text in templates.items()}
                self._set_up_folder(Path(folder), copied, texts)
                return self._run(command_line, Path(folder))

        return run

    def _words_and_files_to_copy(self) -> tuple[list[str], list[str]]:
        """Rewrite the command's words to work from a run's folder, and list the files to copy."""
        words = list(self.command)
        copied = list(self.files)
        if self._has_fresh_folders:
            # A script must stay beside what it imports, so it is named by its full path, as is a
            # file outside the spec's folder. Any other file is copied, since a run might write it.
            for name in set(self._named_files()) - set(self.files):
                if is_script(self.folder / name) or _is_outside(Path(name)):
                    words = [str(self.folder / word) if word == name else word for word in words]
                else:
                    copied.append(name)
        words[0] = str(self._executable())
        return words, copied

    def _set_up_folder(
        self, folder: Path, copied: Sequence[str], texts: Mapping[Path, str]
    ) -> None:
        """Copy files into a run's folder, and write its filled templates."""
        for name in copied:
            source = self.folder / name
            copy = folder / _place_in_run_folder(Path(name))
            copy.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, copy, dirs_exist_ok=True)
            else:
                shutil.copy(source, copy)
        if self.read:
            # An old output file may have been copied in, and must not pass for this run's.
            (folder / self.read).unlink(missing_ok=True)
        for place, text in texts.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            (folder / place).write_bytes(text.encode("utf-8", _KEEP_BAD_BYTES))

    def _run(self, command_line: list[str], folder: Path) -> TimedOutputs:
        """Run the command once, and return its outputs and its seconds.

        The command inherits the worker's standard output, which is a file that can be read back.
        The timeout is enforced on the worker as a whole, and not here.
        """
        started = time.perf_counter()
        process = subprocess.Popen(command_line, cwd=folder, process_group=0)
        status = process.wait()
        seconds = time.perf_counter() - started
        _kill_what_it_left(process)
        if status > 0:
            raise RunError("exit-status", f"it {describe_exit(status)}")
        if status < 0:  # a signal ended it
            raise RunError("crash", f"it {describe_exit(status)}")
        return checked_run(self._read_outputs(folder), self.along), seconds

    def _read_outputs(self, folder: Path) -> dict[str, Any]:
        """Read single numbers from text, or arrays from a table or a NumPy file."""
        if not self.read:
            return self._read_text(_tail(_STDOUT_DESCRIPTOR))
        path = folder / self.read
        if not path.is_file():
            raise RunError("no-output", f"it wrote no file {self.read}")
        suffix = path.suffix.lower()
        if suffix in NUMPY_SUFFIXES:
            return read_numpy_file(path, self.outputs, self.along)
        if self.along:
            return read_table(path, self.outputs, self.along)
        with path.open("rb") as file:
            text = _tail(file.fileno())
        if suffix not in TABLE_SUFFIXES:
            return self._read_text(text)
        try:
            return read_table(path, self.outputs, ())
        except RunError as error:
            if error.notice.kind == "bad-array":
                raise
            return read_outputs(text, self.outputs)

    def _read_text(self, text: str) -> dict[str, Any]:
        """With no axes, text is a table only if it does not give single numbers."""
        refusal = None
        if not self.along:
            try:
                return read_outputs(text, self.outputs)
            except RunError as error:
                refusal = error
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "printed")
            path.write_text(text, "utf-8")
            try:
                arrays = read_table(path, self.outputs, self.along)
            except RunError as error:
                raise refusal or error from None
        # A few numbers on one line are more likely a slip than an array.
        if refusal and len(text.split()) <= MOST_OUTPUTS and "\n" not in text.strip():
            raise refusal
        return arrays


def _kill_what_it_left(process: subprocess.Popen) -> None:
    """End a finished command's process group, and then any process that left the group."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        # This raises if we have no child process left, which skips the search for descendants.
        os.waitpid(-1, os.WNOHANG)
        end_descendants()


def _is_outside(path: Path) -> bool:
    """Whether a path can lead out of the folder that it is relative to."""
    return path.is_absolute() or ".." in path.parts


def _place_in_run_folder(path: Path) -> Path:
    return Path(path.name) if _is_outside(path) else path


def _tail(descriptor: int) -> str:
    """Read the end of an open file, as text."""
    size = os.fstat(descriptor).st_size
    start = max(0, size - _MOST_READ_BYTES)
    return os.pread(descriptor, size - start, start).decode(errors="replace")
