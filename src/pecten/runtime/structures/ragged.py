"""Runs of different lengths, laid end to end in one array."""

import numpy as np

from pecten.runtime.jit import Array


def spread(counts: Array) -> tuple[Array, Array]:
    """For `counts[i]` items of each owner i in turn: each item's owner, and its number within the owner."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def ranges(starts: Array, stops: Array) -> Array:
    """The numbers of each `range(start, stop)` in turn."""
    sizes = stops - starts
    return np.arange(sizes.sum()) + np.repeat(stops - np.cumsum(sizes), sizes)


def starts_of(keys: Array, count: int) -> Array:
    """Where the run of each key in `range(count)` starts once `keys` are sorted, and where the last ends, as int32."""
    return np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=count))]).astype(np.int32)


def run_starts(ordered: Array) -> Array:
    """The index of the first of each run of equal values."""
    return np.flatnonzero(np.concatenate([np.ones(min(1, len(ordered)), bool), ordered[1:] != ordered[:-1]]))
