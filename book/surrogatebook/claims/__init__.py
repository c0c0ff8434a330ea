"""The papers' claims, and the one rule that judges them.

`rule` has that rule, and `claim` what a claim consists of. A module for each paper lists its
claims, each of which reads its value from a recorded run. `scorecard` gathers them, and `table`
shows them.
"""
