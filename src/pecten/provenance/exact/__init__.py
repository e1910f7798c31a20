"""Exact probabilities of possible worlds, through a compiled circuit."""
