"""Show a progress bar (tqdm) for long work, on stderr or in a log file."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from tqdm import tqdm

# Work that ends sooner than this shows no bar at all.
_SILENT_SECONDS = 2
_TERMINAL_REFRESH_SECONDS = 0.2
_NOTEBOOK_REFRESH_SECONDS = 1
# A file keeps every refresh of the bar, so it gets far fewer than a terminal.
_LOG_REFRESH_SECONDS = 10
_NOTEBOOK_COLUMNS = 88

# A limit may never be reached, so it gives no percentage and no forecast.
_WITH_A_LIMIT = "{desc}: {n:,.0f} of at most {total:,.0f}{unit} [{elapsed}]"


@dataclass(frozen=True)
class ProgressBar:
    """A bar that is being shown. Call it with each further amount of work that is finished."""

    _bar: "tqdm"
    _label: str

    def __call__(self, amount: float) -> bool | None:
        """Add to the count. It returns True if the bar was drawn again."""
        return self._bar.update(amount)

    def show_stage(self, stage: str) -> None:
        """Name the part of the work that is beginning."""
        self._bar.set_description_str(f"{self._label} ({stage})", refresh=False)
        self._bar.update(0)  # unlike `refresh`, this keeps short work silent


@contextmanager
def progress(
    label: str, total: int | None, unit: str, done: int = 0, *, may_end_early: bool = False
) -> Iterator[ProgressBar]:
    """A `with` block that shows a progress bar on stderr, once the work has taken two seconds.

    If `SURROGATELIB_PROGRESS` names a file, the bar goes there. The book's build sets it, to keep
    progress off the pages.

    Args:
        label: What the bar calls the work.
        total: The amount of work, or None if it is not known.
        unit: What that amount counts, in the plural.
        done: The amount that is finished already.
        may_end_early: Whether `total` is only a limit, such as a budget. The bar then shows the
            count, the limit and the time so far, with no percentage and no forecast.

    Yields:
        A function to call with each further amount that is finished. Its method `show_stage` takes
        the name of the part of the work that is beginning.

    Example:
        >>> with progress("squaring", 3, "numbers") as advance:
        ...     for number in range(3):
        ...         square = number**2
        ...         _ = advance(1)
    """
    from tqdm import tqdm

    with (
        _progress_stream() as stream,
        tqdm(
            desc=label,
            total=total,
            initial=done,
            unit=f" {unit}",
            bar_format=_WITH_A_LIMIT if may_end_early and total else None,
            file=stream,
            delay=_SILENT_SECONDS,
            miniters=0,  # go by the clock alone, since slow runs may follow a burst of cached ones
            **_options_for(stream),
        ) as bar,
    ):
        yield ProgressBar(bar, label)


def _options_for(stream: TextIO) -> dict[str, Any]:
    """How tqdm is to draw. Only a terminal can move the cursor up, to stack one bar on another."""
    if type(stream).__module__.startswith("ipykernel."):
        return {"mininterval": _NOTEBOOK_REFRESH_SECONDS, "position": 0, "ncols": _NOTEBOOK_COLUMNS}
    if stream.isatty():
        return {"mininterval": _TERMINAL_REFRESH_SECONDS}
    return {"mininterval": _LOG_REFRESH_SECONDS, "position": 0}


@contextmanager
def _progress_stream() -> Iterator[TextIO]:
    path = os.environ.get("SURROGATELIB_PROGRESS")
    if path:
        with Path(path).open("a", encoding="utf-8") as stream:
            yield stream
    else:
        yield sys.stderr
