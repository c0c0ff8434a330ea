"""`surrogatelib.accelerate`: a decorator that puts a guarded surrogate in front of a function."""

import functools
import inspect
import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surrogatelib.api.compilation import compile
from surrogatelib.api.loading import load
from surrogatelib.core.errors import UserError, suggest
from surrogatelib.core.io.store import atomic_folder, cache_folder, cache_key
from surrogatelib.core.metrics import metric_named
from surrogatelib.core.running.caching.fingerprints import fingerprint
from surrogatelib.core.running.jobs import RunError
from surrogatelib.core.running.labelling import remember_guarded_run
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.numeric.guarding.fallback import Fallback
from surrogatelib.numeric.guarding.guard import Guard
from surrogatelib.numeric.guarding.return_forms import ReturnForm
from surrogatelib.numeric.programs.function import Function
from surrogatelib.techniques.analysis.guard_rule import check_tolerance

# The mean error that `compile` aims for, as a share of the tolerance. Few rows then exceed that.
_MEAN_ERROR_SHARE = 0.25
_MOST_EXAMPLE_CALLS = 32
_VERSION = 1  # part of the cache key; raise it when what is stored changes
_SURROGATE = "surrogate"
_RETURN_FORM = "returns.json"

_log = logging.getLogger("surrogatelib")


def accelerate(
    ranges: Box | Mapping[str, Any],
    *,
    tolerance: float,
    metric: str = "mape",
    max_runs: int = 2000,
    workers: int | None = 0,
    version: str = "",
    seed: int = 0,
) -> Callable[[Callable[..., Any]], "Accelerated"]:
    """A decorator for a slow function of numbers, which answers from a surrogate where it can.

    The first call compiles a surrogate, and stores it in the cache for later processes. Each call
    then goes through a `guard`. The function itself runs where the surrogate is unsure, for an
    argument that is an array or out of range, and if any other argument is not at its default.

    An edit to the function, to your own functions that it calls, or to a value that they read is
    noticed by the next process, which compiles again. The function must have no side effects that
    matter, since most calls skip it.

    Args:
        ranges: The range of each argument that varies, by name, as for `compile`.
        tolerance: The error that one answer may have. For MAPE, 0.05 is 5%.
        metric: As for `compile`.
        max_runs: The most runs that compiling may take.
        workers: As for `compile`, but by default the runs are in this process.
        version: Any text. Change it when something else changes the results, such as a data file.
        seed: As for `compile`.

    Example:
        >>> @accelerate({"width": (1, 4), "height": (1, 5)}, tolerance=0.05, max_runs=200)
        ... def area(width, height):
        ...     return width * height
        >>> round(area(2, 3), 3), area(40, 3)
        (6.0, 120)
    """
    box = ranges if isinstance(ranges, Box) else Box(ranges)
    check_tolerance(tolerance)
    options = _AccelerationOptions(tolerance, metric_named(metric).name, max_runs, version, seed)
    return lambda function: Accelerated(function, box, options, workers)


@dataclass(frozen=True)
class _AccelerationOptions:
    """The arguments of `accelerate` that the stored surrogate depends on."""

    tolerance: float
    metric: str
    max_runs: int
    version: str
    seed: int


@dataclass(frozen=True)
class _PinnedFunction(Function):
    """A function whose `version` is its whole identity, which its own runs then cannot change."""

    def _sources(self) -> Sequence[Any]:
        return []


