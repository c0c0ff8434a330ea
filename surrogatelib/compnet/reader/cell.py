"""The network that guesses a part's shape from its operator and the shapes of its operands.

It is the same for every operator. All that it knows of any of them is in rows of learned weights.
"""

from dataclasses import dataclass

import torch
from torch import nn

from surrogatelib.compnet.reader.graphs import OPERATORS
from surrogatelib.core.metrics import Metric

# For each path before training: its fixed weight, its gate's, and its powers of the two sizes.
_AT_FIRST = ((0, 1, 1, 0), (0, 1, 0, 1), (0, 1, 0.5, 0.5), (0, 1, 0.5, 0.5), (1, 1, 0.3, 0.3))
_PATHS = len(_AT_FIRST)
_KNOTS = (-4.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.5)
_QUICK = (
    8  # Adam moves each weight at one pace, and the few that belong to an operator have far to go
)


def _bounded(state: torch.Tensor) -> torch.Tensor:
    """Almost the same for a small state. Products of large ones would soon overflow."""
    return state * (1 + state.square().mean(1, keepdim=True)).rsqrt()


class Cell(nn.Module):
    """From rows of (operator, shape, shape) to (shape, the log-odds that the result is just 0).

    Shapes differ in size by many powers of ten. So the layers see each one's direction and the
    logarithm of its size, and the result is a sum of paths, scaled by learned powers of the sizes.
    """

    def __init__(self, terms: int, width: int, depth: int = 3) -> None:
        super().__init__()
        self.terms, count = terms, len(OPERATORS)
        self.first = nn.Linear(2 * terms + 5 * len(_KNOTS) + 4, width)
        self.gated = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(depth))
        self.last = nn.Linear(width, terms + _PATHS + 1)
        self.modulations = nn.Parameter(torch.zeros(count, depth, 4 * width))
        self.paths = nn.Parameter(torch.zeros(count, _PATHS, 4))
        self.operators = nn.Parameter(0.05 * torch.randn(count, width))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """`rows` is (lessons, 1, numbers), as the training loop pads them."""
        rows = rows.flatten(1)
        operator, pair = rows[:, 0].long(), rows[:, 1 : 1 + 2 * self.terms].unflatten(1, (2, -1))
        sizes = pair.norm(dim=2)
        sizes = torch.where(sizes > 1e-12, sizes, 1)
        unit, logs = pair / sizes[..., None], sizes.log()
        spread = unit[..., 1:].norm(dim=2) + 1e-4
        levels = torch.cat([logs, logs + spread.log(), logs[:, :1] - logs[:, 1:]], 1)
        knots = (levels[..., None] - rows.new_tensor(_KNOTS)).tanh().flatten(1)
        means = (pair[..., 0].asinh().clamp(-5, 5), spread)
        state = self.first(torch.cat([4 * unit.flatten(1), knots, *means], 1))
        state = state + _QUICK * nn.functional.embedding(operator, self.operators)
        changes = nn.functional.embedding(operator, _QUICK / 2 * self.modulations.flatten(1))
        for layer, change in zip(self.gated, changes.chunk(len(self.gated), 1), strict=True):
            gain, shift = change.chunk(2, 1)
            value, gate = torch.addcmul(shift, layer(_bounded(state)), 1 + gain).chunk(2, 1)
            state = torch.addcmul(state, value, nn.functional.silu(gate))
        new, gates, zero = (0.1 * self.last(state)).split([self.terms, _PATHS, 1], 1)

        a, b = unit.unbind(1)
        paths = torch.stack([a, b, a * b[:, :1], b * a[:, :1], new], 1)
        fixed, varying, of_a, of_b = (_QUICK * self.paths + rows.new_tensor(_AT_FIRST))[
            operator
        ].unbind(2)
        scales = (of_a * logs[:, :1] + of_b * logs[:, 1:]).clamp(-40, 36).exp()
        weights = (fixed + varying * gates) * scales
        return torch.cat([(weights[..., None] * paths).sum(1), 30 * zero], 1)


@dataclass(frozen=True)
class Miss(Metric):
    """The logarithm of the error beside a shape's own spread, so that no hard lesson rules."""

    def losses(self, predicted: torch.Tensor, true: torch.Tensor) -> torch.Tensor:
        """A loss for each lesson."""
        spread = true[:, 1:].norm(dim=1) + 0.1 * true[:, 0].abs()
        is_zero = (spread < 1e-12).float()
        error = (predicted[:, :-1] - true).norm(dim=1) / (spread + is_zero)
        wrong = nn.functional.binary_cross_entropy_with_logits(
            predicted[:, -1], is_zero, reduction="none"
        )
        return (1 - is_zero) * (error / 0.05).log1p() + wrong


MISS = Miss("miss", 1, False)
