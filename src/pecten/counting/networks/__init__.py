"""Bayesian and Markov networks, answered by compiling them to circuits."""
