"""Recorded results: the tables of a full run, with how they were made."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TypedDict

import pandas as pd

from surrogatebook.cache_history import UNKNOWN_COMMIT, CacheState, enter_cache
from surrogatebook.fingerprints import CodeSnapshot
from surrogatebook.sources import book_root
from surrogatelib.core.errors import MissingToolError, UserError
from surrogatelib.core.io.provenance import package_versions
from surrogatelib.core.io.store import atomic_folder, check_format
from surrogatelib.core.machine import describe_hardware
from surrogatelib.core.running.processes import run_tool

FORMAT_VERSION = 1
CODE_FILE = "code.json"  # the fingerprint of each file that a run used


def results_folder() -> Path:
    """`book/results` of the book being built or of this checkout; else the installed copy."""
    folder_of_the_build = os.environ.get("SURROGATELIB_RESULTS")
    if folder_of_the_build:
        return Path(folder_of_the_build)
    return book_root() / "book" / "results"


def checkout() -> Path:
    """The folder whose code makes the records."""
    return results_folder().parents[1]


class RunDetails(TypedDict):
    """How a record was made, as its `run.json` says."""

    format_version: int
    command: str
    commit: str
    cache: CacheState
    date: str
    seed: int
    dataset: str
    versions: dict[str, str]
    hardware: str
    wall_seconds: int


@dataclass(frozen=True)
class Record:
    """A recorded run: its tables by name, and the details of the `run` that made them."""

    tables: dict[str, pd.DataFrame]
    run: RunDetails

    def __getitem__(self, table: str) -> pd.DataFrame:
        return self.tables[table]

    @property
    def cache_use(self) -> str:
        """Whether the run could reuse earlier work, as a phrase."""
        cache = self.run["cache"]
        if not cache["used"]:
            return "from an empty cache"
        if UNKNOWN_COMMIT in cache["commits"]:
            return "perhaps with cached work, from commits that were not noted"
        return f"with cached work from commit {' and '.join(cache['commits'])}"

    @property
    def tools(self) -> str:
        """Each tool with its version, which may itself begin with the tool's name."""
        versions = self.run["versions"].items()
        return ", ".join(f"{name} {text.removeprefix(f'{name} ')}" for name, text in versions)

    @property
    def description(self) -> str:
        """How it was made, in a few sentences."""
        run = self.run
        return (
            f"Recorded on {run['date']} by “{run['command']}” at commit {run['commit']}, with seed "
            f"{run['seed']}, in {run['wall_seconds'] / 60:.1f} minutes on {run['hardware']}, "
            f"{self.cache_use}. "
            f"Data: {run['dataset']} Tools: {self.tools}."
        )


def _commit() -> str:
    """The commit that is checked out, and whether files outside the results have been edited."""
    git = ["git", "-C", str(checkout())]
    list_edits = [
        *git,
        "status",
        "--porcelain",
        "--untracked-files=no",
        "--",
        ".",
        ":!book/results",
    ]
    try:
        commit = run_tool([*git, "rev-parse", "--short=10", "HEAD"]).stdout.strip()
        edits = run_tool(list_edits).stdout
    except MissingToolError:
        return "unknown"
    if not commit:
        return "unknown"
    return f"{commit} with edits" if edits else commit


class Recorder:
    """A run that is to be recorded. Make it before the work, since it notes how the run began.

    Args:
        source: The chapter or the script that is running.
        commands_of: What it runs in other processes: folders, such as `surrogatelib/numeric`, and
            chapters. The modules that it imports are found without help.
    """

    def __init__(self, source: Path, commands_of: Sequence[str] = ()) -> None:
        self._started = time.monotonic()
        self._commit = _commit()
        self._cache = enter_cache(self._commit)
        self._code = CodeSnapshot(checkout(), source, commands_of)

    def write(
        self,
        name: str,
        tables: Mapping[str, pd.DataFrame],
        *,
        command: str,
        seed: int,
        dataset: str,
        tools: Mapping[str, str],
        files: Mapping[str, bytes] | None = None,
    ) -> None:
        """Replace the record of this name, all at once.

        Args:
            name: The chapter or benchmark.
            tables: Its results, by title. A table's index becomes its first column.
            command: What to type to make the record again.
            seed: The seed of the run.
            dataset: A sentence on the data that was used.
            tools: The version of each program that was run, by its name.
            files: Results that are no tables, by their paths in the record's folder.
        """
        run: RunDetails = {
            "format_version": FORMAT_VERSION,
            "command": command,
            "commit": self._commit,
            "cache": self._cache,
            "date": date.today().isoformat(),
            "seed": seed,
            "dataset": dataset,
            "versions": {**tools, **package_versions()},
            "hardware": describe_hardware(),
            "wall_seconds": round(time.monotonic() - self._started),
        }
        with atomic_folder(results_folder() / name) as folder:
            _write_json(folder / "run.json", run)
            _write_json(folder / CODE_FILE, self._code.used())
            for title, table in tables.items():
                table.to_csv(folder / f"{title}.csv", float_format="%.6g", lineterminator="\n")
            for path, content in (files or {}).items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)


def _write_json(path: Path, content: Mapping[str, object]) -> None:
    path.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def recorded_names() -> list[str]:
    """The name of every recorded chapter and benchmark."""
    return sorted(path.parent.name for path in results_folder().glob("[!.]*/run.json"))


def read_record(name: str) -> Record:
    """The record of a chapter or a benchmark."""
    path = results_folder() / name / "run.json"
    if not path.exists():
        raise UserError(
            f"{path}: nothing is recorded; run its chapter with `--profile full`, "
            "or its benchmark with `--record`"
        )
    run = json.loads(path.read_text(encoding="utf-8"))
    check_format(run, FORMAT_VERSION, path)
    files = sorted(path.parent.glob("*.csv"))
    tables = {file.stem: pd.read_csv(file, index_col=0) for file in files}
    return Record(tables, run)
