"""The torch networks of `Bottleneck` and of the error bars. `mlp.py` runs them without torch."""

import torch
from torch import nn

from surrogatelib.x86.bottlenecks.analysis import LEAST_SHARE_OF_BOUND

# The networks start out with about these outputs, as logarithms.
_INITIAL_EXCESS = -2.0
_INITIAL_LOG_ERROR = -4.0


class BottleneckNetwork(nn.Module):
    """Predicts cycles per iteration as a block's largest bound, plus two positive terms.

    The first term is the delay in each iteration, as a share of the bound. The second is the cost
    of filling the pipeline once, as a share of what the block's longest path would make it.

    Args:
        feature_count: How many features a block has.
        width: The units in the first hidden layer.
        is_bounded: If false, a third output scales the result, and so may take it under the bound.
    """

    def __init__(self, feature_count: int, width: int, is_bounded: bool) -> None:
        super().__init__()
        self.is_bounded = is_bounded
        self.head = _make_mlp(feature_count, width, [_INITIAL_EXCESS, 0.0, 0.0])

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        """From (blocks, the bound, the start-up and the features) to (blocks,)."""
        bound = batch[:, 0]
        start_up = batch[:, 1]
        outputs = self.head(batch[:, 2:])
        shares = nn.functional.softplus(outputs)
        cycles = bound * (LEAST_SHARE_OF_BOUND + shares[:, 0]) + start_up * shares[:, 1]
        return cycles if self.is_bounded else cycles * outputs[:, 2].exp()


class ErrorNetwork(nn.Module):
    """Predicts the size of a surrogate's relative error on a block.

    Args:
        feature_count: How many features a block has.
        width: The units in the first hidden layer.
    """

    def __init__(self, feature_count: int, width: int) -> None:
        super().__init__()
        self.head = _make_mlp(feature_count, width, [_INITIAL_LOG_ERROR])

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        """From (blocks, features) to (blocks,). A sigmoid keeps the error between 0 and 1."""
        return self.head(batch)[:, 0].sigmoid()


def _make_mlp(input_count: int, width: int, initial_outputs: list[float]) -> nn.Sequential:
    """An MLP with hidden layers of `width` units and of half as many. It is constant at first."""
    last = nn.Linear(max(width // 2, 1), len(initial_outputs))
    last.weight.data.zero_()
    last.bias.data = torch.tensor(initial_outputs)
    return nn.Sequential(
        nn.Linear(input_count, width),
        nn.ReLU(),
        nn.Linear(width, last.in_features),
        nn.ReLU(),
        last,
    )
