import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from pecten.counting.circuit import FALSE, FIRST_LEAF, TRUE, Circuit
from pecten.counting.circuit.wide import Wide


def circuit_of(leaves, nodes, roots):
    edges = np.array([edge for node in nodes for edge in node], np.int32).reshape(-1, 2)
    starts = np.cumsum([0, *map(len, nodes)]).astype(np.int32)
    return Circuit(leaves, starts, edges[:, 0].copy(), edges[:, 1].copy(), np.array(roots, np.int32))


def random_circuit(random, leaves=5, count=9):
    first = FIRST_LEAF + leaves
    nodes = [random.integers(first + node, size=(random.integers(4), 2)).tolist() for node in range(count)]
    roots = [FALSE, TRUE, FIRST_LEAF, first + count - 1, first + count - 1, first + count // 2]
    return circuit_of(leaves, nodes, roots), nodes


def slow_values(nodes, roots, weights):
    slots = [0 * weights[0], 1 + 0 * weights[0], *weights]
    for node in nodes:
        slots.append(sum((slots[a] * slots[b] for a, b in node), slots[FALSE]))
    return np.array([slots[root] for root in roots])


@pytest.mark.parametrize("batch", [1, 3, 8, 21])
def test_values_and_gradients_match_plain_arithmetic(batch):
    random = np.random.default_rng(batch)
    for _ in range(20):
        circuit, nodes = random_circuit(random)
        weights = random.uniform(-1, 1, (5, batch)) * (random.random((5, batch)) < 0.8)
        seeds = random.normal(size=(6, batch))
        expected = slow_values(nodes, circuit.roots, weights)
        nudged = [slow_values(nodes, circuit.roots, weights + 1e-30j * unit[:, None]) for unit in np.eye(5)]
        slopes = [(values.imag * 1e30 * seeds).sum(0) for values in nudged]
        for form in (circuit, circuit.with_roots(circuit.roots)):
            np.testing.assert_allclose(form.values(weights), expected, atol=1e-12)
            np.testing.assert_allclose(form.wide_values(weights).floats(), expected, atol=1e-12)
            np.testing.assert_allclose(form.gradient(weights, seeds)[1], slopes, atol=1e-12)
            np.testing.assert_allclose(form.wide_gradient(weights, seeds)[1].floats(), slopes, atol=1e-12)


@pytest.mark.parametrize("weight", [1e-4, 1e4])
def test_wide_values_leave_the_range_of_floats(weight):
    nodes = [[(FIRST_LEAF + leaf, FIRST_LEAF + 99 + leaf if leaf else TRUE)] for leaf in range(100)]
    circuit = circuit_of(100, nodes, [FIRST_LEAF + 199])
    weights = np.full((100, 1), weight)
    values = circuit.wide_values(weights)
    assert values.log().item() == pytest.approx(100 * math.log(weight), rel=1e-14)
    gradient = circuit.wide_gradient(weights, Wide.of([[1.0]]) / values)[1]
    np.testing.assert_allclose(gradient.floats(), 1 / weight)


@pytest.mark.parametrize("batch", [1, 11])
def test_each_sample_keeps_its_own_scale(batch):
    """The oracle is exact fractions. The weights run from subnormal to huge, and differ wildly between samples."""
    random = np.random.default_rng(batch)
    for _ in range(10):
        circuit, nodes = random_circuit(random)
        weights = 10.0 ** random.uniform(-320, 300, (5, batch)) * (random.random((5, batch)) < 0.8)
        exact = np.vectorize(Fraction)(weights)
        expected = slow_values(nodes, circuit.roots, exact)
        logs = [[math.log(x.numerator) - math.log(x.denominator) if x else -math.inf for x in row] for row in expected]
        np.testing.assert_allclose(circuit.logs(weights)[0], logs, atol=1e-9)

        weights, last = weights.clip(1e-250, 1e250), circuit.with_roots(circuit.roots[3:4])
        exact, nudge = np.vectorize(Fraction)(weights), Fraction(1, 10**30)
        before = slow_values(nodes, circuit.roots, exact)[3]
        gradient = last.logs(weights, np.ones((1, batch)))[1]
        for leaf, unit in enumerate(np.eye(5, dtype=object)):
            after = slow_values(nodes, circuit.roots, exact * (1 + nudge * unit[:, None]))[3]
            elasticities = [float((a / b - 1) / nudge) if b else 0.0 for a, b in zip(after, before)]
            np.testing.assert_allclose(gradient[leaf] * weights[leaf], elasticities, atol=1e-9)


def test_a_large_batch_is_the_same_on_threads():
    circuit, nodes = random_circuit(np.random.default_rng(3))
    weights = np.random.default_rng(0).random((5, 200_003))
    np.testing.assert_allclose(circuit.values(weights), slow_values(nodes, circuit.roots, weights))


def test_best_product_and_samples():
    a, b, c, d = range(FIRST_LEAF, FIRST_LEAF + 4)
    circuit = circuit_of(4, [[(c, TRUE), (d, TRUE)], [(a, d + 1), (b, d), (b, FALSE)]], [d + 2])
    weights = np.array([0.4, 0.6, 0.7, 0.3])
    weight, chosen = circuit.best(weights)
    assert (weight.floats(), chosen.tolist()) == (pytest.approx(0.28), [True, False, True, False])
    total, masks = circuit.sample(weights, 20_000, np.random.default_rng(0))
    shares = Counter(tuple(np.flatnonzero(mask)) for mask in masks)
    expected = {(0, 2): 0.28, (0, 3): 0.12, (1, 3): 0.18}
    assert {key: n / 20_000 * total.floats() for key, n in shares.items()} == pytest.approx(expected, abs=0.01)
