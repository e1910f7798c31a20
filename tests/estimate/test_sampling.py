"""Sampled worlds on random graphs, against evaluating the graph in every world."""

import math

import numpy as np
import pytest

from pecten.provenance.base import Effort
from pecten.provenance.estimate.bits import BLOCK
from pecten.provenance.estimate.intervals import Accuracy
from pecten.provenance.estimate.rough_bounds import RoughBounds
from pecten.provenance.estimate.sampling import WorldSampler
from tests.exact.graphs import ACYCLIC, cycle, random_graph, truth_table
from tests.oracles.running import seeds

WORLDS = 200 * BLOCK


def probabilities(graph, weights):
    holds, chances = truth_table(graph, weights)
    return holds[graph.roots] @ chances


def tally(sampler, weights, seed):
    return sampler.tally(weights[None], np.array([seed]), np.array([WORLDS]))


@pytest.mark.parametrize("family", [*ACYCLIC, cycle])
def test_frequencies_and_rough_bounds(family):
    for seed in seeds(30):
        graph, weights = random_graph(family, seed)
        expected = probabilities(graph, weights).clip(0, 1)
        found = tally(WorldSampler(graph), weights, seed).hits[0] / WORLDS
        assert (np.abs(found - expected) <= 5 * np.sqrt(expected * (1 - expected) / WORLDS) + 3 / WORLDS).all(), seed
        lower, upper = RoughBounds(graph)(weights).T
        assert (lower - 1e-12 <= expected).all() and (expected <= upper + 1e-12).all(), seed


@pytest.mark.parametrize("roots", [1, 4])
@pytest.mark.parametrize("family", [*ACYCLIC, cycle])
def test_the_gradient_along_ways_that_keep_each_groups_sum(family, roots):
    errors, sizes = [], []
    for seed in seeds(20):
        graph, weights = random_graph(family, seed)
        random, sampler = np.random.default_rng(seed), WorldSampler(graph)
        mixture, way = np.zeros(len(graph.roots)), random.normal(size=len(weights)) * weights
        mixture[:roots] = random.normal(size=roots)
        is_shared = np.bincount(graph.groups)[graph.groups] > 1
        means = np.bincount(graph.groups, way)[graph.groups] / np.bincount(graph.groups, weights)[graph.groups]
        way = np.where(is_shared, way - weights * means, way * (1 - weights))
        change = probabilities(graph, weights + 1e-6 * way) - probabilities(graph, weights - 1e-6 * way)
        sizes.append(change @ mixture / 2e-6)
        errors.append(sampler.gradient(tally(sampler, weights, seed), mixture[None])[0] @ way - sizes[-1])
    assert np.linalg.norm(errors) < 0.1 * np.linalg.norm(sizes)


def test_the_worlds_do_not_depend_on_the_number_of_threads(monkeypatch):
    graph, weights = random_graph(cycle, 0)
    monkeypatch.setattr("pecten.provenance.estimate.sampling.WORTH_THREADS", 0)
    found = []
    for threads in (1, 3):
        monkeypatch.setattr("pecten.provenance.estimate.sampling.thread_count", lambda count=threads: count)
        found.append(tally(WorldSampler(graph), weights, 7).hits.tolist())
    assert found[0] == found[1] != tally(WorldSampler(graph), weights, 8).hits.tolist()


@pytest.mark.parametrize("delta", [0.1, 0.01, 0.001])
@pytest.mark.parametrize("worlds", [5, 200, 4608])
def test_an_interval_misses_no_more_often_than_it_may(worlds, delta):
    hits = np.arange(worlds + 1)
    lower, upper = Accuracy.of(Effort(delta=delta), False).interval(hits, np.array(worlds)).T
    log_ways = np.array([math.lgamma(worlds + 1) - math.lgamma(k + 1) - math.lgamma(worlds - k + 1) for k in hits])
    for p in np.geomspace(1e-6, 0.5, 400):
        chances = np.exp(log_ways + hits * math.log(p) + (worlds - hits) * math.log1p(-p))
        assert chances[(p < lower) | (upper < p)].sum() <= delta, p
