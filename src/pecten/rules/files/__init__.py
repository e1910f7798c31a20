"""Triples, labels and rankings on disk."""
