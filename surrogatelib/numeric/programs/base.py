"""The base class of the numeric programs that can be run: `Function`, `Command` and `CFunction`.

It checks the fields that they share, and computes the key under which their runs are cached. The
machinery that does the runs in worker processes is inherited from `core.running`.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.store import cache_key
from surrogatelib.core.program import Inputs, Outputs
from surrogatelib.core.running.caching.fingerprints import fingerprint
from surrogatelib.core.running.caching.keys import is_scalar
from surrogatelib.core.running.row_programs import UserProgram
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.core.spaces.ranges import is_number
from surrogatelib.numeric.programs.sources import is_script

MOST_OUTPUTS = 100
MOST_AXES = 3

# This is part of every program's cache key, so raising it invalidates every cached run.
_IDENTITY_VERSION = 2

# One run returns its outputs by name, and the seconds that it took.
TimedOutputs = tuple[dict[str, Any], float]


def check_outputs(outputs: Any) -> tuple[str, ...]:
    """Check the names of the outputs, given as a list or a single name, and return a tuple."""
    names = [outputs] if isinstance(outputs, str) else outputs
    is_list = isinstance(names, list | tuple)
    if not (is_list and all(isinstance(name, str) and name for name in names)):
        raise UserError(f'outputs must be a list of names, such as ["rate"]; got {outputs!r}')
    if len(set(names)) < len(names) or len(names) > MOST_OUTPUTS:
        raise UserError(f"outputs must have different names, and be {MOST_OUTPUTS} at most")
    return tuple(names)


def check_axes(along: Any, outputs: Any) -> tuple[str, ...]:
    """Check the names of the axes, given as a list or a single name, and return a tuple."""
    names = [along] if isinstance(along, str) else along
    if not (isinstance(names, list | tuple) and all(isinstance(n, str) and n for n in names)):
        raise UserError(f'along must name an axis or several, such as along = "t"; got {along!r}')
    if len(set(names)) < len(names) or len(names) > MOST_AXES:
        raise UserError(f"along takes up to {MOST_AXES} axes, with different names")
    if set(names) & set(check_outputs(outputs)):
        raise UserError("an axis is no output, so list it only in along")
    return tuple(names)


@dataclass(frozen=True)
class NumericProgram(UserProgram):
    """A program from named inputs to named outputs, run on one row of inputs at a time.

    Each subclass adds the field `space`, a `Box` that holds the ranges of the inputs.

    Fields:
        outputs: The names of the outputs.
        along: The names of any axes that it returns beside them, such as the times of a curve.
        parameters: Values that every run gets besides its inputs, by name.
        timeout: The seconds after which a run in a worker process is stopped.
        version: Any text. It is part of the cache key, so changing it invalidates cached runs.
    """

    _: KW_ONLY
    outputs: Sequence[str] = ()
    along: Sequence[str] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)
    timeout: float = 600
    version: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.space, Box):
            has_no_inputs = isinstance(self.space, Mapping) and not self.space
            object.__setattr__(self, "space", Box.empty() if has_no_inputs else Box(self.space))
        object.__setattr__(self, "along", check_axes(self.along, self.outputs))
        object.__setattr__(self, "outputs", check_outputs(self.outputs))

        is_seconds = self.timeout == math.inf or is_number(self.timeout)
        if not is_seconds or self.timeout <= 0:
            raise UserError(
                f"the timeout must be a positive number of seconds; got {self.timeout!r}"
            )
        clashes = self.space.ranges.keys() & {*self.outputs, *self.parameters, *self.along}
        if clashes:
            raise UserError(
                f"{min(clashes)} is an input, so it cannot be an output or a parameter too"
            )

    @abstractmethod
    def _sources(self) -> Sequence[Any] | None:
        """List what determines the outputs, apart from the contents of the program's files.

        Those are covered by `digests`, an inherited method that hashes each file.
        None means that this is not known, and so that runs must not be cached.
        """

    @property
    def identity(self) -> str | None:
        """The key under which runs are cached, or None if they must not be.

        It is a hash of all that determines the outputs. The ends of the ranges are left out, so
        cached runs survive a change of range.
        """
        sources = self._sources()
        if sources is None:
            return None
        inputs = [
            (name, limits.integer, limits.choices) for name, limits in self.space.ranges.items()
        ]
        # The value of a scalar parameter is left out here, since each run's own key includes it.
        parameters = [
            (name, None if is_scalar(value) else fingerprint(value))
            for name, value in sorted(self.parameters.items())
        ]
        files = self.digests()
        sources = [*sources, *self.along]
        return cache_key(
            _IDENTITY_VERSION, self.version, inputs, parameters, self.outputs, files, *sources
        )

    def may_write(self, path: Path) -> bool:
        """Whether the program itself might write this one of its files, as it might a log.

        If so, a change to the file during a run need not mean that someone edited the program.
        Source files and scripts are assumed not to be written.

        A path that is not absolute names a command on `PATH`.
        """
        return path.is_absolute() and path.suffix not in (".c", ".h") and not is_script(path)

    def __call__(self, inputs: Inputs, parameters: Mapping[str, Any] | None = None) -> Outputs:
        """Run the program on each row, in worker processes."""
        return super().__call__(self.space.rows(inputs), parameters)
