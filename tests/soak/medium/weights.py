"""Probabilities for inputs in exclusive groups. They are multiples of a power of two, so that their sums are exact."""

import numpy as np

GRAIN = 2**20
STYLES = ("plain", "complete", "faint", "strong", "partly certain")


def members_of(groups):
    """The places of each group's members."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(groups) else []


def random_weights(random, groups, style):
    """`groups` has a label for each input."""
    sizes = np.bincount(groups)[groups]
    shares = random.gamma(2.0, size=len(groups))
    rest = random.gamma(2.0, size=groups.max(initial=0) + 1)[groups]
    rest *= {"faint": 12.0 * sizes, "strong": 0.05, "complete": sizes == 1}.get(style, 1.0)
    counts = np.maximum(np.floor((GRAIN - sizes) * shares / (np.bincount(groups, shares)[groups] + rest)), 1)
    if style == "complete":
        firsts = np.unique(groups, return_index=True)[1]
        firsts = firsts[sizes[firsts] > 1]
        counts[firsts] += GRAIN - np.bincount(groups, counts)[groups[firsts]]
    weights = counts / GRAIN
    if style == "partly certain":
        is_certain = (random.random(groups.max(initial=0) + 1) < random.choice([0.2, 0.9]))[groups]
        weights = np.where(is_certain, random_worlds(random, groups, weights, 1)[:, 0], weights)
    return weights


def random_worlds(random, groups, weights, count):
    """bool[inputs, count]: which inputs hold in each of some worlds."""
    order = np.argsort(groups, kind="stable")
    ends = np.cumsum(weights[order])
    starts = ends - weights[order]
    offsets = starts[np.searchsorted(groups[order], groups[order])]
    draws = random.random((groups.max(initial=0) + 1, count), np.float32)[groups[order]]
    holds = np.empty((len(groups), count), bool)
    holds[order] = ((starts - offsets)[:, None] <= draws) & (draws < (ends - offsets)[:, None])
    return holds
