"""A Python function as a program."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.core.program import Inputs, Outputs
from surrogatelib.core.spaces import Box


@dataclass(frozen=True)
class Function:
    """A function that returns one number, called with the inputs of `space` as keywords.

    A call that raises, or returns no finite number, costs its own row. Labels are cached only if
    you give a `version`, a name that you must then change whenever the function's results do.
    """

    function: Callable[..., float]
    space: Box
    version: str | None = None

    @property
    def identity(self) -> str | None:
        """The version, with the inputs' names in order."""
        return self.version and f"{self.version}({', '.join(self.space.ranges)})"

    def __call__(self, inputs: Inputs, parameters: Mapping[str, Any] | None = None) -> Outputs:
        """Call the function on each row, with `parameters` as further keywords."""
        if len(inputs) and np.shape(inputs)[1:] != (len(self.space.ranges),):
            raise UserError(f"each row needs a number for each of: {', '.join(self.space.ranges)}")
        outputs = Outputs(np.full(len(inputs), np.nan))
        for row, values in enumerate(np.asarray(inputs).tolist()):
            arguments = dict(zip(self.space.ranges, values, strict=True))
            try:
                value = float(self.function(**arguments, **(parameters or {})))
            except Exception as error:
                outputs.errors[row] = f"{type(error).__name__}: {error}"
                continue
            if math.isfinite(value):
                outputs.values[row] = value
            else:
                outputs.errors[row] = f"it returned {value}"
        return outputs
