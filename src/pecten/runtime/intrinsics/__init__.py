"""Machine operations that Numba lacks: atomics, vectors and calls into CPython."""