class Accelerated:
    """A function with a guarded surrogate in front of it, as `accelerate` makes it.

    The function itself is its `__wrapped__`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        box: Box,
        options: _AccelerationOptions,
        workers: int | None,
    ) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._box = box
        self._options = options
        self._workers = workers
        self._signature = inspect.signature(function)
        _check_arguments(self._signature, box, getattr(function, "__name__", "the function"))
        self._names = tuple(box.ranges)
        self._are_first_arguments = self._names == tuple(self._signature.parameters)[: len(box)]

        self._lock = threading.RLock()
        self._is_compiling = False
        self._guard: Guard | None = None
        self._form: ReturnForm | None = None

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """Answer as the function would."""
        inputs = self._inputs(arguments, keywords)
        guarded = self._guard or self._ready_guard()
        if inputs is None or guarded is None:
            return self._function(*arguments, **keywords)
        if self._form is not None and self._form.can_build:
            outputs = guarded.sure_outputs(inputs)
            if outputs is not None:
                assert guarded.surrogate.columns is not None
                return self._form.build(outputs, guarded.surrogate.columns.layout)

        guarded.counts["program"] += 1
        started = time.perf_counter()
        returned = self._function(*arguments, **keywords)
        self._remember(guarded, inputs, returned, time.perf_counter() - started)
        return returned

    @property
    def guard(self) -> Guard:
        """Its `Guard`, with the `surrogate` and the `counts`. Asking for it compiles if need be."""
        guarded = self._guard or self._ready_guard()
        assert guarded is not None
        return guarded

    def recompile(self) -> None:
        """Compile again, and learn from the calls that have gone to the function too."""
        with self._lock:
            self._program = self._pinned()
            self._guard = self._guard_of(self._compile())

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle it by name, as a function is."""
        return self.__qualname__  # type: ignore[attr-defined]

    def _inputs(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Sequence[Any] | None:
        """The inputs in order, or None if the call has an argument that the surrogate ignores."""
        if self._are_first_arguments and len(arguments) + len(keywords) == len(self._names):
            try:
                return (*arguments, *[keywords[name] for name in self._names[len(arguments) :]])
            except KeyError:
                pass
        bound = self._signature.bind(*arguments, **keywords)
        parameters = self._signature.parameters
        for name, value in bound.arguments.items():
            if name not in self._names and not _is_same(value, parameters[name].default):
                return None
        return [bound.arguments.get(name, parameters[name].default) for name in self._names]

    @functools.cached_property
    def _program(self) -> _PinnedFunction:
        return self._pinned()

    def _pinned(self) -> _PinnedFunction:
        """The function, under a version that covers its code and the values that it reads now."""
        version = cache_key(fingerprint(self._function), self._options.version)
        return _PinnedFunction(self._function, self._box, version=version)

    @property
    def _folder(self) -> Path:
        key = cache_key(_VERSION, self._program.identity, self._box, self._options)
        return cache_folder("accelerated") / key

    def _ready_guard(self) -> Guard | None:
        """Load or compile the surrogate. This is None for a call that compiling itself makes."""
        with self._lock:
            if self._guard is None and not self._is_compiling:
                self._guard = self._guard_of(self._load() or self._compile())
        return self._guard

    def _guard_of(self, surrogate: Surrogate) -> Guard:
        """Unlike `guard`, this spends no runs on a check: the surrogate's key covers the code."""
        assert surrogate.columns is not None
        fallback = Fallback(self._program, surrogate.columns, {}, workers=0, seed=0)
        return Guard(surrogate, fallback, self._options.tolerance)

    def _load(self) -> Surrogate | None:
        with suppress(UserError, OSError, ValueError):  # it is absent or damaged
            self._form = ReturnForm.from_json((self._folder / _RETURN_FORM).read_bytes())
            return load(self._folder / _SURROGATE)
        return None

    def _compile(self) -> Surrogate:
        options = self._options
        _log.info("Compiling a surrogate of %s.", self._program.name)
        self._guard = None  # so that a function that calls itself gets true answers
        self._is_compiling = True
        try:
            example = self._example_return()
            form = ReturnForm.of(example)  # which refuses a form that cannot be copied, at once
            result = compile(
                self._program,
                max_error=_MEAN_ERROR_SHARE * options.tolerance,
                metric=options.metric,
                max_runs=options.max_runs,
                seed=options.seed,
                workers=self._workers,
            )
        finally:
            self._is_compiling = False
        self._form = form.checked_against(result.test.labels)
        with atomic_folder(self._folder) as folder:
            result.surrogate.save(folder / _SURROGATE)
            (folder / _RETURN_FORM).write_bytes(self._form.to_json())
        return result.surrogate

    def _example_return(self) -> Any:
        """What one call returns. Compiling sees only numbers, and not their tuple or dict."""
        *rows, last_row = self._box.sample(_MOST_EXAMPLE_CALLS, self._options.seed)
        for row in rows:
            with suppress(Exception):  # the function may fail on a part of its ranges
                if (returned := self._function(**self._box.arguments(row))) is not None:
                    return returned
        return self._function(**self._box.arguments(last_row))

    def _remember(
        self, guarded: Guard, inputs: Sequence[Any], returned: Any, seconds: float
    ) -> None:
        """Cache a call's answer for `recompile`, unless it is a random draw or out of range."""
        row = guarded.row_within_ranges(inputs)
        if row is None:
            return
        with suppress(RunError, UserError, TypeError, ValueError):  # the caller has its answer
            outputs = self._program.outputs_by_name(returned)
            if self._form and not self._form.can_build:
                self._form = self._form.with_container_of(returned)
            is_noisy = "noise_floor" in guarded.surrogate.metrics
            is_finite = all(np.isfinite(value).all() for value in outputs.values())
            # If a value that the function reads has changed, the answer is another program's.
            if is_finite and not is_noisy and self._pinned().version == self._program.version:
                remember_guarded_run(self._program, row, outputs, seconds)


def _check_arguments(signature: inspect.Signature, box: Box, function_name: str) -> None:
    """Refuse a range for no argument, and an argument with neither a range nor a default."""
    by_keyword = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    named = {name: item for name, item in signature.parameters.items() if item.kind in by_keyword}
    for name in box.ranges:
        if name not in named:
            raise UserError(f"{function_name} has no argument {name!r}; {suggest(name, named)}")
    for name, argument in named.items():
        if name not in box.ranges and argument.default is argument.empty:
            raise UserError(f"the argument {name!r} of {function_name} needs a range or a default")


def _is_same(value: Any, default: Any) -> bool:
    return value is default or (
        isinstance(value, int | float | str) and np.array_equal(value, default)
    )
