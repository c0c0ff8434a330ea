"""Build the book.

1. Plan which chapters to run, and with which parameters.
2. Copy the pages to `_build/stage`.
3. Run each chapter there with papermill, which leaves an executed notebook in its place.
4. Render the stage with Jupyter Book, to `_build/html`.
"""

import re
import shlex
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from surrogatebook.chapters import SCHEDULES, Chapter, read_chapters
from surrogatebook.course.files import course_files, write_files
from surrogatebook.execution import output_of, run_chapter
from surrogatebook.recorded_build import run_times
from surrogatelib.core.errors import UserError, suggest
from surrogatelib.core.io.store import atomic_folder
from surrogatelib.core.machine import available_cores
from surrogatelib.core.running.processes import run_tool
from surrogatelib.core.running.threads import run_jobs

_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_SECONDS_BETWEEN_RELAYS = 1


@dataclass(frozen=True, kw_only=True)
class _Build:
    """What was asked for, and where its files go."""

    root: Path
    profile: str
    overrides: Mapping[str, str]

    @property
    def stage(self) -> Path:
        return self.root / "_build" / "stage"

    @property
    def progress_log(self) -> Path:
        return self.root / "_build" / "progress.log"

    def executed(self, chapter: Chapter) -> Path:
        """Where the chapter's executed notebook is kept."""
        return self.stage / f"{chapter.name}.ipynb"

    def schedule_of(self, chapter: Chapter) -> str:
        """The timings of a smoke run mean nothing, so they need no idle machine."""
        if self.profile == "smoke" and chapter.schedule == "alone":
            return "parallel"
        return chapter.schedule

    def command_for(self, chapter: Chapter) -> str:
        """The command that runs this chapter alone in the same way, for its record."""
        words = ["surrogatelib", "book", "--profile", self.profile]
        for name, text in self.overrides.items():
            words += ["-p", name, text]
        return shlex.join([*words, chapter.name])


@dataclass(frozen=True)
class _PlannedRun:
    """A chapter, with the parameters that its run changes."""

    chapter: Chapter
    parameters: dict[str, Any]


def build_book(
    root: Path, profile: str, names: Sequence[str], overrides: Mapping[str, str]
) -> Path:
    """Run chapters, and render the book.

    Args:
        root: The folder that holds `_toc.yml` and `book/`.
        profile: `smoke`, `quick` or `full`.
        names: The chapters to run; all, if there are none. Any other chapter keeps its last run,
            and is run only if it has none since its last edit.
        overrides: Values for those chapters' parameters, as text.

    Returns:
        The path of the book's first page.
    """
    if not (root / "_toc.yml").exists() or not (root / "book").is_dir():
        raise UserError(f"{root}: no book here; run this at the top of a checkout")
    build = _Build(root=root, profile=profile, overrides=overrides)
    chapters = read_chapters(root / "book")
    runs = _plan(build, chapters, [Path(name).stem for name in names])
    course_files(root, "quick", None)  # what no notebook can show is refused before the long runs

    _stage(build, chapters)
    with _relay(build.progress_log):
        _run_all(build, runs)

    output = output_of(map(build.executed, chapters))
    write_files(build.stage / "_build" / "html" / "course", course_files(root, "quick", output))
    return _render(build.stage, root / "_build" / "html")


def _plan(build: _Build, chapters: list[Chapter], names: list[str]) -> list[_PlannedRun]:
    """Which chapters to run, and with what. Every mistake is found before anything runs."""
    chosen = _choose(chapters, names)
    _check_overrides(build, chosen)
    runs = []
    for chapter in chapters:
        if chapter in chosen:
            own = {name: text for name, text in build.overrides.items() if name in chapter.defaults}
            runs.append(_PlannedRun(chapter, chapter.parameters(build.profile, own)))
        elif _is_stale(build, chapter):
            # Hours of work and new records are never a side effect of asking for another chapter.
            profile = "quick" if build.profile == "full" else build.profile
            runs.append(_PlannedRun(chapter, chapter.parameters(profile, {})))
    return runs


def _choose(chapters: list[Chapter], names: list[str]) -> list[Chapter]:
    if not names:
        return chapters
    known = {chapter.name for chapter in chapters}
    for name in names:
        if name not in known:
            raise UserError(f"no chapter {name!r}; {suggest(name, known)}")
    return [chapter for chapter in chapters if chapter.name in names]


