# What pip cannot supply: LLVM, a C compiler, ngspice and a PyTorch without CUDA.
# `make env` then installs the project, with its Python dependencies, into this environment.
name: surrogatelib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - llvm-tools=22
  - c-compiler
  - ngspice-exe
  - pytorch-cpu=2.13
  - mpmath=1.3 # conda allows a newer one than PyPI's sympy does, and one lock serves both
