"""The probability of an event that plain sampling does not meet, and the probabilities of queries given it."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pecten.graph.arrange import restricted
from pecten.graph.graph import Graph
from pecten.graph.nodes import OR
from pecten.graph.recording import Extension
from pecten.provenance.base import Evaluator
from pecten.provenance.estimate.bits import BLOCK
from pecten.provenance.estimate.factorised import factorised
from pecten.provenance.estimate.guided import Particles, Rounds, guided_particles, log_mean
from pecten.provenance.estimate.intervals import Accuracy
from pecten.provenance.estimate.sampling import Tally, WorldSampler, group_totals
from pecten.runtime.jit import Array

# For each of these uses: the worlds of plain sampling that one particle stands for, and the rounds.
FOR_TRAINING, FOR_A_VALUE, FOR_POSTERIORS = (288, 8), (72, 96), (16, 48)
FEWEST_PARTICLES = 8
MOST_WORK = 1 << 29  # Particles times rounds times the graph's size, for one sample.
MOST_CELLS = 1 << 23  # Particles times variables, at a time.


class RareEstimate(NamedTuple):
    log_probabilities: Array  # For each row of weights.
    log_gradients: Array
    posteriors: Array  # [rows, queries]
    backward: Callable[[Array], Array]  # Takes seeds for the logarithms of the posteriors.


class RareEvent:
    def __init__(self, graph: Graph, accuracy: Accuracy) -> None:
        """The graph's last root is the event, and the others are the queries."""
        self._accuracy, self._queries = accuracy, len(graph.roots) - 1
        self._event, extension = restricted(graph, graph.roots[-1:]), Extension(graph)
        joints = extension.gates(OR, graph.roots[:-1], int(graph.roots[-1]))
        self._sampler = WorldSampler(extension.under(graph.roots[-1:], joints, graph.roots[:-1]))
        self._rounds: dict[int, Rounds] = {}

    @cached_property
    def _guide(self) -> Evaluator:
        return factorised(self._event)

    def estimate(self, weights: Array, seeds: Array, is_training: bool) -> RareEstimate:
        worlds_each, rounds = FOR_POSTERIORS if self._queries else FOR_TRAINING if is_training else FOR_A_VALUE
        most = min(MOST_WORK // (rounds * self._event.size), MOST_CELLS // weights.shape[1])
        count = max(FEWEST_PARTICLES, min(self._accuracy.worlds // worlds_each, most))
        if rounds not in self._rounds:
            self._rounds[rounds] = Rounds(self._event, rounds)
        # A cycle is cut to suit each sample's own weights.
        step = 1 if self._event.is_cyclic else max(1, MOST_CELLS // (8 * count * weights.shape[1]))
        parts = []
        for first in range(0, len(weights), step):
            own, generators = (
                weights[first : first + step],
                list(map(np.random.default_rng, seeds[first : first + step])),
            )
            guide = factorised(self._event, own[0]) if self._event.is_cyclic else self._guide
            particles = guided_particles(guide, self._rounds[rounds], own, count, generators)
            parts.append(self._finished(own, particles, generators))

        def backward(seeds: Array) -> Array:
            return np.vstack(
                [part.backward(seeds[number * step : (number + 1) * step]) for number, part in enumerate(parts)]
            )

        logs, gradients, posteriors = (np.concatenate([part[field] for part in parts]) for field in range(3))
        return RareEstimate(logs, gradients, posteriors, backward)

    def _finished(self, weights: Array, particles: Particles, generators: list[np.random.Generator]) -> RareEstimate:
        """Sample what the particles leave open in the graph itself. If the event is never met, trust the guide."""
        rows, count, variables = particles.drawn.shape
        seeds = np.concatenate([each.integers(1 << 62, size=count) for each in generators])
        tally = self._sampler.tally(particles.drawn.reshape(-1, variables), seeds, np.full(len(seeds), BLOCK))
        shares = tally.hits.reshape(rows, count, -1) / BLOCK
        met, joints, plain = np.split(shares, [1, 1 + self._queries], axis=2)
        is_met = met.any(axis=1, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = particles.log_weights + np.where(is_met, np.log(met), particles.log_guides[..., None])[..., 0]
            total = log_mean(logs)
            masses = np.nan_to_num(np.exp(logs - total[:, None]) / count)
        given = np.where(is_met, joints / np.maximum(met, 1 / BLOCK), plain)
        posteriors = np.einsum("rp,rpq->rq", masses, given).clip(0, 1)

        def backward(seeds: Array) -> Array:
            scaled = seeds / np.where(posteriors > 0, posteriors, np.inf)
            return self._posterior_gradient(weights, particles, tally, masses, given - posteriors[:, None], scaled, met)

        return RareEstimate(np.minimum(total, 0.0), particles.log_gradients, posteriors, backward)

    def _posterior_gradient(
        self,
        weights: Array,
        particles: Particles,
        tally: Tally,
        masses: Array,
        centred: Array,
        seeds: Array,
        met: Array,
    ) -> Array:
        """For a drawn variable it is the covariance of the queries with its score. The others were sampled plainly."""
        drawn, groups, prior = particles.drawn, self._event.groups, weights.clip(0)
        influence = masses * np.einsum("rpq,rq->rp", centred, seeds)
        with_member = np.einsum("rp,rpv->rv", influence, drawn)
        without, rests = -group_totals(with_member, groups), 1 - group_totals(prior, groups)
        of_drawn = with_member / np.where(prior > 0, prior, np.inf) - without / np.where(rests > 1e-6, rests, np.inf)
        scale = masses[..., None] / np.where(met > 0, met, np.inf)
        by_joints = scale * seeds[:, None]
        by_event = -(by_joints * (tally.hits[:, 1 : 1 + self._queries] / BLOCK).reshape(by_joints.shape)).sum(
            2, keepdims=True
        )
        by_roots = np.concatenate([by_event / np.where(met > 0, met, np.inf), by_joints, 0 * by_joints], axis=2)
        of_open = self._sampler.gradient(tally, by_roots.reshape(len(tally.hits), -1)).reshape(drawn.shape).sum(1)
        return of_drawn + of_open
