"""Tensor programs on Halide: a learned cost model, and an autotuner that uses it.

A tensor program is a computation on arrays, such as a neural network. Halide is a compiler for
loops over arrays. The method follows Kaufman et al. (2020).

A program passes through the folders in this order:

- `frontend` translates a PyTorch model into a graph.
- `ir` defines that graph, and cuts it into kernels.
- `backend` compiles kernels with Halide, and runs and times them.
- `cost` predicts the time of a kernel without running it.
- `autotune` searches for the fastest kernels, with both the predictions and the timings.
- `exporting` writes the result as an object file and a C header.

These terms are used throughout. The module in brackets says more.

- A *graph* lists a program's operations, as *nodes* that are numbered by their position. A node's
  *operands* are the nodes that it reads, and its *consumers* read it (`ir/graph.py`).
- A *kernel* is a piece of the graph that is compiled as one function. It reads tensors from memory
  and writes one tensor (`ir/kernels.py`). The weights of a convolution are a *filter*.
- A node is either *stored* in memory, as the result or *root* of a kernel, or *fused*, which means
  computed inside each kernel that needs it (`ir/fusion.py`).
- A *tile* is the shape of the pieces in which a kernel computes its result.
- A *layout* is an order of a program's tensors in memory, such as with the channels of images last
  (`ir/layouts.py`). *Packed* weights are cut into *panels* as wide as a block (`ir/packing.py`).
- A *configuration* chooses which nodes are fused, and the tile and the block of each kernel. It
  chooses alike for *twins*, the nodes that have the same part in repeated layers (`ir/twins.py`).
- A *stage* is a node of a kernel that has loops and a buffer of its own. The kernel's other
  operations are *inlined* into the formulas of the stages.
- A node's *region* is the rectangular part of it that one tile needs (`ir/regions.py`).
- A *lane* is one position in a SIMD vector. A *block* is the group of elements that a stage
  computes at once in vector registers (`ir/vectorising.py`).
- A *product* is a matrix multiplication or a convolution. Products, poolings and reductions
  *accumulate*, which means that they combine many *terms* into each element of their result.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
