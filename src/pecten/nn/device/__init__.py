"""Tags on the device of the inputs: the graphs that the kernels evaluate, level by level with tensor operations.

The only values that reach the host are scalar flags, each read by an `if` or by `Rounds`.
"""
