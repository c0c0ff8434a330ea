"""Whole tasks, from a file to a result. Each is one of the `surrogatelib x86` commands.

- `prediction`, `simulation` and `measurement` find the cycles per iteration of each basic block in
  a file, with a surrogate, a simulator or the real CPU. `answers` defines what they return.
- `hot_loops` lists a file's innermost loops, and `explanation` says what limits each block.
- `compilation` trains a surrogate of the simulator llvm-mca for a CPU.
- `adaptation` trains such a surrogate further, on real timings.
- `table_fitting` fits the built-in simulator's parameters to real timings.
- `timed_blocks` gets the timings for those last two.

The long tasks report their progress, and any rows that they cannot use, to the logger
`surrogatelib`.
"""
