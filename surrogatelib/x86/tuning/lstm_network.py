"""The network behind `Lstm`."""

import torch
from torch import nn

from surrogatelib.x86.tuning.lstm import TOKENS


class LstmNetwork(nn.Module):
    """Tokens become an instruction's vector. Joined to its parameters, those become a block's."""

    def __init__(self, vocabulary: int, parameters: int, width: int, layers: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width // 2)
        self.instruction = nn.LSTM(width // 2, width // 2, layers, batch_first=True)
        self.block = nn.LSTM(width // 2 + parameters, width, layers, batch_first=True)
        self.head = nn.Linear(width, 1)

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        """Cycles per iteration of each padded block."""
        tokens, parameters = batch[..., :TOKENS].long(), batch[..., TOKENS:].float()
        present = tokens[..., 0] > 0
        vectors = parameters.new_zeros((*present.shape, self.instruction.hidden_size))
        vectors[present] = _last(self.instruction, self.embed(tokens[present]), tokens[present] > 0)
        joined = torch.cat([vectors, parameters.log1p()], -1)
        return self.head(_last(self.block, joined, present))[:, 0].exp() * present.sum(1).sqrt()


def _last(lstm: nn.LSTM, sequences: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    """The state after each sequence's last real step."""
    lengths = present.sum(1)
    states = lstm(sequences[:, : int(lengths.max())])[0]
    return states[torch.arange(len(states), device=states.device), lengths - 1]
