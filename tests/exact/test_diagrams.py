"""The compilers on random networks, against evaluating the network in every world."""

import itertools
import random

import numpy as np
import pytest

from pecten.counting.bdd import builder, compiler, orders
from pecten.counting.bdd.export import to_circuit
from pecten.counting.bdd.regions import with_linear_regions
from pecten.graph import recording
from pecten.graph.cones import cones
from pecten.graph.nodes import NOT, TRUE
from pecten.graph.recording import Recording
from pecten.graph.simplification import simplified
from pecten.provenance.estimate import bounds
from pecten.provenance.exact.circuits import CircuitEvaluator
from pecten.provenance.exact.evidence import Queries
from pecten.provenance.registry import best_proofs
from pecten.runtime.threads import NEVER_STOP
from tests.oracles.running import seeds


def random_graph(seed, variables=11):
    """Conditions over grouped inputs, a cycle whose edges they guard, and negations on top of that."""
    rng, record = random.Random(seed), Recording()
    groups = np.array([rng.choice([-1, -1, -1, 0, 1]) for _ in range(variables)])
    weights = np.array([rng.random() / (1 if group < 0 else (groups == group).sum()) for group in groups])
    conditions = record.nodes(variables, record.inputs.add(weights, str, groups)).tolist()

    def gate(kind, terms):
        node = record.nodes(1, kind)
        for term in terms:
            record.derive(node, *term)
        return int(node[0])

    for _ in range(rng.randrange(4)):
        conditions.append(gate(NOT, [rng.sample(conditions, 1)]))
        conditions.append(gate(recording.OR, [rng.sample(conditions, 2) for _ in range(rng.randint(1, 2))]))
    cycle = record.nodes(rng.randint(5, 12)).tolist()
    for _ in range(4 * len(cycle)):
        other = rng.choice(cycle) if seed % 5 == 0 and rng.random() < 0.3 else rng.choice([*conditions, TRUE])
        ends = rng.choices(cycle, k=2)
        tail, head = sorted(ends) if seed % 3 == 0 and rng.random() < 0.9 else ends
        record.derive(np.array([head]), tail, other)
    for _ in range(rng.randint(1, 2)):
        record.derive(np.array([rng.choice(cycle[:3])]), *rng.sample([*conditions, TRUE, TRUE], 2))
    top = gate(recording.OR, [(gate(NOT, [[cycle[0]]]), cycle[1]), (cycle[2], conditions[0])])
    roots = [top, *rng.sample(cycle, 3)] if seed % 7 < 4 else rng.sample(cycle, 4)
    return record.graph(np.array(roots), [slice(None)])


def enumerated(graph, inputs):
    options = []
    for group in np.unique(inputs.groups):
        members = np.flatnonzero(inputs.groups == group)
        options.append([(-1, 1 - inputs.weights[members].sum()), *zip(members, inputs.weights[members])])
    every = np.array(list(itertools.product(*options)))
    holds = np.zeros((len(graph.kinds), len(every)), bool)
    holds[TRUE] = True
    first = 2
    while first < len(graph.kinds):
        end = max(first + 1, graph.cycle_ends[first])
        for node in list(range(first, end)) * (end - first):
            for term in range(graph.starts[node], graph.starts[node + 1]):
                holds[node] |= holds[graph.left[term]] & holds[graph.right[term]]
        if graph.kinds[first] >= 0:
            holds[first] = (every[:, :, 0] == graph.kinds[first]).any(1)
        elif graph.kinds[first] == NOT:
            holds[first] = ~holds[first]
        first = end
    return holds[graph.roots] @ every[:, :, 1].prod(1)


def compiled(graph):
    return CircuitEvaluator(to_circuit(compiler.compile_diagrams(simplified(graph), 10**7), len(graph.groups)))


def test_every_order_gives_the_enumerated_probabilities(monkeypatch):
    statuses, merged, summed, solve = [], 0, 0, builder.solve_linear
    monkeypatch.setattr(builder, "solve_linear", lambda *args: statuses.append(solve(*args)) or statuses[-1])
    for seed in seeds(150):
        monkeypatch.setattr(builder, "EASY_CYCLE", 0 if seed % 4 else 1000)
        graph, inputs = random_graph(seed)
        expected = enumerated(graph, inputs)
        assert compiled(graph)(inputs.weights[None]).values[0] == pytest.approx(expected, abs=1e-12)
        whole = graph
        merged += with_linear_regions(whole) is not None
        whole = with_linear_regions(whole) or whole
        part = cones(whole, whole.roots, None if seed % 2 else np.arange(len(whole.roots)))
        swept = orders.sweep(part, 6, NEVER_STOP)
        for order in (
            swept,
            orders.depth_first(part),
            orders.selectors_first(part),
            np.random.default_rng(seed).permutation(swept),
        ):
            assert sorted(order) == sorted(set(part.choices[part.graph.kinds >= 0]))
            built = builder.build(part, order, builder.WorkLimits(part.sizes + 10**7, 10**7), 10**5, NEVER_STOP)
            summed += built.sums.count > 0
            choices = to_circuit(compiler.Diagrams(built.nodes, built.roots, built.sums), len(inputs))
            found = choices.circuit.values(choices.leaves(inputs.weights[None]))[:, 0]
            assert found == pytest.approx(expected, abs=1e-12), seed
    assert statuses.count(builder.DONE) > len(seeds(150)) and builder.UNSUITED in statuses
    assert min(merged, summed) > len(seeds(150)) / 4


def test_gradients_equal_finite_differences():
    for seed in seeds(20):
        graph, inputs = random_graph(seed)
        evaluate, weights = compiled(graph), inputs.weights[None]
        seeds_, steps = np.random.default_rng(seed).random((1, 4)), 1e-6 * np.eye(len(inputs))
        slopes = (evaluate(weights + steps).values - evaluate(weights - steps).values) @ seeds_[0] / 2e-6
        assert evaluate(weights, True).backward(seeds_)[0] == pytest.approx(slopes, abs=1e-7)


def test_each_step_of_refinement_is_sound(monkeypatch):
    monkeypatch.setattr(bounds, "FIRST_KEPT", 1)
    narrowed = 0
    for seed in seeds(40):
        graph, inputs = random_graph(seed)
        expected, before = enumerated(graph, inputs), None
        for budget in (0, 40_000, 120_000, 10**7):
            found = bounds.Bounds(Queries(simplified(graph)), budget, best_proofs(1))(inputs.weights[None]).values[0]
            assert (found[:, 0] - 1e-12 <= expected).all() and (expected <= found[:, 1] + 1e-12).all(), seed
            if before is not None:
                assert (before[:, 0] <= found[:, 0] + 1e-12).all() and (found[:, 1] <= before[:, 1] + 1e-12).all()
                narrowed += ((np.diff(found) < np.diff(before)) & (np.diff(found) > 1e-9)).sum()
            before = found
        assert found == pytest.approx(np.stack([expected, expected], axis=1), abs=1e-12)
    assert narrowed > len(seeds(40))
