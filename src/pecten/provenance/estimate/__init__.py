"""Estimates and bounds, for probabilities that cost too much to compute exactly."""
