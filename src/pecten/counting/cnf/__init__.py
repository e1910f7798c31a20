"""The exact compiler from clauses to a circuit: simplify, decompose, then search with a cache of components."""
