import math

import numpy as np
import pytest

from pecten.counting import Network
from pecten.counting.graphs.choice import Allowance
from pecten.counting.networks.derivations import derivations_of
from pecten.errors import DataError
from pecten.provenance.exact.compilation import compile_queries
from pecten.provenance.exact.evidence import Queries
from pecten.provenance.exact.pieces import joined
from tests.counting.test_network import dense_network, random_evidence, random_network, with_equal_entries, worlds


def cases(count):
    for seed in range(count):
        random = np.random.default_rng(seed)
        states, factors = random_network(random, bayesian=seed % 3 > 0)
        with_equal_entries(factors, random)
        if seed % 3 == 2:  # A Markov network with tables that could draw each other's variables.
            factors += [(scope[::-1], np.ones(table.shape[::-1])) for scope, table in factors]
        evidence = random_evidence(states, random)
        yield Network(states, factors, bayesian=seed % 3 == 1), evidence, list(worlds(states, factors, evidence))


def test_the_graph_has_the_network_s_sum():
    for network, evidence, found in cases(60):
        if whole := sum(weight for _, weight in found):
            likelihoods = network._space.indicators([evidence])[:, 0]
            values = np.concatenate([[0, 1], likelihoods, network.parameters])
            graph, weights, log_scale, _ = derivations_of(network._product(likelihoods, True), values)
            pieces = compile_queries(Queries(graph.with_roots(graph.roots[-1:])), lambda _: Allowance(10**8)).pieces
            assert joined(pieces, 1)(weights[None]).values.item() * math.exp(log_scale) == pytest.approx(whole)


def test_intervals_hold_the_true_values():
    misses, errors = [], []
    for network, evidence, found in cases(30):
        count, whole = network.approximate(evidence, delta=0.01, seed=0), sum(weight for _, weight in found)
        if not whole:
            assert (count.value, count.satisfiable, count.is_exact) == (0, False, True)
            with pytest.raises(DataError, match="probability 0"):
                network.approximate_posteriors(evidence)
            continue
        misses.append(not float(count.interval.lower) - 1e-9 <= whole <= float(count.interval.upper) + 1e-9)
        errors.append(abs(float(count) / whole - 1))
        for name, own in network.approximate_posteriors(evidence, delta=0.01, seed=0).items():
            for state, (value, lower, upper) in own.items():
                expected = sum(weight for world, weight in found if world[name] == state) / whole
                misses.append(not lower - 1e-9 <= expected <= upper + 1e-9)
                errors.append(abs(value - expected))
    assert np.mean(misses) < 0.03
    assert max(errors) < 0.05


def test_a_network_too_wide_for_exact_inference():
    """Its sum is known, since a world's weight depends only on how many variables have the first state."""
    network, same = dense_network([[1.001, 1], [1, 1]]), math.log(1.001)
    whole = sum(math.comb(60, k) * math.exp(same * math.comb(k, 2)) for k in range(61))
    first, again, other = (network.approximate(epsilon=0.05, seed=seed) for seed in (1, 1, 2))
    assert float(first) == pytest.approx(whole, rel=0.05)
    assert first == again != other
    finer = network.approximate(epsilon=0.01, seed=1).interval
    assert finer.upper - finer.lower < (first.interval.upper - first.interval.lower) / 3
