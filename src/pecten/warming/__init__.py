"""Compiles every kernel ahead of its use, by running small sample jobs in several processes.

A kernel is compiled for the types of its arguments, so the jobs go through the same calls as real work does.
"""