def _check_overrides(build: _Build, chosen: list[Chapter]) -> None:
    """Refuse a parameter that none of the chosen chapters has."""
    if len(chosen) == 1:
        chosen[0].parameters(build.profile, build.overrides)  # its own error names the cell
        return
    known = {name for chapter in chosen for name in chapter.defaults}
    for name in build.overrides:
        if name not in known:
            where = ", ".join(chapter.name for chapter in chosen if chapter.defaults)
            raise UserError(
                f"no parameter {name!r} in the parameters cell of {where}; {suggest(name, known)}"
            )


def _is_stale(build: _Build, chapter: Chapter) -> bool:
    """Whether the chapter's last run is missing, or is older than its source or its records."""
    executed = build.executed(chapter)
    if not executed.exists():
        return True
    if build.profile == "full" and chapter.schedule == "last":
        return True
    return executed.stat().st_mtime < chapter.path.stat().st_mtime


def _stage(build: _Build, chapters: list[Chapter]) -> None:
    """Gather what Jupyter Book reads. A chapter goes there only as its executed notebook."""
    sources = [chapter.path.name for chapter in chapters]
    ignored = shutil.ignore_patterns("results", "surrogatebook", "*.ipynb", ".*", *sources)
    further_files = [build.root / "_config.yml", build.root / "_toc.yml"]
    further_files += [build.executed(chapter) for chapter in chapters]
    with atomic_folder(build.stage) as fresh:
        shutil.copytree(build.root / "book", fresh, ignore=ignored, dirs_exist_ok=True)
        for path in further_files:
            if path.exists():
                shutil.copy2(path, fresh)


def _run_all(build: _Build, runs: list[_PlannedRun]) -> None:
    """Run one schedule after another. The longest chapters go first, so that none ends alone."""
    minutes = run_times()
    longest_first = sorted(runs, key=lambda run: minutes.get(run.chapter.name, 0), reverse=True)
    for schedule in SCHEDULES:
        due = [run for run in longest_first if build.schedule_of(run.chapter) == schedule]
        workers = 1 if schedule == "alone" else available_cores()
        list(run_jobs(partial(_run_one, build), due, workers))


def _run_one(build: _Build, run: _PlannedRun) -> None:
    chapter = run.chapter
    environment = {
        "JUPYTER_PREFER_ENV_PATH": "1",
        "SURROGATELIB_PROGRESS": str(build.progress_log),
        "SURROGATELIB_RESULTS": str(build.root / "book" / "results"),
        "SURROGATELIB_COMMAND": build.command_for(chapter),
    }
    if build.schedule_of(chapter) != "alone":
        environment["OMP_NUM_THREADS"] = "1"
    print(f"{chapter.name}: running", file=sys.stderr)
    started = time.monotonic()
    run_chapter(chapter, run.parameters, build.executed(chapter), environment)
    print(f"{chapter.name}: done in {time.monotonic() - started:.0f} s", file=sys.stderr)


def _render(stage: Path, html: Path) -> Path:
    """Run Jupyter Book, with every warning and every broken reference an error."""
    print("rendering", file=sys.stderr)
    main = "from jupyter_book.cli.main import main; main()"
    command = [sys.executable, "-c", main, "build", "-W", "-n", "--keep-going", "-q", str(stage)]
    jupyter_book = run_tool(command)
    if jupyter_book.returncode:
        messages = _COLOUR_CODE.sub("", jupyter_book.stderr)
        warnings = messages.partition("Traceback (most recent call last)")[0].strip()
        raise UserError(f"Jupyter Book failed:\n{warnings or messages}")
    with atomic_folder(html) as fresh:
        shutil.copytree(stage / "_build" / "html", fresh, dirs_exist_ok=True)
    shutil.rmtree(stage / "_build")
    return html / "index.html"


@contextmanager
def _relay(log: Path) -> Iterator[None]:
    """Repeat on stderr the progress that chapters write to `log`."""
    log.write_text("")
    finished = threading.Event()

    def follow() -> None:
        with log.open(encoding="utf-8", errors="replace") as file:
            while not finished.wait(_SECONDS_BETWEEN_RELAYS):
                for line in file.read().splitlines():
                    if line.strip():
                        print(f"  {line}", file=sys.stderr)

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        finished.set()
        follower.join()
