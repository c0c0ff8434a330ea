"""The networks of `Mlp`."""

import numpy as np
import torch
from torch import nn


def layers(inputs: int, width: int, outputs: int) -> nn.Sequential:
    """Two hidden layers."""
    return nn.Sequential(
        nn.Linear(inputs, width),
        nn.SiLU(),
        nn.Linear(width, width),
        nn.SiLU(),
        nn.Linear(width, outputs),
    )


class Standardised(nn.Module):
    """The layers, from and to a program's own units, with scales that suit these samples."""

    def __init__(self, width: int, rows: np.ndarray, outputs: np.ndarray) -> None:
        super().__init__()
        self.logarithms = bool((outputs > 0).all())
        outputs = np.log(outputs) if self.logarithms else outputs
        for side, values in (("input", rows), ("output", outputs)):
            spread = np.where(np.ptp(values, 0) > 0, values.std(0), 1)
            self.register_buffer(f"{side}_mean", torch.tensor(values.mean(0), dtype=torch.float64))
            self.register_buffer(f"{side}_scale", torch.tensor(spread, dtype=torch.float64))
        self.layers = layers(rows.shape[1], width, outputs[:1].size)

    def forward(self, steps: torch.Tensor) -> torch.Tensor:
        """Standardise, run the layers, and scale back. Large offsets need the 64 bits."""
        mean, scale = self.get_buffer("output_mean"), self.get_buffer("output_scale")
        standard = (steps[:, 0] - self.get_buffer("input_mean")) / self.get_buffer("input_scale")
        outputs = self.layers(standard.float()).double().reshape(-1, *mean.shape) * scale + mean
        return outputs.exp() if self.logarithms else outputs
