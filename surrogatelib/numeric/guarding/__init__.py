"""The guard: a surrogate that runs the real program wherever it is unsure.

`techniques/analysis/guard_rule.py` decides where that is. Here, `guard` applies the rule to tables
and to calls, `fallback` runs the program, and `native` makes one call quick.
"""
