"""A plan and facts to relations and a derivation graph.

`planner` orders each clause into steps and `assembler` encodes them for `machine`, the one kernel that joins.
`run` takes the strata through it in order, each in semi-naive rounds, and calls `host` and `aggregates` for what the
kernel leaves to Python.
"""
