"""Aggregates, each written once for every provenance."""
