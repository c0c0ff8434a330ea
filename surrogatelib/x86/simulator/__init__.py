"""The built-in simulator: llvm-mca's pipeline, run on a table of parameters that we can change."""
