"""Estimates of a formula's count, with guarantees."""
