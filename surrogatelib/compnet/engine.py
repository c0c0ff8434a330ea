"""Fine-tune tiny networks quickly: full-batch Adam on squared error, compiled by Numba.

A torch step on 65 weights is nearly all overhead. Here the four units of a layer are a tuple, which
the compiler keeps in registers, and each short loop over examples takes eight or more at a time.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

LEARNING_RATE = 0.01
CHECK_EVERY = 3  # epochs

_CHUNK = 416  # examples whose two layers stay in the nearest cache
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "nogil": True}
# Python never calls these, so they compile sooner without a wrapper.
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_Four = tuple[float, float, float, float]
_small = njit(forceinline=True, **_INNER)
float32: Any = np.float32  # a plain constant would turn the arithmetic into doubles

# A minimax fit to the sigmoid between these edges, beyond which it is flat to a float.
_EDGE = float32(16.5)
_ABOVE = tuple(
    float32([2.49999990e-01, 8.38895014e-03, 5.53921097e-05, 8.37778349e-08, 1.42327721e-11])
)
_BELOW = tuple(float32([1.16889092e-01, 1.62900529e-03, 5.26176741e-06, 3.22752677e-09]))


@_small
def _sigmoid(z: float) -> float:
    """1 / (1 + exp(-z)) to within 3e-7, as a ratio of polynomials that needs no call."""
    z = min(max(z, -_EDGE), _EDGE)
    s, (a, b, c, d, e), (f, g, h, k) = z * z, _ABOVE, _BELOW
    above, below = a + s * (b + s * (c + s * (d + s * e))), f + s * (g + s * (h + s * k))
    return float32(0.5) + z * above / (float32(1) + s * below)


@_small
def _four(weights: np.ndarray, at: int) -> _Four:
    return weights[at], weights[at + 1], weights[at + 2], weights[at + 3]


@_small
def _plus(a: _Four, k: float, b: _Four) -> _Four:
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2], a[3] + k * b[3]


@_small
def _dot(a: _Four, b: _Four) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@_small
def _squashed(z: _Four) -> _Four:
    return _sigmoid(z[0]), _sigmoid(z[1]), _sigmoid(z[2]), _sigmoid(z[3])


@_small
def _back(g: _Four, h: _Four) -> _Four:
    """A gradient, taken back through the sigmoids whose outputs are `h`."""
    a, b, c, d = h
    return g[0] * (a - a * a), g[1] * (b - b * b), g[2] * (c - c * c), g[3] * (d - d * d)


@_small
def _add_to(total: np.ndarray, at: int, step: int, a: _Four) -> None:
    for unit in range(4):
        total[at + unit * step] += a[unit]


@_small
def _got(layer: np.ndarray, i: int) -> _Four:
    """An example's four units. At fixed distances, the compiler can see that they never overlap."""
    return layer[i], layer[_CHUNK + i], layer[2 * _CHUNK + i], layer[3 * _CHUNK + i]


@_small
def _put(layer: np.ndarray, i: int, a: _Four) -> None:
    layer[i], layer[_CHUNK + i], layer[2 * _CHUNK + i], layer[3 * _CHUNK + i] = a


@_small
def _weighed(layer: np.ndarray, factors: np.ndarray, count: int) -> _Four:
    """Each unit's sum over the examples, each times its factor."""
    total = float32(0), float32(0), float32(0), float32(0)
    for i in range(count):
        total = _plus(total, factors[i], _got(layer, i))
    return total


