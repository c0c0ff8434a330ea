"""Importing this module registers every kind of surrogate of blocks, so that each can be loaded."""

from surrogatelib.x86.models import bag, bert, bottleneck, flow

__all__ = ["bag", "bert", "bottleneck", "flow"]
