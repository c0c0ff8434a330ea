"""Monte Carlo arithmetic: run a PyTorch program with noise wherever our code may round differently.

The change that the noise makes in an element of the results estimates how sensitive that element is
to rounding. `checking.py` uses it to tell a rounding error in our compiled code from a fault.
"""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from surrogatelib.tensor.frontend.calls import operator_name

# This standard deviation is as large as some tens of rounding errors in float32.
_RELATIVE_NOISE = 2.0**-18

# Our code may add these operators' terms in another order, or with fused multiply-adds.
_SUMS = """sum mean var linalg_vector_norm linear matmul mm bmm addmm convolution avg_pool2d
    _adaptive_avg_pool2d native_layer_norm native_group_norm _native_batch_norm_legit
    _native_batch_norm_legit_no_training upsample_bilinear2d"""
# Operators whose last digits depend on the library that computes them.
_FUNCTIONS = """exp expm1 log log1p tanh sigmoid erf sin cos pow sqrt rsqrt elu _softmax
    _safe_softmax"""


class NoisyInterpreter(torch.fx.Interpreter):
    """Runs a module with a little random noise in each inexact operator.

    Arithmetic, comparisons and views get none, since the compiled code must match them exactly.

    Args:
        module: A program in PyTorch's core operators.
        seed: Fixes the noise.
        sign: 1 or -1. With one seed, the two signs give opposite noise.
    """

    def __init__(self, module: torch.fx.GraphModule, seed: int, sign: int) -> None:
        super().__init__(module)
        self._generator = torch.Generator().manual_seed(seed)
        self._scale = sign * _RELATIVE_NOISE

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        """Run one operator. `torch.fx.Interpreter` calls this for each node."""
        name = operator_name(target)
        if name in _SUMS.split():
            # A sum's error scales with its terms, even if they cancel, so they get noise too.
            return self._perturbed(target(*self._perturbed(args), **kwargs))
        result = target(*args, **kwargs)
        if name in _FUNCTIONS.split():
            return self._perturbed(result)
        # GELU computes 1 + erf(...), and log-softmax takes the logarithm of a sum of at least 1. So
        # their errors do not shrink as their results near 0, and relative noise would be too small.
        if name == "gelu":
            return result + self._noise_like(result) * args[0]
        if name == "_log_softmax":
            return self._perturbed(result) + self._noise_like(result)
        return result

    def _noise_like(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._scale * torch.randn(tensor.shape, generator=self._generator)

    def _perturbed(self, tensors: Any) -> Any:
        """Add relative noise to each float32 element of a tensor, or of nested tensors."""

        def perturb(tensor: torch.Tensor) -> torch.Tensor:
            if tensor.dtype != torch.float32:
                return tensor
            return tensor * (1 + self._noise_like(tensor))

        return tree_map_only(torch.Tensor, perturb, tensors)
