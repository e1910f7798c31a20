"""The derivation graph: how a run records it, its finished form, and what its shape alone shows."""
