"""What a user may give as a program."""

import os
from typing import Any

from surrogatelib.core.errors import UserError
from surrogatelib.core.surrogate import Surrogate
from surrogatelib.numeric.parameter_defaults import spec_with_own_defaults
from surrogatelib.numeric.programs.of_surrogate import as_function
from surrogatelib.numeric.programs.past_runs import PastRuns
from surrogatelib.numeric.spec import Spec, read_spec


def as_spec(program: Any) -> Spec:
    """A function, a `Program`, a surrogate, past runs or the path of a spec file, as a `Spec`."""
    if isinstance(program, Surrogate):
        program = as_function(program)
    if isinstance(program, Spec):
        return program
    if isinstance(program, str | os.PathLike):
        return spec_with_own_defaults(read_spec(program))
    if not (callable(program) or isinstance(program, PastRuns)):
        raise UserError(f"expected a function, a program or a spec file; got {program!r:.60}")
    return Spec(program, parameters=None, written={})
