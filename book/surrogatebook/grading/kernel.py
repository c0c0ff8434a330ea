"""A Jupyter kernel, driven by nbclient, that outlives any one cell.

A cell that passes its time limit is interrupted, as its author would do. If it will not stop, or if
it ends the process, then a new kernel is started and the earlier cells are run again.
"""

import ast
import logging
import math
import os
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat.v4 import new_code_cell, new_notebook

from surrogatebook.grading import inside
from surrogatelib.core.errors import UserError

_TIME_IS_UP = {"ename": "TimeIsUp", "evalue": "", "traceback": []}
_SECONDS_TO_STOP = 5  # for a cell that has been interrupted
_SECONDS_FOR_OUR_OWN_CALLS = 60

# nbclient logs each time-out, which we report as a mark.
_QUIET_LOG = logging.Logger(__name__, logging.CRITICAL)


class GradingStoppedError(Exception):
    """The lecturer has stopped the grader."""


@dataclass
class RunningKernels:
    """The kernels of all threads, so that Ctrl-C need not wait for anyone's cell."""

    process_groups: set[int] = field(default_factory=set)
    are_stopped: bool = False

    def stop(self) -> None:
        """Kill them all, and let no other run a cell."""
        self.are_stopped = True
        for group in list(self.process_groups):
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)

    def raise_if_stopped(self) -> None:
        """End the calling thread's work, once `stop` has been called."""
        if self.are_stopped:
            raise GradingStoppedError


@dataclass(frozen=True, kw_only=True)
class CellEnd:
    """How a cell ended.

    Fields:
        value: The text of its last expression's value.
        has_raised: Whether it raised an error.
        cut_short: Why it could not run on, as a phrase. It is empty if it ended by itself.
    """

    value: str = ""
    has_raised: bool = False
    cut_short: str = ""


class _ForgetfulClient(NotebookClient):
    """Keeps a cell's value, and none of its other output, of which there may be no end."""

    value = ""

    def output(self, outs: Any, msg: dict[str, Any], display_id: Any, cell_index: int) -> None:
        if msg["msg_type"] == "execute_result":
            self.value = msg["content"]["data"].get("text/plain", "")


class StudentKernel:
    """A process of this Python for one notebook. Use it in a `with` block.

    Args:
        folder: An empty folder, for the notebook's files and its own cache.
        running: Where it is listed while it lives.
    """

    def __init__(self, folder: Path, running: RunningKernels) -> None:
        self._folder = folder
        self._running = running
        self._history: list[tuple[str, float]] = []  # each cell that ended by itself, and its limit
        self._reply: dict[str, Any] = {}

    def __enter__(self) -> "StudentKernel":
        self._start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._end()

    def run(self, source: str, seconds: float) -> CellEnd:
        """Run a cell for at most this long."""
        too_slow = CellEnd(cut_short="did not finish in time")
        try:
            end = self._execute(source, seconds)
        except CellTimeoutError:
            self._start_again()
            return too_slow
        except DeadKernelError:
            self._start_again()
            return CellEnd(cut_short="ended Python's process")
        if self._reply.get("ename") == _TIME_IS_UP["ename"]:
            return too_slow
        self._history.append((source, seconds))
        return end

    def call(
        self, function: str, *arguments: Any, seconds: float = _SECONDS_FOR_OUR_OWN_CALLS
    ) -> tuple[Any, CellEnd]:
        """Call a function of `inside` in the kernel. Its result is None if it did not return."""
        end = self.run(_call_source(function, *arguments), seconds)
        try:
            return ast.literal_eval(end.value), end
        except (SyntaxError, ValueError):
            return None, end

    def _execute(self, source: str, seconds: float) -> CellEnd:
        self._running.raise_if_stopped()
        self._client.timeout = math.ceil(seconds)
        self._client.value = ""
        self._reply = {}
        self._client.execute_cell(new_code_cell(source), cell_index=0)
        return CellEnd(value=self._client.value, has_raised=self._reply.get("status") == "error")

    def _note_reply(self, execute_reply: dict[str, Any], **_cell: Any) -> None:
        self._reply = execute_reply["content"]

    def _start(self) -> None:
        self._running.raise_if_stopped()
        # With no folders to search, the only kernel is this Python, whatever the notebook names.
        self._manager = AsyncKernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            transport="ipc",  # it opens no port
            ip=str(self._folder / "socket"),
            log=_QUIET_LOG,
        )
        self._client = _ForgetfulClient(
            new_notebook(cells=[new_code_cell()]),
            km=self._manager,
            allow_errors=True,
            interrupt_on_timeout=True,
            error_on_timeout=_TIME_IS_UP,
            iopub_timeout=_SECONDS_TO_STOP,
            raise_on_iopub_timeout=True,
            record_timing=False,
            on_cell_executed=self._note_reply,
            log=_QUIET_LOG,
        )
        self._client.reset_execution_trackers()
        self._client.start_new_kernel(
            cwd=self._subfolder("work"),
            env=os.environ | self._environment(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._process_group = cast(Any, self._manager.provisioner).pgid
        self._running.process_groups.add(self._process_group)
        try:
            self._client.start_new_kernel_client()
            self._execute(_call_source("prepare"), _SECONDS_FOR_OUR_OWN_CALLS)
        except (RuntimeError, CellTimeoutError, GradingStoppedError) as error:
            self._end()
            raise UserError(f"cannot start a Jupyter kernel: {error}") from error

    def _environment(self) -> dict[str, str]:
        return {
            "SURROGATELIB_CACHE": self._subfolder("cache"),
            "SURROGATELIB_PROGRESS": os.devnull,
            "IPYTHONDIR": self._subfolder("ipython"),
            "OMP_NUM_THREADS": "1",  # notebooks run side by side
        }

    def _subfolder(self, name: str) -> str:
        (self._folder / name).mkdir(exist_ok=True)
        return str(self._folder / name)

    def _start_again(self) -> None:
        """Bring a new kernel to where the old one was. A cell that now kills it is left out."""
        self._end()
        self._start()
        for index, (source, seconds) in enumerate(self._history):
            try:
                self._execute(source, seconds)
            except (CellTimeoutError, DeadKernelError):
                del self._history[index]
                self._start_again()
                return

    def _end(self) -> None:
        """Kill the process, with any that it has started."""
        self._running.process_groups.discard(self._process_group)
        if self._client.kc:
            self._client.kc.stop_channels()
        with suppress(RuntimeError):  # it has died already
            run_sync(self._manager.shutdown_kernel)(now=True)


def _call_source(function: str, *arguments: Any) -> str:
    return f"import {inside.__name__} as _grader\n_grader.{function}(*{arguments!r})"
