"""Relaxed circuits and belief propagation, against every world, and against plain loopy propagation."""

import itertools

import numpy as np
import pytest
from pytest import approx

from pecten.counting.graphs.elimination import Elimination
from pecten.graph.nodes import NOT, TRUE
from pecten.provenance.estimate.propagation import Patience, Propagation
from tests.exact.graphs import ACYCLIC, Maker, joint_probabilities, random_graph
from tests.oracles.running import seeds

PATIENT, NO_CEILING = Patience(300, 1e-11), np.array([np.inf])


@pytest.mark.parametrize("family", ACYCLIC)
def test_with_room_for_every_bucket_it_is_exact_and_so_are_its_gradients(family):
    for seed in seeds(30):
        graph, weights = random_graph(family, 2 * seed + 1)
        if (joint := joint_probabilities(graph, weights))[-1] < 1e-9:
            continue
        propagation = Propagation(Elimination(graph, None, 1.0), 10**7)
        found = propagation.beliefs(weights[None], PATIENT, NO_CEILING)
        assert found.log_probabilities[0] == approx(np.log(joint[-1]), abs=1e-9), seed
        assert found.posteriors[0] == approx(joint[:-1] / joint[-1], abs=1e-9), seed
        random = np.random.default_rng(seed)
        way, mixture = 1e-7 * random.normal(size=len(weights)) * weights, random.normal(size=len(joint) - 1)
        above, below = joint_probabilities(graph, weights + way), joint_probabilities(graph, weights - way)
        assert 2 * found.log_gradients[0] @ way == approx(np.log(above[-1] / below[-1]), abs=1e-11), seed
        gradient = propagation.posterior_gradient(weights[None], found, mixture[None], Patience(1, 0))[0]
        assert 2 * gradient @ way == approx((above[:-1] / above[-1] - below[:-1] / below[-1]) @ mixture, abs=1e-10)


def colouring(seed):
    """(graph, weights, the chances of each node's colours, the edges). The queries are the first node's colours."""
    maker = Maker(seed)
    colours = [maker.group(4) for _ in range(6)]
    edges = [pair for pair in itertools.combinations(range(6), 2) if pair[1] - pair[0] in (1, 3, 5)]
    clashes = [maker.any_of(list(map(list, zip(colours[a], colours[b])))) for a, b in edges]
    proper = maker.gate(NOT, maker.any_of([[clash, TRUE] for clash in clashes]))
    graph, inputs = maker.recording.graph(np.array([*colours[0], proper]), [slice(None)])
    chances = inputs.weights.reshape(6, 4)
    return graph, inputs.weights, np.hstack([chances, (1 - chances.sum(1, keepdims=True)).clip(0)]), edges


def loopy(chances, edges):
    """Bethe's logarithm of the total, and the first node's beliefs. The last value is no colour."""
    allowed = 1 - np.diag([1.0, 1, 1, 1, 0])
    messages = {arc: np.ones(5) for a, b in edges for arc in ((a, b), (b, a))}

    def belief(node, without=None):
        return chances[node] * np.prod([m for (a, b), m in messages.items() if b == node and a != without], axis=0)

    for _, (a, b) in itertools.product(range(200), list(messages)):
        messages[a, b] = belief(a, b) @ allowed / belief(a, b).sum()
    nodes = sum(np.log(belief(node).sum()) for node in range(len(chances)))
    return nodes - sum(
        np.log(belief(a).sum() * belief(b).sum() / (belief(a, b) @ allowed @ belief(b, a))) for a, b in edges
    ), belief(0)[:4] / belief(0).sum()


def test_with_the_smallest_buckets_it_is_loopy_belief_propagation():
    for seed in seeds(5):
        graph, weights, chances, edges = colouring(seed)
        found = Propagation(Elimination(graph, None, 1.0), 1).beliefs(weights[None], PATIENT, NO_CEILING)
        bethe, beliefs = loopy(chances, edges)
        assert found.log_probabilities[0] == approx(bethe, abs=1e-7) != np.log(joint_probabilities(graph, weights)[-1])
        assert found.posteriors[0] == approx(beliefs, abs=1e-7)


def test_a_row_does_not_depend_on_its_batch():
    graph, weights, _, _ = colouring(0)
    rows = np.stack([weights, weights / 2, colouring(1)[1]])
    propagation, patience = Propagation(Elimination(graph, None, 1.0), 1), Patience(20, 1e-3)
    together = propagation.beliefs(rows, patience, np.zeros(3))
    for number, row in enumerate(rows):
        alone = propagation.beliefs(row[None], patience, np.zeros(1))
        assert alone.log_gradients[0] == approx(together.log_gradients[number], rel=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("most_entries", [1, 10**7])
def test_an_event_far_below_the_least_float(most_entries):
    maker = Maker(0)
    coins = [maker.group()[0] for _ in range(30)]
    a, b, c = coins[:3]
    event = maker.any_of([[*(maker.any_of([[one], [other]]) for one, other in ((a, b), (b, c), (c, a))), *coins[3:]]])
    graph, _ = maker.recording.graph(np.array([a, event]), [slice(None)])
    weights = np.array([[0.5] * 3 + [1e-100] * 27])
    propagation = Propagation(Elimination(graph, None, 1.0), most_entries)
    found = propagation.beliefs(weights, PATIENT, NO_CEILING)
    assert found.log_probabilities[0] == approx(np.log(0.5) + 27 * np.log(1e-100), abs=0.1)
    assert found.posteriors[0, 0] == approx(0.75, abs=0.15)
    assert propagation.posterior_gradient(weights, found, np.ones((1, 1)), PATIENT)[0, 0] == approx(0.75, abs=0.3)
