"""The derivation graph, and each way of evaluating it. Nothing here knows of rules or tuples."""
