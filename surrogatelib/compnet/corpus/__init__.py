"""Corpora of C functions with their outputs: mined from real sources, or generated."""
