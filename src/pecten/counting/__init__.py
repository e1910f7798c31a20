"""Weighted model counting: formulas and Bayesian networks to circuits, and circuits to counts."""
