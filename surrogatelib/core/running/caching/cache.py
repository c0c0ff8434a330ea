"""The cache of a program's runs: a map on disk from a job's key (see `keys`) to its `Answer`.

A `Runner` reads and writes it. There is one SQLite file for each program *identity*, a string that
changes whenever the program's outputs might. Each write is a transaction, so a crash cannot damage
the earlier entries.
"""

import json
import math
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.store import cache_folder, cache_key
from surrogatelib.core.running.jobs import Answer, Output

_FORMAT_VERSION = 2  # raise it when the keys or columns change, so that no old file is opened
_KEYS_PER_QUERY = 500  # SQLite limits the number of values in a statement
_SECONDS_TO_WAIT_FOR_LOCK = 60
_MOST_GUARDED_INPUTS = 10_000
_COLUMNS = "key, layout, numbers, seconds, seed, is_random"


class Cache:
    """An SQLite file that several processes may share.

    Emptying the cache begins a new generation, whose number is the file's `user_version`. A process
    that opened an earlier generation may be running an earlier version of the program. So from then
    on that process neither reads nor writes the cache, and carries on by itself.
    """

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self.path = path
        self._database = database
        # SQLite then empties its journal file after each write, which is quicker than deleting it.
        database.execute("PRAGMA journal_mode = TRUNCATE")
        database.execute(f"CREATE TABLE IF NOT EXISTS answers ({_COLUMNS}, PRIMARY KEY (key))")
        database.execute("CREATE TABLE IF NOT EXISTS guarded (input PRIMARY KEY)")
        self._generation = self._newest_generation()

    def get(self, keys: Sequence[bytes]) -> dict[bytes, Answer]:
        """The answers that are stored under any of these keys."""
        answers: dict[bytes, Answer] = {}
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            part = keys[start : start + _KEYS_PER_QUERY]
            placeholders = ",".join("?" * len(part))
            answers |= self._select(f"key IN ({placeholders})", part)
        return answers

    def sample(self, count: int) -> dict[bytes, Answer]:
        """Read at most about `count` entries, evenly spread from the oldest to the newest."""
        (last,) = self._database.execute("SELECT max(rowid) FROM answers").fetchone()
        step = math.ceil((last or 1) / count)
        return self._select("rowid % ? = 0 ORDER BY rowid", [step])

    def put(self, answers: Mapping[bytes, Answer], *, durable: bool = True) -> None:
        """Store these answers, all or none.

        They survive a kill. If `durable` they survive a power cut too, which takes milliseconds.
        """
        rows = [_to_row(key, answer) for key, answer in answers.items()]
        self._database.execute(f"PRAGMA synchronous = {'NORMAL' if durable else 'OFF'}")
        with self._transaction():
            if self._is_current():
                insert = "INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?)"
                self._database.executemany(insert, rows)

    def note_guarded(self, inputs: Sequence[bytes]) -> None:
        """Record the inputs for which a guard ran the program."""
        with self._transaction():
            insert = "INSERT OR IGNORE INTO guarded VALUES (?)"
            self._database.executemany(insert, [(item,) for item in inputs])

    def guarded(self) -> list[bytes]:
        """The latest of the inputs that `note_guarded` recorded, with the oldest first."""
        query = "SELECT input FROM guarded ORDER BY rowid DESC LIMIT ?"
        latest_first = self._database.execute(query, [_MOST_GUARDED_INPUTS]).fetchall()
        return [item for (item,) in reversed(latest_first)]

    def clear(self) -> None:
        """Drop every answer. The file stays, since another process may have it open."""
        with self._transaction():
            self._database.execute("DELETE FROM answers")
            self._database.execute("DELETE FROM guarded")
            self._generation = self._newest_generation() + 1
            self._database.execute(f"PRAGMA user_version = {self._generation}")
        self._database.execute("VACUUM")  # gives the freed space back to the file system

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def _newest_generation(self) -> int:
        return self._database.execute("PRAGMA user_version").fetchone()[0]

    def _is_current(self) -> bool:
        """Whether no other process has emptied the cache since this process opened it."""
        return self._newest_generation() == self._generation

    def _select(self, condition: str, values: Sequence[object]) -> dict[bytes, Answer]:
        query = f"SELECT {_COLUMNS} FROM answers WHERE {condition}"
        rows = self._database.execute(query, values).fetchall()
        if not (rows and self._is_current()):
            return {}
        return dict(map(_from_row, rows))


def _to_row(key: bytes, answer: Answer) -> tuple:
    """An entry's values, in the order of `_COLUMNS`."""
    layout = _layout_text(answer.layout)
    return key, layout, answer.numbers, answer.seconds, answer.seed, answer.is_random


def _from_row(row: tuple) -> tuple[bytes, Answer]:
    """The inverse of `_to_row`."""
    key, layout, numbers, seconds, seed, is_random = row
    return key, Answer(
        layout=_parse_layout(layout),
        numbers=numbers,
        seconds=math.nan if seconds is None else seconds,  # SQLite stores NaN as NULL
        seed=seed,
        is_random=bool(is_random),
    )


@lru_cache
def _layout_text(layout: tuple[Output, ...]) -> str:
    return json.dumps(layout, separators=(",", ":"))


@lru_cache
def _parse_layout(text: str) -> tuple[Output, ...]:
    return tuple(Output(name, tuple(shape), unit) for name, shape, unit in json.loads(text))


def cache_root() -> Path:
    """The folder that holds all cached work. It may lie inside a folder that is being watched."""
    return cache_folder("labels").parent.resolve()


def _path(identity: str) -> Path:
    """The file that holds the runs of the program with this identity."""
    return cache_folder("labels") / f"{cache_key(identity, _FORMAT_VERSION)}.sqlite"


@contextmanager
def open_cache(identity: str) -> Iterator[Cache]:
    """Open the cache of the program with this identity, creating it if need be."""
    path = _path(identity)
    try:
        # A guard keeps its cache open, and lends it to one thread at a time.
        database = sqlite3.connect(
            path, timeout=_SECONDS_TO_WAIT_FOR_LOCK, isolation_level=None, check_same_thread=False
        )
        with closing(database):
            yield Cache(database, path)
    except sqlite3.Error as error:
        raise UserError(f"{path}: {error}; this is a cache, so you may delete it") from error


def drop_cache(identity: str) -> None:
    """Forget every run of the program with this identity."""
    path = _path(identity)
    if not path.exists():
        return
    try:
        with open_cache(identity) as cache:
            cache.clear()
    except UserError:  # it is damaged
        path.unlink(missing_ok=True)
