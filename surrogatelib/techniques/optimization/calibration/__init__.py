"""Calibration: fit the parameters of a costly program to the curves or fields that were measured.

One run gives a whole curve, so the budget counts runs, and not points. Start at `fit`.
"""
