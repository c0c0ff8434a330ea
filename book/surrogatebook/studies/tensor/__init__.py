"""The experiments of the book's chapters on tensor programs, after Kaufman et al. (2020).

- `zoo.py` builds 96 small PyTorch models, from `zoo_families.py` and `zoo_layers.py`.
- `architectures.py` builds sixteen published ones.
- `sampling.py` and `collecting.py` choose kernels of those models and time them, as a dataset.
- `paper_networks.py`, `comparison.py` and `scoring.py` train cost models on it, and score them.
- `families.py` validates ours on whole families of programs that it has not learned.
- `tpu_tiles.py` repeats the ranking of tiles on a public dataset from a TPU.
- `searches.py` compares autotuners with and without a cost model.

`surrogatelib/tensor/__init__.py` defines the terms, such as kernel, tile and fusion. The dataset
serves two *tasks*. The task "fusion" is to predict the times of different kernels, each with its
default tile. The task "tile" is to rank the tiles of a *sweep*, which is one kernel timed with
sixteen different tiles.
"""
