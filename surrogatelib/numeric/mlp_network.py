"""The network of `Mlp`."""

import torch
from torch import nn


class MlpNetwork(nn.Module):
    """From rows of numbers to outputs, both in the program's own units."""

    def __init__(self, width: int, **normalisation: list[float] | float) -> None:
        super().__init__()
        for name, value in normalisation.items():
            self.register_buffer(name, torch.tensor(value, dtype=torch.float64), persistent=False)
        self.layers = nn.Sequential(
            nn.Linear(self.get_buffer("input_mean").numel(), width),
            nn.SiLU(),
            nn.Linear(width, width),
            nn.SiLU(),
            nn.Linear(width, self.get_buffer("output_mean").numel()),
        )

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """Standardise, run the layers, and scale back. Large offsets need the 64 bits."""
        mean, scale = self.get_buffer("output_mean"), self.get_buffer("output_scale")
        standard = (rows - self.get_buffer("input_mean")) / self.get_buffer("input_scale")
        return self.layers(standard.float()).double().reshape(-1, *mean.shape) * scale + mean
