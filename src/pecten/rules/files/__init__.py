"""Triples, rules and rankings on disk."""
