"""Two passes over a graph that take linear time: rough bounds, and how much each node matters."""

import math

import numpy as np

from pecten.graph.graph import Graph
from pecten.graph.independence import independence
from pecten.graph.nodes import NOT, STORED, TRUE
from pecten.graph.terms import Terms
from pecten.provenance.estimate.factorised import with_cycles_cut
from pecten.runtime.jit import Array, kernel

SWEEPS = 6
SMALLEST = 1e-300
SIDE_SHARE = 0.25


class RoughBounds:
    """Gives a sound (lower, upper) for each root, from the probabilities of its children alone."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._lone = graph, np.bincount(graph.groups)[graph.groups] == 1
        every = graph.with_roots(np.arange(len(graph.kinds)))  # So that partial products are judged too.
        self._decomposes = independence(every, Terms.of(every)).within

    def __call__(self, weights: Array) -> Array:
        return _intervals(self._graph, weights.clip(0), self._lone, self._decomposes)[self._graph.roots]


@kernel
def _intervals(graph: Graph, weights: Array, lone: Array, decomposes: Array) -> Array:
    """Fréchet's inequalities, or Harris's for increasing events of independent facts, which never exclude each other.

    The factors of a node that `decomposes` are independent. Each sweep through a cycle starts from sound bounds, and
    so ends with sound ones.
    """
    kinds, starts, left, right, cycle_ends, _, _, free = graph
    bounds, increasing = np.zeros((len(kinds), 2)), np.zeros(len(kinds), np.int32)
    bounds[TRUE, 0] = bounds[TRUE, 1] = increasing[TRUE] = 1
    end = 2
    while end < len(kinds):
        first, end = end, max(end + 1, cycle_ends[end])
        kind = kinds[first]
        if kind >= 0:
            bounds[first, 0], bounds[first, 1] = (0.0, 1.0) if free[kind] else (weights[kind], weights[kind])
            increasing[first] = lone[kind] and not free[kind]
            continue
        plain = kind != NOT
        for d in range(starts[first], starts[end]):
            for child in (left[d], right[d]):
                plain &= child >= first or increasing[child] > 0
        for node in range(first, end):
            bounds[node, 1], increasing[node] = 1.0, plain
        for sweep in range(SWEEPS if cycle_ends[first] else 1):
            for i in range(end - first):
                node, lower, upper = end - 1 - i if sweep & 1 else first + i, 0.0, 0.0
                for d in range(starts[node], starts[node + 1]):
                    a, b, x, y = bounds[left[d], 0], bounds[right[d], 0], bounds[left[d], 1], bounds[right[d], 1]
                    shared = not decomposes[node] and right[d] != TRUE
                    most = min(x, y) if shared else x * y
                    lower = max(lower, a * b if plain or not shared else min(a, b) - (1 - max(a, b)))
                    upper += most * (1 - upper) if plain else most
                bounds[node, 0], bounds[node, 1] = lower, min(upper, 1.0)
        if kind == NOT:
            # A complement that is within rounding of 0 could be any small number.
            bounds[first, 0], bounds[first, 1] = (
                max(1 - bounds[first, 1] - 1e-15, 0),
                min(1 - bounds[first, 0] + 1e-15, 1),
            )
        elif kind == STORED:
            bounds[first, 0], bounds[first, 1] = bounds[first, 0] > 0, 1.0
    return bounds


def by_importance(graph: Graph, weights: Array) -> Array:
    """The input nodes under a graph's one root, first those that the largest share of its derivations go through."""
    acyclic = with_cycles_cut(graph.with_roots(np.arange(len(graph.kinds))), np.full(len(weights), 0.5))
    arrays = acyclic.kinds, acyclic.starts, acyclic.left, acyclic.right
    flows = _flows(*arrays, np.log(weights.clip(SMALLEST)), acyclic.roots[graph.roots[0]])[acyclic.roots]
    # A derivation that closes a cycle has no flow. It matters as much as the nodes that it joins.
    scores = flows.copy()
    for own, other in ((graph.left, graph.right), (graph.right, graph.left)):
        np.maximum.at(scores, own, SIDE_SHARE * np.minimum(flows[graph.heads], flows[other]))
    nodes = np.flatnonzero(graph.kinds >= 0)
    return nodes[np.argsort(-scores[nodes], kind="stable")]


@kernel
def _flows(kinds: Array, starts: Array, left: Array, right: Array, logs: Array, root: int) -> Array:
    """The root's unit of flow is shared among each node's derivations in proportion to their sums of products."""
    totals, flows = np.zeros(len(kinds)), np.zeros(len(kinds))
    for node in range(2, len(kinds)):
        total = logs[kinds[node]] if kinds[node] >= 0 else -math.inf
        for d in range(starts[node], starts[node + 1]):
            total = np.logaddexp(total, totals[left[d]] + totals[right[d]])
        totals[node] = math.log(0.5) if kinds[node] == NOT else total
    flows[root] = 1.0
    for node in range(len(kinds) - 1, TRUE, -1):
        for d in range(starts[node], starts[node + 1]):
            share = 1.0 if kinds[node] == NOT else math.exp(totals[left[d]] + totals[right[d]] - totals[node])
            flows[left[d]] += flows[node] * share
            flows[right[d]] += flows[node] * share
        flows[node] = min(flows[node], 1.0)
    return flows
