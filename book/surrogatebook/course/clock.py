"""Show a running clock under a notebook's cell once it has taken a few seconds.

Progress bars cover the library's long loops. This covers all else, such as imports and Numba's
first compilation.
"""

import threading
import time
from functools import cache

from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle, Pretty

_SILENT_SECONDS = 2
_SECONDS_BETWEEN_TICKS = 1


class _CellClock:
    """A thread for each cell, which writes the cell's age over its own last line."""

    def __init__(self) -> None:
        self._cell_ended = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, _cell: object) -> None:
        self._cell_ended = threading.Event()
        self._thread = threading.Thread(target=_tick, args=[self._cell_ended], daemon=True)
        self._thread.start()

    def stop(self, _result: object) -> None:
        self._cell_ended.set()
        if self._thread:
            self._thread.join()


def _tick(cell_ended: threading.Event) -> None:
    started = time.monotonic()

    def line(words: str) -> Pretty:
        return Pretty(f"{words} {time.monotonic() - started:.0f} s")

    if cell_ended.wait(_SILENT_SECONDS):
        return
    place = DisplayHandle()
    place.display(line("Still working, after"))
    while not cell_ended.wait(_SECONDS_BETWEEN_TICKS):
        place.update(line("Still working, after"))
    place.update(line("This cell ran for"))


@cache  # running its cell again must not add a second clock
def show_clock() -> None:
    """Give every later cell of this notebook a clock. Outside a notebook it does nothing."""
    if shell := get_ipython():
        clock = _CellClock()
        shell.events.register("pre_run_cell", clock.start)
        shell.events.register("post_run_cell", clock.stop)
