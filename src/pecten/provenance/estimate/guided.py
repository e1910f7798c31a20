"""Worlds in which a rare event holds, by sequential Monte Carlo.

A *particle* is a row of weights, some of which have been drawn and are 0 or 1. The groups are drawn in a few rounds,
the deepest first. Each draw leans towards the outcomes that raise the event's factorised probability, which also
says which particles are worth keeping. The errors of that approximation cancel once everything is drawn.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pecten.graph.graph import Graph
from pecten.graph.independence import BY_DEPTH, group_ranks
from pecten.graph.terms import Terms
from pecten.provenance.arrays import pulled
from pecten.provenance.base import Evaluator
from pecten.runtime.jit import Array, kernel
from pecten.runtime.progress import Progress
from pecten.runtime.ragged import run_starts

UNGUIDED_SHARE = 0.05  # The chance that a round has a draw that ignores the guide, which may be wrong.
LEAST_RATIO = 0.05  # For an outcome that the guide's slope makes more than impossible, which shows that it is curved.
COMMON = np.log(0.05)  # Once the event is so likely in most particles, plain sampling can take over.


class Particles(NamedTuple):
    """For each of several rows of weights. Where the rest of a particle is sampled plainly, its weight is
    `exp(log_weights)` if the event holds. Their mean is an estimate of the event's probability."""

    drawn: Array  # [rows, particles, variables]
    log_weights: Array  # [rows, particles]
    log_guides: Array  # The factorised probability of the event in each.
    log_gradients: Array  # [rows, variables]: an estimate of the gradient of the logarithm of its probability.


class Rounds:
    """The variables of a graph, group by group in the order in which they are drawn."""

    def __init__(self, graph: Graph, count: int) -> None:
        variables = graph.kinds[graph.kinds >= 0]
        ranks = group_ranks(Terms.of(graph), len(graph.groups))[BY_DEPTH][graph.groups[variables]]
        order = np.argsort(ranks, kind="stable")
        variables, starts = variables[order].astype(np.int64), np.append(run_starts(ranks[order]), len(order))
        cuts = np.unique(np.linspace(0, len(starts) - 1, count + 1).astype(int)).tolist()
        self.rounds = [(variables[starts[a] : starts[b]], starts[a : b + 1] - starts[a]) for a, b in pairwise(cuts)]


def guided_particles(
    guide: Evaluator, rounds: Rounds, weights: Array, count: int, generators: list[np.random.Generator]
) -> Particles:
    """`guide` has the event as its one root. Each row of `weights` has its own generator."""
    rows = len(weights)
    drawn, log_weights = np.repeat(weights.clip(0)[:, None], count, axis=1), np.zeros((rows, count))
    guides, slopes = (each.repeat(count, axis=1) for each in _guided(guide, drawn[:, :1]))
    gradients, live = slopes[:, 0].copy(), np.flatnonzero(guides[:, 0] > -np.inf)
    with Progress("Sampling rare worlds", total=len(rounds.rounds)) as progress:
        for done, (own, starts) in enumerate(rounds.rounds):
            live = live[np.median(guides[live], axis=1) < COMMON]
            if not len(live):
                break
            uniforms = np.stack([generators[row].random((count, len(starts))) for row in live])
            shares = _normalised(log_weights[live] + guides[live])
            gradients[live[:, None], own] = np.einsum("rp,rpv->rv", shares, slopes[live][..., own])
            parents, before = _resampled(shares, log_weights[live], guides[live], uniforms[:, 0, -1])
            trial, corrections = _drawn(drawn, slopes, live, parents, own, starts, uniforms)
            new_guides, new_slopes = _guided(guide, trial)
            # A row whose particles have all died stays as it was, with the weight that one survivor would have had.
            survives = new_guides.max(1) > -np.inf
            log_weights[live[~survives]] -= np.log(count)
            live = live[survives]
            drawn[live], guides[live], slopes[live] = trial[survives], new_guides[survives], new_slopes[survives]
            log_weights[live] = (before + corrections)[survives]
            progress.update(done)
    return Particles(drawn, log_weights, guides, gradients * (weights >= 0))


def log_mean(logs: Array) -> Array:
    return np.logaddexp.reduce(logs, axis=1) - np.log(logs.shape[1])


def _normalised(logs: Array) -> Array:
    return np.exp(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))


def _guided(guide: Evaluator, drawn: Array) -> tuple[Array, Array]:
    """The logarithm of the guide for each particle, and its gradient."""
    found = guide(drawn.reshape(-1, drawn.shape[2]), True, True)
    return found.values.reshape(drawn.shape[:2]), pulled(found, np.ones(found.values.shape)).reshape(drawn.shape)


def _resampled(shares: Array, log_weights: Array, guides: Array, uniforms: Array) -> tuple[Array, Array]:
    """Each new particle's parent and weight. A row is resampled, systematically, once half its particles are spent."""
    count = shares.shape[1]
    points = (np.arange(count) + uniforms[:, None]) / count
    parents = np.stack([np.searchsorted(ends, own * ends[-1], "right") for ends, own in zip(shares.cumsum(1), points)])
    is_spent = ((shares**2).sum(1) * count > 2)[:, None]
    even = log_mean(log_weights + guides)[:, None] - np.take_along_axis(guides, parents, axis=1)
    return np.where(is_spent, parents, np.arange(count)), np.where(is_spent, even, log_weights)


@kernel
def _drawn(
    drawn: Array, slopes: Array, live: Array, parents: Array, own: Array, starts: Array, uniforms: Array
) -> tuple[Array, Array]:
    """The particles with one round's groups drawn, and the logarithm of each one's prior over its proposal."""
    rows, count = parents.shape
    trial, corrections = np.empty((rows, count, drawn.shape[2])), np.zeros((rows, count))
    priors, leanings = np.empty(len(own) + 1), np.empty(len(own) + 1)
    unguided = UNGUIDED_SHARE / (len(starts) - 1)
    for row in range(rows):
        for particle in range(count):
            weights, slope = drawn[live[row], parents[row, particle]], slopes[live[row], parents[row, particle]]
            for variable in range(len(weights)):
                trial[row, particle, variable] = weights[variable]
            for group in range(len(starts) - 1):
                members, size = own[starts[group] : starts[group + 1]], starts[group + 1] - starts[group]
                mean, rest, total = 0.0, 1.0, 0.0
                for place in range(size):
                    priors[place], trial[row, particle, members[place]] = weights[members[place]], 0.0
                    mean, rest = mean + priors[place] * slope[members[place]], rest - priors[place]
                priors[size] = rest if rest > 1e-6 or size == 1 else 0.0
                for place in range(size + 1):
                    ratio = 1 - mean + (slope[members[place]] if place < size else 0.0)
                    leanings[place] = priors[place] * (max(ratio, 0.0) if ratio > -1e-6 else LEAST_RATIO)
                    total += leanings[place]
                goal, chosen, chance = uniforms[row, particle, group], 0, 1.0
                for place in range(size + 1):
                    if priors[place] > 0 and goal >= 0:
                        guided = leanings[place] / total if 0 < total < np.inf else priors[place]
                        chosen, chance = place, (1 - unguided) * guided + unguided * priors[place]
                        goal -= chance
                corrections[row, particle] += np.log(priors[chosen] / chance)
                if chosen < size:
                    trial[row, particle, members[chosen]] = 1.0
    return trial, corrections
