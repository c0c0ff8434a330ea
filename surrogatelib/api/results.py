"""Open a saved result of any technique, and keep results in the cache."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from surrogatelib.api.loading import import_domain
from surrogatelib.core.errors import UserError
from surrogatelib.core.io.store import atomic_folder, cache_folder, cache_key
from surrogatelib.techniques.reporting.result import Result
from surrogatelib.techniques.reporting.result_files import read_record

# Asking a package for one of its classes imports the class, which registers it. Only the one that
# is needed is imported, since imports are slow.
_RESULT_CLASSES = {
    "compilation": ("surrogatelib", "Compilation"),
    "adaptation": ("surrogatelib", "Adaptation"),
    "optimization": ("surrogatelib", "Optimization"),
    "curve-fit": ("surrogatelib", "CurveFit"),
    "optimum": ("surrogatelib", "Optimum"),
    "text compilation": ("surrogatelib.compnet", "TextCompilation"),
    "tuning": ("surrogatelib.tensor", "Tuning"),
}

# The entries of the folder in which the cache keeps one result.
_CACHED_RESULT = "result"
_CACHED_SECONDS = "seconds.json"


def load_result(path: str | Path) -> Result:
    """Open the result that `save` wrote, as an object of the same class. No stored code is run.

    The result has its verdict, tables, warnings, report, and its surrogate or parameters. It has
    its rows only if it was saved `with_rows`. A kind of your own is found if the module that
    defines it has been imported.

    Args:
        path: The folder or the file that was given to `save`.
    """
    path = Path(path)
    record = read_record(path)
    if record.kind in _RESULT_CLASSES:
        package, class_name = _RESULT_CLASSES[record.kind]
        getattr(import_module(package), class_name)
    for encoder in record.encoders:
        import_domain(encoder)
    return Result.from_record(record, path)


def cached_result(key: Iterable[Any], make: Callable[[], Result]) -> tuple[Result, float]:
    """Run a technique once, and from then on load its whole result from the cache.

    Args:
        key: Everything that the result depends on, as arrays and values whose `repr` is stable.
            Include a version number, and raise it when you change the method.
        make: Runs the technique. It is called only if the cache has nothing under the key.

    Returns:
        The result, with its rows; and the seconds that `make` took when it was called.
    """
    folder = cache_folder("results") / cache_key(*key)
    with suppress(UserError, OSError, msgspec.DecodeError):  # a damaged entry is made again
        seconds = msgspec.json.decode((folder / _CACHED_SECONDS).read_bytes(), type=float)
        return load_result(folder / _CACHED_RESULT), seconds

    started = time.monotonic()
    result = make()
    seconds = time.monotonic() - started
    if not isinstance(result, Result):
        raise UserError(f"`make` must return the Result of a technique; got {result!r:.60}")
    with atomic_folder(folder) as fresh_folder:
        result.save(fresh_folder / _CACHED_RESULT, with_rows=True)
        (fresh_folder / _CACHED_SECONDS).write_bytes(msgspec.json.encode(seconds))
    return result, seconds
