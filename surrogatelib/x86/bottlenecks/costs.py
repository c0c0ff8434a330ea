"""`CpuCosts`: what the bottleneck analysis needs of a CPU's table, in a few small arrays.

A surrogate keeps these arrays among its weights. So it needs no table when it predicts, and it
gives the same answers whatever becomes of the table that it was made from.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from surrogatelib.core.errors import UserError
from surrogatelib.x86.bottlenecks.layout import (
    DISPATCH_WIDTH,
    FIXED,
    OPERAND,
    USAGE,
    PackedCosts,
)
from surrogatelib.x86.simulator import variants

# The names of its arrays among a surrogate's weights start with this.
WEIGHTS_PREFIX = "costs."


@dataclass(frozen=True)
class CpuCosts:
    """The costs and the operands of every variant of an instruction, on one CPU.

    Fields:
        packed: The arrays.
    """

    packed: PackedCosts

    @property
    def dispatch_width(self) -> int:
        """The micro-ops that are dispatched in a cycle."""
        return int(self.packed.settings[DISPATCH_WIDTH])

    @property
    def port_set_count(self) -> int:
        """How many sets of ports may be the busiest."""
        return self.packed.port_loads.shape[1]

    @cached_property
    def most_operands(self) -> int:
        """The most registers that any instruction reads and writes."""
        usages = self.packed.usages
        return int((usages["end_write"] - usages["first_read"]).max())

    @cached_property
    def is_missing(self) -> np.ndarray:
        """For each usage, whether the table lacks its opcode."""
        return self.packed.usages["is_missing"] != 0

    def to_weights(self) -> dict[str, np.ndarray]:
        """Name the arrays for a surrogate's `weights`. Each field of a record is an array."""
        weights: dict[str, np.ndarray] = {}
        for name, array in self.packed._asdict().items():
            if array.dtype.names:
                weights |= {f"{name}.{field}": array[field].copy() for field in array.dtype.names}
            else:
                weights[name] = array
        return {WEIGHTS_PREFIX + name: array for name, array in weights.items()}

    @classmethod
    def from_weights(cls, weights: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `to_weights`."""

        def plain(name: str, dtype: type) -> np.ndarray:
            return np.ascontiguousarray(weights[WEIGHTS_PREFIX + name], dtype)

        def records(name: str, dtype: np.dtype) -> np.ndarray:
            fields = [weights[f"{WEIGHTS_PREFIX}{name}.{field}"] for field in dtype.names or ()]
            return np.asarray(np.rec.fromarrays(fields, dtype)).view(dtype)

        packed = PackedCosts(
            usage_of_variant=plain("usage_of_variant", np.uint16),
            usages=records("usages", USAGE),
            operands=records("operands", OPERAND),
            port_loads=plain("port_loads", np.float32),
            settings=plain("settings", np.int64),
        )
        if not _is_consistent(packed):
            raise UserError("this surrogate's table of costs is damaged")
        return cls(packed)


def _is_consistent(packed: PackedCosts) -> bool:
    """Whether every index is in range. The compiled loops do not check them."""
    usages = packed.usages
    if packed.usage_of_variant.shape != (variants.COUNT,) or packed.settings.shape != (2,):
        return False
    ends = np.array([usages["first_read"], usages["first_write"], usages["end_write"]], int)
    reads, writes = np.diff(ends, axis=0)
    return bool(
        packed.port_loads.ndim == 2
        and packed.settings[DISPATCH_WIDTH] > 0
        and _are_below(packed.usage_of_variant, len(usages))
        and _are_below(usages["port_row"], len(packed.port_loads))
        and _are_below(ends, len(packed.operands) + 1)
        and _are_below(packed.operands["source"], FIXED + 1)
        and min(reads.min(), writes.min(), usages["micro_ops"].min()) >= 0
        and (reads == writes)[usages["is_eliminated"] != 0].all()
    )


def _are_below(indices: np.ndarray, limit: int) -> bool:
    return bool(indices.min() >= 0 and indices.max() < limit)
