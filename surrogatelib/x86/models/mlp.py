"""Run a small trained MLP in NumPy, so that predicting needs neither torch nor ONNX Runtime."""

from collections.abc import Mapping

import numpy as np

# The MLPs of `mlp_network` have their linear layers at these indices, with a ReLU between each two.
_LINEAR_LAYERS = (0, 2, 4)


def run_mlp(weights: Mapping[str, np.ndarray], name: str, features: np.ndarray) -> np.ndarray:
    """From features (n_features, n_rows) to outputs (n_outputs, n_rows), by the named MLP."""
    hidden = features
    for layer in _LINEAR_LAYERS:
        hidden = weights[f"{name}.{layer}.weight"] @ hidden
        hidden += weights[f"{name}.{layer}.bias"][:, np.newaxis]
        if layer != _LINEAR_LAYERS[-1]:
            np.maximum(hidden, np.float32(0), out=hidden)
    return hidden