@njit(**_INNER)
def _pass(
    w: np.ndarray, x: np.ndarray, y: np.ndarray, gradient: np.ndarray, scratch: np.ndarray
) -> float:
    """The mean squared error. The gradient of half the summed one is added to `gradient`, if any.

    `x` and `y` have a column for each example.
    """
    zero, second, outputs, loss = float32(0), 4 * len(x) + 4, len(y), 0.0
    none, third = (zero, zero, zero, zero), second + 20
    w0, w1, w2 = _four(w, second), _four(w, second + 4), _four(w, second + 8)
    w3, bias = _four(w, second + 12), _four(w, second + 16)
    first_bias, one, upper = _four(w, second - 4), float32(1), scratch[4 * _CHUNK :]
    for output in range(outputs):
        at = third + output
        v = w[at], w[at + outputs], w[at + 2 * outputs], w[at + 3 * outputs]
        offset = w[at + 4 * outputs]
        for start in range(0, x.shape[1], _CHUNK):
            count = min(_CHUNK, x.shape[1] - start)
            for column in range(len(x)):
                xs, k, is_first = x[column, start:], _four(w, 4 * column), column == 0
                for i in range(count):
                    _put(scratch, i, _plus(first_bias if is_first else _got(scratch, i), xs[i], k))
            for i in range(count):
                _put(scratch, i, _squashed(_got(scratch, i)))
            for i in range(count):
                h = _got(scratch, i)
                z = _plus(_plus(_plus(_plus(bias, h[0], w0), h[1], w1), h[2], w2), h[3], w3)
                _put(upper, i, z)
            for i in range(count):
                _put(upper, i, _squashed(_got(upper, i)))
            ys, g_v, g_offset, squares = y[output, start:], none, zero, zero
            for i in range(count):
                top = _got(upper, i)
                miss = _dot(top, v) + offset - ys[i]
                squares, g_offset, g_v = (
                    squares + miss * miss,
                    g_offset + miss,
                    _plus(g_v, miss, top),
                )
                _put(upper, i, _back(_plus(none, miss, v), top))
            loss += squares
            if not len(gradient):
                continue
            _add_to(gradient, at, outputs, g_v)
            gradient[at + 4 * outputs] += g_offset
            for unit in (0, 2):  # in pairs, since four sums alone would wait on one another
                lower, g0, g1 = scratch[unit * _CHUNK :], none, none
                for i in range(count):
                    d = _got(upper, i)
                    g0, g1 = _plus(g0, lower[i], d), _plus(g1, lower[_CHUNK + i], d)
                _add_to(gradient, second + 4 * unit, 1, g0)
                _add_to(gradient, second + 4 * unit + 4, 1, g1)
            g_bias = g_first = none
            for i in range(count):
                d = _got(upper, i)
                z = _back((_dot(w0, d), _dot(w1, d), _dot(w2, d), _dot(w3, d)), _got(scratch, i))
                g_bias, g_first = _plus(g_bias, one, d), _plus(g_first, one, z)
                _put(scratch, i, z)
            _add_to(gradient, second + 16, 1, g_bias)
            _add_to(gradient, second - 4, 1, g_first)
            for column in range(len(x)):
                _add_to(gradient, 4 * column, 1, _weighed(scratch, x[column, start:], count))
    return loss / y.size


@njit(cache=True, **_OPTIONS)
def _adam(
    arrays: np.ndarray,
    data: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    scratch: np.ndarray,
    losses: np.ndarray,
    epochs: int,
    target: float,
) -> int:
    """Train `arrays[0]`, keep the best in `arrays[1]`, and return the number of checks made."""
    w, best, gradient, first, second = arrays[0], arrays[1], arrays[2], arrays[3], arrays[4]
    (x, y, check_x, check_y), unused = data, gradient[:0]
    scale, least, checks, decay1, decay2 = float32(2 / y.size), 1e300, 0, 1.0, 1.0
    for epoch in range(epochs + 1):
        if epoch % CHECK_EVERY == 0 or epoch == epochs:
            loss = losses[checks] = _pass(w, check_x, check_y, unused, scratch)
            checks += 1
            if loss < least:
                least = loss
                for i in range(len(w)):
                    best[i] = w[i]
            if loss <= target or epoch == epochs:
                break
        _pass(w, x, y, gradient, scratch)
        decay1, decay2 = max(0.9 * decay1, 1e-30), max(0.999 * decay2, 1e-30)
        rate, correction = float32(LEARNING_RATE / (1 - decay1)), float32(1 / (1 - decay2))
        for i in range(len(w)):
            # The tiny term keeps the moments from decaying into slow, denormal numbers.
            g, gradient[i] = gradient[i] * scale + float32(1e-17), 0
            first[i] = float32(0.9) * first[i] + float32(0.1) * g
            second[i] = float32(0.999) * second[i] + float32(0.001) * (g * g)
            w[i] -= rate * first[i] / (np.sqrt(second[i] * correction) + float32(1e-8))
    return checks


@dataclass(frozen=True)
class Tuned:
    """The `best` weights and the `last`, with the loss before training and at each check."""

    best: np.ndarray
    last: np.ndarray
    losses: np.ndarray


def fine_tune(
    weights: np.ndarray,
    training: tuple[np.ndarray, np.ndarray],
    checking: tuple[np.ndarray, np.ndarray],
    epochs: int,
    target: float = -1.0,
) -> Tuned:
    """Train on (rows, labels), and take the loss on `checking` after each third epoch and the last.

    Training stops early once that loss is down to `target`. Other threads can run meanwhile.
    """
    data = []
    for rows, labels in (training, checking):
        columns = rows.T, labels.reshape(len(rows), -1).T
        data += [np.array(each, np.float32, order="C") for each in columns]
    sizes = {4 * len(x) + 24 + 5 * len(y) for x, y in (data[:2], data[2:])}
    if sizes != {len(weights)}:
        raise ValueError(f"{len(weights)} weights do not fit these inputs and outputs")
    arrays, losses = np.zeros((5, len(weights)), np.float32), np.empty(epochs // CHECK_EVERY + 2)
    arrays[:2] = weights
    scratch = np.zeros(8 * _CHUNK + 16, np.float32)
    scratch = scratch[
        -scratch.ctypes.data % 64 // 4 :
    ]  # so that no vector straddles two cache lines
    checks = _adam(arrays, tuple(data), scratch, losses, epochs, target)
    return Tuned(arrays[1], arrays[0], losses[:checks])
