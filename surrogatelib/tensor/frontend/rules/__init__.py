"""The *rules*, which are functions that translate each PyTorch operator into nodes of our graph.

Most modules here have a table `RULES`, from the name of an operator in ATen, PyTorch's library of
tensor operations, to its rule. `integers.py` has the rules for integer arithmetic instead.
`frontend/choosing.py` looks a rule up, and `frontend/operators.py` calls it.

A rule takes a `ProgramBuilder` and then the operator's arguments, in the order of its signature
and with the defaults filled in. A tensor argument is a `TensorValue`, or a NumPy array if it
depends on the weights alone.

A rule's result may have another shape than PyTorch's, as long as the elements are in the same
order: the caller reshapes it. So no rule needs to read `keepdim`. A rule for an operator with
several results returns a list, and may leave off the later results.
"""
