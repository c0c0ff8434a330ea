"""Bottleneck analysis: lower bounds on a block's cycles per iteration, from a CPU's table.

No schedule of a block can beat any of three *bounds*:

- The *dispatch* bound is the time to feed its micro-ops into the pipeline.
- The *port* bound is the work of the busiest set of execution ports, divided among those ports.
- The *chain* bound is the latency of the longest chain of dependences that is carried from one
  iteration to the next. It is the maximum cycle mean of the graph of dependences.

Facile (Abel, Sharma and Reineke, 2023) predicts the largest of such bounds. Our surrogates start
from them, and learn what they miss. `x86 explain` reports them.

`costs` packs a table into arrays, whose types are in `layout`. `analysis` is the entry point. Its
compiled loops are in `kernel`, `graph` and `chains`. `shares` divides each bound among the
instructions. The glossary in `simulator/__init__.py` defines the terms of the hardware.
"""
