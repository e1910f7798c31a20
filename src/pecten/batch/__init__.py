"""From the inputs of a call to a graph that is ready to be evaluated. It needs only NumPy.

`inputs.read_batch` sorts the inputs, and a `Grounder` turns the batch into `Grounded`, whose joins are done.
"""
