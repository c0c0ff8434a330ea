"""Programs from numbers to numbers, and their surrogates.

`programs` wraps a user's code so that it can be run, `tables` reads CSV files and pandas tables,
`models` holds the kinds of surrogate, and `export` turns a fitted model into ONNX or C. `guarding`
puts the program behind a surrogate, and `prediction` streams a file through either.

These terms are used throughout the package:

- A *spec* is a TOML file that names a program and gives the ranges of its inputs.
- A *box* (`Box`) is a range for each input. A range is an interval or a list of *choices*.
- A *row* is one number for each input. A choice is held as a number too, which is its *code*.
- A *run* is one call of the program on one row. Runs are usually done in *worker* processes.
- A *parameter* is an argument that is the same for every row, and that `optimize` may fit.
- A *technique* is one of `compile`, `adapt` and `optimize`.
- A *candidate* is an unfitted model that `compile` may try.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
