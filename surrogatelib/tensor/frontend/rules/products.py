"""Translate PyTorch's matrix products into nodes of our graph.

Each function in `RULES` is the *rule* for one operator. It takes the builder of our graph and then
the operator's own arguments, as `__init__.py` describes.
"""

from surrogatelib.tensor.frontend.rules.shared import Array, Rule, UnsupportedUseError, scaled
from surrogatelib.tensor.ir.building import ProgramBuilder, TensorValue


def _linear(builder: ProgramBuilder, x: Array, weight: Array, bias: Array | None) -> TensorValue:
    """Compute x @ weight.T + bias. A fixed weight is transposed at once, without a node."""
    transposed: Array
    if isinstance(weight, TensorValue):
        reversed_axes = range(len(weight.shape))[::-1]
        transposed = builder.permute(weight, reversed_axes)
    else:
        transposed = weight.T
    product = builder.matmul(x, transposed)
    if bias is None:
        return product
    return builder.elementwise("add", product, bias)


def _addmm(
    builder: ProgramBuilder, addend: Array, left: Array, right: Array, beta: float, alpha: float
) -> TensorValue:
    """beta * addend + alpha * (left @ right)."""
    if alpha == 0:
        raise UnsupportedUseError("alpha=0")
    product = scaled(builder, builder.matmul(left, right), alpha)
    # As in BLAS, a `beta` of 0 means that the addend is not read, so a NaN in it is not passed on.
    if beta == 0:
        return builder.as_value(product)
    return builder.elementwise("add", product, scaled(builder, addend, beta))


RULES: dict[str, Rule] = {
    "linear": _linear,
    "matmul": ProgramBuilder.matmul,
    "mm": ProgramBuilder.matmul,
    "bmm": ProgramBuilder.matmul,
    "addmm": _addmm,
}
