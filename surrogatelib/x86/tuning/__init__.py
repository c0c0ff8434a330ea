"""Fit the simulator's table to timings: its space of parameters, and surrogates that read them."""
