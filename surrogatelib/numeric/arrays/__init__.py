"""Surrogates of programs that give arrays, such as curves, fields and images.

`components` reduces each array to a few numbers, which any ordinary candidate can learn. An
`ArraySurrogate` predicts whole arrays from those. A `CurveSurrogate` is for a program that returns
its own axis, and takes a place on that axis as one more input.
"""
