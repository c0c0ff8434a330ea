"""Turn a numeric surrogate into one graph of operations, which can be run and stored.

`builder` records a model's formula as a list of operations. `onnx_graph` translates the list into
ONNX, the portable model format in which surrogates are saved and run, and `c_source` into C.
`evaluation` runs it in NumPy where ONNX cannot. `from_sklearn` converts scikit-learn's regressors.
"""
