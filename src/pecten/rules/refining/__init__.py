"""Refining good chains with conditions: a second path, a count, a condition on either end, or a negation."""
