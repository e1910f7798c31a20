"""Rewritings that make a plan faster and leave its results as they are. `choice` applies those that are allowed."""
