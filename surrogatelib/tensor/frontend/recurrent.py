"""Count the operations that a recurrent layer would unroll to, without unrolling it.

Our graph has no loops, so each step of an LSTM is a piece of the graph. PyTorch takes minutes to
unroll a long sequence, and a user should not wait that long to be told that it is too long.
"""

from typing import Any

import torch

# Each operator, with the number of our nodes in one of its steps.
_NODES_PER_STEP = {
    torch.ops.aten.lstm.input: 17,
    torch.ops.aten.gru.input: 19,
    torch.ops.aten.rnn_tanh.input: 5,
    torch.ops.aten.rnn_relu.input: 5,
}
RECURRENT_OPERATORS = list(_NODES_PER_STEP)


def unrolled_operations(call: Any) -> int:
    """About how many nodes a node of PyTorch's graph unrolls to. It is 0 unless it is recurrent."""
    if call.target not in _NODES_PER_STEP:
        return 0
    sequence, _state, _weights, _biases, layers, _dropout, _train, both_ways, batch_first = (
        call.args
    )
    steps = sequence.meta["val"].shape[1 if batch_first else 0]
    directions = 2 if both_ways else 1
    return int(steps) * layers * directions * _NODES_PER_STEP[call.target]
