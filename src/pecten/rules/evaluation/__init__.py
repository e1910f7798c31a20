"""Measuring rules on held-out triples."""
