"""Contexts as plain data, which later releases can open."""
