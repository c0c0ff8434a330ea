"""Pack a product's weights ahead of time, in the order in which its register blocks read them.

A *product* is a matrix multiplication or a convolution. It computes a *block* of its result at
once, some rows high and a few vectors wide (`vectorising.py`). For each term, a block reads as many
weights as it is wide. In a plain matrix, the weights of the next term are a whole row away, which
wastes the cache and defeats its prefetcher. So the columns are cut into *panels* as wide as a
block, and each panel is stored whole, as in Goto and van de Geijn (2008).

The width depends on the kernel's tile and block, and on the processor. So a graph and a stored
program hold plain weights, and they are packed when the program is compiled.
"""

import numpy as np

from surrogatelib.tensor.ir.graph import PRODUCTS
from surrogatelib.tensor.ir.kernels import Kernel
from surrogatelib.tensor.ir.regions import regions
from surrogatelib.tensor.ir.shapes import Shape, ceil_div
from surrogatelib.tensor.ir.vectorising import RegisterBudget, register_block

# The blocks that the autotuner tries, as rows and vectors. Each fits in 32 registers, together with
# a row of weights and one number of the other operand.
_BLOCKS = ((4, 4), (6, 4), (7, 3), (8, 3), (7, 2), (8, 2), (14, 2), (8, 1), (14, 1))


def other_blocks(kernel: Kernel) -> list[Shape]:
    """List the values of `kernel.block` that would each compile a kernel's products differently."""
    smallest_regions = regions(kernel, smallest=True)
    products = [
        (node, region)
        for node, region in zip(kernel.nodes, smallest_regions, strict=True)
        if node.op in PRODUCTS
    ]
    by_effect: dict[tuple, Shape] = {}
    for block in (kernel.block, (), *_BLOCKS):
        effect = tuple(register_block(node, region, block) for node, region in products)
        by_effect.setdefault(effect, block)
    return [block for block in by_effect.values() if block != kernel.block]


def panel_widths(kernel: Kernel, budget: RegisterBudget) -> dict[int, int]:
    """The width of the panels of each of a kernel's packed inputs, by the input's node number."""
    smallest_regions = regions(kernel, smallest=True)
    return {
        node.operands[1]: register_block(node, region, kernel.block, budget).width
        for node, region in zip(kernel.nodes, smallest_regions, strict=True)
        if node.has_packed_weights
    }


def packed_shape(shape: Shape, width: int | None) -> Shape:
    """The shape of an array in panels of this width. With None, the array is not packed."""
    if width is None:
        return shape
    return (ceil_div(shape[-1], width), *shape[:-1], width)


def pack(weights: np.ndarray, width: int | None) -> np.ndarray:
    """Cut the last axis into panels, and fill the last panel with zeros.

    Example:
        >>> pack(np.array([[1, 2, 3], [4, 5, 6]]), width=2).tolist()
        [[[1, 2], [4, 5]], [[3, 0], [6, 0]]]
    """
    if width is None:
        return weights
    *terms, columns = weights.shape
    padded = np.pad(weights, [(0, 0)] * len(terms) + [(0, -columns % width)])
    return np.moveaxis(padded.reshape(*terms, -1, width), -2, 0)
