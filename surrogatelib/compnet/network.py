"""The small network that every compiler targets: two layers of four sigmoid units.

Its weights are one vector. Each layer is a matrix with a column for each unit: a row for each of
the layer's inputs, and then a row of biases.
"""

from typing import Any

import numpy as np

from surrogatelib.compnet.syntax import MOST_ARGUMENTS

WIDTH = 4


def shapes(inputs: int, outputs: int = 1) -> list[tuple[int, int]]:
    """The shape of each layer's matrix."""
    return [(inputs + 1, WIDTH), (WIDTH + 1, WIDTH), (WIDTH + 1, outputs)]


COVERING_SIZE = sum(rows * columns for rows, columns in shapes(MOST_ARGUMENTS))


def layers(weights: Any, inputs: int) -> list[Any]:
    """The three matrices, for an array or a tensor whose last axis holds the weights."""
    first, second = WIDTH * (inputs + 1), WIDTH * (inputs + 1) + WIDTH * (WIDTH + 1)
    parts = weights[..., :first], weights[..., first:second], weights[..., second:]
    rows = [shape[0] for shape in shapes(inputs)]
    return [part.reshape(*part.shape[:-1], n, -1) for part, n in zip(parts, rows, strict=True)]


def joined(matrices: list[np.ndarray]) -> np.ndarray:
    """The vector of weights with these layers."""
    return np.concatenate([each.ravel() for each in matrices]).astype(np.float32)


def sigmoid(values: Any) -> Any:
    """1 / (1 + exp(-values)), for an array or a tensor."""
    return 0.5 + 0.5 * np.tanh(0.5 * values) if isinstance(values, np.ndarray) else values.sigmoid()


def forward(weights: Any, rows: Any) -> Any:
    """The outputs, as (..., rows, outputs), of one network or of a batch of them."""
    for at, matrix in enumerate(layers(weights, rows.shape[-1])):
        rows = (sigmoid(rows) if at else rows) @ matrix[..., :-1, :] + matrix[..., -1:, :]
    return rows


def he(inputs: int, outputs: int, random: np.random.Generator) -> np.ndarray:
    """Random weights (He et al., 2015): normal with variance 2 / inputs, and biases of 0."""
    matrices = [random.normal(0, (2 / (n - 1)) ** 0.5, (n, m)) for n, m in shapes(inputs, outputs)]
    for each in matrices:
        each[-1] = 0
    return joined(matrices)


def narrowed(weights: np.ndarray, inputs: int) -> np.ndarray:
    """The 9-input network with only its first inputs, which is the same as padding with zeros."""
    first, *rest = layers(weights, MOST_ARGUMENTS)
    return joined([first[:inputs], first[-1], *rest])


def widened(
    weights: np.ndarray, inputs: int, outputs: int, how: str, random: np.random.Generator
) -> np.ndarray:
    """A network of one output with more, by a strategy of Weber et al., appendix O.

    "clone" copies the output's weights, "grow" adds random ones, and "reinitialise" replaces them.
    """
    *hidden, last = layers(weights, inputs)
    fresh = layers(he(inputs, outputs, random), inputs)[-1]
    options = {
        "clone": np.tile(last, outputs),
        "grow": np.hstack([last, fresh[:, 1:]]),
        "reinitialise": fresh,
    }
    return joined([*hidden, options[how]])
