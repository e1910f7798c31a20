"""A graph's probabilities as if all that is not proved exclusive were independent.

This is never 0 for what can happen, and it has a gradient however rare that is, but it promises no accuracy.
"""

import numpy as np

from pecten.counting.graphs.structure import Structure
from pecten.graph.arrange import rebuilt
from pecten.graph.cycles import uses_within_cycles
from pecten.graph.graph import Graph
from pecten.graph.nodes import NOT, TRUE
from pecten.provenance.exact.circuits import CircuitEvaluator
from pecten.runtime.jit import Array, int64, kernel
from pecten.runtime.pointers import i32_pointer, reals
from pecten.runtime.structures.heaps import drop_top, settle

LEAST_LOG = -1e6  # For an input of weight 0, whose proofs come last but are kept.
STEP = 1e-9  # What a derivation costs, so that of equally likely nodes the nearer come first.


def factorised(graph: Graph, negations_too: bool = False) -> CircuitEvaluator:
    """With `negations_too`, the roots are followed by their negations."""
    graph = with_cycles_cut(graph, np.full(len(graph.groups), 0.5))
    structure = Structure(graph, assumes_independence=True)
    literals = structure.terms.literals[graph.roots]
    return CircuitEvaluator(structure.circuit(np.append(literals, literals ^ 1) if negations_too else literals))


def with_cycles_cut(graph: Graph, weights: Array) -> Graph:
    """A cycle keeps the derivations that lead from likelier nodes to less likely ones."""
    if not graph.is_cyclic:
        return graph
    logs = np.log(weights, where=weights > 0, out=np.full(len(weights), LEAST_LOG))
    times = _best_first(graph, *uses_within_cycles(graph), logs)
    goes_forward = np.maximum(times[graph.left], times[graph.right]) < times[graph.heads]
    return rebuilt(graph, graph.kinds, graph.derivations[goes_forward], graph.roots)


@kernel
def _best_first(graph: Graph, use_starts: Array, uses: Array, logs: Array) -> Array:
    """The turn at which each node is settled, when each cycle is taken by Knuth's form of Dijkstra's algorithm."""
    kinds, starts, left, right, cycle_ends, _, _, _ = graph
    size = len(kinds)
    scores, times = np.full(size, -np.inf), np.full(size, size, np.int32)
    heap, places = np.zeros(size, np.int32), np.zeros(size, np.int32)
    scores[TRUE], times[0], times[TRUE] = 0.0, 0, 1
    clock = end = TRUE + 1
    while end < size:
        first, end, waiting = end, max(end + 1, cycle_ends[end]), int64(0)
        for node in range(first, end):
            for d in range(starts[node], starts[node + 1]):
                if left[d] < first and right[d] < first:
                    scores[node] = max(scores[node], scores[left[d]] + scores[right[d]] - STEP)
            if kinds[node] >= 0:
                scores[node] = logs[kinds[node]]
            elif kinds[node] == NOT:
                scores[node] = max(np.log1p(-np.exp(min(scores[node], 0.0))), LEAST_LOG)
            if scores[node] > -np.inf:
                waiting = settle(i32_pointer(heap), i32_pointer(places), reals(scores), waiting, node)
        while waiting:
            node = int64(heap[0])
            waiting = drop_top(i32_pointer(heap), i32_pointer(places), reals(scores), waiting)
            times[node], clock = clock, clock + 1
            for use in range(use_starts[node], use_starts[node + 1]):
                d, head = uses[use, 0], int64(uses[use, 1])
                score = scores[left[d]] + scores[right[d]] - STEP
                if max(times[left[d]], times[right[d]]) < size == times[head] and score > scores[head]:
                    scores[head] = score
                    waiting = settle(i32_pointer(heap), i32_pointer(places), reals(scores), waiting, head)
    heap[0] = places[0] + scores[TRUE]  # Numba would free these after the last use that it can see.
    return times
